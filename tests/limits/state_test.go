package limits_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
)

func startSmall(t *testing.T, settings probe.Settings) (probe.Broker, *probe.Conn) {
	t.Parallel()
	settings["offsets.topic.num.partitions"], settings["transaction.state.log.num.partitions"] = "1", "1"
	settings["group.initial.rebalance.delay.ms"], settings["delete.topic.enable"], settings["log.flush.on.ack"] = "0", "true", "false"
	b := probe.Start(t, settings)
	return b, b.Dial(t)
}

// untilRefused repeats a request until it gets the refusal, and returns how many came before.
func untilRefused(t *testing.T, refusal *kerr.Error, try func(i int) int16) (accepted int) {
	t.Helper()
	for ; accepted < 2000; accepted++ {
		if code := try(accepted); code != 0 {
			probe.Code(t, "the refusal", code, refusal)
			return accepted
		}
	}
	t.Fatalf("%d requests were accepted", accepted)
	return 0
}

func TestDecompressedSizeFollowsItsSetting(t *testing.T) {
	_, c := startSmall(t, probe.Settings{"message.max.decompressed.bytes": "2000000"})
	topic := c.CreateTopic(1, nil)
	for magic, version := range []int16{1, 2, probe.ProduceVersion} {
		for _, codec := range probe.Codecs(int8(magic))[1:] {
			for size, want := range map[int]*kerr.Error{1_900_000: nil, 2_000_000: kerr.MessageTooLarge} {
				records := probe.Encode(int8(magic), codec, probe.Values(strings.Repeat("x", size)))
				probe.Code(t, fmt.Sprintf("%d bytes of %v in magic %d", size, codec, magic), c.TryProduce(version, topic, records).ErrorCode, want)
			}
		}
	}
}

func TestOneRequestDecompressesOnlySoMuch(t *testing.T) {
	_, c := startSmall(t, probe.Settings{"socket.request.max.bytes": "2500000"})
	topic := c.CreateTopic(5, nil)
	for magic, version := range []int16{1, 2, probe.ProduceVersion} {
		batch := probe.Encode(int8(magic), probe.Gzip, probe.Values(string(make([]byte, megabyte))))
		answers := probe.Ask[*kmsg.ProduceResponse](c, version, probe.ProduceRequest(1, topic, batch, batch, batch, batch, batch)).Topics[0].Partitions
		for i, want := range []*kerr.Error{nil, nil, nil, kerr.RequestTimedOut, kerr.RequestTimedOut} {
			probe.Code(t, fmt.Sprintf("batch %d in magic %d", i, magic), answers[i].ErrorCode, want)
		}
	}
}

func TestOneRequestCreatesOnlySoManyPartitions(t *testing.T) {
	_, c := startSmall(t, probe.Settings{"max.partitions.per.request": "4", "num.partitions": "2"})
	created := probe.Ask[*kmsg.CreateTopicsResponse](c, probe.CreateTopicsVersion,
		probe.CreateTopicsRequest(probe.NewTopic(3, nil), probe.NewTopic(2, nil), probe.NewTopic(1, nil))).Topics
	for i, want := range []*kerr.Error{nil, kerr.InvalidPartitions, nil} {
		probe.Code(t, "CreateTopics", created[i].ErrorCode, want)
	}
	probe.Equal(t, "the message names the setting", strings.Contains(probe.Text(created[1].ErrorMessage), "max.partitions.per.request"), true)

	grown := probe.Ask[*kmsg.CreatePartitionsResponse](c, 3, &kmsg.CreatePartitionsRequest{TimeoutMillis: probe.TimeoutMillis,
		Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: created[0].Topic, Count: 6}, {Topic: created[2].Topic, Count: 3}}}).Topics
	probe.Code(t, "the first to grow", grown[0].ErrorCode, nil)
	probe.Code(t, "the second to grow", grown[1].ErrorCode, kerr.InvalidPartitions)

	named := probe.Ask[*kmsg.MetadataResponse](c, 1, probe.MetadataRequest("a", "b", "c")).Topics
	for i, want := range []*kerr.Error{kerr.LeaderNotAvailable, kerr.LeaderNotAvailable, kerr.InvalidPartitions} {
		probe.Code(t, "Metadata", named[i].ErrorCode, want)
	}
}

func TestRequestsAtOnceCannotOverfillABroker(t *testing.T) {
	b, c := startSmall(t, probe.Settings{"max.replicas.per.broker": "10"})
	var conns []*probe.Conn
	var calls []probe.Call
	for range 8 {
		conns = append(conns, b.Dial(t))
	}
	for _, conn := range conns {
		calls = append(calls, conn.Send(probe.CreateTopicsVersion, probe.CreateTopicsRequest(probe.NewTopic(5, nil))))
	}
	var created []string
	for i, conn := range conns {
		if topic := conn.Receive(calls[i]).(*kmsg.CreateTopicsResponse).Topics[0]; topic.ErrorCode == 0 {
			created = append(created, topic.Topic)
		} else {
			probe.Code(t, "CreateTopics", topic.ErrorCode, kerr.PolicyViolation)
		}
	}
	probe.Equal(t, "topics created", len(created), 2)
	probe.Code(t, "Metadata", probe.Ask[*kmsg.MetadataResponse](c, 1, probe.MetadataRequest("a")).Topics[0].ErrorCode, kerr.PolicyViolation)
	c.AwaitGroup("needs an internal topic")

	probe.Ask[*kmsg.DeleteTopicsResponse](c, 1, &kmsg.DeleteTopicsRequest{TopicNames: created[:1], TimeoutMillis: probe.TimeoutMillis})
	probe.Eventually(t, "the deleted topic's room is free", func() bool { return c.TryCreate(probe.NewTopic(4, nil)).ErrorCode == 0 })
}

