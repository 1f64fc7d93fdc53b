package storage

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"gregor/protocol/record"
)

const (
	logSuffix       = ".log"
	indexSuffix     = ".index"
	timeIndexSuffix = ".timeindex"
	txnIndexSuffix  = ".txnindex"
	snapshotSuffix  = ".snapshot"
	deletedSuffix   = ".deleted"
	cleanedSuffix   = ".cleaned"
	swapSuffix      = ".swap"

	noTimestamp = -1
)

func segmentName(base int64, suffix string) string { return fmt.Sprintf("%020d%s", base, suffix) }

// parseSegmentName splits a name such as 00000000000000000042.log.
func parseSegmentName(name string) (base int64, suffix string, ok bool) {
	digits, _, _ := strings.Cut(name, ".")
	offset, err := strconv.ParseUint(digits, 10, 63)
	return int64(offset), name[len(digits):], err == nil && len(digits) == 20
}

func isIndexSuffix(suffix string) bool {
	return suffix == indexSuffix || suffix == timeIndexSuffix || suffix == txnIndexSuffix
}

// segment is one .log file and its indexes. Its offsets start at or above base.
type segment struct {
	owner *Log
	base  int64
	log   *file
	size  atomic.Int64 // changes only under mu
	// firstMs saves oldestMs a read.
	firstMs atomic.Pointer[int64]

	mu sync.Mutex
	// loaded says that the fields below are known. Older segments are loaded when first needed.
	loaded  bool
	offsets index
	times   index
	summary
}

// summary is what a segment knows from having seen its entries.
type summary struct {
	end int64 // the offset after the last entry
	// maxTimestamp was first reached by the entry that ends at maxTimestampOffset.
	maxTimestamp, maxTimestampOffset int64
	// untimed says that some entry has no timestamp, so maxTimestamp does not give the segment's age.
	untimed bool
}

func (l *Log) newSegment(base, size int64) *segment { return l.newSegmentAs(base, size, "") }

// newSegmentAs is for a segment whose files have a further suffix for now.
func (l *Log) newSegmentAs(base, size int64, stage string) *segment {
	s := &segment{owner: l, base: base, summary: summary{end: base, maxTimestamp: noTimestamp}}
	s.log = l.dir.file(s.path(logSuffix + stage))
	s.offsets = index{file: l.dir.file(s.path(indexSuffix + stage)), keyBytes: offsetKeyBytes}
	s.times = index{file: l.dir.file(s.path(timeIndexSuffix + stage)), keyBytes: timeKeyBytes}
	s.size.Store(size)
	return s
}

// createSegment makes an empty segment. The .log comes last, since it alone makes the segment exist.
func (l *Log) createSegment(base int64) (*segment, error) {
	s := l.newSegment(base, 0)
	s.loaded = true
	for _, f := range []*file{s.offsets.file, s.times.file, s.log} {
		if err := f.create(); err != nil {
			// An empty segment left behind would hide the offsets above it that go into the one before.
			if left := l.dir.remove(s.path(logSuffix)); left != nil {
				l.dir.fail(left)
			}
			return nil, err
		}
	}
	return s, nil
}

func (s *segment) path(suffix string) string {
	return filepath.Join(s.owner.path, segmentName(s.base, suffix))
}

func (s *segment) files() []*file { return []*file{s.log, s.offsets.file, s.times.file} }

func (s *segment) dropFiles() {
	for _, f := range s.files() {
		f.drop()
	}
}

// observe indexes the entry at position, which is the segment's last so far.
func (s *segment) observe(h *record.Header, position int64, interval int32) {
	s.end = h.LastOffset + 1
	if h.MaxTimestamp > s.maxTimestamp {
		s.maxTimestamp, s.maxTimestampOffset = h.MaxTimestamp, h.LastOffset
	}
	s.untimed = s.untimed || h.MaxTimestamp < 0
	relative := h.LastOffset - s.base
	if position-int64(s.offsets.last.value) > int64(interval) && max(relative, position) <= math.MaxInt32 {
		s.offsets.add(indexEntry{relative, int32(position)})
		s.indexMaxTimestamp()
	}
}

func (s *segment) indexMaxTimestamp() {
	if s.maxTimestamp >= 0 && (s.times.count() == 0 || s.maxTimestamp > s.times.last.key) {
		s.times.add(indexEntry{s.maxTimestamp, int32(min(s.maxTimestampOffset-s.base, math.MaxInt32))})
	}
}

// writeIndexes stores the indexes whole, ending with the segment's largest timestamp as Kafka expects.
func (s *segment) writeIndexes() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.loaded {
		return nil
	}
	s.indexMaxTimestamp()
	return s.storeIndexes()
}

// writeFullIndexPages may fail unnoticed: the entries stay in memory, and writeIndexes will report it.
func (s *segment) writeFullIndexPages() {
	if len(s.offsets.unwritten) >= pageEntries {
		_ = s.storeIndexes()
	}
}

// storeIndexes writes the time index first, because loading takes it to cover all that the offset index does.
func (s *segment) storeIndexes() error {
	if err := s.times.write(); err != nil {
		return err
	}
	return s.offsets.write()
}

