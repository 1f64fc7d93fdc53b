// Package balance plans where replicas go.
//
// A plan is the best there is by these measures, each of which outranks the next:
//
//  1. Each partition's replicas are spread over the racks as evenly as can be.
//  2. The brokers hold as nearly the same number of replicas as can be.
//  3. As few replicas as can be are copied to another broker.
//
// Preferred leaders are then evened out in the same way among each partition's
// replicas, which copies nothing. Brokers without a rack share one.
package balance

import "slices"

// Broker is one that may hold replicas.
type Broker struct {
	ID   int32
	Rack string
}

// Partition has its replicas, preferred leader first.
type Partition struct {
	Topic    string
	Replicas []int32
}

// Even returns the replicas of each partition in a plan that uses only these brokers.
// A partition keeps its number of replicas, unless there are fewer brokers. There must be one.
func Even(brokers []Broker, partitions []Partition) [][]int32 {
	return plan(brokers, partitions, false)
}

// Evacuate is Even, but touches only the replicas and leaders that are on other brokers than these.
func Evacuate(brokers []Broker, partitions []Partition) [][]int32 {
	return plan(brokers, partitions, true)
}

func plan(brokers []Broker, partitions []Partition, pinned bool) [][]int32 {
	position, everyBroker := map[int32]int{}, make([]int, len(brokers))
	racks, topics := numbering{}, numbering{}
	rackOf := make([]int, len(brokers))
	for i, broker := range brokers {
		position[broker.ID], everyBroker[i], rackOf[i] = i, i, racks.of(broker.Rack)
	}
	positions := func(ids []int32) (found []int) {
		for _, id := range ids {
			if i, usable := position[id]; usable {
				found = append(found, i)
			}
		}
		return found
	}

	replicas := make([]*item, len(partitions))
	for i, p := range partitions {
		replicas[i] = &item{topic: topics.of(p.Topic), want: min(len(p.Replicas), len(brokers)), choices: everyBroker, home: positions(p.Replicas)}
	}
	solve(replicas, rackOf, len(topics), pinned)

	leaders := make([]*item, len(partitions))
	for i, p := range partitions {
		stays := slices.DeleteFunc(positions(p.Replicas[:1]), func(b int) bool { return !replicas[i].isOn(b) })
		leaders[i] = &item{topic: replicas[i].topic, want: 1, choices: replicas[i].on, home: stays}
	}
	solve(leaders, make([]int, len(brokers)), len(topics), pinned)

	planned := make([][]int32, len(partitions))
	for i := range partitions {
		// The leader, then those that stay in their old order, then the new ones.
		for _, b := range slices.Concat(leaders[i].on, replicas[i].home, replicas[i].on) {
			if replicas[i].isOn(b) && !slices.Contains(planned[i], brokers[b].ID) {
				planned[i] = append(planned[i], brokers[b].ID)
			}
		}
	}
	return planned
}

// numbering gives names the numbers from 0, as they come.
type numbering map[string]int

func (n numbering) of(name string) int {
	if _, known := n[name]; !known {
		n[name] = len(n)
	}
	return n[name]
}