func tryJoin(m *probe.Member, version int16) int16 {
	return probe.Ask[*kmsg.JoinGroupResponse](m.Conn, version, &m.Join).ErrorCode
}

func TestMemberIDsAndMetadataAreBounded(t *testing.T) {
	_, c := startSmall(t, probe.Settings{"group.max.size": "3", "group.member.metadata.max.bytes": "1000"})
	c.AwaitGroup("g")
	invited := untilRefused(t, kerr.GroupMaxSizeReached, func(int) int16 {
		if code := tryJoin(c.Member("g"), 4); code != kerr.MemberIDRequired.Code {
			return code
		}
		return 0
	})
	probe.Equal(t, "ids handed out", invited, 1000)
	probe.Code(t, "a large subscription", tryJoin(c.Member("other", strings.Repeat("t", 1000)), 3), kerr.MessageTooLarge)
	probe.Code(t, "a small one", tryJoin(c.Member("other", "t"), 3), nil)
}

func TestFloodOfGroupsLeavesEarlierOnesWorking(t *testing.T) {
	b, c := startSmall(t, probe.Settings{"group.coordinator.max.bytes": "100000"})
	topic := c.CreateTopic(20, nil)
	c.AwaitGroup("early")
	early := b.Dial(t).Member("early", topic).Enter()
	commit := func(i int) int16 { return c.Commit(2, probe.CommitRequest(fmt.Sprint("flood", i), topic, 1)) }
	flood := untilRefused(t, kerr.InvalidCommitOffsetSize, commit)
	probe.Code(t, "a new group's join", tryJoin(c.Member("late", topic), 3), kerr.GroupMaxSizeReached)

	probe.Code(t, "offsets in more partitions", early.CommitOffsets(topic, 1, 2, 3), nil)
	early.Settle(early.SendJoin(probe.JoinGroupVersion))
	swollen := probe.CommitRequest("flood0", topic, make([]int64, 20)...)
	for i := range swollen.Topics[0].Partitions {
		swollen.Topics[0].Partitions[i].Metadata = new(strings.Repeat("m", 1000))
	}
	probe.Code(t, "a commit that takes most of what is left", c.Commit(2, swollen), kerr.InvalidCommitOffsetSize)
	joined := early.Joined(early.SendJoin(probe.JoinGroupVersion))
	sync := early.SyncRequest(joined.Members...)
	sync.GroupAssignment[0].MemberAssignment = make([]byte, 20_000)
	probe.Code(t, "such an assignment", probe.Ask[*kmsg.SyncGroupResponse](early.Conn, probe.SyncGroupVersion, sync).ErrorCode, kerr.GroupMaxSizeReached)

	// What the log holds is loaded and kept up, whatever the limit has become.
	b.Cluster.Configure(b.ID, probe.Settings{"group.coordinator.max.bytes": "50000"})
	b.Restart()
	c = b.Dial(t)
	c.AwaitGroup("early")
	probe.Code(t, "a commit that adds nothing", commit(flood-1), nil)
	probe.Code(t, "a new group's commit", commit(flood), kerr.InvalidCommitOffsetSize)
	var names []string
	for i := range flood {
		names = append(names, fmt.Sprint("flood", i))
	}
	probe.Ask[*kmsg.DeleteGroupsResponse](c, 1, &kmsg.DeleteGroupsRequest{Groups: names})
	probe.Code(t, "the same once there is room", commit(flood), nil)
}

func TestFloodOfTransactionalIDsLeavesEarlierOnesWorking(t *testing.T) {
	b, c := startSmall(t, probe.Settings{"transaction.coordinator.max.bytes": "60000"})
	topic := c.CreateTopic(1, nil)
	early := c.NewTransactor("early", 60_000)
	untilRefused(t, kerr.PolicyViolation, func(i int) int16 {
		return (&probe.Transactor{Coordinator: c, ID: fmt.Sprint("flood", i), TimeoutMillis: 60_000, ProducerID: -1, Epoch: -1}).TryBump(probe.InitProducerIDVersion).ErrorCode
	})
	early.Write(c, topic, "a")

	// An open transaction can end even if the coordinator is far over its limit.
	b.Cluster.Configure(b.ID, probe.Settings{"transaction.coordinator.max.bytes": "1"})
	b.Restart()
	early.Coordinator = b.Dial(t)
	early.Commit()
	probe.Eventually(t, "the transaction is committed", func() bool { return slices.Equal(early.Coordinator.ReadCommitted(topic), []string{"a"}) })
}

func TestFloodOfProducerIDsLeavesEarlierOnesIdempotent(t *testing.T) {
	_, c := startSmall(t, probe.Settings{"max.producer.ids.per.partition": "5"})
	topic := c.CreateTopic(1, nil)
	produce := func(id int) int16 {
		batch := probe.NewBatch(probe.Uncompressed, probe.Values("a"))
		batch.ProducerID, batch.ProducerEpoch, batch.FirstSequence = int64(id), 0, 0
		return c.TryProduce(probe.ProduceVersion, topic, probe.Seal(batch)).ErrorCode
	}
	probe.Equal(t, "producers taken on", untilRefused(t, kerr.PolicyViolation, produce), 5)
	probe.Code(t, "the first one's retry", produce(0), nil)
	probe.Equal(t, "the log's end", c.Offset(topic, -1), 5)
}
