package storage

import (
	"errors"
	"fmt"
	"slices"

	"gregor/protocol/record"
)

// cutSuffix marks bytes that were taken out of a log. They are kept for people to look at.
const cutSuffix = ".cut"

// LossError reports a log that lacks records which had been on disk.
type LossError struct {
	// WholeUpTo is the offset below which nothing is missing.
	WholeUpTo int64
	cause     error
}

func (e *LossError) Error() string {
	return "synced records are damaged or missing: " + e.cause.Error()
}

const lossRemedy = "This replica will not lead until it has copied its log from another. If there is none, restore the log from a backup, " +
	"or give up those records with an unclean election: set unclean.leader.election.enable=true on the topic"

// check recovers the log, unless the last stop was clean and its files are as that left them.
func (l *Log) check(files listing, clean, acceptLoss bool) error {
	if clean && files.firstAltered > l.active().base && len(files.missing) == 0 {
		if well, err := l.active().endsWell(files.recoveryPoint); well || err != nil {
			return err
		}
	}
	// A log that stopped cleanly and proves whole is beyond doubt, whoever has copied or touched its files.
	whole, err := l.recover(files, acceptLoss)
	l.doubted.Store(!clean || !whole || l.active().end != files.recoveryPoint)
	return err
}

// endsWell loads the active segment after a clean stop, and reports whether it ends as that stop left it.
func (s *segment) endsWell(recoveryPoint int64) (bool, error) {
	summary, err := s.describe()
	if err != nil {
		return false, err
	}
	scan := s.scan(int64(s.offsets.last.value), s.size.Load())
	defer scan.close()
	for scan.next() {
		scan.verify()
	}
	if isDamage(scan.err) {
		return false, nil
	}
	return summary.end == recoveryPoint, scan.err
}

// recover checks every entry from the segment that holds the last synced
// record, rebuilding indexes on the way, and reports whether it cut nothing. A
// crash can only have torn what was not synced, so anything else is cut only if the loss is accepted.
func (l *Log) recover(files listing, acceptLoss bool) (whole bool, err error) {
	first := l.segmentOf(slices.Min(append(files.missing, files.recoveryPoint-1, files.firstAltered)))
	last, damage, err := l.verifyFrom(first, files)
	if err != nil {
		return false, err
	}
	end := l.segments[last].end
	var loss *LossError
	switch {
	case files.recoveryPoint == unknownEnd:
		loss = &LossError{end, errors.New("the broker has since had another disk, which is gone")}
	case end < files.recoveryPoint && damage != nil:
		loss = &LossError{end, fmt.Errorf("the log was synced up to offset %d, but %w", files.recoveryPoint, damage)}
	case end < files.recoveryPoint:
		loss = &LossError{end, fmt.Errorf("the log was synced up to offset %d, but ends at %d", files.recoveryPoint, end)}
	}
	if loss != nil && !acceptLoss {
		return false, loss
	} else if loss != nil {
		l.logger.WithError(loss).Warn("Going on from what is whole")
	}
	if damage != nil {
		if err := l.cut(last, damage.position, end, true); err != nil {
			return false, err
		}
		l.logger.WithError(damage).Warnf("Cut the log at offset %d; what followed is kept in %s files", end, cutSuffix)
	}
	l.owed = owed{creation: true, sealed: slices.Clone(l.segments[first:last])}
	return damage == nil, nil
}

// verifyFrom returns the last segment that belongs to the log, and the damage at which it ends, if any.
func (l *Log) verifyFrom(first int, files listing) (last int, damage *damageError, err error) {
	// Only compaction leaves gaps, and only in what is synced. A snapshot is written once everything
	// below it is synced, so it vouches as the recovery point does.
	synced, compacted := max(files.recoveryPoint, l.latestSnapshot()), files.compacted
	// The checksum does not cover a batch's offset, but the recovery point lies between batches. The exception
	// is Kafka's, whose cleaner may have passed it since it was saved.
	mayFollowGap := func(gapStart int64, h *record.Header) bool {
		return h.LastOffset < files.recoveryPoint || gapStart >= files.recoveryPoint || compacted && h.LastOffset < l.active().base
	}
	if len(files.missing) > 0 && files.missing[0] < l.segments[0].base {
		// An empty segment stands in for the first, so that the log has somewhere to end.
		stand, err := l.createSegment(files.missing[0])
		if err != nil {
			return 0, nil, err
		}
		l.segments = slices.Insert(l.segments, 0, stand)
	}
	for last = first; ; last++ {
		s := l.segments[last]
		s.log.markDirty()
		if err := s.rebuildIndexes(mayFollowGap); errors.As(err, &damage) {
			return last, damage, nil
		} else if err != nil || last == len(l.segments)-1 {
			return last, nil, err
		}
		next := l.segments[last+1]
		emptied := s.size.Load() == 0 && !compacted && !s.leapsTo(next.base) && next.base <= synced
		gone := emptied || slices.ContainsFunc(files.missing, func(base int64) bool { return s.base <= base && base < next.base })
		vouched := next.base <= synced || files.recoveryPoint == 0 && compacted || s.leapsTo(next.base)
		if s.end > next.base {
			return last, nil, fmt.Errorf("%s runs past the start of %s", segmentName(s.base, logSuffix), segmentName(next.base, logSuffix))
		} else if s.end < next.base && (gone || !vouched) {
			return last, &damageError{s.base, s.size.Load(), fmt.Errorf("offsets %d to %d are not on the disk", s.end, next.base-1)}, nil
		}
	}
}
