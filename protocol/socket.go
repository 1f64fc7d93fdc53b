package protocol

import (
	"cmp"
	"errors"
	"io"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// socket sends file ranges with sendfile. The standard library cannot: it
// would move the file position, which every reader of a segment shares.
type socket struct {
	raw  syscall.RawConn
	sent *atomic.Int64

	// The transfer in progress lives here, and its callbacks are bound once, so that sending allocates nothing.
	head       []byte
	unsent     FileRange
	fd         int
	err        error
	onWritable func(fd uintptr) bool
	onFile     func(fd uintptr)
}

func newSocket(raw syscall.RawConn, sent *atomic.Int64) *socket {
	s := &socket{raw: raw, sent: sent}
	s.onWritable, s.onFile = s.advance, s.sendfile
	return s
}

// send writes head and then r. With errors.ErrUnsupported, head is sent and s.unsent is what remains.
func (s *socket) send(head []byte, r FileRange) error {
	s.head, s.unsent = head, r
	err := s.raw.Write(s.onWritable)
	s.head = nil
	return cmp.Or(err, s.err)
}

// advance sends until it is done or has failed, or returns false to wait for room in the socket.
func (s *socket) advance(fd uintptr) bool {
	s.fd, s.err = int(fd), nil
	for s.unsent.Length > 0 {
		if len(s.head) > 0 {
			var n int
			n, s.err = unix.SendmsgN(s.fd, s.head, nil, nil, moreFollows)
			s.head = s.head[max(n, 0):]
			s.sent.Add(int64(max(n, 0)))
		} else if err := s.unsent.File.Control(s.onFile); err != nil {
			s.err = err
		}
		switch {
		case s.err == nil || errors.Is(s.err, unix.EINTR):
		case errors.Is(s.err, unix.EAGAIN):
			return false
		default:
			return true
		}
	}
	s.unsent, s.err = FileRange{}, nil
	return true
}

func (s *socket) sendfile(file uintptr) {
	position := s.unsent.Position
	var n int
	n, s.err = unix.Sendfile(s.fd, int(file), &position, s.unsent.Length)
	if n > 0 {
		s.unsent.Position += int64(n)
		s.unsent.Length -= n
		s.sent.Add(int64(n))
	} else if s.err == nil {
		s.err = io.ErrUnexpectedEOF // the file was truncated
	}
}
