package storage

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"gregor/conf"
	"gregor/protocol"
	"gregor/protocol/record"
)

// Append is one producer's write to one partition. It is stored whole or not at all.
type Append struct {
	// Batches is what record.Admit returned. Its offsets are assigned in place.
	Batches []byte
	// FollowsRefusal says that an earlier batch of this producer was refused and will be sent again.
	// This one is then out of turn even if the log has never heard of the producer.
	FollowsRefusal bool

	// BaseOffset and EndOffset enclose the records; for a retry, those of the first attempt.
	BaseOffset, EndOffset int64
	// Timestamp is the largest of the batch, and so the log append time where the topic uses that.
	Timestamp int64
	Err       error
}

// maxRunAppends bounds the search through a run for a producer's latest batch.
const maxRunAppends = 512

// run gathers appends that will go to the active segment in one write. The log
// learns nothing of them until that write has succeeded.
type run struct {
	appends []*Append
	parts   [][]byte
	headers []record.Header
	markers map[int]record.Marker // by index in headers
	bytes   int64
}

func (r *run) reset() {
	clear(r.appends)
	clear(r.parts)
	*r = run{appends: r.appends[:0], parts: r.parts[:0], headers: r.headers[:0]}
}

// latestOf returns the run's last batch from a producer, or nil.
func (r *run) latestOf(producerID int64) *record.Header {
	for i := len(r.headers) - 1; i >= 0; i-- {
		if r.headers[i].ProducerID == producerID {
			return &r.headers[i]
		}
	}
	return nil
}

// rollClock times the active segment by its records' own clock, as Kafka does.
type rollClock struct {
	started  bool
	firstMs  int64
	jitterMs int64
}

func (c *rollClock) start(firstMs int64, config *conf.Topic) {
	*c = rollClock{started: true, firstMs: firstMs}
	if jitter := min(config.SegmentJitterMs, config.SegmentMs); jitter > 0 {
		c.jitterMs = rand.Int64N(jitter)
	}
}

// AppendAsLeader stores appends in order, with as few writes as it can, and sets the result of each.
func (l *Log) AppendAsLeader(leaderEpoch int32, appends []*Append) {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	now := time.Now()
	err := l.checkWritable()
	for _, a := range appends {
		// After one failed write the rest fail too, or a producer's retry would land behind its later batches.
		if a.Err = nil; err == nil {
			err = l.stage(a, leaderEpoch, now)
		}
		a.Err = cmp.Or(err, a.Err)
	}
	_ = l.writeRun(now) // the appends carry the error
}

func (l *Log) checkWritable() error {
	if l.closed.Load() {
		return protocol.NotLeaderOrFollower
	}
	return l.dir.failure()
}

// stage adds a to the run, or sets its result if it is refused or a retry. The error is that of a failed write.
func (l *Log) stage(a *Append, leaderEpoch int32, now time.Time) error {
	config := l.Config()
	first, err := record.ParseHeader(a.Batches)
	if err != nil {
		a.Err = protocol.Errorf(protocol.CorruptMessage, "%v", err)
		return nil
	}
	if len(a.Batches) > int(config.SegmentBytes) {
		a.Err = protocol.Errorf(protocol.RecordListTooLarge, "%d bytes of records do not fit a segment of segment.bytes=%d", len(a.Batches), config.SegmentBytes)
		return nil
	}
	if first.ProducerID >= 0 {
		if latest := l.run.latestOf(first.ProducerID); latest == nil || !follows(&first, latest.ProducerEpoch, latest.LastSequence()) {
			if latest != nil {
				if err := l.writeRun(now); err != nil {
					return err
				}
			}
			original, err := l.producers.check(&first, a.FollowsRefusal)
			if a.Err = err; original != nil {
				a.BaseOffset, a.EndOffset, a.Timestamp = original.baseOffset(), original.lastOffset+1, original.timestamp
			}
			if a.Err != nil || original != nil {
				return nil //nolint:nilerr // a refusal is this append's alone
			}
		}
	}
	if err := l.makeRoom(len(a.Batches), &first, now); err != nil {
		return err
	}

	a.BaseOffset, a.Timestamp = l.nextOffset(), first.MaxTimestamp
	a.EndOffset = a.BaseOffset
	for h, rest := first, a.Batches; ; h, _ = record.ParseHeader(rest) { // admitted batches parse
		record.Stamp(rest, a.EndOffset, leaderEpoch)
		h.BaseOffset, h.LastOffset, h.LeaderEpoch = a.EndOffset, a.EndOffset+h.LastOffset-h.BaseOffset, leaderEpoch
		a.EndOffset = h.LastOffset + 1
		l.run.headers = append(l.run.headers, h)
		if rest = rest[h.Size:]; len(rest) == 0 {
			break
		}
	}
	l.run.appends, l.run.parts = append(l.run.appends, a), append(l.run.parts, a.Batches)
	l.run.bytes += int64(len(a.Batches))
	return nil
}

