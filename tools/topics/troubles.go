package topics

import "gregor/zkclient"

// A trouble is a state of a partition to which a flag narrows --describe.
type trouble struct {
	usage       string
	needsMinISR bool
	afflicts    func(p partition, minISR int) bool
}

var troubles = map[string]trouble{
	"under-replicated-partitions": {"with a replica out of sync", false, func(p partition, _ int) bool {
		return len(p.isr) < p.factor()
	}},
	"unavailable-partitions": {"without a leader", false, func(p partition, _ int) bool {
		return p.leader == zkclient.NoLeader
	}},
	// The last member stays in the ISR when it dies, so the size alone would miss it.
	"under-min-isr-partitions": {"with fewer replicas in sync than min.insync.replicas", true, func(p partition, minISR int) bool {
		return p.leader == zkclient.NoLeader || len(p.isr) < minISR
	}},
	"at-min-isr-partitions": {"with just min.insync.replicas in sync", true, func(p partition, minISR int) bool {
		return len(p.isr) == minISR
	}},
}
