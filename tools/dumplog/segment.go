package dumplog

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"gregor/protocol/record"
	"gregor/storage"
)

// segment steps through the entries of a .log file, as long as it was when it was opened.
type segment struct {
	file   *os.File
	size   int64
	reader *bufio.Reader
	buffer []byte

	// The current entry.
	record.Header
	position int64
	entry    []byte

	// previousOffset is the last offset before the current entry.
	previousOffset int64
	// damage says why the bytes at position are no entry, and err why they could not be read.
	damage, err error
}

func openSegment(path string, base int64) (*segment, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &segment{file: file, size: info.Size(), reader: bufio.NewReaderSize(file, bufferBytes), Header: record.Header{LastOffset: base - 1}}, nil
}

// next moves to the next entry. It returns false at the end, or once failure has something to say.
func (s *segment) next(ctx context.Context) bool {
	s.position, s.previousOffset, s.Size = s.position+int64(s.Size), s.LastOffset, 0
	left := s.size - s.position
	if s.err = ctx.Err(); s.err != nil || left == 0 {
		return false
	}
	var start []byte
	if start, s.err = s.reader.Peek(int(min(record.HeaderSize, left))); s.err != nil {
		return false
	}
	header, err := record.ParseHeader(start)
	if err == nil && int64(header.Size) > left {
		err = fmt.Errorf("%w: %d of its %d bytes are there", record.ErrTruncated, left, header.Size)
	}
	if s.damage = err; err != nil {
		return false
	}
	if cap(s.buffer) < header.Size {
		s.buffer = make([]byte, max(header.Size, 2*cap(s.buffer)))
	}
	s.Header, s.entry = header, s.buffer[:header.Size]
	_, s.err = io.ReadFull(s.reader, s.entry)
	return s.err == nil
}

// failure returns what made next stop before the end.
func (s *segment) failure() error {
	switch {
	case s.damage != nil:
		return storage.Damaged(s.position, s.damage)
	case errors.Is(s.err, io.EOF), errors.Is(s.err, io.ErrUnexpectedEOF):
		return fmt.Errorf("the log was cut near byte %d while it was being read; try again", s.position)
	}
	return s.err
}
