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

// cutSuffix marks bytes that recovery took out of a log. They are kept for people to look at.
const cutSuffix = ".cut"

// ErrDataLoss reports a log that lacks records which had been on disk.
var ErrDataLoss = errors.New("synced records are damaged or missing")

// recover checks every entry from the segment that holds the last synced
// record, rebuilding indexes on the way. A crash can only have torn what was
// not synced, so anything else is cut only if the topic accepts losing data.
func (l *Log) recover(recoveryPoint int64) error {
	var damage *damageError
	first, last := l.segmentOf(recoveryPoint-1), 0
	for last = first; ; last++ {
		s := l.segments[last]
		s.log.markDirty()
		err := s.rebuildIndexes(true)
		if errors.As(err, &damage) {
			break
		} else if err != nil {
			return err
		}
		if last == len(l.segments)-1 {
			break
		}
		if next := l.segments[last+1]; s.end > next.base {
			return fmt.Errorf("%s runs past the start of %s", segmentName(s.base, logSuffix), segmentName(next.base, logSuffix))
		} else if s.end < next.base && !l.mayBeCompacted(next.base, recoveryPoint) {
			damage = &damageError{s.base, s.size.Load(), fmt.Errorf("offsets %d to %d never reached the disk", s.end, next.base-1)}
			break
		}
	}

	if end := l.segments[last].end; end < recoveryPoint {
		loss := fmt.Errorf("%w: the log was synced up to offset %d but is whole only up to %d", ErrDataLoss, recoveryPoint, end)
		if damage != nil {
			loss = fmt.Errorf("%w, where %w", loss, damage)
		}
		if !l.Config().UncleanLeaderElection {
			return fmt.Errorf("%w. Restore %s from a backup, or give up those records by setting unclean.leader.election.enable=true on the topic", loss, l.path)
		}
		l.logger.WithError(loss).Error("Giving up records, as unclean.leader.election.enable allows")
	}
	if damage != nil {
		if err := l.cut(last, damage); err != nil {
			return err
		}
	}
	l.owed = owed{creation: true, sealed: slices.Clone(l.segments[first:last])}
	return nil
}

// mayBeCompacted reports whether a gap just below offset can be the work of
// compaction, which touches only synced segments. A snapshot is written only
// once everything below it is synced, so it vouches as the recovery point does.
func (l *Log) mayBeCompacted(offset, recoveryPoint int64) bool {
	return offset <= max(recoveryPoint, l.latestSnapshot()) || recoveryPoint == 0 && l.Config().Compact
}

// cut ends the log at the damage in segment i, and keeps every byte that it
// removes. Later segments go first, so after a crash at any point the damage is
// still there to make recovery finish the job.
func (l *Log) cut(i int, damage *damageError) error {
	keptAs := func(offset int64) string {
		return filepath.Join(l.path, segmentName(offset, fmt.Sprintf(".%d%s", time.Now().UnixNano(), cutSuffix)))
	}
	for _, later := range slices.Backward(l.segments[i+1:]) {
		if err := later.retire(keptAs(later.base)); err != nil {
			return err
		}
		later.log.drop()
	}
	l.segments = l.segments[:i+1]

	s := l.segments[i]
	size, kept := s.size.Load(), keptAs(s.end)
	// This also syncs the directory, and so the renames above.
	if err := vfs.Replace(l.dir.fs, kept, io.NewSectionReader(s.log, damage.position, size-damage.position)); err != nil {
		return err
	}
	if err := s.log.truncate(damage.position); err != nil {
		return err
	}
	s.size.Store(damage.position)
	l.logger.WithError(damage).Warnf("Cut the log at offset %d; what followed is kept in %s and any later %s files", s.end, filepath.Base(kept), cutSuffix)
	return nil
}

// retire takes the segment out of the log's directory listing by renaming its .log, and removes its indexes.
func (s *segment) retire(to string) error {
	if err := s.log.rename(to); err != nil {
		return err
	}
	return errors.Join(
		s.owner.dir.remove(s.offsets.file.drop()),
		s.owner.dir.remove(s.times.file.drop()),
		s.owner.dir.remove(s.path(txnIndexSuffix)))
}
