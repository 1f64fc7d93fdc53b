package controller

import (
	"slices"

	"gregor/zkclient"
)

// verdict is the leader and ISR that a partition should have.
type verdict struct {
	leader int32
	isr    []int32
	// unclean says that the leader may lack committed records.
	unclean bool
}

// electLeader chooses among the replicas whose brokers are live. It may return an
// unclean verdict, which the caller is free to replace with leaderless.
func (p *partition) electLeader(isLive func(int32) bool) verdict {
	live := filter(p.replicas, isLive)
	if len(live) == 0 {
		return p.leaderless()
	}
	if p.state == newPartition {
		return verdict{leader: live[0], isr: live}
	}

	// A member that has restarted may have lost the end of its log, so it keeps its
	// seat only if every live member has.
	isr := filter(p.stored.ISR, func(id int32) bool { return slices.Contains(live, id) })
	if steady := filter(isr, p.isSteady); len(steady) > 0 {
		isr = steady
	}
	if len(isr) == 0 {
		return verdict{leader: live[0], isr: []int32{live[0]}, unclean: true}
	}
	if slices.Contains(isr, p.stored.Leader) && p.isSteady(p.stored.Leader) {
		return verdict{leader: p.stored.Leader, isr: isr}
	}
	preferred := slices.IndexFunc(live, func(id int32) bool { return slices.Contains(isr, id) })
	return verdict{leader: live[preferred], isr: isr}
}

// leaderless keeps the last ISR: each member has every committed record, and
// whichever returns first may lead.
func (p *partition) leaderless() verdict {
	return verdict{leader: zkclient.NoLeader, isr: p.stored.ISR}
}

// needsWrite reports whether the state znode must change to carry out a verdict.
func (p *partition) needsWrite(v verdict) bool {
	switch {
	case v.leader != p.stored.Leader || !slices.Equal(v.isr, p.stored.ISR):
		return true
	case p.stored.Version == zkclient.NoVersion:
		return p.state != newPartition // someone deleted the znode
	default:
		// A leader that has restarted must not write different records at the same
		// offsets under the same epoch.
		return v.leader != zkclient.NoLeader && !p.isSteady(v.leader)
	}
}
