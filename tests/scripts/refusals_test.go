package scripts_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"gregor/tests/internal/probe"
	"gregor/tools/cli/clitest"
	"gregor/zkclient/zktest"
)

func overrides(settings ...string) []string {
	args := []string{shipped}
	for _, setting := range settings {
		args = append(args, "--override", setting)
	}
	return args
}

// expectRefusal starts a broker in the foreground and as a daemon. Each must
// fail in one line with the words, and leave no pid file.
func (b broker) expectRefusal(args []string, words ...string) {
	t := b.in.t
	t.Helper()
	before := b.in.pids()
	b.script(args...).start().wait().Fails(t, words...)
	b.daemon(args...).Fails(t, words...)
	probe.Equal(t, "pid files", b.in.pids(), before)
}

func TestFailedStartGivesCauseAndRemedyInOneLine(t *testing.T) {
	for name, test := range map[string]func(t *testing.T, b broker){
		"no settings": func(_ *testing.T, b broker) {
			b.expectRefusal(nil, "no settings file", shipped)
			b.expectRefusal([]string{"nope.properties"}, "nope.properties", "check the path")
		},
		"mistyped settings": func(_ *testing.T, b broker) {
			b.expectRefusal(overrides("num.partitions=many"), "num.partitions", "many")
			b.in.write("size.properties", "log.dirs=data\nzookeeper.connect=embedded\nlog.segment.bytes=1073741824(1g)\n", 0o644)
			b.expectRefusal([]string{"size.properties"}, "log.segment.bytes", "size.properties:3")
			b.in.write("hosts.properties", "log.dirs=data\nzookeeper.connect="+b.zooKeeper+"、"+b.zooKeeper+"\n", 0o644)
			b.expectRefusal([]string{"hosts.properties"}, "zookeeper.connect", "hosts.properties:2")
		},
		"a taken port": func(t *testing.T, b broker) {
			b.addr = clitest.Listen(t).Addr().String()
			b.expectRefusal(overrides(), b.addr, "port is taken", "listeners")
		},
		"a locked log dir": func(t *testing.T, b broker) {
			b.daemon(shipped).OK(t)
			b.in.newBroker().expectRefusal(overrides(), b.in.path("data"), "locked", "log.dirs")
		},
		"a broker id in use": func(t *testing.T, b broker) {
			b.daemon(shipped).OK(t)
			b.in.newBroker().expectRefusal(overrides("log.dirs=other", "zookeeper.connect="+b.zooKeeper, "zookeeper.session.timeout.ms=1000"),
				"broker id 0 is in use", b.addr, "another broker.id")
		},
		"a log dir of another broker or cluster": func(t *testing.T, b broker) {
			b.daemon(shipped).OK(t)
			b.in.run(stop).OK(t)
			b.expectRefusal(overrides("broker.id=1"), "belongs to broker 0", "set broker.id=0")
			other := b.in.newBroker()
			other.daemon(overrides("log.dirs=other", "broker.id=1")...).OK(t)
			b.expectRefusal(overrides("zookeeper.connect="+other.zooKeeper), "belongs to cluster", "check zookeeper.connect")
		},
		"a ZooKeeper on the embedded port": func(t *testing.T, b broker) {
			b.zooKeeper = zktest.Embedded(t)
			b.expectRefusal(overrides(), "is taken", "set zookeeper.connect="+b.zooKeeper)
		},
		"an unreachable ZooKeeper": func(_ *testing.T, b broker) {
			b.expectRefusal(overrides("zookeeper.connect="+b.zooKeeper, "zookeeper.connection.timeout.ms=300"), "cannot reach ZooKeeper", b.zooKeeper, "start ZooKeeper or correct its address")
		},
		"an address that is not ZooKeeper": func(t *testing.T, b broker) {
			web := httptest.NewServer(http.NotFoundHandler())
			t.Cleanup(web.Close)
			addr := web.Listener.Addr().String()
			b.expectRefusal(overrides("zookeeper.connect="+addr, "zookeeper.connection.timeout.ms=1000"), "no ZooKeeper answers", addr, "give the address of ZooKeeper")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, install(t).newBroker())
		})
	}
}
