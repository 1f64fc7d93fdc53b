package storage

import (
	"errors"
	"io/fs"
	"slices"

	"gregor/protocol"
)

// Isolation says how far a reader may see.
type Isolation int8

// The first two have their values on the wire.
const (
	ReadUncommitted Isolation = iota // up to the high watermark
	ReadCommitted                    // up to the last stable offset
	ReadAll                          // up to the log's end, for followers
)

// Limit returns the offset below which a reader with this isolation stays.
func (o Offsets) Limit(isolation Isolation) int64 {
	switch isolation {
	case ReadCommitted:
		return o.LastStable
	case ReadAll:
		return o.End
	}
	return o.HighWatermark
}

// Read asks for whole entries, starting with the one that holds Offset or the first after it.
type Read struct {
	Offset   int64
	MaxBytes int
	// AtLeastOne returns the first entry even if it is larger than MaxBytes.
	AtLeastOne bool
	Isolation  Isolation
}

// ReadResult is what a Read found. Its fields all come from one moment.
type ReadResult struct {
	Offsets
	Records protocol.FileRange
	// Aborted lists, for ReadCommitted, at least the aborted transactions that overlap Records.
	Aborted []protocol.AbortedTransaction
	// More says that readable records were left behind, so waiting would not enlarge the result.
	More bool
}

// Read finds the records that r asks for, without reading them. A result stays
// readable for file.delete.delay.ms after retention or compaction takes its segment.
func (l *Log) Read(r Read) (ReadResult, error) {
	for {
		v := l.currentView()
		if result, err := v.read(r); !l.outdates(&v, err) {
			return result, l.readFailure(err)
		}
	}
}

// outdates reports whether err comes of a segment's having gone since v was taken, so that a new view will do better.
func (l *Log) outdates(v *view, err error) bool {
	return err != nil && errors.Is(err, fs.ErrClosed) && !slices.Equal(v.segments, l.currentView().segments)
}

func (v *view) read(r Read) (ReadResult, error) {
	result := ReadResult{Offsets: v.Offsets}
	if r.Offset < v.Start || r.Offset > v.End {
		return result, protocol.OffsetOutOfRange
	}
	limit := v.Limit(r.Isolation)
	if r.Offset >= limit {
		return result, nil
	}
	if r.MaxBytes <= 0 && !r.AtLeastOne {
		result.More = true
		return result, nil
	}
	// Compaction can leave the rest of a segment, or all of it, empty.
	for i := v.segmentOf(r.Offset); i < len(v.segments); i++ {
		size, _ := v.bounds(i)
		first, err := v.segments[i].locate(r.Offset, size)
		if err == nil && first.position < size {
			err = v.readFrom(i, first, limit, r, &result)
		} else if err == nil {
			continue
		}
		return result, err
	}
	return result, nil
}

func (v *view) readFrom(i int, first location, limit int64, r Read, result *ReadResult) error {
	if first.header.LastOffset >= limit {
		return nil
	}
	if first.header.Size > r.MaxBytes && !r.AtLeastOne {
		result.More = true
		return nil
	}
	s := v.segments[i]
	end, offsetBound := v.bounds(i)
	target := first.position + int64(max(r.MaxBytes, first.header.Size))
	if target < end {
		var err error
		if end, offsetBound, err = s.boundary(first, target, end); err != nil {
			return err
		}
	}
	if limit < offsetBound {
		at, err := s.locate(limit, end)
		if err != nil {
			return err
		}
		end, offsetBound = at.position, limit
	}
	result.Records = protocol.FileRange{File: s.log, Position: first.position, Length: int(end - first.position)}
	result.More = offsetBound < limit
	if r.Isolation == ReadCommitted {
		result.Aborted = v.abortedBetween(r.Offset, offsetBound)
	}
	return nil
}

func (v *view) abortedBetween(from, to int64) (found []protocol.AbortedTransaction) {
	for _, t := range v.aborted[v.abortedBelow(from):] {
		if t.firstOffset < to {
			found = append(found, protocol.AbortedTransaction{ProducerID: t.producerID, FirstOffset: t.firstOffset})
		}
		if t.lastStable >= to {
			break // every transaction that began below to had ended by then
		}
	}
	return found
}

// readFailure gives a failed read its code. Damage is this log's trouble alone; a failing disk is the dir's.
func (l *Log) readFailure(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrClosed), errors.Is(err, fs.ErrNotExist) && l.closed.Load():
		return protocol.NotLeaderOrFollower // the segment went meanwhile, and a retry will learn why
	case isDamage(err):
		l.dir.complain(l.logger, err)
		return protocol.Errorf(protocol.CorruptMessage, "%v: %v", l.partition, err)
	}
	return l.dir.report(err)
}

// FindTime returns the first record whose timestamp is at least this one, if the isolation shows one.
func (l *Log) FindTime(timestamp int64, isolation Isolation) (TimedOffset, bool, error) {
	l.searchMu.Lock()
	defer l.searchMu.Unlock()
	for {
		v := l.currentView()
		if found, ok, err := v.findTime(timestamp, isolation); !l.outdates(&v, err) {
			return found, ok, l.readFailure(err)
		}
	}
}

func (v *view) findTime(timestamp int64, isolation Isolation) (TimedOffset, bool, error) {
	for i := v.segmentOf(v.Start); i < len(v.segments); i++ {
		s := v.segments[i]
		summary, err := s.describe()
		if err != nil {
			return TimedOffset{}, false, err
		}
		if summary.maxTimestamp < timestamp {
			continue
		}
		size, _ := v.bounds(i)
		if found, ok, err := s.findTime(timestamp, v.Start, size); ok || err != nil {
			return found, ok && found.Offset < v.Limit(isolation), err
		}
	}
	return TimedOffset{}, false, nil
}

// Times that ListOffsets gives a meaning of their own.
const (
	LatestTime   = -1
	EarliestTime = -2
)

// SegmentOffsetsBefore answers version 0 of ListOffsets, which knows only of
// files: the first offsets of the segments last written by timestamp, newest first.
func (l *Log) SegmentOffsetsBefore(timestamp, nowMs int64) ([]int64, error) {
	v := l.currentView()
	if timestamp == EarliestTime {
		return []int64{v.Start}, nil
	}
	var offsets []int64
	found := timestamp == LatestTime || timestamp >= nowMs
	if found {
		offsets = append(offsets, v.HighWatermark)
	}
	for i := len(v.segments) - 1; i >= v.segmentOf(v.Start); i-- {
		if !found {
			info, err := v.segments[i].log.stat()
			if errors.Is(err, fs.ErrClosed) || errors.Is(err, fs.ErrNotExist) {
				continue // retention or compaction has just taken it
			} else if err != nil {
				return nil, l.dir.report(err)
			}
			found = info.ModTime.UnixMilli() <= timestamp
		}
		offset := max(v.segments[i].base, v.Start)
		if found && offset <= v.HighWatermark && (len(offsets) == 0 || offset < offsets[len(offsets)-1]) {
			offsets = append(offsets, offset)
		}
	}
	return offsets, nil
}
