package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"

	"gregor/protocol/record"
)

const (
	// distinctBatches is how many batches a partition gets in rotation, so that one out of place shows.
	distinctBatches = 3
	// stampedBytes is the start of a batch, where a broker writes the offset and the leader epoch.
	stampedBytes = record.LogOverhead + 4
)

// plainBatch is the header from a producer that is not idempotent.
var plainBatch = record.Header{LeaderEpoch: -1, ProducerID: -1, ProducerEpoch: -1, BaseSequence: -1}

// A batchSpec describes uncompressed batches of keyless records: as many as fit in maxBytes, or one.
type batchSpec struct {
	valueBytes int
	maxBytes   int
}

func (s batchSpec) build(random *rand.ChaCha8) (batch []byte, records int) {
	var b record.Builder
	b.Reset(plainBatch)
	r := record.Record{Timestamp: time.Now().UnixMilli(), Value: make([]byte, s.valueBytes)}
	for b.Len() == 0 || b.SizeWith(r) <= s.maxBytes {
		_, _ = random.Read(r.Value)
		b.Add(r)
		r.Offset++
	}
	return b.AppendTo(nil), b.Len()
}

// A ledger is what one partition must hold: its batches in rotation, as many as were acknowledged.
type ledger struct {
	partition int32
	batches   [distinctBatches][]byte
	// each is the size of every batch.
	each         tally
	acknowledged int64
}

func newLedgers(spec batchSpec, partitions int) []*ledger {
	random := rand.NewChaCha8([32]byte{})
	ledgers := make([]*ledger, partitions)
	for p := range ledgers {
		l := &ledger{partition: int32(p)}
		for i := range l.batches {
			batch, records := spec.build(random)
			l.batches[i], l.each = batch, tally{records: int64(records), bytes: int64(len(batch))}
		}
		ledgers[p] = l
	}
	return ledgers
}

// offsetOf returns the first offset of the partition's nth batch.
func (l *ledger) offsetOf(n int64) int64 { return n * l.each.records }

// match compares fetched bytes with the batches from the nth on, and counts the whole ones.
// A broker may end with part of a batch, which is of no use to a consumer.
func (l *ledger) match(n int64, fetched []byte) (tally, error) {
	var total tally
	for size := int(l.each.bytes); len(fetched) >= size; fetched, n = fetched[size:], n+1 {
		sent, offset := l.batches[n%distinctBatches], l.offsetOf(n)
		if got := int64(binary.BigEndian.Uint64(fetched)); got != offset {
			return total, fmt.Errorf("the batch at offset %d came in place of %d", got, offset)
		}
		if !bytes.Equal(fetched[8:record.LogOverhead], sent[8:record.LogOverhead]) ||
			!bytes.Equal(fetched[stampedBytes:size], sent[stampedBytes:]) {
			return total, fmt.Errorf("the batch at offset %d differs from what was sent", offset)
		}
		total.add(l.each)
	}
	if total.records == 0 {
		return total, fmt.Errorf("no whole batch came from offset %d", l.offsetOf(n))
	}
	return total, nil
}
