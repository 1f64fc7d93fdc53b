package admin

import (
	"maps"
	"slices"

	"gregor/zkclient"
)

// placeReplicas returns replicas for count partitions to follow those that exist.
// Each is led by a broker that leads fewest of the topic, and its replicas cover
// as many racks as they can. Brokers without a rack share one. Ties are broken
// from position start on. The factor must be between 1 and the number of brokers.
func placeReplicas(brokers []zkclient.Broker, existing [][]int32, count, factor, start int) [][]int32 {
	p := placer{ring: alternateRacks(brokers), leads: map[int32]int{}, holds: map[int32]int{}}
	for _, replicas := range existing {
		p.leads[replicas[0]]++
		for _, id := range replicas {
			p.holds[id]++
		}
	}
	// All leaders come first, so that followers even out the load around them.
	leaders := make([]int, count)
	for i := range leaders {
		leaders[i] = p.chooseLeader(start + i)
	}
	assignment := make([][]int32, count)
	for i, leader := range leaders {
		assignment[i] = p.chooseReplicas(leader, factor, (len(existing)+i)/len(p.ring))
	}
	return assignment
}

// placer counts one topic's replicas on each broker as they are placed.
type placer struct {
	ring         []zkclient.Broker
	leads, holds map[int32]int
}

// chooseLeader returns a position in the ring.
func (p placer) chooseLeader(from int) int {
	best := from % len(p.ring)
	for step := range p.ring {
		if next := (from + step) % len(p.ring); p.leads[p.ring[next].ID] < p.leads[p.ring[best].ID] {
			best = next
		}
	}
	p.leads[p.ring[best].ID]++
	p.holds[p.ring[best].ID]++
	return best
}

// chooseReplicas adds followers to a leader. They vary with each round of the
// ring, so that the partitions of a broker that fails move to many others.
func (p placer) chooseReplicas(leader, factor, round int) []int32 {
	if factor == 1 {
		return []int32{p.ring[leader].ID}
	}
	candidates := rotate(slices.Concat(p.ring[leader+1:], p.ring[:leader]), round)
	inRack := map[string]int{p.ring[leader].Rack: 1}
	var followers []int32
	for range factor - 1 {
		best := slices.MinFunc(candidates, func(a, b zkclient.Broker) int {
			if crowding := inRack[a.Rack] - inRack[b.Rack]; crowding != 0 {
				return crowding
			}
			return p.holds[a.ID] - p.holds[b.ID]
		})
		candidates = slices.DeleteFunc(candidates, func(b zkclient.Broker) bool { return b.ID == best.ID })
		followers = append(followers, best.ID)
		inRack[best.Rack]++
		p.holds[best.ID]++
	}
	slices.Sort(followers)
	return append([]int32{p.ring[leader].ID}, rotate(followers, round+leader)...)
}

func rotate[T any](items []T, by int) []T {
	by %= len(items)
	return slices.Concat(items[by:], items[:by])
}

// alternateRacks orders brokers so that neighbours are in different racks, as far
// as the racks' sizes allow.
func alternateRacks(brokers []zkclient.Broker) []zkclient.Broker {
	byRack := map[string][]zkclient.Broker{}
	for _, broker := range brokers {
		byRack[broker.Rack] = append(byRack[broker.Rack], broker)
	}
	racks := slices.Sorted(maps.Keys(byRack))
	var ring []zkclient.Broker
	for depth := 0; len(ring) < len(brokers); depth++ {
		for _, rack := range racks {
			if depth < len(byRack[rack]) {
				ring = append(ring, byRack[rack][depth])
			}
		}
	}
	return ring
}
