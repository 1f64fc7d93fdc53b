package main

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// fetchVersion is the newest that every contender serves.
	fetchVersion = 5
	// fetchOffsetFromEnd places the offset in a request for one partition: the log start offset and a size follow it.
	fetchOffsetFromEnd = 8 + 8 + 4
	// prefillBytes is far more than a processor's caches hold.
	prefillBytes  = 512 << 20
	readBackBytes = 1 << 20
)

// A fetchLoad fills a log, then walks through it again and again.
type fetchLoad struct {
	batch    batchSpec
	maxBytes int32
}

func (fetchLoad) diskBytes(s shape) int64 { return min(prefillBytes, s.maxBytes) }

func (f fetchLoad) run(ctx context.Context, t topic, s shape, timed stopwatch) error {
	ledgers := newLedgers(f.batch, s.connections)
	batchBytes := ledgers[0].each.bytes
	if err := fill(ctx, t, ledgers, max(1, f.diskBytes(s)/int64(s.connections)/batchBytes)); err != nil {
		return fmt.Errorf("filling the log: %w", err)
	}
	c, err := connect(ctx, t, ledgers, func(l *ledger) exchange {
		return &walker{fetcher: newFetcher(t, l, f.maxBytes), stride: max(1, int64(f.maxBytes)/batchBytes)}
	})
	if err != nil {
		return err
	}
	defer c.close()
	return c.press(ctx, s, unlimited, timed)
}

// readBack fails unless each partition holds exactly what its ledger says.
func readBack(ctx context.Context, t topic, ledgers []*ledger) error {
	ends, err := t.endOffsets(ctx)
	if err != nil {
		return err
	}
	for _, l := range ledgers {
		if got, want := ends[l.partition], l.offsetOf(l.acknowledged); got != want {
			return fmt.Errorf("partition %d ends at offset %d, but %d records were acknowledged", l.partition, got, want)
		}
	}
	err = complete(ctx, t, ledgers, func(l *ledger) exchange { return &auditor{fetcher: newFetcher(t, l, readBackBytes)} })
	if err != nil {
		return fmt.Errorf("reading back: %w", err)
	}
	return nil
}

// A fetcher asks for a ledger's batches by number, and compares the answers with it.
type fetcher struct {
	ledger   *ledger
	frame    []byte
	response kmsg.FetchResponse
}

func newFetcher(t topic, l *ledger, maxBytes int32) fetcher {
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.Partition, partition.PartitionMaxBytes = l.partition, maxBytes
	request := kmsg.NewPtrFetchRequest()
	// The Java consumer's defaults.
	request.Version, request.MaxWaitMillis, request.MinBytes, request.MaxBytes = fetchVersion, 500, 1, 50<<20
	request.Topics = []kmsg.FetchRequestTopic{{Topic: t.name, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	return fetcher{ledger: l, frame: encode(request), response: kmsg.FetchResponse{Version: fetchVersion}}
}

func (f *fetcher) requestFrom(n int64) []byte {
	binary.BigEndian.PutUint64(f.frame[len(f.frame)-fetchOffsetFromEnd:], uint64(f.ledger.offsetOf(n)))
	return f.frame
}

func (f *fetcher) checkFrom(n int64, body []byte) (tally, error) {
	if err := f.response.UnsafeReadFrom(body); err != nil {
		return tally{}, fmt.Errorf("fetch: %w", err)
	}
	if len(f.response.Topics) != 1 || len(f.response.Topics[0].Partitions) != 1 {
		return tally{}, fmt.Errorf("fetch: %w", errWrongPartitions)
	}
	answer := &f.response.Topics[0].Partitions[0]
	if err := refusal("fetch", answer.ErrorCode); err != nil {
		return tally{}, err
	}
	return f.ledger.match(n, answer.RecordBatches)
}

// A walker goes round its partition without end. To have several fetches in flight it
// cannot wait to see where each ends, so it steps by the batches that fit in one.
type walker struct {
	fetcher
	stride          int64
	asked, answered int64
}

func (w *walker) next() []byte { return w.requestFrom(w.step(&w.asked)) }

func (w *walker) check(body []byte) (tally, error) { return w.checkFrom(w.step(&w.answered), body) }

// step moves a cursor on, and returns where it was.
func (w *walker) step(cursor *int64) int64 {
	n := *cursor
	if *cursor += w.stride; *cursor >= w.ledger.acknowledged {
		*cursor = 0
	}
	return n
}

// An auditor reads every batch once, each fetch from where the last one ended.
type auditor struct {
	fetcher
	read int64
}

func (a *auditor) next() []byte {
	if a.read >= a.ledger.acknowledged {
		return nil
	}
	return a.requestFrom(a.read)
}

func (a *auditor) check(body []byte) (tally, error) {
	done, err := a.checkFrom(a.read, body)
	a.read += done.records / a.ledger.each.records
	return done, err
}
