package controller

import (
	"context"
	"flag"
	"fmt"
	"path"
	"reflect"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"gregor/controller/admin"
	"gregor/zkclient"
	"gregor/zkclient/zktest"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil { // the command line may still choose another
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

// TestOnEachServer starts each kind of server once, and gives each test a chroot.
func TestOnEachServer(t *testing.T) {
	tests := []func(*testing.T, *cluster){
		lonelyBrokerHearsOfItself,
		replicasAreToldBeforeMetadata,
		kafkasToolsWriteTopics,
		malformedZnodesStopNoOthers,
		controllerDiesAndAnotherTakesOver,
		brokerBouncesAndGetsANewLeaderEpoch,
		unreachableBrokerDelaysNoOtherAndCatchesUp,
		fencedControllerStandsAgain,
		deletingTheSeatForcesAnElection,
		uncleanElectionFollowsTheTopicConfig,
		oldNoticesArePurged,
		thousandsOfPartitionsAreCreatedAndTakenOver,
	}
	zktest.Each(t, func(t *testing.T, addr string) {
		for _, test := range tests {
			name := path.Ext(runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name())[1:]
			t.Run(name, func(t *testing.T) { test(t, newCluster(t, addr, "/"+name)) })
		}
	})
}

func lonelyBrokerHearsOfItself(t *testing.T, c *cluster) {
	b := c.start(1)
	controller := c.runController(b)
	c.eventually("a request", func() bool { return len(b.received()) > 0 })
	request := b.received()[0].(*kmsg.UpdateMetadataRequest)
	equal(t, *request, kmsg.UpdateMetadataRequest{
		Version: 7, ControllerID: 1, ControllerEpoch: 1, BrokerEpoch: b.epoch,
		LiveBrokers: []kmsg.UpdateMetadataRequestLiveBroker{{ID: 1, Rack: new("r"), Endpoints: []kmsg.UpdateMetadataRequestLiveBrokerEndpoint{
			{Host: "outside", Port: 1, ListenerName: "OUT", SecurityProtocol: 3}, {Host: "inside", Port: 1, ListenerName: "IN"},
		}}},
	})

	check(t, controller.stop())
	exists, _, err := c.raw.Exists(c.chroot + "/controller")
	check(t, err)
	equal(t, exists, false)
}

func replicasAreToldBeforeMetadata(t *testing.T, c *cluster) {
	b := c.start(1)
	topic := c.create("a", []int32{1, 2})
	c.runController(b)
	c.awaitLeader(b, "a", 0, 1)
	requests := b.received()
	equal(t, *requests[0].(*kmsg.LeaderAndISRRequest), kmsg.LeaderAndISRRequest{
		Version: 5, ControllerID: 1, ControllerEpoch: 1, BrokerEpoch: b.epoch,
		TopicStates: []kmsg.LeaderAndISRRequestTopicState{{Topic: "a", TopicID: topic.ID, PartitionStates: []kmsg.LeaderAndISRRequestTopicPartition{
			{ControllerEpoch: 1, Leader: 1, ISR: []int32{1}, Replicas: []int32{1, 2}, IsNew: true},
		}}},
		LiveLeaders: []kmsg.LeaderAndISRRequestLiveLeader{{BrokerID: 1, Host: "inside", Port: 1}},
	})
	equal(t, requests[1].(*kmsg.UpdateMetadataRequest).TopicStates, []kmsg.UpdateMetadataRequestTopicState{
		{Topic: "a", TopicID: topic.ID, PartitionStates: []kmsg.UpdateMetadataRequestTopicPartition{
			{ControllerEpoch: 1, Leader: 1, ISR: []int32{1}, Replicas: []int32{1, 2}, OfflineReplicas: []int32{2}},
		}},
	})
}

func kafkasToolsWriteTopics(t *testing.T, c *cluster) {
	c.put("/brokers/topics/a", `{"version":1,"partitions":{"0":[1]}}`)
	b := c.start(1)
	controller := c.runController(b)
	id := c.awaitLeader(b, "a", 0, 1).topicID
	equal(t, id.IsZero(), false)

	c.put("/brokers/topics/a", `{"version":1,"partitions":{"1":[1],"0":[1]}}`)
	equal(t, c.awaitLeader(b, "a", 1, 1).topicID, id)

	check(t, controller.stop())
	c.put("/brokers/topics/a", `{"version":1,"partitions":{"2":[1],"1":[1],"0":[1]}}`)
	c.runController(b)
	equal(t, c.awaitLeader(b, "a", 2, 1).topicID, id)
	stored, err := c.admin.Topic(c.ctx, "a")
	check(t, err)
	equal(t, stored.ID, id)
}

func malformedZnodesStopNoOthers(t *testing.T, c *cluster) {
	c.put("/brokers/topics/bad", `nonsense`)
	c.put("/brokers/topics/bad name", `{"partitions":{"0":[1]}}`)
	c.put("/brokers/ids/7", `nonsense`)
	c.create("a", []int32{1}, []int32{1})
	for _, path := range []string{"", "/0", "/0/state"} {
		c.put("/brokers/topics/a/partitions"+path, "{}")
	}
	b := c.start(1)
	c.runController(b)
	c.awaitLeader(b, "a", 1, 1)
	c.awaitLeader(b, "a", 0, zkclient.NoLeader)
	first := b.received()[1].(*kmsg.UpdateMetadataRequest)
	equal(t, len(first.TopicStates), 1)
	equal(t, len(first.LiveBrokers), 1)

	c.put("/brokers/topics/bad", `{"partitions":{"0":[1]}}`)
	c.awaitLeader(b, "bad", 0, 1)
}

func controllerDiesAndAnotherTakesOver(t *testing.T, c *cluster) {
	first, second := c.start(1), c.start(2)
	c.create("a", []int32{1, 2})
	deposed := c.runController(first)
	c.awaitLeader(second, "a", 0, 1)
	c.runController(second)

	first.session.Close()
	state := c.awaitLeader(second, "a", 0, 2)
	equal(t, state.UpdateMetadataRequestTopicPartition, kmsg.UpdateMetadataRequestTopicPartition{
		ControllerEpoch: 2, Leader: 2, LeaderEpoch: 1, ISR: []int32{2}, ZKVersion: 1, Replicas: []int32{1, 2}, OfflineReplicas: []int32{1},
	})
	equal(t, deposed.result(), zkclient.ErrClosed)
}

func brokerBouncesAndGetsANewLeaderEpoch(t *testing.T, c *cluster) {
	controller, before := c.start(1), c.start(2)
	c.create("a", []int32{2})
	c.create("b", []int32{1})
	c.runController(controller)
	c.awaitLeader(before, "a", 0, 2)

	after := c.start(2)                                      // replaces the registration in one write
	equal(t, c.awaitLeader(after, "a", 0, 2).LeaderEpoch, 2) // the one between had no leader
	equal(t, c.awaitLeader(after, "b", 0, 1).LeaderEpoch, 0)
	equal(t, after.received()[0].(*kmsg.LeaderAndISRRequest).TopicStates[0].PartitionStates[0].IsNew, false)
}

func unreachableBrokerDelaysNoOtherAndCatchesUp(t *testing.T, c *cluster) {
	controller, late := c.start(1), c.start(2)
	late.unreachable.Store(true)
	late.refusals.Store(2)
	c.runController(controller)
	for i := range 5 {
		name := fmt.Sprint("t", i)
		c.create(name, []int32{2})
		c.awaitLeader(controller, name, 0, 2)
	}

	late.unreachable.Store(false)
	c.awaitLeader(late, "t4", 0, 2)
	created := map[string]bool{}
	for _, request := range late.received() {
		switch request := request.(type) {
		case *kmsg.LeaderAndISRRequest:
			for _, topic := range request.TopicStates {
				created[topic.Topic] = topic.PartitionStates[0].IsNew
			}
		case *kmsg.UpdateMetadataRequest:
			for _, topic := range request.TopicStates {
				equal(t, created[topic.Topic], true)
			}
		}
	}
	equal(t, len(created), 5)
	if count := len(late.received()); count > 4 {
		t.Errorf("the backlog took %d requests", count)
	}
}

func fencedControllerStandsAgain(t *testing.T, c *cluster) {
	b := c.start(1)
	c.runController(b)
	c.eventually("a request", func() bool { return len(b.received()) > 0 })
	c.put("/controller_epoch", "7") // as if others had come and gone unnoticed
	c.create("a", []int32{1})
	equal(t, c.awaitLeader(b, "a", 0, 1).ControllerEpoch, 8)
}

func deletingTheSeatForcesAnElection(t *testing.T, c *cluster) {
	b := c.start(1)
	c.create("a", []int32{1})
	c.runController(b)
	c.awaitLeader(b, "a", 0, 1)
	check(t, c.raw.Delete(c.chroot+"/controller", -1))
	c.eventually("the next controller", func() bool {
		return slices.ContainsFunc(b.received(), func(request kmsg.Request) bool {
			update, ok := request.(*kmsg.UpdateMetadataRequest)
			return ok && update.ControllerEpoch == 2
		})
	})
	equal(t, c.awaitLeader(b, "a", 0, 1).LeaderEpoch, 0)
}

func uncleanElectionFollowsTheTopicConfig(t *testing.T, c *cluster) {
	controller, leader := c.start(1), c.start(2)
	c.create("a", []int32{2, 3})
	c.runController(controller)
	c.awaitLeader(controller, "a", 0, 2)
	behind := c.start(3)
	leader.session.Close()
	c.awaitLeader(behind, "a", 0, zkclient.NoLeader)

	check(t, admin.AlterTopicConfig(c.ctx, c.admin, "a", map[string]string{uncleanKey: "true"}, nil))
	equal(t, c.awaitLeader(behind, "a", 0, 3).ISR, []int32{3})
}

func oldNoticesArePurged(t *testing.T, c *cluster) {
	c.create("a", []int32{1})
	check(t, admin.AlterTopicConfig(c.ctx, c.admin, "a", nil, nil))
	c.noticeLifetime = 10 * time.Millisecond
	c.runController(c.start(1))
	check(t, admin.AlterTopicConfig(c.ctx, c.admin, "a", nil, nil))
	c.eventually("the purge", func() bool {
		notices, _, err := c.raw.Children(c.chroot + "/config/changes")
		return err == nil && len(notices) == 0
	})
}

func thousandsOfPartitionsAreCreatedAndTakenOver(t *testing.T, c *cluster) {
	const partitions = 3000
	b := c.start(1)
	controller := c.runController(b)
	began := time.Now()
	c.create("a", slices.Repeat([][]int32{{1}}, partitions)...)
	c.awaitLeader(b, "a", partitions-1, 1)
	t.Logf("created in %v", time.Since(began))
	check(t, controller.stop())

	b = c.start(1)
	began = time.Now()
	c.runController(b)
	c.awaitLeader(b, "a", partitions-1, 1)
	t.Logf("taken over in %v", time.Since(began))
	equal(t, len(b.received()), 3)
	for partition := range int32(partitions) {
		equal(t, c.awaitLeader(b, "a", partition, 1).LeaderEpoch, 2)
	}
}

func TestRunFailsIfNoElectionCanBeHeld(t *testing.T) {
	c := newCluster(t, zktest.Embedded(t), "/kafka")
	c.put("/controller_epoch", "seven")
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	if err := c.newController(1).Run(ctx, c.admin); err == nil {
		t.Fatal("Run did not report the malformed epoch")
	}
}
