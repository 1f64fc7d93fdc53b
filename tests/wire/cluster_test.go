package wire

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/brokertest"
	"gregor/tests/internal/probe"
)

// startPair starts two brokers and waits until each knows the other and the controller.
func startPair(t *testing.T) (controller, other probe.Broker) {
	t.Helper()
	t.Parallel()
	cluster := brokertest.Start(t, brokertest.Options{Brokers: 2})
	var id int32
	for asked := range int32(2) {
		c := probe.Broker{Cluster: cluster, ID: asked}.Dial(t)
		probe.Eventually(t, "the brokers have met", func() bool {
			response := probe.Ask[*kmsg.MetadataResponse](c, probe.MetadataVersion, probe.MetadataRequest())
			id = response.ControllerID
			return len(response.Brokers) == 2 && id >= 0
		})
	}
	return probe.Broker{Cluster: cluster, ID: id}, probe.Broker{Cluster: cluster, ID: 1 - id}
}

func TestOnlyAPartitionsLeaderServesIt(t *testing.T) {
	controller, other := startPair(t)
	c := controller.Dial(t)
	created := c.TryCreate(assigned([]int32{other.ID}))
	probe.Code(t, "CreateTopics", created.ErrorCode, nil)
	topic := created.Topic
	probe.Equal(t, "leader", probe.Only(t, c.Metadata(topic).Partitions).Leader, other.ID)

	probe.Code(t, "Produce", c.TryProduce(probe.ProduceVersion, topic, batchOf("a")).ErrorCode, kerr.NotLeaderForPartition)
	probe.Code(t, "Fetch", c.Fetch(probe.FetchVersion, probe.FetchRequest(topic, 0)).ErrorCode, kerr.NotLeaderForPartition)
	probe.Code(t, "ListOffsets", c.ListOffsets(probe.ListOffsetsVersion, probe.ListOffsetsRequest(topic, probe.Latest)).ErrorCode, kerr.NotLeaderForPartition)
	leader := other.Dial(t)
	leader.AwaitLeader(topic)
	probe.Equal(t, "first offset at the leader", leader.Produce(topic, probe.Values("a")), 0)
}

func TestAPartitionWhoseBrokerHasStoppedHasNoLeader(t *testing.T) {
	controller, other := startPair(t)
	c := controller.Dial(t)
	topic := c.TryCreate(assigned([]int32{other.ID})).Topic
	other.Cluster.Stop(other.ID)
	var partition kmsg.MetadataResponseTopicPartition
	probe.Eventually(t, "the replica is offline", func() bool {
		partition = probe.Only(t, c.Metadata(topic).Partitions)
		return partition.Leader == -1 && len(partition.OfflineReplicas) == 1
	})
	probe.Code(t, "partition", partition.ErrorCode, kerr.LeaderNotAvailable)
	probe.Equal(t, "replicas", partition.Replicas, []int32{other.ID})
}
