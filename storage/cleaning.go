package storage

import (
	"math"
	"runtime/debug"
	"time"

	"github.com/sirupsen/logrus"

	"gregor/conf"
)

const (
	// mergeBytes is the size below which a segment that loses nothing is still worth copying, to join a neighbour.
	mergeBytes = 8 << 20
	// paceBytes is how much a cleaning does between looks at the throttle, and at whether it should stop.
	paceBytes = 256 << 10
	// notableBytes is the least that a cleaning must cover to be logged as information.
	notableBytes = 1 << 20
	// largeMapBytes is the size of key map that is handed back to the system at once.
	largeMapBytes = 4 << 20
)

// cleaning is one pass over a log. It maps the keys of as many dirty records as fit, and then sifts
// the segments up to the last of those, oldest first, so that at any moment the log is clean up to some point.
type cleaning struct {
	log    *Log
	config *conf.Topic
	sieve  *sieve

	// group has the segments that will be replaced by one. While that is a single untouched one, rewrite is nil.
	group   []*segment
	rewrite *rewrite

	unpaid                  int64
	bytesBefore, bytesAfter int64
}

// clean makes one pass over the segments below end. It needs the turn.
func (l *Log) clean(end, nowMs int64) error {
	began := time.Now()
	if err := l.settleBelow(end); err != nil {
		return err
	}
	v, options := l.currentView(), &l.dir.manager.options.Cleaner
	keys := newKeyMap(options.DedupeBufferBytes / int64(max(1, options.Threads)))
	c := &cleaning{log: l, config: l.Config(), sieve: l.newSieve(&v, keys, end, nowMs)}
	err := c.run(v.segments[:v.segmentOf(end)])
	if c.rewrite != nil {
		c.rewrite.discard()
	}
	if err == nil {
		c.finish(end, time.Since(began))
	}
	if c.sieve = nil; keys.bytes() >= largeMapBytes {
		debug.FreeOSMemory()
	}
	return err
}

// settleBelow makes durable all that recovery would otherwise take from the batches below end, and the recovery
// point, which is what tells it that a gap there is no loss. It also does what retention could not, for want of the turn.
func (l *Log) settleBelow(end int64) error {
	if err := l.Sync(); err != nil {
		return err
	}
	if err := l.saveState(); err != nil {
		return err
	}
	v := l.currentView()
	if saved := l.dir.savedOffsets(l.partition); min(saved.Synced, saved.HighWatermark) < end || saved.Start < v.Start {
		if err := l.dir.checkpoint(); err != nil {
			return err
		}
	}
	return l.deleteSegmentsBelowStart()
}

func (c *cleaning) run(segments []*segment) error {
	for _, s := range segments {
		if err := c.mapKeys(s); err != nil {
			return err
		}
	}
	c.sieve.keys.settle()
	for len(segments) > 0 && segments[len(segments)-1].base >= c.sieve.mapped {
		segments = segments[:len(segments)-1]
	}
	for _, s := range segments {
		if s.size.Load() > 0 {
			c.sieve.lastSegment = s
		}
	}
	for _, s := range segments {
		if err := c.sift(s); err != nil {
			return err
		}
	}
	if err := c.closeGroup(); err != nil {
		return err
	}
	return c.pay()
}

// scan checks offsets, which no checksum covers. The sieve would apply its verdicts to the wrong records after a wrong one.
func (c *cleaning) scan(s *segment, position int64) scanner {
	v := c.log.currentView()
	size, end := v.bounds(v.segmentOf(s.base))
	scan := s.scan(position, size)
	scan.offsetBound = end
	return scan
}

func (c *cleaning) mapKeys(s *segment) error {
	summary, err := s.describe()
	if err != nil || summary.end <= c.sieve.dirty || s.base >= c.sieve.mapped {
		return err
	}
	start, err := s.locate(c.sieve.dirty, s.size.Load())
	if err != nil {
		return err
	}
	scan := c.scan(s, start.position)
	defer scan.close()
	for scan.next() && c.sieve.mapEntry(&scan) {
		if err := c.spend(scan.header.Size); err != nil {
			return err
		}
	}
	return scan.err
}

// sift passes a segment through the sieve. Nothing is written until something changes.
func (c *cleaning) sift(s *segment) error {
	size := s.size.Load()
	c.bytesBefore, c.bytesAfter = c.bytesBefore+size, c.bytesAfter+size
	if fits, err := c.fitsGroup(s); err != nil {
		return err
	} else if !fits {
		if err := c.closeGroup(); err != nil {
			return err
		}
	}
	changed := false
	scan := c.scan(s, 0)
	defer scan.close()
	for scan.next() {
		entry, untouched := c.sieve.sift(&scan)
		if untouched && changed {
			entry = scan.entry()
		}
		if scan.err != nil {
			break
		}
		if !untouched && !changed {
			if err := c.join(s, scan.position); err != nil {
				return err
			}
			changed = true
		}
		if err := c.write(entry); err != nil {
			return err
		}
		if err := c.spend(scan.header.Size); err != nil {
			return err
		}
	}
	switch {
	case scan.err != nil || changed:
		return scan.err
	case size >= mergeBytes:
		return c.closeGroup()
	case len(c.group) == 0:
		c.group = append(c.group, s)
		return nil
	}
	return c.join(s, size)
}

