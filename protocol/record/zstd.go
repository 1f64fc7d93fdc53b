package record

import (
	"errors"
	"sync"

	"github.com/klauspost/compress/zstd"

	"gregor/conf"
)

const (
	zstdFlagsAt         = 4
	zstdLongSizeFlag    = 0xc0
	zstdChecksumSize    = 4
	zstdBlockHeaderSize = 3
	zstdRawBlock        = 0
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

func (r *room) decodeZstd(src []byte) error {
	for len(src) > 0 {
		var h zstd.Header
		if err := h.Decode(src); err != nil {
			return err
		}
		size, most := measureZstdFrame(&h, src)
		if size > int64(len(src)) {
			return errFraming
		}
		if err := r.appendZstdFrame(&h, src[:size], most); err != nil {
			return err
		}
		src = src[size:]
	}
	return nil
}

// measureZstdFrame returns the size of the frame that starts src, which is more than len(src) if
// the frame is cut short, and the most that its blocks could decode to.
func measureZstdFrame(h *zstd.Header, src []byte) (size, most int64) {
	size = int64(h.HeaderSize)
	if h.Skippable {
		return size + int64(h.SkippableSize), 0
	}
	for last := false; !last; {
		b := src[min(size, int64(len(src))):]
		size += zstdBlockHeaderSize
		if len(b) < zstdBlockHeaderSize {
			break
		}
		// One bit marks the last block, two give its type, and the rest its size.
		word := int64(b[0]) | int64(b[1])<<8 | int64(b[2])<<16
		last = word&1 != 0
		switch stated := word >> 3; word >> 1 & 3 {
		case zstdRawBlock:
			size, most = size+stated, most+stated
		case zstdRunBlock:
			size, most = size+1, most+stated
		default:
			size, most = size+stated, most+zstdMaxBlockBytes
		}
	}
	if h.HasCheckSum {
		size += zstdChecksumSize
	}
	return size, most
}

// appendZstdFrame makes room first, since the decoder would take from the heap what it lacked.
func (r *room) appendZstdFrame(h *zstd.Header, frame []byte, most int64) error {
	if h.HasFCS {
		if h.FrameContentSize > uint64(most) {
			return zstd.ErrFrameSizeMismatch // No room goes to a size that the blocks could not produce.
		}
		most = int64(h.FrameContentSize)
	}
	left := int64(r.limit - len(r.bytes))
	if h.HasFCS && most > left {
		return r.tooLarge()
	}
	if err := r.reserve(len(r.bytes) + int(min(most, left))); err != nil {
		return err
	}
	d := zstdDecoders.Get().(*zstd.Decoder)
	defer zstdDecoders.Put(d)
	if most > left {
		// Only a stated size stops the decoder, so a trial states the limit. A frame that fits falls short of it.
		trial := getBuffer()
		defer trial.release()
		trial.bytes = append(appendSizedZstdHeader(trial.bytes, h, frame, left), frame[h.HeaderSize:]...)
		if _, err := d.DecodeAll(trial.bytes, r.bytes); errors.Is(err, zstd.ErrFrameSizeExceeded) {
			return r.tooLarge()
		} else if err != nil && !errors.Is(err, zstd.ErrFrameSizeMismatch) {
			return err
		}
	}
	out, err := d.DecodeAll(frame, r.bytes)
	if err == nil {
		r.bytes = out
	}
	return err
}

// appendSizedZstdHeader appends the header of a frame that states no content size, with that one added.
func appendSizedZstdHeader(dst []byte, h *zstd.Header, frame []byte, size int64) []byte {
	start := len(dst)
	dst = append(dst, frame[:h.HeaderSize]...)
	dst[start+zstdFlagsAt] |= zstdLongSizeFlag
	return le.AppendUint64(dst, uint64(size))
}
