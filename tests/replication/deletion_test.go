package replication

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/controller/admin"
	"gregor/protocol"
	"gregor/storage/vfs"
	"gregor/tests/internal/probe"
	"gregor/zkclient"
)

func TestDeleteRecordsWaitsForEveryReplicaAndOutlivesTheLeader(t *testing.T) {
	k, a, b, _ := start(t, nil)
	p := k.create(nil, a, b)
	p.commit(a, "one")
	p.commit(a, "two")
	p.commit(a, "three")
	k.stall(b)
	p.append(a, "pending")
	probe.Code(t, "deleting on a follower", p.deleteRecords(b, 1, momentMillis).ErrorCode, kerr.NotLeaderForPartition)
	probe.Code(t, "deleting what is not committed", p.deleteRecords(a, 4, momentMillis).ErrorCode, kerr.OffsetOutOfRange)
	probe.Code(t, "deleting without b", p.deleteRecords(a, 1, momentMillis).ErrorCode, kerr.RequestTimedOut)

	k.Heal()
	p.awaitHighWatermark(a, 4)
	answer := p.deleteRecords(a, 2, probe.TimeoutMillis)
	probe.Code(t, "DeleteRecords", answer.ErrorCode, nil)
	probe.Equal(t, "the low watermark", answer.LowWatermark, 2)

	k.crash(powerCut, a)
	p.awaitLeader(b)
	p.expectVisible(b, "three", "pending")
	probe.Code(t, "reading below the start", k.conn(b).Fetch(probe.FetchVersion, probe.FetchRequest(p.topic, 1)).ErrorCode, kerr.OffsetOutOfRange)
}

func TestNewFollowerBeginsAtALogStartInTheMiddleOfABatch(t *testing.T) {
	k, a, b, _ := start(t, nil)
	p := k.create(nil, a)
	p.commit(a, "0", "1")
	p.commit(a, "2", "3", "4")
	probe.Code(t, "DeleteRecords", p.deleteRecords(a, 3, probe.TimeoutMillis).ErrorCode, nil)

	p.move(b)
	p.awaitLeader(b)
	probe.Equal(t, "b's log start", p.start(b), 3)
	probe.Equal(t, "b's high watermark", p.highWatermark(b), 5)
	probe.Equal(t, "b's log", p.stored(b), []string{"2", "3", "4"})
}

func TestFollowerBehindTheLogStartBeginsAgainThere(t *testing.T) {
	k, a, b, c := start(t, nil)
	p := k.create(minISR2, a, b, c)
	p.commit(a, "0")
	p.exclude(b)
	p.commit(a, "1", "2")
	probe.Code(t, "DeleteRecords", p.deleteRecords(a, -1, probe.TimeoutMillis).ErrorCode, nil)

	// b hears no more than that it must begin again, and then leads with too few replicas to commit anything.
	reset := k.newGate()
	p.onSegment(b, vfs.OpCreate, func() error {
		reset.pass()
		return nil
	})
	k.Heal()
	probe.Eventually(t, "b empties its log", reset.reached.Load)
	k.stall(b)
	reset.open()
	k.crash(killed, a, c)
	p.awaitLeaderless()
	p.configure(probe.Settings{"unclean.leader.election.enable": "true"})
	p.awaitLeader(b)
	probe.Equal(t, "b's log start", p.start(b), 3)
	probe.Equal(t, "b's latest offset", k.conn(b).Offset(p.topic, probe.Latest), 3)

	k.restart(a, c)
	p.awaitISR(a, b, c)
	p.commit(b, "3")
	p.expectVisible(b, "3")
}

// stopReplica plays the controller, and has a broker delete its replica.
func (p partition) stopReplica(id, leaderEpoch int32) int16 {
	p.t.Helper()
	topic := kmsg.StopReplicaRequestTopic{
		Topic: p.topic, PartitionStates: []kmsg.StopReplicaRequestTopicPartitionState{{LeaderEpoch: leaderEpoch, Delete: true}},
	}
	protocol.SetStoppedTopicID(&topic, p.topicID)
	response := probe.Ask[*kmsg.StopReplicaResponse](p.conn(id), 3, &kmsg.StopReplicaRequest{
		ControllerID: p.controller, ControllerEpoch: p.state().ControllerEpoch, BrokerEpoch: p.brokerEpoch(id), Topics: []kmsg.StopReplicaRequestTopic{topic},
	})
	probe.Code(p.t, "StopReplica", response.ErrorCode, nil)
	return probe.Only(p.t, response.Partitions).ErrorCode
}

func TestLateStopReplicaSparesAReplicaThatWasAddedAgain(t *testing.T) {
	k, a, b, _ := start(t, nil)
	p := k.create(nil, a, b)
	p.commit(a, "acked")
	p.move(a)
	removedIn := p.state().LeaderEpoch
	p.awaitStored(b)
	p.move(b)
	p.awaitLeader(b)

	probe.Code(t, "the late stop", p.stopReplica(b, removedIn), kerr.FencedLeaderEpoch)
	p.expectSettled("acked")
}

func TestStopReplicaFailsTheRequestsThatAreWaiting(t *testing.T) {
	k, a, b, _ := start(t, nil)
	p := k.create(nil, a, b)
	k.stall(b)
	consumer, request := k.dial(a), probe.FetchRequest(p.topic, 0)
	request.MinBytes, request.MaxWaitMillis = 1, 2*probe.TimeoutMillis
	call := consumer.Send(probe.FetchVersion, request)
	waiting := p.beginCommit(a, "pending")
	consumer.ExpectSilence()

	probe.Code(t, "the stop", p.stopReplica(a, p.state().LeaderEpoch), nil)
	waiting.expect(kerr.NotLeaderForPartition)
	probe.Code(t, "Fetch", fetched(t, consumer, call).ErrorCode, kerr.NotLeaderForPartition)
}

func TestBrokerReturnsWithTheLogOfAnEarlierTopicOfTheSameName(t *testing.T) {
	k, a, b, _ := start(t, nil)
	earlier := k.create(nil, a, b)
	earlier.commit(a, "old")
	k.Stop(b)
	earlier.move(a)
	probe.Must(t, admin.MarkForDeletion(t.Context(), k.zk, earlier.topic))
	probe.Eventually(t, "the topic is deleted without b", func() bool {
		_, err := k.zk.Topic(t.Context(), earlier.topic)
		marks, _ := k.zk.DeletionMarks(t.Context())
		return errors.Is(err, zkclient.ErrNotFound) && len(marks) == 0 && earlier.dir(a) == ""
	})

	// By epoch and offset, b's log is a prefix of the new one.
	p := k.createNamed(earlier.topic, nil, a, b)
	p.commit(a, "new")
	p.commit(a, "newer")
	k.restart(b)
	p.expectSettled("new", "newer")

	probe.Code(t, "a late stop for the earlier topic", earlier.stopReplica(a, protocol.Deleted), nil)
	p.expectVisible(a, "new", "newer")
}
