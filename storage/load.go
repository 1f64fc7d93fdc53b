package storage

import (
	"errors"
	"io/fs"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gregor/conf"
	"gregor/protocol"
	"gregor/protocol/record"
	"gregor/storage/vfs"
)

func (d *logDir) newLog(tp protocol.TopicPartition, config conf.Topic) *Log {
	l := &Log{partition: tp, dir: d, path: filepath.Join(d.path, tp.String())}
	l.logger = d.manager.options.Logger.WithField("partition", tp.String())
	l.firstUndecided, l.turn.over = math.MaxInt64, make(chan struct{})
	l.SetConfig(config)
	return l
}

// createLog makes an empty log. The first Sync makes it durable.
func (d *logDir) createLog(tp protocol.TopicPartition, id protocol.TopicID, config conf.Topic) (*Log, error) {
	l := d.newLog(tp, config)
	// The directory may be left from an attempt that failed further on.
	if err := d.fs.Mkdir(l.path); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	if err := vfs.WriteFile(d.fs, filepath.Join(l.path, partitionMetadataFile), encodeTopicID(id)); err != nil {
		return nil, err
	}
	first, err := l.createSegment(0)
	l.topicID, l.segments, l.owed.creation = id, []*segment{first}, true
	l.doubted.Store(true)
	return l, err
}

// loadLog opens a log that is on disk. check must leave the active segment loaded.
func (d *logDir) loadLog(tp protocol.TopicPartition, topic Topic, saved Offsets, check func(*Log, listing) error) (_ *Log, err error) {
	l := d.newLog(tp, topic.Config)
	l.topicID = topic.ID
	defer func() {
		if err != nil {
			l.dropFiles()
		} else {
			l.countProducers()
		}
	}()
	files, err := l.listFiles(saved)
	if err != nil {
		return nil, err
	}
	if err := check(l, files); err != nil {
		return nil, err
	}
	for _, name := range files.leftovers {
		if err := d.remove(filepath.Join(l.path, name)); err != nil {
			return nil, err
		}
	}
	l.End, l.activeSize = l.active().end, l.active().size.Load()
	l.Start, l.Synced = min(max(saved.Start, l.segments[0].base), l.End), l.End
	// No cleaning reaches the active segment, so the log has since been cut, or the checkpoint is another's.
	if saved.Cleaned <= l.active().base {
		l.Cleaned = saved.Cleaned
	}
	if err := l.loadState(files); err != nil {
		return nil, err
	}
	l.setHighWatermark(saved.HighWatermark)
	if err := l.startRollClock(); err != nil {
		return nil, err
	}
	if l.latestSnapshot() < l.active().base && len(l.segments) > 1 {
		l.oweSnapshot() // or retention could take the only record of a producer
	}
	// What recovery found may be only in the page cache of the process that died.
	return l, l.sync()
}

// listing is what a log's directory and checkpoints say besides its segments and snapshots.
type listing struct {
	recoveryPoint int64
	compacted     bool    // now, or in the past
	withIndex     []int64 // the bases of segments that have an offset index
	withTxnIndex  []int64
	leftovers     []string
	// firstAltered is the base of the first segment that something other than a broker seems to have written or removed.
	firstAltered int64
	// missing has the bases of synced segments of which only an index is left.
	missing []int64
}

// listFiles finds the segments and snapshots.
func (l *Log) listFiles(saved Offsets) (listing, error) {
	files := listing{recoveryPoint: saved.Synced, compacted: l.Config().Compact || saved.Cleaned > 0, firstAltered: math.MaxInt64}
	infos, err := l.readDir()
	if err != nil {
		return files, err
	}
	var previous vfs.Info
	retired := map[int64]bool{}
	for _, info := range infos {
		base, suffix, ok := parseSegmentName(info.Name)
		if !ok || suffix != logSuffix {
			retired[base] = retired[base] || ok && (strings.HasSuffix(suffix, logSuffix+deletedSuffix) || strings.HasSuffix(suffix, cutSuffix))
			continue
		}
		// A broker never writes to a segment after the next one, or after it has stopped.
		if len(l.segments) > 0 && previous.ModTime.After(info.ModTime) {
			files.firstAltered = min(files.firstAltered, l.active().base)
		}
		if !l.dir.stoppedAt.IsZero() && info.ModTime.After(l.dir.stoppedAt) {
			files.firstAltered = min(files.firstAltered, base)
		}
		l.segments, previous = append(l.segments, l.newSegment(base, info.Size)), info
	}
	var orphans, litter []string
	for _, info := range infos {
		base, suffix, ok := parseSegmentName(info.Name)
		switch ext := filepath.Ext(info.Name); {
		case ext == vfs.TempSuffix, ok && (ext == deletedSuffix || ext == cleanedSuffix):
			litter = append(litter, info.Name)
		case !ok:
		case suffix == snapshotSuffix:
			l.snapshots = append(l.snapshots, base)
		case !isIndexSuffix(suffix):
		case len(l.segments) > 0 && l.segments[l.segmentOf(base)].base == base:
			switch suffix {
			case indexSuffix:
				files.withIndex = append(files.withIndex, base)
			case txnIndexSuffix:
				files.withTxnIndex = append(files.withTxnIndex, base)
			}
		case len(l.segments) == 0 && base == saved.Start: // about to be replaced
		case retired[base]:
			orphans = append(orphans, info.Name)
		case saved.Start <= base && base < saved.Synced:
			files.missing = append(files.missing, base)
			fallthrough
		default:
			files.leftovers = append(files.leftovers, info.Name)
		}
	}
	// These go for good before the files that show them to be no loss.
	if err := l.changeFiles(orphans, l.dir.remove); err != nil {
		return files, err
	}
	// At once, since recovery may need the room.
	for _, name := range litter {
		if err := l.dir.remove(filepath.Join(l.path, name)); err != nil {
			return files, err
		}
	}
	if len(l.segments) == 0 {
		first, err := l.createSegment(saved.Start)
		if err != nil {
			return files, err
		}
		l.segments, l.owed.dirEntries = []*segment{first}, true
	}
	return files, nil
}

