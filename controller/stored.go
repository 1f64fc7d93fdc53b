package controller

import "gregor/zkclient"

// How the machine follows the state znodes.

func (e isrsChanged) applyTo(m *machine) {
	for _, name := range e.partitions {
		if p := m.partition(name); p != nil {
			m.touch(p)
			p.needsRead = true
		}
	}
}

func (e statesRead) applyTo(m *machine) {
	for _, name := range e.asked {
		p := m.round.touched[name]
		p.needsRead, p.written = false, false
		state, found := e.states.Found[name]
		switch err := e.states.Unreadable[name]; {
		case err != nil:
			p.begun = true
			p.stuck, p.needsEpoch = true, true // a leader that cannot read it stands down
			m.emit(warn{name, "Cannot read a partition's state, so it gets no new leader; repair the znode", err})
		case found && state.LeaderEpoch >= p.instructed.LeaderEpoch:
			m.inherit(p, state)
		case found:
			m.replaceState(p, state.Version)
		case p.begun || e.begun[name]:
			m.replaceState(p, zkclient.NoVersion)
		case p.state == nonExistentPartition:
			m.movePartition(p, newPartition)
			for _, id := range p.Replicas {
				m.moveReplica(p, id, newReplica)
			}
		}
	}
}

// replaceState stands in for a znode that is gone, or has been set back. The ISR
// may have shrunk since it was last seen, so only a steady leader is beyond doubt.
func (m *machine) replaceState(p *partition, version int32) {
	state := zkclient.PartitionState{Leader: zkclient.NoLeader, LeaderEpoch: p.stored.LeaderEpoch, Version: version}
	if leader := p.stored.Leader; m.isSteady(p, leader) {
		state.Leader, state.ISR, state.BrokerEpochs = leader, []int32{leader}, p.stored.BrokerEpochs
		p.needsEpoch = true
	} else {
		m.distrust(p)
	}
	m.inherit(p, state)
}

// distrust has a partition start over from its replicas' logs.
func (m *machine) distrust(p *partition) {
	if !p.setBack {
		m.emit(warn{partition: p.TopicPartition, message: "A partition's state was deleted or set back; the best log will lead once every replica has reported"})
	}
	p.setBack = true
	m.touch(p)
}

// inherit takes on a state that was read. Of the replicas that a new controller
// finds, any but a steady one may have restarted unseen.
func (m *machine) inherit(p *partition, state zkclient.PartitionState) {
	m.store(p, state)
	for id, r := range p.replicas {
		if r.state == nonExistentReplica && m.isSteady(p, id) {
			m.moveReplica(p, id, onlineReplica)
		} else if r.state == nonExistentReplica {
			m.moveReplica(p, id, offlineReplica)
		}
	}
}

func (e statesWritten) applyTo(m *machine) {
	for _, write := range e.asked {
		p := m.round.touched[write.Partition]
		if state, written := e.results.Written[write.Partition]; written {
			m.commit(p, state)
		} else if err := e.results.Refused[write.Partition]; err != nil {
			p.stuck = true
			m.emit(warn{write.Partition, "Cannot write a partition's state, so it gets no new leader", err})
		} else {
			p.needsRead = true
		}
	}
}

// commit takes on a state that was written, which accounts for every restart so far.
func (m *machine) commit(p *partition, state zkclient.PartitionState) {
	if p.unclean {
		m.emit(warn{partition: p.TopicPartition, message: "Held an unclean election; committed records may be lost"})
	}
	m.store(p, state)
	p.needsEpoch, p.setBack, p.written = false, false, true
	for id, r := range p.replicas {
		if r.state == offlineReplica && m.isReachable(p, id) {
			m.moveReplica(p, id, onlineReplica)
		}
	}
}

// store drops the reports at a new leader epoch, of which every replica is told and answers anew.
func (m *machine) store(p *partition, state zkclient.PartitionState) {
	if state.LeaderEpoch != p.stored.LeaderEpoch {
		p.awaits = ""
		for _, r := range p.replicas {
			r.report, r.silence = nil, 0
		}
	}
	p.stored, p.begun = state, true
	m.followLeader(p)
}
