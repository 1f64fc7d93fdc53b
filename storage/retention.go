package storage

import (
	"slices"
	"time"
)

// enforceRetention deletes expired segments from every log of the dir.
//
// The order makes every crash point safe. First each log raises its start offset,
// and saves the producer state that its old segments hold. Then one
// checkpoint records all the start offsets. Only then are files renamed, and
// later removed; any that a crash brings back lie below the start offset.
func (d *logDir) enforceRetention(now time.Time) {
	var trimmed []*Log
	for _, l := range d.loadedLogs() {
		l.expireProducers(now.Add(-d.manager.options.ProducerIDExpiration))
		if err := l.expireSegments(now); err != nil {
			_ = l.readFailure(err) // reported; the other logs go on
		}
		if v := l.currentView(); v.segmentOf(v.Start) > 0 {
			_ = l.saveState() // reported there
			trimmed = append(trimmed, l)
		}
	}
	if len(trimmed) == 0 {
		return
	}
	// A full disk is when deleting matters most, so it goes on without the checkpoint.
	if _ = d.checkpoint(); d.failure() != nil {
		return
	}
	for _, l := range trimmed {
		if l.turn.TryLock() { // or else the next check or the next cleaning sees to it
			_ = d.report(l.deleteSegmentsBelowStart())
			l.turn.Unlock()
		}
	}
}

func (l *Log) expireProducers(before time.Time) {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	l.producers.expire(before.UnixMilli())
	l.countProducers()
}

// expireSegments raises the start offset past the segments that are too old or too many.
func (l *Log) expireSegments(now time.Time) error {
	v := l.currentView()
	start, err := l.retainedFrom(&v, now)
	if err != nil {
		return err
	}
	if start == v.End && v.activeSize > 0 && !l.rollIfStillAt(v.End, v.active()) {
		start = v.active().base
	}
	l.AdvanceStart(start)
	return nil
}

// rollIfStillAt rolls an active segment that has expired whole, unless it has been written to since.
func (l *Log) rollIfStillAt(end int64, expired *segment) bool {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	return l.End == end && l.active() == expired && l.checkWritable() == nil && l.dir.report(l.rollSegment(end)) == nil
}

// retainedFrom returns the offset below which retention lets segments go. It never passes the high watermark.
func (l *Log) retainedFrom(v *view, now time.Time) (int64, error) {
	config := l.Config()
	if !config.Delete {
		return 0, nil
	}
	var total, start int64
	for i := range v.segments {
		size, _ := v.bounds(i)
		total += size
	}
	for i, s := range v.segments {
		size, end := v.bounds(i)
		if end > v.HighWatermark {
			break
		}
		expired := size == 0 || end <= v.Start || config.RetentionBytes >= 0 && total-size >= config.RetentionBytes
		if !expired && config.RetentionMs >= 0 {
			newest, err := s.newestMs()
			if err != nil {
				return 0, err
			}
			expired = now.UnixMilli()-newest > config.RetentionMs
		}
		if !expired {
			break
		}
		total, start = total-size, end
	}
	return start, nil
}

// newestMs returns the time of the newest record. For records without one, that is when the file was last written.
func (s *segment) newestMs() (int64, error) {
	summary, err := s.describe()
	if err != nil || summary.maxTimestamp >= 0 && !summary.untimed {
		return summary.maxTimestamp, err
	}
	info, err := s.log.stat()
	return max(summary.maxTimestamp, info.ModTime.UnixMilli()), err
}

// deleteSegmentsBelowStart needs the turn.
func (l *Log) deleteSegmentsBelowStart() error {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	l.writeMu.Lock()
	if l.closed.Load() {
		l.writeMu.Unlock()
		return nil
	}
	l.mu.Lock()
	n := l.segmentOf(l.Start)
	gone := l.segments[:n]
	l.segments = slices.Clone(l.segments[n:])
	first := l.segments[0].base
	l.aborted = l.aborted[l.abortedBelow(first):]
	l.owed.sealed = slices.DeleteFunc(l.owed.sealed, func(s *segment) bool { return s.base < first })
	l.mu.Unlock()
	l.writeMu.Unlock()

	for _, s := range gone {
		// Renamed at once, so the delayed removal can never meet a new file of the same name.
		if err := s.retire(s.path(logSuffix + deletedSuffix)); err != nil {
			return err
		}
		l.dir.removeLater(s.log, l.Config().FileDeleteDelayMs)
	}
	if len(gone) > 0 {
		l.logger.Infof("Deleted %d expired segments; the log now starts at offset %d", len(gone), first)
	}
	latest := l.latestSnapshot()
	return l.removeSnapshots(func(offset int64) bool { return offset < min(first, latest) })
}
