package storage

import (
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"gregor/protocol/record"
)

// rewriteBufferBytes is how much of a cleaned segment is written at a time.
const rewriteBufferBytes = 1 << 20

// rewrite is a segment that the cleaner is writing, under names that end in .cleaned.
type rewrite struct {
	log     *Log
	segment *segment
	// txnIndex is nil unless the segment needs one.
	txnIndex *file
	buffer   []byte
	// room is the size that the disk can spare.
	room int64
	// firstMs is the time of the first entry.
	firstMs int64
}

// beginRewrite returns a rewrite that must be swapped in or discarded, even with an error.
func (l *Log) beginRewrite(base int64) (r *rewrite, err error) {
	r = &rewrite{log: l, segment: l.newSegmentAs(base, 0, cleanedSuffix)}
	r.segment.loaded = true
	if r.room, err = l.dir.roomForCleaning(); err != nil {
		return r, err
	}
	for _, f := range r.files() {
		if err := f.create(); err != nil {
			return r, err
		}
	}
	return r, nil
}

// files has the .log first.
func (r *rewrite) files() []*file {
	if r.txnIndex == nil {
		return r.segment.files()
	}
	return append(r.segment.files(), r.txnIndex)
}

func (r *rewrite) size() int64 { return r.segment.size.Load() + int64(len(r.buffer)) }

func (r *rewrite) add(entry []byte) error {
	h, err := record.ParseHeader(entry)
	if err != nil {
		return err
	}
	position := r.size()
	if position+int64(h.Size) > r.room {
		return fmt.Errorf("compacting %v needs more than the %d bytes that log dir %s can spare: %w", r.log.partition, r.room, r.log.dir.path, syscall.ENOSPC)
	}
	if position == 0 {
		r.firstMs = h.MaxTimestamp
	}
	r.segment.observe(&h, position, r.log.Config().IndexIntervalBytes)
	if r.buffer = append(r.buffer, entry...); len(r.buffer) >= rewriteBufferBytes {
		return r.flush()
	}
	return nil
}

func (r *rewrite) flush() error {
	if len(r.buffer) == 0 {
		return nil
	}
	if err := r.segment.log.writeAt(r.segment.size.Load(), r.buffer); err != nil {
		return err
	}
	r.segment.size.Store(r.size())
	r.segment.writeFullIndexPages()
	r.buffer = r.buffer[:0]
	return nil
}

// seal makes the files durable, as the replacement of a group of segments.
func (r *rewrite) seal(group []*segment, gone spent) error {
	l, s, last := r.log, r.segment, group[len(group)-1]
	if err := errors.Join(r.flush(), s.writeIndexes()); err != nil {
		return err
	}
	v := l.currentView()
	_, end := v.bounds(v.segmentOf(last.base))
	if aborted := slices.DeleteFunc(slices.Clone(v.aborted[v.abortedBelow(s.base):v.abortedBelow(end)]), gone.covers); len(aborted) > 0 {
		r.txnIndex = l.dir.file(s.path(txnIndexSuffix + cleanedSuffix))
		if err := r.txnIndex.create(); err != nil {
			return err
		}
		if err := r.txnIndex.writeAt(0, encodeTxnIndex(aborted)); err != nil {
			return err
		}
	}
	// The file's time is the age of records that have none, and recovery expects it to rise from one segment to the next.
	info, err := last.log.stat()
	if err == nil {
		err = l.dir.fs.SetModTime(s.path(logSuffix+cleanedSuffix), info.ModTime)
	}
	for _, f := range r.files() {
		if err == nil {
			err = f.sync()
		}
	}
	if err != nil {
		return err
	}
	// Replayed from a snapshot taken within a transaction, a log without its marker would leave it open for ever.
	if gone.markerEnd > 0 {
		l.syncMu.Lock()
		err = l.removeSnapshots(func(offset int64) bool { return offset < gone.markerEnd })
		l.syncMu.Unlock()
	}
	if err != nil {
		return err
	}
	return l.dir.syncDir(l.path)
}

func (r *rewrite) discard() {
	for _, f := range r.files() {
		// One that stayed would have recovery undo a later swap.
		if err := r.log.dir.remove(f.drop()); err != nil {
			r.log.dir.fail(err)
		}
	}
}

// swap puts a sealed rewrite in the place of its group. See finishSwaps for what a crash in each step leads to.
func (r *rewrite) swap(group []*segment, gone spent) error {
	l, s := r.log, r.segment
	suffixes := []string{logSuffix, indexSuffix, timeIndexSuffix, txnIndexSuffix}
	var steps []func() error
	then := func(step func() error) { steps = append(steps, step) }
	syncDir := func() error { return l.dir.syncDir(l.path) }

	for i, f := range r.files() {
		then(func() error { return f.rename(s.path(suffixes[i] + swapSuffix)) })
	}
	then(syncDir)
	then(func() error {
		l.install(s, group, gone)
		return nil
	})
	// A segment's name is used again at once, and perhaps again before this file is removed.
	retired := fmt.Sprintf(".%d%s", time.Now().UnixNano(), logSuffix+deletedSuffix)
	for _, old := range group {
		then(func() error { return old.log.rename(old.path(retired)) })
		then(old.removeIndexes)
	}
	then(syncDir)
	for i, f := range r.files() {
		if then(func() error { return f.rename(s.path(suffixes[i])) }); f == s.log {
			then(syncDir)
		}
	}
	then(syncDir)

	err := l.carryOut(steps)
	if r.txnIndex != nil {
		r.txnIndex.drop()
	}
	if err != nil {
		// Only recovery can finish it now.
		l.dir.fail(err)
		for _, s := range append(group, s) {
			s.dropFiles()
		}
		return l.dir.failure()
	}
	for _, old := range group {
		l.dir.removeLater(old.log, l.Config().FileDeleteDelayMs)
	}
	return nil
}

// carryOut takes steps that cannot be undone, waiting out any shortage.
func (l *Log) carryOut(steps []func() error) error {
	for _, step := range steps {
		for err := step(); err != nil; err = step() {
			if !IsShortage(err) || l.dir.failure() != nil {
				return err
			}
			if _ = l.dir.report(err); l.pauseCleaning(syncRetryDelay) != nil {
				return err
			}
		}
	}
	return nil
}

// install has readers find s in the place of a group of segments.
func (l *Log) install(s *segment, group []*segment, gone spent) {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	first := l.segmentOf(s.base)
	l.segments = slices.Concat(l.segments[:first], []*segment{s}, l.segments[first+len(group):])
	if len(gone.aborted) > 0 {
		l.aborted = slices.DeleteFunc(slices.Clone(l.aborted), gone.covers)
	}
}
