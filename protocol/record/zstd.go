package record

import (
	"errors"
	"math/bits"
	"sync"

	"github.com/klauspost/compress/zstd"

	"gregor/conf"
)

const (
	zstdMagic           = "\x28\xb5\x2f\xfd"
	zstdChecksumFlag    = 0x04
	zstdChecksumSize    = 4
	zstdMinWindowLog    = 10
	zstdBlockHeaderSize = 3
	zstdRunBlock        = 1
	zstdMaxBlockBytes   = 128 << 10

	// zstdWindowBytes is the history that each pooled encoder holds.
	zstdWindowBytes = 1 << 20
)

// Only EncodeAll and DecodeAll are used. They start no goroutines, and decoding needs no window
// beside its output, however large a window the frame asks for.
var (
	zstdEncoders = sync.Pool{New: func() any {
		e, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false), zstd.WithWindowSize(zstdWindowBytes))
		if err != nil {
			panic(err) // The options are constant.
		}
		return e
	}}
	zstdDecoders = sync.Pool{New: func() any {
		d, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(conf.MaxDecompressedBatchBytes))
		if err != nil {
			panic(err) // The options are constant.
		}
		return d
	}}
)

func compressZstd(dst, src []byte) []byte {
	e := zstdEncoders.Get().(*zstd.Encoder)
	defer zstdEncoders.Put(e)
	return e.EncodeAll(src, dst)
}

func (b *buffer) decompressZstd(src []byte) error {
	for len(src) > 0 {
		var h zstd.Header
		if err := h.Decode(src); err != nil {
			return err
		}
		size, blocks := measureZstdFrame(&h, src)
		if size > int64(len(src)) {
			return errFraming
		}
		// The decoder's limit is per frame, so a later frame must fit in what is left even at its worst.
		if len(b.bytes) > 0 && blocks > (conf.MaxDecompressedBatchBytes-len(b.bytes))/zstdMaxBlockBytes {
			return errDecompressedSize
		}
		if err := b.appendZstdFrame(&h, src[:size]); err != nil {
			return err
		}
		src = src[size:]
	}
	return nil
}

// measureZstdFrame returns the size of the frame that starts src, which is more than len(src) if
// the frame is cut short, and how many blocks it has.
func measureZstdFrame(h *zstd.Header, src []byte) (size int64, blocks int) {
	size = int64(h.HeaderSize)
	if h.Skippable {
		return size + int64(h.SkippableSize), 0
	}
	for last := false; !last; blocks++ {
		b := src[min(size, int64(len(src))):]
		size += zstdBlockHeaderSize
		if len(b) < zstdBlockHeaderSize {
			break
		}
		// One bit marks the last block, two give its type, and the rest its size.
		word := int64(b[0]) | int64(b[1])<<8 | int64(b[2])<<16
		last = word&1 != 0
		if word>>1&3 == zstdRunBlock {
			size++
		} else {
			size += word >> 3
		}
	}
	if h.HasCheckSum {
		size += zstdChecksumSize
	}
	return size, blocks
}

func (b *buffer) appendZstdFrame(h *zstd.Header, frame []byte) error {
	start := len(b.bytes)
	if h.FrameContentSize > conf.MaxDecompressedBatchBytes {
		return errDecompressedSize
	}
	// The decoder would allocate a stated size before it had decoded a byte.
	if h.FrameContentSize > uint64(cap(b.bytes)-start) && h.DictionaryID == 0 {
		unsized := getBuffer()
		defer unsized.release()
		unsized.bytes = append(appendUnsizedZstdHeader(unsized.bytes, h), frame[h.HeaderSize:]...)
		frame = unsized.bytes
	}
	d := zstdDecoders.Get().(*zstd.Decoder)
	defer zstdDecoders.Put(d)
	out, err := d.DecodeAll(frame, b.bytes)
	switch {
	case errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return errDecompressedSize
	case err != nil:
		return err
	case h.HasFCS && uint64(len(out)-start) != h.FrameContentSize:
		return zstd.ErrFrameSizeMismatch
	}
	b.bytes = out
	return nil
}

// appendUnsizedZstdHeader appends a frame header like h that states a window, but no content size.
func appendUnsizedZstdHeader(dst []byte, h *zstd.Header) []byte {
	var flags byte
	if h.HasCheckSum {
		flags = zstdChecksumFlag
	}
	window := h.WindowSize
	if h.SingleSegment {
		window = h.FrameContentSize
	}
	windowLog := max(bits.Len64(window-1), zstdMinWindowLog)
	return append(append(dst, zstdMagic...), flags, byte(windowLog-zstdMinWindowLog)<<3)
}
