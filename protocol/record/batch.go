package record

import (
	"encoding/binary"
	"fmt"
)

var (
	errMissingRecord = fmt.Errorf("%w: the batch ends before its record count is reached", ErrInvalid)
	errRecordLength  = fmt.Errorf("%w: the record's length does not fit the batch", ErrInvalid)
	errRecordFields  = fmt.Errorf("%w: the record's key, value and headers do not add up to its length", ErrInvalid)
	errNullHeaderKey = fmt.Errorf("%w: a header's key is null", ErrInvalid)
)

// span is where a key or value lies in a record. A length of -1 is null.
type span struct{ at, length int }

func (s span) in(b []byte) []byte {
	if s.length < 0 {
		return nil
	}
	return b[s.at : s.at+s.length : s.at+s.length]
}

// layout locates the parts of one record in a batch's decompressed body. It holds no pointers,
// so that filling one in for every produced record is cheap.
type layout struct {
	timestampDelta int64
	offsetDelta    int64
	key, value     span
	headersAt      int
	headerCount    int
}

// The readers below return the position after what they read. On bad input they return a position
// past the end of b, from which every later read fails too, so a record needs one check at its end.

// readVarint reads a zigzag varint of at most maxBytes. It is kept small enough to be inlined,
// and a one-byte value leaves on the first pass.
func readVarint(b []byte, at int, maxBytes uint) (value int64, next int) {
	var u uint64
	for shift := uint(0); uint(at) < uint(len(b)) && shift < 7*maxBytes; shift += 7 {
		c := uint64(b[at])
		at++
		u |= (c & 0x7f) << (shift & 63)
		if c < 0x80 {
			return int64(u>>1) ^ -int64(u&1), at
		}
	}
	return 0, len(b) + 1
}

// spanAt places a key or value of the given length.
func spanAt(b []byte, at int, length int64) (s span, next int) {
	if length < -1 || length > int64(len(b)-at) {
		return span{length: -1}, len(b) + 1
	}
	return span{at, int(length)}, at + max(int(length), 0)
}

func readRecordHeader(b []byte, at int) (key, value span, next int) {
	length, at := readVarint(b, at, binary.MaxVarintLen32)
	key, at = spanAt(b, at, length)
	length, at = readVarint(b, at, binary.MaxVarintLen32)
	value, at = spanAt(b, at, length)
	return key, value, at
}

// read checks the structure of the record at body[at:] and returns the position of the next.
func (l *layout) read(body []byte, at int) (next int, err error) {
	if at == len(body) {
		return 0, errMissingRecord
	}
	length, at := readVarint(body, at, binary.MaxVarintLen32)
	if length <= 0 || length > int64(len(body)-at) {
		return 0, errRecordLength
	}
	b := body[:at+int(length)]
	at++ // A record's attributes are unused.

	start := at
	l.timestampDelta, at = readVarint(b, at, binary.MaxVarintLen64)
	if at-start == binary.MaxVarintLen64 && at <= len(b) && b[at-1] > 1 {
		return 0, errRecordFields // More than 64 bits: some consumers would stop here for good.
	}
	l.offsetDelta, at = readVarint(b, at, binary.MaxVarintLen32)
	length, at = readVarint(b, at, binary.MaxVarintLen32)
	l.key, at = spanAt(b, at, length)
	length, at = readVarint(b, at, binary.MaxVarintLen32)
	l.value, at = spanAt(b, at, length)

	count, at := readVarint(b, at, binary.MaxVarintLen32)
	if count < 0 {
		return 0, errRecordFields
	}
	l.headersAt, l.headerCount = at, int(count)
	for range count {
		var key span
		if key, _, at = readRecordHeader(b, at); at > len(b) {
			return 0, errRecordFields
		}
		if key.length < 0 {
			return 0, errNullHeaderKey
		}
	}
	if at != len(b) {
		return 0, errRecordFields
	}
	return at, nil
}

// encodedHeaders are a record's headers as its batch has them, after layout.read has checked them.
type encodedHeaders struct {
	count int
	bytes []byte
}

func (e encodedHeaders) appendTo(dst []RecordHeader) []RecordHeader {
	for at := 0; at < len(e.bytes); {
		var key, value span
		key, value, at = readRecordHeader(e.bytes, at)
		dst = append(dst, RecordHeader{Key: key.in(e.bytes), Value: value.in(e.bytes)})
	}
	return dst
}

// checkBodyEnd refuses bytes after the last record.
func checkBodyEnd(body []byte, at int) error {
	if at != len(body) {
		return fmt.Errorf("%w: %d bytes follow the last counted record", ErrInvalid, len(body)-at)
	}
	return nil
}

// baseTimestamp returns what a batch's timestamp deltas count from. After compaction that may be
// the delete horizon rather than the first record's time; the sum is right either way.
func baseTimestamp(batch []byte) int64 { return int64(be.Uint64(batch[baseTimestampAt:])) }
