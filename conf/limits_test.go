package conf

import (
	"math"
	"runtime/debug"
	"testing"
	"testing/fstest"
)

const leastSettings = "log.dirs=/data\nzookeeper.connect=zk\n"

func TestDefaultLimitsFollowTheMemoryLimit(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(384 << 20))
	wantEqual(t, mustLoad(t, leastSettings).Limits, Limits{32 << 20, 10_000, 8192, 4 << 20, 24 << 20, 12 << 20, 1_000_000, 98_304})
}

func TestEveryLimitFollowsItsKey(t *testing.T) {
	wantEqual(t, mustLoad(t, leastSettings+`
		message.max.decompressed.bytes=1
		max.partitions.per.request=2
		max.replicas.per.broker=3
		group.member.metadata.max.bytes=4
		group.coordinator.max.bytes=5
		transaction.coordinator.max.bytes=6
		max.producer.ids.per.partition=7
		max.producer.ids.per.broker=8
	`).Limits, Limits{1, 2, 3, 4, 5, 6, 7, 8})
}

func TestMemoryLimitOfAControlGroup(t *testing.T) {
	for name, c := range map[string]struct {
		files map[string]string
		want  int64
	}{
		"no groups": {nil, math.MaxInt64},
		"no limit":  {map[string]string{"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "max\n"}, math.MaxInt64},
		"a service in a smaller slice": {map[string]string{
			"proc/self/cgroup": "0::/a/b\n", "sys/fs/cgroup/a/b/memory.max": "900\n", "sys/fs/cgroup/a/memory.max": "500\n",
		}, 500},
		"a container under version 1": {map[string]string{
			"proc/self/cgroup": "3:cpu:/docker/x\n2:memory:/docker/x\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": "700\n",
		}, 700},
	} {
		root := fstest.MapFS{}
		for path, text := range c.files {
			root[path] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := controlGroupMemory(root); got != c.want {
			t.Errorf("%s: got %d", name, got)
		}
	}
}
