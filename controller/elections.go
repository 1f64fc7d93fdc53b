package controller

import (
	"slices"

	"gregor/protocol"
	"gregor/zkclient"
)

// Election is a kind of election that can be asked for, under Kafka's numbers.
type Election int8

const (
	// PreferredElection has a partition's first replica lead, if it is in sync.
	PreferredElection Election = iota
	// UncleanElection gives a partition that has no leader the best log within reach.
	UncleanElection
)

// errReportsExpected is the outcome of an unclean election that may yet find a better log.
var errReportsExpected = protocol.Errorf(protocol.EligibleLeadersNotAvailable, "not every live replica has reported on its log yet; try again")

func (e electionRequested) applyTo(m *machine) {
	names := e.partitions
	if names == nil {
		for p := range m.partitions {
			if m.needs(p, e.kind) {
				names = append(names, p.TopicPartition)
			}
		}
	}
	var held []*partition
	for _, name := range names {
		switch p := m.partition(name); {
		case p == nil:
			m.round.outcomes[name] = unknownPartition(name)
		case !m.needs(p, e.kind):
			m.round.outcomes[name] = protocol.Errorf(protocol.ElectionNotNeeded, "broker %d already leads %v", p.stored.Leader, name)
		default:
			m.touch(p)
			p.election, held = &e.kind, append(held, p)
			p.needsRead = p.needsRead || e.kind == PreferredElection && !m.canSucceed(p, p.Replicas[0]) // it may have just caught up
		}
	}
	m.round.conclude = func() respond {
		for _, p := range held {
			m.round.outcomes[p.TopicPartition] = m.electionOutcome(p, e.kind)
		}
		return respond{outcomes: m.round.outcomes}
	}
}

func (m *machine) needs(p *partition, kind Election) bool {
	return p.state != onlinePartition || kind == PreferredElection && p.stored.Leader != p.Replicas[0]
}

func (m *machine) electionOutcome(p *partition, kind Election) error {
	switch {
	case !m.needs(p, kind):
		return nil
	case p.stuck:
		return stuckPartition(p)
	case kind == PreferredElection:
		return protocol.Errorf(protocol.PreferredLeaderNotAvailable, "broker %d is the preferred leader of %v, but is not live and in sync", p.Replicas[0], p.TopicPartition)
	case m.expectsReports(p):
		return errReportsExpected
	case slices.ContainsFunc(p.Replicas, func(id int32) bool { return m.canServe(p, id) }):
		return protocol.Errorf(protocol.EligibleLeadersNotAvailable, "no live replica of %v answers the controller", p.TopicPartition)
	}
	return protocol.Errorf(protocol.EligibleLeadersNotAvailable, "no replica of %v is live", p.TopicPartition)
}

func (rebalanceDue) applyTo(m *machine) {
	for p := range m.partitions {
		if m.isImbalanced(p) {
			m.touch(p)
			p.election = new(PreferredElection)
		}
	}
}

// isImbalanced reports whether a partition's preferred leader could lead, and does not.
func (m *machine) isImbalanced(p *partition) bool {
	return !p.stuck && !p.Moving() && p.stored.Leader != p.Replicas[0] && m.canSucceed(p, p.Replicas[0])
}

func unknownPartition(name zkclient.TopicPartition) error {
	return protocol.Errorf(protocol.UnknownTopicOrPartition, "partition %q does not exist", name)
}

func stuckPartition(p *partition) error {
	return protocol.Errorf(protocol.UnknownServerError, "the state of %v in ZooKeeper cannot be read or written; the controller's log says why", p.TopicPartition)
}
