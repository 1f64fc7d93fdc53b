package balance

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

// cluster has brokers from 0, and replicas also on up to gone brokers after them.
type cluster struct {
	brokers    []Broker
	partitions []Partition
}

func randomCluster(r *rand.Rand, brokers, gone, partitions, racks int) cluster {
	var c cluster
	for id := range brokers {
		c.brokers = append(c.brokers, Broker{int32(id), fmt.Sprint(r.IntN(racks))})
	}
	// Some brokers are new, and hold nothing.
	used := r.Perm(brokers + gone)[:1+r.IntN(brokers+gone)]
	for range partitions {
		p := Partition{Topic: fmt.Sprint(r.IntN(1 + partitions/10))}
		for _, i := range r.Perm(len(used))[:1+r.IntN(min(len(used), 3))] {
			p.Replicas = append(p.Replicas, int32(used[i]))
		}
		c.partitions = append(c.partitions, p)
	}
	return c
}

// score is what a plan is judged by, most important first: crowding in racks, unevenness, and moves.
type score [3]int

func (c cluster) score(before, after [][]int32, byRack bool) (s score) {
	load := map[int32]int{}
	for i, replicas := range after {
		inRack := map[string]int{}
		for _, id := range replicas {
			if byRack {
				s[0] += 2*inRack[c.brokers[id].Rack] + 1
			}
			s[1] += 2*load[id] + 1
			inRack[c.brokers[id].Rack]++
			load[id]++
			if !slices.Contains(before[i], id) {
				s[2]++
			}
		}
	}
	return s
}

// bestScore tries every way to give each partition one of its options.
func (c cluster) bestScore(before [][]int32, options [][][]int32, chosen [][]int32, byRack bool) score {
	if len(chosen) == len(options) {
		return c.score(before, chosen, byRack)
	}
	var scores []score
	for _, option := range options[len(chosen)] {
		scores = append(scores, c.bestScore(before, options, append(chosen, option), byRack))
	}
	return slices.MinFunc(scores, func(a, b score) int { return slices.Compare(a[:], b[:]) })
}

// subsets returns those of a size that, if pinned, have whatever of old is in the set.
func subsets(set, old []int32, size int, pinned bool) (found [][]int32) {
	for mask := range 1 << len(set) {
		var subset []int32
		for i, id := range set {
			if mask&(1<<i) != 0 {
				subset = append(subset, id)
			}
		}
		drops := slices.ContainsFunc(old, func(id int32) bool { return slices.Contains(set, id) && !slices.Contains(subset, id) })
		if len(subset) == size && (!pinned || !drops) {
			found = append(found, subset)
		}
	}
	return found
}

func TestNoPlanIsBetter(t *testing.T) {
	for seed := range uint64(1500) {
		r := rand.New(rand.NewPCG(seed, 0))
		c, pinned := randomCluster(r, 1+r.IntN(5), r.IntN(2), r.IntN(5), 1+r.IntN(3)), seed%3 == 0
		planned := plan(c.brokers, c.partitions, pinned)

		var ids []int32
		for _, broker := range c.brokers {
			ids = append(ids, broker.ID)
		}
		var old, oldLeaders, leaders [][]int32
		var options, leaderOptions [][][]int32
		for i, p := range c.partitions {
			old, oldLeaders, leaders = append(old, p.Replicas), append(oldLeaders, p.Replicas[:1]), append(leaders, planned[i][:1])
			options = append(options, subsets(ids, p.Replicas, min(len(p.Replicas), len(ids)), pinned))
			leaderOptions = append(leaderOptions, subsets(planned[i], p.Replicas[:1], 1, pinned))
			if sorted := slices.Sorted(slices.Values(planned[i])); !slices.ContainsFunc(options[i], func(o []int32) bool { return slices.Equal(o, sorted) }) {
				t.Fatalf("seed %d: %v cannot become %v", seed, p.Replicas, planned[i])
			}
		}
		if got, want := c.score(old, planned, true), c.bestScore(old, options, nil, true); got != want {
			t.Fatalf("seed %d: %+v became %v, whose replicas score %v, not %v", seed, c, planned, got, want)
		}
		if got, want := c.score(oldLeaders, leaders, false), c.bestScore(oldLeaders, leaderOptions, nil, false); got != want {
			t.Fatalf("seed %d: %+v became %v, whose leaders score %v, not %v", seed, c, planned, got, want)
		}
	}
}

func TestLargerClustersEndEvenAndStaySo(t *testing.T) {
	for seed := range uint64(100) {
		r := rand.New(rand.NewPCG(seed, 1))
		racks := 1 + r.IntN(4)
		c := randomCluster(r, 3+r.IntN(10), r.IntN(3), 50+r.IntN(200), racks)
		inUse, load := map[string]bool{}, map[int32]int{}
		for _, broker := range c.brokers {
			inUse[broker.Rack], load[broker.ID] = true, 0
		}
		for i, replicas := range Even(c.brokers, c.partitions) {
			covered := map[string]bool{}
			for _, id := range replicas {
				covered[c.brokers[id].Rack] = true
				load[id]++
			}
			if len(replicas) != len(c.partitions[i].Replicas) || len(covered) != min(len(replicas), len(inUse)) {
				t.Fatalf("seed %d: %v became %v, on %v", seed, c.partitions[i].Replicas, replicas, c.brokers)
			}
			c.partitions[i].Replicas = replicas
		}
		if loads := slices.Sorted(maps.Values(load)); racks == 1 && loads[len(loads)-1]-loads[0] > 1 {
			t.Fatalf("seed %d: the brokers hold %v", seed, loads)
		}
		for i, replicas := range Even(c.brokers, c.partitions) {
			if !slices.Equal(replicas, c.partitions[i].Replicas) {
				t.Fatalf("seed %d: a second plan changes %v to %v", seed, c.partitions[i].Replicas, replicas)
			}
		}
	}
}

func TestANewBrokerTakesItsShareOfEveryTopic(t *testing.T) {
	var partitions []Partition
	for i := range int32(36) {
		partitions = append(partitions, Partition{Topic: fmt.Sprint(i / 12), Replicas: []int32{i % 3, (i + 1) % 3}})
	}
	holds, leads := map[string]int{}, 0
	for i, replicas := range Even([]Broker{{ID: 0}, {ID: 1}, {ID: 2}, {ID: 3}}, partitions) {
		if slices.Contains(replicas, 3) {
			holds[partitions[i].Topic]++
		}
		if replicas[0] == 3 {
			leads++
		}
	}
	if want := map[string]int{"0": 6, "1": 6, "2": 6}; !maps.Equal(holds, want) || leads != 9 {
		t.Errorf("it holds %v and leads %d; want %v and 9", holds, leads, want)
	}
}

func BenchmarkEven(b *testing.B) {
	for _, racks := range []int{1, 3} {
		c := randomCluster(rand.New(rand.NewPCG(1, 2)), 30, 1, 20_000, racks)
		b.Run(fmt.Sprint(racks, " racks"), func(b *testing.B) {
			for b.Loop() {
				Even(c.brokers, c.partitions)
			}
		})
	}
}