// fitsGroup reports whether s may be merged with the segments before it, even if it loses nothing.
func (c *cleaning) fitsGroup(s *segment) (bool, error) {
	if len(c.group) == 0 {
		return true, nil
	}
	merged, limit := c.group[0], int64(c.config.SegmentBytes)
	size := merged.size.Load()
	if c.rewrite != nil {
		merged, size, limit = c.rewrite.segment, c.rewrite.size(), min(limit, c.rewrite.room)
	}
	summary, err := s.describe()
	switch {
	case err != nil || summary.end-1-merged.base > math.MaxInt32: // more than an index can say
		return false, err
	case size == 0 || s.size.Load() == 0:
		return true, nil
	case size+s.size.Load() > limit:
		return false, nil
	case !c.config.Delete || c.config.RetentionMs < 0:
		return true, nil
	}
	// A segment expires with its newest record, so one that kept taking in newer ones never would.
	if c.rewrite != nil && c.rewrite.firstMs < 0 {
		return false, nil
	}
	oldest, err := c.oldestMs()
	if err != nil {
		return false, err
	}
	newest, err := s.newestMs()
	return newest-oldest <= min(c.config.SegmentMs, c.config.RetentionMs/10), err
}

func (c *cleaning) oldestMs() (int64, error) {
	if c.rewrite != nil {
		return c.rewrite.firstMs, nil
	}
	return c.group[0].oldestMs()
}

// join adds s to the group, and writes all of the group that precedes a position in s.
func (c *cleaning) join(s *segment, position int64) (err error) {
	if c.group = append(c.group, s); c.rewrite == nil {
		first := c.group[0]
		if c.rewrite, err = c.log.beginRewrite(first.base); err == nil && first != s {
			err = c.copy(first, first.size.Load())
		}
	}
	if err != nil {
		return err
	}
	return c.copy(s, position)
}

func (c *cleaning) copy(s *segment, end int64) error {
	scan := s.scan(0, end)
	defer scan.close()
	for scan.next() {
		if err := c.write(scan.entry()); err != nil {
			return err
		}
	}
	return scan.err
}

func (c *cleaning) write(entry []byte) error {
	if len(entry) == 0 {
		return nil
	}
	if err := c.rewrite.add(entry); err != nil {
		return err
	}
	return c.spend(len(entry))
}

// closeGroup puts what has been written in the place of the group.
func (c *cleaning) closeGroup() error {
	group, r := c.group, c.rewrite
	if c.group = nil; r == nil {
		return nil
	}
	summary, err := group[len(group)-1].describe()
	if err != nil {
		return err
	}
	spent := c.sieve.takeSpent(summary.end)
	if err := r.seal(group, spent); err != nil {
		return err
	}
	c.rewrite, c.bytesAfter = nil, c.bytesAfter+r.size()
	for _, s := range group {
		c.bytesAfter -= s.size.Load()
	}
	return r.swap(group, spent)
}

// spend counts bytes that were read or written.
func (c *cleaning) spend(bytes int) error {
	if c.unpaid += int64(bytes); c.unpaid < paceBytes {
		return nil
	}
	return c.pay()
}

func (c *cleaning) pay() error {
	if !c.log.Config().Compact {
		return errInterrupted
	}
	m := c.log.dir.manager
	pause := m.pacer.charge(c.unpaid, m.options.Cleaner.MaxBytesPerSecond)
	c.unpaid = 0
	return c.log.pauseCleaning(pause)
}

// pauseCleaning returns errInterrupted as soon as the log or the Manager is being closed.
func (l *Log) pauseCleaning(d time.Duration) error {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-l.turn.over:
		case <-l.dir.manager.stop:
		}
	}
	select {
	case <-l.turn.over:
	case <-l.dir.manager.stop:
	default:
		return nil
	}
	return errInterrupted
}

// finish publishes how far the log is clean.
func (c *cleaning) finish(goal int64, took time.Duration) {
	l, s := c.log, c.sieve
	l.mu.Lock()
	l.Cleaned, l.goal, l.revisit = max(l.Cleaned, s.mapped), goal, s.revisit
	onProgress := l.syncer.onProgress
	l.mu.Unlock()
	if onProgress != nil {
		onProgress()
	}
	level := logrus.DebugLevel
	if c.bytesBefore >= notableBytes && (s.dirty < s.mapped || c.bytesAfter != c.bytesBefore) {
		level = logrus.InfoLevel
	}
	l.logger.WithField("keys", s.keys.keys).Logf(level, "Compacted the log below offset %d from %d to %d bytes in %v",
		s.mapped, c.bytesBefore, c.bytesAfter, took.Round(time.Millisecond))
}
