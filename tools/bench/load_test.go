package main

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"gregor/broker/brokertest"
)

func startTopic(t *testing.T, partitions, replicas int) topic {
	t.Helper()
	topic := topic{addr: brokertest.Start(t, brokertest.Options{Brokers: replicas}).Addrs()[0], name: "bench", partitions: partitions, replicas: replicas}
	if err := topic.create(t.Context()); err != nil {
		t.Fatal(err)
	}
	return topic
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want an error with %q", err, text)
	}
}

func TestEveryProduceAndFetchRowRunsWithinItsBytes(t *testing.T) {
	s := shape{connections: 2, inFlight: 3, duration: 50 * time.Millisecond, maxBytes: 5 << 20}
	for _, r := range rows {
		if r.setup.settings != nil {
			continue
		}
		t.Run(r.name, func(t *testing.T) {
			topic, load := startTopic(t, s.connections, r.setup.brokers), r.trial.(onNewTopics).load
			var done tally
			err := load.run(t.Context(), topic, s, func(work func() (tally, error)) (err error) {
				done, err = work()
				return err
			})
			if err != nil {
				t.Fatal(err)
			}
			if done.records == 0 {
				t.Fatal("nothing was counted")
			}
			ends, err := topic.endOffsets(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			if stored := (ends[0] + ends[1]) * done.bytes / done.records; stored > load.diskBytes(s) {
				t.Errorf("stored %d bytes, over the bound of %d", stored, load.diskBytes(s))
			}
		})
	}
}

func TestReadBackNoticesALogThatDiffersFromWhatWasAcknowledged(t *testing.T) {
	// More than one fetch reads.
	const batches = 100
	topic, ledgers := startTopic(t, 2, 1), newLedgers(usualBatch, 2)
	if err := fill(t.Context(), topic, ledgers, batches); err != nil {
		t.Fatal(err)
	}
	if err := readBack(t.Context(), topic, ledgers); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		name   string
		change func(*ledger)
		want   string
	}{
		{"a lost batch", func(l *ledger) { l.acknowledged++ }, "partition 1 ends at offset"},
		{"an extra batch", func(l *ledger) { l.acknowledged-- }, "partition 1 ends at offset"},
		{"batches out of order", func(l *ledger) { slices.Reverse(l.batches[:]) }, "differs from what was sent"},
		{"another partition's batches", func(l *ledger) { l.batches = ledgers[0].batches }, "differs from what was sent"},
		{"one changed bit", func(l *ledger) {
			l.batches[2] = slices.Clone(l.batches[2])
			l.batches[2][l.each.bytes-2] ^= 1
		}, "differs from what was sent"},
	} {
		t.Run(c.name, func(t *testing.T) {
			changed := *ledgers[1]
			c.change(&changed)
			wantError(t, readBack(t.Context(), topic, []*ledger{ledgers[0], &changed}), c.want)
		})
	}
}

func TestARefusedRequestFailsTheRun(t *testing.T) {
	topic, ledgers := startTopic(t, 1, 1), newLedgers(batchSpec{valueBytes: 2 << 20}, 1)
	if err := fill(t.Context(), topic, ledgers, 1); !errors.Is(err, kerr.MessageTooLarge) {
		t.Errorf("producing too large a batch: got %v", err)
	}
	ledgers[0].acknowledged = 2
	err := complete(t.Context(), topic, ledgers, func(l *ledger) exchange {
		return &auditor{fetcher: newFetcher(topic, l, readBackBytes), read: 1}
	})
	if !errors.Is(err, kerr.OffsetOutOfRange) {
		t.Errorf("fetching past the end: got %v", err)
	}
}

func TestOnlyWholeBatchesCount(t *testing.T) {
	l := newLedgers(usualBatch, 1)[0]
	partial := l.batches[1][:l.each.bytes-1]
	if got, err := l.match(0, slices.Concat(l.batches[0], partial)); err != nil || got != l.each {
		t.Errorf("got %v, %v; want %v", got, err, l.each)
	}
	_, err := l.match(1, partial)
	wantError(t, err, "no whole batch")
	_, err = l.match(distinctBatches, l.batches[0])
	wantError(t, err, "the batch at offset 0 came in place of")
}

func TestAWalkerCoversTheLogAndStartsOver(t *testing.T) {
	w := walker{fetcher: fetcher{ledger: &ledger{acknowledged: 10}}, stride: 4}
	var got []int64
	for range 5 {
		got = append(got, w.step(&w.asked))
	}
	if want := []int64{0, 4, 8, 0, 4}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
