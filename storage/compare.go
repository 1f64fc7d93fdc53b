package storage

import (
	"bytes"
	"hash/maphash"

	"gregor/protocol/record"
)

// Compare matches a leader's entries with the log's from offset on. It is how logs without leader epochs are
// reconciled. It returns the offset up to which they agree, and the entries from the first that the log lacks.
//
// They must agree byte for byte, unless the topic is compacted. Each replica
// may then lack records that the other has, and they must agree on those that both have.
func (l *Log) Compare(offset int64, entries []byte) (agreed int64, rest []byte, err error) {
	own := ownEntries{log: l, chunkBytes: len(entries)}
	for len(entries) > 0 {
		h, entry, err := firstEntry(entries)
		if err != nil {
			return offset, nil, err
		}
		from := offset
		if l.Config().Compact {
			from = max(offset, h.BaseOffset)
		}
		mine, err := own.reaching(from)
		if err != nil {
			return offset, nil, l.readFailure(err)
		}
		if !bytes.Equal(mine, entry) && (!l.Config().Compact || mine == nil || h.LastOffset >= l.Offsets().End || conflict(mine, entry)) {
			break
		}
		offset, entries = h.LastOffset+1, entries[h.Size:]
	}
	return offset, entries, nil
}

// conflict reports whether two entries have different records at some offset, or cannot be read.
func conflict(a, b []byte) bool {
	seed, sums := maphash.MakeSeed(), map[int64][2]uint64{}
	for _, entry := range [][]byte{a, b} {
		for r, err := range record.Skim(entry) {
			sum := [2]uint64{maphash.Bytes(seed, r.Key), maphash.Bytes(seed, r.Value)}
			if other, both := sums[r.Offset]; err != nil || both && other != sum {
				return true
			}
			sums[r.Offset] = sum
		}
	}
	return false
}

// ownEntries reads forward through a log.
type ownEntries struct {
	log        *Log
	chunkBytes int
	chunk      []byte
}

// reaching returns the first entry that ends at or after offset, or nil. The offsets asked for must not fall.
func (o *ownEntries) reaching(offset int64) ([]byte, error) {
	for offset < o.log.Offsets().End {
		if len(o.chunk) == 0 {
			result, err := o.log.Read(Read{Offset: offset, MaxBytes: o.chunkBytes, AtLeastOne: true, Isolation: ReadAll})
			if err != nil || result.Records.Length == 0 {
				return nil, err
			}
			o.chunk = make([]byte, result.Records.Length)
			if _, err := result.Records.File.ReadAt(o.chunk, result.Records.Position); err != nil {
				return nil, err
			}
		}
		h, err := record.ParseHeader(o.chunk)
		if err != nil || h.Size > len(o.chunk) {
			return nil, nil //nolint:nilerr // damage agrees with nothing, so it is cut
		}
		if h.LastOffset >= offset {
			return o.chunk[:h.Size], nil
		}
		o.chunk = o.chunk[h.Size:]
	}
	return nil, nil
}
