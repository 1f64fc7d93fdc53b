package balance

import (
	"cmp"
	"slices"
)

// An item is to be on a number of different brokers, which go by their positions.
type item struct {
	topic, want int
	// It may be on any of choices, was on home, leader first, and is now on on.
	choices, home, on []int
}

func (it *item) isOn(broker int) bool { return slices.Contains(it.on, broker) }

// copies is 1 if the item's being on a broker is a move, and otherwise 0.
func (it *item) copies(broker int) int {
	if slices.Contains(it.home, broker) {
		return 0
	}
	return 1
}

// solver places items. Greedy steps do nearly all of the work, quickly and with an eye
// to each topic's spread. Then cancelCycle finds what they missed, so that the result is the best.
type solver struct {
	items  []*item
	rackOf []int
	// pinned keeps items on the brokers that they were on.
	pinned bool

	held    [][]*item // by broker
	ofTopic [][]int   // how many of them each topic has, by broker
}

func solve(items []*item, rackOf []int, topics int, pinned bool) {
	s := &solver{items: items, rackOf: rackOf, pinned: pinned, held: make([][]*item, len(rackOf)), ofTopic: make([][]int, len(rackOf))}
	for broker := range rackOf {
		s.ofTopic[broker] = make([]int, topics)
	}
	for _, it := range items {
		for _, broker := range it.home {
			s.put(it, broker)
		}
	}
	for _, it := range items {
		s.spread(it)
	}
	s.level()
	for s.cancelCycle() {
	}
}

func (s *solver) load(broker int) int { return len(s.held[broker]) }

func (s *solver) put(it *item, broker int) {
	it.on, s.held[broker] = append(it.on, broker), append(s.held[broker], it)
	s.ofTopic[broker][it.topic]++
}

func (s *solver) take(it *item, broker int) {
	it.on, s.held[broker] = without(it.on, broker), without(s.held[broker], it)
	s.ofTopic[broker][it.topic]--
}

func without[T comparable](list []T, member T) []T {
	i := slices.Index(list, member)
	return slices.Delete(list, i, i+1)
}

func (s *solver) mayLeave(it *item, broker int) bool { return !s.pinned || it.copies(broker) > 0 }

// inRack counts the item's brokers in a rack.
func (s *solver) inRack(it *item, rack int) (count int) {
	for _, broker := range it.on {
		if s.rackOf[broker] == rack {
			count++
		}
	}
	return count
}

// spread gives an item the brokers that it lacks, and takes it out of racks in which it is crowded.
func (s *solver) spread(it *item) {
	crowding := func(broker int) int { return s.inRack(it, s.rackOf[broker]) }
	byFullness := func(a, b int) int {
		return cmp.Or(crowding(a)-crowding(b), s.load(a)-s.load(b), s.ofTopic[a][it.topic]-s.ofTopic[b][it.topic])
	}
	for {
		vacant := slices.DeleteFunc(slices.Clone(it.choices), it.isOn)
		if len(vacant) == 0 {
			return
		}
		to := slices.MinFunc(vacant, byFullness)
		if len(it.on) == it.want {
			from := slices.MaxFunc(it.on, byFullness)
			if crowding(from)-crowding(to) < 2 || !s.mayLeave(it, from) {
				return
			}
			s.take(it, from)
		}
		s.put(it, to)
	}
}

// level moves items from fuller brokers to emptier ones until no single move helps.
func (s *solver) level() {
	order := make([]int, len(s.held))
	for broker := range order {
		order[broker] = broker
	}
	// A pair with nothing to move is not searched again. If that changes, cancelCycle notices.
	barren := map[[2]int]bool{}
	moveOne := func() bool {
		slices.SortStableFunc(order, func(a, b int) int { return s.load(a) - s.load(b) })
		for _, from := range slices.Backward(order) {
			for _, to := range order {
				if s.load(from)-s.load(to) < 2 {
					break
				}
				if pair := [2]int{from, to}; !barren[pair] {
					if it := s.cheapest(from, to); it != nil {
						s.take(it, from)
						s.put(it, to)
						return true
					}
					barren[pair] = true
				}
			}
		}
		return false
	}
	for moveOne() {
	}
}

// cheapest returns the best item to move between two brokers, or nil if none can go. It
// prefers one that has moved already, then the topic that is most uneven between them, then a follower.
func (s *solver) cheapest(from, to int) (best *item) {
	var least [3]int
	for _, it := range s.held[from] {
		if it.isOn(to) || !s.mayLeave(it, from) {
			continue
		}
		cost := [3]int{it.copies(to) - it.copies(from), s.ofTopic[to][it.topic] - s.ofTopic[from][it.topic], -slices.Index(it.home, from)}
		if best != nil && slices.Compare(cost[:], least[:]) >= 0 {
			continue
		}
		crowds := s.rackOf[from] != s.rackOf[to] && s.inRack(it, s.rackOf[to]) >= s.inRack(it, s.rackOf[from])
		if !crowds && slices.Contains(it.choices, to) {
			best, least = it, cost
		}
	}
	return best
}
