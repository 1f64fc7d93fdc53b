package controller

import (
	"maps"
	"slices"

	"gregor/protocol"
	"gregor/zkclient"
)

// How the machine follows brokers and their replicas as they come and go.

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
			delete(m.stopping, id)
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
		for id, r := range p.replicas {
			if died[id] {
				r.failed = false
				m.lose(p, id)
			} else if m.round.joined[id] || p.stuck {
				m.touch(p)
			}
		}
	}
	if len(m.round.joined) > 0 {
		for _, t := range m.topics {
			m.widen(t)
		}
	}
}

// lose takes note that a replica can no longer serve.
func (m *machine) lose(p *partition, id int32) {
	m.touch(p)
	p.replicas[id].report, p.replicas[id].silence = nil, 0
	if p.state == onlinePartition || p.state == offlinePartition {
		p.needsEpoch = true
		m.moveReplica(p, id, offlineReplica)
		m.followLeader(p)
	}
}

// The response lists the partitions that the broker still leads and others could.
func (e shutdownRequested) applyTo(m *machine) {
	var refusal error
	if broker, live := m.brokers[e.brokerID]; !live {
		refusal = protocol.Errorf(protocol.BrokerNotAvailable, "broker %d is not registered", e.brokerID)
	} else if broker.Epoch != e.epoch {
		refusal = protocol.Errorf(protocol.StaleBrokerEpoch, "broker %d is registered under epoch %d, not %d", e.brokerID, broker.Epoch, e.epoch)
	}
	if refusal != nil {
		m.round.conclude = func() respond { return respond{err: refusal} }
		return
	}

	repeated := m.stopping[e.brokerID]
	m.stopping[e.brokerID] = true
	var led []*partition
	for p := range m.partitions {
		switch {
		case p.replicas[e.brokerID] == nil:
		case p.stored.Leader == e.brokerID:
			m.touch(p)
			p.needsRead = p.needsRead || len(p.stored.ISR) < len(p.Replicas) // a successor may have just caught up
			led = append(led, p)
		case !repeated:
			m.lose(p, e.brokerID)
		}
	}
	m.round.conclude = func() respond {
		remaining := Outcomes{}
		for _, p := range led {
			if p.stored.Leader == e.brokerID && len(p.Replicas) > 1 {
				remaining[p.TopicPartition] = protocol.EligibleLeadersNotAvailable
			}
		}
		return respond{outcomes: remaining}
	}
}

func (e logDirsChanged) applyTo(m *machine) {
	for p := range m.partitions {
		for _, id := range e.brokerIDs {
			if r := p.replicas[id]; r != nil && m.isLive(id) {
				r.probed = true
				m.touch(p)
			}
		}
	}
}

func (e brokersReplied) applyTo(m *machine) {
	for _, reply := range e.replies {
		p, id := m.partition(reply.TopicPartition), reply.brokerID
		if p == nil || p.topicID != reply.topicID || p.replicas[id] == nil || m.brokers[id].Epoch != reply.brokerEpoch {
			continue
		}
		if reply.ahead {
			if reply.leaderEpoch == p.stored.LeaderEpoch { // or else it has yet to answer for this one
				m.distrust(p)
			}
			continue
		}
		r := p.replicas[id]
		if r.failed != reply.offline {
			r.failed = reply.offline
			m.lose(p, id) // one that is back has missed news, and may have lost records
		}
		if reply.report != nil && m.canServe(p, id) && p.stored.Leader == zkclient.NoLeader && p.stored.LeaderEpoch == reply.leaderEpoch {
			r.report = reply.report
			m.touch(p)
		}
	}
}
