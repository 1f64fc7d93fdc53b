package record

import (
	"fmt"
	"math"

	"gregor/conf"
)

// Filter rewrites entries for compaction. Its zero value is ready, and it reuses its memory.
type Filter struct {
	builder Builder
	batch   []byte
}

// Apply returns a batch, valid until the next call, that has the records of exactly one whole entry for
// whose index keep is true. A deleteHorizon above zero is stamped in it. The checksum is left to Verify.
//
// The batch keeps the entry's last offset, codec and producer fields, so sequences still add up. A legacy
// entry becomes a batch too, since its own format can neither be empty nor hold a horizon.
func (f *Filter) Apply(entry []byte, keep []bool, deleteHorizon int64) ([]byte, error) {
	h, err := parseWhole(entry)
	if err != nil {
		return nil, err
	}
	kept := h
	if kept.BaseOffset, err = FirstOffset(entry); err != nil {
		return nil, err
	}
	kept.DeleteHorizon = deleteHorizon
	f.builder.Reset(kept)
	i := 0
	err = eachRecord(&h, entry, func(r Record) bool {
		if i < len(keep) && keep[i] {
			f.builder.Add(r)
		}
		i++
		return i < len(keep)
	})
	switch {
	case err != nil:
		return nil, err
	case len(f.builder.body) > conf.MaxDecompressedBatchBytes:
		return nil, errDecompressedSize
	case f.builder.Len() == 0:
		// It keeps its age, or retention would take it for one without timestamps.
		kept.Codec, kept.RecordCount, kept.DeleteHorizon = None, 0, 0
		f.batch = appendBatch(f.batch[:0], &kept, noTimestamp, nil)
	default:
		f.batch = f.builder.AppendTo(f.batch[:0])
	}
	return f.batch, nil
}

// FirstOffset returns where exactly one whole entry begins. Unlike its header, that looks inside a legacy wrapper.
func FirstOffset(entry []byte) (int64, error) {
	h, err := parseWhole(entry)
	if err != nil || h.RecordCount >= 0 {
		return h.BaseOffset, err
	}
	var first int64
	err = eachRecord(&h, entry, func(r Record) bool {
		first = r.Offset
		return false
	})
	if err == nil && (first < 0 || first > h.LastOffset || h.LastOffset-first > math.MaxInt32) {
		err = fmt.Errorf("%w: offset %d in a wrapper at offset %d", ErrInvalid, first, h.LastOffset)
	}
	return first, err
}
