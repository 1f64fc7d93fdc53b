package storage

import (
	"errors"
	"fmt"
	"io"
	"sync"

	"gregor/protocol/record"
)

const (
	// smallBufferBytes covers the usual distance from an index entry to the header that a lookup wants.
	smallBufferBytes = 4096 + 2*record.HeaderSize
	largeBufferBytes = 256 << 10
)

var (
	smallBuffers = sync.Pool{New: func() any { return new([smallBufferBytes]byte) }}
	largeBuffers = sync.Pool{New: func() any { return new([largeBufferBytes]byte) }}
)

// damageError reports bytes that are not a log entry, as opposed to a failure to read them.
type damageError struct {
	segmentBase int64
	position    int64
	cause       error
}

func (e *damageError) Error() string {
	return fmt.Sprintf("%s is damaged at byte %d: %v", segmentName(e.segmentBase, logSuffix), e.position, e.cause)
}

func isDamage(err error) bool {
	_, ok := errors.AsType[*damageError](err)
	return ok
}

// scanner steps through the entries of a segment.
type scanner struct {
	segment *segment
	end     int64
	// offsetBound, if set, has the offsets checked: they must rise, and stay below it.
	offsetBound int64

	// header and position are those of the current entry.
	header   record.Header
	position int64
	err      error

	window      []byte
	windowStart int64
	small       *[smallBufferBytes]byte
	large       *[largeBufferBytes]byte
	refills     int
}

// scan returns a scanner over the bytes from position to end, which must be closed.
func (s *segment) scan(position, end int64) scanner {
	return scanner{segment: s, position: position, end: end}
}

func (s *scanner) close() {
	if s.small != nil {
		smallBuffers.Put(s.small)
	}
	if s.large != nil {
		largeBuffers.Put(s.large)
	}
}

// next moves to the next entry. It returns false at the end, or with s.err set.
func (s *scanner) next() bool {
	if s.err != nil {
		return false
	}
	previousSize := s.header.Size
	s.position += int64(previousSize)
	s.header.Size = 0
	if s.position >= s.end {
		return false
	}
	// Reading far ahead pays only in a long walk over small entries.
	b := s.peek(int(min(record.HeaderSize, s.end-s.position)), s.refills >= 2 && previousSize < smallBufferBytes)
	if s.err != nil {
		return false
	}
	header, err := record.ParseHeader(b)
	switch {
	case err != nil:
		s.fail(err)
	case int64(header.Size) > s.end-s.position:
		s.fail(record.ErrTruncated)
	case header.BaseOffset < s.segment.base:
		s.fail(fmt.Errorf("offset %d is below the segment's first", header.BaseOffset))
	case s.offsetBound > 0 && header.LastOffset >= s.offsetBound:
		s.fail(fmt.Errorf("offset %d belongs to a later segment", header.LastOffset))
	case s.offsetBound > 0 && previousSize > 0 && header.BaseOffset <= s.header.LastOffset:
		s.fail(fmt.Errorf("offset %d follows offset %d", header.BaseOffset, s.header.LastOffset))
	default:
		s.header = header
	}
	return s.err == nil
}

// entry returns the current entry, valid until the next call, or nil with s.err set.
func (s *scanner) entry() []byte { return s.peek(s.header.Size, true) }

// verify checks the current entry's checksum, setting s.err if it is wrong.
func (s *scanner) verify() bool {
	if entry := s.entry(); entry != nil {
		if err := record.Verify(entry); err != nil {
			s.fail(err)
		}
	}
	return s.err == nil
}

func (s *scanner) fail(cause error) {
	s.err = &damageError{s.segment.base, s.position, cause}
}

// peek returns n bytes at the current position.
func (s *scanner) peek(n int, farAhead bool) []byte {
	if at := s.position - s.windowStart; at >= 0 && at+int64(n) <= int64(len(s.window)) {
		return s.window[at:][:n]
	}
	switch {
	case n > largeBufferBytes:
		// With the next header too, which would otherwise cost a read of its own.
		if cap(s.window) < n+record.HeaderSize {
			s.window = make([]byte, n+record.HeaderSize)
		}
		s.window = s.window[:n+record.HeaderSize]
	case farAhead || n > smallBufferBytes:
		if s.large == nil {
			s.large = largeBuffers.Get().(*[largeBufferBytes]byte)
		}
		s.window = s.large[:]
	default:
		if s.small == nil {
			s.small = smallBuffers.Get().(*[smallBufferBytes]byte)
		}
		s.window = s.small[:]
	}
	s.window, s.windowStart = s.window[:min(int64(len(s.window)), s.end-s.position)], s.position
	s.refills++
	if _, s.err = s.segment.log.ReadAt(s.window, s.position); s.err != nil {
		if s.window = nil; errors.Is(s.err, io.EOF) {
			s.fail(record.ErrTruncated)
		}
		return nil
	}
	return s.window[:n]
}
