package group

import (
	"fmt"
	"slices"
)

// State is where a group is in its life, under Kafka's names.
type State string

const (
	// Empty has no members, but may have offsets.
	Empty State = "Empty"
	// PreparingRebalance waits for the members to join again.
	PreparingRebalance State = "PreparingRebalance"
	// CompletingRebalance waits for the leader's assignment.
	CompletingRebalance State = "CompletingRebalance"
	// Stable has an assignment, which is in the log.
	Stable State = "Stable"
	// Dead has been removed, or never existed.
	Dead State = "Dead"
)

// transitions lists the states that may follow each state.
var transitions = map[State][]State{
	Empty:               {PreparingRebalance, Dead},
	PreparingRebalance:  {CompletingRebalance, Empty},
	CompletingRebalance: {Stable, PreparingRebalance},
	Stable:              {PreparingRebalance},
}

func (m *machine) enter(next State) {
	if !slices.Contains(transitions[m.state], next) {
		panic(fmt.Sprintf("group %q cannot go from %s to %s", m.id, m.state, next))
	}
	m.state, m.since = next, m.now.UnixMilli()
}
