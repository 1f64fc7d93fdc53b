package record

import "fmt"

// Positions in a legacy message. The key follows the attributes in magic 0, the timestamp in magic 1.
const (
	legacyChecksumAt   = 12
	legacyAttributesAt = 17
	legacyTimestampAt  = 18
	legacyLengthSize   = 4
)

var errMessageFields = fmt.Errorf("%w: the message's key and value do not add up to its length", ErrInvalid)

func legacyHeaderSize(magic int8) int { return legacyTimestampAt + 8*int(magic) }

func (h *Header) parseLegacy(b []byte) {
	attributes := b[legacyAttributesAt]
	*h = Header{
		Size: h.Size, Magic: h.Magic, BaseOffset: h.BaseOffset, LastOffset: h.BaseOffset,
		Codec:       Codec(attributes & codecMask),
		LeaderEpoch: -1, MaxTimestamp: noTimestamp, ProducerID: -1, ProducerEpoch: -1, BaseSequence: -1,
		RecordCount: 1,
	}
	if h.Codec != None {
		h.RecordCount = -1
	}
	if h.Magic == 1 {
		h.MaxTimestamp = int64(be.Uint64(b[legacyTimestampAt:]))
		h.LogAppendTime = attributes&logAppendTimeBit != 0
	}
}

// message is a legacy message, plain or wrapper.
type message struct {
	Header
	key, value []byte
}

// readFields finds the key and value of the message that starts b, whose header m already holds.
func (m *message) readFields(b []byte) error {
	b = b[:m.Size]
	key, at := readSizedSpan(b, legacyHeaderSize(m.Magic))
	value, at := readSizedSpan(b, at)
	if at != len(b) {
		return errMessageFields
	}
	m.key, m.value = key.in(b), value.in(b)
	return nil
}

// readSizedSpan reads bytes that follow their 32-bit length.
func readSizedSpan(b []byte, at int) (s span, next int) {
	if len(b)-at < legacyLengthSize {
		return span{length: -1}, len(b) + 1
	}
	return spanAt(b, at+legacyLengthSize, int64(int32(be.Uint32(b[at:]))))
}

// unwrap decompresses the message set in a wrapper.
func (m *message) unwrap(scratch *room) ([]byte, error) {
	if m.Codec == Zstd {
		return nil, fmt.Errorf("%w: zstd in a magic %d message", ErrUnsupportedCodec, m.Magic)
	}
	set, err := scratch.decompress(m.Codec, m.Magic, m.value)
	if err == nil && len(set) == 0 {
		return nil, fmt.Errorf("%w: the compressed message holds no messages", ErrInvalid)
	}
	return set, err
}

// readInner reads the first message of what is left of a wrapper's set.
func (m *message) readInner(set []byte, wrapper *message) error {
	if err := m.parseFirst(set); err != nil {
		return err
	}
	if m.Magic != wrapper.Magic {
		return fmt.Errorf("%w: magic %d inside a wrapper of magic %d", ErrInvalid, m.Magic, wrapper.Magic)
	}
	if m.Codec != None {
		return fmt.Errorf("%w: a compressed message inside another", ErrInvalid)
	}
	return m.readFields(set)
}

func (m *message) record() Record {
	return Record{Offset: m.LastOffset, Timestamp: m.MaxTimestamp, Key: m.key, Value: m.value}
}

// appendMessage appends r as a legacy message, without its headers.
func appendMessage(dst []byte, magic int8, attributes byte, r *Record) []byte {
	start := len(dst)
	dst = be.AppendUint64(dst, uint64(r.Offset))
	dst = be.AppendUint64(dst, 0) // Length and checksum.
	dst = append(dst, byte(magic), attributes)
	if magic == 1 {
		dst = be.AppendUint64(dst, uint64(r.Timestamp))
	}
	dst = append(be.AppendUint32(dst, uint32(nullableLength(r.Key))), r.Key...)
	dst = append(be.AppendUint32(dst, uint32(nullableLength(r.Value))), r.Value...)
	seal(dst[start:])
	return dst
}
