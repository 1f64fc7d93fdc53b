package groups

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
	"gregor/storage/vfs"
	"gregor/tests/internal/probe"
	"gregor/zkclient"
)

func TestAGroupFollowsLeadershipThereAndBack(t *testing.T) {
	k := startTrio(t, nil)
	m := k.at(k.a).Member(k.group, k.topic).Enter()
	from, to := k.a, k.b
	for round := range int64(4) {
		probe.Code(t, "OffsetCommit", m.CommitOffsets(k.topic, round), nil)
		former := m.Conn
		k.moveTo(to, from)
		m.Conn = k.at(to)
		probe.Equal(t, "offsets", m.Committed(k.group), offsets{k.topic: {round}})
		probe.Code(t, "the member goes on without a rebalance", m.Heartbeat(probe.HeartbeatVersion), nil)
		k.awaitCode(former, kerr.NotCoordinator)
		m.Enter()
		from, to = to, from
	}
}

func TestASlowLoadDoesNotOutliveItsLeadership(t *testing.T) {
	k := startTrio(t, nil)
	mustCommit(t, k.at(k.a), k.group, k.topic, 1)
	k.moveTo(k.b, k.a)
	mustCommit(t, k.at(k.b), k.group, k.topic, 2)

	var held atomic.Bool
	released := make(chan struct{})
	release := sync.OnceFunc(func() { close(released) })
	defer release()
	k.Link(k.b, k.a).Cut() // so that the first read is the load's
	k.disks[k.a].SetFault(func(op vfs.Op, path string) error {
		if op == vfs.OpRead && strings.HasSuffix(path, ".log") && held.CompareAndSwap(false, true) {
			<-released
		}
		return nil
	})
	k.moveTo(k.a, k.b)
	probe.Eventually(t, "the load has begun", held.Load)
	a := k.dial(k.a)
	probe.Code(t, "while it loads", a.DescribeGroup(k.group).ErrorCode, kerr.CoordinatorLoadInProgress)
	k.Heal()
	k.moveTo(k.b, k.a)
	release()
	mustCommit(t, k.at(k.b), k.group, k.topic, 3)
	probe.Code(t, "once it has lost the lead", a.DescribeGroup(k.group).ErrorCode, kerr.NotCoordinator)
	k.moveTo(k.a, k.b)
	probe.Equal(t, "offsets", k.at(k.a).Committed(k.group), offsets{k.topic: {3}})
}

func TestACoordinatorThatCannotReadItsLogServesNoOffsets(t *testing.T) {
	k := startTrio(t, nil)
	mustCommit(t, k.at(k.a), k.group, k.topic, 1)
	mustCommit(t, k.at(k.a), k.group, k.topic, 2)
	flipLastByte := func() {
		path := "/data/" + offsetsTopic + "-0/00000000000000000000.log"
		data, err := vfs.ReadFile(k.disks[k.b], path)
		probe.Must(t, err)
		file, err := k.disks[k.b].Open(path)
		probe.Must(t, err)
		defer file.Close()
		probe.Must(t, file.WriteAt(int64(len(data)-1), []byte{^data[len(data)-1]}))
	}
	flipLastByte()
	k.Stop(k.a)
	b := k.dial(k.b)
	probe.Eventually(t, "the load has failed", func() bool { return k.loadFailed.Load() || b.DescribeGroup(k.group).ErrorCode == 0 })
	probe.Code(t, "DescribeGroups", b.DescribeGroup(k.group).ErrorCode, kerr.CoordinatorLoadInProgress)
	flipLastByte()
	probe.Equal(t, "offsets", k.at(k.b).Committed(k.group), offsets{k.topic: {2}})
}

func TestNobodyIsToldWhatAFailoverCouldTakeBack(t *testing.T) {
	k := startTrio(t, probe.Settings{"offsets.commit.timeout.ms": "1500"})
	mustCommit(t, k.at(k.a), k.group, k.topic, 1)
	committer, reader, m := k.at(k.a), k.at(k.a), k.at(k.a).Member("other", k.topic)
	joined := m.Joined(m.SendJoin(probe.JoinGroupVersion))
	k.Link(k.b, k.a).Cut()

	sync := m.Send(probe.SyncGroupVersion, m.SyncRequest(joined.Members...))
	probe.Code(t, "OffsetCommit", committer.Commit(2, probe.CommitRequest(k.group, k.topic, 2)), kerr.CoordinatorNotAvailable)
	probe.Code(t, "SyncGroup", m.Receive(sync).(*kmsg.SyncGroupResponse).ErrorCode, kerr.RebalanceInProgress)
	probe.Code(t, "JoinGroup", joinCode(m, m.SendJoin(probe.JoinGroupVersion)), kerr.CoordinatorLoadInProgress)
	fetched := probe.Ask[*kmsg.OffsetFetchResponse](reader, probe.OffsetFetchVersion, &kmsg.OffsetFetchRequest{Group: k.group})
	probe.Code(t, "OffsetFetch", fetched.ErrorCode, kerr.CoordinatorLoadInProgress)

	k.Crash(k.a)
	k.Heal()
	probe.Equal(t, "offsets", k.at(k.b).Committed(k.group), offsets{k.topic: {1}})
}

