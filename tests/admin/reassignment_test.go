package admin

import (
	"errors"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/brokertest"
	"gregor/tests/internal/probe"
)

// reassign cancels if it is given no replicas.
func (c *cluster) reassign(topic string, replicas ...int32) error {
	c.t.Helper()
	responses, err := c.admin.AlterPartitionAssignments(c.ctx, kadm.AlterPartitionAssignmentsReq{topic: {0: replicas}})
	probe.Must(c.t, err)
	probe.Equal(c.t, "partitions answered", len(responses[topic]), 1)
	return responses[topic][0].Err
}

func (c *cluster) moving(topic string) kadm.ListPartitionReassignmentsResponse {
	c.t.Helper()
	listed, err := c.admin.ListPartitionReassignments(c.ctx, kadm.TopicsSet{topic: {0: {}}})
	probe.Must(c.t, err)
	return listed[topic][0]
}

func TestPartitionMovesAwayAndBackWithItsRecords(t *testing.T) {
	c := start(t, 3, nil)
	c.create("a", 0)
	probe.Must(t, c.reassign("a", 2, 1))
	probe.Equal(t, "replicas", c.await("a", 2, 1, 2).Replicas, []int32{2, 1})
	c.awaitNoLogs(0, "a")
	c.expectRecords("a")

	c.write("/admin/reassign_partitions", `{"version":1,"partitions":[{"topic":"a","partition":0,"replicas":[0]},{"topic":"absent","partition":0,"replicas":[0]}]}`)
	c.awaitRemoval("/admin/reassign_partitions")
	c.await("a", 0, 0)
	c.awaitNoLogs(1, "a")
	c.awaitNoLogs(2, "a")
	c.expectRecords("a")
}

func TestBadReassignmentsAreRefused(t *testing.T) {
	c := start(t, 1, nil)
	c.create("a", 0)
	failsWith(t, c.reassign("a"), kerr.NoReassignmentInProgress)
	failsWith(t, c.reassign("absent", 0), kerr.UnknownTopicOrPartition)
	for _, replicas := range [][]int32{{}, {0, 0}, {-1}, {0, 7}} {
		failsWith(t, c.reassign("a", replicas...), kerr.InvalidReplicaAssignment)
	}
}

// A member of the target that is down keeps the move from ending.
func TestReassignmentOutlivesItsControllerAndCanBeCancelled(t *testing.T) {
	c := start(t, 3, nil)
	c.create("finished", 0, 1)
	c.create("cancelled", 0, 1)
	c.Stop(1)
	for _, topic := range []string{"finished", "cancelled"} {
		probe.Must(t, c.reassign(topic, 1, 2))
		c.await(topic, 0, 0, 2)
	}
	c.Restart(c.Controller())
	c.Controller()
	probe.Equal(t, "reassignment", c.moving("finished"), kadm.ListPartitionReassignmentsResponse{
		Topic: "finished", Replicas: []int32{1, 2, 0}, AddingReplicas: []int32{2}, RemovingReplicas: []int32{0},
	})

	probe.Eventually(t, "broker 0 is in sync", func() bool { return slices.Contains(c.describe("cancelled").Partitions[0].ISR, 0) })
	probe.Must(t, c.reassign("cancelled"))
	c.awaitNoLogs(2, "cancelled")
	c.Restart(1)
	c.await("cancelled", 0, 0, 1)
	c.awaitNoLogs(0, "finished")
	for _, topic := range []string{"finished", "cancelled"} {
		probe.Equal(t, "reassignment", c.moving(topic), kadm.ListPartitionReassignmentsResponse{})
		c.expectRecords(topic)
	}
}

func TestBrokerThatWasDownDeletesWhatWasMovedAway(t *testing.T) {
	c := start(t, 2, nil)
	c.create("a", 0, 1)
	c.Stop(1)
	probe.Must(t, c.reassign("a", 0))
	probe.Equal(t, "logs of the stopped broker", len(c.logs(1, "a")), 1)
	c.Restart(1)
	c.awaitNoLogs(1, "a")
}

func TestInternalTopicsGrowAsBrokersJoin(t *testing.T) {
	const offsets, transactions = "__consumer_offsets", "__transaction_state"
	c := start(t, 1, probe.Settings{"offsets.topic.num.partitions": "2", "transaction.state.log.num.partitions": "2"})
	for kind := range int8(2) {
		probe.Ask[*kmsg.FindCoordinatorResponse](c.dial(0), 1, &kmsg.FindCoordinatorRequest{CoordinatorKey: "k", CoordinatorType: kind})
	}
	c.await(offsets, 0, 0)
	c.await(transactions, 0, 0)

	for _, id := range []string{"1", "2"} {
		brokertest.Start(t, brokertest.Options{ZooKeeper: c.ZooKeeper(), Settings: probe.Settings{"broker.id": id}})
	}
	c.await(offsets, 0, 0, 1, 2)
	c.await(transactions, 0, 0, 1, 2)
	session := c.Session()
	probe.Eventually(t, "the transaction log needs two replicas", func() bool {
		config, err := session.TopicConfig(c.ctx, transactions)
		return err == nil && config["min.insync.replicas"] == "2"
	})
}

func TestDefaultTopicHasThreeReplicasOverRacksAndEvenLeaders(t *testing.T) {
	t.Parallel()
	c := connect(t, brokertest.Start(t, brokertest.Options{Brokers: 4, BrokerSettings: map[int32]probe.Settings{
		0: {"broker.rack": "a"}, 1: {"broker.rack": "a"}, 2: {"broker.rack": "b"}, 3: {"broker.rack": "c"},
	}}))
	_, err := c.admin.CreateTopic(c.ctx, 3, -1, nil, "a")
	probe.Must(t, err)
	grown, err := c.admin.UpdatePartitions(c.ctx, 8, "a")
	probe.Must(t, errors.Join(err, grown.Error()))

	var partitions []kmsg.MetadataResponseTopicPartition
	probe.Eventually(t, "the partitions are known", func() bool {
		partitions = c.describe("a").Partitions
		return len(partitions) == 8
	})
	leads := map[int32]int{}
	for _, p := range partitions {
		leads[p.Leader]++
		probe.Equal(t, "replicas outside rack a", slices.Sorted(slices.Values(p.Replicas))[1:], []int32{2, 3})
	}
	probe.Equal(t, "leaders", leads, map[int32]int{0: 2, 1: 2, 2: 2, 3: 2})
}
