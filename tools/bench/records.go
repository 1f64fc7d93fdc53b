package main

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol/record"
)

// setUpInFlight is the window of requests that are not measured.
const setUpInFlight = 5

// feed appends the records from one offset up to another to partition 0, so many to a batch.
// It asks recordAt for each in turn, and is done with one before it asks for the next.
func (t topic) feed(ctx context.Context, from, to, perBatch int64, recordAt func(offset int64) record.Record) error {
	leaders, err := t.leaders(ctx)
	if err != nil {
		return err
	}
	return converse(ctx, leaders[0], setUpInFlight, &feeder{topic: t, recordAt: recordAt, perBatch: perBatch, sent: from, acknowledged: from, end: to})
}

type feeder struct {
	topic                             topic
	recordAt                          func(offset int64) record.Record
	perBatch, sent, acknowledged, end int64

	builder  record.Builder
	batch    []byte
	response kmsg.ProduceResponse
}

func (f *feeder) next() []byte {
	if f.sent == f.end {
		return nil
	}
	f.builder.Reset(plainBatch)
	for i := range min(f.perBatch, f.end-f.sent) {
		r := f.recordAt(f.sent)
		r.Offset = i
		f.builder.Add(r)
		f.sent++
	}
	f.batch = f.builder.AppendTo(f.batch[:0])
	return encode(f.topic.produceRequest(0, f.batch))
}

func (f *feeder) check(body []byte) (tally, error) {
	offset, err := acknowledgement(&f.response, body)
	if err == nil && offset != f.acknowledged {
		err = fmt.Errorf("produce: acknowledged at offset %d in place of %d", offset, f.acknowledged)
	}
	f.acknowledged += f.perBatch
	return tally{}, err
}

// readCommitted visits what a read_committed consumer gets, once the partitions have these ends.
func (t topic) readCommitted(ctx context.Context, ends map[int32]int64, visit func(*kgo.Record) error) error {
	// The last markers may be on their way.
	var found map[int32]int64
	err := await(ctx, func(ctx context.Context) (err error) {
		found, err = t.endOffsets(ctx)
		for partition, end := range found {
			if end < ends[partition] {
				return fmt.Errorf("partition %d ends at offset %d, short of %d", partition, end, ends[partition])
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	unread := map[int32]kgo.Offset{}
	for partition, end := range found {
		if end != ends[partition] {
			return fmt.Errorf("partition %d ends at offset %d, beyond %d", partition, end, ends[partition])
		}
		if end > 0 {
			unread[partition] = kgo.NewOffset().AtStart()
		}
	}
	consumer, err := kgo.NewClient(kgo.SeedBrokers(t.addr), kgo.DisableClientMetrics(),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{t.name: maps.Clone(unread)}),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	if err != nil {
		return err
	}
	defer consumer.Close()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for len(unread) > 0 {
		fetches := consumer.PollFetches(ctx)
		if err := errors.Join(fetches.Err(), ctx.Err()); err != nil {
			return fmt.Errorf("reading back: %w", err)
		}
		for r := range fetches.RecordsAll() {
			if r.Offset == ends[r.Partition]-1 {
				delete(unread, r.Partition)
			}
			if r.Attrs.IsControl() {
				continue
			}
			if err := visit(r); err != nil {
				return fmt.Errorf("partition %d, offset %d: %w", r.Partition, r.Offset, err)
			}
		}
	}
	return nil
}
