package storage

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kbin"

	"gregor/storage/vfs"
)

// abortedTransaction is an entry of the .txnindex beside the segment that holds its marker.
type abortedTransaction struct {
	producerID  int64
	firstOffset int64
	lastOffset  int64 // the marker's
	lastStable  int64 // the log's, just after the marker
}

const txnIndexVersion = 0

// readTxnIndex returns the whole entries of a segment's .txnindex, up to the first that cannot be right.
func (s *segment) readTxnIndex() ([]abortedTransaction, error) {
	data, err := vfs.ReadFile(s.owner.dir.fs, s.path(txnIndexSuffix))
	var entries []abortedTransaction
	for r := (kbin.Reader{Src: data}); len(r.Src) > 0 && r.Int16() == txnIndexVersion; {
		t := abortedTransaction{r.Int64(), r.Int64(), r.Int64(), r.Int64()}
		if !r.Ok() || t.lastOffset < s.base || t.firstOffset >= t.lastOffset {
			break
		}
		entries = append(entries, t)
	}
	return entries, err
}

func (s *segment) writeTxnIndex(entries []abortedTransaction) error {
	if len(entries) == 0 {
		return s.owner.dir.remove(s.path(txnIndexSuffix))
	}
	var b []byte
	for _, t := range entries {
		b = kbin.AppendInt16(b, txnIndexVersion)
		for _, field := range []int64{t.producerID, t.firstOffset, t.lastOffset, t.lastStable} {
			b = kbin.AppendInt64(b, field)
		}
	}
	return vfs.Replace(s.owner.dir.fs, s.path(txnIndexSuffix), bytes.NewReader(b))
}
