package cluster_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	topic      = "ledger"
	partitions = 6
	brokers    = 3
	// stride is how many more records of each partition count as progress.
	stride = 100
	// window bounds a partition's unacknowledged records, so that one that is stuck holds up no other.
	window = stride / 2
)

// valueAt is what a partition must hold at an offset. A lost, repeated or reordered record shifts all that follow.
func valueAt(partition int32, offset int64) []byte {
	return fmt.Appendf(nil, "%d/%0100d", partition, offset)
}

type counts [partitions]atomic.Int64

// traffic is an idempotent acks=all producer that never rests, and a consumer on its heels.
type traffic struct {
	t     *testing.T
	seeds []string
	// stop ends the producing. The consumer goes on until the test ends.
	stop func()

	sent, acknowledged, consumed counts
	failed                       sync.Once
}

func newClient(t *testing.T, seeds []string, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	// A client that gives up soon on a silent broker keeps the tests short, and retries more.
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(seeds...),
		kgo.MetadataMinAge(50*time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }),
		kgo.RequestTimeoutOverhead(time.Second), kgo.ProduceRequestTimeout(time.Second), kgo.FetchMaxWait(200*time.Millisecond))...)
	must(t, err)
	t.Cleanup(client.Close)
	return client
}

func startTraffic(t *testing.T, seeds []string, minISR string) *traffic {
	t.Helper()
	tr := &traffic{t: t, seeds: seeds}
	creator, err := kgo.NewClient(kgo.SeedBrokers(seeds...))
	must(t, err)
	defer creator.Close()
	eventually(t, func() error {
		// Not through kadm, which would answer from its cache.
		known, err := kmsg.NewPtrMetadataRequest().RequestWith(t.Context(), creator)
		if err == nil && len(known.Brokers) < brokers {
			err = fmt.Errorf("the cluster is only %+v", known.Brokers)
		}
		return err
	})
	_, err = kadm.NewClient(creator).CreateTopic(t.Context(), partitions, brokers, map[string]*string{"min.insync.replicas": &minISR}, topic)
	must(t, err)
	tr.awaitInSync()

	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	producer := newClient(t, seeds, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.StopProducerOnDataLossDetected())
	consumer := tr.newConsumer()
	producing, stop := context.WithCancel(t.Context())
	stopped := make(chan struct{})
	tr.stop = func() {
		stop()
		<-stopped
	}
	running.Go(func() {
		defer close(stopped)
		tr.produce(producing, producer)
	})
	running.Go(func() {
		for t.Context().Err() == nil {
			tr.consume(t.Context(), consumer, &tr.consumed)
		}
	})
	tr.awaitProgress()
	return tr
}

// fail reports only the first fault, since the rest follow from it.
func (tr *traffic) fail(format string, args ...any) {
	if tr.t.Context().Err() == nil {
		tr.failed.Do(func() { tr.t.Errorf(format, args...) })
	}
}

func (tr *traffic) produce(ctx context.Context, producer *kgo.Client) {
	for tick := time.Tick(3 * time.Millisecond); ctx.Err() == nil; <-tick {
		for p := range int32(partitions) {
			offset := tr.sent[p].Load()
			if offset-tr.acknowledged[p].Load() >= window {
				continue
			}
			tr.sent[p].Add(1)
			producer.Produce(context.Background(), &kgo.Record{Topic: topic, Partition: p, Value: valueAt(p, offset)}, func(r *kgo.Record, err error) {
				if err != nil || r.Offset != offset {
					tr.fail("record %d of partition %d was acknowledged at offset %d, with error %v", offset, p, r.Offset, err)
				}
				tr.acknowledged[p].Add(1)
			})
		}
	}
}

func (tr *traffic) newConsumer() *kgo.Client {
	return newClient(tr.t, tr.seeds, kgo.ConsumeTopics(topic), kgo.ConsumeStartOffset(kgo.NewOffset().AtStart()), kgo.ConsumeResetOffset(kgo.NoResetOffset()))
}

