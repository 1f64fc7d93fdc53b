// Package record reads, validates, builds and converts Kafka's record formats: batches (magic 2),
// the legacy message sets before them (magic 0 and 1), and their compression codecs.
//
// An entry is one top-level item of a log: a batch, or one legacy message, which may be a
// compressed wrapper around others.
package record

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
)

const (
	// LogOverhead is the size of the offset and length that open every entry.
	LogOverhead = 12
	// HeaderSize is the size of a batch's header. The legacy headers are shorter.
	HeaderSize = 61
)

// Positions that all formats share.
const (
	lengthAt = 8
	magicAt  = 16
)

// Positions in a batch. The checksum covers everything from the attributes on.
const (
	leaderEpochAt     = 12
	checksumAt        = 17
	attributesAt      = 21
	lastOffsetDeltaAt = 23
	baseTimestampAt   = 27
	maxTimestampAt    = 35
	producerIDAt      = 43
	producerEpochAt   = 51
	baseSequenceAt    = 53
	recordCountAt     = 57
)

// Attribute bits. The legacy formats have the codec, and magic 1 the timestamp type.
const (
	codecMask        = 0x07
	logAppendTimeBit = 0x08
	transactionalBit = 0x10
	controlBit       = 0x20
	deleteHorizonBit = 0x40
)

const (
	batchMagic  = 2
	noTimestamp = -1
)

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Header describes an entry of any format. Numbers that the format lacks are -1.
type Header struct {
	// Size is that of the whole entry, LogOverhead included.
	Size  int
	Magic int8
	// BaseOffset equals LastOffset in the legacy formats, where a wrapper states only its last offset.
	BaseOffset   int64
	LastOffset   int64
	LeaderEpoch  int32
	MaxTimestamp int64
	Codec        Codec

	LogAppendTime bool
	Transactional bool
	Control       bool
	// DeleteHorizon is when compaction may take the batch's tombstones or marker, or zero if it has not said.
	DeleteHorizon int64

	// ProducerID is -1 unless the producer is idempotent. Zero is a real id.
	ProducerID    int64
	ProducerEpoch int16
	BaseSequence  int32
	// RecordCount is 1 for a plain legacy message, and -1 for a wrapper, which does not state it.
	RecordCount int32
}

// LastSequence returns the sequence number at LastOffset, or -1 if the batch has no sequence.
// Sequences wrap from 2^31-1 to 0.
func (h Header) LastSequence() int32 {
	if h.BaseSequence < 0 {
		return -1
	}
	return int32((int64(h.BaseSequence) + h.LastOffset - h.BaseOffset) & math.MaxInt32)
}

// ParseHeader reads the header of the entry that starts b. It needs only the entry's first
// HeaderSize bytes, or all of a shorter one, and does not look at the checksum.
func ParseHeader(b []byte) (Header, error) {
	var h Header
	if err := h.parse(b); err != nil {
		return Header{}, err
	}
	if h.BaseOffset < 0 || h.LastOffset < h.BaseOffset || h.LastOffset == math.MaxInt64 {
		return Header{}, fmt.Errorf("%w: offsets %d to %d", ErrCorrupt, h.BaseOffset, h.LastOffset)
	}
	if h.Magic == batchMagic && h.RecordCount < 0 {
		return Header{}, fmt.Errorf("%w: record count %d", ErrCorrupt, h.RecordCount)
	}
	return h, nil
}

// parse checks size, magic and codec. It leaves offsets alone: old producers put anything there.
func (h *Header) parse(b []byte) error {
	if len(b) <= magicAt {
		return ErrTruncated
	}
	h.Magic = int8(b[magicAt])
	var headerSize, minSize int
	switch h.Magic {
	case 0, 1:
		headerSize = legacyHeaderSize(h.Magic)
		minSize = headerSize + 2*legacyLengthSize
	case batchMagic:
		headerSize, minSize = HeaderSize, HeaderSize
	default:
		return fmt.Errorf("%w: unknown magic %d", ErrCorrupt, h.Magic)
	}
	length := int32(be.Uint32(b[lengthAt:]))
	if int(length) < minSize-LogOverhead || length > math.MaxInt32-LogOverhead {
		return fmt.Errorf("%w: length %d is impossible for magic %d", ErrCorrupt, length, h.Magic)
	}
	if len(b) < headerSize {
		return ErrTruncated
	}
	h.Size = LogOverhead + int(length)
	h.BaseOffset = int64(be.Uint64(b))
	if h.Magic == batchMagic {
		h.parseBatch(b)
	} else {
		h.parseLegacy(b)
	}
	if h.Codec > Zstd {
		return fmt.Errorf("%w: unknown codec %d", ErrCorrupt, h.Codec)
	}
	return nil
}

