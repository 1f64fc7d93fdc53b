package takeover

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/protocol"
	"gregor/tests/internal/probe"
)

type header struct{ Key, Value *string }

type record struct {
	Offset, Timestamp int64
	Key, Value        *string
	Headers           []header
}

type watermark struct {
	protocol.TopicPartition
	Earliest, Latest int64
}

type groupOffset struct {
	Group string
	protocol.TopicPartition
	Offset   int64
	Metadata string
}

// holdings is all that clients can get from a cluster's topics and groups.
type holdings struct {
	// committed and uncommitted are by partition, as read at each isolation level.
	committed, uncommitted map[string][]record
	watermarks             []watermark
	offsets                []groupOffset
}

func newClient(t *testing.T, addrs []string, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(addrs...), kgo.MetadataMinAge(50 * time.Millisecond), kgo.FetchMaxWait(100 * time.Millisecond), kgo.UnknownTopicRetries(-1),
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }), kgo.RequestRetries(600), kgo.RetryTimeout(probe.Patience),
	}, options...)...)
	probe.Must(t, err)
	t.Cleanup(client.Close)
	return client
}

func patiently(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), probe.Patience)
	t.Cleanup(cancel)
	return ctx
}

// awaitHealth waits until every replica is in sync.
func awaitHealth(t *testing.T, addrs []string) {
	t.Helper()
	probe.Eventually(t, "every replica is in sync", func() bool {
		client := newClient(t, addrs)
		defer client.Close()
		described, err := kadm.NewClient(client).Metadata(patiently(t))
		whole := err == nil && len(described.Brokers) == len(addrs)
		described.Topics.EachPartition(func(p kadm.PartitionDetail) { whole = whole && p.Leader >= 0 && len(p.ISR) == len(p.Replicas) })
		if !whole {
			time.Sleep(100 * time.Millisecond) // a JVM that is starting needs the cores
		}
		return whole
	})
}

func holdingsOf(t *testing.T, addrs []string) (h holdings) {
	t.Helper()
	client := newClient(t, addrs)
	defer client.Close()
	ctx, admin := patiently(t), kadm.NewClient(client)
	topics, err := admin.ListTopics(ctx)
	probe.Must(t, err)
	list := func(offsets func(context.Context, ...string) (kadm.ListedOffsets, error)) (listed kadm.ListedOffsets) {
		probe.Eventually(t, "every leader gives its offsets", func() bool {
			listed, err = offsets(ctx, topics.Names()...)
			return err == nil && listed.Error() == nil
		})
		return listed
	}
	starts, ends := list(admin.ListStartOffsets), list(admin.ListEndOffsets)
	for _, topic := range topics.Sorted() {
		for _, p := range topic.Partitions.Sorted() {
			h.watermarks = append(h.watermarks, watermark{
				protocol.TopicPartition{Topic: p.Topic, Partition: p.Partition}, starts[p.Topic][p.Partition].Offset, ends[p.Topic][p.Partition].Offset,
			})
		}
	}
	h.uncommitted = read(t, addrs, kgo.ReadUncommitted(), starts, ends)
	h.committed = read(t, addrs, kgo.ReadCommitted(), starts, list(admin.ListCommittedOffsets))

	var groups kadm.ListedGroups
	probe.Eventually(t, "every coordinator lists its groups", func() bool {
		groups, err = admin.ListGroups(ctx)
		return err == nil
	})
	for _, group := range groups.Groups() {
		offsets, err := admin.FetchOffsets(ctx, group)
		probe.Must(t, err)
		for _, o := range offsets.Sorted() {
			h.offsets = append(h.offsets, groupOffset{group, protocol.TopicPartition{Topic: o.Topic, Partition: o.Partition}, o.At, o.Metadata})
		}
	}
	return h
}

func read(t *testing.T, addrs []string, isolation kgo.IsolationLevel, starts, ends kadm.ListedOffsets) map[string][]record {
	t.Helper()
	consumer := newClient(t, addrs, kgo.ConsumePartitions(starts.KOffsets()), kgo.FetchIsolationLevel(isolation), kgo.KeepControlRecords(),
		kgo.WithDecompressor(oldLZ4{kgo.DefaultDecompressor()}))
	defer consumer.Close()
	unfinished := map[string]bool{}
	ends.Each(func(end kadm.ListedOffset) {
		if end.Offset > starts[end.Topic][end.Partition].Offset {
			unfinished[fmt.Sprint(end.Topic, "-", end.Partition)] = true
		}
	})
	text := func(b []byte) *string {
		if b == nil {
			return nil
		}
		return new(string(b))
	}
	records := map[string][]record{}
	for ctx := patiently(t); len(unfinished) > 0; {
		fetches := consumer.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			t.Fatalf("reading %v: %v", unfinished, err)
		}
		for r := range fetches.RecordsAll() {
			name := fmt.Sprint(r.Topic, "-", r.Partition)
			if r.Offset == ends[r.Topic][r.Partition].Offset-1 {
				delete(unfinished, name)
			}
			got := record{r.Offset, r.Timestamp.UnixMilli(), text(r.Key), text(r.Value), []header{}}
			if r.Attrs.TimestampType() < 0 {
				got.Timestamp = probe.NoTimestamp
			}
			for _, h := range r.Headers {
				got.Headers = append(got.Headers, header{&h.Key, text(h.Value)})
			}
			if !r.Attrs.IsControl() {
				records[name] = append(records[name], got)
			}
		}
	}
	return records
}

// oldLZ4 puts up with the wrong header checksum that Kafka wrote in format 0, as the Java client and librdkafka do.
type oldLZ4 struct{ kgo.Decompressor }

func (d oldLZ4) Decompress(data []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	const start = "\x04\x22\x4d\x18\x60\x40"
	if rest, wrong := bytes.CutPrefix(data, []byte(start+"\x1a")); wrong && codec == kgo.CodecLz4 {
		data = append([]byte(start+"\x82"), rest...)
	}
	return d.Decompressor.Decompress(data, codec)
}

func (h holdings) expect(t *testing.T, who string, want holdings) {
	t.Helper()
	probe.Equal(t, "the watermarks of "+who, h.watermarks, want.watermarks)
	probe.Equal(t, "the group offsets of "+who, h.offsets, want.offsets)
	for level, pair := range map[string][2]map[string][]record{"committed": {h.committed, want.committed}, "uncommitted": {h.uncommitted, want.uncommitted}} {
		probe.Equal(t, "the partitions of "+who, slices.Sorted(maps.Keys(pair[0])), slices.Sorted(maps.Keys(pair[1])))
		for name, wanted := range pair[1] {
			if got := pair[0][name]; !reflect.DeepEqual(got, wanted) {
				t.Errorf("%s gives %d records of %s with read_%s, which are not the %d expected", who, len(got), name, level, len(wanted))
			}
		}
	}
}
