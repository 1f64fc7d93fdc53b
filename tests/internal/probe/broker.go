// Package probe looks at a running broker from outside: over a socket and in
// its log directories. It shares no wire or record code with the broker, so a
// mistake there cannot cancel out.
package probe

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"gregor/broker/brokertest"
)

// Settings are broker or topic settings under Kafka's names.
type Settings = map[string]string

// Broker is one broker of a test cluster.
type Broker struct {
	Cluster *brokertest.Cluster
	ID      int32
}

// Start starts a cluster of one broker, which stops when the test ends.
func Start(t *testing.T, settings Settings) Broker {
	t.Helper()
	return Broker{Cluster: brokertest.Start(t, brokertest.Options{Brokers: 1, Settings: settings})}
}

// Addr is the address at which clients reach the broker.
func (b Broker) Addr() string { return b.Cluster.Addrs()[b.ID] }

// Restart stops the broker cleanly and starts it again on the same address.
func (b Broker) Restart() {
	b.Cluster.Stop(b.ID)
	b.Cluster.Restart(b.ID)
}

// TopicName returns a name that no topic has yet.
func TopicName() string { return "topic-" + rand.Text()[:10] }

// Segment is one .log file.
type Segment struct {
	Path             string
	BaseOffset, Size int64
}

// Segments lists the segments of a topic's first partition, oldest first.
func (b Broker) Segments(t *testing.T, topic string) []Segment {
	t.Helper()
	var segments []Segment
	for _, logDir := range b.Cluster.LogDirs(b.ID) {
		dir := filepath.Join(logDir, topic+"-0")
		entries, err := os.ReadDir(dir)
		if os.IsNotExist(err) {
			continue
		}
		Must(t, err)
		for _, entry := range entries {
			digits, isLog := strings.CutSuffix(entry.Name(), ".log")
			if !isLog {
				continue
			}
			baseOffset, err := strconv.ParseInt(digits, 10, 64)
			Must(t, err)
			info, err := entry.Info()
			if os.IsNotExist(err) {
				continue // Retention has just taken it.
			}
			Must(t, err)
			segments = append(segments, Segment{filepath.Join(dir, entry.Name()), baseOffset, info.Size()})
		}
	}
	return segments
}

// Stored decodes what a topic's first partition holds on disk.
func (b Broker) Stored(t *testing.T, topic string) []Batch {
	t.Helper()
	var batches []Batch
	for _, segment := range b.Segments(t, topic) {
		data, err := os.ReadFile(segment.Path)
		Must(t, err)
		whole, rest := Decode(t, data)
		if len(rest) > 0 {
			t.Fatalf("%s ends in %d bytes that are not a batch", segment.Path, len(rest))
		}
		batches = append(batches, whole...)
	}
	return batches
}
