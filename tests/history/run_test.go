package history_test

import (
	"maps"
	"testing"
	"time"

	"gregor/broker/brokertest"
	"gregor/storage/vfs"
	"gregor/tests/history"
	"gregor/tests/internal/probe"
)

func TestARunOverRealSocketsAndFilesOutlastsACrash(t *testing.T) {
	t.Parallel()
	settings := probe.Settings{"offsets.topic.num.partitions": "2", "transaction.state.log.num.partitions": "2", "group.initial.rebalance.delay.ms": "0"}
	maps.Copy(settings, history.Settings())
	cluster := brokertest.Start(t, brokertest.Options{Brokers: 3, Settings: settings})
	run, err := history.Start(t.Context(), history.Options{Addrs: cluster.Addrs(), Pause: 50 * time.Millisecond, Logf: t.Logf})
	probe.Must(t, err)
	defer run.Close()

	probe.Must(t, run.ReplaceTopic(t.Context()))
	victim := cluster.Controller()
	cluster.Crash(victim)
	cluster.Restart(victim)

	h := run.Settle(t.Context())
	cluster.Stop(cluster.IDs()...)
	disks := map[int32]history.Disk{}
	for _, id := range cluster.IDs() {
		disks[id] = history.Disk{FS: vfs.OS{}, LogDirs: cluster.LogDirs(id)}
	}
	probe.Must(t, h.Inspect(disks))
	for _, violation := range h.Check() {
		t.Error(violation)
	}
	if s := h.Summary(); min(s.Acknowledged, s.Reads, s.Committed, s.Commits, s.Copied) == 0 {
		t.Errorf("some workload did nothing: %v", s)
	}
}
