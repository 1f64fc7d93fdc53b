//go:build compat && linux

package chaos

import (
	"fmt"
	"sync"
	"syscall"
	"testing"
	"time"

	"gregor/tests/history"
	"gregor/tests/internal/probe"
)

// chaosBrokers is one more than a partition has replicas, so that a reassignment has somewhere to go.
const chaosBrokers = 4

// tally is what the rounds add up to.
type tally struct {
	rounds, mended int
	faults         map[string]int // by kind
	work           history.Summary
	slowest        time.Duration
}

func TestChaos(t *testing.T) {
	onSite(t, chaosBrokers, func(s *site) {
		total, began := &tally{faults: map[string]int{}}, time.Now()
		for seed := s.seed; !t.Failed() && time.Since(began) < *duration; seed++ {
			if !t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) { s.round(t, seed, total) }) {
				t.Logf("this runs the round again: make chaos SEED=%d DURATION=1s", seed)
			}
		}
		t.Logf("%d rounds from seed %d in %v: %v", total.rounds, s.seed, time.Since(began).Round(time.Second), describe(total.work))
		t.Logf("the slowest round settled in %v; %d partitions needed an operator after a wiped disk", total.slowest, total.mended)
		failed := t.Failed()
		for _, k := range kinds {
			if t.Logf("%4d  %s", total.faults[k.name], k.name); total.faults[k.name] == 0 && !failed {
				t.Errorf("there never was a %s", k.name)
			}
		}
	})
}

// round puts a new cluster through one fault of each kind.
func (s *site) round(t *testing.T, seed uint64, total *tally) {
	c := s.startCluster(t, fmt.Sprint("round-", seed), *binary, func() string { return smallDisk(t) }, nil)
	workloads := c.startWorkloads(seed)
	faults := c.schedule(seed, workloads)
	happened := make([]bool, len(faults))
	var running sync.WaitGroup
	for i, f := range faults {
		running.Go(func() { happened[i] = f.run() })
	}
	running.Wait()
	c.journal.Print("all faults are over")

	healed, settled := time.Now(), make(chan struct{})
	for i, f := range faults {
		if happened[i] {
			total.faults[f.name]++
		}
		if f.name == wipedDisk {
			running.Go(func() { total.mended += f.mend(settled) })
		}
	}
	h := workloads.Settle(t.Context())
	took := time.Since(healed).Round(100 * time.Millisecond)
	close(settled)
	running.Wait()

	work := c.judge(h)
	total.rounds, total.work, total.slowest = total.rounds+1, total.work.Add(work), max(total.slowest, took)
	t.Logf("settled in %v: %v", took, describe(work))
}

func smallDisk(t *testing.T) string {
	dir := t.TempDir()
	probe.Must(t, syscall.Mount("none", dir, "tmpfs", 0, "size=64m"))
	t.Cleanup(func() { probe.Must(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return dir
}
