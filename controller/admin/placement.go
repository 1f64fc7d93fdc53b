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
	p := newPlacer(brokers, existing)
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

// Widen returns each partition's replicas with as many more as bring it up to the
// default factor, or as there are brokers. They are placed like a new topic's.
func Widen(brokers []zkclient.Broker, existing [][]int32) [][]int32 {
	p := newPlacer(brokers, existing)
	widened := make([][]int32, len(existing))
	for i, replicas := range existing {
		widened[i] = p.addFollowers(slices.Clone(replicas), p.ring, preferredReplicationFactor)
	}
	return widened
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

func newPlacer(brokers []zkclient.Broker, existing [][]int32) placer {
	p := placer{ring: alternateRacks(brokers), leads: map[int32]int{}, holds: map[int32]int{}, backs: map[pair]int{}, succeeds: map[pair]int{}}
	for _, replicas := range existing {
		p.leads[replicas[0]]++
		for _, id := range replicas {
			p.holds[id]++
		}
	}
	return p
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

// chooseReplicas adds followers to the leader at a position in the ring. They vary
// from one of its partitions to the next, so that if it fails many share its load.
func (p placer) chooseReplicas(position, factor int) []int32 {
	leader := p.ring[position]
	replicas := p.addFollowers([]int32{leader.ID}, slices.Concat(p.ring[position:], p.ring[:position]), factor)
	if followers := replicas[1:]; len(followers) > 0 {
		slices.SortStableFunc(followers, func(a, b int32) int {
			return p.succeeds[pair{leader.ID, a}] - p.succeeds[pair{leader.ID, b}]
		})
		p.succeeds[pair{leader.ID, followers[0]}]++
	}
	return replicas
}

// addFollowers extends replicas towards the factor. Ties go to the earlier broker.
func (p placer) addFollowers(replicas []int32, brokers []zkclient.Broker, factor int) []int32 {
	var candidates []zkclient.Broker
	inRack, leader := map[string]int{}, replicas[0]
	for _, broker := range brokers {
		if slices.Contains(replicas, broker.ID) {
			inRack[broker.Rack]++
		} else {
			candidates = append(candidates, broker)
		}
	}
	for len(replicas) < factor && len(candidates) > 0 {
		best := slices.MinFunc(candidates, func(a, b zkclient.Broker) int {
			return cmp.Or(
				inRack[a.Rack]-inRack[b.Rack],
				p.holds[a.ID]-p.holds[b.ID],
				p.backs[pair{leader, a.ID}]-p.backs[pair{leader, b.ID}])
		})
		candidates = slices.DeleteFunc(candidates, func(b zkclient.Broker) bool { return b.ID == best.ID })
		replicas = append(replicas, best.ID)
		inRack[best.Rack]++
		p.holds[best.ID]++
		p.backs[pair{leader, best.ID}]++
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
