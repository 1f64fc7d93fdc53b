package record

import (
	"fmt"
	"math"
	"slices"
)

// maxRecordGrowth is the most that a record gains when its time counts from elsewhere: 9 bytes of delta and 1 of length.
const maxRecordGrowth = 10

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
//
// A compressed batch that a new horizon might take past conf.MaxDecompressedBatchBytes keeps the one that it has, or none.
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
	if !slices.Contains(keep, true) {
		// It keeps its age, or retention would take it for one without timestamps.
		kept.Codec, kept.RecordCount, kept.DeleteHorizon = None, 0, 0
		f.batch = appendBatch(f.batch[:0], &kept, noTimestamp, nil)
		return f.batch, nil
	}
	scratch := roomForStored()
	defer scratch.leave()
	f.builder.Reset(kept)
	if h.Codec != None {
		defer func(own []byte) { f.builder.body = own }(f.builder.body)
	}
	i, mayOutgrow := 0, false
	err = eachRecord(&h, entry, &scratch, func(r Record) bool {
		if i == 0 && h.Codec != None {
			// Legacy messages only shrink.
			if mayOutgrow = h.Magic == batchMagic && len(scratch.bytes)+maxRecordGrowth*len(keep) > scratch.limit; mayOutgrow {
				return false
			}
			f.builder.body = scratch.spare()
		}
		if keep[i] {
			f.builder.Add(r)
		}
		i++
		return i < len(keep)
	})
	switch {
	case err != nil:
		return nil, err
	case mayOutgrow:
		return f.squeeze(h, baseTimestamp(entry), scratch.bytes, keep)
	}
	f.batch = f.builder.AppendTo(f.batch[:0])
	return f.batch, nil
}

// squeeze filters a batch's decompressed body in place, and leaves the records that stay as they are.
func (f *Filter) squeeze(h Header, baseTimestamp int64, body []byte, keep []bool) ([]byte, error) {
	var l layout
	kept, at, newest := body[:0], 0, int64(noTimestamp)
	keep, h.RecordCount = keep[:min(len(keep), int(h.RecordCount))], 0
	for i, stays := range keep {
		next, err := l.read(body, at)
		if err != nil {
			return nil, &RecordError{Index: int32(i), Err: err}
		}
		if stays {
			kept, newest = append(kept, body[at:next]...), max(newest, baseTimestamp+l.timestampDelta)
			h.RecordCount++
		}
		at = next
	}
	if !h.LogAppendTime {
		h.MaxTimestamp = newest
	}
	f.batch = appendBatch(f.batch[:0], &h, baseTimestamp, kept)
	return f.batch, nil
}

// FirstOffset returns where exactly one whole entry begins. Unlike its header, that looks inside a legacy wrapper.
func FirstOffset(entry []byte) (int64, error) {
	h, err := parseWhole(entry)
	if err != nil || h.RecordCount >= 0 {
		return h.BaseOffset, err
	}
	var first int64
	scratch := roomForStored()
	defer scratch.leave()
	err = eachRecord(&h, entry, &scratch, func(r Record) bool {
		first = r.Offset
		return false
	})
	if err == nil && (first < 0 || first > h.LastOffset || h.LastOffset-first > math.MaxInt32) {
		err = fmt.Errorf("%w: offset %d in a wrapper at offset %d", ErrInvalid, first, h.LastOffset)
	}
	return first, err
}
