package storage

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"testing"

	"gregor/conf"
	"gregor/protocol/record"
)

// fullBatch returns a zstd batch of "big=<zeros>" and a tombstone for "gone" that decompresses to exactly
// what earlier releases admitted. The zeros are written as runs, so that they never take memory here.
func fullBatch(c *compacted) []byte {
	tombstone := []byte("\x14\x00\x00\x02\x08gone\x01\x00")
	const framing = 5 + 3 + 4 + 5 + 1 // length, deltas, key, the value's length, headers
	zeros := conf.MaxDecompressedBatchBytes - len(tombstone) - framing
	opening := binary.AppendVarint(append(binary.AppendVarint(nil, int64(zeros+framing-5)), "\x00\x00\x00\x06big"...), int64(zeros))

	batch := slices.Concat(c.batch(record.Header{ProducerID: noProducer, Codec: record.Zstd}, "a", "b")[:record.HeaderSize], []byte("\x28\xb5\x2f\xfd\x00\x38"))
	block := func(kind, size int, content ...byte) {
		word := size<<3 | kind
		batch = slices.Concat(batch, []byte{byte(word), byte(word >> 8), byte(word >> 16)}, content)
	}
	const raw, lastRaw, run, runBytes = 0, 1, 2, 128 << 10
	block(raw, len(opening), opening...)
	for left := zeros + 1; left > 0; left -= runBytes {
		block(run, min(left, runBytes), 0)
	}
	block(lastRaw, len(tombstone), tombstone...)
	binary.BigEndian.PutUint32(batch[8:], uint32(len(batch)-record.LogOverhead))
	binary.BigEndian.PutUint32(batch[17:], crc32.Checksum(batch[21:], castagnoli))
	return batch
}

func TestBatchTooFullForADeleteHorizonDoesNotStopCompaction(t *testing.T) {
	c := newCompacted(t)
	c.append(fullBatch(c))
	c.write("a=1")
	c.write("a=2")
	c.seal()
	c.clean()
	if cleaned, entries := c.Offsets().Cleaned, len(c.entries()); cleaned != 4 || entries != 2 {
		t.Fatalf("the log is cleaned up to %d, and has %d batches", cleaned, entries)
	}
	if due := c.currentView().revisit; due != (revisit{never, never}) {
		t.Errorf("it is to be cleaned again for nothing: %+v", due)
	}
	c.write("big=small")
	c.seal()
	c.age()
	c.want("3:a=2 4:big=small")
}
