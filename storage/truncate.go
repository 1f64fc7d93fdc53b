package storage

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"

	"gregor/storage/vfs"
)

// Truncate ends a log before the entry that holds offset. For an offset outside
// the log, or a log without records, it forgets everything and begins there.
//
// It closes l, so that nothing which was found in it can be read any more, and
// returns the log that takes its place. After an error, Open recovers it.
//
// A crash at any point leaves a prefix of the old log, and checkpoints that claim no more than that.
func (m *Manager) Truncate(l *Log, offset int64) (*Log, error) {
	d, kept := l.dir, l.Offsets()
	if err := d.failure(); err != nil {
		return nil, err
	}
	committed := offset < kept.HighWatermark && kept.Start < kept.HighWatermark
	if committed {
		l.logger.Errorf("Cutting committed records, from offset %d to the high watermark %d, to match the leader. They are kept in %s files", offset, kept.HighWatermark, cutSuffix)
	}
	l.endCleaning()
	kept.Cleaned = l.Offsets().Cleaned
	d.setLog(l.partition, nil)
	var err error
	if kept.Start <= offset && offset <= kept.End && kept.Start < kept.End {
		err = l.cutAt(offset, committed)
	} else {
		kept, err = Offsets{Start: offset}, l.clear(committed)
	}
	l.abandon()
	if err != nil {
		return nil, l.readFailure(err)
	}
	next, err := d.loadLog(l.partition, Topic{ID: l.topicID, Config: *l.Config()}, kept, func(next *Log, _ listing) error {
		_, err := next.active().describe()
		return err
	})
	if err != nil {
		return nil, l.readFailure(err)
	}
	next.revisit = l.currentView().revisit
	return d.admit(next)
}

func (l *Log) cutAt(offset int64, keep bool) error {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	l.stopWrites()
	// What stays is loaded again without recovery, so it must be on disk with its indexes.
	if err := l.sync(); err != nil {
		return err
	}
	i := l.segmentOf(offset)
	s := l.segments[i]
	at, err := s.locate(offset, s.size.Load())
	if err != nil {
		return err
	}
	// After compaction the log may end well below offset.
	if offset, err = s.endBefore(at.position); err != nil {
		return err
	}
	if err := l.forgetFrom(offset); err != nil {
		return err
	}
	if err := l.cut(i, at.position, offset, keep); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.offsets.truncate(func(e indexEntry) bool { return int64(e.value) < at.position }); err != nil {
		return err
	}
	if err := s.times.truncate(func(e indexEntry) bool { return s.base+int64(e.value) < offset }); err != nil {
		return err
	}
	return s.sync()
}

// clear removes every segment, and all that was derived from them.
func (l *Log) clear(keep bool) error {
	l.abandon()
	if err := l.forgetFrom(0); err != nil {
		return err
	}
	if err := l.dir.remove(filepath.Join(l.path, leaderEpochFile)); err != nil {
		return err
	}
	return l.dropSegmentsFrom(0, keep)
}

// forgetFrom withdraws whatever vouches for records above offset, before those go.
func (l *Log) forgetFrom(offset int64) error {
	if err := l.dir.lowerCheckpoints(offset, l.partition); err != nil {
		return err
	}
	if err := l.removeSnapshots(func(snapshot int64) bool { return snapshot > offset }); err != nil {
		return err
	}
	return l.dir.syncDir(l.path)
}

// cut ends the log at a position in segment i, where offset begins. Later segments
// go first, so that after a crash in recovery the damage is still there to be found.
func (l *Log) cut(i int, position, offset int64, keep bool) error {
	if err := l.dropSegmentsFrom(i+1, keep); err != nil {
		return err
	}
	s := l.segments[i]
	if size := s.size.Load(); keep && size > position {
		err := vfs.Replace(l.dir.fs, l.cutPath(offset), io.NewSectionReader(s.log, position, size-position))
		// A torn tail must not keep a broker with a full disk from starting. Anything else waits for room.
		if IsShortage(err) && offset >= max(l.HighWatermark, l.dir.savedOffsets(l.partition).Synced) {
			l.logger.WithError(err).Warnf("There is no room to keep the %d bytes that are cut", size-position)
		} else if err != nil {
			return err
		}
	}
	if err := s.log.truncate(position); err != nil {
		return err
	}
	s.size.Store(position)
	return nil
}

// dropSegmentsFrom takes segments out of the log, newest first, each for good before the next.
func (l *Log) dropSegmentsFrom(i int, keep bool) error {
	for _, s := range slices.Backward(l.segments[i:]) {
		to := s.path(logSuffix + deletedSuffix) // which the next load removes
		if keep {
			to = l.cutPath(s.base)
		}
		if err := s.retire(to); err != nil {
			return err
		}
		s.log.drop()
	}
	if i > 0 {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.segments = l.segments[:i]
	}
	return nil
}

func (l *Log) cutPath(offset int64) string {
	return filepath.Join(l.path, segmentName(offset, fmt.Sprintf(".%d%s", time.Now().UnixNano(), cutSuffix)))
}

// retire durably takes the segment out of the log by renaming its .log, and removes its indexes.
func (s *segment) retire(to string) error {
	if err := s.log.rename(to); err != nil {
		return err
	}
	return errors.Join(s.removeIndexes(), s.owner.dir.syncDir(s.owner.path))
}

func (s *segment) removeIndexes() error {
	d := s.owner.dir
	return errors.Join(d.remove(s.offsets.file.drop()), d.remove(s.times.file.drop()), d.remove(s.path(txnIndexSuffix)))
}
