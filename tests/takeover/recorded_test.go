package takeover

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-zookeeper/zk"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/broker/brokertest"
	"gregor/tests/internal/probe"
	"gregor/zkclient/zktest"
)

const recorded = "../../storage/testdata/kafka-0.11.0.2"

// recordedSettings are those of the brokers that wrote the data.
var recordedSettings = probe.Settings{
	"auto.create.topics.enable": "false", "auto.leader.rebalance.enable": "false", "controlled.shutdown.retry.backoff.ms": "500",
	"delete.topic.enable": "true", "group.initial.rebalance.delay.ms": "0", "log.cleaner.backoff.ms": "1000",
	"log.cleaner.dedupe.buffer.size": "4194304", "log.index.interval.bytes": "256", "log.index.size.max.bytes": "4096",
	"log.segment.bytes": "65536", "log.segment.delete.delay.ms": "1000", "offsets.retention.minutes": "26280000",
	"offsets.topic.num.partitions": "3", "offsets.topic.replication.factor": "3", "offsets.topic.segment.bytes": "65536",
	"transaction.state.log.min.isr": "2", "transaction.state.log.num.partitions": "3", "transaction.state.log.replication.factor": "3",
	"transaction.state.log.segment.bytes": "65536", "zookeeper.session.timeout.ms": "55000",
}

func decodeFile[T any](t *testing.T, path ...string) (value T) {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	probe.Must(t, err)
	probe.Must(t, json.Unmarshal(data, &value))
	return value
}

func restoreTree(t *testing.T, addr, dir string) {
	t.Helper()
	conn, _, err := zk.Connect([]string{addr}, probe.Patience, zk.WithLogger(log.New(io.Discard, "", 0)))
	probe.Must(t, err)
	defer conn.Close()
	for _, node := range decodeFile[[]struct {
		Path, Data string
		Ephemeral  bool
	}](t, dir, "zookeeper.json") {
		if !node.Ephemeral {
			_, err := conn.Create(node.Path, []byte(node.Data), 0, zk.WorldACL(zk.PermAll))
			probe.Must(t, err)
		}
	}
}

func recordedHoldings(t *testing.T, dir string) holdings {
	t.Helper()
	h := holdings{
		committed: map[string][]record{}, uncommitted: map[string][]record{},
		watermarks: decodeFile[[]watermark](t, dir, "watermarks.json"), offsets: decodeFile[[]groupOffset](t, dir, "group-offsets.json"),
	}
	files, err := filepath.Glob(filepath.Join(dir, "*.jsonl"))
	probe.Must(t, err)
	for _, file := range files {
		data, err := os.ReadFile(file)
		probe.Must(t, err)
		name, level, _ := strings.Cut(strings.TrimSuffix(filepath.Base(file), ".jsonl"), ".read_")
		for line := range bytes.Lines(data) {
			var r record
			probe.Must(t, json.Unmarshal(line, &r))
			if level != "uncommitted" {
				h.committed[name] = append(h.committed[name], r)
			}
			if level != "committed" {
				h.uncommitted[name] = append(h.uncommitted[name], r)
			}
		}
	}
	return h
}

// unpackRecorded returns a cluster on what Kafka left, and the directory that holds the rest of the recording.
func unpackRecorded(t *testing.T, zooKeeper string, clean bool) (options brokertest.Options, dir string) {
	t.Helper()
	dir = t.TempDir()
	for _, archive := range []string{"datadirs", "expected", "cluster"} {
		probe.Must(t, exec.Command("tar", "-xzf", filepath.Join(recorded, archive+".tar.gz"), "-C", dir).Run())
	}
	options = brokertest.Options{Brokers: 3, Settings: maps.Clone(recordedSettings), BrokerSettings: map[int32]probe.Settings{}, ZooKeeper: zooKeeper}
	for id := range int32(options.Brokers) {
		logDir := filepath.Join(dir, fmt.Sprint("broker-", id))
		options.BrokerSettings[id] = probe.Settings{"log.dirs": logDir}
		if !clean {
			probe.Must(t, os.Remove(filepath.Join(logDir, ".kafka_cleanshutdown")))
		}
	}
	restoreTree(t, options.ZooKeeper, dir)
	return options, dir
}

func TestThreeBrokersServeWhatKafka011LeftAndTakeNewWrites(t *testing.T) {
	for name, test := range map[string]struct {
		zooKeeper func(testing.TB) string
		clean     bool
	}{
		"after a clean stop, on Apache ZooKeeper": {zktest.Apache, true},
		"after a crash": {zktest.Embedded, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			options, dir := unpackRecorded(t, test.zooKeeper(t), test.clean)
			cluster := brokertest.Start(t, options)
			addrs := cluster.Addrs()
			awaitHealth(t, addrs)
			want := recordedHoldings(t, filepath.Join(dir, "expected"))
			holdingsOf(t, addrs).expect(t, "Gregor", want)
			probe.Equal(t, "segment.bytes of orders", probe.Broker{Cluster: cluster}.Dial(t).TopicSetting("orders", "segment.bytes"), "8192")

			ctx, producer := patiently(t), newClient(t, addrs, kgo.TransactionalID("pay-a"), kgo.RecordPartitioner(kgo.ManualPartitioner()))
			probe.Must(t, producer.BeginTransaction())
			for _, w := range want.watermarks {
				written, err := producer.ProduceSync(ctx, &kgo.Record{Topic: w.Topic, Partition: w.Partition, Key: []byte("new"), Value: []byte("new")}).First()
				probe.Must(t, err)
				probe.Equal(t, "the next offset of "+w.String(), written.Offset, w.Latest)
			}
			probe.Must(t, producer.EndTransaction(ctx, kgo.TryCommit))
			var moved kadm.Offsets
			moved.AddOffset("orders", 0, 1, -1)
			probe.Must(t, kadm.NewClient(producer).CommitAllOffsets(ctx, "billing", moved))

			cluster.Restart(cluster.IDs()...)
			awaitHealth(t, addrs)
			var now holdings
			probe.Eventually(t, "every partition has the new record", func() bool {
				now = holdingsOf(t, addrs)
				for _, w := range want.watermarks {
					if records := now.committed[w.String()]; records[len(records)-1].Offset != w.Latest {
						return false
					}
				}
				return true
			})
			if !slices.ContainsFunc(now.offsets, func(o groupOffset) bool { return o.Group == "billing" && o.String() == "orders-0" && o.Offset == 1 }) {
				t.Errorf("the new offset is not among %v", now.offsets)
			}
		})
	}
}
