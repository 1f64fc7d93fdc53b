package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"gregor/conf"
	"gregor/protocol"
	"gregor/zkclient"
)

// Topic is what ZooKeeper says of the topic that a log belongs to.
type Topic struct {
	// ID is zero for a topic that has not been given one yet.
	ID     protocol.TopicID
	Config conf.Topic
	// IsNew says that the replica has just been assigned, so its log cannot be in a dir that is offline.
	IsNew bool
	// AcceptLoss opens what is whole of a log that would otherwise give a LossError.
	AcceptLoss bool
}

const progressInterval = 2 * time.Second

// Load opens every log, in parallel, recovering those of a dir that did not
// stop cleanly. A log that lookup does not know is discarded. One that cannot
// be opened is logged and left as it is, and Open will try again.
func (m *Manager) Load(ctx context.Context, lookup func(protocol.TopicPartition) (Topic, bool)) error {
	total, began := len(m.Partitions()), time.Now()
	var done atomic.Int64
	finished := make(chan error)
	go func() {
		var dirs errgroup.Group
		for _, d := range m.dirs {
			dirs.Go(func() error { return d.load(ctx, lookup, &done) })
		}
		err := dirs.Wait()
		if ctx.Err() == nil && !m.AllFailed() {
			err = nil // OnFailure has heard
		}
		finished <- cmp.Or(err, context.Cause(ctx))
	}()
	progress := time.NewTicker(progressInterval)
	defer progress.Stop()
	for {
		select {
		case <-progress.C:
			m.options.Logger.Infof("Loading logs: %d of %d done", done.Load(), total)
		case err := <-finished:
			if err != nil {
				return err
			}
			if total > 0 {
				m.options.Logger.Infof("Loaded %d logs in %v", total, time.Since(began).Round(time.Millisecond))
			}
			m.loaded = true
			m.startChores()
			return nil
		}
	}
}

func (d *logDir) load(ctx context.Context, lookup func(protocol.TopicPartition) (Topic, bool), done *atomic.Int64) error {
	logger, partitions := d.manager.options.Logger, d.partitions()
	if !d.stoppedAt.IsZero() {
		// Gone for good before anything changes, so that a crash from here on leads to recovery.
		if err := errors.Join(d.remove(filepath.Join(d.path, cleanShutdownFile)), d.fs.SyncDir(d.path)); err != nil {
			d.fail(err)
			return d.failure()
		}
	} else if len(partitions) > 0 {
		logger.Infof("Recovering %d logs in %s, which was not closed cleanly", len(partitions), d.path)
	}
	var loading errgroup.Group
	loading.SetLimit(d.manager.options.RecoveryThreadsPerDir)
	var unknown []protocol.TopicPartition
	for _, tp := range partitions {
		topic, known := lookup(tp)
		if !known {
			unknown = append(unknown, tp)
			continue
		}
		loading.Go(func() error {
			if err := errors.Join(context.Cause(ctx), d.failure()); err != nil {
				return err
			}
			defer done.Add(1)
			_, err := d.open(tp, topic, !d.stoppedAt.IsZero())
			if _, lost := errors.AsType[*LossError](err); lost {
				logger.WithField("partition", tp.String()).WithError(err).Error(lossRemedy)
			} else if err != nil {
				logger.WithField("partition", tp.String()).WithError(err).Error("The log cannot be opened, and stays offline")
			}
			return nil
		})
	}
	if err := loading.Wait(); err != nil {
		return err
	}
	_ = d.discard(unknown, "ZooKeeper has no such partition", nil) // reported there; they stay out of service
	_ = d.checkpoint()                                             // if the disk is only full, the old checkpoints still hold
	return d.failure()
}

// Open returns a partition's log, creating it in the dir with the fewest if
// there is none. Calls that name the same partition, here and to Truncate and Discard, must not overlap.
func (m *Manager) Open(tp protocol.TopicPartition, topic Topic) (*Log, error) {
	if parsed, ok := parseLogName(tp.String()); !ok || parsed != tp {
		return nil, protocol.Errorf(protocol.InvalidTopic, "%q cannot name a directory", tp)
	}
	if d := m.find(tp); d != nil {
		if l, err := d.open(tp, topic, false); l != nil || err != nil {
			return l, err
		}
	}
	if err := m.checkAbsent(topic); err != nil {
		return nil, err
	}
	d := m.reserve(tp)
	if d == nil {
		return nil, protocol.Errorf(protocol.KafkaStorageError, "every log dir has failed")
	}
	// Entries left by an earlier log of this name would make the new one look damaged.
	if err := d.lowerCheckpoints(0, tp); err != nil {
		d.forget(tp)
		return nil, err
	}
	l, err := d.createLog(tp, topic.ID, topic.Config)
	if err != nil {
		return nil, d.report(err)
	}
	d.setLog(tp, l)
	return l, nil
}

// checkAbsent keeps a log that was not found from being made anew while it may be in a dir that cannot be read.
func (m *Manager) checkAbsent(topic Topic) error {
	if len(m.unusable) > 0 && !topic.IsNew {
		return protocol.Errorf(protocol.KafkaStorageError, "the log may be in a dir that is offline: %v", m.unusable[0])
	}
	return nil
}