// loadState restores producers, leader epochs and aborted transactions from their files and the batches after them.
func (l *Log) loadState(files listing) error {
	indexed, trusted, err := l.readTxnIndexes(files)
	if err != nil {
		return err
	}
	from, err := l.loadSnapshot(trusted)
	if err != nil {
		return err
	}
	epochsWhole, err := l.loadEpochs()
	if err != nil {
		return err
	}
	for i := range l.segments {
		_, end := l.bounds(i)
		for _, t := range indexed[i] {
			if t.lastOffset < min(end, from) { // the replay finds the rest
				l.aborted = append(l.aborted, t)
			}
		}
	}

	replayFrom := from
	if !epochsWhole {
		replayFrom = 0
	}
	l.epochs.dropFrom(replayFrom)
	if err := l.replay(replayFrom, from); err != nil {
		return err
	}
	l.epochs.dropBelow(l.Start)
	l.firstUndecided = l.producers.firstUndecided()

	for i, s := range l.segments {
		if aborted := l.abortedIn(i); !slices.Equal(aborted, indexed[i]) {
			if err := s.writeTxnIndex(aborted); err != nil {
				return err
			}
		}
	}
	l.txnIndexed = l.End
	return nil
}

// loadSnapshot restores the latest snapshot that is whole and not above limit, and returns its offset.
func (l *Log) loadSnapshot(limit int64) (int64, error) {
	offset := int64(0)
	for _, candidate := range slices.Backward(l.snapshots) {
		if candidate > limit {
			continue
		}
		encoded, err := vfs.ReadFile(l.dir.fs, l.snapshotPath(candidate))
		if err != nil {
			return 0, err
		}
		if ps, ok := decodeSnapshot(encoded); ok {
			l.producers, offset = ps, candidate
			break
		}
	}
	// A later one vouches for indexes that are wrong, or for records that are gone, and must not return.
	before := len(l.snapshots)
	err := l.removeSnapshots(func(candidate int64) bool { return candidate > offset })
	l.owed.dirEntries = l.owed.dirEntries || len(l.snapshots) < before
	return offset, err
}

// replay takes leader epochs from the batches at or above one offset, and producer state from those at or above another.
func (l *Log) replay(epochsFrom, producersFrom int64) error {
	now := time.Now().UnixMilli()
	for i := l.segmentOf(epochsFrom); i < len(l.segments) && epochsFrom < l.End; i++ {
		s := l.segments[i]
		size, _ := l.bounds(i)
		start, err := s.locate(epochsFrom, size)
		if err != nil {
			return err
		}
		scan := s.scan(start.position, size)
		for scan.next() {
			h := &scan.header
			l.epochs.assign(h.LeaderEpoch, h.BaseOffset)
			if h.ProducerID < 0 || h.BaseOffset < producersFrom {
				continue
			}
			l.producers.update(h, now)
			if h.Control && scan.verify() {
				l.replayMarker(h, scan.entry())
			}
		}
		scan.close()
		if scan.err != nil {
			return scan.err
		}
	}
	return nil
}

func (l *Log) replayMarker(h *record.Header, batch []byte) {
	// It may have been emptied by compaction, or be a control record of another kind.
	if marker, err := record.ParseMarker(batch); err == nil {
		l.takeMarker(&l.producers, h, marker, 0)
	}
}

func (l *Log) startRollClock() error {
	scan := l.active().scan(0, l.activeSize)
	defer scan.close()
	if scan.next() {
		l.roll.start(timeOf(&scan.header, time.Now()), l.Config())
	}
	return scan.err
}
