//go:build kafka

package access

import (
	"net"
	"path/filepath"
	"slices"
	"testing"

	"gregor/tests/internal/probe"
	"gregor/tools/apache"
	"gregor/zkclient/zktest"
)

func TestApacheKafkaPassesTheSameWalk(t *testing.T) {
	jars, err := apache.Releases[0].Jars(t.Context(), "../../build/kafka", t.Output())
	probe.Must(t, err)
	s, settings := newSite(t)
	dir := t.TempDir()
	settings["broker.id"], settings["log.dirs"], settings["zookeeper.connect"] = "0", filepath.Join(dir, "logs"), zktest.Apache(t)
	for _, key := range []string{"offsets.topic.replication.factor", "transaction.state.log.replication.factor", "transaction.state.log.min.isr"} {
		settings[key] = "1"
	}
	args := []string{"-Xmx512m", "-Djava.io.tmpdir=" + dir, "-cp", filepath.Join(jars, "*"), "kafka.Kafka", "/dev/null"}
	for key, value := range settings {
		args = append(args, "--override", key+"="+value)
	}
	_, err = zktest.StartJVM(t, filepath.Join(dir, "out"), args...)
	probe.Must(t, err)
	probe.Eventually(t, "Kafka listens", func() bool {
		conn, err := net.Dial("tcp", s.secured)
		return err == nil && conn.Close() == nil
	})
	admin := s.login(t, admin)
	probe.Eventually(t, "Kafka has a controller", func() bool { return admin.TryCreate(probe.NewTopic(1, nil)).ErrorCode == 0 })
	// Kafka refuses a group to version 1 of OffsetFetch with an answer that has no partition, and so no error.
	attempts[slices.IndexFunc(attempts, func(a attempt) bool { return a.String() == "OffsetFetch" })].versions = append(from(2, 7), 0)
	t.Run("walk", func(t *testing.T) { walk(t, s) })
	t.Run("mixed", func(t *testing.T) { mixAllowedAndDenied(t, s) })
}
