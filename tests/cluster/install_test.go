// Package cluster_test runs three brokers as real processes on Apache ZooKeeper,
// through the scripts in bin/, and does them harm under traffic.
package cluster_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	checkout = "../.."
	// patience bounds every wait. Nothing should come near it.
	patience = 45 * time.Second
	// binaryVariable hands the binary down to a test that runs in namespaces of its own.
	binaryVariable = "GREGOR_TEST_BINARY"
)

// scratch outlives the tests, for the binary that they share.
var scratch string

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "cluster"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(scratch)
	m.Run()
}

var binary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv(binaryVariable); path != "" {
		return path, nil
	}
	path := filepath.Join(scratch, "gregor")
	build := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-o", path, "gregor/tools/gregor")
	build.Env = append(build.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, out)
	}
	return path, nil
})

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually calls try until it succeeds.
func eventually(t *testing.T, try func() error) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		if err := try(); err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("after %v: %v", patience, err)
		}
	}
}

// installation is the home of one broker.
type installation string

const (
	settingsFile = "conf/server.properties"
	logFile      = "logs/server.log"
)

// install shows the broker's log if the test fails.
func install(t *testing.T, id int, settings ...string) installation {
	t.Helper()
	path, err := binary()
	must(t, err)
	in := installation(t.TempDir())
	for _, dir := range []string{"build", "conf", "logs"} {
		must(t, os.Mkdir(in.path(dir), 0o755))
	}
	must(t, os.Symlink(path, in.path("build/gregor")))
	// A child forked while this process wrote a script would make it too busy to run.
	must(t, exec.Command("cp", "-R", filepath.Join(checkout, "bin"), in.path("bin")).Run())
	settings = append(settings, fmt.Sprint("broker.id=", id), "log.dirs=data")
	must(t, os.WriteFile(in.path(settingsFile), []byte(strings.Join(settings, "\n")), 0o644))
	t.Cleanup(func() {
		if t.Failed() {
			log, _ := os.ReadFile(in.path(logFile))
			t.Logf("broker %d logged:\n%s", id, log)
		}
	})
	return in
}

func (in installation) path(name string) string { return filepath.Join(string(in), name) }

// logBytes returns a replica's segments, end to end.
func (in installation) logBytes(t *testing.T, partition int) (all []byte) {
	t.Helper()
	dir := in.path(fmt.Sprintf("data/%s-%d", topic, partition))
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".log" {
			segment, err := os.ReadFile(filepath.Join(dir, entry.Name()))
			must(t, err)
			all = append(all, segment...)
		}
	}
	return all
}
