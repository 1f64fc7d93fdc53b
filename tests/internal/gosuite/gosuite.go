// Package gosuite runs the tests that other Go modules ship, unchanged.
package gosuite

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"
)

// Suite is one run of go test.
type Suite struct {
	// Dir is where it runs. It defaults to the calling test's directory.
	Dir       string
	Args, Env []string
	// Skips are the only cases that may skip, as patterns for path.Match. Each must match one that does.
	Skips []string
}

// Franz returns franz-go's kgo suite, for three brokers that delete topics.
func Franz(brokers []string, records int, flags ...string) Suite {
	return Suite{
		Args: append(flags, "github.com/twmb/franz-go/pkg/kgo"),
		Env:  []string{"KGO_SEEDS=" + strings.Join(brokers, ","), "KGO_TEST_RF=3", fmt.Sprint("KGO_TEST_RECORDS=", records), "KGO_LOG_LEVEL=none"},
		// These need the group protocol of Kafka 4.0.
		Skips: []string{"TestGroupETL/*/848", "TestGroupETL/sticky/848/static", "TestTxnEtl/*/848", "TestTxnEtl/sticky/848/static"},
	}
}

// Run returns the tests that passed, without their subtests. It fails t if there are none, or if any
// case fails or skips against the list. It may be called from any goroutine.
func (s Suite) Run(t *testing.T) []string {
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"test", "-json", "-count=1"}, s.Args...)...)
	cmd.Dir, cmd.Stderr = s.Dir, t.Output()
	cmd.Env = append(cmd.Environ(), s.Env...)
	events, err := cmd.Output()
	r, malformed := parse(events)
	if malformed != nil {
		t.Errorf("reading what go test printed: %v", malformed)
	}
	if err != nil {
		t.Errorf("go test: %v\n%s", err, r.printed[""])
	}
	for _, complaint := range r.complaints(s.Skips) {
		t.Error(complaint)
	}
	passed, skipped := r.with(pass), r.with(skip)
	t.Logf("passed %d tests and %d subtests, skipped %d and %d",
		len(topLevel(passed)), len(passed)-len(topLevel(passed)), len(topLevel(skipped)), len(skipped)-len(topLevel(skipped)))
	return topLevel(passed)
}

// The actions of go test -json that change the state of a case.
const (
	run  = "run"
	pass = "pass"
	skip = "skip"
	fail = "fail"
)

// report has the state and output of each case. Output that belongs to none is under "".
type report struct {
	states  map[string]string
	printed map[string][]byte
}

func parse(events []byte) (report, error) {
	r := report{states: map[string]string{}, printed: map[string][]byte{}}
	for line := range bytes.Lines(events) {
		var event struct{ Action, Test, Output string }
		if err := json.Unmarshal(line, &event); err != nil {
			return r, err
		}
		r.printed[event.Test] = append(r.printed[event.Test], event.Output...)
		if event.Test != "" && slices.Contains([]string{run, pass, skip, fail}, event.Action) {
			r.states[event.Test] = event.Action
		}
	}
	return r, nil
}

func (r report) with(state string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.states)), func(name string) bool { return r.states[name] != state })
}

func (r report) complaints(skips []string) (complaints []string) {
	complain := func(what string, names []string) {
		for _, name := range names {
			complaints = append(complaints, fmt.Sprintf("%s %s\n%s", name, what, r.printed[name]))
		}
	}
	if len(r.with(pass)) == 0 {
		complaints = append(complaints, "no test passed")
	}
	complain("failed", r.with(fail))
	complain("did not end", r.with(run))
	unlisted := r.with(skip)
	for _, pattern := range skips {
		before := len(unlisted)
		unlisted = slices.DeleteFunc(unlisted, func(name string) bool {
			matches, _ := path.Match(pattern, name) // a bad pattern matches nothing, which is reported
			return matches
		})
		if len(unlisted) == before {
			complaints = append(complaints, pattern+" is listed, but no such case skipped")
		}
	}
	complain("skipped, and is not listed", unlisted)
	return complaints
}

func topLevel(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return strings.Contains(name, "/") })
}
