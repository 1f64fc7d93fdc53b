package protocol

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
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
	// gatherBytes is the most that is gathered for one write.
	gatherBytes = 2 * writeBytes
	// SmallResponseBytes is what a connection may hold of responses without accounting for it.
	SmallResponseBytes = 16 << 10
	// maxKeptRanges bounds what a connection keeps from its largest response.
	maxKeptRanges = 256
	// maxPooledBytes keeps one huge response from being pinned by the pool.
	maxPooledBytes = 4 << 20
)

// Buffers are pooled by size, so that a client that leaves a small response unread does not pin a large buffer.
var (
	smallBuffers = sync.Pool{New: func() any { return new([]byte) }}
	largeBuffers = sync.Pool{New: func() any { return new([]byte) }}
)

func releaseBuffer(b *[]byte) {
	switch *b = (*b)[:0]; {
	case cap(*b) <= SmallResponseBytes:
		smallBuffers.Put(b)
	case cap(*b) <= maxPooledBytes:
		largeBuffers.Put(b)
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
	// wasLarge says that the last flush was, so the next may well be.
	wasLarge bool
	sent     atomic.Int64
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
			w.socket = newSocket(raw, &w.sent)
		}
	}
	return w
}

func (w *Writer) buffer() []byte {
	switch {
	case w.queued != nil:
	case w.wasLarge:
		w.queued = largeBuffers.Get().(*[]byte)
	default:
		w.queued = smallBuffers.Get().(*[]byte)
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

// Fit moves the queued responses out of a buffer that the pool kept from a far larger one.
func (w *Writer) Fit() {
	if roomy := w.queued; roomy != nil && cap(*roomy) > max(4*len(*roomy), SmallResponseBytes) {
		w.queued = new(bytes.Clone(*roomy))
		releaseBuffer(roomy)
	}
}

// Memory returns the bytes that the queued responses hold, and how many more Flush will take to send them.
func (w *Writer) Memory() (held, more int) {
	if w.queued == nil {
		return 0, 0
	}
	for i := range w.ranges {
		if !w.canSendfile(w.ranges[i].FileRange) {
			return cap(*w.queued), BufferSize(min(gatherBytes, len(*w.queued)+w.rangeBytes))
		}
	}
	return cap(*w.queued), 0
}

// Queued reports whether there is anything to flush.
func (w *Writer) Queued() bool { return w.queued != nil }

// Sent returns how many bytes have been sent so far. Any goroutine may ask.
func (w *Writer) Sent() int64 { return w.sent.Load() }

// Flush sends what is queued. After an error the connection is of no further use.
func (w *Writer) Flush() error { return w.FlushThrough(gatherBytes) }

// FlushThrough is Flush with a bound on the buffer through which it copies from files.
func (w *Writer) FlushThrough(bufferBytes int) (err error) {
	if w.queued == nil {
		return nil
	}
	if len(w.ranges) == 0 {
		err = w.write(*w.queued)
	} else {
		err = w.flushSpliced(*w.queued, bufferBytes)
	}
	w.wasLarge = len(*w.queued) > SmallResponseBytes
	releaseBuffer(w.queued)
	if clear(w.ranges); cap(w.ranges) > maxKeptRanges {
		w.ranges = nil
	}
	w.queued, w.ranges, w.rangeBytes = nil, w.ranges[:0], 0
	return err
}

// write sends b in parts, so that Sent shows the progress of a large response.
func (w *Writer) write(b []byte) error {
	for len(b) > 0 {
		n, err := w.conn.Write(b[:min(len(b), gatherBytes)])
		if err != nil {
			return err
		}
		w.sent.Add(int64(n))
		b = b[n:]
	}
	return nil
}

func (w *Writer) canSendfile(r FileRange) bool {
	return w.socket != nil && r.Length >= minSendfileBytes
}

// flushSpliced sends large ranges from their files, and gathers small ones with the queued bytes around them.
func (w *Writer) flushSpliced(queued []byte, bufferBytes int) error {
	g := gatherer{Writer: w, size: min(bufferBytes, len(queued)+w.rangeBytes)}
	defer g.close()
	from := 0
	for _, s := range w.ranges {
		head := queued[from:s.at]
		if from = s.at; w.canSendfile(s.FileRange) {
			last, err := g.endWith(head)
			if err == nil {
				err = w.socket.send(last, s.FileRange)
			}
			if err == nil {
				continue
			}
			if !errors.Is(err, errors.ErrUnsupported) {
				return err
			}
			head, s.FileRange = nil, w.socket.unsent
		}
		if err := g.add(head, s.FileRange); err != nil {
			return err
		}
	}
	last, err := g.endWith(queued[from:])
	if err != nil {
		return err
	}
	return w.write(last)
}
