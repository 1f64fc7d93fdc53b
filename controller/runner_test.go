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
	"gregor/protocol"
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
		rejoinedReplicaIsAnnouncedAndLeadsAgain,
		failedLogDirMovesLeadersUntilItRecovers,
		onlyTheControllerTakesRequests,
		shutdownIsAnsweredOnceTheSuccessorKnows,
		halfDeletedTopicIsNotTakenForANewOne,
		thousandsOfPartitionsFailOverAndAreHandedOver,
		thousandsOfTopicsAreTakenOver,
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
	c.awaitEmpty("/config/changes")
}

func rejoinedReplicaIsAnnouncedAndLeadsAgain(t *testing.T, c *cluster) {
	second := c.start(2)
	topic := c.create("a", []int32{1, 2})
	c.runController(second)
	c.awaitLeader(second, "a", 0, 2)
	first := c.start(1)
	c.join(topic, c.awaitLeader(first, "a", 0, 2), first)
	equal(t, c.awaitLeader(second, "a", 0, 1).ISR, []int32{2, 1})
	c.awaitEmpty("/isr_change_notification")
}

func failedLogDirMovesLeadersUntilItRecovers(t *testing.T, c *cluster) {
	sick, other := c.start(1), c.start(2)
	c.create("a", []int32{1, 2}, []int32{1})
	c.runController(other)
	c.awaitLeader(sick, "a", 1, 1)

	sick.diskFailed.Store(true)
	check(t, sick.session.ReportLogDirEvent(c.ctx, 1))
	equal(t, c.awaitLeader(other, "a", 0, 2).OfflineReplicas, []int32{1})
	c.awaitLeader(other, "a", 1, zkclient.NoLeader)

	sick.diskFailed.Store(false)
	check(t, sick.session.ReportLogDirEvent(c.ctx, 1))
	equal(t, len(c.awaitLeader(other, "a", 1, 1).OfflineReplicas), 0)
	c.awaitEmpty("/log_dir_event_notification")
}

func onlyTheControllerTakesRequests(t *testing.T, c *cluster) {
	first, second := c.start(1), c.start(2)
	elected := c.runController(first)
	c.eventually("a request", func() bool { return len(first.received()) > 0 })
	_, err := c.runController(second).ShutDown(c.ctx, 2, second.epoch)
	equal(t, protocol.CodeOf(err), protocol.NotController)
	_, err = elected.ShutDown(c.ctx, 2, second.epoch-1)
	equal(t, protocol.CodeOf(err), protocol.StaleBrokerEpoch)
	check(t, elected.stop())
	_, err = elected.Reassignments(c.ctx)
	equal(t, protocol.CodeOf(err), protocol.NotController)
}

func shutdownIsAnsweredOnceTheSuccessorKnows(t *testing.T, c *cluster) {
	leaving, successor := c.start(1), c.start(2)
	c.create("a", []int32{1, 2}, []int32{1, 3}, []int32{1})
	controller := c.runController(leaving)
	c.awaitLeader(successor, "a", 0, 1)

	successor.refusals.Store(4)
	remaining, err := controller.ShutDown(c.ctx, 1, leaving.epoch)
	check(t, err)
	equal(t, remaining, []zkclient.TopicPartition{{Topic: "a", Partition: 1}})
	successor.mu.Lock()
	defer successor.mu.Unlock()
	equal(t, successor.metadata[zkclient.TopicPartition{Topic: "a"}].Leader, 2)
}

func halfDeletedTopicIsNotTakenForANewOne(t *testing.T, c *cluster) {
	topic := c.create("a", []int32{1})
	c.create("b", []int32{1})
	c.put("/admin/delete_topics/a", "")
	c.put("/gregor/deleted_topics/"+topic.ID.String(), "")
	c.settings["delete.topic.enable"] = "false"
	b := c.start(1)
	c.runController(b)
	c.awaitLeader(b, "b", 0, 1)
	equal(t, len(b.received()[0].(*kmsg.LeaderAndISRRequest).TopicStates), 1)
	c.awaitEmpty("/admin/delete_topics")
}

const thousands = 3000

// timed logs how long a step takes. How long it may take is for the benchmark to say.
func timed(t *testing.T, what string, step func()) {
	began := time.Now()
	step()
	t.Logf("%s in %v", what, time.Since(began).Round(time.Millisecond))
}

func thousandsOfPartitionsFailOverAndAreHandedOver(t *testing.T, c *cluster) {
	first, second, third := c.start(1), c.start(2), c.start(3)
	c.runController(first)
	c.eventually("a request", func() bool { return len(third.received()) > 0 })
	next := c.runController(second)
	timed(t, "created", func() {
		c.create("a", slices.Repeat([][]int32{{1, 2, 3}}, thousands)...)
		c.awaitLeader(third, "a", thousands-1, 1)
	})
	timed(t, "taken over and failed over", func() {
		first.session.Close()
		c.awaitLeader(third, "a", thousands-1, 2)
	})
	timed(t, "handed over", func() {
		_, err := next.ShutDown(c.ctx, 2, second.epoch)
		check(t, err)
	})
	for partition := range int32(thousands) {
		equal(t, c.awaitLeader(third, "a", partition, 3).LeaderEpoch, 2)
	}
	if count := len(third.received()); count > 8 {
		t.Errorf("it took %d requests", count)
	}
	timed(t, "deleted", func() {
		check(t, admin.MarkForDeletion(c.ctx, c.admin, "a"))
		c.awaitLeader(third, "a", thousands-1, protocol.Deleted)
	})
}

func thousandsOfTopicsAreTakenOver(t *testing.T, c *cluster) {
	first, second, third := c.start(1), c.start(2), c.start(3)
	topics := make([]admin.NewTopic, thousands)
	for i := range topics {
		topics[i] = admin.NewTopic{Name: fmt.Sprint("t", i), Assignment: [][]int32{{1, 2, 3}}}
	}
	awaitLeaders := func(leader int32) {
		for _, topic := range topics {
			c.awaitLeader(third, topic.Name, 0, leader)
		}
	}
	c.runController(first)
	timed(t, "created", func() {
		admin.CreateTopics(c.ctx, c.admin, topics, false)
		awaitLeaders(1)
	})
	c.runController(second)
	timed(t, "taken over and failed over", func() {
		first.session.Close()
		awaitLeaders(2)
	})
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
