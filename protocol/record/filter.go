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
	if h.Magic == batchMagic && h.Codec != None {
		return f.applyCompressed(h, entry, keep, &scratch)
	}
	i := 0
	err = eachRecord(&h, entry, &scratch, func(r Record) bool {
		if keep[i] {
			f.builder.Add(r)
		}
		i++
		return i < len(keep)
	})
	if err != nil {
		return nil, err
	}
	f.batch = f.builder.AppendTo(f.batch[:0])
	return f.batch, nil
}

// applyCompressed works inside the room, and first takes out what goes, to see how much is left.
func (f *Filter) applyCompressed(h Header, batch []byte, keep []bool, scratch *room) ([]byte, error) {
	body, err := scratch.decompress(h.Codec, h.Magic, batch[HeaderSize:])
	if err == nil {
		body, err = squeeze(&h, baseTimestamp(batch), body, keep)
	}
	if err != nil {
		return nil, err
	}
	if len(body)+maxRecordGrowth*int(h.RecordCount) > scratch.limit {
		f.batch = appendBatch(f.batch[:0], &h, baseTimestamp(batch), body)
		return f.batch, nil
	}
	defer func(own []byte) { f.builder.body = own }(f.builder.body)
	f.builder.body = scratch.spare()
	if err := eachInBody(&h, baseTimestamp(batch), body, func(r Record) bool { f.builder.Add(r); return true }); err != nil {
		return nil, err
	}
	f.batch = f.builder.AppendTo(f.batch[:0])
	return f.batch, nil
}

// squeeze moves the records that stay to the front of a batch's body, unchanged, and corrects h.
func squeeze(h *Header, baseTimestamp int64, body []byte, keep []bool) ([]byte, error) {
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
	return kept, nil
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
