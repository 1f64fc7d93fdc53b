//go:build synctests

package simulation

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"

	"gregor/tests/history"
	"gregor/tests/internal/probe"
)

var (
	seeds       = flag.Uint64("seeds", defaultSeeds, "how many seeds to run")
	firstSeed   = flag.Uint64("first-seed", 1, "the first of them")
	logDir      = flag.String("logs", "", "keep the log of each failed seed in this directory, and print only what failed")
	seedTimeout = flag.Duration("seed-timeout", 2*time.Minute, "end a seed after this much real time, and print its goroutines")
	ownSeed     = flag.Uint64("own-seed", 0, "run this seed in this process, logging to standard output")
)

const (
	defaultSeeds = 16

	// These begin what a seed's process has to tell its parent.
	violationMark = "violation: "
	summaryMark   = "summary: "
)

// TestOwnSeed is what each seed's process runs.
func TestOwnSeed(t *testing.T) {
	if *ownSeed == 0 {
		t.Skip("only for -own-seed")
	}
	synctest.Test(t, func(t *testing.T) {
		summary, err := json.Marshal(simulate(t, newPlan(*ownSeed)))
		probe.Must(t, err)
		fmt.Printf("%s%s\n", summaryMark, summary)
	})
}

// outcome is what became of a seed.
type outcome struct {
	log     []byte
	err     error
	summary history.Summary
	cpu     time.Duration
}

// runSeed gives a seed a process of its own, so that a panic or a hang is that seed's, and one thread, which is cheapest.
func runSeed(ctx context.Context, binary string, seed uint64) (o outcome) {
	child := exec.CommandContext(ctx, binary, "-test.run=^TestOwnSeed$", fmt.Sprint("-test.timeout=", *seedTimeout), fmt.Sprint("-own-seed=", seed))
	child.Env = append(os.Environ(), "GOMAXPROCS=1", "GOGC=400", "GORACE=atexit_sleep_ms=0")
	if o.log, o.err = child.CombinedOutput(); o.err == nil {
		_, summary, _ := bytes.Cut(o.log, []byte(summaryMark))
		o.err, o.cpu = json.NewDecoder(bytes.NewReader(summary)).Decode(&o.summary), child.ProcessState.UserTime()+child.ProcessState.SystemTime()
	}
	return o
}

// verdictLine matches what the test, the runtime and the race detector say of a failure.
var verdictLine = regexp.MustCompile(`(?m)^(\s+\w+\.go:\d+: |panic: |fatal error: |WARNING: DATA RACE).*$`)

func (o outcome) verdict() string {
	return strings.Join(verdictLine.FindAllString(string(o.log), 20), "\n")
}

// eachSeed runs seeds on every core until ctx ends, and passes on their outcomes one at a time.
func eachSeed(ctx context.Context, binary string, first, count uint64, take func(seed uint64, o outcome)) {
	var running errgroup.Group
	running.SetLimit(runtime.GOMAXPROCS(0))
	var mu sync.Mutex
	for seed := first; seed < first+count && ctx.Err() == nil; seed++ {
		running.Go(func() error {
			o := runSeed(ctx, binary, seed)
			mu.Lock()
			defer mu.Unlock()
			if ctx.Err() == nil {
				take(seed, o)
			}
			return nil
		})
	}
	_ = running.Wait()
}

func TestSeeds(t *testing.T) {
	var total history.Summary
	var passed, faults int
	var cpu time.Duration
	eachSeed(t.Context(), os.Args[0], *firstSeed, *seeds, func(seed uint64, o outcome) {
		p := newPlan(seed)
		if o.err == nil {
			t.Logf("seed %d: %v: %v", seed, p, o.summary)
			total, passed, faults, cpu = total.Add(o.summary), passed+1, faults+len(p.faults), cpu+o.cpu
			return
		}
		log := string(o.log)
		if *logDir != "" {
			log = filepath.Join(*logDir, fmt.Sprintf("seed-%d.log", seed))
			if err := os.WriteFile(log, o.log, 0o666); err != nil {
				t.Error(err)
			}
		}
		t.Errorf("seed %d failed (%v): %v\n%s\nTo replay it: make simulate FIRST_SEED=%[1]d SEEDS=1\nIts log: %[5]s", seed, o.err, p, o.verdict(), log)
	})
	t.Logf("%d of %d seeds passed in %v of CPU time, with %d faults: %v", passed, *seeds, cpu.Round(time.Millisecond), faults, total)
}
