//go:build compat && linux

package chaos

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/pprof"
	"slices"
	"strings"
	"testing"
	"time"

	"gregor/tools/cli"
	"gregor/tools/server"
)

const (
	samplePeriod = 2 * time.Second
	// profileName is the file in a broker's home that has its goroutines.
	profileName = "goroutines.txt"
)

// TestMain lets the test binary stand in for gregor: it runs the same command, and also shows its goroutines.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "server-start" {
		go publishGoroutines(filepath.Join(os.Getenv("GREGOR_HOME"), profileName))
		os.Exit(cli.Main(server.StartCommand()))
	}
	m.Run()
}

func publishGoroutines(path string) {
	for ; ; time.Sleep(samplePeriod) {
		var profile bytes.Buffer
		if err := errors.Join(pprof.Lookup("goroutine").WriteTo(&profile, 1), os.WriteFile(path+".new", profile.Bytes(), 0o600), os.Rename(path+".new", path)); err != nil {
			panic(err)
		}
	}
}

// gauge is something of which a broker must not hold ever more.
type gauge struct {
	name string
	read func(*machine) (int, error)
	// A rise is noise up to slack, or up to this share of the first level if that is more.
	slack int
	share float64
}

var gauges = []gauge{
	{name: "resident KiB", share: 0.1, read: func(m *machine) (int, error) { return numberAfter("VmRSS:", m.procPath("status")) }},
	{name: "goroutines", slack: 10, read: func(m *machine) (int, error) { return numberAfter("total", filepath.Join(m.home, profileName)) }},
	{name: "open files", slack: 10, read: func(m *machine) (int, error) {
		files, err := os.ReadDir(m.procPath("fd"))
		return len(files), err
	}},
}

func (m *machine) procPath(name string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return fmt.Sprintf("/proc/%d/%s", m.process.Process.Pid, name)
}

// keepHoldings puts the broker's goroutines and open files among the logs.
func (m *machine) keepHoldings() error {
	text, err := os.ReadFile(filepath.Join(m.home, profileName))
	if err != nil {
		return err
	}
	links, err := filepath.Glob(m.procPath("fd/*"))
	for _, link := range links {
		if target, err := os.Readlink(link); err == nil { // or it has been closed since
			text = fmt.Appendln(text, target)
		}
	}
	return errors.Join(err, os.WriteFile(filepath.Join(m.cluster.logs, m.String()+"-holdings.txt"), text, 0o600))
}

func numberAfter(label, path string) (number int, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(text), label)
	if _, err := fmt.Sscan(rest, &number); err != nil {
		return 0, fmt.Errorf("%s has no number after %q: %w", path, label, err)
	}
	return number, nil
}

// trend returns the median of each third of the samples, which a burst does not move, and whether the last is too far above the first.
func (g gauge) trend(samples []int) (levels [3]int, rises bool) {
	for i := range levels {
		third := slices.Sorted(slices.Values(samples[i*len(samples)/3 : (i+1)*len(samples)/3]))
		levels[i] = third[len(third)/2]
	}
	return levels, levels[2]-levels[0] > max(g.slack, int(g.share*float64(levels[0])))
}

func TestATrendIsToldFromNoise(t *testing.T) {
	for name, c := range map[string]struct {
		sample func(i int) int
		rises  bool
	}{
		"flat":         {func(int) int { return 200 }, false},
		"sawtooth":     {func(i int) int { return 200 + 5*(i%30) }, false},
		"a late burst": {func(i int) int { return 200 + 500*(i/430) }, false},
		"falling":      {func(i int) int { return 700 - i }, false},
		"a slow leak":  {func(i int) int { return 200 + i/10 + i%7 }, true},
		"a late step":  {func(i int) int { return 200 + 50*(i/350) }, true},
	} {
		samples := make([]int, 450)
		for i := range samples {
			samples[i] = c.sample(i)
		}
		for _, g := range gauges {
			if levels, rises := g.trend(samples); rises != c.rises {
				t.Errorf("%s, as %s: levels %v are taken for a rise: %v", name, g.name, levels, rises)
			}
		}
	}
}
