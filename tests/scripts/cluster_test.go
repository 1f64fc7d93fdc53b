package scripts_test

import (
	"net"
	"strings"
	"syscall"
	"testing"

	"gregor/tests/internal/probe"
	"gregor/tools/cli/clitest"
	"gregor/zkclient/zktest"
)

const clusterIsUp = "Ctrl-C stops it"

func freeAddrs(t *testing.T, count int) []string {
	addrs := make([]string, count)
	for i := range addrs {
		addrs[i] = zktest.FreeAddr(t)
	}
	return addrs
}

// clusterFlags puts ZooKeeper on the first address and a broker on each of the others.
func clusterFlags(addrs []string) []string {
	ports := make([]string, len(addrs))
	for i, addr := range addrs {
		_, ports[i], _ = net.SplitHostPort(addr)
	}
	return []string{"--zookeeper-port", ports[0], "--ports", strings.Join(ports[1:], ",")}
}

func (in *installation) cluster(addrs []string) *job {
	j := in.script("gregor", append([]string{"cluster"}, clusterFlags(addrs)...)...)
	j.Cancel = func() error { return j.Process.Signal(syscall.SIGTERM) }
	return j.start()
}

func TestMakeClusterRunsUntilCtrlCAndLeavesNoProcess(t *testing.T) {
	builtBinary(t) // warms the build cache, so that make is quick
	in, addrs := clone(t), freeAddrs(t, 4)
	running := in.make("cluster", "CLUSTERFLAGS="+strings.Join(clusterFlags(addrs), " ")).start()
	running.out.Await(t, clusterIsUp)
	running.out.Await(t, "--bootstrap-server "+strings.Join(addrs[1:], ",")+"\n")
	running.out.Await(t, "--zookeeper "+addrs[0]+"\n")
	b := broker{in: in, addr: addrs[3]}
	b.tool("kafka-topics.sh", "--create", "--topic", "first", "--replication-factor", "3").start().wait().OK(t)

	in.cluster(freeAddrs(t, 4)).wait().Fails(t, "running already")
	// The banner's commands work, and the broker that they start stops with the rest.
	const first = "cluster-data/server-0.properties"
	running.out.Await(t, first)
	in.run(stop, first).OK(t)
	in.run("kafka-server-start.sh", "-daemon", first).OK(t)
	pids := in.pids()
	probe.Equal(t, "servers", len(pids), 4)

	probe.Must(t, running.pressCtrlC())
	if result := running.wait(); strings.Contains(result.Err, "gregor cluster:") {
		t.Errorf("got %+v", result)
	}
	probe.Equal(t, "pid files", in.pids(), nil)
	for _, addr := range addrs {
		expectFree(t, addr)
	}

	again := in.cluster(addrs)
	again.out.Await(t, clusterIsUp)
	probe.Equal(t, "topics of the last run", b.tool("kafka-topics.sh", "--list").start().wait().OK(t), "first\n")
	probe.Must(t, again.Process.Signal(syscall.SIGHUP))
	again.wait().OK(t)
	probe.Equal(t, "pid files after a hang-up", in.pids(), nil)
}

func expectFree(t *testing.T, addr string) {
	t.Helper()
	listener, err := net.Listen("tcp", addr)
	probe.Must(t, err)
	probe.Must(t, listener.Close())
}

func TestClusterThatCannotStartStopsOnlyWhatItStarted(t *testing.T) {
	t.Parallel()
	in := install(t)
	bystander := in.newBroker()
	bystander.daemon(shipped).OK(t)
	pid := in.onlyPid()

	taken := clitest.Listen(t).Addr().String()
	in.cluster(append(freeAddrs(t, 3), taken)).wait().Fails(t, taken, "--ports")
	if in.onlyPid() != pid || !bystander.serves() {
		t.Error("a broker outside the cluster was disturbed")
	}
}
