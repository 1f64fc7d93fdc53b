// Package limits_test puts a broker through what careless and hostile clients do, and checks that others do not notice.
package limits_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"gregor/tests/internal/probe"
)

const (
	megabyte  = 1_000_000
	memoryCap = 512 * megabyte
)

// scratch outlives the tests, for the binary that they share.
var scratch string

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "limits"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(scratch)
	m.Run()
}

// goCommand builds as the Makefile does, so that it shares the build cache.
func goCommand(verb string, args ...string) *exec.Cmd {
	command := exec.Command("go", append([]string{verb, "-race=false", "-trimpath", "-buildvcs=false"}, args...)...)
	command.Env = append(command.Environ(), "CGO_ENABLED=0")
	return command
}

// gregor is built without the race detector, which would multiply its memory.
var gregor = sync.OnceValues(func() (string, error) {
	path := filepath.Join(scratch, "gregor")
	if out, err := goCommand("build", "-o", path, "gregor/tools/gregor").CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, out)
	}
	return path, nil
})

// ranWithoutRace runs the test again without the race detector, if that is on. It has
// nothing to find in clients of another process, and makes them ten times slower.
func ranWithoutRace(t *testing.T) bool {
	if info, ok := debug.ReadBuildInfo(); !ok || !slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return false
	}
	out, err := goCommand("test", "-count=1", "-vet=off", "-v", "-run=^"+t.Name()+"$", ".").CombinedOutput()
	if t.Logf("%s", out); err != nil {
		t.Error(err)
	}
	return true
}

// process is a broker that has been told of the memory cap. Nothing enforces
// the cap, which would take privileges: the tests check what the broker took.
type process struct {
	*exec.Cmd
	addr, logPath string
	exited        chan struct{}
}

func startProcess(t *testing.T, protocol string, settings probe.Settings) *process {
	if runtime.GOOS != "linux" {
		t.Skip("memory is measured through Linux's /proc")
	}
	binary, err := gregor()
	probe.Must(t, err)
	home := t.TempDir()
	properties := fmt.Sprintf("listeners=%s://127.0.0.1:0\nlog.dirs=%s\nzookeeper.connect=embedded\nzookeeper.embedded.listen=127.0.0.1:0\n",
		protocol, filepath.Join(home, "data"))
	for key, value := range settings {
		properties += key + "=" + value + "\n"
	}
	file := filepath.Join(home, "server.properties")
	probe.Must(t, os.WriteFile(file, []byte(properties), 0o600))

	p := &process{Cmd: capped(t, binary, "server-start", file), logPath: filepath.Join(home, "server.log"), exited: make(chan struct{})}
	log, err := os.Create(p.logPath)
	probe.Must(t, err)
	defer log.Close()
	p.Stdout, p.Stderr, p.Env = log, log, []string{"PATH=" + os.Getenv("PATH"), "GREGOR_HOME=" + home}
	probe.Must(t, p.Start())
	go func() {
		_ = p.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() {
		_ = p.Process.Kill()
		if <-p.exited; t.Failed() {
			text := p.log(t)
			t.Logf("the broker's log ends:\n%s", text[max(0, len(text)-4000):])
		}
	})
	probe.Eventually(t, "the broker starts", func() bool {
		if match := regexp.MustCompile(`serving \w+://([\d.:]+)`).FindStringSubmatch(p.log(t)); match != nil {
			p.addr = match[1]
		}
		return p.addr != ""
	})
	return p
}

// capped shows a command the cap as a container's, in a mount namespace of its own. Where there can be none, it sets it.
func capped(t *testing.T, command ...string) *exec.Cmd {
	cgroups := t.TempDir()
	probe.Must(t, os.Mkdir(filepath.Join(cgroups, "memory"), 0o700))
	for _, file := range []string{"memory.max", "memory/memory.limit_in_bytes"} {
		probe.Must(t, os.WriteFile(filepath.Join(cgroups, file), []byte(strconv.Itoa(memoryCap)), 0o600))
	}
	inside := func(command ...string) *exec.Cmd {
		return exec.Command("unshare", append([]string{"-rm", "sh", "-c", `mount --bind "$0" /sys/fs/cgroup && exec "$@"`, cgroups}, command...)...)
	}
	if inside("true").Run() == nil {
		return inside(command...)
	}
	t.Log("There are no mount namespaces here, so the broker is given the cap as broker.memory.bytes.")
	return exec.Command(command[0], append(command[1:], fmt.Sprint("--override=broker.memory.bytes=", memoryCap))...)
}

func (p *process) log(t *testing.T) string {
	text, err := os.ReadFile(p.logPath)
	probe.Must(t, err)
	return string(text)
}

func (p *process) expectInLog(t *testing.T, from int, text string) {
	t.Helper()
	probe.Eventually(t, "the log says "+text, func() bool { return strings.Contains(p.log(t)[from:], text) })
}

func (p *process) procPath(name string) string {
	return fmt.Sprintf("/proc/%d/%s", p.Process.Pid, name)
}

// peakMemory returns the most that has been resident since the last call.
func (p *process) peakMemory(t *testing.T) int {
	status, err := os.ReadFile(p.procPath("status"))
	probe.Must(t, err)
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int
	_, err = fmt.Sscan(line, &kibibytes)
	probe.Must(t, err)
	_ = os.WriteFile(p.procPath("clear_refs"), []byte("5"), 0) // without this the peak is that of its whole life
	return kibibytes << 10
}

// socketMemory returns the bytes that wait in the broker's sockets, which a cgroup would count too.
func (p *process) socketMemory() (bytes int) {
	address, _ := net.ResolveTCPAddr("tcp", p.addr)
	port := fmt.Sprintf(":%04X", address.Port)
	table, _ := os.ReadFile(p.procPath("net/tcp"))
	seen := map[string]bool{} // the table repeats sockets if it changes while it is read
	for line := range strings.Lines(string(table)) {
		if columns := strings.Fields(line); strings.HasSuffix(columns[1], port) && !seen[columns[2]] {
			seen[columns[2]] = true
			var unsent, unread int
			_, _ = fmt.Sscanf(columns[4], "%x:%x", &unsent, &unread)
			bytes += unsent + unread
		}
	}
	return bytes
}

// stop checks that the broker stops cleanly and soon.
func (p *process) stop(t *testing.T) {
	probe.Must(t, p.Process.Signal(syscall.SIGTERM))
	select {
	case <-p.exited:
		probe.Equal(t, "exit code", p.ProcessState.ExitCode(), 0)
	case <-time.After(probe.Patience):
		t.Error("the broker did not stop")
	}
}