func TestACommitSurvivesAPowerCutOfEveryReplica(t *testing.T) {
	k := startTrio(t, nil)
	mustCommit(t, k.at(k.a), k.group, k.topic, 1, 2)
	k.Crash(k.a, k.b)
	for _, id := range []int32{k.a, k.b} {
		k.SetFS(id, k.disks[id].AfterPowerCut(nil))
	}
	k.Restart(k.a, k.b)
	probe.Equal(t, "offsets", k.at(k.dial(k.controller).Coordinator(k.group)).Committed(k.group), offsets{k.topic: {1, 2}})
}

func (k *trio) brokerEpoch(id int32) int64 {
	registration, err := k.zk.Broker(k.t.Context(), id)
	probe.Must(k.t, err)
	return registration.Epoch
}

func (k *trio) controllerEpoch() int32 {
	partition := zkclient.TopicPartition{Topic: offsetsTopic}
	states, err := k.zk.PartitionStates(k.t.Context(), []zkclient.TopicPartition{partition})
	probe.Must(k.t, err)
	return states.Found[partition].ControllerEpoch
}

// stopReplica speaks as the controller would.
func (k *trio) stopReplica(id, leaderEpoch int32) int16 {
	k.t.Helper()
	c := k.dial(id)
	topic := kmsg.StopReplicaRequestTopic{Topic: offsetsTopic, PartitionStates: []kmsg.StopReplicaRequestTopicPartitionState{{LeaderEpoch: leaderEpoch}}}
	protocol.SetStoppedTopicID(&topic, c.Metadata(offsetsTopic).TopicID)
	response := probe.Ask[*kmsg.StopReplicaResponse](c, 3, &kmsg.StopReplicaRequest{
		ControllerID: k.controller, ControllerEpoch: k.controllerEpoch(), BrokerEpoch: k.brokerEpoch(id), Topics: []kmsg.StopReplicaRequestTopic{topic},
	})
	probe.Code(k.t, "StopReplica", response.ErrorCode, nil)
	return probe.Only(k.t, response.Partitions).ErrorCode
}

func TestOnlyATimelyStopReplicaUnloadsAGroup(t *testing.T) {
	k := startTrio(t, nil)
	k.moveTo(k.b)
	k.moveTo(k.a)
	leader, joiner := k.at(k.a).Member(k.group, k.topic).Enter(), k.at(k.a).Member(k.group, k.topic)
	join := joiner.SendJoin(probe.JoinGroupVersion)
	awaitGroup(t, leader.Conn, k.group, "PreparingRebalance", 2)

	probe.Code(t, "the stop from the first move", k.stopReplica(k.a, 1), kerr.FencedLeaderEpoch)
	probe.Code(t, "Heartbeat", leader.Heartbeat(probe.HeartbeatVersion), kerr.RebalanceInProgress)

	probe.Code(t, "a new stop", k.stopReplica(k.a, 1000), nil)
	probe.Code(t, "the waiting JoinGroup", joinCode(joiner, join), kerr.NotCoordinator)
	probe.Code(t, "Heartbeat", leader.Heartbeat(probe.HeartbeatVersion), kerr.NotCoordinator)
}

func TestOffsetsStayWhenOnlyTheMetadataLacksTheirTopic(t *testing.T) {
	k := startTrio(t, nil)
	controller := k.dial(k.controller)
	canary := place(t, controller, probe.TopicName(), k.controller)
	c := k.at(k.a)
	probe.Eventually(t, "the coordinator knows both topics", func() bool { return c.Metadata(canary).ErrorCode == 0 })
	mustCommit(t, c, k.group, k.topic, 1)
	mustCommit(t, c, k.group, canary, 2)

	forgotten := kmsg.UpdateMetadataRequestTopicState{
		Topic: k.topic, TopicID: c.Metadata(k.topic).TopicID, PartitionStates: []kmsg.UpdateMetadataRequestTopicPartition{{Leader: protocol.Deleted}},
	}
	response := probe.Ask[*kmsg.UpdateMetadataResponse](c, 7, &kmsg.UpdateMetadataRequest{
		ControllerID: k.controller, ControllerEpoch: k.controllerEpoch(), BrokerEpoch: k.brokerEpoch(k.a), TopicStates: []kmsg.UpdateMetadataRequestTopicState{forgotten},
	})
	probe.Code(t, "UpdateMetadata", response.ErrorCode, nil)

	// The offsets of a topic that is truly deleted go, which shows that the coordinator has looked.
	deleteTopic(t, controller, canary)
	probe.Eventually(t, "the deleted topic's offsets are gone", func() bool { return c.Committed(k.group)[canary] == nil })
	probe.Code(t, "Metadata", c.Metadata(k.topic).ErrorCode, kerr.UnknownTopicOrPartition)
	probe.Equal(t, "offsets", c.Committed(k.group), offsets{k.topic: {1}})
}
