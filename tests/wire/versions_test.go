package wire

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
)

// coreAPIs are those that a broker must offer. Each try makes a sound
// request, given a topic with a record in it, and returns the error code.
var coreAPIs = map[kmsg.Key]func(t *testing.T, c *probe.Conn, version int16, topic string) int16{
	kmsg.Produce: func(_ *testing.T, c *probe.Conn, version int16, topic string) int16 {
		return c.TryProduce(version, topic, probe.Encode(produceFormat(version), probe.Uncompressed, probe.Values("a"))).ErrorCode
	},
	kmsg.Fetch: func(_ *testing.T, c *probe.Conn, version int16, topic string) int16 {
		return c.Fetch(version, probe.FetchRequest(topic, 0)).ErrorCode
	},
	kmsg.ListOffsets: func(_ *testing.T, c *probe.Conn, version int16, topic string) int16 {
		return c.ListOffsets(version, probe.ListOffsetsRequest(topic, probe.Latest)).ErrorCode
	},
	kmsg.Metadata: func(t *testing.T, c *probe.Conn, version int16, topic string) int16 {
		return probe.Only(t, probe.Ask[*kmsg.MetadataResponse](c, version, probe.MetadataRequest(topic)).Topics).ErrorCode
	},
	kmsg.FindCoordinator: func(t *testing.T, c *probe.Conn, version int16, _ string) int16 {
		return findCoordinator(t, c, version).ErrorCode
	},
	kmsg.ApiVersions: func(_ *testing.T, c *probe.Conn, version int16, _ string) int16 {
		return probe.Ask[*kmsg.ApiVersionsResponse](c, version, apiVersionsRequest()).ErrorCode
	},
	kmsg.CreateTopics: func(t *testing.T, c *probe.Conn, version int16, _ string) int16 {
		request := probe.CreateTopicsRequest(probe.NewTopic(1, probe.Settings{"retention.ms": "1000"}))
		return probe.Only(t, probe.Ask[*kmsg.CreateTopicsResponse](c, version, request).Topics).ErrorCode
	},
	kmsg.InitProducerID: func(_ *testing.T, c *probe.Conn, version int16, _ string) int16 {
		return probe.Ask[*kmsg.InitProducerIDResponse](c, version, kmsg.NewPtrInitProducerIDRequest()).ErrorCode
	},
	kmsg.DescribeConfigs: func(t *testing.T, c *probe.Conn, version int16, topic string) int16 {
		request := probe.DescribeConfigsRequest(kmsg.ConfigResourceTypeTopic, topic)
		request.IncludeSynonyms, request.IncludeDocumentation = true, true
		return probe.Only(t, probe.Ask[*kmsg.DescribeConfigsResponse](c, version, request).Resources).ErrorCode
	},
	kmsg.CreatePartitions: func(t *testing.T, c *probe.Conn, version int16, _ string) int16 {
		request := createPartitionsRequest(c.CreateTopic(1, nil), 2)
		return probe.Only(t, probe.Ask[*kmsg.CreatePartitionsResponse](c, version, request).Topics).ErrorCode
	},
	kmsg.OffsetCommit: func(_ *testing.T, c *probe.Conn, version int16, topic string) int16 {
		return c.Commit(version, probe.CommitRequest(newGroup(c), topic, 1))
	},
	kmsg.OffsetFetch: func(t *testing.T, c *probe.Conn, version int16, topic string) int16 {
		fetched := c.FetchOffset(version, probe.OffsetFetchRequest(groupWithOffset(t, c, version, topic), topic, 0))
		probe.Equal(t, "offset", fetched.Offset, 1)
		return fetched.ErrorCode
	},
	kmsg.OffsetDelete: func(t *testing.T, c *probe.Conn, version int16, topic string) int16 {
		request := &kmsg.OffsetDeleteRequest{Group: groupWithOffset(t, c, 1, topic), Topics: []kmsg.OffsetDeleteRequestTopic{
			{Topic: topic, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{}}},
		}}
		return probe.Only(t, probe.Only(t, probe.Ask[*kmsg.OffsetDeleteResponse](c, version, request).Topics).Partitions).ErrorCode
	},
	kmsg.JoinGroup: func(_ *testing.T, c *probe.Conn, version int16, topic string) int16 {
		m := c.Member(newGroup(c), topic)
		return m.Joined(m.SendJoin(version)).ErrorCode
	},
	kmsg.SyncGroup: func(_ *testing.T, c *probe.Conn, version int16, topic string) int16 {
		m := c.Member(newGroup(c), topic)
		return probe.Ask[*kmsg.SyncGroupResponse](c, version, m.SyncRequest(m.Joined(m.SendJoin(0)).Members...)).ErrorCode
	},
	kmsg.Heartbeat: func(_ *testing.T, c *probe.Conn, version int16, topic string) int16 {
		return c.Member(newGroup(c), topic).Enter().Heartbeat(version)
	},
	kmsg.LeaveGroup: func(_ *testing.T, c *probe.Conn, version int16, topic string) int16 {
		return c.Member(newGroup(c), topic).Enter().Leave(version)
	},
	kmsg.DescribeGroups: func(t *testing.T, c *probe.Conn, version int16, topic string) int16 {
		request := &kmsg.DescribeGroupsRequest{Groups: []string{c.Member(newGroup(c), topic).Enter().Join.Group}, IncludeAuthorizedOperations: true}
		return probe.Only(t, probe.Ask[*kmsg.DescribeGroupsResponse](c, version, request).Groups).ErrorCode
	},
	kmsg.ListGroups: func(t *testing.T, c *probe.Conn, version int16, topic string) int16 {
		groupWithOffset(t, c, 1, topic)
		return probe.Ask[*kmsg.ListGroupsResponse](c, version, &kmsg.ListGroupsRequest{}).ErrorCode
	},
	kmsg.DeleteGroups: func(t *testing.T, c *probe.Conn, version int16, topic string) int16 {
		request := &kmsg.DeleteGroupsRequest{Groups: []string{groupWithOffset(t, c, 1, topic)}}
		return probe.Only(t, probe.Ask[*kmsg.DeleteGroupsResponse](c, version, request).Groups).ErrorCode
	},
}

