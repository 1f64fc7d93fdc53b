package storage

import (
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"gregor/conf"
	"gregor/protocol"
	"gregor/protocol/record"
)

// Log is one partition's records on this broker. It is safe for concurrent use.
type Log struct {
	partition protocol.TopicPartition
	dir       *logDir
	path      string
	logger    logrus.FieldLogger
	config    atomic.Pointer[conf.Topic]
	topicID   protocol.TopicID // used only by the Manager's calls
	doubted   atomic.Bool
	closed    atomic.Bool // changes only under both syncMu and writeMu

	turn cleaningTurn

	// searchMu makes searches by time take turns, since each holds a whole entry while it waits to decompress it.
	searchMu sync.Mutex

	// syncMu makes syncs take turns, and guards the files that only they write.
	syncMu    sync.Mutex
	snapshots []int64 // offsets of the .snapshot files, rising
	// txnIndexed is the offset below which the .txnindex files list every aborted transaction.
	txnIndexed int64

	// writeMu makes writers take turns. Readers never take it, so a slow write does not stall them.
	writeMu   sync.Mutex
	producers producers
	// countedProducers and ownProducers are the log's parts of the Manager's totals.
	countedProducers, ownProducers int
	roll                           rollClock
	run                            run

	mu sync.Mutex
	view
	epochs leaderEpochs
	owed   owed
	syncer syncer
}

// Offsets is one consistent reading of a log's marks.
type Offsets struct {
	// Start is the first offset that can be read.
	Start int64
	// Cleaned is above every record that compaction has dealt with.
	Cleaned int64
	// LastStable is below every transaction that is undecided.
	LastStable int64
	// HighWatermark is below every record that is not committed.
	HighWatermark int64
	// Synced is below every record that is not on disk.
	Synced int64
	// End is the next offset to be assigned.
	End int64
}

// view is what a reader needs, copied under Log.mu and then used without it. Its slices are never changed in place.
type view struct {
	Offsets
	segments   []*segment // never empty; the last is active
	activeSize int64
	transactions
	cleaningState
}

func (l *Log) currentView() view {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.view
}

func (v *view) active() *segment { return v.segments[len(v.segments)-1] }

// segmentOf returns the index of the segment that would hold offset.
func (v *view) segmentOf(offset int64) int {
	return max(0, sort.Search(len(v.segments), func(i int) bool { return v.segments[i].base > offset })-1)
}

// bounds returns the size of segment i and the offset where the next begins.
func (v *view) bounds(i int) (size, end int64) {
	if i == len(v.segments)-1 {
		return v.activeSize, v.End
	}
	return v.segments[i].size.Load(), v.segments[i+1].base
}

func (v *view) setHighWatermark(offset int64) {
	v.HighWatermark = max(v.Start, min(offset, v.End))
	v.LastStable = max(v.Start, v.stableBelow(v.HighWatermark))
}

// Offsets returns the log's marks.
func (l *Log) Offsets() Offsets {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.view.Offsets
}

// AdvanceHighWatermark commits the records below offset, and reports whether any were new.
func (l *Log) AdvanceHighWatermark(offset int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	before := l.HighWatermark
	l.setHighWatermark(max(before, offset))
	return l.HighWatermark > before
}

// AdvanceStart gives up the committed records below offset. Their files go at the next retention check.
func (l *Log) AdvanceStart(offset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if offset = min(offset, l.HighWatermark); offset > l.Start {
		l.Start = offset
		l.setHighWatermark(l.HighWatermark)
		l.epochs.dropBelow(l.Start)
	}
}

// Doubted reports whether the log may lack records that it once had: it went through a crash, or was made
// where there might have been one before. That outlasts restarts, until Trust.
func (l *Log) Doubted() bool { return l.doubted.Load() }

// Trust ends the doubt, once the cluster has taken it into account.
func (l *Log) Trust() { l.doubted.Store(false) }

// Config returns the topic's settings, which the caller must not change.
func (l *Log) Config() *conf.Topic { return l.config.Load() }

// SetConfig replaces the topic's settings.
func (l *Log) SetConfig(config conf.Topic) { l.config.Store(&config) }

// timeOf returns an entry's time for the purpose of rolling: its own if it has one.
func timeOf(h *record.Header, now time.Time) int64 {
	if h.MaxTimestamp < 0 {
		return now.UnixMilli()
	}
	return h.MaxTimestamp
}

// Failure returns why the log's dir takes no more writes, or nil.
func (l *Log) Failure() error { return l.dir.failure() }
