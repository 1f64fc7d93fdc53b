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
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"gregor/tools/cli/clitest"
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

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// goEnvironment leads a build to the caches that are warm already.
func goEnvironment(t *testing.T) []string {
	t.Helper()
	names := []string{"GOROOT", "GOCACHE", "GOMODCACHE", "GOPROXY"}
	out, err := exec.Command("go", append([]string{"env"}, names...)...).Output()
	must(t, err)
	values := strings.Split(string(out), "\n")
	environment := []string{"PATH=" + filepath.Join(values[0], "bin")}
	for i, name := range names {
		environment = append(environment, name+"="+values[i])
	}
	return environment
}

// builtBinary has the launcher build a copy of the checkout. Reading the
// sources also tells go test's cache that these tests depend on them.
func builtBinary(t *testing.T) []byte {
	t.Helper()
	buildOnce.Do(func() {
		clone := &installation{t: t, home: filepath.Join(scratch, "fresh clone")}
		must(t, fs.WalkDir(os.DirFS(checkout), ".", func(path string, entry fs.DirEntry, err error) error {
			switch top, _, _ := strings.Cut(path, "/"); {
			case err != nil:
				return err
			case entry.IsDir() && (top == ".git" || top == "build" || top == "data" || top == "logs" || top == "run" || entry.Name() == "testdata"):
				return fs.SkipDir
			case entry.Type().IsRegular() && !strings.HasSuffix(path, "_test.go"):
				clone.copy(path)
			}
			return nil
		}))
		build := exec.Command(clone.path("bin/gregor"), "--help")
		build.Env = goEnvironment(t)
		if out, err := build.CombinedOutput(); err != nil {
			log, _ := os.ReadFile(clone.path("build/build.log"))
			t.Fatalf("%v: %s%s", err, out, log)
		}
		binary = []byte(clone.read("build/gregor"))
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
	must(t, err)
	in := &installation{t: t, home: filepath.Join(root, "my kafka [1]"), dir: t.TempDir()}
	must(t, os.CopyFS(in.path("bin"), os.DirFS(filepath.Join(checkout, "bin"))))
	in.copy("conf/server.properties")
	must(t, os.Symlink("conf", in.path("config")))
	return in
}

func install(t *testing.T) *installation {
	t.Helper()
	in := installScripts(t)
	in.write("build/gregor", string(builtBinary(t)), 0o755)
	t.Cleanup(func() {
		in.run("kafka-server-stop.sh")
		in.run("zookeeper-server-stop.sh")
	})
	return in
}

func (in *installation) path(name string) string { return filepath.Join(in.home, name) }

func (in *installation) read(name string) string {
	in.t.Helper()
	content, err := os.ReadFile(in.path(name))
	must(in.t, err)
	return string(content)
}

func (in *installation) write(name, content string, mode fs.FileMode) {
	in.t.Helper()
	must(in.t, os.MkdirAll(filepath.Dir(in.path(name)), 0o755))
	// A child forked meanwhile would hold the file open, and make it too busy to run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	must(in.t, os.WriteFile(in.path(name), []byte(content), mode))
}

func (in *installation) copy(name string) {
	in.t.Helper()
	info, err := os.Stat(filepath.Join(checkout, name))
	must(in.t, err)
	content, err := os.ReadFile(filepath.Join(checkout, name))
	must(in.t, err)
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

func (in *installation) run(name string, args ...string) clitest.Result {
	in.t.Helper()
	return in.script(name, args...).start().wait()
}

func (j *job) start() *job {
	j.t.Helper()
	must(j.t, j.Start())
	return j
}

func (j *job) wait() clitest.Result {
	j.t.Helper()
	if err := j.Wait(); !errors.As(err, new(*exec.ExitError)) {
		must(j.t, err)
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
		must(in.t, err)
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
	first := clitest.Listen(in.t)
	defer first.Close()
	return broker{in, first.Addr().String(), clitest.FreeAddr(in.t)}
}

func (b broker) script(args ...string) *job {
	return b.in.script("kafka-server-start.sh", append([]string{
		"--override", "listeners=PLAINTEXT://" + b.addr,
		"--override", "zookeeper.embedded.listen=" + b.zooKeeper,
	}, args...)...)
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
