package wire

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
)

// assigned describes a topic by the replicas of each partition.
func assigned(replicas ...[]int32) kmsg.CreateTopicsRequestTopic {
	topic := kmsg.CreateTopicsRequestTopic{Topic: probe.TopicName(), NumPartitions: -1, ReplicationFactor: -1}
	for partition, ids := range replicas {
		topic.ReplicaAssignment = append(topic.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(partition), Replicas: ids})
	}
	return topic
}

func createPartitionsRequest(topic string, count int32, replicas ...[]int32) *kmsg.CreatePartitionsRequest {
	entry := kmsg.CreatePartitionsRequestTopic{Topic: topic, Count: count}
	for _, ids := range replicas {
		entry.Assignment = append(entry.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: ids})
	}
	return &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{entry}, TimeoutMillis: probe.TimeoutMillis}
}

func createPartitions(t *testing.T, c *probe.Conn, request *kmsg.CreatePartitionsRequest) kmsg.CreatePartitionsResponseTopic {
	t.Helper()
	return probe.Only(t, probe.Ask[*kmsg.CreatePartitionsResponse](c, probe.CreatePartitionsVersion, request).Topics)
}

// expectUsable checks, without retrying, that topic has count partitions that all take a write.
func expectUsable(t *testing.T, c *probe.Conn, topic string, count int) {
	t.Helper()
	produceAll(t, c, topic, slices.Repeat([][]byte{batchOf("a")}, count)...)
	probe.Equal(t, "partitions", len(c.Metadata(topic).Partitions), count)
}

func TestACreatedTopicIsUsableAtOnce(t *testing.T) {
	c := start(t, nil).Dial(t)
	for count := 1; count <= 8; count++ {
		expectUsable(t, c, c.CreateTopic(int32(count), nil), count)
	}
}

func TestATopicNameMayHave249Characters(t *testing.T) {
	c := start(t, nil).Dial(t)
	topic := probe.NewTopic(1, nil)
	topic.Topic += "._" + strings.Repeat("x", 247-len(topic.Topic))
	probe.Code(t, "CreateTopics", c.TryCreate(topic).ErrorCode, nil)
	expectUsable(t, c, topic.Topic, 1)
}

func TestCreateTopicsReturnsTheTopicsIDShapeAndSettings(t *testing.T) {
	c := start(t, probe.Settings{"log.segment.bytes": "5000"}).Dial(t)
	created := c.TryCreate(probe.NewTopic(3, probe.Settings{"retention.ms": "60000"}))
	probe.Code(t, "CreateTopics", created.ErrorCode, nil)
	probe.Equal(t, "id", created.TopicID, c.Metadata(created.Topic).TopicID)
	probe.Equal(t, "partitions", created.NumPartitions, 3)
	probe.Equal(t, "replication factor", created.ReplicationFactor, 1)
	got := map[string]sourced{}
	for _, config := range created.Configs {
		got[config.Name] = sourced{probe.Text(config.Value), kmsg.ConfigSource(config.Source)}
	}
	probe.Equal(t, "retention.ms", got["retention.ms"], sourced{"60000", fromTopic})
	probe.Equal(t, "segment.bytes", got["segment.bytes"], sourced{"5000", fromBroker})
	probe.Equal(t, "cleanup.policy", got["cleanup.policy"], sourced{"delete", fromDefault})
}

func TestMinusOneTakesTheBrokersDefaults(t *testing.T) {
	eachVersion(t, start(t, probe.Settings{"num.partitions": "4"}), 4, probe.CreateTopicsVersion, func(t *testing.T, c *probe.Conn, version int16) {
		topic := kmsg.CreateTopicsRequestTopic{Topic: probe.TopicName(), NumPartitions: -1, ReplicationFactor: -1}
		created := probe.Only(t, probe.Ask[*kmsg.CreateTopicsResponse](c, version, probe.CreateTopicsRequest(topic)).Topics)
		probe.Code(t, "CreateTopics", created.ErrorCode, nil)
		if version >= 5 {
			probe.Equal(t, "partitions", created.NumPartitions, 4)
			probe.Equal(t, "replication factor", created.ReplicationFactor, 1)
		}
		expectUsable(t, c, topic.Topic, 4)
	})
}

func TestAnAssignmentSetsThePartitionCount(t *testing.T) {
	c := start(t, nil).Dial(t)
	created := c.TryCreate(assigned([]int32{0}, []int32{0}))
	probe.Code(t, "CreateTopics", created.ErrorCode, nil)
	probe.Equal(t, "partitions", created.NumPartitions, 2)
	expectUsable(t, c, created.Topic, 2)
}

func TestValidateOnlyCreatesNothing(t *testing.T) {
	eachVersion(t, start(t, nil), 1, probe.CreateTopicsVersion, func(t *testing.T, c *probe.Conn, version int16) {
		request := probe.CreateTopicsRequest(probe.NewTopic(2, nil))
		request.ValidateOnly = true
		validated := probe.Only(t, probe.Ask[*kmsg.CreateTopicsResponse](c, version, request).Topics)
		probe.Code(t, "CreateTopics", validated.ErrorCode, nil)
		if version >= 5 {
			probe.Equal(t, "partitions", validated.NumPartitions, 2)
		}
		expectAbsent(t, c, validated.Topic)
	})
}

