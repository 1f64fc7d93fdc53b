package storage

import (
	"cmp"
	"errors"
	"io/fs"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"gregor/protocol"
)

const (
	// minCleanerBackoff keeps log.cleaner.backoff.ms=0 from spinning.
	minCleanerBackoff = 5 * time.Millisecond

	never = math.MaxInt64
)

// errInterrupted ends a cleaning whose log is being closed, or is no longer to be compacted.
var errInterrupted = errors.New("the cleaning was interrupted")

// cleaningState is what a log's cleanings leave for the next. It is part of the view.
type cleaningState struct {
	replicas protocol.Cleaning
	// goal is where the last cleaning would have stopped, had all the keys fitted.
	goal    int64
	revisit revisit
}

// revisit says when a log must be cleaned again, though nothing is written to it, for a tombstone or marker to go.
// The zero value means at once, and so stands for not knowing.
type revisit struct {
	atMs int64
	// cleanedByAll is awaited by one whose horizon has passed.
	cleanedByAll int64
}

// savedRevisitMs is all of revisit that outlasts a restart. Every log that has been cleaned has one, which vouches for Cleaned.
func (v *view) savedRevisitMs() int64 {
	const atOnce = 1
	switch {
	case v.Cleaned == 0:
		return 0
	case v.revisit.cleanedByAll != never:
		return atOnce
	}
	return max(v.revisit.atMs, atOnce)
}

// cleaningTurn makes the cleaner, retention and whoever closes a log take turns at its older segments.
type cleaningTurn struct {
	sync.Mutex
	over        chan struct{}
	overOnce    sync.Once
	quarantined atomic.Bool
}

// endCleaning interrupts any cleaning of the log, waits for it, and allows no other.
func (l *Log) endCleaning() {
	l.turn.overOnce.Do(func() {
		close(l.turn.over)
		l.turn.Lock() // for good
	})
}

// SetCleaning says how far every replica, this one too, has been compacted. Tombstones and markers go only below
// that, since a replica that still has what they cancel may yet lead, or be copied. What the leader awaits is overdue.
func (l *Log) SetCleaning(c protocol.Cleaning) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.replicas = c
}

// AwaitedCleaning returns how far every replica must be compacted for a tombstone or marker to go whose time has come, or zero.
func (l *Log) AwaitedCleaning() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.revisit.cleanedByAll == never {
		return 0
	}
	return l.revisit.cleanedByAll
}

// MayHaveCleaned reports whether the record at offset, or a later one, may have displaced an earlier one.
// Cleaned cannot tell, as it leaves out a cleaning that is under way, or that a crash kept from the checkpoint.
func (l *Log) MayHaveCleaned(offset int64) bool {
	v := l.currentView()
	return offset < v.Cleaned || l.Config().Compact && offset < min(v.HighWatermark, v.active().base)
}

func (m *Manager) startCleaners() {
	for range m.options.Cleaner.Threads {
		m.every(max(m.options.Cleaner.Backoff, minCleanerBackoff), func() {
			for m.cleanLogs(time.Now) {
			}
		})
	}
}

// cleanLogs cleans once each log that is due, the most pressing first, and reports whether any needs a further pass.
func (m *Manager) cleanLogs(now func() time.Time) (unfinished bool) {
	var due []backlog
	for _, d := range m.workingDirs() {
		for _, l := range d.loadedLogs() {
			if !l.Config().Compact || l.turn.quarantined.Load() {
				continue
			}
			nowMs := now().UnixMilli()
			l.rollIfOverdue(nowMs)
			b, err := l.backlog(nowMs)
			if l.reportCleaning(err); b.due {
				due = append(due, b)
			}
		}
	}
	slices.SortFunc(due, func(a, b backlog) int { return cmp.Compare(b.urgency, a.urgency) })
	for _, b := range due {
		if m.stopping() {
			return false
		}
		more, err := b.log.cleanIfDue(now().UnixMilli())
		b.log.reportCleaning(err)
		unfinished = unfinished || more
	}
	return unfinished
}

// cleanIfDue makes one pass, unless another thread is at it, and reports whether that left keys for the next.
func (l *Log) cleanIfDue(nowMs int64) (unfinished bool, err error) {
	if !l.turn.TryLock() {
		return false, nil
	}
	defer l.turn.Unlock()
	b, err := l.backlog(nowMs)
	if err != nil || !b.due || l.turn.quarantined.Load() {
		return false, err
	}
	if err := l.clean(b.end, nowMs); err != nil {
		return false, err
	}
	return l.Offsets().Cleaned < b.end, nil
}

