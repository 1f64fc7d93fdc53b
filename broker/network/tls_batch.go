package network

import (
	"cmp"
	"net"
	"slices"
	"sync"
)

const (
	// tlsRecordBytes is the most that a TLS record holds, and so that crypto/tls sends in one write.
	tlsRecordBytes = 16 << 10
	// batchBytes is the plain text that shares a write. No budget counts a batch, so smaller responses get none.
	batchBytes = 4 * tlsRecordBytes
	// batchOverhead is room for the records' headers and tags.
	batchOverhead = 1 << 10
)

var batches = sync.Pool{New: func() any { return new(make([]byte, 0, batchBytes+batchOverhead)) }}

// batchingSocket lies under a TLS connection, and holds its records back while a batch is open.
type batchingSocket struct {
	net.Conn
	// mu keeps records in order, since reading may make TLS send one of its own.
	mu    sync.Mutex
	batch *[]byte
}

func (s *batchingSocket) Write(record []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.batch == nil {
		return s.Conn.Write(record)
	}
	*s.batch = append(*s.batch, record...)
	return len(record), nil
}

func (s *batchingSocket) open() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.batch = batches.Get().(*[]byte)
}

func (s *batchingSocket) send() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := s.Conn.Write(*s.batch)
	*s.batch = (*s.batch)[:0]
	batches.Put(s.batch)
	s.batch = nil
	return err
}

// batchingWriter is a TLS connection over socket whose large writes take a system call for each batch, and not for each record.
type batchingWriter struct {
	net.Conn
	socket *batchingSocket
}

func (w batchingWriter) Write(b []byte) (sent int, err error) {
	if len(b) < batchBytes {
		return w.Conn.Write(b)
	}
	for part := range slices.Chunk(b, batchBytes) {
		w.socket.open()
		_, err := w.Conn.Write(part)
		if err = cmp.Or(w.socket.send(), err); err != nil {
			return sent, err
		}
		sent += len(part)
	}
	return sent, nil
}
