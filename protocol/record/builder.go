package record

import (
	"encoding/binary"
	"math/bits"
)

// Builder builds batches, one at a time. Call Reset before each.
type Builder struct {
	header        Header
	baseTimestamp int64
	maxTimestamp  int64
	body          []byte
}

// Reset starts a batch with h's offsets, leader epoch, codec, flags and producer fields.
// LastOffset rises as records are added. With LogAppendTime, a positive MaxTimestamp is the time
// of the append; otherwise it comes from the records.
func (b *Builder) Reset(h Header) {
	h.LastOffset = max(h.LastOffset, h.BaseOffset)
	h.RecordCount = 0
	*b = Builder{header: h, baseTimestamp: noTimestamp, maxTimestamp: noTimestamp, body: b.body[:0]}
	if h.DeleteHorizon > 0 {
		b.baseTimestamp = h.DeleteHorizon
	}
}

// Len returns the number of records added since Reset.
func (b *Builder) Len() int { return int(b.header.RecordCount) }

// SizeWith returns the size that the batch would have, uncompressed, once r was added.
func (b *Builder) SizeWith(r Record) int {
	length := b.recordLength(&r)
	return HeaderSize + len(b.body) + varintSize(length) + int(length)
}

// Add copies r into the batch. Offsets must rise, from BaseOffset or above; gaps are kept.
func (b *Builder) Add(r Record) {
	body := binary.AppendVarint(b.body, b.recordLength(&r))
	body = append(body, 0) // Attributes.
	body = binary.AppendVarint(body, b.timestampDelta(&r))
	body = binary.AppendVarint(body, r.Offset-b.header.BaseOffset)
	body = appendField(body, nullableLength(r.Key), r.Key)
	body = appendField(body, nullableLength(r.Value), r.Value)
	body = appendField(body, int64(r.encoded.count+len(r.Headers)), r.encoded.bytes)
	for _, h := range r.Headers {
		body = appendField(body, int64(len(h.Key)), h.Key)
		body = appendField(body, nullableLength(h.Value), h.Value)
	}
	b.body = body

	if b.lacksBaseTimestamp() {
		b.baseTimestamp = r.Timestamp
	}
	b.maxTimestamp = max(b.maxTimestamp, r.Timestamp)
	b.header.LastOffset = max(b.header.LastOffset, r.Offset)
	b.header.RecordCount++
}

// AppendTo appends the finished batch to dst. As in Kafka, an empty batch is never compressed.
func (b *Builder) AppendTo(dst []byte) []byte {
	h := b.header
	if !h.LogAppendTime || h.MaxTimestamp <= 0 {
		h.MaxTimestamp = b.maxTimestamp
	}
	if h.RecordCount == 0 {
		h.Codec = None
	}
	return appendBatch(dst, &h, b.baseTimestamp, b.body)
}

// Build returns a batch of the records, numbered from h.BaseOffset. It takes the rest of the
// header from h as Builder.Reset does.
func Build(h Header, records ...Record) []byte {
	var b Builder
	h.LastOffset = h.BaseOffset
	b.Reset(h)
	for i, r := range records {
		r.Offset = h.BaseOffset + int64(i)
		b.Add(r)
	}
	return b.AppendTo(nil)
}

// appendBatch appends a batch whose records are already encoded in body, compressing them as h says.
func appendBatch(dst []byte, h *Header, baseTimestamp int64, body []byte) []byte {
	start := len(dst)
	dst = append(dst, make([]byte, HeaderSize)...)
	b := dst[start:]
	Stamp(b, h.BaseOffset, h.LeaderEpoch)
	b[magicAt] = batchMagic
	be.PutUint16(b[attributesAt:], h.attributes())
	be.PutUint32(b[lastOffsetDeltaAt:], uint32(h.LastOffset-h.BaseOffset))
	be.PutUint64(b[baseTimestampAt:], uint64(baseTimestamp))
	be.PutUint64(b[maxTimestampAt:], uint64(h.MaxTimestamp))
	be.PutUint64(b[producerIDAt:], uint64(h.ProducerID))
	be.PutUint16(b[producerEpochAt:], uint16(h.ProducerEpoch))
	be.PutUint32(b[baseSequenceAt:], uint32(h.BaseSequence))
	be.PutUint32(b[recordCountAt:], uint32(h.RecordCount))
	dst = compress(dst, h.Codec, body)
	seal(dst[start:])
	return dst
}

// lacksBaseTimestamp reports whether timestamps will count from that of the next record.
func (b *Builder) lacksBaseTimestamp() bool { return b.Len() == 0 && b.header.DeleteHorizon <= 0 }

func (b *Builder) timestampDelta(r *Record) int64 {
	if b.lacksBaseTimestamp() {
		return 0
	}
	return r.Timestamp - b.baseTimestamp
}

// recordLength returns the size of r's encoding, without the length that opens it.
func (b *Builder) recordLength(r *Record) int64 {
	size := 1 + varintSize(b.timestampDelta(r)) + varintSize(r.Offset-b.header.BaseOffset) +
		fieldSize(r.Key) + fieldSize(r.Value) + varintSize(int64(r.encoded.count+len(r.Headers))) + len(r.encoded.bytes)
	for _, h := range r.Headers {
		size += fieldSize(h.Key) + fieldSize(h.Value)
	}
	return int64(size)
}

func appendField(dst []byte, length int64, field []byte) []byte {
	return append(binary.AppendVarint(dst, length), field...)
}

// fieldSize serves null too, since -1 and 0 both take one byte.
func fieldSize(field []byte) int { return varintSize(int64(len(field))) + len(field) }

func varintSize(v int64) int {
	zigzag := uint64(v<<1) ^ uint64(v>>63)
	return (bits.Len64(zigzag|1) + 6) / 7
}

func nullableLength(field []byte) int64 {
	if field == nil {
		return -1
	}
	return int64(len(field))
}