// reportCleaning keeps one log's trouble from the others.
func (l *Log) reportCleaning(err error) {
	switch {
	case err == nil, errors.Is(err, errInterrupted), errors.Is(err, fs.ErrClosed), l.closed.Load():
	case isDamage(err), errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission):
		if !l.turn.quarantined.Swap(true) {
			l.logger.WithError(err).Error("The log cannot be compacted, and will not be tried again until the broker restarts")
		}
	default:
		_ = l.dir.report(err) // a shortage is tried again after the backoff
	}
}

// rollIfOverdue serves max.compaction.lag.ms, which no append may come to notice, and a leader that is waiting.
func (l *Log) rollIfOverdue(nowMs int64) {
	l.writeMu.Lock()
	v := l.currentView()
	overdue := l.roll.started && nowMs-l.roll.firstMs > l.Config().MaxCompactionLagMs ||
		v.active().base < v.replicas.Awaited && v.replicas.Awaited <= v.End
	l.writeMu.Unlock()
	if overdue && v.activeSize > 0 && l.rollIfStillAt(v.End, v.active()) {
		_ = l.Sync() // reported there
	}
}

// backlog is the cleaning that a log could have now.
type backlog struct {
	log *Log
	// end is the base of the first segment that must be left alone.
	end int64
	due bool
	// urgency is the share of the bytes that is dirty, and one more if they are overdue.
	urgency float64
}

// backlog reads no file, but for a first look at each segment's times when the topic has a compaction lag.
func (l *Log) backlog(nowMs int64) (backlog, error) {
	v, config := l.currentView(), l.Config()
	b := backlog{log: l}
	var total, dirty int64
	overdue := false
	for i, s := range v.segments[:len(v.segments)-1] {
		size, end := v.bounds(i)
		// A record that may yet be cut, aborted or lost with the power must not take the place of another.
		if end > min(v.LastStable, v.Synced) {
			break
		}
		if end > v.Cleaned && size > 0 {
			young, late, err := s.lag(nowMs)
			if err != nil {
				return b, err
			} else if young {
				break
			}
			dirty, overdue = dirty+size, overdue || late
		}
		total, b.end = total+size, end
	}
	b.urgency = float64(dirty) / float64(max(total, 1))
	awaited := v.Cleaned < v.replicas.Awaited && v.replicas.Awaited <= b.end
	filthy := dirty > 0 && (overdue || awaited || b.urgency > config.MinCleanableRatio || v.Cleaned < v.goal)
	ripe := total > 0 && 0 < v.Cleaned && v.Cleaned <= b.end && (nowMs >= v.revisit.atMs || v.replicas.ByAll >= v.revisit.cleanedByAll)
	if b.due = config.Compact && (filthy || ripe); overdue {
		b.urgency++
	}
	return b, nil
}

// lag reports whether the segment has a record within min.compaction.lag.ms, or else one beyond max.compaction.lag.ms.
func (s *segment) lag(nowMs int64) (young, late bool, err error) {
	config := s.owner.Config()
	if config.MinCompactionLagMs > 0 {
		if newest, err := s.newestMs(); err != nil || nowMs-newest < config.MinCompactionLagMs {
			return true, false, err
		}
	}
	if config.MaxCompactionLagMs == never {
		return false, false, nil
	}
	oldest, err := s.oldestMs()
	return false, nowMs-oldest > config.MaxCompactionLagMs, err
}

// oldestMs returns the time of the first entry of a segment that is no longer written to.
func (s *segment) oldestMs() (int64, error) {
	if known := s.firstMs.Load(); known != nil {
		return *known, nil
	}
	scan := s.scan(0, s.size.Load())
	defer scan.close()
	ms := int64(noTimestamp)
	if scan.next() {
		ms = scan.header.MaxTimestamp
	}
	err := scan.err
	if err == nil && ms < 0 {
		ms, err = s.newestMs()
	}
	if err == nil {
		s.firstMs.Store(&ms)
	}
	return ms, err
}

// pacer holds all the cleaner's threads together to log.cleaner.io.max.bytes.per.second.
type pacer struct {
	mu        sync.Mutex
	paidUntil time.Time
}

// charge returns how long to pause after this many bytes.
func (p *pacer) charge(bytes int64, perSecond float64) time.Duration {
	if !(perSecond > 0) {
		return 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	// The time that the bytes took counts towards their price, but a long rest buys nothing.
	if earliest := now.Add(-100 * time.Millisecond); p.paidUntil.Before(earliest) {
		p.paidUntil = earliest
	}
	p.paidUntil = p.paidUntil.Add(time.Duration(min(float64(bytes)/perSecond, math.MaxInt32) * float64(time.Second)))
	return p.paidUntil.Sub(now)
}
