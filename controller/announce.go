package controller

import (
	"slices"

	"gregor/zkclient"
)

// announce tells the brokers the outcome of a round: everything to those that have
// just joined, and to the others what has changed.
func (m *machine) announce(touched []*partition) {
	replicas := map[int32][]partitionInfo{}
	changes := m.round.removed
	for _, p := range touched {
		info := m.describe(p)
		if !p.stuck && p.state != newPartition {
			m.instruct(p, info, replicas)
		}
		if told := p.announced; info.Version != told.Version || !sameRoles(info, told) || !slices.Equal(info.offline, told.offline) {
			changes = append(changes, info)
		}
		p.announced = info
	}

	var everything []partitionInfo
	if len(m.round.joined) > 0 {
		for p := range m.partitions {
			everything = append(everything, p.announced)
		}
	}
	live := m.liveBrokers()
	for _, broker := range live {
		s := send{brokerID: broker.ID, stops: m.round.stops[broker.ID], replicas: replicas[broker.ID], metadata: changes, live: live}
		if m.round.joined[broker.ID] {
			s.metadata = everything
		}
		if m.round.liveChanged || len(s.stops)+len(s.replicas)+len(s.metadata) > 0 {
			m.emit(s)
		}
	}
}

// sameRoles reports whether replicas that know one have nothing to learn from the
// other. The ISR is left out, since within an epoch only the leader changes it.
func sameRoles(a, b partitionInfo) bool {
	return a.Leader == b.Leader && a.LeaderEpoch == b.LeaderEpoch && a.Equal(b.Assignment)
}

// instruct adds a partition to the LeaderAndIsr of each replica that needs it.
func (m *machine) instruct(p *partition, info partitionInfo, replicas map[int32][]partitionInfo) {
	changed := !sameRoles(info, p.instructed)
	p.instructed = info
	for _, id := range p.Replicas {
		r := p.replicas[id]
		hears := m.isReachable(p, id) || id == info.Leader
		if hears && (changed || r.probed || r.state != onlineReplica) {
			info.isNew = r.state == newReplica
			replicas[id] = append(replicas[id], info)
		} else if !hears && changed && m.stopping[id] {
			// Not told of the new epoch as a follower, it cannot rejoin the ISR.
			m.round.stops[id] = append(m.round.stops[id], stop{p.partitionID, info.LeaderEpoch, false})
		}
		if r.probed = false; hears && !r.failed {
			m.moveReplica(p, id, onlineReplica)
		} else {
			m.moveReplica(p, id, offlineReplica)
		}
	}
}

func (m *machine) describe(p *partition) partitionInfo {
	info := partitionInfo{
		partitionID: p.partitionID, PartitionState: p.stored, Assignment: p.Assignment,
		offline: filter(p.Replicas, func(id int32) bool { return !m.isUp(p, id) }),
	}
	if p.state != onlinePartition {
		info.Leader = zkclient.NoLeader // a stuck znode may still name a dead one
	}
	return info
}
