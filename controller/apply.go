package controller

import (
	"maps"
	"slices"

	"gregor/zkclient"
)

func (e tookOver) applyTo(m *machine) {
	brokersChanged{e.brokers}.applyTo(m)
	topicsChanged{topics: e.topics}.applyTo(m)
}

// A broker whose epoch has changed has died and been born, however quickly.
func (e brokersChanged) applyTo(m *machine) {
	before := m.brokers
	m.brokers = make(map[int32]zkclient.Broker, len(e.brokers))
	for _, broker := range e.brokers {
		m.brokers[broker.ID] = broker
	}

	died := map[int32]bool{}
	for _, id := range slices.Sorted(maps.Keys(before)) {
		if now, live := m.brokers[id]; !live || now.Epoch != before[id].Epoch {
			died[id] = true
			m.emit(disconnect{id})
		}
	}
	for _, broker := range e.brokers {
		if old, wasLive := before[broker.ID]; !wasLive || died[broker.ID] {
			m.round.joined[broker.ID] = true
			m.emit(connect{broker})
		} else if old.Rack != broker.Rack || !slices.Equal(old.Endpoints, broker.Endpoints) {
			m.round.liveChanged = true
		}
	}
	if len(died)+len(m.round.joined) == 0 {
		return
	}
	m.round.liveChanged = true

	for p := range m.partitions {
		for _, id := range p.replicas {
			if died[id] && p.isSteady(id) && p.state != newPartition {
				m.moveReplica(p, id, offlineReplica)
				m.followLeader(p)
			}
			if died[id] || m.round.joined[id] || p.stuck {
				m.touch(p)
			}
		}
	}
}

func (e topicsChanged) applyTo(m *machine) {
	for _, name := range e.gone {
		m.forget(name)
	}
	for _, stored := range e.topics {
		t := m.topics[stored.Name]
		if t != nil && (t.createdAt != stored.CreatedAt || t.id != stored.ID && !stored.ID.IsZero()) {
			m.forget(stored.Name) // another topic has taken the name
			t = nil
		}
		if stored.ID.IsZero() {
			if t != nil {
				stored.ID = t.id // an old tool has rewritten the topic and dropped it
			}
			m.round.withoutID = append(m.round.withoutID, stored)
			continue
		}
		if t == nil {
			t = &topic{id: stored.ID, createdAt: stored.CreatedAt}
			m.topics[stored.Name] = t
		}
		m.grow(t, stored)
	}
}

func (m *machine) forget(name string) {
	if t := m.topics[name]; t != nil {
		for _, p := range t.partitions {
			delete(m.round.touched, p.TopicPartition)
		}
		delete(m.topics, name)
	}
}

// grow takes on a topic's added partitions. As in Kafka, rewriting the znode does
// not move the partitions that it already has.
func (m *machine) grow(t *topic, stored zkclient.Topic) {
	for _, p := range t.partitions {
		if p.stuck {
			m.touch(p)
		}
	}
	for index := len(t.partitions); index < len(stored.Replicas); index++ {
		p := &partition{
			TopicPartition: zkclient.TopicPartition{Topic: stored.Name, Partition: int32(index)},
			topicID:        t.id,
			replicas:       stored.Replicas[index],
			state:          nonExistentPartition,
			replicaStates:  map[int32]replicaState{},
			stored:         neverLed,
			needsRead:      true,
		}
		for _, id := range p.replicas {
			p.replicaStates[id] = nonExistentReplica
		}
		t.partitions = append(t.partitions, p)
		m.touch(p)
	}
}

func (configsChanged) applyTo(m *machine) {
	for p := range m.partitions {
		if p.state == offlinePartition && slices.ContainsFunc(p.replicas, m.isLive) {
			m.touch(p)
		}
	}
}

func (e statesRead) applyTo(m *machine) {
	for _, name := range e.asked {
		p := m.round.touched[name]
		// Whatever is there now, its replicas may not have heard of it.
		p.needsRead, p.needsAnnounce = false, true
		state, found := e.states.Found[name]
		switch err := e.states.Unreadable[name]; {
		case err != nil:
			p.stuck = true
			m.emit(warn{name, "Cannot read a partition's state, so it gets no new leader; repair the znode", err})
		case found:
			m.inherit(p, state)
		case p.state == nonExistentPartition:
			m.movePartition(p, newPartition)
			for _, id := range p.replicas {
				m.moveReplica(p, id, newReplica)
			}
		default:
			p.stored.Version = zkclient.NoVersion
		}
	}
}

// inherit takes on a state that was read. A broker that registered after it was
// written has restarted, even if no controller saw it go.
func (m *machine) inherit(p *partition, state zkclient.PartitionState) {
	p.stored = state
	for _, id := range p.replicas {
		if broker, live := m.brokers[id]; !live || broker.Epoch > state.WrittenAt {
			m.moveReplica(p, id, offlineReplica)
		} else if p.replicaStates[id] == nonExistentReplica {
			m.moveReplica(p, id, onlineReplica)
		}
	}
	m.followLeader(p)
}

func (e policiesRead) applyTo(m *machine) { maps.Copy(m.round.unclean, e.unclean) }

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
	if m.round.uncleanTries[p.TopicPartition] {
		m.emit(warn{partition: p.TopicPartition, message: "Elected a leader from outside the ISR; committed records may be lost"})
	}
	p.stored, p.needsAnnounce = state, true
	for _, id := range p.replicas {
		if m.isLive(id) && p.replicaStates[id] == offlineReplica {
			m.moveReplica(p, id, onlineReplica)
		}
	}
	m.followLeader(p)
}
