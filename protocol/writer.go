package protocol

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"syscall"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// File is a file whose bytes can be sent to a peer.
type File interface {
	io.ReaderAt
	// Control calls f with the file's descriptor, or returns errors.ErrUnsupported if it has none.
	Control(f func(fd uintptr)) error
}

// FileRange is a run of bytes in a file. The zero value is empty.
type FileRange struct {
	File     File
	Position int64
	Length   int
}

const (
	// minSendfileBytes is where sendfile starts to beat copying a range into the surrounding write.
	minSendfileBytes = 12 << 10
	// writeBytes is how much is worth a system call of its own.
	writeBytes = 128 << 10
	// maxPooledBytes keeps one huge response from being pinned by the pool.
	maxPooledBytes = 16 << 20
)

var buffers = sync.Pool{New: func() any { return new([]byte) }}

func releaseBuffer(b *[]byte) {
	if cap(*b) <= maxPooledBytes {
		*b = (*b)[:0]
		buffers.Put(b)
	}
}

// Writer queues responses and sends them in as few system calls as it can.
// Between a Flush and the next response it holds no buffer.
type Writer struct {
	conn       net.Conn
	socket     *socket // nil if conn is not a plain socket
	queued     *[]byte
	ranges     []splice
	rangeBytes int
}

// splice is a file range that belongs before the queued byte at index at.
type splice struct {
	at int
	FileRange
}

// NewWriter returns a Writer that uses sendfile if conn is a plain socket.
func NewWriter(conn net.Conn) *Writer {
	w := &Writer{conn: conn}
	if plain, ok := conn.(syscall.Conn); ok {
		if raw, err := plain.SyscallConn(); err == nil {
			w.socket = newSocket(raw)
		}
	}
	return w
}

func (w *Writer) buffer() []byte {
	if w.queued == nil {
		w.queued = buffers.Get().(*[]byte)
	}
	return *w.queued
}

// Write queues a response.
func (w *Writer) Write(correlationID int32, response kmsg.Response) {
	b := AppendResponse(w.buffer(), correlationID, response)
	*w.queued = b
}

// WriteToken queues a SASL token as a frame with no header.
func (w *Writer) WriteToken(token []byte) {
	b := append(binary.BigEndian.AppendUint32(w.buffer(), uint32(len(token))), token...)
	*w.queued = b
}

// Full reports whether enough is queued that it should be flushed before more is added.
func (w *Writer) Full() bool {
	return w.queued != nil && len(*w.queued)+w.rangeBytes >= writeBytes
}

// Flush sends what is queued. After an error the connection is of no further use.
func (w *Writer) Flush() (err error) {
	if w.queued == nil {
		return nil
	}
	if len(w.ranges) == 0 {
		_, err = w.conn.Write(*w.queued)
	} else {
		err = w.flushSpliced(*w.queued)
	}
	releaseBuffer(w.queued)
	clear(w.ranges)
	w.queued, w.ranges, w.rangeBytes = nil, w.ranges[:0], 0
	return err
}

// flushSpliced gathers queued bytes and small ranges into one buffer, and sends large ranges from their files.
func (w *Writer) flushSpliced(queued []byte) error {
	gathered := buffers.Get().(*[]byte)
	defer releaseBuffer(gathered)
	sent := 0
	for _, s := range w.ranges {
		*gathered = append(*gathered, queued[sent:s.at]...)
		sent = s.at
		if w.socket != nil && s.Length >= minSendfileBytes {
			err := w.socket.send(*gathered, s.FileRange)
			*gathered = (*gathered)[:0]
			if err == nil {
				continue
			}
			if !errors.Is(err, errors.ErrUnsupported) {
				return err
			}
			s.FileRange = w.socket.unsent
		}
		if err := w.gather(gathered, s.FileRange); err != nil {
			return err
		}
	}
	if *gathered = append(*gathered, queued[sent:]...); len(*gathered) == 0 {
		return nil
	}
	_, err := w.conn.Write(*gathered)
	return err
}

// gather reads r onto the end of gathered, writing that out whenever it fills.
func (w *Writer) gather(gathered *[]byte, r FileRange) error {
	for r.Length > 0 {
		start, n := len(*gathered), min(r.Length, writeBytes)
		*gathered = slices.Grow(*gathered, n)[:start+n]
		if _, err := r.File.ReadAt((*gathered)[start:], r.Position); err != nil {
			return err
		}
		r.Position, r.Length = r.Position+int64(n), r.Length-n
		if len(*gathered) >= writeBytes {
			if _, err := w.conn.Write(*gathered); err != nil {
				return err
			}
			*gathered = (*gathered)[:0]
		}
	}
	return nil
}