func TestABadTopicIsRefusedWithAReasonWhileItsNeighbourIsCreated(t *testing.T) {
	b := start(t, nil)
	edited := func(topic kmsg.CreateTopicsRequestTopic, edit func(*kmsg.CreateTopicsRequestTopic)) kmsg.CreateTopicsRequestTopic {
		edit(&topic)
		return topic
	}
	named := func(name string) kmsg.CreateTopicsRequestTopic {
		return kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: 1, ReplicationFactor: 1}
	}
	copies := func(factor int16) kmsg.CreateTopicsRequestTopic {
		return kmsg.CreateTopicsRequestTopic{Topic: probe.TopicName(), NumPartitions: 1, ReplicationFactor: factor}
	}
	configured := func(name string, value *string) kmsg.CreateTopicsRequestTopic {
		topic := probe.NewTopic(1, nil)
		topic.Configs = []kmsg.CreateTopicsRequestTopicConfig{{Name: name, Value: value}}
		return topic
	}
	dotted := probe.TopicName() + ".x"
	probe.Code(t, "CreateTopics", b.Dial(t).TryCreate(named(dotted)).ErrorCode, nil)
	type refusal struct {
		topic kmsg.CreateTopicsRequestTopic
		want  *kerr.Error
	}
	refusals := map[string]refusal{
		"no partitions":              {probe.NewTopic(0, nil), kerr.InvalidPartitions},
		"negative partitions":        {probe.NewTopic(-2, nil), kerr.InvalidPartitions},
		"no replicas":                {copies(0), kerr.InvalidReplicationFactor},
		"more replicas than brokers": {copies(2), kerr.InvalidReplicationFactor},
		"unknown setting":            {configured("retention.hours", new("1")), kerr.InvalidConfig},
		"setting is not a number":    {configured("retention.ms", new("soon")), kerr.InvalidConfig},
		"setting out of range":       {configured("segment.bytes", new("1")), kerr.InvalidConfig},
		"setting is not a choice":    {configured("cleanup.policy", new("shred")), kerr.InvalidConfig},
		"setting is null":            {configured("retention.ms", nil), kerr.InvalidConfig},
		"replica listed twice":       {assigned([]int32{0, 0}), kerr.InvalidReplicaAssignment},
		"partition without replicas": {assigned([]int32{0}, []int32{}), kerr.InvalidReplicaAssignment},
		"gap in the partitions": {
			edited(assigned([]int32{0}, []int32{0}), func(t *kmsg.CreateTopicsRequestTopic) { t.ReplicaAssignment[1].Partition = 2 }),
			kerr.InvalidReplicaAssignment,
		},
		"both a count and an assignment": {
			edited(assigned([]int32{0}), func(t *kmsg.CreateTopicsRequestTopic) { t.NumPartitions = 1 }),
			kerr.InvalidRequest,
		},
		"name differs from another only by . and _": {named(strings.Replace(dotted, ".", "_", 1)), kerr.InvalidTopicException},
	}
	for _, name := range illegalTopicNames {
		refusals[fmt.Sprintf("name %.10q", name)] = refusal{named(name), kerr.InvalidTopicException}
	}
	for name, test := range refusals {
		t.Run(name, func(t *testing.T) {
			c := b.Dial(t)
			request := probe.CreateTopicsRequest(test.topic, probe.NewTopic(1, nil))
			for _, request.ValidateOnly = range []bool{true, false} {
				answers := probe.Ask[*kmsg.CreateTopicsResponse](c, probe.CreateTopicsVersion, request).Topics
				probe.Equal(t, "answers", len(answers), 2)
				for _, answer := range answers {
					if answer.Topic != test.topic.Topic {
						probe.Code(t, "the neighbour", answer.ErrorCode, nil)
						continue
					}
					probe.Code(t, "with validate-only "+strconv.FormatBool(request.ValidateOnly), answer.ErrorCode, test.want)
					if answer.ErrorMessage == nil || *answer.ErrorMessage == "" {
						t.Error("the refusal gives no reason")
					}
				}
			}
			probe.Code(t, "Metadata of the neighbour", c.Metadata(request.Topics[1].Topic).ErrorCode, nil)
			if slices.Contains(topicNames(c, probe.MetadataVersion, probe.MetadataRequest()), test.topic.Topic) {
				t.Error("the topic was created")
			}
		})
	}
}

func TestCreatingATopicAgainChangesNothing(t *testing.T) {
	c := start(t, nil).Dial(t)
	again := probe.NewTopic(5, probe.Settings{"retention.ms": "1"})
	again.Topic = c.CreateTopic(2, probe.Settings{"retention.ms": "60000"})
	request := probe.CreateTopicsRequest(again)
	for _, request.ValidateOnly = range []bool{true, false} {
		answer := probe.Only(t, probe.Ask[*kmsg.CreateTopicsResponse](c, probe.CreateTopicsVersion, request).Topics)
		probe.Code(t, "CreateTopics", answer.ErrorCode, kerr.TopicAlreadyExists)
	}
	probe.Equal(t, "retention.ms", c.TopicSetting(again.Topic, "retention.ms"), "60000")
	expectUsable(t, c, again.Topic, 2)
}

