package storage

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"math"
	"path/filepath"
	"slices"
	"time"

	"gregor/conf"
	"gregor/storage/vfs"
)

// owed is what must be made durable besides the active segment's bytes.
type owed struct {
	// creation covers partition.metadata and the log's own entry in the log dir.
	creation bool
	// dirEntries covers the names of new segments.
	dirEntries bool
	sealed     []*segment
	// snapshot is written once the records below it are on disk. No acknowledgement waits for it.
	snapshot *snapshot
}

// syncer is a goroutine that exists only while a sync is wanted.
type syncer struct {
	wanted, running bool
	onProgress      func()
	flushTimer      *time.Timer
}

// syncRetryDelay follows a sync that could not start, for want of space or descriptors.
const syncRetryDelay = 200 * time.Millisecond

// OnProgress sets what to call after each background sync and each cleaning. It may use the log, but not close it.
func (l *Log) OnProgress(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.syncer.onProgress = f
}

// RequestSync has everything appended so far synced in the background. One sync serves all who ask meanwhile.
func (l *Log) RequestSync() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.requestSyncLocked()
}

func (l *Log) requestSyncLocked() {
	l.syncer.wanted = true
	if !l.syncer.running {
		l.syncer.running = l.dir.manager.spawn(l.syncWhileWanted)
	}
}

func (l *Log) syncWhileWanted() {
	for {
		l.mu.Lock()
		wanted, onProgress := l.syncer.wanted, l.syncer.onProgress
		l.syncer.wanted, l.syncer.running = false, wanted
		l.mu.Unlock()
		if !wanted {
			return
		}
		l.dir.syncSlots <- struct{}{}
		err := l.Sync()
		<-l.dir.syncSlots
		if onProgress != nil {
			onProgress()
		}
		if err == nil {
			_ = l.saveState() // reported there, and owed until it succeeds
		} else if l.dir.failure() == nil && l.dir.manager.sleep(syncRetryDelay) {
			l.RequestSync()
		}
	}
}

// armFlushTimer serves flush.ms. It needs Log.mu.
func (l *Log) armFlushTimer(config *conf.Topic) {
	if l.syncer.flushTimer != nil || config.FlushMs > math.MaxInt64/int64(time.Millisecond) {
		return
	}
	l.syncer.flushTimer = time.AfterFunc(time.Duration(config.FlushMs)*time.Millisecond, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.syncer.flushTimer = nil
		l.requestSyncLocked()
	})
}

// Sync makes every record appended so far durable. Appends go on meanwhile.
func (l *Log) Sync() error {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	if l.closed.Load() {
		return nil
	}
	return l.dir.report(l.sync())
}

// sync needs syncMu.
func (l *Log) sync() error {
	if err := l.dir.failure(); err != nil {
		return err
	}
	l.mu.Lock()
	end, active, owed := l.End, l.active(), l.owed
	l.owed.creation, l.owed.dirEntries, l.owed.sealed = false, false, nil
	l.mu.Unlock()

	err := l.pay(owed, active)

	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		l.owed.creation = l.owed.creation || owed.creation
		l.owed.dirEntries = l.owed.dirEntries || owed.dirEntries
		l.owed.sealed = append(owed.sealed, l.owed.sealed...)
		return err
	}
	l.Synced = end
	return nil
}

func (l *Log) pay(owed owed, active *segment) error {
	// Recovery trusts the indexes of segments that lie wholly below the synced offset.
	for _, s := range owed.sealed {
		if err := s.syncWithIndexes(); err != nil {
			return err
		}
	}
	if err := active.log.sync(); err != nil {
		return err
	}
	if owed.creation {
		metadata := l.dir.file(filepath.Join(l.path, partitionMetadataFile))
		metadata.markDirty()
		defer metadata.drop()
		if err := metadata.sync(); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := l.dir.syncDir(l.dir.path); err != nil {
			return err
		}
	}
	if owed.creation || owed.dirEntries {
		return l.dir.syncDir(l.path)
	}
	return nil
}