// consume checks one poll's records.
func (tr *traffic) consume(ctx context.Context, consumer *kgo.Client, read *counts) {
	fetches := consumer.PollFetches(ctx)
	fetches.EachError(func(_ string, p int32, err error) {
		if _, lost := errors.AsType[*kgo.ErrDataLoss](err); lost || errors.Is(err, kerr.OffsetOutOfRange) {
			tr.fail("partition %d lost records that had been consumed: %v", p, err)
		}
	})
	fetches.EachRecord(func(r *kgo.Record) {
		if due := read[r.Partition].Add(1) - 1; r.Offset != due || !bytes.Equal(r.Value, valueAt(r.Partition, due)) {
			tr.fail("partition %d gave %s at offset %d, where record %d was due", r.Partition, r.Value, r.Offset, due)
		}
	})
}

// awaitProgress waits until every partition has taken and served records that are sent from now on.
func (tr *traffic) awaitProgress() {
	tr.t.Helper()
	var goals counts
	for p := range goals {
		goals[p].Store(tr.sent[p].Load() + stride)
	}
	tr.awaitCounts(&goals)
}

func (tr *traffic) awaitCounts(goals *counts) {
	tr.t.Helper()
	eventually(tr.t, func() error {
		if tr.t.Failed() {
			tr.t.FailNow()
		}
		for p := range goals {
			if acknowledged, consumed, goal := tr.acknowledged[p].Load(), tr.consumed[p].Load(), goals[p].Load(); min(acknowledged, consumed) < goal {
				return fmt.Errorf("partition %d has acknowledged %d and served %d of %d records", p, acknowledged, consumed, goal)
			}
		}
		return nil
	})
}

// awaitPartitions waits until every broker's account of every partition is as wanted.
func (tr *traffic) awaitPartitions(what string, wanted func(kadm.PartitionDetail) bool) {
	tr.t.Helper()
	for _, seed := range tr.seeds {
		eventually(tr.t, func() error {
			details, err := tr.describe(seed)
			if i := slices.IndexFunc(details, func(d kadm.PartitionDetail) bool { return !wanted(d) }); i >= 0 {
				return fmt.Errorf("%s does not show %s: %+v", seed, what, details[i])
			}
			return err
		})
	}
}

func (tr *traffic) awaitInSync() {
	tr.t.Helper()
	tr.awaitPartitions("full ISRs", func(d kadm.PartitionDetail) bool { return d.Leader >= 0 && len(d.ISR) == brokers })
}

// describe uses a new client, which has cached nothing and knows only one broker.
func (tr *traffic) describe(seed string) ([]kadm.PartitionDetail, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(seed))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	topics, err := kadm.NewClient(client).ListTopics(tr.t.Context(), topic)
	if err == nil && len(topics[topic].Partitions) != partitions {
		err = fmt.Errorf("%s describes the topic as %+v", seed, topics[topic])
	}
	return topics[topic].Partitions.Sorted(), err
}

// readBack has a new consumer read at least what has been acknowledged by now.
func (tr *traffic) readBack() {
	tr.t.Helper()
	consumer := tr.newConsumer()
	defer consumer.Close()
	ctx, cancel := context.WithTimeout(tr.t.Context(), patience)
	defer cancel()
	var read counts
	for p := range read {
		for goal := tr.acknowledged[p].Load(); read[p].Load() < goal; tr.consume(ctx, consumer, &read) {
			if ctx.Err() != nil {
				tr.t.Fatalf("partition %d gave back %d of %d records", p, read[p].Load(), goal)
			}
		}
	}
}

// audit ends the traffic, and checks that each record sent is there once, and that the replicas are the same.
func (tr *traffic) audit(homes []installation) {
	tr.t.Helper()
	tr.awaitInSync()
	tr.awaitProgress()
	tr.stop()
	tr.awaitCounts(&tr.sent)
	tr.readBack()
	admin := kadm.NewClient(newClient(tr.t, tr.seeds))
	eventually(tr.t, func() error {
		ends, err := admin.ListEndOffsets(tr.t.Context(), topic)
		for p := range partitions {
			if end, sent := ends[topic][int32(p)], tr.sent[p].Load(); end.Offset != sent {
				return errors.Join(err, fmt.Errorf("partition %d ends at %+v after %d records", p, end, sent))
			}
			first := homes[0].logBytes(tr.t, p)
			for id, home := range homes {
				if other := home.logBytes(tr.t, p); len(other) == 0 || !bytes.Equal(first, other) {
					return fmt.Errorf("partition %d has %d bytes on broker 0, and %d others on broker %d", p, len(first), len(other), id)
				}
			}
		}
		return nil
	})
}