func TestOfClientsRacingToCreateATopicOneWins(t *testing.T) {
	b := start(t, nil)
	topic := probe.NewTopic(1, nil)
	calls := map[*probe.Conn]probe.Call{}
	for _, c := range []*probe.Conn{b.Dial(t), b.Dial(t), b.Dial(t), b.Dial(t)} {
		calls[c] = c.Send(probe.CreateTopicsVersion, probe.CreateTopicsRequest(topic))
	}
	codes := map[int16]int{}
	for c, call := range calls {
		codes[probe.Only(t, c.Receive(call).(*kmsg.CreateTopicsResponse).Topics).ErrorCode]++
	}
	probe.Equal(t, "answers by error code", codes, map[int16]int{0: 1, kerr.TopicAlreadyExists.Code: 3})
}

func TestATopicNamedTwiceInOneRequestIsNotCreated(t *testing.T) {
	c := start(t, nil).Dial(t)
	topic := probe.NewTopic(1, nil)
	answers := probe.Ask[*kmsg.CreateTopicsResponse](c, probe.CreateTopicsVersion, probe.CreateTopicsRequest(topic, topic)).Topics
	if len(answers) == 0 {
		t.Error("the topic got no answer")
	}
	for _, answer := range answers {
		probe.Code(t, "CreateTopics", answer.ErrorCode, kerr.InvalidRequest)
	}
	expectAbsent(t, c, topic.Topic)
}

func TestAddedPartitionsAreUsableAtOnceAndTheTopicKeepsItsIDRecordsAndSettings(t *testing.T) {
	c := start(t, nil).Dial(t)
	topic := c.CreateTopic(1, probe.Settings{"max.message.bytes": "500"})
	c.Produce(topic, probe.Values("before"))
	id := c.Metadata(topic).TopicID

	probe.Code(t, "by count", createPartitions(t, c, createPartitionsRequest(topic, 3)).ErrorCode, nil)
	expectUsable(t, c, topic, 3)
	probe.Code(t, "by assignment", createPartitions(t, c, createPartitionsRequest(topic, 5, []int32{0}, []int32{0})).ErrorCode, nil)
	expectUsable(t, c, topic, 5)

	probe.Equal(t, "id", c.Metadata(topic).TopicID, id)
	probe.Equal(t, "values", valuesOf(c.Consume(probe.FetchVersion, topic, 0)), []string{"before", "a", "a"})
	for _, answer := range produce(t, c, probe.ProduceVersion, probe.ProduceRequest(1, topic, slices.Repeat([][]byte{batchOfSize(t, 501)}, 5)...)) {
		probe.Code(t, "a batch over the topic's limit", answer.ErrorCode, kerr.MessageTooLarge)
	}
}

func TestCreatePartitionsThatIsRefusedOrOnlyValidatedAddsNone(t *testing.T) {
	c := start(t, nil).Dial(t)
	topic := c.CreateTopic(2, nil)
	validateOnly := createPartitionsRequest(topic, 4)
	validateOnly.ValidateOnly = true
	for name, test := range map[string]struct {
		request *kmsg.CreatePartitionsRequest
		want    *kerr.Error
	}{
		"validate only":        {validateOnly, nil},
		"the same count":       {createPartitionsRequest(topic, 2), kerr.InvalidPartitions},
		"a lower count":        {createPartitionsRequest(topic, 1), kerr.InvalidPartitions},
		"an unknown topic":     {createPartitionsRequest(probe.TopicName(), 3), kerr.UnknownTopicOrPartition},
		"too few assignments":  {createPartitionsRequest(topic, 4, []int32{0}), kerr.InvalidReplicaAssignment},
		"an unknown broker":    {createPartitionsRequest(topic, 3, []int32{7}), kerr.InvalidReplicaAssignment},
		"replica listed twice": {createPartitionsRequest(topic, 3, []int32{0, 0}), kerr.InvalidReplicaAssignment},
	} {
		probe.Code(t, name, createPartitions(t, c, test.request).ErrorCode, test.want)
	}
	probe.Code(t, "growing from 2 to 3", createPartitions(t, c, createPartitionsRequest(topic, 3)).ErrorCode, nil)
	expectUsable(t, c, topic, 3)
}

func TestTopicsRecordsAndSettingsSurviveARestart(t *testing.T) {
	b := start(t, nil)
	c := b.Dial(t)
	topic, records := c.CreateTopic(1, probe.Settings{"compression.type": "gzip"}), variedRecords()
	c.Produce(topic, records)
	c = restart(t, b, topic)
	probe.Equal(t, "offset of a time", c.Offset(topic, records[1].Timestamp), 1)
	c.Produce(topic, records)
	expectStoredAs(t, c.Consume(probe.FetchVersion, topic, 0), probe.Gzip, probe.Numbered(0, slices.Concat(records, records)))
}