func (s *segment) syncWithIndexes() error {
	if err := s.writeIndexes(); err != nil {
		if !IsShortage(err) {
			return err
		}
		// A full disk must not hold up acknowledgements. Half an entry makes the next load rebuild.
		if err := s.times.file.truncate(int64(s.storedTimeIndexBytes()) + 1); err != nil {
			return err
		}
	}
	return s.sync()
}

func (s *segment) sync() error {
	for _, f := range s.files() {
		if err := f.sync(); err != nil {
			return err
		}
	}
	return nil
}

func (s *segment) storedTimeIndexBytes() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.times.stored * s.times.entryBytes()
}

// saveState writes the snapshot that is owed, if any, and the leader epochs below it.
func (l *Log) saveState() error {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	if l.closed.Load() {
		return nil
	}
	return l.dir.report(l.saveStateLocked())
}

func (l *Log) saveStateLocked() error {
	l.mu.Lock()
	snapshot, synced := l.owed.snapshot, l.Synced
	l.mu.Unlock()
	if snapshot == nil {
		return nil
	}
	if synced < snapshot.offset {
		if err := l.sync(); err != nil {
			return err
		}
	}
	// Loading replays only the batches above the latest snapshot, so what those below it imply goes first.
	if err := cmp.Or(l.saveEpochs(), l.saveTxnIndexes(snapshot.offset)); err != nil {
		return err
	}
	if err := vfs.Replace(l.dir.fs, l.snapshotPath(snapshot.offset), bytes.NewReader(snapshot.encoded)); err != nil {
		return err
	}
	if !slices.Contains(l.snapshots, snapshot.offset) {
		l.snapshots = append(l.snapshots, snapshot.offset)
	}
	l.mu.Lock()
	if l.owed.snapshot == snapshot {
		l.owed.snapshot = nil
	}
	v := l.view
	l.mu.Unlock()
	// The latest serves the next start, and those at a segment's base serve a cut within that segment.
	return l.removeSnapshots(func(offset int64) bool {
		return offset != snapshot.offset && v.segments[v.segmentOf(offset)].base != offset
	})
}

func (l *Log) snapshotPath(offset int64) string {
	return filepath.Join(l.path, segmentName(offset, snapshotSuffix))
}

func (l *Log) latestSnapshot() int64 {
	if n := len(l.snapshots); n > 0 {
		return l.snapshots[n-1]
	}
	return 0
}

func (l *Log) removeSnapshots(unwanted func(offset int64) bool) (err error) {
	l.snapshots = slices.DeleteFunc(l.snapshots, func(offset int64) bool {
		if err != nil || !unwanted(offset) {
			return false
		}
		err = l.dir.remove(l.snapshotPath(offset))
		return err == nil
	})
	return err
}

// close stops writes, makes the log ready to be opened without recovery, and closes its files.
func (l *Log) close() error {
	l.endCleaning()
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	defer l.dropFiles()
	l.stopWrites()
	if l.End > l.segments[0].base && !slices.Contains(l.snapshots, l.End) {
		l.oweSnapshot()
	}
	if err := l.sync(); err != nil {
		return err
	}
	return l.saveStateLocked()
}

// stopWrites has the next sync cover the active segment's indexes too. It needs syncMu.
func (l *Log) stopWrites() {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	l.closed.Store(true)
	l.countProducers()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.owed.sealed = append(l.owed.sealed, l.active())
}

func (l *Log) oweSnapshot() {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	snapshot := l.producers.snapshot(l.End)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.owed.snapshot = snapshot
}

// abandon closes the log without syncing it.
func (l *Log) abandon() {
	l.endCleaning()
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	l.stopWrites()
	l.dropFiles()
}

func (l *Log) dropFiles() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.syncer.flushTimer != nil {
		l.syncer.flushTimer.Stop()
	}
	for _, s := range l.segments {
		s.dropFiles()
	}
}
