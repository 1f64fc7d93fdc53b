// Package scripts_test runs the scripts in bin/ as people do over ssh: by
// absolute path, from elsewhere, with an empty environment.
package scripts_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"gregor/tests/internal/probe"
	"gregor/tools/cli/clitest"
	"gregor/zkclient/zktest"
)

const checkout = "../.."

var (
	scratch   string // outlives the tests, for the binary that they share
	buildOnce sync.Once
	binary    []byte
)

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "scripts"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(scratch)
	m.Run()
}

// goEnvironment leads a build to the caches that are warm already.
func goEnvironment(t *testing.T) []string {
	t.Helper()
	names := []string{"GOROOT", "GOCACHE", "GOMODCACHE", "GOPROXY"}
	out, err := exec.Command("go", append([]string{"env"}, names...)...).Output()
	probe.Must(t, err)
	values := strings.Split(string(out), "\n")
	environment := []string{"PATH=" + filepath.Join(values[0], "bin")}
	for i, name := range names {
		environment = append(environment, name+"="+values[i])
	}
	return environment
}

// copySource makes the installation a fresh clone. Reading the sources also
// tells go test's cache that these tests depend on them.
func (in *installation) copySource() {
	in.t.Helper()
	ignored := []string{".git", "build", "data", "logs", "run", "zookeeper-data", "cluster-data"}
	probe.Must(in.t, fs.WalkDir(os.DirFS(checkout), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (slices.Contains(ignored, path) || entry.Name() == "testdata"):
			return fs.SkipDir
		case entry.Type().IsRegular() && !strings.HasSuffix(path, "_test.go"):
			in.copy(path)
		}
		return nil
	}))
}

// builtBinary has the launcher build a copy of the checkout.
func builtBinary(t *testing.T) []byte {
	t.Helper()
	buildOnce.Do(func() {
		fresh := &installation{t: t, home: filepath.Join(scratch, "fresh clone")}
		fresh.copySource()
		build := exec.Command(fresh.path("bin/gregor"), "--help")
		build.Env = goEnvironment(t)
		if out, err := build.CombinedOutput(); err != nil {
			log, _ := os.ReadFile(fresh.path("build/build.log"))
			t.Fatalf("%v: %s%s", err, out, log)
		}
		binary = []byte(fresh.read("build/gregor"))
	})
	if binary == nil {
		t.Fatal("the binary could not be built")
	}
	return binary
}

// installation is a scratch copy, in a path that a careless script would trip on.
type installation struct {
	t    *testing.T
	home string
	dir  string   // the working directory
	env  []string // empty unless a test sets it
}

func installScripts(t *testing.T) *installation {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	probe.Must(t, err)
	in := &installation{t: t, home: filepath.Join(root, "my kafka [1]"), dir: t.TempDir()}
	probe.Must(t, os.CopyFS(in.path("bin"), os.DirFS(filepath.Join(checkout, "bin"))))
	in.copy("conf/server.properties")
	probe.Must(t, os.Symlink("conf", in.path("config")))
	return in
}

func install(t *testing.T) *installation {
	t.Helper()
	in := installScripts(t)
	in.write("build/gregor", string(builtBinary(t)), 0o755)
	t.Cleanup(in.stopServers)
	return in
}

// clone returns a checkout in which nothing has been built.
func clone(t *testing.T) *installation {
	t.Helper()
	in := installScripts(t)
	in.copySource()
	t.Cleanup(in.stopServers)
	return in
}

func (in *installation) stopServers() {
	in.run("kafka-server-stop.sh")
	in.run("zookeeper-server-stop.sh")
}

func (in *installation) path(name string) string { return filepath.Join(in.home, name) }

func (in *installation) read(name string) string {
	in.t.Helper()
	content, err := os.ReadFile(in.path(name))
	probe.Must(in.t, err)
	return string(content)
}

func (in *installation) write(name, content string, mode fs.FileMode) {
	in.t.Helper()
	probe.Must(in.t, os.MkdirAll(filepath.Dir(in.path(name)), 0o755))
	// A child forked meanwhile would hold the file open, and make it too busy to run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	probe.Must(in.t, os.WriteFile(in.path(name), []byte(content), mode))
}

