package record

import (
	"io"
	"slices"
	"sync"

	"gregor/conf"
)

const (
	// maxPooledBytes is the largest buffer worth keeping: a full-size batch that compressed well.
	maxPooledBytes = 8 << 20
	// minReadBytes is the least that a buffer grows by when a stream fills it.
	minReadBytes = 64 << 10
)

// buffer is pooled scratch space.
type buffer struct{ bytes []byte }

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// getBuffer returns an empty buffer.
func getBuffer() *buffer { return buffers.Get().(*buffer) }

func (b *buffer) release() {
	if cap(b.bytes) <= maxPooledBytes {
		b.bytes = b.bytes[:0]
		buffers.Put(b)
	}
}

// Write appends p and never fails.
func (b *buffer) Write(p []byte) (int, error) {
	b.bytes = append(b.bytes, p...)
	return len(p), nil
}

// fill appends all of a decompressing stream, growing only as its output arrives.
func (b *buffer) fill(r io.Reader) error {
	const overLimit = conf.MaxDecompressedBatchBytes + 1
	for len(b.bytes) < overLimit {
		size := len(b.bytes)
		if size == cap(b.bytes) {
			b.bytes = slices.Grow(b.bytes, min(max(size, minReadBytes), overLimit-size))
		}
		n, err := r.Read(b.bytes[size:min(cap(b.bytes), overLimit)])
		b.bytes = b.bytes[:size+n]
		if err == io.EOF && len(b.bytes) < overLimit {
			return nil
		}
		if err != nil && err != io.EOF {
			return err
		}
	}
	return errDecompressedSize
}

// encode appends to dst what w, a compressor that writes to b, makes of src. It leaves b nil.
func (b *buffer) encode(dst []byte, w io.WriteCloser, src []byte) []byte {
	b.bytes = dst
	// A compressor fails only when its destination does.
	_, _ = w.Write(src)
	_ = w.Close()
	dst, b.bytes = b.bytes, nil
	return dst
}