func newGroup(c *probe.Conn) string {
	group := probe.GroupName()
	c.AwaitGroup(group)
	return group
}

func groupWithOffset(t *testing.T, c *probe.Conn, commitVersion int16, topic string) string {
	group := newGroup(c)
	probe.Code(t, "OffsetCommit", c.Commit(commitVersion, probe.CommitRequest(group, topic, 1)), nil)
	return group
}

// kafka28 has the highest version of each client API in Kafka 2.8, by key, with Fetch held at 11.
var kafka28 = map[kmsg.Key]int16{
	0: 9, 1: 11, 2: 6, 3: 11, 8: 8, 9: 7, 10: 3, 11: 7, 12: 4, 13: 4, 14: 5, 15: 5, 16: 4, 17: 1, 18: 3, 19: 7,
	20: 6, 21: 2, 22: 4, 23: 4, 24: 3, 25: 3, 26: 3, 28: 3, 29: 2, 30: 2, 31: 2, 32: 4, 33: 2, 34: 2, 35: 2, 36: 2,
	37: 3, 42: 2, 43: 2, 44: 1, 45: 0, 46: 0, 47: 0, 48: 1, 49: 1, 50: 0, 51: 0, 60: 0,
	61: 0, 65: 0, 66: 1, // the last two came later, and find stuck transactions
}

var interBrokerAPIs = []kmsg.Key{kmsg.LeaderAndISR, kmsg.StopReplica, kmsg.UpdateMetadata, kmsg.ControlledShutdown, kmsg.WriteTxnMarkers}

func advertised(c *probe.Conn) map[kmsg.Key][2]int16 {
	ranges := map[kmsg.Key][2]int16{}
	for _, api := range probe.Ask[*kmsg.ApiVersionsResponse](c, 0, apiVersionsRequest()).ApiKeys {
		if key := kmsg.Key(api.ApiKey); !slices.Contains(interBrokerAPIs, key) {
			ranges[key] = [2]int16{api.MinVersion, api.MaxVersion}
		}
	}
	return ranges
}

// librdkafka looks for old versions, and kafka-python infers a release from the newest.
func TestClientsAreOfferedTheVersionsOfKafka28FromZero(t *testing.T) {
	offered := advertised(start(t, nil).Dial(t))
	for key := range coreAPIs {
		if _, ok := offered[key]; !ok {
			t.Errorf("%s is not offered", key.Name())
		}
	}
	for key, versions := range offered {
		highest, known := kafka28[key]
		if !known {
			t.Errorf("%s is offered, but is no client API of Kafka 2.8", key.Name())
		}
		probe.Equal(t, "range of "+key.Name(), versions, [2]int16{0, highest})
	}
}

// From Fetch 12 librdkafka loses records of formats v0 and v1, and 13 names topics by id alone.
func TestFetchIsNotOfferedAtVersionsThatForbidOldFormatsOrNeedTopicIDs(t *testing.T) {
	probe.Equal(t, "range of Fetch", advertised(start(t, nil).Dial(t))[kmsg.Fetch], [2]int16{0, 11})
}

func TestEveryAdvertisedVersionAnswersWithNoSpareBytes(t *testing.T) {
	b := start(t, probe.Settings{"offsets.topic.num.partitions": "1", "group.initial.rebalance.delay.ms": "0"})
	c := b.Dial(t)
	topic := c.CreateTopic(1, nil)
	c.Produce(topic, variedRecords())
	for key, versions := range advertised(c) {
		t.Run(key.Name(), func(t *testing.T) {
			eachVersion(t, b, versions[0], versions[1], func(t *testing.T, c *probe.Conn, version int16) {
				if try, ok := coreAPIs[key]; ok {
					probe.Code(t, key.Name(), try(t, c, version, topic), nil)
				} else {
					c.Receive(c.Send(version, key.Request())) // An empty request must be answered too.
				}
			})
		})
	}
}
