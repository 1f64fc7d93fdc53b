package wire

import (
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
)

func address(host string, port int32) string { return net.JoinHostPort(host, strconv.Itoa(int(port))) }

func topicNames(c *probe.Conn, version int16, request *kmsg.MetadataRequest) []string {
	var names []string
	for _, topic := range probe.Ask[*kmsg.MetadataResponse](c, version, request).Topics {
		names = append(names, probe.Text(topic.Topic))
	}
	return names
}

// expectAbsent fails the test if topic exists. It first creates another, so
// that a creation already under way has finished.
func expectAbsent(t *testing.T, c *probe.Conn, topic string) {
	t.Helper()
	c.CreateTopic(1, nil)
	if slices.Contains(topicNames(c, probe.MetadataVersion, probe.MetadataRequest()), topic) {
		t.Errorf("topic %q was created", topic)
	}
}

func autoCreateRequest(topic string) *kmsg.MetadataRequest {
	request := probe.MetadataRequest(topic)
	request.AllowAutoTopicCreation = true
	return request
}

// autoCreate asks until topic has leaders. Until then only LEADER_NOT_AVAILABLE will do.
func autoCreate(t *testing.T, c *probe.Conn, version int16, topic string) kmsg.MetadataResponseTopic {
	t.Helper()
	var described kmsg.MetadataResponseTopic
	probe.Eventually(t, topic+" has leaders", func() bool {
		described = probe.Only(t, probe.Ask[*kmsg.MetadataResponse](c, version, autoCreateRequest(topic)).Topics)
		if described.ErrorCode != 0 {
			probe.Code(t, "a topic being created", described.ErrorCode, kerr.LeaderNotAvailable)
			return false
		}
		for _, partition := range described.Partitions {
			if partition.Leader < 0 {
				probe.Code(t, "a partition being created", partition.ErrorCode, kerr.LeaderNotAvailable)
				return false
			}
		}
		return true
	})
	return described
}

func TestMetadataNamesTheBrokerTheControllerAndEachLeader(t *testing.T) {
	b := start(t, probe.Settings{"broker.rack": "east"})
	topic := b.Dial(t).CreateTopic(3, nil)
	eachVersion(t, b, 0, probe.MetadataVersion, func(t *testing.T, c *probe.Conn, version int16) {
		response := probe.Ask[*kmsg.MetadataResponse](c, version, probe.MetadataRequest(topic))
		broker := probe.Only(t, response.Brokers)
		probe.Equal(t, "broker id", broker.NodeID, b.ID)
		probe.Equal(t, "address", address(broker.Host, broker.Port), b.Addr())
		if version >= 1 {
			probe.Equal(t, "rack", probe.Text(broker.Rack), "east")
			probe.Equal(t, "controller", response.ControllerID, b.ID)
		}
		if version >= 2 {
			probe.Equal(t, "length of the cluster id", len(probe.Text(response.ClusterID)), 22)
		}
		described := probe.Only(t, response.Topics)
		probe.Code(t, "topic", described.ErrorCode, nil)
		probe.Equal(t, "internal", described.IsInternal, false)
		for _, partition := range byPartition(t, 3, described.Partitions, func(p kmsg.MetadataResponseTopicPartition) int32 { return p.Partition }) {
			probe.Code(t, "partition", partition.ErrorCode, nil)
			probe.Equal(t, "leader", partition.Leader, b.ID)
			probe.Equal(t, "replicas", partition.Replicas, []int32{b.ID})
			probe.Equal(t, "ISR", partition.ISR, []int32{b.ID})
			probe.Equal(t, "offline replicas", len(partition.OfflineReplicas), 0)
			if version >= 7 {
				probe.Equal(t, "leader epoch", partition.LeaderEpoch, 0)
			}
		}
	})
}

func TestEmptyTopicListMeansAllInVersion0AndNoneLaterWhereNullMeansAll(t *testing.T) {
	b := start(t, nil)
	topics := []string{b.Dial(t).CreateTopic(1, nil), b.Dial(t).CreateTopic(1, nil)}
	eachVersion(t, b, 0, probe.MetadataVersion, func(t *testing.T, c *probe.Conn, version int16) {
		all := topicNames(c, version, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}})
		if version >= 1 {
			probe.Equal(t, "topics for an empty list", all, nil)
			all = topicNames(c, version, probe.MetadataRequest())
		}
		if !slices.Contains(all, topics[0]) || !slices.Contains(all, topics[1]) {
			t.Errorf("all topics: got %q, want %q among them", all, topics)
		}
	})
}