// reserve counts a new partition in the emptiest dir at once, so that logs created side by side spread out.
func (m *Manager) reserve(tp protocol.TopicPartition) *logDir {
	m.reserveMu.Lock()
	defer m.reserveMu.Unlock()
	dirs := m.workingDirs()
	if len(dirs) == 0 {
		return nil
	}
	d := slices.MinFunc(dirs, func(a, b *logDir) int { return a.logCount() - b.logCount() })
	d.setLog(tp, nil)
	return d
}

func (d *logDir) logCount() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.logs)
}

func (d *logDir) setLog(tp protocol.TopicPartition, l *Log) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.logs[tp] = l
}

// admit puts a log in service. If the checkpoints say more than it holds, they are corrected before it takes a write.
func (d *logDir) admit(l *Log) (*Log, error) {
	if err := d.lowerCheckpoints(l.Offsets().End, l.partition); err != nil {
		l.dropFiles()
		return nil, err
	}
	d.setLog(l.partition, l)
	return l, nil
}

// open returns a log of this dir, loading it if need be. It returns nil if there is none, or it belongs to an earlier topic.
func (d *logDir) open(tp protocol.TopicPartition, topic Topic, clean bool) (_ *Log, err error) {
	if err := d.failure(); err != nil {
		return nil, err
	}
	d.mu.Lock()
	l, loss := d.logs[tp], d.losses[tp]
	d.mu.Unlock()
	var stored protocol.TopicID
	if l != nil {
		stored = l.topicID
	} else if _, err := d.fs.Stat(filepath.Join(d.path, tp.String())); errors.Is(err, fs.ErrNotExist) {
		if restored, err := d.restoreDir(tp, topic); !restored {
			return nil, err
		}
	} else if stored, err = d.readTopicID(tp); err != nil {
		return nil, err
	}
	switch absent := (protocol.TopicID{}); {
	case stored == topic.ID || topic.ID == absent:
	case stored == absent:
		if err := d.writeTopicID(tp, topic.ID); err != nil {
			return nil, err
		}
		stored = topic.ID
	default:
		return nil, d.discard([]protocol.TopicPartition{tp}, fmt.Sprintf("it belongs to topic id %v, and the topic's is now %v", stored, topic.ID), nil)
	}
	if l != nil {
		l.topicID = stored
		l.SetConfig(topic.Config)
		return l, nil
	}
	if loss != nil && !topic.AcceptLoss {
		return nil, loss
	}
	topic.ID = stored
	l, err = d.loadLog(tp, topic, d.savedOffsets(tp), func(l *Log, files listing) error { return l.check(files, clean, topic.AcceptLoss) })
	loss, _ = errors.AsType[*LossError](err)
	d.mu.Lock()
	d.losses[tp] = loss
	d.mu.Unlock()
	if err != nil {
		return nil, err
	}
	switch saved := d.savedRevisit(tp); {
	case saved.atMs == 0 && !d.adopted && topic.Config.Compact:
		// A release without a cleaner kept Kafka's checkpoint, whatever became of the log.
		// Tombstones below it would go, and leave the values that they cancel.
		l.Cleaned = 0
	case clean:
		l.revisit = saved
	}
	return d.admit(l)
}

// restoreDir deals with a log whose directory is missing, and reports whether it made an empty one to be loaded.
func (d *logDir) restoreDir(tp protocol.TopicPartition, topic Topic) (bool, error) {
	saved := d.savedOffsets(tp)
	if saved.Synced == 0 {
		d.forget(tp) // creating it had failed
		return false, nil
	}
	if err := d.manager.checkAbsent(topic); err != nil {
		return false, err
	}
	if saved.Synced > saved.Start && !topic.AcceptLoss {
		return false, &LossError{cause: errors.New("its directory is missing, or was on a disk that has been replaced")}
	}
	err := d.fs.Mkdir(filepath.Join(d.path, tp.String()))
	return err == nil, err
}

// unknownEnd is the recovery point of a log that once had more than can be told.
const unknownEnd = math.MaxInt64

// MarkLost is for a broker that lacks one of its previous disks. Any of the assigned partitions may have been on that
// one, so it records a loss for each that has no log, or has one on a disk from an earlier time. It comes before Load.
func (m *Manager) MarkLost(assigned []protocol.TopicPartition, previousDisks []zkclient.UUID) error {
	marked := map[*logDir][]protocol.TopicPartition{}
	for _, tp := range assigned {
		d := m.find(tp)
		if d == nil {
			d = m.reserve(tp)
		} else if d.adopted || slices.Contains(previousDisks, d.identity.DiskID) {
			continue
		}
		marked[d] = append(marked[d], tp)
	}
	for d, partitions := range marked {
		offsets := maps.Clone(d.recoveryPoints.offsets)
		for _, tp := range partitions {
			offsets[tp] = unknownEnd
		}
		if err := d.recoveryPoints.write(d.fs, offsets); err != nil {
			return fmt.Errorf("cannot write to log dir %s: %w", d.path, err)
		}
	}
	return nil
}

func (d *logDir) forget(tp protocol.TopicPartition) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.logs, tp)
	delete(d.losses, tp)
}
