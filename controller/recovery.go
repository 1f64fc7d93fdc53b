package controller

import (
	"cmp"
	"fmt"
	"slices"

	"gregor/protocol"
	"gregor/zkclient"
)

// reportPatience is the number of ticks after which a live replica that has not
// reported counts for no more than a dead one.
const reportPatience = 5

// ballot holds the replicas of a partition that has no leader and no steady member.
// Its candidates had every committed record when they were last heard of, and their
// reports say whether they still have.
type ballot struct {
	*partition
	voters     []int32 // preferred first
	candidates []int32
}

// electByLogs finds a leader from the replicas' reports, or leaves the partition waiting.
func (m *machine) electByLogs(p *partition, replicas []int32) verdict {
	b := ballot{partition: p, voters: replicas, candidates: filter(replicas, p.isCandidate)}
	winner, v := b.intactWinner(), p.leaderless()
	if winner == zkclient.NoLeader {
		if m.expectsReports(p) {
			return v
		}
		winner, v.awaits = b.longestWinner()
	}
	if winner != zkclient.NoLeader {
		return m.withEligible(p, replicas, verdict{leader: winner, isr: b.equalsOf(winner)})
	}

	if winner = b.best(replicas, b.isNotLost); winner == zkclient.NoLeader {
		winner = b.best(replicas, b.hasReported)
	}
	if winner == zkclient.NoLeader {
		return v
	}
	if !p.wants(UncleanElection) {
		// What allows the loss of records is never taken from the cache.
		if v.needsPolicy = !m.round.policyRead[p.Topic]; v.needsPolicy || !m.topics[p.Topic].policy.unclean {
			return v
		}
	}
	return verdict{leader: winner, isr: b.equalsOf(winner), unclean: true}
}

// expectsReport reports whether a replica's report is likely to be on its way.
func (m *machine) expectsReport(p *partition, id int32) bool {
	r := p.replicas[id]
	return p.state == offlinePartition && !p.stuck && m.canServe(p, id) && r.report == nil && r.silence < reportPatience
}

func (m *machine) expectsReports(p *partition) bool {
	return slices.ContainsFunc(p.Replicas, func(id int32) bool { return m.expectsReport(p, id) })
}

func (ticked) applyTo(m *machine) {
	for p := range m.partitions {
		for id, r := range p.replicas {
			if m.expectsReport(p, id) {
				r.silence++
				m.touch(p)
			}
		}
	}
}

// intactWinner returns a replica that is known to have had every committed record and has lost nothing, or NoLeader.
func (b ballot) intactWinner() int32 {
	if winner := b.best(filter(b.candidates, in(b.stored.ISR)), b.is(protocol.LogIntact)); winner != zkclient.NoLeader {
		return winner
	}
	return b.best(filter(b.candidates, in(b.stored.Eligible)), b.is(protocol.LogIntact))
}

// longestWinner returns the replica that has every committed record that is left, or else what is
// awaited. Each candidate may have lost the end of its log, and only together do they show how much there was.
func (b ballot) longestWinner() (winner int32, awaits string) {
	if silent := b.silent(b.candidates); len(silent) > 0 {
		return zkclient.NoLeader, fmt.Sprintf("waiting for brokers %v, which may have committed records that no other has", silent)
	}
	if lost := filter(b.candidates, b.is(protocol.LogLost)); len(lost) > 0 && !b.isISRKnown() {
		return zkclient.NoLeader, fmt.Sprintf("brokers %v have lost records, and may have been the only ones in sync", lost)
	}
	if winner = b.best(b.candidates, b.isNotLost); winner == zkclient.NoLeader {
		return winner, fmt.Sprintf("brokers %v were in sync, but have lost records", b.candidates)
	}
	found := b.reportOf(winner)
	if found.End == 0 {
		if silent := b.silent(b.voters); len(silent) > 0 {
			return zkclient.NoLeader, fmt.Sprintf("the log on broker %d is empty after a crash; waiting for brokers %v", winner, silent)
		}
	}
	// Another log can do better only by continuing this one.
	return b.best(slices.Concat([]int32{winner}, b.voters), func(id int32) bool {
		return b.isNotLost(id) && (found.End == 0 || b.reportOf(id).LastEpoch == found.LastEpoch)
	}), ""
}

// equalsOf returns the winner and the candidates whose logs are the same.
func (b ballot) equalsOf(winner int32) []int32 {
	return filter(b.voters, func(id int32) bool {
		return id == winner || slices.Contains(b.candidates, id) && b.isNotLost(id) && b.compareLogs(id, winner) == 0
	})
}

// best returns the first of the longest logs that qualify, or NoLeader.
func (b ballot) best(ids []int32, qualifies func(int32) bool) int32 {
	if ids = filter(ids, qualifies); len(ids) == 0 {
		return zkclient.NoLeader
	}
	return slices.MaxFunc(ids, b.compareLogs)
}

func (b ballot) compareLogs(one, other int32) int {
	x, y := b.reportOf(one), b.reportOf(other)
	return cmp.Or(cmp.Compare(x.LastEpoch, y.LastEpoch), cmp.Compare(x.End, y.End))
}

func (b ballot) reportOf(id int32) *protocol.LogReport { return b.replicas[id].report }
func (b ballot) hasReported(id int32) bool             { return b.reportOf(id) != nil }

func (b ballot) isNotLost(id int32) bool {
	return b.is(protocol.LogIntact)(id) || b.is(protocol.LogUnclean)(id)
}

func (b ballot) is(condition protocol.LogCondition) func(int32) bool {
	return func(id int32) bool { return b.hasReported(id) && b.reportOf(id).Condition == condition }
}

func (b ballot) silent(ids []int32) []int32 {
	return filter(ids, func(id int32) bool { return !b.hasReported(id) })
}