func TestATopicBeingAutoCreatedReportsLeaderNotAvailable(t *testing.T) {
	b := start(t, probe.Settings{"num.partitions": "3"})
	eachVersion(t, b, 0, probe.MetadataVersion, func(t *testing.T, c *probe.Conn, version int16) {
		topic := probe.TopicName()
		probe.Equal(t, "partitions", len(autoCreate(t, c, version, topic).Partitions), 3)
		c.AwaitLeader(topic)
		probe.Equal(t, "first offset", c.Produce(topic, probe.Values("a")), 0)
	})
}

func TestFalseAutoCreateFlagCreatesNothing(t *testing.T) {
	eachVersion(t, start(t, nil), 4, probe.MetadataVersion, func(t *testing.T, c *probe.Conn, version int16) {
		topic := probe.TopicName()
		described := probe.Only(t, probe.Ask[*kmsg.MetadataResponse](c, version, probe.MetadataRequest(topic)).Topics)
		probe.Code(t, "Metadata", described.ErrorCode, kerr.UnknownTopicOrPartition)
		expectAbsent(t, c, topic)
	})
}

func TestAutoCreationCanBeTurnedOff(t *testing.T) {
	c := start(t, probe.Settings{"auto.create.topics.enable": "false"}).Dial(t)
	topic := probe.TopicName()
	for _, version := range []int16{0, probe.MetadataVersion} {
		described := probe.Only(t, probe.Ask[*kmsg.MetadataResponse](c, version, autoCreateRequest(topic)).Topics)
		probe.Code(t, "Metadata", described.ErrorCode, kerr.UnknownTopicOrPartition)
	}
	expectAbsent(t, c, topic)
}

func TestOnlyMetadataCreatesATopicByAskingForIt(t *testing.T) {
	c := start(t, nil).Dial(t)
	topic := probe.TopicName()
	c.TryProduce(probe.ProduceVersion, topic, batchOf("a"))
	c.Fetch(probe.FetchVersion, probe.FetchRequest(topic, 0))
	c.ListOffsets(probe.ListOffsetsVersion, probe.ListOffsetsRequest(topic, probe.Latest))
	expectAbsent(t, c, topic)
}

var illegalTopicNames = []string{"", ".", "..", "../up", "a/b", "a b", "主题", strings.Repeat("x", 250)}

func TestAnIllegalTopicNameIsNotAutoCreated(t *testing.T) {
	c := start(t, nil).Dial(t)
	for _, topic := range illegalTopicNames {
		described := probe.Only(t, probe.Ask[*kmsg.MetadataResponse](c, probe.MetadataVersion, autoCreateRequest(topic)).Topics)
		probe.Code(t, strconv.Quote(topic), described.ErrorCode, kerr.InvalidTopicException)
		expectAbsent(t, c, topic)
	}
}

func TestTheBrokerListIsNeverEmptyEvenRightAfterARestart(t *testing.T) {
	b := start(t, nil)
	for range 2 {
		response := probe.Ask[*kmsg.MetadataResponse](b.Dial(t), probe.MetadataVersion, probe.MetadataRequest())
		probe.Equal(t, "broker id", probe.Only(t, response.Brokers).NodeID, b.ID)
		b.Restart()
	}
}

func TestAKnownLeaderEpochNeverFalls(t *testing.T) {
	b := start(t, nil)
	c := b.Dial(t)
	topic := c.CreateTopic(1, nil)
	before := leaderEpoch(t, c, topic)
	for range 2 {
		after := leaderEpoch(t, restart(t, b, topic), topic)
		if after <= before {
			t.Fatalf("the leader epoch went from %d to %d over a restart", before, after)
		}
		before = after
	}
}

func TestClusterAndTopicIDsAreSetAndSurviveARestart(t *testing.T) {
	b := start(t, nil)
	c := b.Dial(t)
	created, automatic := c.CreateTopic(1, nil), probe.TopicName()
	autoCreate(t, c, probe.MetadataVersion, automatic)
	type identity struct {
		cluster            string
		created, automatic [16]byte
	}
	identify := func(c *probe.Conn) identity {
		cluster := probe.Ask[*kmsg.MetadataResponse](c, probe.MetadataVersion, probe.MetadataRequest()).ClusterID
		return identity{probe.Text(cluster), c.Metadata(created).TopicID, c.Metadata(automatic).TopicID}
	}
	before := identify(c)
	if before.created == [16]byte{} || before.automatic == [16]byte{} || before.created == before.automatic {
		t.Errorf("want distinct topic ids other than zero, got %x and %x", before.created, before.automatic)
	}
	probe.Equal(t, "ids after a restart", identify(restart(t, b, created)), before)
}
