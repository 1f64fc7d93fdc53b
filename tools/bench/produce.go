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
	p := &producer{ledger: l, limit: limit}
	for i, batch := range l.batches {
		p.frames[i] = encode(t.produceRequest(l.partition, batch))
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
	offset, err := acknowledgement(&p.response, body)
	if err != nil {
		return tally{}, err
	}
	l := p.ledger
	if want := l.offsetOf(l.acknowledged); offset != want {
		return tally{}, fmt.Errorf("produce: acknowledged at offset %d in place of %d", offset, want)
	}
	l.acknowledged++
	return l.each, nil
}

func (t topic) produceRequest(partition int32, batch []byte) *kmsg.ProduceRequest {
	request := kmsg.NewPtrProduceRequest()
	request.Version, request.Acks = produceVersion, t.acks()
	request.Topics = []kmsg.ProduceRequestTopic{{
		Topic:      t.name,
		Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: batch}},
	}}
	return request
}

// acknowledgement decodes the answer for one batch into response, and returns the batch's offset.
func acknowledgement(response *kmsg.ProduceResponse, body []byte) (int64, error) {
	response.Version = produceVersion
	if err := response.UnsafeReadFrom(body); err != nil {
		return 0, fmt.Errorf("produce: %w", err)
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return 0, fmt.Errorf("produce: %w", errWrongPartitions)
	}
	answer := &response.Topics[0].Partitions[0]
	return answer.BaseOffset, refusal("produce", answer.ErrorCode)
}
