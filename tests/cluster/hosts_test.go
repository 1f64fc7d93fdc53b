package cluster_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"gregor/tests/internal/netns"
	"gregor/zkclient/zktest"
)

// scriptPatience is below the time for which a start waits for a controller that never calls.
const scriptPatience = 20 * time.Second

// wiring makes host0 to host2, joined by a bridge on which the test itself is 192.0.2.1.
// Its argument is a scratch file. The mounts are seen only inside the test's namespaces.
const wiring = `set -e
mount -t tmpfs none /run
echo '127.0.0.1 localhost' >"$1"
ip link set lo up
ip link add hub type bridge
ip address add 192.0.2.1/24 dev hub
ip link set hub up
for n in 0 1 2; do
	echo "192.0.2.1$n host$n" >>"$1"
	ip netns add host$n
	ip link add port$n type veth peer name eth0 netns host$n
	ip link set port$n master hub up
	ip -n host$n address add 192.0.2.1$n/24 dev eth0
	ip -n host$n link set eth0 up
	ip -n host$n link set lo up
done
mount --bind "$1" /etc/hosts
`

// rerunAmongHosts runs the calling test again, in a process that has the three hosts for neighbours.
func rerunAmongHosts(t *testing.T) {
	hosts := filepath.Join(t.TempDir(), "hosts")
	if out, err := netns.Command(t.Context(), "sh", "-c", wiring, "sh", hosts).CombinedOutput(); err != nil {
		t.Logf("%v: %s", err, out)
		zktest.LeaveOut(t, "iproute2 with the right to make network namespaces")
	}
	path, err := binary()
	must(t, err)
	self, err := os.Executable()
	must(t, err)
	cmd := netns.Command(t.Context(), "sh", "-c", wiring+`shift; exec "$@"`, "sh", hosts, self, "-test.v", "-test.timeout=5m", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(cmd.Env, binaryVariable+"="+path)
	out, err := cmd.CombinedOutput()
	t.Logf("among the hosts:\n%s", out)
	must(t, err)
	if bytes.Contains(out, []byte("--- SKIP")) {
		t.SkipNow()
	}
}

// runOnHost runs a script as ssh would: on that host's network, under its name, with an empty environment.
func runOnHost(t *testing.T, id int, script string, args ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), scriptPatience)
	defer cancel()
	host, began := fmt.Sprint("host", id), time.Now()
	out, err := exec.CommandContext(ctx, "ip", append([]string{"netns", "exec", host, "unshare", "--uts",
		"sh", "-c", `hostname "$0" && exec env -i "$@"`, host, script}, args...)...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s on %s: %v: %s", filepath.Base(script), host, err, out)
	}
	t.Logf("%s on %s took %v", filepath.Base(script), host, time.Since(began).Round(time.Millisecond))
}

func TestThreeHostsWithNoListenersSetStopAndStartInTurn(t *testing.T) {
	t.Parallel()
	if os.Getenv(binaryVariable) == "" {
		rerunAmongHosts(t)
		return
	}
	zooKeeper := zktest.NewProxyAt(t, "192.0.2.1:2181", zktest.Apache(t)).Addr()
	var homes []installation
	for id := range brokers {
		homes = append(homes, install(t, id, "zookeeper.connect="+zooKeeper))
	}
	inTurn := func(script string, args ...string) {
		for id, home := range homes {
			runOnHost(t, id, home.path(script), args...)
		}
	}
	inTurn("bin/kafka-server-start.sh", "-daemon", settingsFile)
	tr := startTraffic(t, []string{"host0:9092", "host1:9092", "host2:9092"}, "1")

	inTurn("bin/kafka-server-stop.sh")
	inTurn("bin/kafka-server-start.sh", "-daemon", settingsFile)
	started := time.Now()
	tr.awaitPartitions("preferred leaders", func(d kadm.PartitionDetail) bool { return len(d.ISR) == brokers && d.Leader == d.Replicas[0] })
	t.Logf("leaders were back on their preferred brokers after %v", time.Since(started).Round(time.Millisecond))
	tr.audit(homes)
	inTurn("bin/kafka-server-stop.sh")
}
