package health

import (
	"fmt"
	"maps"
	"slices"

	"gregor/tools/cli"
)

// The checks, by the names that scripts see.
const (
	noController     = "no-controller"
	unreachable      = "unreachable-broker"
	offline          = "offline"
	underMinISR      = "under-min-isr"
	underReplicated  = "under-replicated"
	stuckTransaction = "stuck-transaction"
	fewCopies        = "few-copies"
	unchecked        = "unchecked"
	noConnection     = "connection"
)

// enoughCopies is the replication factor that a topic gets by default where there is room.
const enoughCopies = 3

// diagnose returns the findings, the gravest first.
func (s *survey) diagnose() []finding {
	var found []finding
	if !s.isLive(s.controller) {
		found = append(found, finding{noController, problem, "no broker is the controller, so no leader can be elected and no topic changed", nil,
			"check that ZooKeeper is running and that the brokers reach it, and read their logs"})
	}
	for _, id := range slices.Sorted(maps.Keys(s.brokers)) {
		if b := s.brokers[id]; b.unreachable != nil {
			found = append(found, finding{unreachable, problem, fmt.Sprintf("broker %d advertises %q, which does not work from here (%v)", id, b.address, b.unreachable), nil,
				fmt.Sprintf("if broker %d is running, set its advertised.listeners to an address that clients can reach, or open the way to this one", id)})
		}
	}
	found = slices.Concat(found,
		s.afflicted(offline, "without a leader", s.remedyOffline),
		s.afflicted(underMinISR, "with fewer replicas in sync than "+minISRKey+", where writes with acks=all fail", s.remedyUnderMinISR),
		s.afflicted(underReplicated, "with a replica out of sync", s.remedyUnderReplicated))
	for _, h := range s.hanging {
		found = append(found, finding{stuckTransaction, problem,
			fmt.Sprintf("producer %d left a transaction open at offset %d, where read_committed consumers and compaction stop", h.ProducerID, h.StartOffset),
			[]string{h.String()},
			fmt.Sprintf("run kafka-transactions.sh --bootstrap-server ... abort --topic %s --partition %d --start-offset %d", h.Topic, h.Partition, h.StartOffset)})
	}
	return slices.Concat(found, s.unchecked, s.thinTopics())
}

// afflicted gathers the partitions that have the same remedy. A sound one has none.
func (s *survey) afflicted(check, trouble string, remedyFor func(*partition) string) (found []finding) {
	byRemedy := map[string][]string{}
	for _, p := range s.partitions {
		if remedy := remedyFor(p); remedy != "" {
			byRemedy[remedy] = append(byRemedy[remedy], p.String())
		}
	}
	for _, remedy := range slices.Sorted(maps.Keys(byRemedy)) {
		found = append(found, finding{check, problem, count(len(byRemedy[remedy]), "partition") + " " + trouble, byRemedy[remedy], remedy})
	}
	return found
}

func (s *survey) remedyOffline(p *partition) string {
	down := s.down(p.replicas)
	if last := s.down(p.isr); len(last) > 0 {
		down = last
	}
	const lastResort = "; as a last resort, which may lose records, run kafka-leader-election.sh --election-type unclean"
	switch {
	case s.isLive(p.leader):
		return ""
	case len(down) == 0:
		return "read the logs of " + brokersNamed(p.replicas) + " for a failed disk" + lastResort
	case slices.ContainsFunc(p.replicas, s.isLive):
		return "start " + brokersNamed(down) + lastResort
	}
	return "start " + brokersNamed(down)
}

func (s *survey) remedyUnderMinISR(p *partition) string {
	switch least := s.minISR[p.Topic]; {
	case !s.isLive(p.leader) || len(p.isr) >= least:
		return ""
	case len(p.replicas) < least:
		return "lower " + minISRKey + " with kafka-configs.sh, or add replicas with kafka-reassign-partitions.sh"
	}
	return s.remedyMissing(without(p.replicas, p.isr))
}

func (s *survey) remedyUnderReplicated(p *partition) string {
	if missing := without(without(p.replicas, p.isr), p.adding); len(missing) > 0 && s.isLive(p.leader) {
		return s.remedyMissing(missing)
	}
	return ""
}

func (s *survey) remedyMissing(replicas []int32) string {
	if down := s.down(replicas); len(down) > 0 {
		return "start " + brokersNamed(down) + "; one that is gone for good is emptied with gregor drain"
	}
	return "wait for " + brokersNamed(replicas) + " to catch up; if that does not happen, look in the log there, and for a replication throttle"
}

func (s *survey) thinTopics() []finding {
	room := 0
	for _, b := range s.brokers {
		if !b.drained {
			room++
		}
	}
	room = min(room, enoughCopies)
	var thin []string
	for _, p := range s.partitions {
		if len(p.replicas) < room {
			thin = append(thin, p.Topic)
		}
	}
	if thin = slices.Compact(thin); len(thin) == 0 {
		return nil
	}
	return []finding{{fewCopies, warning, fmt.Sprintf("%s with fewer than the %d copies that the cluster could hold", count(len(thin), "topic"), room), thin,
		"give each partition more replicas with kafka-reassign-partitions.sh --execute"}}
}

func (s *survey) down(ids []int32) []int32 { return slices.DeleteFunc(slices.Clone(ids), s.isLive) }

func without(ids, others []int32) []int32 {
	return slices.DeleteFunc(slices.Clone(ids), func(id int32) bool { return slices.Contains(others, id) })
}

func brokersNamed(ids []int32) string {
	if len(ids) == 1 {
		return fmt.Sprint("broker ", ids[0])
	}
	return "brokers " + cli.Join(slices.Sorted(slices.Values(ids)), ", ")
}
