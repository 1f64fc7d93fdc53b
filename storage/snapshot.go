package storage

import (
	"encoding/binary"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
)

const (
	snapshotVersion     = 1
	snapshotChecksummed = 6 // where the bytes under the checksum begin
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// snapshot is the producer state that the batches below offset give, in Kafka's format.
type snapshot struct {
	offset  int64
	encoded []byte
}

// snapshot writes one entry for each remembered batch, oldest first. Kafka
// writes only the last, and when it reads several it keeps only the last. With
// all five, a retry is still recognised after a restart.
func (ps *producers) snapshot(offset int64) *snapshot {
	b := kbin.AppendInt16(nil, snapshotVersion)
	b = append(b, make([]byte, 8)...) // checksum and count
	entries := 0
	for _, id := range slices.Sorted(maps.Keys(ps.byID)) {
		p := ps.byID[id]
		batches := p.batches
		if len(batches) == 0 {
			batches = []producerBatch{{lastSequence: -1, lastOffset: -1}}
		}
		for i, batch := range batches {
			if i == len(batches)-1 {
				// The last entry's time decides expiry. Under log append time it is the batch's own anyway.
				batch.timestamp = p.timeForSnapshot(batch)
			}
			b = kbin.AppendInt16(kbin.AppendInt64(b, id), p.epoch)
			b = kbin.AppendInt64(kbin.AppendInt32(b, batch.lastSequence), batch.lastOffset)
			b = kbin.AppendInt64(kbin.AppendInt32(b, batch.offsetDelta), batch.timestamp)
			b = kbin.AppendInt64(kbin.AppendInt32(b, p.coordinatorEpoch), p.transactionStart)
			entries++
		}
	}
	binary.BigEndian.PutUint32(b[snapshotChecksummed:], uint32(entries))
	binary.BigEndian.PutUint32(b[2:], crc32.Checksum(b[snapshotChecksummed:], castagnoli))
	return &snapshot{offset, b}
}

// timeForSnapshot returns the batch's own time if that is close to when it was seen.
func (p *producer) timeForSnapshot(b producerBatch) int64 {
	const closeMs = 60_000
	if b.timestamp >= p.seenMs-closeMs && b.timestamp <= p.seenMs+closeMs {
		return b.timestamp
	}
	return p.seenMs
}

// decodeSnapshot reports false for a file that is not a whole snapshot.
func decodeSnapshot(encoded []byte) (ps producers, ok bool) {
	entries, err := DecodeSnapshot(encoded)
	if err != nil {
		return producers{}, false
	}
	for _, e := range entries {
		p := ps.get(e.ProducerID)
		p.epoch, p.seenMs, p.coordinatorEpoch, p.transactionStart = e.ProducerEpoch, e.LastTimestamp, e.CoordinatorEpoch, e.TransactionStart
		if e.LastOffset >= 0 && e.LastSequence >= 0 {
			p.remember(producerBatch{e.LastSequence, e.OffsetDelta, e.LastOffset, e.LastTimestamp})
		}
	}
	for _, p := range ps.byID {
		if p.transactionStart != noTransaction {
			ps.open = append(ps.open, p.transactionStart)
		}
	}
	slices.Sort(ps.open)
	return ps, true
}
