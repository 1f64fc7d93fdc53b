//go:build compat

package java

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/broker/brokertest"
	"gregor/tests/internal/probe"
)

const partitions = 3

// permissiveAuthorizer keeps ACLs, and allows what has none.
var permissiveAuthorizer = probe.Settings{
	"authorizer.class.name": "kafka.security.authorizer.AclAuthorizer", "allow.everyone.if.no.acl.found": "true",
}

// cluster is three brokers, and franz-go as a witness of what Java does to them.
type cluster struct {
	*brokertest.Cluster
	client *kgo.Client
	admin  *kadm.Client
}

// startCluster starts brokers whose first listener, the witness's, is PLAINTEXT.
func startCluster(t *testing.T, settings probe.Settings, moreListeners ...string) cluster {
	t.Helper()
	options := brokertest.Options{Brokers: 3, Listeners: append([]string{"PLAINTEXT"}, moreListeners...), Settings: probe.Settings{
		"auto.create.topics.enable": "false", "delete.topic.enable": "true", "auto.leader.rebalance.enable": "false",
		"min.insync.replicas": "2", "group.initial.rebalance.delay.ms": "0", "zookeeper.session.timeout.ms": "18000",
		"offsets.topic.num.partitions": "3", "transaction.state.log.num.partitions": "3",
	}}
	maps.Copy(options.Settings, settings)
	c := cluster{Cluster: brokertest.Start(t, options)}
	c.client = c.connect(t, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	c.admin = kadm.NewClient(c.client)
	return c
}

func (c cluster) connect(t *testing.T, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(c.Addrs()...), kgo.MetadataMinAge(100*time.Millisecond))...)
	probe.Must(t, err)
	t.Cleanup(client.Close)
	return client
}

func (c cluster) bootstrap() string { return strings.Join(c.Addrs(), ",") }

func patiently(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func (c cluster) createTopics(t *testing.T, topics ...string) {
	t.Helper()
	created, err := c.admin.CreateTopics(patiently(t), partitions, 3, nil, topics...)
	probe.Must(t, cmp.Or(err, created.Error()))
	c.awaitHealth(t)
}

// topics asks a broker, where kadm would answer from memory.
func (c cluster) topics(t *testing.T) kadm.TopicDetails {
	t.Helper()
	client := c.connect(t)
	defer client.Close()
	topics, err := kadm.NewClient(client).ListTopicsWithInternal(patiently(t))
	probe.Must(t, err)
	return topics
}

func (c cluster) awaitHealth(t *testing.T) {
	t.Helper()
	await(t, "every replica is in sync", func() bool {
		whole := true
		c.topics(t).EachPartition(func(p kadm.PartitionDetail) { whole = whole && p.Leader >= 0 && len(p.ISR) == len(p.Replicas) })
		return whole
	})
}

// setting returns a topic's value for a key.
func (c cluster) setting(t *testing.T, topic, key string) string {
	t.Helper()
	described, err := c.admin.DescribeTopicConfigs(patiently(t), topic)
	probe.Must(t, err)
	return valueOf(t, described, key)
}

func valueOf(t *testing.T, described kadm.ResourceConfigs, key string) string {
	t.Helper()
	for _, config := range probe.Only(t, described).Configs {
		if config.Key == key {
			return config.MaybeValue()
		}
	}
	return ""
}

// write deals values out to the partitions, each with a key and a header.
func (c cluster) write(t *testing.T, topic string, values []string) {
	t.Helper()
	var records []*kgo.Record
	for i, value := range values {
		records = append(records, &kgo.Record{
			Topic: topic, Partition: int32(i % partitions), Key: fmt.Appendf(nil, "key %d", i), Value: []byte(value),
			Headers: []kgo.RecordHeader{{Key: "from", Value: []byte("go")}},
		})
	}
	probe.Must(t, c.client.ProduceSync(patiently(t), records...).FirstErr())
}

// offsets waits until one of kadm's listings succeeds, and returns it by partition.
func offsets(t *testing.T, list func(context.Context, ...string) (kadm.ListedOffsets, error), topic string) map[int32]int64 {
	t.Helper()
	byPartition := map[int32]int64{}
	await(t, "the leaders of "+topic+" give their offsets", func() bool {
		listed, err := list(t.Context(), topic)
		listed.Each(func(o kadm.ListedOffset) { byPartition[o.Partition] = o.Offset })
		return err == nil && listed.Error() == nil && len(listed[topic]) > 0
	})
	return byPartition
}

func (c cluster) ends(t *testing.T, topic string) map[int32]int64 {
	t.Helper()
	return offsets(t, c.admin.ListEndOffsets, topic)
}

// committed returns a group's offsets in a topic, by partition.
func (c cluster) committed(t *testing.T, group, topic string) map[int32]int64 {
	t.Helper()
	fetched, err := c.admin.FetchOffsets(patiently(t), group)
	probe.Must(t, cmp.Or(err, fetched.Error()))
	byPartition := map[int32]int64{}
	for partition, o := range fetched[topic] {
		byPartition[partition] = o.At
	}
	return byPartition
}

// read returns what a read_committed consumer gets from a topic now, partition by partition.
func (c cluster) read(t *testing.T, topic string) []*kgo.Record {
	t.Helper()
	// Aborted records are not delivered, but the marker that follows them is.
	return slices.DeleteFunc(
		c.readTo(t, topic, offsets(t, c.admin.ListCommittedOffsets, topic), kgo.ReadCommitted()),
		func(r *kgo.Record) bool { return r.Attrs.IsControl() })
}

// readTo includes the markers of transactions.
func (c cluster) readTo(t *testing.T, topic string, ends map[int32]int64, isolation kgo.IsolationLevel) (records []*kgo.Record) {
	t.Helper()
	next := offsets(t, c.admin.ListStartOffsets, topic)
	consumer := c.connect(t, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(isolation), kgo.KeepControlRecords(), kgo.FetchMaxWait(100*time.Millisecond))
	defer consumer.Close()
	for ctx := patiently(t); !maps.EqualFunc(next, ends, func(next, end int64) bool { return next >= end }); {
		fetches := consumer.PollFetches(ctx)
		probe.Must(t, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { records, next[r.Partition] = append(records, r), r.Offset+1 })
	}
	slices.SortStableFunc(records, func(a, b *kgo.Record) int { return cmp.Compare(a.Partition, b.Partition) })
	return records
}

func each(records []*kgo.Record, format func(*kgo.Record) string) (lines []string) {
	for _, r := range records {
		lines = append(lines, format(r))
	}
	return lines
}

func value(r *kgo.Record) string { return nullable(r.Value) }

// placed, stamped and whole are what clients of 0.9, 0.10 and 0.11 on can see of a record.
func placed(r *kgo.Record) string {
	return fmt.Sprintf("%d|%d|%s|%s", r.Partition, r.Offset, nullable(r.Key), nullable(r.Value))
}

func stamped(r *kgo.Record) string { return fmt.Sprintf("%s|%d", placed(r), r.Timestamp.UnixMilli()) }

func whole(r *kgo.Record) string {
	line := stamped(r)
	for _, h := range r.Headers {
		line += fmt.Sprintf("|%s=%s", h.Key, h.Value)
	}
	return line
}

func nullable(field []byte) string {
	if field == nil {
		return "null"
	}
	return string(field)
}
