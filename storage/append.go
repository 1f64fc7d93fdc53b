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
	// FromCoordinator says that Batches is one batch of a broker's own making, whose sequence means nothing.
	FromCoordinator bool
	// Check is needed by a batch that opens a transaction.
	Check TransactionCheck
	// Decision, if not zero, rises with each transaction that a coordinator ends, and tells a marker from its retry.
	Decision int64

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
	markers []stagedMarker
	bytes   int64
	// newProducers counts those that the log does not know yet.
	newProducers int
}

type stagedMarker struct {
	record.Marker
	index    int // in headers
	decision int64
}

// addMarker describes the batch that is staged next.
func (r *run) addMarker(marker record.Marker, decision int64) {
	r.markers = append(r.markers, stagedMarker{marker, len(r.headers), decision})
}

func (r *run) reset() {
	clear(r.appends)
	clear(r.parts)
	*r = run{appends: r.appends[:0], parts: r.parts[:0], headers: r.headers[:0], markers: r.markers[:0]}
}

// latestOf returns the run's last batch from a producer, or nil.
func (r *run) latestOf(producerID int64) *record.Header {
	for i := len(r.headers) - 1; i >= 0 && producerID >= 0; i-- {
		if r.headers[i].ProducerID == producerID {
			return &r.headers[i]
		}
	}
	return nil
}

// continues reports whether h may follow a staged batch of its producer without further checks.
func continues(h, staged *record.Header) bool {
	return staged != nil && !staged.Control && staged.Transactional == h.Transactional && follows(h, staged.ProducerEpoch, staged.LastSequence())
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
	var marker record.Marker
	if latest := l.run.latestOf(first.ProducerID); first.ProducerID >= 0 && (a.FromCoordinator || !continues(&first, latest)) {
		if latest != nil {
			if err := l.writeRun(now); err != nil {
				return err
			}
		}
		var original *producerBatch
		switch {
		case first.Control:
			marker, a.Err = l.producers.checkMarker(&first, a)
		case a.FromCoordinator:
			a.Err = l.producers.byID[first.ProducerID].checkEpoch(&first)
		default:
			original, a.Err = l.producers.check(&first, a.FollowsRefusal)
		}
		if original != nil {
			a.BaseOffset, a.EndOffset, a.Timestamp = original.baseOffset(), original.lastOffset+1, original.timestamp
		} else if a.Err == nil && !first.Control {
			a.Err = l.checkTransaction(&first, a.Check)
		}
		if a.Err == nil && !a.FromCoordinator && !first.Control && l.producers.byID[first.ProducerID] == nil {
			a.Err = l.takeOnProducer(first.ProducerID)
		}
		if a.Err != nil || original != nil {
			return nil //nolint:nilerr // a refusal is this append's alone
		}
	}
	if err := l.makeRoom(len(a.Batches), &first, now); err != nil {
		return err
	}
	if first.Control {
		l.run.addMarker(marker, a.Decision)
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
	due := used > 0 && (used+int64(size) > int64(config.SegmentBytes) ||
		l.roll.started && timeOf(first, now)-l.roll.firstMs > config.SegmentMs-l.roll.jitterMs ||
		l.active().leapsTo(l.nextOffset()) ||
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

// leapsTo reports whether a batch that begins at offset might end too far above the segment's base to be indexed.
func (s *segment) leapsTo(offset int64) bool {
	// No admitted append holds this many records, so there is no need to count them.
	return offset-s.base > math.MaxInt32-conf.MaxDecompressedBatchBytes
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
	active.mu.Lock()
	for i := range l.run.headers {
		h := &l.run.headers[i]
		active.observe(h, position, config.IndexIntervalBytes)
		position += int64(h.Size)
	}
	active.size.Store(position)
	active.writeFullIndexPages()
	active.mu.Unlock()

	end := l.nextOffset()
	l.mu.Lock()
	defer l.mu.Unlock()
	markers := l.run.markers
	for i := range l.run.headers {
		h := &l.run.headers[i]
		l.epochs.assign(h.LeaderEpoch, h.BaseOffset)
		if h.ProducerID < 0 {
			continue
		}
		l.producers.update(h, now.UnixMilli())
		if len(markers) > 0 && markers[0].index == i {
			l.takeMarker(&l.producers, h, markers[0].Marker, markers[0].decision)
			markers = markers[1:]
		} else if opensTransaction(h) {
			l.firstUndecided = min(l.firstUndecided, h.BaseOffset)
		}
	}
	l.End, l.activeSize = end, position
	l.countProducers()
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
	// Recovery takes a gap before such a segment for compaction's, so it must not be a torn tail.
	if old := l.active(); old.leapsTo(base) {
		if err := cmp.Or(old.log.sync(), l.dir.syncDir(l.path)); err != nil {
			return err
		}
	}
	next, err := l.createSegment(base)
	if err != nil {
		return err
	}
	snapshot := l.producers.snapshot(base)
	l.roll = rollClock{}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.owed.sealed = append(l.owed.sealed, l.active())
	l.owed.dirEntries, l.owed.snapshot = true, snapshot
	l.segments, l.activeSize, l.End = append(slices.Clip(l.segments), next), 0, base
	l.requestSyncLocked()
	return nil
}
