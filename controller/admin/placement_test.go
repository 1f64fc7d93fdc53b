package admin

import (
	"flag"
	"maps"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"gregor/zkclient"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil { // the command line may still choose another
		panic(err)
	}
	os.Exit(m.Run())
}

func spread(counts map[int32]int, brokers []zkclient.Broker) int {
	var all []int
	for _, broker := range brokers {
		all = append(all, counts[broker.ID])
	}
	return slices.Max(all) - slices.Min(all)
}

func TestPlacementIsEvenAndCoversRacks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var brokers []zkclient.Broker
		rackOf, racks := map[int32]string{}, map[string]bool{}
		for i, rack := range rapid.SliceOfN(rapid.SampledFrom([]string{"", "a", "b", "c"}), 1, 12).Draw(t, "racks") {
			id := int32(10 * i)
			brokers = append(brokers, zkclient.Broker{ID: id, Rack: rack})
			rackOf[id], racks[rack] = rack, true
		}
		factor := rapid.IntRange(1, len(brokers)).Draw(t, "factor")

		var assignment [][]int32
		leads := map[int32]int{}
		for _, count := range rapid.SliceOfN(rapid.IntRange(1, 40), 1, 4).Draw(t, "growth") {
			added := placeReplicas(brokers, assignment, count, factor, rapid.IntRange(0, len(brokers)-1).Draw(t, "start"))
			if len(added) != count {
				t.Fatalf("placed %d partitions", len(added))
			}
			for _, replicas := range added {
				covered := map[string]bool{}
				for _, id := range replicas {
					covered[rackOf[id]] = true
				}
				if len(replicas) != factor || zkclient.CheckReplicas(replicas) != nil || len(covered) != min(factor, len(racks)) {
					t.Fatalf("replicas %v cover racks %v", replicas, covered)
				}
				leads[replicas[0]]++
			}
			if assignment = append(assignment, added...); spread(leads, brokers) > 1 {
				t.Fatalf("leaders are uneven: %v", leads)
			}
		}
	})
}

func numbered(count int) []zkclient.Broker {
	brokers := make([]zkclient.Broker, count)
	for i := range brokers {
		brokers[i].ID = int32(i)
	}
	return brokers
}

func TestPlacementEvensOutReplicas(t *testing.T) {
	for size := 1; size <= 8; size++ {
		for factor := 1; factor <= size; factor++ {
			for count := 1; count <= 30; count++ {
				holds := map[int32]int{}
				for _, id := range slices.Concat(placeReplicas(numbered(size), nil, count, factor, 0)...) {
					holds[id]++
				}
				if spread(holds, numbered(size)) > 2 {
					t.Errorf("%d partitions of %d replicas: %v", count, factor, holds)
				}
			}
		}
	}
}

func TestFailedBrokersPartitionsMoveToAllOthers(t *testing.T) {
	for _, test := range []struct{ size, factor int }{{3, 2}, {3, 3}, {5, 2}, {5, 3}} {
		heirs := map[int32]map[int32]bool{}
		for _, replicas := range placeReplicas(numbered(test.size), nil, 120, test.factor, 0) {
			if heirs[replicas[0]] == nil {
				heirs[replicas[0]] = map[int32]bool{}
			}
			heirs[replicas[0]][replicas[1]] = true
		}
		for leader, next := range heirs {
			if len(next) != test.size-1 {
				t.Errorf("%+v: broker %d is succeeded only by %v", test, leader, slices.Sorted(maps.Keys(next)))
			}
		}
	}
}

func TestAddedPartitionsGoToANewBroker(t *testing.T) {
	added := placeReplicas(numbered(3), [][]int32{{0}, {1}, {0}, {1}}, 2, 1, 0)
	if got := slices.Concat(added...); !slices.Equal(got, []int32{2, 2}) {
		t.Errorf("placed on %v", got)
	}
}
