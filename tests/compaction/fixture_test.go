// Package compaction_test watches running brokers compact their logs, and has real clients read the result.
package compaction_test

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/brokertest"
	"gregor/storage/vfs"
	"gregor/tests/internal/probe"
	"gregor/zkclient"
)

// eager has every record compacted as soon as it can be.
var eager = probe.Settings{
	"log.dirs":                          "/data",
	"log.cleanup.policy":                "compact",
	"log.cleaner.backoff.ms":            "10",
	"log.cleaner.max.compaction.lag.ms": "1",
	"log.segment.delete.delay.ms":       "1000",
	"auto.leader.rebalance.enable":      "false",
	// A replica that has been cleaned must say so without waiting for its fetch to time out.
	"replica.fetch.wait.max.ms": "3600000",
	"replica.lag.time.max.ms":   "3600000",
}

// cluster has its disks in memory, so that a log can be seen as it is at one moment.
type cluster struct {
	*brokertest.Cluster
	t     *testing.T
	disks map[int32]*vfs.Mem
}

func start(t *testing.T, brokers int, settings probe.Settings) *cluster {
	t.Helper()
	t.Parallel()
	k := &cluster{t: t, disks: map[int32]*vfs.Mem{}}
	all := maps.Clone(eager)
	maps.Copy(all, settings)
	k.Cluster = brokertest.Start(t, brokertest.Options{Brokers: brokers, Settings: all, FS: func(id int32) vfs.FS {
		k.disks[id] = vfs.NewMem()
		return k.disks[id]
	}})
	return k
}

func (k *cluster) dial(id int32) *probe.Conn {
	return probe.Broker{Cluster: k.Cluster, ID: id}.Dial(k.t)
}

// topic has one partition.
type topic struct {
	*cluster
	name string
}

func (k *cluster) create(config probe.Settings, replicas ...int32) topic {
	k.t.Helper()
	p := topic{k, probe.TopicName()}
	probe.Must(k.t, k.Session().CreateTopic(k.t.Context(), zkclient.Topic{Name: p.name, ID: zkclient.NewUUID(), Replicas: [][]int32{replicas}}, config))
	k.dial(replicas[0]).AwaitLeader(p.name)
	return p
}

func (p topic) client(options ...kgo.Opt) *kgo.Client {
	p.t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(p.Addrs()...), kgo.DefaultProduceTopic(p.name), kgo.MetadataMinAge(10*time.Millisecond))...)
	probe.Must(p.t, err)
	p.t.Cleanup(client.Close)
	return client
}

// write commits one batch without a producer id. Each pair is "key=value", or a bare key for a tombstone.
func (p topic) write(leader int32, pairs ...string) {
	p.t.Helper()
	conn := p.dial(leader)
	conn.AwaitLeader(p.name)
	request := probe.ProduceRequest(probe.AcksAll, p.name, probe.Encode(2, probe.Uncompressed, recordsOf(pairs)))
	response := probe.Ask[*kmsg.ProduceResponse](conn, probe.ProduceVersion, request)
	probe.Code(p.t, "Produce", probe.Only(p.t, probe.Only(p.t, response.Topics).Partitions).ErrorCode, nil)
}

func recordsOf(pairs []string) []probe.Record {
	records := probe.Values(pairs...)
	for i, pair := range pairs {
		key, value, hasValue := strings.Cut(pair, "=")
		if records[i].Key, records[i].Value = []byte(key), nil; hasValue {
			records[i].Value = []byte(value)
		}
	}
	return records
}

func word(offset int64, key, value []byte) string {
	if value == nil {
		return fmt.Sprintf("%d:%s", offset, key)
	}
	return fmt.Sprintf("%d:%s=%s", offset, key, value)
}

// stored words the records and markers on a replica's disk, or says that a swap is under way.
func (p topic) stored(id int32) string {
	p.t.Helper()
	const controlBit = 0x20
	disk, dir := p.disks[id].AfterKill(), path.Join("/data", p.name+"-0")
	files, _ := disk.ReadDir(dir) // none, until the replica is made
	var words []string
	for _, file := range files {
		if strings.HasSuffix(file.Name, ".swap") {
			return "a swap"
		} else if !strings.HasSuffix(file.Name, ".log") {
			continue
		}
		data, err := vfs.ReadFile(disk, path.Join(dir, file.Name))
		probe.Must(p.t, err)
		batches, _ := probe.Decode(p.t, data)
		for _, batch := range batches {
			for _, r := range batch.Records {
				if batch.Header.Attributes&controlBit != 0 {
					r.Key, r.Value = []byte("MARKER"), nil
				}
				words = append(words, word(r.Offset, r.Key, r.Value))
			}
		}
	}
	return strings.Join(words, " ")
}

func (p topic) awaitStored(want string, ids ...int32) {
	p.t.Helper()
	stored := map[int32]string{}
	defer func() {
		if p.t.Failed() {
			p.t.Logf("the brokers store %v", stored)
		}
	}()
	probe.Eventually(p.t, fmt.Sprintf("brokers %v store %q", ids, want), func() bool {
		return !slices.ContainsFunc(ids, func(id int32) bool {
			stored[id] = p.stored(id)
			return stored[id] != want
		})
	})
}

// awaitCleaner returns once a broker's cleaner has been over every log again, by watching it do several rounds' work on another.
func (k *cluster) awaitCleaner(id int32) {
	k.t.Helper()
	canary := k.create(probe.Settings{"delete.retention.ms": "0"}, id)
	for range 2 {
		canary.write(id, "a=1", "a")
		canary.awaitStored("", id)
	}
}
