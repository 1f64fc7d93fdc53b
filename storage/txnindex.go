package storage

import (
	"bytes"
	"slices"
	"sort"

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

// readTxnIndexes returns each segment's entries, and the offset below which they are all that there should be.
func (l *Log) readTxnIndexes(files listing) (indexed [][]abortedTransaction, trusted int64, err error) {
	indexed, trusted = make([][]abortedTransaction, len(l.segments)), l.End
	// Kafka writes a snapshot before it syncs the indexes below it. The one before is used, if the log reaches back to it.
	if l.segments[0].base == 0 || slices.ContainsFunc(l.snapshots, func(offset int64) bool { return l.segments[0].base <= offset && offset <= files.recoveryPoint }) {
		trusted = min(trusted, files.recoveryPoint)
	}
	for i, s := range l.segments {
		// A segment without aborts has no .txnindex. Its loss shows only if the offset index went with it.
		_, whole := slices.BinarySearch(files.withIndex, s.base)
		if _, has := slices.BinarySearch(files.withTxnIndex, s.base); has {
			data, err := vfs.ReadFile(l.dir.fs, s.path(txnIndexSuffix))
			if err != nil {
				return nil, 0, err
			}
			entries, damage := DecodeTxnIndex(data, s.base)
			for _, t := range entries {
				indexed[i] = append(indexed[i], abortedTransaction{t.ProducerID, t.FirstOffset, t.LastOffset, t.LastStableOffset})
			}
			whole = whole && damage == nil
		}
		if !whole {
			trusted = min(trusted, s.base)
		}
	}
	return indexed, trusted, nil
}

func (s *segment) writeTxnIndex(entries []abortedTransaction) error {
	if len(entries) == 0 {
		return s.owner.dir.remove(s.path(txnIndexSuffix))
	}
	return vfs.Replace(s.owner.dir.fs, s.path(txnIndexSuffix), bytes.NewReader(encodeTxnIndex(entries)))
}

func encodeTxnIndex(entries []abortedTransaction) (b []byte) {
	for _, t := range entries {
		b = kbin.AppendInt16(b, txnIndexVersion)
		for _, field := range []int64{t.producerID, t.firstOffset, t.lastOffset, t.lastStable} {
			b = kbin.AppendInt64(b, field)
		}
	}
	return b
}

// abortedIn returns the aborted transactions whose markers are in segment i.
func (v *view) abortedIn(i int) []abortedTransaction {
	_, end := v.bounds(i)
	return v.aborted[v.abortedBelow(v.segments[i].base):v.abortedBelow(end)]
}

// abortedBelow returns how many aborted transactions end below offset.
func (v *view) abortedBelow(offset int64) int {
	return sort.Search(len(v.aborted), func(i int) bool { return v.aborted[i].lastOffset >= offset })
}

// saveTxnIndexes brings the .txnindex files up to offset. It needs syncMu.
func (l *Log) saveTxnIndexes(offset int64) error {
	v := l.currentView()
	for i := v.segmentOf(l.txnIndexed); i <= v.segmentOf(offset-1); i++ {
		if aborted := v.abortedIn(i); len(aborted) > 0 && aborted[len(aborted)-1].lastOffset >= l.txnIndexed {
			if err := v.segments[i].writeTxnIndex(aborted); err != nil {
				return err
			}
		}
	}
	l.txnIndexed = offset
	return nil
}
