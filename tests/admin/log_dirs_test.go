package admin

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
)

// Kafka 4's reassignment tool asks this of each replica when it rolls back, and fails on any answer but the first two.
func TestReplicaIsConfirmedInItsLogDirAndNeverMoved(t *testing.T) {
	home, other, broken := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "disk")
	c := start(t, 1, probe.Settings{"log.dirs": home + "," + other + "," + broken})
	c.create("t", 0)
	c.Stop(0)
	probe.Must(t, os.RemoveAll(broken))
	probe.Must(t, os.WriteFile(broken, nil, 0o644))
	c.Restart(0)
	conn := c.dial(0)
	conn.AwaitLeader("t")

	for version := range int16(3) {
		for _, ask := range []struct {
			dir       string
			partition int32
			want      *kerr.Error
		}{
			{home, 0, nil},
			{home, 1, kerr.UnknownTopicOrPartition},
			{other, 0, kerr.PolicyViolation},
			{broken, 0, kerr.KafkaStorageError},
			{filepath.Join(home, "elsewhere"), 0, kerr.LogDirNotFound},
		} {
			request := &kmsg.AlterReplicaLogDirsRequest{Dirs: []kmsg.AlterReplicaLogDirsRequestDir{
				{Dir: ask.dir, Topics: []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: "t", Partitions: []int32{ask.partition}}}},
			}}
			answer := probe.Only(t, probe.Only(t, probe.Ask[*kmsg.AlterReplicaLogDirsResponse](conn, version, request).Topics).Partitions)
			probe.Equal(t, "partition", answer.Partition, ask.partition)
			probe.Code(t, ask.dir, answer.ErrorCode, ask.want)
		}
	}
	probe.Equal(t, "where the log is", c.logs(0, "t"), []string{filepath.Join(home, "t-0")})
}
