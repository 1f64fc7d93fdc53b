package controller

import (
	"maps"
	"slices"

	"gregor/controller/admin"
	"gregor/protocol"
	"gregor/zkclient"
)

// A reassignment adds the target's replicas, waits until all of the target is in
// sync, and then removes the others. The topic's znode records how far it has got.

func (e reassignmentRequested) applyTo(m *machine) {
	for name, target := range e.targets {
		m.round.outcomes[name] = m.reassign(name, target)
	}
	m.round.conclude = func() respond {
		for _, p := range m.round.touched {
			if p.requested != nil {
				m.round.outcomes[p.TopicPartition] = stuckPartition(p)
			}
		}
		return respond{outcomes: m.round.outcomes}
	}
}

// The znode is read again whenever an entry is struck, so most entries are old news.
func (e reassignmentsListed) applyTo(m *machine) {
	if len(e.targets) == 0 {
		m.round.struck = zkclient.Targets{}
	}
	for _, name := range slices.SortedFunc(maps.Keys(e.targets), zkclient.TopicPartition.Compare) {
		p, target := m.partition(name), e.targets[name]
		if p != nil && p.listed != nil && slices.Equal(p.listed, target) {
			continue
		}
		if err := m.reassign(name, append([]int32{}, target...)); err != nil {
			m.emit(warn{name, "Ignoring an entry of /admin/reassign_partitions", err})
			m.strike(name, target)
		} else {
			p.listed = target
		}
	}
}

// reassign has the round start a move to target, or with nil cancel the one in progress.
func (m *machine) reassign(name zkclient.TopicPartition, target []int32) error {
	p := m.partition(name)
	switch {
	case p == nil:
		return unknownPartition(name)
	case target == nil && !p.Moving():
		return protocol.Errorf(protocol.NoReassignmentInProgress, "%v is not being reassigned", name)
	case target == nil:
		target = p.Origin()
	}
	if err := zkclient.CheckReplicas(target); err != nil {
		return protocol.Errorf(protocol.InvalidReplicaAssignment, "the assignment of %v %v", name, err)
	}
	for _, id := range filter(target, notIn(p.Replicas)) {
		if !m.isLive(id) {
			return protocol.Errorf(protocol.InvalidReplicaAssignment, "the assignment of %v adds broker %d, which is not live", name, id)
		}
	}
	m.touch(p)
	p.pinned = false
	if next := p.Toward(target); !next.Equal(p.Assignment) {
		p.requested = &next
	}
	return nil
}

// widen gives a topic that was created in a small cluster the replicas that it would get today.
func (m *machine) widen(t *topic) {
	if !t.grows {
		return
	}
	targets := make([][]int32, len(t.partitions))
	for i, p := range t.partitions {
		targets[i] = p.Target()
	}
	serving := slices.DeleteFunc(m.liveBrokers(), func(b zkclient.Broker) bool { return m.stopping[b.ID] || b.Drained })
	for i, target := range admin.Widen(serving, targets) {
		// A partition that is being moved off a broker is the operator's business.
		if p := t.partitions[i]; len(target) > len(targets[i]) && len(p.Removing) == 0 {
			m.touch(p)
			p.requested = new(p.Toward(target))
		}
	}
}

// nextAssignment returns the assignment that a partition should have now. It turns
// down a request that the partition's state does not allow.
func (m *machine) nextAssignment(p *partition) zkclient.Assignment {
	if p.requested != nil && m.wouldStrand(p, *p.requested) {
		m.turnDown(p, protocol.Errorf(protocol.InvalidReplicaAssignment,
			"%v would lose a replica that is in sync, and keep none that is live and in sync", p.TopicPartition))
	}
	next := p.Assignment
	if p.requested != nil {
		next = *p.requested
	}
	if target := next.Target(); next.Moving() && !p.pinned && !slices.ContainsFunc(target, func(id int32) bool { return !m.canSucceed(p, id) }) {
		return zkclient.Assignment{Replicas: target}
	}
	return next
}

// wouldStrand reports whether the next assignment may drop the only copy of committed records.
func (m *machine) wouldStrand(p *partition, next zkclient.Assignment) bool {
	dropped := filter(p.Replicas, notIn(next.Replicas))
	return slices.ContainsFunc(dropped, p.isCandidate) &&
		!slices.ContainsFunc(next.Replicas, func(id int32) bool { return m.canSucceed(p, id) })
}

func (m *machine) turnDown(p *partition, err error) {
	p.requested, m.round.outcomes[p.TopicPartition] = nil, err
	if m.round.conclude == nil {
		m.emit(warn{p.TopicPartition, "Cannot reassign a partition", err})
	}
}

func (e assignmentsWritten) applyTo(m *machine) {
	for _, name := range slices.Sorted(maps.Keys(e.asked)) {
		assignments := e.asked[name].Partitions
		for _, index := range slices.Sorted(maps.Keys(assignments)) {
			if p, err := m.topics[name].partitions[index], e.refused[name]; err != nil {
				m.pin(p, err)
			} else {
				m.assign(p, assignments[index])
			}
		}
	}
}

// pin gives up on writing an assignment. Each try costs a leader epoch, and the
// replicas that it drops from the ISR would bring on the next by rejoining.
func (m *machine) pin(p *partition, err error) {
	p.pinned = true
	if p.requested != nil {
		m.turnDown(p, err)
		return
	}
	m.round.outcomes[p.TopicPartition] = err
	m.emit(warn{p.TopicPartition, "Cannot complete a reassignment; repair the topic's znode, or its ACL and then ask again", err})
}

// assign takes on an assignment that was written. A removed replica on a dead
// broker is deleted when that returns and finds itself left out.
func (m *machine) assign(p *partition, next zkclient.Assignment) {
	for _, id := range filter(p.Replicas, notIn(next.Replicas)) {
		delete(p.replicas, id)
		m.round.stops[id] = append(m.round.stops[id], stop{p.partitionID, p.stored.LeaderEpoch, true})
	}
	for _, id := range filter(next.Replicas, notIn(p.Replicas)) {
		p.replicas[id] = &replica{state: newReplica}
	}
	p.Assignment, p.requested, p.written = next, nil, false
}

// strikeIfDone strikes a partition that has reached its listed target, or is no longer headed there.
func (m *machine) strikeIfDone(p *partition) {
	if p.listed != nil && (!p.Moving() || !slices.Equal(p.Target(), p.listed)) {
		m.strike(p.TopicPartition, p.listed)
		p.listed = nil
	}
}

func (m *machine) strike(name zkclient.TopicPartition, target []int32) {
	if m.round.struck == nil {
		m.round.struck = zkclient.Targets{}
	}
	m.round.struck[name] = target
}

// reassignments returns those in progress.
func (m *machine) reassignments() map[zkclient.TopicPartition]zkclient.Assignment {
	moving := map[zkclient.TopicPartition]zkclient.Assignment{}
	for p := range m.partitions {
		if p.Moving() {
			moving[p.TopicPartition] = p.Assignment
		}
	}
	return moving
}
