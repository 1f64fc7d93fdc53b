package replication

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"gregor/protocol"
	"gregor/storage/vfs"
	"gregor/tests/internal/probe"
)

func TestFollowerKeepsAcknowledgedRecordsAboveItsHighWatermark(t *testing.T) {
	t.Parallel()
	t.Run("through a restart", func(t *testing.T) {
		k, a, b, _ := start(t, nil)
		p := k.create(probe.Settings{"unclean.leader.election.enable": "true"}, a, b) // a restart costs b its seat
		p.commitUnbeknownTo(b, a, "acked")
		k.crash(killed, b)
		k.restart(b)
		p.awaitTold(b)

		k.crash(killed, a)
		p.awaitLeader(b)
		p.expectVisible(b, "acked")
	})
	t.Run("through an election", func(t *testing.T) {
		k, a, b, c := start(t, nil)
		p := k.create(nil, a, b, c)
		p.commitUnbeknownTo(b, a, "acked")
		p.elect(c)
		p.awaitTold(b)

		k.crash(killed, a, c)
		p.awaitISR(b)
		p.expectVisible(b, "acked")
	})
}

func TestLeadersThatTookTurnsWritingAloneAreReconciled(t *testing.T) {
	k, a, b, _ := start(t, nil)
	p := k.create(nil, a, b)
	p.commit(a, "shared")
	k.stall(a, b)
	// b's log ends up the shorter, in epochs that a never saw, so one cut is not enough.
	p.append(a, "a1", "a2")
	p.elect(b)
	p.append(b, "b1")
	p.elect(a)
	p.append(a, "a3", "a4")
	p.elect(b)
	p.append(b, "b2")
	p.elect(a)
	p.expectSettled("shared", "a1", "a2", "a3", "a4")
}

func TestFollowerThatMissedAnElectionDoesNotCountTowardsTheHighWatermark(t *testing.T) {
	k, a, b, c := start(t, nil)
	p := k.create(nil, a, b, c)
	p.commit(a, "shared")
	k.stall(b)
	p.append(a, "orphan")
	p.awaitStored(c, "shared", "orphan")
	k.stall(c)
	epoch := p.elect(b)
	p.append(b, "kept")
	p.awaitStored(a, "shared", "kept")
	p.reportAs(b, p.claimOf(a, epoch, 2))

	// Now only c holds the high watermark back, and its log is as long as the leader's.
	claim := p.claimOf(c, 0, 2)
	diverging := p.fetchAs(b, claim).DivergingEpoch
	probe.Equal(t, "where c is told to cut", protocol.EpochEnd{Epoch: diverging.Epoch, End: diverging.EndOffset}, protocol.EpochEnd{Epoch: 0, End: 1})
	claim.lastEpoch = -1 // so that only the leader epoch gives it away
	for stated, refusal := range map[int32]*kerr.Error{0: kerr.FencedLeaderEpoch, -1: kerr.FencedLeaderEpoch, epoch + 1: kerr.UnknownLeaderEpoch} {
		claim.leaderEpoch = stated
		probe.Code(t, "a fetch in another epoch", p.fetchAs(b, claim).ErrorCode, refusal)
	}
	if got := p.highWatermark(b); got > 1 {
		t.Errorf("the high watermark is %d, past a record that c lacks", got)
	}
	p.expectSettled("shared", "kept")
}

func TestLateAnswerFromADeposedLeaderIsDropped(t *testing.T) {
	k, a, b, c := start(t, nil)
	p, neighbour := k.create(nil, a, b, c), k.create(nil, a, c)
	p.commit(a, "shared")
	neighbour.commit(a, "keeps c connected to a")
	k.stall(b)
	k.Link(c, b).Cut()
	k.Link(c, a).StallReplies()
	p.append(a, "orphan")
	p.elect(b)
	p.awaitTold(c)

	k.Link(c, a).Restore()
	neighbour.commit(a, "comes after the late answer")
	probe.Equal(t, "c's log", p.stored(c), []string{"shared"})
	p.expectSettled("shared")
}

func TestElectionsWithoutWritesLeaveNoEpochsBehind(t *testing.T) {
	k, a, b, _ := start(t, nil)
	p := k.create(nil, a, b)
	p.commit(a, "shared")
	k.stall(a, b)
	p.append(a, "tail")
	idle := p.elect(b)
	probe.Equal(t, "the end of an epoch without writes", p.endOfEpoch(b, idle), protocol.EpochEnd{Epoch: idle, End: 1})
	p.elect(a)

	// b cuts no record, yet must forget its own epoch to take one of an earlier.
	p.onSegment(b, vfs.OpTruncate, func() error {
		t.Error("b cuts a log that is a prefix of the leader's")
		return nil
	})
	p.expectSettled("shared", "tail")
	p.elect(b)
	probe.Equal(t, "the end of the forgotten epoch", p.endOfEpoch(b, idle), protocol.EpochEnd{Epoch: 0, End: 2})
	p.commit(b, "next")
	p.expectSettled("shared", "tail", "next")
}

func TestConsumerLearnsWhereEachEpochEnded(t *testing.T) {
	k, a, b, _ := start(t, nil)
	p := k.create(nil, a, b)
	p.commit(a, "one", "two")
	second := p.elect(b)
	p.commit(b, "three")
	third := p.elect(a)
	p.awaitTold(b)

	for asked, want := range map[int32]protocol.EpochEnd{
		0: {Epoch: 0, End: 2}, second - 1: {Epoch: 0, End: 2}, second: {Epoch: second, End: 3},
		third: {Epoch: third, End: 3}, third + 1: {Epoch: -1, End: -1},
	} {
		probe.Equal(t, "the end of an epoch", p.endOfEpoch(a, asked), want)
	}
	probe.Code(t, "asking a follower", p.endOfEpochIn(b, third, 0).ErrorCode, kerr.NotLeaderForPartition)
	probe.Code(t, "asking in a past epoch", p.endOfEpochIn(a, second, 0).ErrorCode, kerr.FencedLeaderEpoch)
	probe.Code(t, "asking in a future epoch", p.endOfEpochIn(a, third+1, 0).ErrorCode, kerr.UnknownLeaderEpoch)
}

func TestLogsWithoutEpochsAreReconciledByComparison(t *testing.T) {
	t.Parallel()
	oldFormat := func(values ...string) []byte {
		return probe.Encode(0, probe.Uncompressed, probe.Values(values...))
	}
	for name, follower := range map[string][]string{
		"behind":                 {"one"},
		"the same":               {"one", "two", "three"},
		"ahead":                  {"one", "two", "three", "orphan"},
		"different and shorter":  {"one", "orphan"},
		"different and as long":  {"one", "orphan", "three"},
		"different and longer":   {"one", "orphan", "orphan", "orphan", "orphan"},
		"different from the top": {"orphan", "two", "three"},
	} {
		t.Run(name, func(t *testing.T) {
			k, a, b, _ := start(t, nil)
			p := k.create(nil, a, b)
			p.awaitTold(b)
			k.Stop(b, a)
			p.overwrite(a, oldFormat("one", "two", "three"))
			p.overwrite(b, oldFormat(follower...))
			k.restart(a)
			p.awaitLeader(a)
			k.restart(b)
			p.awaitISR(a, b)
			p.commit(a, "new")
			p.expectSettled("one", "two", "three", "new")
		})
	}
}
