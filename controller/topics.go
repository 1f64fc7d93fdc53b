package controller

import (
	"maps"
	"slices"

	"gregor/protocol"
	"gregor/zkclient"
)

// How the machine follows topics as they come, grow and go.

func (e topicsChanged) applyTo(m *machine) {
	for _, name := range e.gone {
		m.forget(name, false)
	}
	for _, stored := range e.topics {
		t := m.topics[stored.Name]
		if t != nil && (t.createdAt != stored.CreatedAt || t.id != stored.ID && !stored.ID.IsZero()) {
			m.forget(stored.Name, false) // another topic has taken the name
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

// Dead brokers are not waited for: they find the deletion on record when they return.
func (e topicsDeleted) applyTo(m *machine) {
	for _, name := range slices.Sorted(maps.Keys(e.ids)) {
		if t := m.topics[name]; t != nil {
			m.forget(name, t.id == e.ids[name])
		}
	}
}

// forget takes a topic out of service. Its logs go only if it was deleted on purpose.
func (m *machine) forget(name string, deleteLogs bool) {
	t := m.topics[name]
	if t == nil {
		return
	}
	delete(m.topics, name)
	for _, p := range t.partitions {
		delete(m.round.touched, p.TopicPartition)
		if !deleteLogs && p.begun {
			m.suspended[p.partitionID] = p.instructed.LeaderEpoch
		}
		for _, id := range p.Replicas {
			m.round.stops[id] = append(m.round.stops[id], stop{p.partitionID, protocol.Deleted, deleteLogs})
		}
		m.round.removed = append(m.round.removed, partitionInfo{partitionID: p.partitionID, PartitionState: zkclient.PartitionState{Leader: protocol.Deleted}})
		if p.listed != nil {
			m.strike(p.TopicPartition, p.listed)
		}
	}
}

// grow takes on a topic's added partitions. As in Kafka, rewriting the znode does
// not move the partitions that it already has.
func (m *machine) grow(t *topic, stored zkclient.Topic) {
	for _, p := range t.partitions {
		if p.stuck || p.pinned {
			p.pinned = false
			m.touch(p)
		}
	}
	had := len(t.partitions)
	for index := int32(had); int(index) < len(stored.Replicas); index++ {
		p := &partition{
			partitionID: partitionID{zkclient.TopicPartition{Topic: stored.Name, Partition: index}, t.id},
			Assignment:  stored.Assignment(index),
			replicas:    map[int32]*replica{},
			state:       nonExistentPartition,
			stored:      neverLed,
			instructed:  partitionInfo{PartitionState: neverLed},
			work:        work{needsRead: true},
		}
		for _, id := range p.Replicas {
			p.replicas[id] = &replica{state: nonExistentReplica}
		}
		if epoch, found := m.suspended[p.partitionID]; found {
			p.begun, p.instructed.LeaderEpoch = true, epoch // its replicas were stopped in that epoch
			delete(m.suspended, p.partitionID)
		}
		t.partitions = append(t.partitions, p)
		m.touch(p)
	}
	if t.grows = stored.Grows; len(t.partitions) > had {
		m.widen(t)
	}
}

func (configsChanged) applyTo(m *machine) {
	for _, t := range m.topics {
		t.policy = nil
		for _, p := range t.partitions {
			if p.state == offlinePartition && slices.ContainsFunc(p.Replicas, m.isLive) {
				m.touch(p)
			}
		}
	}
}

func (e policiesRead) applyTo(m *machine) {
	for name, policy := range e.policies {
		m.topics[name].policy, m.round.policyRead[name] = &policy, true
	}
}
