package record

import (
	"bytes"
	"slices"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/snappy"
)

// Java clients frame snappy as the xerial library does: a magic, two version numbers, then blocks
// that each follow their size. Other clients send one bare block.
const (
	xerialMagic     = "\x82SNAPPY\x00"
	xerialHeader    = xerialMagic + "\x00\x00\x00\x01\x00\x00\x00\x01"
	xerialBlockSize = 32 << 10
	xerialSizeBytes = 4

	// maxSnappyExpansion follows from snappy's densest element, in which 3 bytes copy 64.
	maxSnappyExpansion = 22
)

func compressSnappy(dst, src []byte) []byte {
	dst = append(dst, xerialHeader...)
	for block := range slices.Chunk(src, xerialBlockSize) {
		at := len(dst) + xerialSizeBytes
		dst = slices.Grow(dst, xerialSizeBytes+s2.MaxEncodedLen(len(block)))
		size := len(s2.EncodeSnappy(dst[at:cap(dst)], block))
		dst = be.AppendUint32(dst, uint32(size))[:at+size]
	}
	return dst
}

func (r *room) decodeSnappy(src []byte) error {
	if !bytes.HasPrefix(src, []byte(xerialMagic)) {
		return r.appendSnappyBlock(src)
	}
	at := len(xerialHeader)
	for at < len(src) {
		var block span
		if block, at = readSizedSpan(src, at); block.length < 0 {
			return errFraming
		}
		if err := r.appendSnappyBlock(block.in(src)); err != nil {
			return err
		}
	}
	if at != len(src) {
		return errFraming
	}
	return nil
}

func (r *room) appendSnappyBlock(block []byte) error {
	size, err := snappy.DecodedLen(block)
	switch {
	case err != nil:
		return err
	case size/maxSnappyExpansion > len(block):
		return snappy.ErrCorrupt // No memory goes to a size that the block could not produce.
	}
	at := len(r.bytes)
	if err := r.reserve(at + size); err != nil {
		return err
	}
	r.bytes = r.bytes[:at+size]
	// The lenient decoder takes S2's extensions, which consumers could not read.
	_, err = snappy.DecodeStrict(r.bytes[at:], block)
	return err
}
