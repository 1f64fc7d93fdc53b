package record

import (
	"io"
	"sync"
)

// maxPooledBytes is the largest buffer worth keeping: a full-size batch that compressed well.
const maxPooledBytes = 8 << 20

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

// encode appends to dst what w, a compressor that writes to b, makes of src. It leaves b nil.
func (b *buffer) encode(dst []byte, w io.WriteCloser, src []byte) []byte {
	b.bytes = dst
	// A compressor fails only when its destination does.
	_, _ = w.Write(src)
	_ = w.Close()
	dst, b.bytes = b.bytes, nil
	return dst
}