func (h *Header) parseBatch(b []byte) {
	b = b[:HeaderSize]
	attributes := be.Uint16(b[attributesAt:])
	h.Codec = Codec(attributes & codecMask)
	h.LogAppendTime = attributes&logAppendTimeBit != 0
	h.Transactional = attributes&transactionalBit != 0
	h.Control = attributes&controlBit != 0
	if h.DeleteHorizon = 0; attributes&deleteHorizonBit != 0 {
		h.DeleteHorizon = max(baseTimestamp(b), 0)
	}
	h.LastOffset = h.BaseOffset + int64(int32(be.Uint32(b[lastOffsetDeltaAt:])))
	h.LeaderEpoch = int32(be.Uint32(b[leaderEpochAt:]))
	h.MaxTimestamp = int64(be.Uint64(b[maxTimestampAt:]))
	h.ProducerID = max(int64(be.Uint64(b[producerIDAt:])), -1) // To Kafka, any negative id is none.
	h.ProducerEpoch = int16(be.Uint16(b[producerEpochAt:]))
	h.BaseSequence = int32(be.Uint32(b[baseSequenceAt:]))
	h.RecordCount = int32(be.Uint32(b[recordCountAt:]))
}

// attributes returns the attribute bits that h describes.
func (h *Header) attributes() uint16 {
	attributes := uint16(h.Codec)
	if h.LogAppendTime {
		attributes |= logAppendTimeBit
	}
	if h.Transactional {
		attributes |= transactionalBit
	}
	if h.Control {
		attributes |= controlBit
	}
	if h.DeleteHorizon > 0 {
		attributes |= deleteHorizonBit
	}
	return attributes
}

// parseFirst parses the first entry of a set that no more bytes will follow, so that a cut one is corrupt.
func (h *Header) parseFirst(set []byte) error {
	err := h.parse(set)
	if errors.Is(err, ErrTruncated) || err == nil && h.Size > len(set) {
		return fmt.Errorf("%w: the last %d bytes are not a whole entry", ErrCorrupt, len(set))
	}
	return err
}

// parseWhole is ParseHeader for bytes that must be exactly one entry.
func parseWhole(entry []byte) (Header, error) {
	h, err := ParseHeader(entry)
	switch {
	case err != nil:
		return Header{}, err
	case len(entry) < h.Size:
		return Header{}, fmt.Errorf("%w: %d of %d bytes", ErrTruncated, len(entry), h.Size)
	case len(entry) > h.Size:
		return Header{}, fmt.Errorf("%w: %d bytes follow the entry", ErrCorrupt, len(entry)-h.Size)
	}
	return h, nil
}

// Verify checks the header and the checksum of exactly one whole entry.
func Verify(entry []byte) error {
	if _, err := parseWhole(entry); err != nil {
		return err
	}
	return verifyChecksum(entry)
}

// checksum computes a whole entry's checksum, and says where it belongs.
func checksum(entry []byte) (sum uint32, at int) {
	if entry[magicAt] == batchMagic {
		return crc32.Checksum(entry[attributesAt:], castagnoli), checksumAt
	}
	return crc32.ChecksumIEEE(entry[magicAt:]), legacyChecksumAt
}

func verifyChecksum(entry []byte) error {
	sum, at := checksum(entry)
	if stated := be.Uint32(entry[at:]); stated != sum {
		return fmt.Errorf("%w: checksum is %08x, but the content gives %08x", ErrCorrupt, stated, sum)
	}
	return nil
}

// seal writes the length and the checksum of an entry that is otherwise complete.
func seal(entry []byte) {
	be.PutUint32(entry[lengthAt:], uint32(len(entry)-LogOverhead))
	sum, at := checksum(entry)
	be.PutUint32(entry[at:], sum)
}

// Stamp gives the batch that starts the slice its place in a log. The checksum covers neither field.
func Stamp(batch []byte, baseOffset int64, leaderEpoch int32) {
	be.PutUint64(batch, uint64(baseOffset))
	be.PutUint32(batch[leaderEpochAt:], uint32(leaderEpoch))
}

// First returns the entry that starts entries, if it is whole and its checksum is right.
func First(entries []byte) (Header, []byte, error) {
	h, err := ParseHeader(entries)
	if err == nil && h.Size > len(entries) {
		err = ErrTruncated
	}
	if err != nil {
		return h, nil, err
	}
	return h, entries[:h.Size], Verify(entries[:h.Size])
}
