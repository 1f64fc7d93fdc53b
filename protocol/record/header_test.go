package record

import (
	"bytes"
	"errors"
	"math"
	"testing"
)

func TestParseHeaderNeedsOnlyTheHeader(t *testing.T) {
	batch := plainBatch(0, sample())
	batch.FirstOffset, batch.PartitionLeaderEpoch, batch.Attributes = 40, 5, 0x38
	batch.ProducerID, batch.ProducerEpoch, batch.FirstSequence = 9, 3, 11
	r := Record{Offset: 7, Timestamp: now, Value: []byte("v")}
	for _, c := range []struct {
		entry  []byte
		needed int
		want   Header
	}{
		{encodeBatch(batch, LZ4), 61, Header{
			Magic: 2, BaseOffset: 40, LastOffset: 42, LeaderEpoch: 5, MaxTimestamp: now + 7, Codec: LZ4,
			LogAppendTime: true, Transactional: true, Control: true, ProducerID: 9, ProducerEpoch: 3, BaseSequence: 11, RecordCount: 3,
		}},
		{encodeMessage(1, 8|int8(Gzip), r), 26, Header{
			Magic: 1, BaseOffset: 7, LastOffset: 7, LeaderEpoch: -1, MaxTimestamp: now, Codec: Gzip,
			LogAppendTime: true, ProducerID: -1, ProducerEpoch: -1, BaseSequence: -1, RecordCount: -1,
		}},
		{encodeMessage(0, 8, r), 18, Header{
			BaseOffset: 7, LastOffset: 7, LeaderEpoch: -1, MaxTimestamp: -1,
			ProducerID: -1, ProducerEpoch: -1, BaseSequence: -1, RecordCount: 1,
		}},
	} {
		c.want.Size = len(c.entry)
		if got, err := ParseHeader(c.entry[:c.needed]); err != nil || got != c.want {
			t.Errorf("got %+v, %v\nwant %+v", got, err, c.want)
		}
		for size := range c.needed {
			if _, err := ParseHeader(c.entry[:size]); !errors.Is(err, ErrTruncated) {
				t.Errorf("%d bytes of magic %d: %v", size, c.want.Magic, err)
			}
		}
		if allocs := testing.AllocsPerRun(10, func() { must(ParseHeader(c.entry)) }); allocs != 0 {
			t.Errorf("%v allocations for magic %d", allocs, c.want.Magic)
		}
	}
}

func TestParseHeaderRefusesTheImpossible(t *testing.T) {
	for name, damage := range map[string]func([]byte){
		"zeros":               func(b []byte) { clear(b) },
		"short length":        func(b []byte) { be.PutUint32(b[8:], 48) },
		"negative length":     func(b []byte) { b[8] = 0x80 },
		"size over 32 bits":   func(b []byte) { be.PutUint32(b[8:], math.MaxInt32) },
		"magic":               func(b []byte) { b[16] = 3 },
		"codec":               func(b []byte) { b[22] = 5 },
		"negative offset":     func(b []byte) { b[0] = 0x80 },
		"overflowing offset":  func(b []byte) { be.PutUint64(b, math.MaxInt64-1) },
		"no next offset":      func(b []byte) { be.PutUint64(b, math.MaxInt64-2) },
		"negative last delta": func(b []byte) { b[23] = 0x80 },
		"negative count":      func(b []byte) { b[57] = 0x80 },
	} {
		entry := encodeLog(2, None, sample())
		damage(entry)
		if _, err := ParseHeader(entry); !errors.Is(err, ErrCorrupt) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestLastSequenceWraps(t *testing.T) {
	for base, want := range map[int32]int32{-1: -1, 0: 2, math.MaxInt32 - 2: math.MaxInt32, math.MaxInt32 - 1: 0, math.MaxInt32: 1} {
		if got := (Header{BaseOffset: 10, LastOffset: 12, BaseSequence: base}).LastSequence(); got != want {
			t.Errorf("from %d: got %d, want %d", base, got, want)
		}
	}
}

func TestVerifyNoticesEveryCoveredBit(t *testing.T) {
	for magic := range int8(3) {
		entry := encodeLog(magic, None, sample()[:1])
		must(0, Verify(entry))
		for bit := 8 * 8; bit < 8*len(entry); bit++ {
			if isLeaderEpoch := magic == 2 && bit/8 >= 12 && bit/8 < 16; isLeaderEpoch {
				continue
			}
			damaged := bytes.Clone(entry)
			damaged[bit/8] ^= 1 << (bit % 8)
			if err := Verify(damaged); !errors.Is(err, ErrCorrupt) && !errors.Is(err, ErrTruncated) {
				t.Fatalf("magic %d, bit %d: %v", magic, bit, err)
			}
		}
	}
}

func TestStampKeepsTheChecksum(t *testing.T) {
	batch := encodeLog(2, None, sample())
	Stamp(batch, 1<<40, 6)
	if h := must(ParseHeader(batch)); h.BaseOffset != 1<<40 || h.LastOffset != 1<<40+2 || h.LeaderEpoch != 6 {
		t.Errorf("got %+v", h)
	}
	if err := Verify(batch); err != nil {
		t.Error(err)
	}
}
