//go:build synctests

package simulation

import (
	"context"
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gregor/tests/history"
	"gregor/tests/internal/probe"
)

var mutantSeeds = flag.Uint64("mutant-seeds", 0, "build each mutant, and give the checker this many seeds to catch it in")

// mutant is the broker with one safeguard taken out.
type mutant struct {
	name           string
	file, from, to string
	caughtAs       history.Kind
}

var mutants = []mutant{
	{
		name: "sync", file: "storage/sync.go", caughtAs: history.Lost,
		from: "if err := active.log.sync(); err != nil {",
		to:   "if err := error(nil); err != nil {",
	},
	{
		name: "epoch truncation", file: "broker/replica/followers.go", caughtAs: history.Diverged,
		from: "at.LastEpoch >= 0 && (own.Epoch < at.LastEpoch || own.End < at.End)",
		to:   "false",
	},
	{
		name: "controller fencing", file: "zkclient/election.go", caughtAs: history.Usurped,
		from: "checkOp(controllerEpochPath, t.epochVersion)",
		to:   "checkOp(controllerEpochPath, anyVersion)",
	},
	{
		name: "duplicate check", file: "storage/append.go", caughtAs: history.Duplicated,
		from: "original, a.Err = l.producers.check(&first, a.FollowsRefusal)",
		to:   "a.Err = l.producers.byID[first.ProducerID].checkEpoch(&first)",
	},
	{
		name: "aborted list", file: "storage/read.go", caughtAs: history.DirtyRead,
		from: "result.Aborted = v.abortedBetween(r.Offset, offsetBound)",
		to:   "_ = offsetBound",
	},
	{
		name: "wait for a commit", file: "broker/coordinator/journal.go", caughtAs: history.StaleOffset,
		from: "j.leader.AwaitCommit(ctx, end)",
		to:   "nil",
	},
}

// overlay writes the changed file to dir, and returns the argument that has go build use it.
func (m mutant) overlay(t *testing.T, dir string) string {
	original, err := filepath.Abs(filepath.Join("..", "..", m.file))
	probe.Must(t, err)
	source, err := os.ReadFile(original)
	probe.Must(t, err)
	if n := strings.Count(string(source), m.from); n != 1 {
		t.Fatalf("%s has %q %d times, so the mutant must be brought up to date", m.file, m.from, n)
	}
	changed, list := filepath.Join(dir, "changed.go"), filepath.Join(dir, "overlay.json")
	probe.Must(t, os.WriteFile(changed, []byte(strings.Replace(string(source), m.from, m.to, 1)), 0o666))
	replacements, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{original: changed}})
	probe.Must(t, err)
	probe.Must(t, os.WriteFile(list, replacements, 0o666))
	return "-overlay=" + list
}

// TestMutants shows that the simulation can fail. Without -mutant-seeds it only checks that each change still applies.
func TestMutants(t *testing.T) {
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			dir := t.TempDir()
			overlay, binary := m.overlay(t, dir), filepath.Join(dir, "mutant.test")
			if *mutantSeeds == 0 {
				return
			}
			if said, err := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-tags=synctests", overlay, "-o", binary).CombinedOutput(); err != nil {
				t.Fatalf("%v: %s", err, said)
			}
			wanted := regexp.MustCompile(violationMark + string(m.caughtAs) + ": .*")
			search, caught := context.WithCancel(t.Context())
			defer caught()
			eachSeed(search, binary, *firstSeed, *mutantSeeds, func(seed uint64, o outcome) {
				if violation := wanted.Find(o.log); violation != nil {
					t.Logf("seed %d: %s", seed, violation)
					caught()
				}
			})
			if search.Err() == nil {
				t.Errorf("none of %d seeds had a violation of the kind %q", *mutantSeeds, m.caughtAs)
			}
		})
	}
}