func (in *installation) copy(name string) {
	in.t.Helper()
	info, err := os.Stat(filepath.Join(checkout, name))
	probe.Must(in.t, err)
	content, err := os.ReadFile(filepath.Join(checkout, name))
	probe.Must(in.t, err)
	in.write(name, string(content), info.Mode())
}

// job is a script that is about to run, or running.
type job struct {
	*exec.Cmd
	t        *testing.T
	out, err clitest.Buffer
}

func (in *installation) script(name string, args ...string) *job {
	ctx, cancel := context.WithTimeout(context.Background(), 2*clitest.Patience)
	if !filepath.IsAbs(name) {
		name = in.path("bin/" + name)
	}
	j := &job{Cmd: exec.CommandContext(ctx, name, args...), t: in.t}
	j.Dir, j.Env = in.dir, append([]string{}, in.env...)
	j.Stdout, j.Stderr = &j.out, &j.err
	j.WaitDelay = 10 * time.Second // fails a script that leaves its output open in a daemon
	in.t.Cleanup(cancel)
	return j
}

// make prepares a target of the Makefile in a process group of its own, as a shell would.
func (in *installation) make(args ...string) *job {
	in.t.Helper()
	program, err := exec.LookPath("make")
	if err != nil {
		zktest.Missing(in.t, "make")
	}
	j := in.script(program, args...)
	j.Dir, j.Env = in.home, goEnvironment(in.t)
	j.Env = append(j.Env, j.Env[0]+":/usr/bin:/bin", "HOME="+in.dir, "GOFLAGS=-buildvcs=false")
	j.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	j.Cancel = j.pressCtrlC
	return j
}

func (j *job) pressCtrlC() error { return syscall.Kill(-j.Process.Pid, syscall.SIGINT) }

func (in *installation) run(name string, args ...string) clitest.Result {
	in.t.Helper()
	return in.script(name, args...).start().wait()
}

func (j *job) start() *job {
	j.t.Helper()
	probe.Must(j.t, j.Start())
	return j
}

func (j *job) wait() clitest.Result {
	j.t.Helper()
	if err := j.Wait(); !errors.As(err, new(*exec.ExitError)) {
		probe.Must(j.t, err)
	}
	return clitest.Result{Code: j.ProcessState.ExitCode(), Out: j.out.String(), Err: j.err.String()}
}

// pids reads the installation's pid files.
func (in *installation) pids() []int {
	in.t.Helper()
	files, _ := fs.Glob(os.DirFS(in.home), "run/*.pid")
	var pids []int
	for _, file := range files {
		first, _, _ := strings.Cut(in.read(file), "\n")
		pid, err := strconv.Atoi(first)
		probe.Must(in.t, err)
		pids = append(pids, pid)
	}
	return pids
}

func (in *installation) onlyPid() int {
	in.t.Helper()
	pids := in.pids()
	if len(pids) != 1 {
		in.t.Fatalf("the pid files name %v, want one", pids)
	}
	return pids[0]
}

// broker is the free ports of one broker.
type broker struct {
	in              *installation
	addr, zooKeeper string
}

func (in *installation) newBroker() broker {
	return broker{in, zktest.FreeAddr(in.t), zktest.FreeAddr(in.t)}
}

func (b broker) script(args ...string) *job {
	return b.in.script("kafka-server-start.sh", append([]string{
		"--override", "listeners=PLAINTEXT://" + b.addr,
		"--override", "zookeeper.embedded.listen=" + b.zooKeeper,
	}, args...)...)
}

// environment names the ports where there is no command line to put them on.
func (b broker) environment() []string {
	return []string{"KAFKA_LISTENERS=PLAINTEXT://" + b.addr, "KAFKA_ZOOKEEPER_EMBEDDED_LISTEN=" + b.zooKeeper}
}

func (b broker) daemon(args ...string) clitest.Result {
	b.in.t.Helper()
	return b.script(append([]string{"-daemon"}, args...)...).start().wait()
}

func (b broker) tool(name string, args ...string) *job {
	return b.in.script(name, append([]string{"--bootstrap-server", b.addr}, args...)...)
}

func (b broker) serves() bool {
	return b.tool("kafka-topics.sh", "--list").start().wait().Code == 0
}
