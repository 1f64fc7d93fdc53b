package group

import (
	"slices"
	"time"

	"gregor/protocol"
)

// rebalance is a group's wait for its members: first to join, then to sync. The
// second part lasts into the stable state, until the last of them has its assignment.
type rebalance struct {
	// due is when the wait ends. It is zero while only the sessions of absent static members bound it.
	due time.Time
	// joined counts the members whose joins wait, and synced those that have asked for their assignment.
	joined, synced int

	// A group that was empty waits for more members while it grows, but not past delayLimit.
	delayLimit time.Time
	grew       bool
}

func (m *machine) rebalanceTimeout() (longest time.Duration) {
	for _, mb := range m.members {
		longest = max(longest, mb.RebalanceTimeout)
	}
	return longest
}

func (m *machine) prepareRebalance(why string) {
	if m.state == PreparingRebalance {
		return
	}
	m.note("rebalancing, since %s", why)
	for _, mb := range m.members {
		m.refuse(mb, protocol.RebalanceInProgress)
	}
	m.rebalance = &rebalance{due: m.now.Add(m.rebalanceTimeout())}
	if delay := m.settings.InitialRebalanceDelay; m.state == Empty && delay > 0 {
		m.rebalance.due, m.rebalance.delayLimit = m.now.Add(delay), m.rebalance.due
	}
	m.enter(PreparingRebalance)
}

func (m *machine) tryToCompleteJoin() {
	r := m.rebalance
	if m.state == PreparingRebalance && r.joined == len(m.members) && len(m.invited) == 0 && (r.delayLimit.IsZero() || r.joined == 0) {
		m.completeJoin()
	}
}

// endWait goes on without those that have let the rebalance's deadline pass.
func (m *machine) endWait() {
	switch r := m.rebalance; {
	case m.state != PreparingRebalance:
		m.dropAll("never asked for its assignment", func(mb *member) bool { return !mb.synced })
		m.prepareRebalance("a member is gone")
		m.tryToCompleteJoin()
	case r.grew && m.now.Before(r.delayLimit):
		r.grew, r.due = false, m.now.Add(min(m.settings.InitialRebalanceDelay, r.delayLimit.Sub(m.now)))
	default:
		// A static member keeps its place for as long as its session lasts.
		m.dropAll("did not join again in time", func(mb *member) bool { return mb.joining == nil && mb.InstanceID == nil })
		if r.joined == 0 && len(m.members) > 0 {
			r.due = time.Time{} // there is nobody to lead
			return
		}
		m.completeJoin()
	}
}

func (m *machine) dropAll(why string, late func(*member) bool) {
	for _, mb := range slices.Clone(m.members) {
		if late(mb) {
			m.drop(mb, why)
		}
	}
}

// completeJoin begins the next generation.
func (m *machine) completeJoin() {
	if m.generation++; len(m.members) == 0 {
		m.enter(Empty)
		m.protocol, m.rebalance = "", nil
		m.note("generation %d is empty", m.generation)
		_ = m.store(m) // without it, the next coordinator waits out the former members' sessions
		return
	}
	if m.leader == nil || m.leader.joining == nil {
		m.leader = m.members[slices.IndexFunc(m.members, func(mb *member) bool { return mb.joining != nil })]
	}
	m.enter(CompletingRebalance)
	m.protocol = m.elect()
	for _, mb := range m.members {
		mb.newcomer, mb.synced = false, false
		if c := m.release(mb); c != nil {
			m.answer(c, m.joined(mb))
		}
	}
	m.rebalance = &rebalance{due: m.now.Add(m.rebalanceTimeout())}
}

func (m *machine) sync(s Sync, c *call) {
	mb, err := m.verify(s.Claim)
	switch {
	case err != nil:
	case s.ProtocolType != nil && *s.ProtocolType != m.protocolType, s.Protocol != nil && *s.Protocol != m.protocol:
		err = protocol.InconsistentGroupProtocol
	case m.state == PreparingRebalance:
		err = protocol.RebalanceInProgress
	}
	if err != nil {
		m.answer(c, Answer{Err: err})
		return
	}
	if !mb.synced {
		mb.synced = true
		if m.rebalance.synced++; m.rebalance.synced == len(m.members) {
			m.rebalance = nil
		}
	}
	if m.state == Stable {
		m.renew(mb)
		m.answer(c, m.assigned(mb))
		return
	}
	m.refuse(mb, protocol.RebalanceInProgress) // an earlier attempt
	mb.syncing, c.member = c, mb
	if m.renew(mb); mb == m.leader {
		m.completeSync(s.Assignments)
	}
}

func (m *machine) completeSync(assignments map[string][]byte) {
	if err := m.storeAssignments(assignments); err != nil {
		for _, mb := range m.members {
			m.refuse(mb, err)
		}
		m.prepareRebalance("the assignment could not be stored")
		return
	}
	m.enter(Stable)
	m.note("generation %d is stable, with %d in it", m.generation, len(m.members))
	for _, mb := range m.members {
		if c := m.release(mb); c != nil {
			m.answer(c, m.assigned(mb))
		}
	}
}

func (m *machine) storeAssignments(assignments map[string][]byte) error {
	growth := 0
	for _, mb := range m.members {
		growth += len(assignments[mb.MemberID]) - len(mb.assignment)
	}
	if !m.affords(m, growth) {
		return protocol.GroupMaxSizeReached
	}
	for _, mb := range m.members {
		m.assign(mb, assignments[mb.MemberID])
	}
	return m.store(m)
}

func (m *machine) assigned(mb *member) Answer {
	a := m.standing(mb)
	a.Assignment = mb.assignment
	return a
}

// resume starts the sessions of a group that was read from the log.
func (m *machine) resume() {
	for _, mb := range m.members {
		m.renew(mb)
	}
	if len(m.members) > m.settings.MaxSize {
		m.prepareRebalance("it is over group.max.size")
	} else if len(m.members) > 0 && m.leader == nil {
		m.prepareRebalance("its record names no leader")
	}
}
