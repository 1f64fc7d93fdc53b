package storage

import (
	"errors"
	"slices"
	"sort"
	"time"

	"gregor/protocol/record"
)

// maxDeleteRetentionMs keeps timestamps, which count from the horizon, within what clients' durations can hold.
const maxDeleteRetentionMs = 100 * 365 * 24 * int64(time.Hour/time.Millisecond)

// sieve decides what one cleaning keeps. It is shown the dirty entries to map, and then all entries, in order, to sift.
//
// A record goes if it was aborted, has no key, or has a key that comes again. A tombstone, or a marker
// whose transaction has nothing left, is first stamped with a delete horizon, and goes in a later cleaning.
type sieve struct {
	// The keys are those of the records from dirty to mapped.
	keys          *keyMap
	dirty, mapped int64
	// sifted counts those records as they come again.
	sifted uint32

	nowMs, newHorizon int64
	cleaned           int64
	cleanedByAll      int64

	aborted map[int64][]abortedTransaction // by producer
	// open has what became of the batches of each producer's transaction, until its marker.
	open map[int64]remains
	// pinned has the base offsets of the batches that stay even when empty.
	pinned map[int64]bool
	// fences has the epochs of producers that have no batch in them, and so are known by a marker alone.
	fences map[int64]int16
	// The last entry of lastSegment stays too, or a reader in the gap could not get to the log's end.
	lastSegment *segment

	spent   spent
	revisit revisit

	keep   []bool
	filter record.Filter
}

type remains int8

const (
	noneSeen remains = iota
	allDropped
	someKept
)

// spent is what a log must forget along with the batches that a cleaning took from it.
type spent struct {
	// aborted has the marker offsets of the aborted transactions that have nothing left.
	aborted []int64
	// markerEnd is above every marker that went, or zero.
	markerEnd int64
}

func (t spent) covers(a abortedTransaction) bool {
	_, found := slices.BinarySearch(t.aborted, a.lastOffset)
	return found
}

// takeSpent returns, once, what was spent below end.
func (s *sieve) takeSpent(end int64) spent {
	n, _ := slices.BinarySearch(s.spent.aborted, end)
	taken := spent{s.spent.aborted[:n], s.spent.markerEnd}
	s.spent.aborted = s.spent.aborted[n:]
	return taken
}

func (l *Log) newSieve(v *view, keys *keyMap, end, nowMs int64) *sieve {
	s := &sieve{
		keys: keys, dirty: v.Cleaned, mapped: end, cleaned: v.Cleaned, cleanedByAll: min(v.replicas.ByAll, v.Cleaned),
		nowMs: nowMs, newHorizon: nowMs + min(l.Config().DeleteRetentionMs, maxDeleteRetentionMs), revisit: revisit{never, never},
		aborted: map[int64][]abortedTransaction{}, open: map[int64]remains{}, pinned: map[int64]bool{}, fences: map[int64]int16{},
	}
	for _, t := range v.aborted {
		s.aborted[t.producerID] = append(s.aborted[t.producerID], t)
	}
	// Other replicas learn each producer's sequence, and where each leader epoch begins, only from the batches.
	l.writeMu.Lock()
	for id, p := range l.producers.byID {
		if len(p.batches) == 0 {
			s.fences[id] = p.epoch
		}
		for _, b := range slices.Backward(p.batches) {
			if b.lastOffset < v.HighWatermark {
				s.pinned[b.baseOffset()] = true
				break
			}
		}
	}
	l.writeMu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, start := range l.epochs.starts[l.epochs.countThrough(l.Start):] {
		s.pinned[start.offset] = true
	}
	return s
}

func (s *sieve) isAborted(h *record.Header) bool {
	if !h.Transactional {
		return false
	}
	aborted := s.aborted[h.ProducerID]
	i := sort.Search(len(aborted), func(i int) bool { return aborted[i].lastOffset >= h.LastOffset })
	return i < len(aborted) && aborted[i].firstOffset <= h.LastOffset
}

// mapEntry maps the keys of the scanner's entry. It returns false if they do not all fit, or with scan.err set.
func (s *sieve) mapEntry(scan *scanner) bool {
	if h := &scan.header; h.Control || s.isAborted(h) {
		return true
	}
	if !scan.verify() {
		return false
	}
	for r, err := range record.Skim(scan.entry()) {
		if err != nil {
			scan.fail(err)
			return false
		}
		if r.Offset >= s.dirty && !s.keys.add(r.Key, r.Value == nil) {
			s.mapped = r.Offset
			return false
		}
	}
	return true
}

