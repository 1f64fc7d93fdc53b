package storage

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/twmb/franz-go/pkg/kbin"
)

// The decoders here need no open log, so that tools can look at single files.
// Each returns the entries before any damage, and an error that gives its position.

// FileKind is what a file in a log's directory holds.
type FileKind string

// The kinds of file that are named after an offset.
const (
	LogFile       FileKind = logSuffix
	IndexFile     FileKind = indexSuffix
	TimeIndexFile FileKind = timeIndexSuffix
	TxnIndexFile  FileKind = txnIndexSuffix
	SnapshotFile  FileKind = snapshotSuffix
)

// ParseFileName returns the offset and the kind that a file's name states. A
// file keeps its kind under a further suffix, such as .deleted or .swap.
func ParseFileName(name string) (offset int64, kind FileKind, ok bool) {
	offset, suffix, ok := parseSegmentName(name)
	if strings.HasSuffix(suffix, cutSuffix) {
		return offset, LogFile, ok
	}
	for _, kind := range []FileKind{LogFile, IndexFile, TimeIndexFile, TxnIndexFile, SnapshotFile} {
		if strings.HasPrefix(suffix+".", string(kind)+".") {
			return offset, kind, ok
		}
	}
	return 0, "", false
}

// Damaged returns the error for bytes that are not what their file should hold.
func Damaged(position int64, cause error) error {
	return fmt.Errorf("damaged at byte %d: %w", position, cause)
}

func damagedf(position int, format string, args ...any) error {
	return Damaged(int64(position), fmt.Errorf(format, args...))
}

// IndexEntry says that no record from Offset on lies before Position.
type IndexEntry struct {
	Offset   int64 `json:"offset"`
	Position int64 `json:"position"`
}

// DecodeIndex decodes the .index of the segment that starts at base.
func DecodeIndex(data []byte, base int64) ([]IndexEntry, error) {
	return decodeIndex(data, offsetKeyBytes, func(e indexEntry) IndexEntry { return IndexEntry{base + e.key, int64(e.value)} })
}

// TimeIndexEntry says that Timestamp is the latest up to the batch that holds Offset.
type TimeIndexEntry struct {
	Timestamp int64 `json:"timestamp"`
	Offset    int64 `json:"offset"`
}

// DecodeTimeIndex decodes the .timeindex of the segment that starts at base.
func DecodeTimeIndex(data []byte, base int64) ([]TimeIndexEntry, error) {
	return decodeIndex(data, timeKeyBytes, func(e indexEntry) TimeIndexEntry { return TimeIndexEntry{e.key, base + int64(e.value)} })
}

// decodeIndex leaves out the zeros with which Kafka pads the indexes of an active segment.
func decodeIndex[E any](data []byte, keyBytes int, absolute func(indexEntry) E) ([]E, error) {
	var entries []E
	previous, size := indexEntry{key: -1}, keyBytes+4
	for at, used := 0, len(bytes.TrimRight(data, "\x00")); at < used; at += size {
		if len(data)-at < size {
			return entries, damagedf(at, "the last entry has %d of %d bytes", len(data)-at, size)
		}
		entry := decodeIndexEntry(data[at:], keyBytes)
		if entry.key <= previous.key || entry.value < previous.value {
			return entries, damagedf(at, "entry %d is out of order", len(entries))
		}
		entries, previous = append(entries, absolute(entry)), entry
	}
	return entries, nil
}

func decodeIndexEntry(b []byte, keyBytes int) indexEntry {
	value := int32(binary.BigEndian.Uint32(b[keyBytes:]))
	if keyBytes == offsetKeyBytes {
		return indexEntry{int64(int32(binary.BigEndian.Uint32(b))), value}
	}
	return indexEntry{int64(binary.BigEndian.Uint64(b)), value}
}

// TxnIndexEntry is an aborted transaction.
type TxnIndexEntry struct {
	Version          int16 `json:"version"`
	ProducerID       int64 `json:"producerId"`
	FirstOffset      int64 `json:"firstOffset"`
	LastOffset       int64 `json:"lastOffset"`
	LastStableOffset int64 `json:"lastStableOffset"`
}

// DecodeTxnIndex decodes the .txnindex of the segment that starts at base.
func DecodeTxnIndex(data []byte, base int64) ([]TxnIndexEntry, error) {
	var entries []TxnIndexEntry
	for r := (kbin.Reader{Src: data}); len(r.Src) > 0; {
		at := len(data) - len(r.Src)
		t := TxnIndexEntry{r.Int16(), r.Int64(), r.Int64(), r.Int64(), r.Int64()}
		switch {
		case !r.Ok():
			return entries, damagedf(at, "the last entry is cut short")
		case t.Version != txnIndexVersion:
			return entries, damagedf(at, "unknown version %d", t.Version)
		case t.LastOffset < base || t.FirstOffset >= t.LastOffset:
			return entries, damagedf(at, "no transaction from offset %d to %d can end in this segment", t.FirstOffset, t.LastOffset)
		}
		entries = append(entries, t)
	}
	return entries, nil
}

// SnapshotEntry is a producer's state as of one of its batches. A producer may have several, oldest first.
type SnapshotEntry struct {
	ProducerID       int64 `json:"producerId"`
	ProducerEpoch    int16 `json:"producerEpoch"`
	LastSequence     int32 `json:"lastSequence"`
	LastOffset       int64 `json:"lastOffset"`
	OffsetDelta      int32 `json:"offsetDelta"`
	LastTimestamp    int64 `json:"lastTimestamp"`
	CoordinatorEpoch int32 `json:"coordinatorEpoch"`
	// TransactionStart is the first offset of its open transaction, or -1.
	TransactionStart int64 `json:"currentTxnFirstOffset"`
}

// DecodeSnapshot decodes a .snapshot. One checksum covers it, so damage leaves no entries.
func DecodeSnapshot(data []byte) ([]SnapshotEntry, error) {
	r := kbin.Reader{Src: data}
	switch version, stated := r.Int16(), r.Uint32(); {
	case !r.Ok():
		return nil, damagedf(len(data), "the header is cut short")
	case version != snapshotVersion:
		return nil, damagedf(0, "unknown version %d", version)
	case stated != crc32.Checksum(r.Src, castagnoli):
		return nil, damagedf(snapshotChecksummed, "the bytes from here to the end do not match their checksum")
	}
	var entries []SnapshotEntry
	for n := r.ArrayLen(); n > 0 && r.Ok(); n-- {
		entries = append(entries, SnapshotEntry{r.Int64(), r.Int16(), r.Int32(), r.Int64(), r.Int32(), r.Int64(), r.Int32(), r.Int64()})
	}
	if !r.Ok() {
		return nil, damagedf(len(data), "there are fewer entries than the header counts")
	}
	return entries, nil
}
