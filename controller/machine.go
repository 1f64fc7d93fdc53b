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
	brokers  map[int32]zkclient.Broker // the live ones
	stopping map[int32]bool            // those of them in controlled shutdown
	topics   map[string]*topic
	// suspended has the last leader epoch of partitions whose topic's znode has gone
	// without a deletion, and may be put back.
	suspended map[partitionID]int32
	round     round

	actions []action // of the current step
	fault   error
}

// round is the work that one outside event leads to.
type round struct {
	touched     map[zkclient.TopicPartition]*partition
	withoutID   []zkclient.Topic
	policyRead  map[string]bool
	joined      map[int32]bool // brokers that have been told nothing yet
	liveChanged bool

	stops   map[int32][]stop // by broker
	removed []partitionInfo  // of topics that are gone
	struck  zkclient.Targets // nil if /admin/reassign_partitions is to stay as it is

	// outcomes collects the refusals of a request, and conclude makes its response.
	outcomes Outcomes
	conclude func() respond
}

func newRound() round {
	return round{
		touched:    map[zkclient.TopicPartition]*partition{},
		policyRead: map[string]bool{},
		joined:     map[int32]bool{},
		stops:      map[int32][]stop{},
		outcomes:   Outcomes{},
	}
}

func newMachine() *machine {
	return &machine{
		brokers: map[int32]zkclient.Broker{}, stopping: map[int32]bool{},
		topics: map[string]*topic{}, suspended: map[partitionID]int32{}, round: newRound(),
	}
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
		return zkclient.TopicPartition.Compare(a.TopicPartition, b.TopicPartition)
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
	// States come before assignments, so that a replica is out of the ISR before it
	// is out of the topic, wherever the next controller has to take over.
	switch plan := m.plan(touched); {
	case len(plan.unknownPolicies) > 0:
		m.emit(readPolicies{slices.Compact(plan.unknownPolicies)})
	case len(plan.states) > 0:
		m.emit(writeStates{plan.states})
	case len(plan.assignments) > 0:
		m.emit(writeAssignments{plan.assignments})
	default:
		m.finish(touched, plan.waits)
	}
}

// plan is what remains to be done for the partitions of a round.
type plan struct {
	unknownPolicies []string
	states          []zkclient.StateWrite
	assignments     map[string]zkclient.TopicAssignments
	waits           map[*partition]string
}

func (m *machine) plan(touched []*partition) plan {
	plan := plan{assignments: map[string]zkclient.TopicAssignments{}, waits: map[*partition]string{}}
	for _, p := range touched {
		if p.stuck {
			continue
		}
		next := m.nextAssignment(p)
		moves := !next.Equal(p.Assignment)
		switch v := m.decide(p, next); {
		case v.needsPolicy:
			plan.unknownPolicies = append(plan.unknownPolicies, p.Topic)
		case m.needsWrite(p, v, moves):
			p.unclean = v.unclean
			plan.states = append(plan.states, m.stateWrite(p, v))
		case moves:
			if plan.assignments[p.Topic].Partitions == nil {
				plan.assignments[p.Topic] = zkclient.TopicAssignments{ID: p.topicID, Partitions: map[int32]zkclient.Assignment{}}
			}
			plan.assignments[p.Topic].Partitions[p.Partition] = next
		case v.awaits != "":
			plan.waits[p] = v.awaits
		}
	}
	return plan
}

// finish ends a round once ZooKeeper holds its outcome.
func (m *machine) finish(touched []*partition, waits map[*partition]string) {
	m.announce(touched)
	for _, p := range touched {
		if awaits := waits[p]; awaits != "" && awaits != p.awaits {
			p.awaits = awaits
			m.emit(warn{partition: p.TopicPartition, message: "No leader: " + awaits + ". An unclean election would end the wait, and may lose records"})
		}
		m.strikeIfDone(p)
	}
	if m.round.struck != nil {
		m.emit(strike{m.round.struck})
	}
	if slices.ContainsFunc(touched, m.isImbalanced) {
		m.emit(scheduleRebalance{})
	}
	if slices.ContainsFunc(touched, m.expectsReports) {
		m.emit(scheduleTick{})
	}
	if m.round.conclude != nil {
		m.emit(m.round.conclude())
	}
	for _, p := range touched {
		p.work = work{}
	}
	m.round = newRound()
}

func (m *machine) isLive(id int32) bool {
	_, live := m.brokers[id]
	return live
}

func (m *machine) liveBrokers() (live []zkclient.Broker) {
	for _, id := range slices.Sorted(maps.Keys(m.brokers)) {
		live = append(live, m.brokers[id])
	}
	return live
}

// touch brings a partition into the round, and gives a stuck one another chance.
func (m *machine) touch(p *partition) {
	m.round.touched[p.TopicPartition] = p
	if p.stuck {
		p.stuck, p.needsRead = false, true
	}
}

// partition returns nil if there is none of that name.
func (m *machine) partition(name zkclient.TopicPartition) *partition {
	if t := m.topics[name.Topic]; t != nil && name.Partition >= 0 && int(name.Partition) < len(t.partitions) {
		return t.partitions[name.Partition]
	}
	return nil
}

// partitions yields every partition, in order.
func (m *machine) partitions(yield func(*partition) bool) {
	for _, name := range slices.Sorted(maps.Keys(m.topics)) {
		for _, p := range m.topics[name].partitions {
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
	r := p.replicas[id]
	if !replicaTransitions.allow(r.state, to) {
		m.fault = errors.Join(m.fault, fmt.Errorf("replica %d of %v cannot go from %s to %s", id, p.TopicPartition, r.state, to))
	}
	r.state = to
}

// followLeader puts a partition that has a stored state online or offline.
func (m *machine) followLeader(p *partition) {
	if m.isSteady(p, p.stored.Leader) {
		m.movePartition(p, onlinePartition)
	} else {
		m.movePartition(p, offlinePartition)
	}
}
