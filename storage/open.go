package storage

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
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
}

const progressInterval = 2 * time.Second

// Load opens every log, in parallel, recovering those of a dir that did not
// stop cleanly. A log that lookup does not know is set aside. One that cannot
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
		finished <- dirs.Wait()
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
	if d.stoppedCleanly {
		// Gone for good before anything changes, so that a crash from here on leads to recovery.
		if err := errors.Join(d.remove(filepath.Join(d.path, cleanShutdownFile)), d.fs.SyncDir(d.path)); err != nil {
			return fmt.Errorf("cannot write to log dir %s: %w", d.path, err)
		}
	} else if len(partitions) > 0 {
		logger.Infof("Recovering %d logs in %s, which was not closed cleanly", len(partitions), d.path)
	}
	var loading errgroup.Group
	loading.SetLimit(d.manager.options.RecoveryThreadsPerDir)
	for _, tp := range partitions {
		loading.Go(func() error {
			if err := errors.Join(context.Cause(ctx), d.failure()); err != nil {
				return err
			}
			defer done.Add(1)
			var err error
			if topic, known := lookup(tp); known {
				_, err = d.open(tp, topic, d.stoppedCleanly)
			} else {
				err = d.setAside(tp, "ZooKeeper has no such partition")
			}
			if err != nil {
				logger.WithField("partition", tp.String()).WithError(err).Error("The log cannot be opened, and stays offline")
			}
			return nil
		})
	}
	if err := loading.Wait(); err != nil {
		return err
	}
	_ = d.checkpoint() // if the disk is only full, the old checkpoints still hold
	return d.failure()
}

// Open returns a partition's log, creating it in the dir with the fewest if
// there is none. Calls for one partition must not overlap.
func (m *Manager) Open(tp protocol.TopicPartition, topic Topic) (*Log, error) {
	if parsed, ok := parseLogName(tp.String()); !ok || parsed != tp {
		return nil, protocol.Errorf(protocol.InvalidTopic, "%q cannot name a directory", tp)
	}
	if d := m.find(tp); d != nil {
		if l, err := d.open(tp, topic, false); l != nil || err != nil {
			return l, err
		}
	}
	d := m.reserve(tp)
	l, err := d.createLog(tp, topic.ID, topic.Config)
	if err == nil {
		err = d.admit(l)
	}
	if err != nil {
		return nil, d.report(err)
	}
	return l, nil
}

// reserve counts a new partition in the emptiest dir at once, so that logs created side by side spread out.
func (m *Manager) reserve(tp protocol.TopicPartition) *logDir {
	m.reserveMu.Lock()
	defer m.reserveMu.Unlock()
	d := slices.MinFunc(m.dirs, func(a, b *logDir) int { return a.logCount() - b.logCount() })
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

// admit puts a log in service. If the checkpoints say more than it holds, as
// when it replaces one that is gone, they are corrected before it takes a write.
func (d *logDir) admit(l *Log) error {
	d.setLog(l.partition, l)
	saved, end := d.savedOffsets(l.partition), l.Offsets().End
	if max(saved.Synced, saved.HighWatermark, saved.Start) <= end {
		return nil
	}
	err := d.checkpoint()
	if err != nil {
		d.setLog(l.partition, nil)
		l.dropFiles()
	}
	return err
}

// open returns a log of this dir, loading it if need be. It returns nil if what is there belongs to an earlier topic.
func (d *logDir) open(tp protocol.TopicPartition, topic Topic, clean bool) (_ *Log, err error) {
	d.mu.Lock()
	l := d.logs[tp]
	d.mu.Unlock()
	var stored protocol.TopicID
	if l != nil {
		stored = l.topicID
	} else if _, err := d.fs.Stat(filepath.Join(d.path, tp.String())); errors.Is(err, fs.ErrNotExist) {
		d.forget(tp) // creating it had failed
		return nil, nil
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
		return nil, d.setAside(tp, fmt.Sprintf("it belongs to topic id %v, and the topic's is now %v", stored, topic.ID))
	}
	if l != nil {
		l.topicID = stored
		l.SetConfig(topic.Config)
		return l, nil
	}
	if l, err = d.loadLog(tp, stored, topic.Config, clean); err != nil {
		return nil, err
	}
	if err := d.admit(l); err != nil {
		return nil, err
	}
	return l, nil
}

func (d *logDir) forget(tp protocol.TopicPartition) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.logs, tp)
}

// setAside renames a log to a name that neither Gregor nor Kafka loads. Nothing deletes it.
func (d *logDir) setAside(tp protocol.TopicPartition, reason string) error {
	d.mu.Lock()
	l := d.logs[tp]
	d.logs[tp] = nil
	d.mu.Unlock()
	if l != nil {
		if err := l.close(); err != nil {
			return d.report(err)
		}
	}
	name := retiredLogName(tp, "stray")
	if err := d.fs.Rename(filepath.Join(d.path, tp.String()), filepath.Join(d.path, name)); err != nil {
		return d.report(err)
	}
	d.forget(tp)
	d.manager.options.Logger.WithField("partition", tp.String()).Warnf("Set the log aside as %s, because %s", filepath.Join(d.path, name), reason)
	return d.report(d.syncDir(d.path))
}

// retiredLogName is Kafka's topic-N.UNIQUE-why, with the topic shortened if the name would be too long.
func retiredLogName(tp protocol.TopicPartition, why string) string {
	const maxNameBytes = 255
	unique := zkclient.NewUUID()
	suffix := fmt.Sprintf("-%d.%s-%s", tp.Partition, hex.EncodeToString(unique[:]), why)
	return tp.Topic[:min(len(tp.Topic), maxNameBytes-len(suffix))] + suffix
}
