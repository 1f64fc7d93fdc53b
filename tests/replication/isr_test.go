package replication

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"gregor/broker/brokertest"
	"gregor/tests/internal/probe"
	"gregor/zkclient"
)

func TestLaggingFollowerLeavesTheISRAndComesBack(t *testing.T) {
	k, a, b, c := start(t, shortLag)
	p := k.create(nil, a, b, c)
	p.commit(a, "before")
	k.stall(c)
	p.commit(a, "without c")
	p.awaitISR(a, b)
	announced := func(want ...int32) func() bool {
		return func() bool {
			partitions := k.conn(b).Metadata(p.topic).Partitions
			return len(partitions) == 1 && sameSet(partitions[0].ISR, want)
		}
	}
	probe.Eventually(t, "clients hear that c has left", announced(a, b))
	p.expectSettled("before", "without c")
	probe.Eventually(t, "clients hear that c is back", announced(a, b, c))
}

func TestTooFewReplicasRefuseAcksAllAndCommitNothing(t *testing.T) {
	k, a, b, _ := start(t, nil)
	p := k.create(minISR2, a, b)
	p.commit(a, "committed")
	k.stall(b)
	waiting := p.beginCommit(a, "caught out")
	p.exclude(b)
	waiting.expect(kerr.NotEnoughReplicasAfterAppend)
	p.produce(a, probe.AcksAll, batch("refused")).expect(kerr.NotEnoughReplicas)
	p.append(a, "acks=1")
	p.expectVisible(a, "committed")
	p.expectSettled("committed", "caught out", "acks=1")
	p.commit(a, "accepted again")
}

func TestJoinerMustReachTheEpochStartAndTheHighWatermark(t *testing.T) {
	k, a, b, c := start(t, nil)
	p := k.create(nil, a, b, c)
	p.commit(a, "one")
	p.exclude(c)
	p.commitUnbeknownTo(b, a, "two")
	previous := p.state().LeaderEpoch
	k.stall(a)
	epoch := p.elect(b)
	expectRefused := func(claim claim) {
		t.Helper()
		p.reportAs(b, claim)
		k.awaitISRWrites(b)
		p.expectISR(a, b)
	}

	// b has yet to learn that "two" is committed.
	expectRefused(p.claimOf(c, 0, 1))

	k.Link(a, b).Restore()
	p.commit(b, "three")
	expectRefused(p.claimOf(c, previous, 2))

	p.reportAs(b, p.claimOf(c, epoch, 3))
	p.awaitISR(a, b, c)
}

func TestISRWriteWhoseReplyIsLostStillBindsTheLeader(t *testing.T) {
	k, a, b, _ := start(t, shortLag)
	p := k.create(nil, a, b)
	p.commit(a, "before")
	p.exclude(b)
	k.awaitISRWrites(a)
	zooKeeper := k.Link(a, brokertest.ZooKeeper)
	k.beforeISRWrite(a, zooKeeper.StallReplies)
	k.Link(b, a).Restore()
	p.awaitISR(a, b)

	// b can be elected, though a does not know it. So a must wait for b, even once it finds b lagging.
	k.stall(b)
	p.send(k.conn(a), probe.AcksAll, 2*shortLagMillis, batch("unsafe")).expect(kerr.RequestTimedOut)
	waiting := p.beginCommit(a, "after")

	zooKeeper.Cut()
	zooKeeper.Restore()
	waiting.expect(nil)
	p.expectISR(a)
	p.expectSettled("before", "unsafe", "after")
}

func TestDelayedProposalDoesNotSeatABrokerThatCameBackEmpty(t *testing.T) {
	k, a, b, _ := start(t, nil)
	p := k.create(nil, a, b)
	p.commit(a, "acked")
	p.exclude(b)
	proposal := k.newGate()
	k.beforeISRWrite(a, proposal.pass)
	k.Link(b, a).Restore()
	probe.Eventually(t, "a proposes b", proposal.reached.Load)

	k.stall(b)
	k.crash(wiped, b)
	k.restart(b)
	p.awaitTold(b)
	p.expectISR(a)
	before := p.state()
	proposal.open()
	k.awaitISRWrites(a)
	probe.Equal(t, "the state after the proposal", p.state(), before)

	k.crash(killed, a)
	p.awaitLeaderless()
	p.expectNoLeader("waiting for brokers")
	k.restart(a)
	p.expectSettled("acked")
}

func TestFetchFromABrokersEarlierLifeDoesNotSeatIt(t *testing.T) {
	k, a, b, _ := start(t, nil)
	p := k.create(nil, a, b)
	p.commit(a, "acked")
	earlier := k.brokerEpoch(b)
	p.exclude(b)
	p.reportAs(a, p.claimOf(b, -1, 0))

	late := p.claimOf(b, 0, 1)
	late.brokerEpoch = earlier
	probe.Code(t, "the late fetch", p.fetchAs(a, late).ErrorCode, kerr.StaleBrokerEpoch)
	k.awaitISRWrites(a)
	p.expectISR(a)
}

func TestStateChangedBehindTheLeader(t *testing.T) {
	t.Parallel()
	t.Run("it adopts one that is still its own", func(t *testing.T) {
		k, a, b, _ := start(t, shortLag)
		p := k.create(nil, a, b)
		p.commit(a, "before")
		proposal := k.newGate()
		k.beforeISRWrite(a, proposal.pass)
		k.stall(b)
		waiting := p.beginCommit(a, "after")
		probe.Eventually(t, "a proposes to drop b", proposal.reached.Load)

		state := p.state()
		written, err := k.zk.ChangeISRs(t.Context(), []zkclient.ISRChange{{
			Partition: p.name(), TopicID: p.topicID, Leader: a, LeaderEpoch: state.LeaderEpoch, ISR: state.ISR,
		}})
		probe.Must(t, err)
		probe.Equal(t, "the znode's version", written[p.name()].Version, state.Version+1)
		proposal.open()
		waiting.expect(nil)
		p.expectSettled("before", "after")
	})
	t.Run("it stops leading if another has been elected", func(t *testing.T) {
		k, a, b, _ := start(t, shortLag)
		p := k.create(nil, a, b)
		p.commit(a, "before")
		p.awaitISR(a, b)
		k.Link(k.controller, a).Cut()
		p.elect(b)

		p.produce(a, probe.AcksAll, batch("orphan")).expect(kerr.NotLeaderForPartition)
		p.produce(a, 1, batch("refused")).expect(kerr.NotLeaderForPartition)
		p.commit(b, "after")
		p.expectSettled("before", "after")
	})
}

func TestReplicaThatIsBeingAddedDoesNotRaiseTheQuorum(t *testing.T) {
	k, a, b, _ := start(t, nil)
	p := k.create(minISR2, a)
	k.stall(b)
	p.reassign(b)
	p.awaitTold(a, b)
	p.append(a, "one")
	p.expectVisible(a, "one")
}
