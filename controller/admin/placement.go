package admin

import (
	"cmp"
	"maps"
	"slices"

	"gregor/zkclient"
)

// placeReplicas returns replicas for count partitions to follow those that exist.
// Each is led by a broker that leads fewest of the topic, and its replicas cover
// as many racks as they can. Brokers without a rack share one. Ties are broken
// from position start on. The factor must be between 1 and the number of brokers.
func placeReplicas(brokers []zkclient.Broker, existing [][]int32, count, factor, start int) [][]int32 {
	p := placer{ring: alternateRacks(brokers), leads: map[int32]int{}, holds: map[int32]int{}, backs: map[pair]int{}, succeeds: map[pair]int{}}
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
		assignment[i] = p.chooseReplicas(leader, factor)
	}
	return assignment
}

// placer counts one topic's replicas on each broker as they are placed.
type placer struct {
	ring         []zkclient.Broker
	leads, holds map[int32]int
	// backs counts the partitions in which one broker follows another, and succeeds
	// those in which it is next in line.
	backs, succeeds map[pair]int
}

type pair struct{ leader, follower int32 }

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

// chooseReplicas adds followers to the leader at a position in the ring. They vary
// from one of its partitions to the next, so that if it fails many share its load.
func (p placer) chooseReplicas(position, factor int) []int32 {
	leader := p.ring[position]
	replicas := []int32{leader.ID}
	candidates := slices.Concat(p.ring[position+1:], p.ring[:position])
	inRack := map[string]int{leader.Rack: 1}
	for len(replicas) < factor {
		best := slices.MinFunc(candidates, func(a, b zkclient.Broker) int {
			return cmp.Or(
				inRack[a.Rack]-inRack[b.Rack],
				p.holds[a.ID]-p.holds[b.ID],
				p.backs[pair{leader.ID, a.ID}]-p.backs[pair{leader.ID, b.ID}])
		})
		candidates = slices.DeleteFunc(candidates, func(b zkclient.Broker) bool { return b.ID == best.ID })
		replicas = append(replicas, best.ID)
		inRack[best.Rack]++
		p.holds[best.ID]++
		p.backs[pair{leader.ID, best.ID}]++
	}
	if followers := replicas[1:]; len(followers) > 0 {
		slices.SortStableFunc(followers, func(a, b int32) int {
			return p.succeeds[pair{leader.ID, a}] - p.succeeds[pair{leader.ID, b}]
		})
		p.succeeds[pair{leader.ID, followers[0]}]++
	}
	return replicas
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
