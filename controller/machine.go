package controller

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"gregor/zkclient"
)

// machine makes the decisions of one controller term. It does no I/O and reads no
// clock: events go in and actions come out.
//
// An event starts a round of work. It marks the partitions that it touches, and
// the round then reads what it lacks, writes what must change, and only when
// ZooKeeper holds all of that tells the brokers.
type machine struct {
	brokers map[int32]zkclient.Broker // the live ones
	topics  map[string]*topic
	round   round

	actions []action // of the current step
	fault   error
}

// round is the work that one outside event leads to.
type round struct {
	touched      map[zkclient.TopicPartition]*partition
	withoutID    []zkclient.Topic
	unclean      map[string]bool // the topics' policies, read afresh in each round
	uncleanTries map[zkclient.TopicPartition]bool
	joined       map[int32]bool // brokers that have been told nothing yet
	liveChanged  bool
}

func newRound() round {
	return round{
		touched:      map[zkclient.TopicPartition]*partition{},
		unclean:      map[string]bool{},
		uncleanTries: map[zkclient.TopicPartition]bool{},
		joined:       map[int32]bool{},
	}
}

func newMachine() *machine {
	return &machine{brokers: map[int32]zkclient.Broker{}, topics: map[string]*topic{}, round: newRound()}
}

// step applies an event and returns what to do about it. An error means that the
// machine has broken its own rules and must be thrown away.
func (m *machine) step(e event) ([]action, error) {
	m.actions = nil
	e.applyTo(m)
	m.advance()
	if m.fault != nil {
		return nil, m.fault
	}
	return m.actions, nil
}

func (m *machine) emit(a action) { m.actions = append(m.actions, a) }

// advance asks for the next thing that the round needs, or ends it.
func (m *machine) advance() {
	if len(m.round.withoutID) > 0 {
		m.emit(adoptTopics{m.round.withoutID})
		m.round.withoutID = nil
		return
	}
	touched := slices.SortedFunc(maps.Values(m.round.touched), func(a, b *partition) int {
		return compareNames(a.TopicPartition, b.TopicPartition)
	})
	var unread []zkclient.TopicPartition
	for _, p := range touched {
		if p.needsRead {
			unread = append(unread, p.TopicPartition)
		}
	}
	if len(unread) > 0 {
		m.emit(readStates{unread})
		return
	}
	switch writes, undecided := m.decide(touched); {
	case len(undecided) > 0:
		m.emit(readPolicies{undecided})
	case len(writes) > 0:
		m.emit(writeStates{writes})
	default:
		m.announce(touched)
		m.round = newRound()
	}
}

// decide returns the states to write, and the topics whose policy it must know first.
func (m *machine) decide(touched []*partition) (writes []zkclient.StateWrite, undecided []string) {
	for _, p := range touched {
		if p.stuck {
			continue
		}
		v := p.electLeader(m.isLive)
		if allowed, known := m.round.unclean[p.Topic]; v.unclean && !allowed {
			if !known {
				undecided = append(undecided, p.Topic)
			}
			v = p.leaderless()
		}
		if p.needsWrite(v) {
			m.round.uncleanTries[p.TopicPartition] = v.unclean
			writes = append(writes, zkclient.StateWrite{Partition: p.TopicPartition, TopicID: p.topicID, State: zkclient.PartitionState{
				Leader: v.leader, LeaderEpoch: p.stored.LeaderEpoch + 1, ISR: v.isr, Version: p.stored.Version,
			}})
		}
	}
	return writes, slices.Compact(undecided)
}

func (m *machine) isLive(id int32) bool {
	_, live := m.brokers[id]
	return live
}

// touch brings a partition into the round, and gives a stuck one another chance.
func (m *machine) touch(p *partition) {
	m.round.touched[p.TopicPartition] = p
	if p.stuck {
		p.stuck, p.needsRead = false, true
	}
}

// partitions yields every partition, in no order.
func (m *machine) partitions(yield func(*partition) bool) {
	for _, t := range m.topics {
		for _, p := range t.partitions {
			if !yield(p) {
				return
			}
		}
	}
}

func (m *machine) movePartition(p *partition, to partitionState) {
	if !partitionTransitions.allow(p.state, to) {
		m.fault = errors.Join(m.fault, fmt.Errorf("partition %v cannot go from %s to %s", p.TopicPartition, p.state, to))
	}
	p.state = to
}

func (m *machine) moveReplica(p *partition, id int32, to replicaState) {
	if from := p.replicaStates[id]; !replicaTransitions.allow(from, to) {
		m.fault = errors.Join(m.fault, fmt.Errorf("replica %d of %v cannot go from %s to %s", id, p.TopicPartition, from, to))
	}
	p.replicaStates[id] = to
}

// followLeader puts a partition that has a stored state online or offline.
func (m *machine) followLeader(p *partition) {
	if p.isSteady(p.stored.Leader) {
		m.movePartition(p, onlinePartition)
	} else {
		m.movePartition(p, offlinePartition)
	}
}
