//go:build compat && linux

package chaos

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gregor/tests/internal/netns"
	"gregor/tests/internal/probe"
)

var (
	duration  = flag.Duration("duration", 0, "how long to run")
	firstSeed = flag.Uint64("seed", 0, "the first seed, or 0 for a random one")
	binary    = flag.String("gregor", "", "the path of the gregor binary")
	keepIn    = flag.String("logs", "", "the directory in which a failed run leaves its logs")
)

const (
	// insideVariable tells a test that it runs in namespaces of its own.
	insideVariable = "GREGOR_TEST_INSIDE"
	// recovery is how long the cluster has for each stage of starting, settling down and stopping.
	recovery = time.Minute
)

// site is what outlasts a cluster: the network, ZooKeeper, and a place for logs.
type site struct {
	seed     uint64
	logs     string
	network  *network
	ensemble *ensemble
}

// onSite runs the calling test again, in namespaces that take every process and mount with them when it ends.
func onSite(t *testing.T, brokers int, test func(*site)) {
	if *duration == 0 {
		t.Skip(`"make chaos" and "make soak" run these`)
	}
	if os.Getenv(insideVariable) == "" {
		cmd := netns.Command(t.Context(), append(os.Args, "-test.run=^"+t.Name()+"$")...)
		cmd.Env = append(cmd.Env, insideVariable+"=1")
		cmd.Stdout, cmd.Stderr = t.Output(), t.Output()
		probe.Must(t, cmd.Run())
		return
	}
	s := &site{seed: *firstSeed}
	if s.seed == 0 {
		s.seed = 1 + rand.Uint64N(1e9)
	}
	t.Logf("seed %d, for %v", s.seed, *duration)
	s.logs = logDir(t, *keepIn, fmt.Sprint("seed-", s.seed))
	t.Chdir(s.logs) // Java cannot start in a directory that a checkout has replaced meanwhile
	s.network = newNetwork(t, brokers)
	s.ensemble = startEnsemble(t, s.logs)
	test(s)
}

// logDir makes a directory that is kept only if the test fails.
func logDir(t *testing.T, parent, name string) string {
	probe.Must(t, os.MkdirAll(parent, 0o755))
	dir, err := os.MkdirTemp(parent, name+"-") //nolint:usetesting // it may outlast the test
	probe.Must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the logs are in %s", dir)
		} else {
			probe.Must(t, os.RemoveAll(dir))
		}
	})
	return dir
}

func appendTo(dir, name string) (*os.File, error) {
	return os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
}

// command runs a line whose words have no spaces in them.
func command(format string, args ...any) error {
	line := fmt.Sprintf(format, args...)
	words := strings.Fields(line)
	if out, err := exec.Command(words[0], words[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", line, err, out)
	}
	return nil
}

// retry tries until there is no error, and returns the last if patience runs out first.
func retry(patience time.Duration, try func() error) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(200 * time.Millisecond) {
		if err := try(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}