// load reads the ends of the indexes and the entries after them, and rebuilds indexes that do not fit the log.
func (s *segment) load() error {
	if s.loaded {
		return nil
	}
	usable, err := s.loadIndexes()
	if err == nil && usable {
		err = s.observeFrom(int64(s.offsets.last.value), s.size.Load(), nil)
	}
	if err != nil && !isDamage(err) {
		return err
	}
	if err != nil || !usable || s.maxTimestampOffset >= max(s.end, s.base+1) || s.lacksTimeIndex() {
		return s.repairIndexes()
	}
	s.loaded = true
	return nil
}

// lacksTimeIndex reports an empty time index where indexing would have added to it.
func (s *segment) lacksTimeIndex() bool {
	return s.times.stored == 0 && s.offsets.stored > 0 && s.maxTimestamp >= 0 && !s.untimed
}

func (s *segment) loadIndexes() (usable bool, err error) {
	for _, x := range s.indexes() {
		*x = index{file: x.file, keyBytes: x.keyBytes}
		info, err := x.file.stat()
		if errors.Is(err, fs.ErrNotExist) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		if ok, err := x.load(info.Size); !ok {
			return false, err
		}
	}
	s.summary = summary{end: s.base, maxTimestamp: noTimestamp}
	if s.times.count() > 0 {
		s.maxTimestamp, s.maxTimestampOffset = s.times.last.key, s.base+int64(s.times.last.value)
	}
	return s.offsets.count() == 0 || int64(s.offsets.last.value) < s.size.Load(), nil
}

func (s *segment) indexes() [2]*index { return [2]*index{&s.offsets, &s.times} }

// repairIndexes rebuilds the indexes of a segment whose entries are trusted.
func (s *segment) repairIndexes() error {
	s.owner.logger.Warnf("Rebuilding the indexes of %s, which do not match it", segmentName(s.base, logSuffix))
	err := s.rebuildIndexes(nil)
	if err != nil && !isDamage(err) {
		return err
	}
	// What precedes any damage is indexed and can be read. A reader that reaches the damage is told.
	s.indexMaxTimestamp()
	if err := s.storeIndexes(); !IsShortage(err) {
		return errors.Join(err, s.offsets.file.sync(), s.times.file.sync())
	}
	return nil
}

// gapRule says whether an entry may follow a gap in the offsets.
type gapRule func(gapStart int64, h *record.Header) bool

// rebuildIndexes indexes the segment afresh, up to the damage if it returns a damageError.
// Given a rule, it trusts neither checksums nor offsets.
func (s *segment) rebuildIndexes(rule gapRule) error {
	err := s.indexUpTo(s.size.Load(), rule)
	if damage, ok := errors.AsType[*damageError](err); ok && errors.Is(damage.cause, errWrongOffset) {
		// That came to light only at the next entry, by when it had been indexed.
		return cmp.Or(s.indexUpTo(damage.position, nil), err)
	}
	return err
}

func (s *segment) indexUpTo(end int64, rule gapRule) error {
	s.loaded = false
	for _, x := range s.indexes() {
		_, err := x.file.stat()
		if err := x.reset(!errors.Is(err, fs.ErrNotExist)); err != nil {
			return err
		}
	}
	s.summary = summary{end: s.base, maxTimestamp: noTimestamp}
	err := s.observeFrom(0, end, rule)
	s.loaded = err == nil || isDamage(err)
	return err
}

// observeFrom observes the entries between two positions.
func (s *segment) observeFrom(position, end int64, rule gapRule) error {
	interval := s.owner.Config().IndexIntervalBytes
	scan := s.scan(position, end)
	defer scan.close()
	afterGap := int64(-1) // the position of the previous entry, if it followed a gap
	for scan.next() && (rule == nil || scan.verify()) {
		h := &scan.header
		skips := rule != nil && h.Magic >= 2 && h.BaseOffset > s.end
		switch {
		case h.BaseOffset < s.end && afterGap >= 0:
			return &damageError{s.base, afterGap, errWrongOffset}
		case h.BaseOffset < s.end, skips && !rule(s.end, h):
			scan.fail(fmt.Errorf("offset %d follows offset %d", h.BaseOffset, s.end-1))
		case scan.position == position && position > 0 && !s.agrees(s.offsets.last, h):
			scan.fail(errWrongIndex)
		default:
			s.observe(h, scan.position, interval)
			s.writeFullIndexPages()
		}
		if afterGap = -1; skips {
			afterGap = scan.position
		}
	}
	return scan.err
}

var errWrongOffset = errors.New("a batch's offset is above that of the next")

var errWrongIndex = errors.New("the index points past its offset")

// agrees reports whether h can be the entry that an index entry points to.
// Releases of Kafka differ in which offset of an append they index, and an
// old-format header gives only its last offset, so this is all that can be known.
func (s *segment) agrees(entry indexEntry, h *record.Header) bool {
	return h.Magic < 2 || h.BaseOffset <= s.base+entry.key
}

// describe returns the segment's summary, loading it if need be.
func (s *segment) describe() (summary, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.load()
	return s.summary, err
}
