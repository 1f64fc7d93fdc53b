package balance

import "slices"

// A placement is a flow: from each item, through one node for each of its racks, to
// its brokers, and on to a sink. The cost of an item's rack, and of a broker, is the
// square of the flow through it, which is least when that is even. A flow is the
// cheapest exactly if no cycle of possible changes has a negative cost.

// graph numbers its nodes: the brokers, the sink, and then each item followed by its racks.
type graph struct {
	*solver
	sink, racks int
	// Each weight is more than any cycle can gain by the lesser measures.
	loadWeight, rackWeight int64

	distance []int64
	parent   []int
}

const none = -1

// cancelCycle makes a chain of moves that improves the placement, and reports whether there was one.
func (s *solver) cancelCycle() bool {
	brokers := len(s.rackOf)
	g := graph{solver: s, sink: brokers, racks: slices.Max(s.rackOf) + 1, loadWeight: int64(2*brokers + 1)}
	g.rackWeight = g.loadWeight * int64(2*len(s.items)+3)
	nodes := g.itemNode(len(s.items))
	g.distance, g.parent = make([]int64, nodes), slices.Repeat([]int{none}, nodes)

	// Bellman and Ford's search: distances settle unless there is a negative cycle, which then shows among the parents.
	for g.relaxAll() {
		if start := g.findCycle(); start != none {
			g.apply(start)
			return true
		}
	}
	return false
}

func (g *graph) itemNode(i int) int    { return g.sink + 1 + i*(g.racks+1) }
func (g *graph) itemAt(node int) *item { return g.items[(node-g.sink-1)/(g.racks+1)] }

// relaxAll tries every possible change once, and reports whether any shortened a path.
func (g *graph) relaxAll() (shortened bool) {
	relax := func(from, to int, cost int64) {
		if through := g.distance[from] + cost; through < g.distance[to] {
			g.distance[to], g.parent[to], shortened = through, from, true
		}
	}
	// One more of n costs (n+1)² - n², and one fewer saves n² - (n-1)².
	oneMore := func(n int) int64 { return int64(2*n + 1) }
	oneFewer := func(n int) int64 { return int64(1 - 2*n) }

	for broker := range g.sink {
		relax(broker, g.sink, g.loadWeight*oneMore(g.load(broker)))
	}
	for broker := range g.sink {
		if g.load(broker) > 0 {
			relax(g.sink, broker, g.loadWeight*oneFewer(g.load(broker)))
		}
	}
	for i, it := range g.items {
		node := g.itemNode(i)
		for _, broker := range it.on {
			if g.mayLeave(it, broker) {
				relax(broker, node+1+g.rackOf[broker], -int64(it.copies(broker)))
			}
		}
		for _, broker := range it.on {
			rack := g.rackOf[broker]
			relax(node+1+rack, node, g.rackWeight*oneFewer(g.inRack(it, rack)))
		}
		for rack := range g.racks {
			relax(node, node+1+rack, g.rackWeight*oneMore(g.inRack(it, rack)))
		}
		for _, broker := range it.choices {
			if !it.isOn(broker) {
				relax(node+1+g.rackOf[broker], broker, int64(it.copies(broker)))
			}
		}
	}
	return shortened
}

// findCycle returns a node on a cycle of parents, or none. Every cycle has a broker.
func (g *graph) findCycle() int {
	reachedFrom := map[int]int{}
	for broker := range g.sink {
		for node := broker; node != none; node = g.parent[node] {
			if from, reached := reachedFrom[node]; reached && from == broker {
				return node
			} else if reached {
				break
			}
			reachedFrom[node] = broker
		}
	}
	return none
}

func (g *graph) apply(start int) {
	for to, from := start, g.parent[start]; ; to, from = from, g.parent[from] {
		switch {
		case from < g.sink && to > g.sink:
			g.take(g.itemAt(to), from)
		case from > g.sink && to < g.sink:
			g.put(g.itemAt(from), to)
		}
		if from == start {
			return
		}
	}
}