// nextOffset and the other writers read the view's end without Log.mu, since only they change it.
func (l *Log) nextOffset() int64 {
	if n := len(l.run.headers); n > 0 {
		return l.run.headers[n-1].LastOffset + 1
	}
	return l.End
}

// makeRoom writes the run and rolls the segment, as far as is needed before size more bytes that start with first.
func (l *Log) makeRoom(size int, first *record.Header, now time.Time) error {
	config := l.Config()
	used := l.activeSize + l.run.bytes
	// No admitted append holds this many records, so there is no need to count them.
	const offsetSpan = math.MaxInt32 - conf.MaxDecompressedBatchBytes
	due := used > 0 && (used+int64(size) > int64(config.SegmentBytes) ||
		l.roll.started && timeOf(first, now)-l.roll.firstMs > config.SegmentMs-l.roll.jitterMs ||
		l.nextOffset()-l.active().base > offsetSpan ||
		len(l.run.parts) == 0 && l.active().indexesFull(config))
	if due || len(l.run.appends) == maxRunAppends {
		if err := l.writeRun(now); err != nil {
			return err
		}
	}
	if due {
		if err := l.rollSegment(l.End); err != nil {
			return l.dir.report(err)
		}
	}
	if due || used == 0 {
		l.roll.start(timeOf(first, now), config)
	}
	return nil
}

func (s *segment) indexesFull(config *conf.Topic) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	limit := int(config.SegmentIndexBytes)
	// The time index keeps room for its closing entry.
	return (s.offsets.count()+1)*s.offsets.entryBytes() > limit || (s.times.count()+2)*s.times.entryBytes() > limit
}

// writeRun stores the run and only then lets indexes, producer state and readers know of it.
func (l *Log) writeRun(now time.Time) error {
	if len(l.run.parts) == 0 {
		return nil
	}
	defer l.run.reset()
	active, position := l.active(), l.activeSize
	if err := l.dir.report(l.storeRun(active, position)); err != nil {
		for _, a := range l.run.appends {
			a.Err = err
		}
		return err
	}

	config := l.Config()
	aborted, firstUndecided := l.aborted, l.firstUndecided
	active.mu.Lock()
	for i := range l.run.headers {
		h := &l.run.headers[i]
		active.observe(h, position, config.IndexIntervalBytes)
		position += int64(h.Size)
		if h.ProducerID >= 0 {
			l.producers.update(h, now.UnixMilli())
		}
		if marker, ok := l.run.markers[i]; ok {
			if t, ok := l.producers.endTransaction(h, marker); ok {
				aborted = append(aborted, t)
			}
		}
		if h.Transactional {
			firstUndecided = l.producers.firstUndecided()
		}
	}
	active.size.Store(position)
	active.writeFullIndexPages()
	active.mu.Unlock()

	end := l.nextOffset()
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range l.run.headers {
		l.epochs.assign(l.run.headers[i].LeaderEpoch, l.run.headers[i].BaseOffset)
	}
	l.End, l.activeSize, l.aborted, l.firstUndecided = end, position, aborted, firstUndecided
	l.armFlushTimer(config)
	return nil
}

func (l *Log) storeRun(active *segment, position int64) error {
	if err := l.dir.claimSpace(l.run.bytes); err != nil {
		return err
	}
	err := active.log.writeAt(position, l.run.parts...)
	if err != nil {
		// Whatever was written is not followed by good data: it goes, or the dir does.
		if stuck := active.log.truncate(position); stuck != nil && !isOutOfFiles(err) {
			l.dir.fail(stuck)
		}
	}
	return err
}

// rollSegment starts a new active segment, and has the old one synced in the background.
func (l *Log) rollSegment(base int64) error {
	next, err := l.createSegment(base)
	if err != nil {
		return err
	}
	snapshot := l.producers.snapshot(l.End)
	l.roll = rollClock{}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.owed.sealed = append(l.owed.sealed, l.active())
	l.owed.dirEntries, l.owed.snapshot = true, snapshot
	l.segments, l.activeSize = append(slices.Clip(l.segments), next), 0
	l.requestSyncLocked()
	return nil
}
