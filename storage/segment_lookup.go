package storage

import (
	"gregor/protocol/record"
)

// location is where an entry sits in a segment.
type location struct {
	position int64
	header   record.Header
}

func (s *segment) floor(x *index, low func(indexEntry) bool) (indexEntry, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.load(); err != nil {
		return indexEntry{}, err
	}
	return x.floor(low)
}

// locate finds the first entry below size that ends at or after offset. With none, the position is size.
func (s *segment) locate(offset, size int64) (location, error) {
	at, trusted, err := s.locateByIndex(offset, size)
	if trusted {
		return at, err
	}
	s.mu.Lock()
	err = s.repairIndexes()
	s.mu.Unlock()
	if err != nil {
		return location{}, err
	}
	at, _, err = s.locateByIndex(offset, size)
	return at, err
}

// locateByIndex also reports whether the index entry that it started from held up.
func (s *segment) locateByIndex(offset, size int64) (at location, trusted bool, err error) {
	entry, err := s.floor(&s.offsets, func(e indexEntry) bool { return e.key <= offset-s.base })
	if err != nil {
		return location{}, true, err
	}
	start := int64(entry.value)
	if start < 0 || start > 0 && start >= s.size.Load() {
		return location{}, false, &damageError{s.base, start, errWrongIndex}
	}
	scan := s.scan(start, size)
	defer scan.close()
	for scan.next() {
		if scan.position == start && start > 0 && !s.agrees(entry, &scan.header) {
			scan.fail(errWrongIndex)
		} else if scan.header.LastOffset >= offset {
			return location{scan.position, scan.header}, true, nil
		}
	}
	return location{position: size}, start == 0 || scan.position > start || !isDamage(scan.err), scan.err
}

// endBefore returns the offset after the entry that ends at position.
func (s *segment) endBefore(position int64) (int64, error) {
	entry, err := s.floor(&s.offsets, func(e indexEntry) bool { return int64(e.value) < position })
	if err != nil {
		return 0, err
	}
	scan := s.scan(int64(entry.value), position)
	defer scan.close()
	end := s.base
	for scan.next() {
		end = scan.header.LastOffset + 1
	}
	return end, scan.err
}

// boundary returns an entry boundary after first and at most target, and an offset that bounds the entries before it.
func (s *segment) boundary(first location, target, size int64) (position, offsetBound int64, err error) {
	entry, err := s.floor(&s.offsets, func(e indexEntry) bool { return int64(e.value) <= target })
	if err != nil {
		return 0, 0, err
	}
	position, offsetBound = first.position+int64(first.header.Size), first.header.LastOffset+1
	if int64(entry.value) >= position {
		position, offsetBound = int64(entry.value), s.base+entry.key
	}
	// Stopping at an indexed entry saves a read. It gives up under one index
	// interval, which matters only to a reader that asked for little more than that.
	interval := int64(s.owner.Config().IndexIntervalBytes)
	if min(interval, target-position) < (target-first.position)/3 && position <= int64(entry.value) {
		return position, offsetBound, nil
	}
	scan := s.scan(position, size)
	defer scan.close()
	for scan.next() && scan.position+int64(scan.header.Size) <= target {
		position, offsetBound = scan.position+int64(scan.header.Size), scan.header.LastOffset+1
	}
	if isDamage(scan.err) {
		return position, offsetBound, nil // serve what is whole; the next read meets the damage
	}
	return position, offsetBound, scan.err
}

// TimedOffset is the result of a lookup by time.
type TimedOffset struct {
	Offset      int64
	Timestamp   int64
	LeaderEpoch int32
}

// findTime returns the first record at or after both timestamp and offset from.
func (s *segment) findTime(timestamp, from, size int64) (TimedOffset, bool, error) {
	entry, err := s.floor(&s.times, func(e indexEntry) bool { return e.key < timestamp })
	if err != nil {
		return TimedOffset{}, false, err
	}
	start, err := s.locate(max(from, s.base+int64(entry.value)), size)
	if err != nil {
		return TimedOffset{}, false, err
	}
	scan := s.scan(start.position, size)
	defer scan.close()
	for scan.next() {
		if scan.header.MaxTimestamp < timestamp || !scan.verify() {
			continue
		}
		for r, err := range record.Skim(scan.entry()) {
			if err != nil {
				scan.fail(err)
				break
			}
			if r.Timestamp >= timestamp && r.Offset >= from {
				return TimedOffset{r.Offset, r.Timestamp, scan.header.LeaderEpoch}, true, nil
			}
		}
	}
	return TimedOffset{}, false, scan.err
}
