package controller

import (
	"maps"
	"slices"

	"gregor/zkclient"
)

// announce ends a round by telling the brokers its outcome: everything to those
// that have just joined, and to the others what the round touched.
func (m *machine) announce(touched []*partition) {
	if len(touched) == 0 && !m.round.liveChanged {
		return
	}
	replicas := map[int32][]partitionInfo{}
	changes := make([]partitionInfo, len(touched))
	for i, p := range touched {
		recipients, fresh := m.settleReplicas(p)
		changes[i] = m.describe(p)
		for _, id := range recipients {
			info := changes[i]
			info.isNew = fresh[id]
			replicas[id] = append(replicas[id], info)
		}
	}

	var everything []partitionInfo
	if len(m.round.joined) > 0 {
		for _, name := range slices.Sorted(maps.Keys(m.topics)) {
			for _, p := range m.topics[name].partitions {
				everything = append(everything, m.describe(p))
			}
		}
	}
	var live []zkclient.Broker
	for _, id := range slices.Sorted(maps.Keys(m.brokers)) {
		live = append(live, m.brokers[id])
	}
	for _, broker := range live {
		metadata := changes
		if m.round.joined[broker.ID] {
			metadata = everything
		}
		m.emit(send{brokerID: broker.ID, replicas: replicas[broker.ID], metadata: metadata, live: live})
	}
}

// settleReplicas brings a partition's replicas in line with their brokers. It
// returns those that need a LeaderAndIsr, and which of them are new.
func (m *machine) settleReplicas(p *partition) (recipients []int32, fresh map[int32]bool) {
	if p.stuck || p.state == newPartition {
		return nil, nil
	}
	fresh = map[int32]bool{}
	for _, id := range p.replicas {
		if !m.isLive(id) {
			m.moveReplica(p, id, offlineReplica)
			continue
		}
		if p.needsAnnounce || p.replicaStates[id] != onlineReplica {
			recipients = append(recipients, id)
			fresh[id] = p.replicaStates[id] == newReplica
		}
		m.moveReplica(p, id, onlineReplica)
	}
	p.needsAnnounce = false
	return recipients, fresh
}

func (m *machine) describe(p *partition) partitionInfo {
	info := partitionInfo{
		TopicPartition: p.TopicPartition,
		PartitionState: p.stored,
		topicID:        p.topicID,
		replicas:       p.replicas,
		offline:        filter(p.replicas, func(id int32) bool { return !m.isLive(id) }),
	}
	if p.state != onlinePartition {
		info.Leader = zkclient.NoLeader // a stuck znode may still name a dead one
	}
	return info
}
