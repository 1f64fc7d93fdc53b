package conf

import (
	"math"
	"reflect"
	"strings"
	"testing"
	"testing/fstest"
	"time"
)

func limitsOn(t *testing.T, system machine, overrides ...string) (*Broker, error) {
	actual := thisMachine
	thisMachine = func() machine { return system }
	t.Cleanup(func() { thisMachine = actual })
	return Load(Sources{Overrides: append([]string{"log.dirs=data", "zookeeper.connect=embedded"}, overrides...)})
}

func TestLimitsLeftUnsetFitTheMachine(t *testing.T) {
	type fit struct {
		requests, decoded, responses, soft     int64
		elements, partitions, clients, brokers int
	}
	for system, want := range map[machine]fit{
		{0, 1 << 20}:        {256 << 20, 256 << 20, 512 << 20, math.MaxInt64, 1_000_000, 1_000_000, 978_944, 1024},
		{512 << 20, 20_000}: {128 << 20, 64 << 20, 64 << 20, 320 << 20, 131_072, 32_768, 10_922, 625},
		{256 << 20, 20_000}: {64 << 20, 32 << 20, 32 << 20, 160 << 20, 65_536, 16_384, 5461, 625},
		{64 << 30, 1024}:    {256 << 20, 256 << 20, 512 << 20, 40 << 30, 1_000_000, 1_000_000, 640, 32},
	} {
		b, err := limitsOn(t, system)
		if err != nil {
			t.Fatal(err)
		}
		got := fit{
			b.QueuedMaxRequestBytes, b.QueuedMaxDecodedBytes, b.QueuedMaxResponseBytes, b.SoftMemoryLimit(),
			b.MaxRequestElements, b.FetchSessionPartitions, b.Connections.Max, b.BrokerConnections,
		}
		if got != want {
			t.Errorf("%+v: got %+v, want %+v", system, got, want)
		}
	}
}

func TestEveryNetworkLimitFollowsItsKey(t *testing.T) {
	b, err := limitsOn(t, machine{1 << 30, 1024}, strings.Fields(`broker.memory.bytes=1000000000 max.connections=2 max.connection.creation.rate=3
		listener.name.plaintext.max.connections=4 max.connections.per.ip=5 max.connections.per.ip.overrides=a:6,[::1]:7
		connections.max.idle.ms=8 connections.max.authentication.ms=9 connections.max.request.stall.ms=10 connections.max.response.stall.ms=11
		connections.max.contended.stall.ms=12 socket.send.buffer.bytes=13 socket.receive.buffer.bytes=14 socket.request.max.bytes=15
		socket.list.request.max.bytes=16 socket.simple.request.max.bytes=17 request.max.elements=18 queued.max.request.bytes=19
		queued.max.decoded.bytes=20 queued.max.response.bytes=21 queued.max.connection.writes=22 fetch.max.bytes=2300
		fetch.max.converted.bytes=2400 fetch.max.delay.ms=25 max.incremental.fetch.session.cache.slots=26 max.incremental.fetch.session.partitions=27`)...)
	if err != nil {
		t.Fatal(err)
	}
	const ms = time.Millisecond
	want := NetworkLimits{
		1e9, ConnectionLimits{2, 3}, map[string]ConnectionLimits{"PLAINTEXT": {4, 3}}, 5, map[string]int{"a": 6, "::1": 7}, 32,
		8 * ms, 9 * ms, 10 * ms, 11 * ms, 12 * ms, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 2300, 2400, 25 * ms, 26, 27,
	}
	if !reflect.DeepEqual(b.NetworkLimits, want) {
		t.Errorf("got %+v\nwant %+v", b.NetworkLimits, want)
	}
}

func TestConnectionLimitsThatCannotWorkArePointedOut(t *testing.T) {
	for _, bad := range []string{"max.connections.per.ip=0", "max.connections.per.ip.overrides=host", "max.connections.per.ip.overrides=host:-1"} {
		if _, err := limitsOn(t, machine{openFiles: 1024}, bad); err == nil || !strings.Contains(err.Error(), "max.connections.per.ip") {
			t.Errorf("%s: %v", bad, err)
		}
	}
	b, err := limitsOn(t, machine{openFiles: 1024}, "max.connections=5000")
	if err != nil || b.Connections.Max != 640 || !strings.Contains(b.Notices[len(b.Notices)-1].Text, "ulimit -n") {
		t.Errorf("got %+v, %v", b, err)
	}
}

func TestTheTightestCgroupLimitIsFound(t *testing.T) {
	for name, c := range map[string]struct {
		files map[string]string
		want  int64
	}{
		"no cgroups":              {nil, 0},
		"version 2 with no limit": {map[string]string{"": "0::/a\n", "a/memory.max": "max\n"}, 0},
		"version 2, on a parent":  {map[string]string{"": "0::/a/b\n", "a/b/memory.max": "900\n", "a/memory.max": "500\n"}, 500},
		"version 2, a container":  {map[string]string{"": "0::/\n", "memory.max": "500\n"}, 500},
		"version 1 with no limit": {map[string]string{"": "4:memory:/\n", "memory/memory.limit_in_bytes": "9223372036854771712\n"}, 0},
		"version 1, a container":  {map[string]string{"": "5:cpu:/x\n4:blkio,memory:/docker/id\n0::/\n", "memory/memory.limit_in_bytes": "500\n"}, 500},
	} {
		root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(c.files[""])}}
		for path, text := range c.files {
			if path != "" {
				root["sys/fs/cgroup/"+path] = &fstest.MapFile{Data: []byte(text)}
			}
		}
		if got := cgroupMemory(root); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
