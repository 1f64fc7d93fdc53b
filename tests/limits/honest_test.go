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

// In these scenarios every client behaves well, and a limit is reached all the same.

const (
	container    = "536870912"
	pollMinBytes = 101_000
)

func restartWith(t *testing.T, b probe.Broker, settings probe.Settings) *probe.Conn {
	b.Cluster.Configure(b.ID, settings)
	b.Restart()
	return b.Dial(t)
}

func TestGroupsLoadedPastTheLimitStillRebalanceAndCommit(t *testing.T) {
	b, c := startSmall(t, probe.Settings{})
	topic := c.CreateTopic(30, nil)
	c.AwaitGroup("large")
	commit := func(partitions int) int16 {
		request := probe.CommitRequest("large", topic, make([]int64, partitions)...)
		for i := range partitions {
			request.Topics[0].Partitions[i].Metadata = new(strings.Repeat("m", 4000))
		}
		return c.Commit(2, request)
	}
	probe.Code(t, "the first commit", commit(20), nil)

	c = restartWith(t, b, probe.Settings{"group.coordinator.max.bytes": "60000"})
	c.AwaitGroup("large")
	probe.Code(t, "a commit for one more partition", commit(21), nil)
	probe.Code(t, "a commit for many more", commit(30), kerr.InvalidCommitOffsetSize)
	probe.Code(t, "a new member's commit", c.Member("large", topic).Enter().CommitOffsets(topic, 1), nil)
	probe.Code(t, "a new group's join", tryJoin(c.Member("late", topic), 3), kerr.GroupMaxSizeReached)
}

func TestTransactionalIDsLoadedPastTheLimitTakeTurns(t *testing.T) {
	b, c := startSmall(t, probe.Settings{})
	topic := c.CreateTopic(1, nil)
	first, second := c.NewTransactor("first", 60_000), c.NewTransactor("second", 60_000)
	c.NewTransactor(strings.Repeat("x", 32_000), 60_000).Bump()
	c.NewTransactor(strings.Repeat("y", 32_000), 60_000).Bump()

	c = restartWith(t, b, probe.Settings{"transaction.coordinator.max.bytes": "44000"})
	first.Coordinator, second.Coordinator = c, c
	first.Write(c, topic, "a")
	probe.Code(t, "a transaction for which there is no room yet", second.TryAdd(probe.TransactionVersion, topic)[0], kerr.ConcurrentTransactions)
	first.Commit()
	second.Write(c, topic, "b")
}

func TestProducersLoadedPastTheLimitLeaveRoomForNewOnes(t *testing.T) {
	b, c := startSmall(t, probe.Settings{})
	topic := c.CreateTopic(1, nil)
	produce := func(id int) int16 {
		batch := probe.NewBatch(probe.Uncompressed, probe.Values("a"))
		batch.ProducerID, batch.ProducerEpoch, batch.FirstSequence = int64(id), 0, 0
		return c.TryProduce(probe.ProduceVersion, topic, probe.Seal(batch)).ErrorCode
	}
	for id := range 50 {
		probe.Code(t, "Produce", produce(id), nil)
	}
	c = restartWith(t, b, probe.Settings{"max.producer.ids.per.broker": "40"})
	c.AwaitLeader(topic)
	probe.Equal(t, "producers taken on", untilRefused(t, kerr.PolicyViolation, func(i int) int16 { return produce(50 + i) }), 5)
}

func longPoll(topic string) *kmsg.FetchRequest {
	request := probe.FetchRequest(topic, 0)
	request.MaxWaitMillis, request.MinBytes = 300_000, pollMinBytes
	return request
}

func TestLongPollsThatFillTheBudgetAreAnsweredEarly(t *testing.T) {
	b, c := startSmall(t, probe.Settings{"queued.max.decoded.bytes": "1000000"})
	request := longPoll(c.CreateTopic(1, nil))
	request.Topics[0].Partitions = slices.Repeat(request.Topics[0].Partitions, 900)
	poll := c.Send(probe.FetchVersion, request)
	c.ExpectSilence()
	b.Dial(t).Send(probe.FetchVersion, request)
	c.Receive(poll)
}

func TestOldConsumersThatWaitForMoreHoldNoMemory(t *testing.T) {
	b, c := startSmall(t, probe.Settings{"broker.memory.bytes": container})
	topic := c.CreateTopic(1, nil)
	c.Produce(topic, probe.Values(string(make([]byte, 100_000))))
	var conns []*probe.Conn
	var polls []probe.Call
	for i := range 150 {
		conns = append(conns, b.Dial(t))
		polls = append(polls, conns[i].Send(3, longPoll(topic)))
	}
	probe.Equal(t, "batches for another consumer", len(c.Consume(3, topic, 0)), 1)
	c.Produce(topic, probe.Values(string(make([]byte, 1000))))
	for i, conn := range conns {
		records := conn.Receive(polls[i]).(*kmsg.FetchResponse).Topics[0].Partitions[0].RecordBatches
		probe.Equal(t, fmt.Sprint("consumer ", i, " has waited for its minimum"), len(records) >= pollMinBytes, true)
	}
}

func TestAThrottledProducerHoldsNoMemoryThatOthersNeed(t *testing.T) {
	b, c := startSmall(t, probe.Settings{"queued.max.decoded.bytes": "1000000", "quota.producer.default": "1000"})
	request := probe.ProduceRequest(probe.AcksAll, c.CreateTopic(1, nil), probe.Encode(2, probe.Uncompressed, probe.Values("a")))
	request.Topics[0].Partitions = slices.Repeat(request.Topics[0].Partitions, 900)
	probe.Equal(t, "throttled", probe.Ask[*kmsg.ProduceResponse](c, probe.ProduceVersion, request).ThrottleMillis > 30_000, true)
	probe.Ask[*kmsg.ProduceResponse](b.Dial(t), probe.ProduceVersion, request)
	c.ExpectSilence()
}

func TestASmallBrokerHearsOfALargeCluster(t *testing.T) {
	_, c := startSmall(t, probe.Settings{"broker.memory.bytes": container})
	replicas := []int32{1, 2, 3}
	topic := kmsg.UpdateMetadataRequestTopicState{
		Topic:           "a-name-of-the-usual-length",
		PartitionStates: slices.Repeat([]kmsg.UpdateMetadataRequestTopicPartition{{Replicas: replicas, ISR: replicas}}, 10),
	}
	request := &kmsg.UpdateMetadataRequest{BrokerEpoch: -1, TopicStates: slices.Repeat([]kmsg.UpdateMetadataRequestTopicState{topic}, 20_000)}
	probe.Code(t, "200,000 partitions", probe.Ask[*kmsg.UpdateMetadataResponse](c, 7, request).ErrorCode, kerr.StaleBrokerEpoch)
}
