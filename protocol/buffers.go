package protocol

import (
	"math/bits"
	"sync"
)

const largestSizeClass = 24

// sized holds buffers whose size is two to the power of the index.
var sized [largestSizeClass + 1]sync.Pool

// MaxPooledBufferBytes is the size above which buffers are made to measure and left to the garbage collector.
const MaxPooledBufferBytes = 1 << largestSizeClass

func poolIndex(size int) int { return bits.Len(uint(size - 1)) }

// BufferSize returns the size of the buffer that GetBuffer gives for at least one byte.
func BufferSize(least int) int {
	if least > MaxPooledBufferBytes {
		return least
	}
	return 1 << poolIndex(least)
}

// GetBuffer returns a buffer of at least this size, whose contents are undefined.
func GetBuffer(least int) *[]byte {
	if least <= MaxPooledBufferBytes {
		if b, ok := sized[poolIndex(least)].Get().(*[]byte); ok {
			return b
		}
	}
	return new(make([]byte, BufferSize(least)))
}

// PutBuffer takes back a buffer from GetBuffer.
func PutBuffer(b *[]byte) {
	if len(*b) <= MaxPooledBufferBytes {
		sized[poolIndex(len(*b))].Put(b)
	}
}
