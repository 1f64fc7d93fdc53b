//go:build kafka

package takeover

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/tests/internal/probe"
	"gregor/tools/apache"
)

var backToAny = flag.Bool("back-to-any", false, "try the way back with every release, also where it is known not to work")

const partitions = 3

var topicSettings = map[string]probe.Settings{
	"events":   {"segment.bytes": "20000", "retention.ms": "-1", "min.insync.replicas": "2"},
	"payments": {"segment.bytes": "2000"},
	"profiles": {"cleanup.policy": "compact", "segment.bytes": "2000", "min.cleanable.dirty.ratio": "0.01"},
}

// work is one round of what applications do, and leaves a transaction open for whoever runs next to commit.
func (s *site) work(round int, trim bool) (commit func()) {
	t, ctx := s.t, patiently(s.t)
	t.Helper()
	admin := kadm.NewClient(newClient(t, s.addrs))
	own := fmt.Sprint("round-", round)
	create := func(topic string, settings probe.Settings) {
		config := map[string]*string{}
		for key, value := range settings {
			config[key] = &value
		}
		_, err := admin.CreateTopic(ctx, partitions, 3, config, topic)
		probe.Must(t, err)
	}
	for topic, settings := range topicSettings {
		if round == 0 {
			create(topic, settings)
		}
	}
	create(own, nil)
	write := func(producer *kgo.Client, topic, what string, count int) {
		records := make([]*kgo.Record, count)
		for i := range records {
			records[i] = &kgo.Record{
				Topic: topic, Partition: int32(i % partitions), Key: fmt.Append(nil, i%50), Value: fmt.Appendf(nil, "%s %d of %s", what, i, own),
				Headers: []kgo.RecordHeader{{Key: "round", Value: []byte(own)}},
			}
			if i%17 == 0 {
				records[i].Value = nil
			}
		}
		probe.Must(t, producer.ProduceSync(ctx, records...).FirstErr())
	}
	small := []kgo.Opt{kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchMaxBytes(1000)}
	for _, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression()} {
		producer := newClient(t, s.addrs, append(small, kgo.ProducerBatchCompression(codec))...)
		for _, topic := range []string{"events", "profiles", own} {
			write(producer, topic, "record", 900)
		}
	}
	if trim {
		var before kadm.Offsets
		before.AddOffset(own, 0, 123, -1)
		deleted, err := admin.DeleteRecords(ctx, before)
		probe.Must(t, err)
		probe.Must(t, deleted.Error())
	}

	for _, group := range []string{"billing", own} {
		member := newClient(t, s.addrs, kgo.ConsumerGroup(group), kgo.ConsumeTopics("events"), kgo.DisableAutoCommit())
		probe.Must(t, member.PollRecords(ctx, 100).Err())
		probe.Must(t, member.CommitUncommittedOffsets(ctx))
		member.Close()
	}

	payer := newClient(t, s.addrs, append(small, kgo.TransactionalID("payer"), kgo.TransactionTimeout(10*time.Minute))...)
	for i := range 9 {
		probe.Must(t, payer.BeginTransaction())
		write(payer, "payments", map[bool]string{true: "committed", false: "aborted"}[i%2 == 0], 30)
		if i < 8 {
			probe.Must(t, payer.EndTransaction(ctx, i%2 == 0))
		}
	}
	return func() {
		probe.Must(t, payer.EndTransaction(patiently(t), kgo.TryCommit))
		probe.Eventually(t, "the transaction that was left open can be read", func() bool {
			committed := 0
			for name, records := range s.holdings().committed {
				for _, r := range records {
					if strings.HasPrefix(name, "payments") {
						committed++
						if r.Value != nil && !strings.HasPrefix(*r.Value, "committed") {
							t.Fatalf("read_committed gave %q", *r.Value)
						}
					}
				}
			}
			return committed == (round+1)*5*30
		})
	}
}

// holdings has only each key's last record of the compacted topic, since the cleaners go on working.
func (s *site) holdings() holdings {
	s.t.Helper()
	h := holdingsOf(s.t, s.addrs)
	for _, level := range []map[string][]record{h.committed, h.uncommitted} {
		for partition := range partitions {
			name, last := fmt.Sprint("profiles-", partition), map[string]record{}
			for _, r := range level[name] {
				last[*r.Key] = r
			}
			level[name] = slices.SortedFunc(maps.Values(last), func(a, b record) int { return int(a.Offset - b.Offset) })
		}
	}
	return h
}

func (s *site) expect(who string, want holdings) {
	s.t.Helper()
	s.holdings().expect(s.t, who, want)
	described, err := kadm.NewClient(newClient(s.t, s.addrs)).DescribeTopicConfigs(patiently(s.t), slices.Collect(maps.Keys(topicSettings))...)
	probe.Must(s.t, err)
	for _, topic := range described {
		got := probe.Settings{}
		for _, config := range topic.Configs {
			if _, wanted := topicSettings[topic.Name][config.Key]; wanted {
				got[config.Key] = config.MaybeValue()
			}
		}
		probe.Equal(s.t, "the settings of "+topic.Name+" on "+who, got, topicSettings[topic.Name])
	}
}

func TestGregorTakesOverFromKafkaAndKafkaTakesBack(t *testing.T) {
	for i, release := range apache.Releases {
		for how, clean := range map[string]bool{"stopped": true, "killed": false} {
			t.Run(release.Version+" "+how, func(t *testing.T) {
				s := newSite(t, release)
				stopKafka := s.runKafka()
				commit := s.work(0, clean) // Kafka itself forgets a DeleteRecords that comes just before a kill
				before := s.holdings()
				stopKafka(clean)

				stopGregor := s.runGregor()
				s.expect("Gregor", before)
				commit()
				commit = s.work(1, true)
				if i > 0 && !*backToAny {
					commit()
					return
				}
				before = s.holdings()
				stopGregor()

				stopKafka = s.runKafka()
				s.expect("Kafka after Gregor", before)
				commit()
				commit = s.work(2, clean)
				before = s.holdings()
				stopKafka(clean)

				s.runGregor()
				s.expect("Gregor the second time", before)
				commit()
			})
		}
	}
}
