package producer

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

const readBufferBytes = 64 << 10

// errLineTooLong stands for a line that was skipped without being kept in memory.
var errLineTooLong = errors.New("the line is too long")

// lineReader splits bytes at LF and CRLF, and interprets nothing else.
type lineReader struct {
	input *bufio.Reader
	limit int
	ended bool // a terminal gives more input after the end, if asked
}

func newLineReader(input io.Reader, limit int) *lineReader {
	return &lineReader{input: bufio.NewReaderSize(input, readBufferBytes), limit: limit}
}

// next returns a line, without its end, that the caller may keep. It is never
// nil, as that would be a tombstone. After errLineTooLong reading can go on.
func (r *lineReader) next() ([]byte, error) {
	if r.ended {
		return nil, io.EOF
	}
	line, skipping := []byte{}, false
	for {
		part, err := r.input.ReadSlice('\n')
		if skipping = skipping || len(line)+len(part) > r.limit+len("\r\n"); !skipping {
			line = append(line, part...)
		}
		switch {
		case err == nil:
			line = bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
		case errors.Is(err, bufio.ErrBufferFull):
			continue
		case !errors.Is(err, io.EOF):
			return nil, err
		default:
			if r.ended = true; len(line) == 0 && !skipping {
				return nil, io.EOF
			}
		}
		if skipping || len(line) > r.limit {
			return nil, errLineTooLong
		}
		return line, nil
	}
}
