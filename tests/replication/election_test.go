package replication

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"gregor/broker/brokertest"
	"gregor/storage/vfs"
	"gregor/tests/internal/probe"
)

func TestLatestOffsetDoesNotFallAfterAFailover(t *testing.T) {
	k, a, b, c := start(t, nil)
	p := k.create(nil, a, b, c)
	p.commit(a, "one")
	p.commitUnbeknownTo(b, a, "two")
	probe.Equal(t, "the latest offset", k.conn(a).Offset(p.topic, probe.Latest), 2)
	k.stall(c)
	k.crash(killed, a)
	p.awaitLeader(b)

	for version, refusal := range map[int16]*kerr.Error{0: kerr.LeaderNotAvailable, 4: kerr.LeaderNotAvailable, 5: kerr.OffsetNotAvailable} {
		answer := k.conn(b).ListOffsets(version, probe.ListOffsetsRequest(p.topic, probe.Latest))
		probe.Code(t, fmt.Sprintf("ListOffsets v%d", version), answer.ErrorCode, refusal)
	}
	// A consumer that had read everything must not be sent back to reset its offset.
	probe.Code(t, "Fetch", k.conn(b).Fetch(probe.FetchVersion, probe.FetchRequest(p.topic, 2)).ErrorCode, nil)

	k.Heal()
	p.awaitHighWatermark(b, 2)
	probe.Equal(t, "the latest offset", k.conn(b).Offset(p.topic, probe.Latest), 2)
}

func TestLastReplicaStandingLosesItsUnsyncedTail(t *testing.T) {
	k, a, b, c := start(t, nil)
	p := k.create(probe.Settings{"min.insync.replicas": "2", "flush.on.ack": "false"}, a, b, c)
	p.commit(a, "synced")
	k.restart(a) // which puts that on its disk
	p.awaitISR(a, b, c)
	p.elect(a)
	k.Stop(b)
	p.commit(a, "committed")
	k.Stop(c)
	p.awaitISR(a)
	p.append(a, "on a alone")
	p.expectVisible(a, "synced", "committed")

	k.crash(powerCut, a)
	p.awaitLeaderless()
	probe.Equal(t, "what a has left", p.stored(a), []string{"synced"})
	k.restart(a, b)
	p.expectNoLeader(fmt.Sprintf("waiting for brokers [%d]", c))
	k.restart(c)
	p.awaitLeader(c)
	p.expectSettled("synced", "committed")
}

func TestLastISRMemberReturnsWithoutItsLog(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(p partition, id int32){
		"its disk was wiped": func(p partition, id int32) { p.crash(wiped, id) },
		"the log was removed": func(p partition, id int32) {
			p.Stop(id)
			probe.Must(p.t, vfs.RemoveAll(p.disks[id], p.dir(id)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			k, a, b, _ := start(t, nil)
			p := k.create(nil, a, b)
			p.commit(a, "on both")
			p.exclude(b)
			p.commit(a, "on a alone")
			lose(p, a)
			p.awaitLeaderless()
			k.Heal()
			k.restart(a)
			p.expectNoLeader("have lost records")

			p.requestElection(unclean)
			p.awaitLeader(b)
			p.expectSettled("on both")
		})
	}
}

func TestReplicaOutsideTheISRLeadsOnlyWhereUncleanElectionIsEnabled(t *testing.T) {
	k, a, b, _ := start(t, nil)
	safe, available := k.create(nil, a, b), k.create(probe.Settings{"unclean.leader.election.enable": "true"}, a, b)
	safe.commit(a, "on both")
	available.commit(a, "on both")
	safe.exclude(b)
	available.awaitISR(a)
	safe.commit(a, "on a alone")
	available.commit(a, "on a alone")

	k.Stop(a)
	safe.awaitLeaderless()
	available.awaitLeader(b)
	available.commit(b, "on b")
	safe.expectNoLeader("waiting for brokers")

	k.restart(a)
	safe.expectSettled("on both", "on a alone")
	available.expectSettled("on both", "on b")
	if !k.warnings.contain("Cutting committed records") {
		t.Error("a cut below its high watermark and raised no alarm")
	}
}

func TestPartitionsServeWhileZooKeeperIsOutOfReach(t *testing.T) {
	k, a, b, c := start(t, probe.Settings{"zookeeper.session.timeout.ms": "4000"})
	p := k.create(minISR2, a, b, c)
	p.commit(a, "before")
	for _, id := range k.IDs() {
		k.Link(id, brokertest.ZooKeeper).Refuse()
	}
	p.commit(a, "disconnected")
	probe.Eventually(t, "every session has expired", func() bool {
		live, err := k.zk.Brokers(t.Context())
		return err == nil && len(live) == 0
	})
	p.commit(a, "expired")
	p.expectVisible(a, "before", "disconnected", "expired")
	probe.Equal(t, "the leader that clients are given", probe.Only(t, k.conn(b).Metadata(p.topic).Partitions).Leader, a)

	k.Heal()
	probe.Eventually(t, "every replica is in sync under its new registration", func() bool {
		live, err := k.zk.Brokers(t.Context())
		seated := p.state().BrokerEpochs
		for _, broker := range live {
			if broker.ID != k.controller && seated[broker.ID] != broker.Epoch {
				return false
			}
		}
		return err == nil && len(live) == brokerCount
	})
	p.expectSettled("before", "disconnected", "expired")
}
