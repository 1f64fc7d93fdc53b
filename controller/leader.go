package controller

import (
	"slices"

	"gregor/zkclient"
)

// verdict is the state that a partition should have.
type verdict struct {
	leader        int32
	isr, eligible []int32
	// unclean says that the leader may lack committed records.
	unclean bool
	// awaits says why there can be no leader, once every replica within reach has reported.
	awaits string
	// needsPolicy says that there is no verdict until the topic's policy has been read.
	needsPolicy bool
}

// decide gives a partition its leader and ISR, from among the replicas that it
// has now and keeps in its next assignment.
func (m *machine) decide(p *partition, next zkclient.Assignment) verdict {
	if p.setBack {
		return verdict{leader: zkclient.NoLeader}
	}
	replicas := filter(next.Replicas, in(p.Replicas))
	if p.state == newPartition {
		if serving := filter(replicas, func(id int32) bool { return m.canServe(p, id) }); len(serving) > 0 {
			return verdict{leader: serving[0], isr: serving}
		}
		return p.leaderless()
	}

	leader := p.stored.Leader
	isr := filter(p.stored.ISR, func(id int32) bool { return m.canSucceed(p, id) && slices.Contains(replicas, id) })
	switch {
	case len(isr) > 0:
		if !slices.Contains(isr, leader) || p.wants(PreferredElection) && slices.Contains(isr, replicas[0]) {
			leader = filter(replicas, in(isr))[0]
		}
	case m.isSteady(p, leader):
		isr = []int32{leader} // it is shutting down, and serves for as long as it can
	case leader != zkclient.NoLeader:
		return p.leaderless()
	default:
		return m.electByLogs(p, replicas)
	}
	return m.withEligible(p, replicas, verdict{leader: leader, isr: isr})
}

func (p *partition) wants(kind Election) bool { return p.election != nil && *p.election == kind }

// leaderless keeps the ISR and the eligible replicas: they are the candidates.
func (p *partition) leaderless() verdict {
	return verdict{leader: zkclient.NoLeader, isr: p.stored.ISR, eligible: p.stored.Eligible}
}

// withEligible completes a verdict that has a leader.
//
// A replica that hears of a leader forgets that its log was in doubt. So only those
// that will not hear of this one become eligible, and of those that will, only
// those that have been online all along stay so.
func (m *machine) withEligible(p *partition, replicas []int32, v verdict) verdict {
	outside := filter(replicas, notIn(v.isr))
	v.eligible = filter(p.stored.Eligible, func(id int32) bool {
		return slices.Contains(outside, id) &&
			(!m.isReachable(p, id) || p.replicas[id].state == onlineReplica && p.stored.Leader != zkclient.NoLeader)
	})
	removed := filter(outside, func(id int32) bool {
		return slices.Contains(p.stored.ISR, id) && !m.isReachable(p, id) && !slices.Contains(v.eligible, id)
	})
	if len(removed) == 0 {
		return v
	}
	switch policy := m.topics[p.Topic].policy; {
	case policy == nil:
		v.needsPolicy = true
	case len(v.isr) < min(policy.minISR, len(replicas)):
		v.eligible = append(v.eligible, removed...)
	default:
		v.eligible = nil
	}
	return v
}

// needsWrite reports whether the state znode must change to carry out a verdict.
func (m *machine) needsWrite(p *partition, v verdict, moves bool) bool {
	switch {
	case v.leader != p.stored.Leader || !slices.Equal(v.isr, p.stored.ISR) || !slices.Equal(v.eligible, p.stored.Eligible):
		return true
	case p.state == newPartition:
		return false
	case p.setBack || p.stored.Version == zkclient.NoVersion || p.contradictsInstructions():
		return true // someone has tampered with the znode
	case moves && !p.written:
		return true // the epoch tells this assignment's requests from the next one's
	case v.leader == zkclient.NoLeader:
		return false
	}
	return p.needsEpoch || slices.ContainsFunc(p.Replicas, func(id int32) bool {
		return p.replicas[id].state == offlineReplica && m.isReachable(p, id) // it is coming back
	})
}

func (p *partition) contradictsInstructions() bool {
	return p.stored.LeaderEpoch == p.instructed.LeaderEpoch && p.stored.Leader != p.instructed.Leader
}

// nextEpoch is above every leader epoch that the partition is known to have had.
func (p *partition) nextEpoch() int32 {
	last := max(p.stored.LeaderEpoch, p.instructed.LeaderEpoch)
	for _, r := range p.replicas {
		if r.report != nil {
			last = max(last, r.report.LastEpoch)
		}
	}
	if p.setBack {
		last += epochLeap
	}
	return last + 1
}

// stateWrite starts a new leader epoch, as every write of the controller does.
// Without a leader no member stays steady: each is to report on its log.
func (m *machine) stateWrite(p *partition, v verdict) zkclient.StateWrite {
	state := zkclient.PartitionState{
		Leader: v.leader, LeaderEpoch: p.nextEpoch(),
		ISR: v.isr, Eligible: v.eligible, Version: p.stored.Version,
	}
	if v.leader != zkclient.NoLeader {
		state.BrokerEpochs = make(map[int32]int64, len(v.isr))
		for _, id := range v.isr {
			state.BrokerEpochs[id] = m.brokers[id].Epoch
		}
	}
	return zkclient.StateWrite{Partition: p.TopicPartition, TopicID: p.topicID, State: state}
}
