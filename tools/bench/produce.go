package main

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// produceVersion is the newest that every contender serves.
const produceVersion = 3

// A produceLoad sends one batch a request, then reads everything back.
type produceLoad struct {
	batch batchSpec
}

func (produceLoad) diskBytes(s shape) int64 { return s.maxBytes }

func (p produceLoad) run(ctx context.Context, t topic, s shape, timed stopwatch) error {
	ledgers := newLedgers(p.batch, s.connections)
	c, err := connect(ctx, t, ledgers, func(l *ledger) exchange { return newProducer(t, l, unlimited) })
	if err != nil {
		return err
	}
	defer c.close()
	if err := c.press(ctx, s, s.maxBytes/ledgers[0].each.bytes, timed); err != nil {
		return err
	}
	return readBack(ctx, t, ledgers)
}

// fill gives each ledger's partition so many batches.
func fill(ctx context.Context, t topic, ledgers []*ledger, batches int64) error {
	return complete(ctx, t, ledgers, func(l *ledger) exchange { return newProducer(t, l, batches) })
}

// A producer sends a ledger's batches, up to a limit, and enters each acknowledgement there.
type producer struct {
	ledger      *ledger
	frames      [distinctBatches][]byte
	sent, limit int64
	response    kmsg.ProduceResponse
}

func newProducer(t topic, l *ledger, limit int64) *producer {
	p := &producer{ledger: l, limit: limit, response: kmsg.ProduceResponse{Version: produceVersion}}
	for i, batch := range l.batches {
		request := kmsg.NewPtrProduceRequest()
		request.Version, request.Acks = produceVersion, t.acks()
		request.Topics = []kmsg.ProduceRequestTopic{{
			Topic:      t.name,
			Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: l.partition, Records: batch}},
		}}
		p.frames[i] = encode(request)
	}
	return p
}

func (p *producer) next() []byte {
	if p.sent == p.limit {
		return nil
	}
	frame := p.frames[p.sent%distinctBatches]
	p.sent++
	return frame
}

func (p *producer) check(body []byte) (tally, error) {
	if err := p.response.UnsafeReadFrom(body); err != nil {
		return tally{}, fmt.Errorf("produce: %w", err)
	}
	if len(p.response.Topics) != 1 || len(p.response.Topics[0].Partitions) != 1 {
		return tally{}, fmt.Errorf("produce: %w", errWrongPartitions)
	}
	answer, l := &p.response.Topics[0].Partitions[0], p.ledger
	if err := refusal("produce", answer.ErrorCode); err != nil {
		return tally{}, err
	}
	if want := l.offsetOf(l.acknowledged); answer.BaseOffset != want {
		return tally{}, fmt.Errorf("produce: acknowledged at offset %d in place of %d", answer.BaseOffset, want)
	}
	l.acknowledged++
	return l.each, nil
}
