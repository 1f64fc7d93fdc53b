// Package realkafka runs Apache Kafka 3.9.1 inside a Go test, to show what Gregor is meant to match.
package realkafka

import (
	"maps"
	"net"
	"path/filepath"
	"testing"

	"gregor/tests/internal/probe"
	"gregor/tools/apache"
	"gregor/zkclient/zktest"
)

// Start runs broker 0 on an Apache ZooKeeper of its own until the test ends, and returns once address,
// one of the listeners in settings, accepts connections. Jars that jarCache lacks are downloaded.
func Start(t *testing.T, jarCache, address string, settings probe.Settings) {
	t.Helper()
	jars, err := apache.Releases[0].Jars(t.Context(), jarCache, t.Output())
	probe.Must(t, err)
	dir := t.TempDir()
	all := probe.Settings{
		"broker.id": "0", "log.dirs": filepath.Join(dir, "logs"), "zookeeper.connect": zktest.Apache(t),
		"offsets.topic.replication.factor": "1", "transaction.state.log.replication.factor": "1", "transaction.state.log.min.isr": "1",
	}
	maps.Copy(all, settings)
	args := []string{"-Xmx512m", "-Djava.io.tmpdir=" + dir, "-cp", filepath.Join(jars, "*"), "kafka.Kafka", "/dev/null"}
	for key, value := range all {
		args = append(args, "--override", key+"="+value)
	}
	_, err = zktest.StartJVM(t, filepath.Join(dir, "out"), args...)
	probe.Must(t, err)
	probe.Eventually(t, "Kafka listens", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
}
