package scripts_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"gregor/tests/internal/probe"
	"gregor/tools/cli/clitest"
)

const (
	shipped = "config/server.properties"
	stop    = "kafka-server-stop.sh"
)

func TestDaemonFromStartToStop(t *testing.T) {
	in := install(t)
	b := in.newBroker()
	in.run(stop).Fails(t, "no broker to stop")

	in.env = []string{"KAFKA_NUM_PARTITIONS=5"}
	if result := b.script("-daemons", shipped, "--override", "made.up=1").start().wait(); result != (clitest.Result{}) {
		t.Fatalf("got %+v", result)
	}
	in.env = nil
	b.tool("kafka-topics.sh", "--create", "--topic", "t").start().wait().OK(t)
	if _, err := os.Stat(in.path("data/t-4")); err != nil {
		t.Errorf("the environment or the installation's log dir was not used: %v", err)
	}
	if log := in.read("logs/server.log"); len(regexp.MustCompile(`(?m)^time="\d{4}-.*level=warning.*made\.up`).FindAllString(log, -1)) != 1 {
		t.Errorf("the log lacks one timed warning:\n%s", log)
	}

	pid := in.onlyPid()
	if session, err := unix.Getsid(pid); session != pid {
		t.Errorf("process %d is in session %d (%v)", pid, session, err)
	}
	probe.Must(t, syscall.Kill(pid, syscall.SIGHUP))
	b.daemon(shipped).Fails(t, "locked")
	if in.onlyPid() != pid || !b.serves() {
		t.Fatal("SIGHUP or a second start disturbed the broker")
	}

	in.run(stop).OK(t)
	if b.serves() || len(in.pids()) > 0 {
		t.Error("stop returned before the exit")
	}
	in.run(stop).Fails(t, "no broker to stop")
}

func TestForegroundStopsCleanly(t *testing.T) {
	in := install(t)
	b := in.newBroker()
	for name, end := range map[string]func(*job){
		"SIGTERM": func(j *job) { probe.Must(t, j.Process.Signal(syscall.SIGTERM)) },
		"SIGINT":  func(j *job) { probe.Must(t, j.Process.Signal(syscall.SIGINT)) },
		"script":  func(*job) { in.run(stop).OK(t) },
	} {
		j := b.script(shipped).start()
		j.out.Await(t, "started")
		end(j)
		if result := j.wait(); result.Code != 0 || result.Err != "" || !strings.Contains(result.Out, "stopped") {
			t.Errorf("%s gave %+v", name, result)
		}
	}
}

func TestSignalDuringStart(t *testing.T) {
	in := install(t)
	silent := clitest.Listen(t).Addr().String()
	in.write("waits.properties", "broker.id=0\nlisteners=PLAINTEXT://127.0.0.1:0\nlog.dirs=data\nzookeeper.connection.timeout.ms=600000\nzookeeper.connect="+silent, 0o644)
	interrupted := func(args ...string) clitest.Result {
		j := in.script("kafka-server-start.sh", args...).start()
		clitest.Eventually(t, "the pid file", func() bool { return len(in.pids()) > 0 })
		probe.Must(t, j.Process.Signal(syscall.SIGTERM))
		return j.wait()
	}
	interrupted("waits.properties").OK(t)
	interrupted("-daemon", "waits.properties").Fails(t, "interrupted")
	in.run(stop).Fails(t, "no broker to stop")
}

func TestStopOneOrAll(t *testing.T) {
	in := install(t)
	var brokers []broker
	for i := range 3 {
		file := fmt.Sprintf("conf/server-%d.properties", i)
		in.write(file, fmt.Sprintf("%s\nlog.dirs=data-%d\n", strings.Replace(in.read(shipped), "log.dirs=data", "", 1), i), 0o644)
		brokers = append(brokers, in.newBroker())
		brokers[i].daemon(file).OK(t)
	}
	expect := func(want ...bool) {
		t.Helper()
		for i, b := range brokers {
			if b.serves() != want[i] {
				t.Errorf("broker %d serves: %t", i, !want[i])
			}
		}
	}
	in.run(stop, shipped).Fails(t, "server-2.properties")
	probe.Must(t, os.Remove(in.path("conf/server-1.properties")))
	in.run(stop, "config/server-1.properties").OK(t)
	expect(true, false, true)
	in.run(stop).OK(t)
	expect(false, false, false)
}

func TestReusedPidIsNotSignalled(t *testing.T) {
	in := install(t)
	bystander := exec.CommandContext(t.Context(), "cat")
	input, err := bystander.StdinPipe()
	probe.Must(t, err)
	probe.Must(t, bystander.Start())
	in.write("run/broker-1.pid", fmt.Sprintf("%d\n%s\n", bystander.Process.Pid, in.path(shipped)), 0o644)

	in.run(stop).Fails(t, "no broker to stop")
	input.Close()
	probe.Must(t, bystander.Wait())
	if len(in.pids()) > 0 {
		t.Error("the stale file was kept")
	}
}

func TestInstallationThatCannotBeWritten(t *testing.T) {
	in := install(t)
	// Files in the way stop root too, as permissions would not.
	in.write("run", "", 0o444)
	in.write("logs", "", 0o444)
	b, elsewhere := in.newBroker(), t.TempDir()
	args := []string{shipped, "--override", "log.dirs=" + filepath.Join(elsewhere, "data")}
	b.daemon(args...).Fails(t, "LOG_DIR")

	in.env = []string{"LOG_DIR=" + elsewhere, "TMPDIR=" + elsewhere, "HOME=" + elsewhere}
	b.daemon(args...).OK(t)
	_, err := os.Stat(filepath.Join(elsewhere, "server.log"))
	probe.Must(t, err)

	in.env = nil
	in.run(stop).OK(t)
	if b.serves() {
		t.Error("the broker still serves")
	}
}

func TestBrokerOnTheSeparateZooKeeper(t *testing.T) {
	in := install(t)
	b := in.newBroker()
	host, port, err := net.SplitHostPort(b.zooKeeper)
	probe.Must(t, err)
	in.write("conf/zookeeper.properties", "dataDir=zk\nclientPortAddress="+host+"\nclientPort="+port, 0o644)
	in.run("zookeeper-server-start.sh", "-daemon", "config/zookeeper.properties").OK(t)
	in.run("zookeeper-server-start.sh", "config/zookeeper.properties").Fails(t, "clientPort")

	connect := b.zooKeeper + "/kafka"
	b.daemon(shipped, "--override", "zookeeper.connect="+connect).OK(t)
	in.run("kafka-topics.sh", "--zookeeper", connect, "--create", "--topic", "t", "--partitions", "1").OK(t)
	in.run(stop).OK(t)
	if got := in.run("kafka-topics.sh", "--zookeeper", connect, "--describe", "--unavailable-partitions").OK(t); !strings.Contains(got, "Leader: none") {
		t.Errorf("got %q", got)
	}

	in.run("zookeeper-server-stop.sh").OK(t)
	in.run("kafka-topics.sh", "--zookeeper", connect, "--list").Fails(t, "connection refused")
	in.run("zookeeper-server-stop.sh").Fails(t, "no ZooKeeper server to stop")
}
