package admin

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
)

func (c *cluster) elect(how kadm.ElectLeadersHow, topic string) error {
	c.t.Helper()
	results, err := c.admin.ElectLeaders(c.ctx, how, kadm.TopicsSet{topic: {0: {}}})
	probe.Must(c.t, err)
	probe.Equal(c.t, "partitions answered", len(results[topic]), 1)
	return results[topic][0].Err
}

func TestPreferredLeaderReturnsOnRequest(t *testing.T) {
	c := start(t, 2, nil)
	topics := []string{"by-name", "by-znode", "with-all"}
	for _, topic := range topics {
		c.create(topic, 1, 0)
	}
	failsWith(t, c.elect(kadm.ElectPreferredReplica, "by-name"), kerr.ElectionNotNeeded)
	failsWith(t, c.elect(kadm.ElectPreferredReplica, "absent"), kerr.UnknownTopicOrPartition)
	c.Stop(1)
	failsWith(t, c.elect(kadm.ElectPreferredReplica, "by-name"), kerr.PreferredLeaderNotAvailable)
	c.Restart(1)
	for _, topic := range topics {
		c.await(topic, 0, 0, 1)
	}

	probe.Must(t, c.elect(kadm.ElectPreferredReplica, "by-name"))
	c.write("/admin/preferred_replica_election", `{"version":1,"partitions":[{"topic":"by-znode","partition":0}]}`)
	c.awaitRemoval("/admin/preferred_replica_election")
	results, err := c.admin.ElectLeaders(c.ctx, kadm.ElectPreferredReplica, nil)
	probe.Must(t, err)
	probe.Equal(t, "elections", results, kadm.ElectLeadersResults{"with-all": {0: {Topic: "with-all"}}})
	for _, topic := range topics {
		c.await(topic, 1, 0, 1)
		c.expectRecords(topic)
	}
}

func TestPreferredLeaderReturnsByItself(t *testing.T) {
	c := start(t, 2, probe.Settings{"auto.leader.rebalance.enable": "true"})
	c.create("a", 1, 0)
	c.Stop(1)
	c.await("a", 0, 0)
	c.Restart(1)
	c.await("a", 1, 0, 1)
}

func TestReplicaThatIsBehindLeadsOnlyByUncleanElection(t *testing.T) {
	c := start(t, 3, nil)
	c.create("a", 1, 2)
	c.Stop(2)
	c.fill("a")
	c.Stop(1)
	c.await("a", -1, 1)
	failsWith(t, c.elect(kadm.ElectLiveReplica, "a"), kerr.EligibleLeadersNotAvailable)
	c.Restart(2)
	failsWith(t, c.elect(kadm.ElectPreferredReplica, "a"), kerr.PreferredLeaderNotAvailable)

	probe.Must(t, c.elect(kadm.ElectLiveReplica, "a"))
	c.await("a", 2, 2)
	c.expectRecords("a")
}

func TestOnlyTheControllerElectsAndReassigns(t *testing.T) {
	c := start(t, 2, nil)
	conn := c.dial(1 - c.Controller())
	elect := kmsg.NewPtrElectLeadersRequest()
	elect.Topics = []kmsg.ElectLeadersRequestTopic{{Topic: "a", Partitions: []int32{0}}}
	for version := range int16(3) {
		answer := probe.Only(t, probe.Ask[*kmsg.ElectLeadersResponse](conn, version, elect).Topics)
		probe.Code(t, "ElectLeaders", answer.Partitions[0].ErrorCode, kerr.NotController)
	}
	altered := probe.Ask[*kmsg.AlterPartitionAssignmentsResponse](conn, 0, kmsg.NewPtrAlterPartitionAssignmentsRequest())
	probe.Code(t, "AlterPartitionReassignments", altered.ErrorCode, kerr.NotController)
	listed := probe.Ask[*kmsg.ListPartitionReassignmentsResponse](conn, 0, kmsg.NewPtrListPartitionReassignmentsRequest())
	probe.Code(t, "ListPartitionReassignments", listed.ErrorCode, kerr.NotController)
	elect.ElectionType = 2
	probe.Code(t, "an unknown type", probe.Ask[*kmsg.ElectLeadersResponse](conn, 2, elect).ErrorCode, kerr.InvalidRequest)
}

func TestDescribeClusterNamesTheBrokersAndTheirController(t *testing.T) {
	c := start(t, 2, probe.Settings{"broker.rack": "r"})
	described := probe.Ask[*kmsg.DescribeClusterResponse](c.dial(1), 0, kmsg.NewPtrDescribeClusterRequest())
	metadata, err := c.admin.BrokerMetadata(c.ctx)
	probe.Must(t, err)
	probe.Equal(t, "cluster id", described.ClusterID, metadata.Cluster)
	probe.Equal(t, "controller", described.ControllerID, c.Controller())
	var addrs []string
	for _, broker := range described.Brokers {
		addrs = append(addrs, fmt.Sprintf("%s:%d", broker.Host, broker.Port))
		probe.Equal(t, "rack", *broker.Rack, "r")
	}
	probe.Equal(t, "addresses", addrs, c.Addrs())
}
