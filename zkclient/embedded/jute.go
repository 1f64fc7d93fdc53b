package embedded

import (
	"bytes"
	"encoding/binary"
	"errors"
)

var errMalformed = errors.New("a field runs past the end of its message")

// nullLength stands for a null buffer, string or vector.
const nullLength = -1

// decoder reads Jute, ZooKeeper's encoding. After the first error every read
// gives a zero value, so callers check err once.
type decoder struct {
	buf []byte
	err error
}

func (d *decoder) take(n int) []byte {
	if n < 0 || n > len(d.buf) {
		d.buf, d.err = nil, errMalformed
		return nil
	}
	taken := d.buf[:n]
	d.buf = d.buf[n:]
	return taken
}

func (d *decoder) bool() bool {
	b := d.take(1)
	return b != nil && b[0] != 0
}

func (d *decoder) int32() int32 {
	if b := d.take(4); b != nil {
		return int32(binary.BigEndian.Uint32(b))
	}
	return 0
}

func (d *decoder) int64() int64 {
	if b := d.take(8); b != nil {
		return int64(binary.BigEndian.Uint64(b))
	}
	return 0
}

func (d *decoder) sized() []byte {
	n := d.int32()
	if n == nullLength {
		return nil
	}
	return d.take(int(n))
}

// bytes returns a copy, and keeps null apart from empty as Kafka does.
func (d *decoder) bytes() []byte { return bytes.Clone(d.sized()) }

func (d *decoder) string() string { return string(d.sized()) }

// decodeVector grows with the elements that are there, not the count claimed.
func decodeVector[T any](d *decoder, element func(*decoder) T) []T {
	var elements []T
	for n := d.int32(); n > 0 && d.err == nil; n-- {
		elements = append(elements, element(d))
	}
	return elements
}

// encoder writes Jute.
type encoder struct{ buf []byte }

func (e *encoder) bool(v bool) {
	var b byte
	if v {
		b = 1
	}
	e.buf = append(e.buf, b)
}

func (e *encoder) int32(v int32) { e.buf = binary.BigEndian.AppendUint32(e.buf, uint32(v)) }

func (e *encoder) int64(v int64) { e.buf = binary.BigEndian.AppendUint64(e.buf, uint64(v)) }

func (e *encoder) bytes(v []byte) {
	if v == nil {
		e.int32(nullLength)
		return
	}
	e.int32(int32(len(v)))
	e.buf = append(e.buf, v...)
}

func (e *encoder) string(v string) {
	e.int32(int32(len(v)))
	e.buf = append(e.buf, v...)
}

func encodeVector[T any](e *encoder, elements []T, element func(*encoder, T)) {
	e.int32(int32(len(elements)))
	for _, v := range elements {
		element(e, v)
	}
}
