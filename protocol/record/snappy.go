package record

import (
	"bytes"
	"slices"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/snappy"

	"gregor/conf"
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

func (b *buffer) decompressSnappy(src []byte) error {
	if !bytes.HasPrefix(src, []byte(xerialMagic)) {
		return b.appendSnappyBlock(src)
	}
	at := len(xerialHeader)
	for at < len(src) {
		var block span
		if block, at = readSizedSpan(src, at); block.length < 0 {
			return errFraming
		}
		if err := b.appendSnappyBlock(block.in(src)); err != nil {
			return err
		}
	}
	if at != len(src) {
		return errFraming
	}
	return nil
}

func (b *buffer) appendSnappyBlock(block []byte) error {
	size, err := snappy.DecodedLen(block)
	switch {
	case err != nil:
		return err
	case size/maxSnappyExpansion > len(block):
		return snappy.ErrCorrupt // No memory goes to a size that the block could not produce.
	case size > conf.MaxDecompressedBatchBytes-len(b.bytes):
		return errDecompressedSize
	}
	at := len(b.bytes)
	b.bytes = slices.Grow(b.bytes, size)[:at+size]
	// The lenient decoder takes S2's extensions, which consumers could not read.
	_, err = snappy.DecodeStrict(b.bytes[at:], block)
	return err
}