// sift returns what takes the place of the scanner's entry, which may be nothing, unless that stays untouched or scan.err is set.
func (s *sieve) sift(scan *scanner) (replacement []byte, untouched bool) {
	h := &scan.header
	if h.RecordCount >= 0 && h.BaseOffset >= s.mapped {
		return nil, true
	}
	pinned := s.pinned[h.BaseOffset] || scan.segment == s.lastSegment && scan.position+int64(h.Size) == scan.end
	if h.Control {
		return s.siftMarker(scan, pinned)
	}
	// Past mapped an entry is kept whatever it holds, so its tombstones are not yet judged.
	whole := h.LastOffset < s.mapped
	expired := whole && h.DeleteHorizon > 0 && h.DeleteHorizon <= s.nowMs && h.LastOffset < s.cleanedByAll
	s.keep = s.keep[:0]
	tombstones := !s.isAborted(h) && s.judge(scan, expired)
	kept := slices.Contains(s.keep, true)
	if h.Transactional && (kept || pinned) {
		s.open[h.ProducerID] = someKept
	} else if h.Transactional {
		s.open[h.ProducerID] = max(s.open[h.ProducerID], allDropped)
	}

	horizon, revisit := h.DeleteHorizon, s.revisit
	if tombstones && whole {
		horizon = s.await(h, h.LastOffset+1)
	}
	switch {
	case !kept && !pinned:
		return nil, false
	case h.RecordCount == 0, kept && horizon == h.DeleteHorizon && !slices.Contains(s.keep, false):
		return nil, true
	case !tombstones:
		horizon = 0
	}
	replacement = s.rewrite(scan, horizon)
	if written, _ := record.ParseHeader(replacement); written.DeleteHorizon != horizon {
		s.revisit = revisit // it is too full to take a horizon, and waiting will not change that
	}
	return replacement, false
}

// judge fills s.keep for the scanner's entry, and reports whether it keeps a tombstone.
func (s *sieve) judge(scan *scanner, expired bool) (tombstones bool) {
	if h := &scan.header; h.RecordCount >= 0 && s.dirty <= h.BaseOffset && h.LastOffset < s.mapped {
		for range h.RecordCount {
			live := s.keys.live.has(s.sifted)
			s.keep, tombstones = append(s.keep, live), tombstones || live && s.keys.tombstones.has(s.sifted)
			s.sifted++
		}
		return tombstones
	}
	if !scan.verify() {
		return false
	}
	for r, err := range record.Skim(scan.entry()) {
		live := true
		switch {
		case err != nil:
			scan.fail(err)
			return false
		case r.Offset < s.dirty:
			live = r.Key != nil && (r.Value != nil || !expired) && !s.keys.has(r.Key)
		case r.Offset < s.mapped:
			live = s.keys.live.has(s.sifted)
			s.sifted++
		}
		s.keep, tombstones = append(s.keep, live), tombstones || live && r.Value == nil
	}
	return tombstones
}

func (s *sieve) siftMarker(scan *scanner, pinned bool) (replacement []byte, untouched bool) {
	h := &scan.header
	if epoch, ok := s.fences[h.ProducerID]; ok && epoch == h.ProducerEpoch {
		pinned = true
	}
	if h.RecordCount == 0 { // emptied by Apache Kafka
		return nil, pinned
	}
	if !scan.verify() {
		return nil, true
	}
	marker, err := record.ParseMarker(scan.entry())
	if err != nil {
		if !errors.Is(err, record.ErrNoMarker) {
			scan.fail(err)
		}
		return nil, true
	}
	left := s.open[h.ProducerID]
	delete(s.open, h.ProducerID)
	if left == someKept || pinned {
		return nil, true
	}
	// The transaction's records gave way to others anywhere below s.cleaned. A replica
	// that has not come as far may still have them, and whoever copies those needs the marker.
	expired := left == noneSeen && h.DeleteHorizon > 0 && h.DeleteHorizon <= s.nowMs && h.LastOffset < s.cleaned && s.cleanedByAll == s.cleaned
	if !expired && s.await(h, s.mapped) == h.DeleteHorizon {
		return nil, true
	}
	if !marker.Commit {
		s.spent.aborted = append(s.spent.aborted, h.LastOffset)
	}
	if expired {
		s.spent.markerEnd = h.LastOffset + 1
		return nil, false
	}
	s.keep = append(s.keep[:0], true)
	return s.rewrite(scan, s.newHorizon), false
}

// await returns the horizon that an entry is to have, and has the log revisited
// once that has passed and every replica is compacted below an offset.
func (s *sieve) await(h *record.Header, cleanedByAll int64) (horizon int64) {
	if horizon = h.DeleteHorizon; horizon == 0 {
		horizon = s.newHorizon
	}
	if horizon > s.nowMs {
		s.revisit.atMs = min(s.revisit.atMs, horizon)
	} else {
		s.revisit.cleanedByAll = min(s.revisit.cleanedByAll, cleanedByAll)
	}
	return horizon
}

// rewrite gives the entry a new checksum, which must not vouch for damaged bytes.
func (s *sieve) rewrite(scan *scanner, horizon int64) []byte {
	if !scan.verify() {
		return nil
	}
	batch, err := s.filter.Apply(scan.entry(), s.keep, horizon)
	if err != nil {
		scan.fail(err)
	}
	return batch
}
