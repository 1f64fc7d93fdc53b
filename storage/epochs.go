package storage

import (
	"fmt"
	"path/filepath"
	"slices"
	"sort"

	"gregor/protocol"
)

const leaderEpochFile = "leader-epoch-checkpoint"

type epochStart struct {
	epoch  int32
	offset int64
}

// leaderEpochs says where each leader epoch begins. Batches carry their epoch,
// so the file only has to be current up to the latest producer snapshot: an
// election costs no write.
type leaderEpochs struct {
	starts []epochStart // rising in both fields
	saved  []epochStart
}

// assign records that epoch begins at offset, and forgets epochs that this leaves without records.
func (e *leaderEpochs) assign(epoch int32, offset int64) {
	if epoch < 0 {
		return
	}
	for n := len(e.starts); n > 0 && (e.starts[n-1].epoch > epoch || e.starts[n-1].offset >= offset); n-- {
		e.starts = e.starts[:n-1]
	}
	if n := len(e.starts); n > 0 && e.starts[n-1].epoch == epoch {
		return
	}
	e.starts = append(e.starts, epochStart{epoch, offset})
}

// countThrough returns how many epochs begin at or below offset.
func (e *leaderEpochs) countThrough(offset int64) int {
	return sort.Search(len(e.starts), func(i int) bool { return e.starts[i].offset > offset })
}

func (e *leaderEpochs) at(offset int64) int32 {
	if n := e.countThrough(offset); n > 0 {
		return e.starts[n-1].epoch
	}
	return -1
}

// dropFrom forgets the epochs that begin at or above offset.
func (e *leaderEpochs) dropFrom(offset int64) { e.starts = e.starts[:e.countThrough(offset-1)] }

// dropBelow forgets what lies below the log start, but for the epoch just before it: an emptied log still has a last one.
func (e *leaderEpochs) dropBelow(start int64) {
	if n := e.countThrough(start - 1); n > 0 {
		e.starts = e.starts[n-1:]
	}
}

// StartEpoch records that the next record appended begins a leader epoch.
func (l *Log) StartEpoch(epoch int32) {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.epochs.assign(epoch, l.End)
}

// EpochAt returns the leader epoch that offset was, or will be, written in, or -1 if that is unknown.
func (l *Log) EpochAt(offset int64) int32 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.epochs.at(offset)
}

// LastEpoch returns the leader epoch of the last batch, or -1 if that is unknown.
func (l *Log) LastEpoch() int32 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.epochs.at(l.End - 1)
}

// EndOfEpoch returns the latest leader epoch that is at most the one asked for, and the offset where the next begins.
// An epoch from before all that the log knows ends where those begin. With none known, both are -1.
func (l *Log) EndOfEpoch(asked int32) protocol.EpochEnd {
	l.mu.Lock()
	defer l.mu.Unlock()
	starts := l.epochs.starts
	if len(starts) == 0 || asked < 0 {
		return protocol.EpochEnd{Epoch: -1, End: -1}
	}
	found := protocol.EpochEnd{Epoch: asked, End: l.End}
	next := sort.Search(len(starts), func(i int) bool { return starts[i].epoch > asked })
	if next > 0 {
		found.Epoch = starts[next-1].epoch
	}
	if next < len(starts) {
		found.End = max(starts[next].offset, l.Start)
	}
	return found
}

// loadEpochs reports whether the file was there and whole.
func (l *Log) loadEpochs() (bool, error) {
	whole, err := readCheckpoint(l.dir.fs, filepath.Join(l.path, leaderEpochFile), func(line string) error {
		var start epochStart
		if _, err := fmt.Sscanf(line, "%d %d", &start.epoch, &start.offset); err != nil {
			return err
		}
		l.epochs.assign(start.epoch, start.offset)
		return nil
	})
	if whole {
		l.epochs.saved = append([]epochStart{}, l.epochs.starts...)
	} else {
		l.epochs.starts = nil
	}
	return whole, err
}

// saveEpochs needs syncMu.
func (l *Log) saveEpochs() error {
	l.mu.Lock()
	starts := append([]epochStart{}, l.epochs.starts...)
	l.mu.Unlock()
	if l.epochs.saved != nil && slices.Equal(starts, l.epochs.saved) {
		return nil
	}
	lines := make([]string, len(starts))
	for i, start := range starts {
		lines[i] = fmt.Sprintf("%d %d", start.epoch, start.offset)
	}
	if err := writeCheckpoint(l.dir.fs, filepath.Join(l.path, leaderEpochFile), lines); err != nil {
		return err
	}
	l.epochs.saved = starts
	return nil
}
