package storage

import (
	"fmt"
	"path/filepath"
	"slices"
	"sort"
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
	if n := len(e.starts); epoch < 0 || n > 0 && e.starts[n-1].epoch == epoch && e.starts[n-1].offset <= offset {
		return
	}
	for n := len(e.starts); n > 0 && (e.starts[n-1].epoch >= epoch || e.starts[n-1].offset >= offset); n-- {
		e.starts = e.starts[:n-1]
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

// dropBelow forgets what lies below the log start.
func (e *leaderEpochs) dropBelow(start int64) {
	if n := e.countThrough(start); n > 0 {
		e.starts = e.starts[n-1:]
		e.starts[0].offset = start
	}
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
