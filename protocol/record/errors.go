package record

import (
	"errors"
	"fmt"
)

// Every error of this package wraps one of these.
var (
	// ErrTruncated means that the bytes end before the entry does.
	ErrTruncated = errors.New("truncated record batch")
	// ErrCorrupt means that the checksum or the framing is wrong, as after damage on a disk or a wire.
	ErrCorrupt = errors.New("corrupt record batch")
	// ErrInvalid means that the entry is intact but its content is malformed or not allowed.
	ErrInvalid = errors.New("invalid record batch")
	// ErrTooLarge means that a batch, or what it decompresses to, is over its limit.
	ErrTooLarge = errors.New("record batch too large")
	// ErrTimestamp means that a record's time is further from the broker's than the topic allows.
	ErrTimestamp = errors.New("invalid timestamp")
	// ErrUnsupportedCodec means that the codec is newer than the request version or the format.
	ErrUnsupportedCodec = errors.New("unsupported compression type")
	// ErrNoMarker means that a well-formed batch holds no transaction marker.
	ErrNoMarker = errors.New("no transaction marker")
)

// RecordError names the record that is at fault.
type RecordError struct { //nolint:revive // Kafka's name for it in a Produce response.
	// Index counts from the first record of the batch or, in Admit, of the whole message set.
	Index int32
	Err   error
}

func (e *RecordError) Error() string { return fmt.Sprintf("record %d: %v", e.Index, e.Err) }

// Unwrap returns the cause.
func (e *RecordError) Unwrap() error { return e.Err }
