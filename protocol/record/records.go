package record

import (
	"fmt"
	"iter"

	"gregor/conf"
)

// Record is one record of any format. A nil Key or Value is null, which differs from empty.
type Record struct {
	Offset int64
	// Timestamp is in milliseconds since the epoch, or -1 if there is none.
	Timestamp  int64
	Key, Value []byte
	Headers    []RecordHeader
	// encoded stands for Headers in a record that was skimmed.
	encoded encodedHeaders
}

// RecordHeader is one of a record's headers. Its Value may be null, its Key may not.
type RecordHeader struct { //nolint:revive // Header is the batch's.
	Key, Value []byte
}

// Records iterates over exactly one whole entry, giving absolute offsets and the timestamps that a
// consumer sees. A record's slices are valid only during its step. An error ends the iteration.
// The checksum is left to Verify. A step must not wait for another iteration, which may need its room.
func Records(entry []byte) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		var headers []RecordHeader
		for r, err := range Skim(entry) {
			if r.encoded.count > 0 {
				headers = r.encoded.appendTo(headers[:0])
				r.Headers, r.encoded = headers, encodedHeaders{}
			}
			if !yield(r, err) {
				return
			}
		}
	}
}

// Skim is Records without Headers, which can take 24 times their size in the entry. A Builder still copies them.
func Skim(entry []byte) iter.Seq2[Record, error] {
	return skim(entry, conf.MaxDecompressedBatchBytes)
}

func skim(entry []byte, limit int) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		scratch := room{limit: limit}
		defer scratch.leave()
		h, err := parseWhole(entry)
		if err == nil {
			err = eachRecord(&h, entry, &scratch, func(r Record) bool { return yield(r, nil) })
		}
		if err != nil {
			yield(Record{}, err)
		}
	}
}

// eachRecord skims the records of an entry until visit returns false.
func eachRecord(h *Header, entry []byte, scratch *room, visit func(Record) bool) error {
	if h.Magic == batchMagic {
		return eachInBatch(h, entry, scratch, visit)
	}
	m := message{Header: *h}
	if err := m.readFields(entry); err != nil {
		return err
	}
	if m.Codec != None {
		return eachInWrapper(&m, scratch, visit)
	}
	visit(m.record())
	return nil
}

func eachInBatch(h *Header, batch []byte, scratch *room, visit func(Record) bool) error {
	if h.RecordCount == 0 && len(batch) == HeaderSize {
		return nil // Emptied by compaction: there is no stream, whatever the codec.
	}
	body, err := scratch.decompress(h.Codec, h.Magic, batch[HeaderSize:])
	if err != nil {
		return err
	}
	return eachInBody(h, baseTimestamp(batch), body, visit)
}

func eachInBody(h *Header, baseTimestamp int64, body []byte, visit func(Record) bool) (err error) {
	var (
		l  layout
		at int
	)
	for i := range h.RecordCount {
		if at, err = l.read(body, at); err != nil {
			return &RecordError{Index: i, Err: err}
		}
		if l.offsetDelta < 0 || l.offsetDelta > h.LastOffset-h.BaseOffset {
			return &RecordError{Index: i, Err: fmt.Errorf("%w: offset delta %d is outside the batch", ErrInvalid, l.offsetDelta)}
		}
		r := Record{
			Offset:    h.BaseOffset + l.offsetDelta,
			Timestamp: baseTimestamp + l.timestampDelta,
			Key:       l.key.in(body),
			Value:     l.value.in(body),
		}
		if h.LogAppendTime {
			r.Timestamp = h.MaxTimestamp
		}
		if l.headerCount > 0 {
			r.encoded = encodedHeaders{l.headerCount, body[l.headersAt:at]}
		}
		if !visit(r) {
			return nil
		}
	}
	return checkBodyEnd(body, at)
}

func eachInWrapper(wrapper *message, scratch *room, visit func(Record) bool) error {
	set, err := wrapper.unwrap(scratch)
	if err != nil {
		return err
	}
	base, err := innerOffsetBase(wrapper, set)
	if err != nil {
		return err
	}
	var m message
	for i := int32(0); len(set) > 0; i, set = i+1, set[m.Size:] {
		if err := m.readInner(set, wrapper); err != nil {
			return &RecordError{Index: i, Err: err}
		}
		r := m.record()
		r.Offset += base
		if wrapper.LogAppendTime {
			r.Timestamp = wrapper.MaxTimestamp
		}
		if !visit(r) {
			return nil
		}
	}
	return nil
}

// innerOffsetBase returns what to add to the offsets inside a wrapper. They are absolute in magic 0.
// In magic 1 they are relative, and the wrapper has the absolute offset of the last.
func innerOffsetBase(wrapper *message, set []byte) (int64, error) {
	if wrapper.Magic == 0 {
		return 0, nil
	}
	var last Header
	for ; len(set) > 0; set = set[last.Size:] {
		if err := last.parseFirst(set); err != nil {
			return 0, err
		}
	}
	if last.LastOffset < 0 || last.LastOffset > wrapper.LastOffset {
		return 0, fmt.Errorf("%w: relative offset %d in a wrapper at offset %d", ErrInvalid, last.LastOffset, wrapper.LastOffset)
	}
	return wrapper.LastOffset - last.LastOffset, nil
}
