package storage

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"

	"gregor/protocol"
	"gregor/storage/vfs"
	"gregor/zkclient"
)

// Unwanted reports whether the log of a partition, which belongs to the topic with this id, is known to be of no further use.
type Unwanted func(tp protocol.TopicPartition, id protocol.TopicID) bool

// Discard takes logs out of service. Those that are unwanted, or whose topic's
// deletion is on record, are deleted. The rest are set aside for the given
// reason, under a name that neither Gregor nor Kafka loads or deletes.
func (m *Manager) Discard(partitions []protocol.TopicPartition, reason string, unwanted Unwanted) (err error) {
	byDir := map[*logDir][]protocol.TopicPartition{}
	for _, tp := range partitions {
		if d := m.find(tp); d != nil {
			byDir[d] = append(byDir[d], tp)
		}
	}
	for d, partitions := range byDir {
		err = cmp.Or(err, d.discard(partitions, reason, unwanted))
	}
	return err
}

func (d *logDir) discard(partitions []protocol.TopicPartition, reason string, unwanted Unwanted) error {
	if err := d.failure(); err != nil || len(partitions) == 0 {
		return err
	}
	doomed, err := d.retire(partitions, unwanted)
	if err != nil {
		return d.report(err)
	}
	// Checkpoints go first, or a crash would leave logs that look lost. But deleting is how a full disk is mended.
	if err := d.lowerCheckpoints(0, partitions...); err != nil && !IsShortage(err) {
		return err
	}
	var deleted []string
	for _, tp := range partitions {
		name := retiredLogName(tp, "stray")
		if doomed[tp] {
			name = retiredLogName(tp, "delete")
		}
		switch err := d.fs.Rename(filepath.Join(d.path, tp.String()), filepath.Join(d.path, name)); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return d.report(err)
		case doomed[tp]:
			deleted = append(deleted, name)
		default:
			d.manager.options.Logger.WithField("partition", tp.String()).Warnf("Set the log aside as %s, because %s", filepath.Join(d.path, name), reason)
		}
		d.forget(tp)
	}
	if err := d.syncDir(d.path); err != nil {
		return d.report(err)
	}
	d.removeDeleted(deleted)
	return nil
}

// retire closes logs, and returns which of them may be deleted.
func (d *logDir) retire(partitions []protocol.TopicPartition, unwanted Unwanted) (map[protocol.TopicPartition]bool, error) {
	doomed, onRecord := map[protocol.TopicPartition]bool{}, map[protocol.TopicID]bool{}
	for _, tp := range partitions {
		id, err := d.readTopicID(tp)
		if err != nil {
			return nil, err
		}
		if doomed[tp] = unwanted != nil && unwanted(tp, id); !doomed[tp] && !id.IsZero() && d.manager.options.WasDeleted != nil {
			if _, asked := onRecord[id]; !asked {
				onRecord[id] = d.manager.options.WasDeleted(id)
			}
			doomed[tp] = onRecord[id]
		}
		d.mu.Lock()
		l := d.logs[tp]
		d.logs[tp] = nil
		d.mu.Unlock()
		if l != nil && doomed[tp] {
			l.abandon()
		} else if l != nil {
			if err := l.close(); err != nil && !IsShortage(err) {
				return nil, err
			}
		}
	}
	return doomed, nil
}

// removeDeleted removes directories in the background. The next start takes over any that are left.
func (d *logDir) removeDeleted(names []string) {
	if len(names) == 0 {
		return
	}
	d.manager.spawn(func() {
		for _, name := range names {
			if d.manager.stopping() {
				return
			}
			if err := vfs.RemoveAll(d.fs, filepath.Join(d.path, name)); err != nil {
				d.complain(d.manager.options.Logger, err)
			}
		}
		_ = d.checkpoint() // in case there was no room for it before
	})
}

var deletedLogName = regexp.MustCompile(`-\d+\.[0-9a-f]{32}-delete$`)

// retiredLogName is Kafka's topic-N.UNIQUE-why, with the topic shortened if the name would be too long.
func retiredLogName(tp protocol.TopicPartition, why string) string {
	const maxNameBytes = 255
	unique := zkclient.NewUUID()
	suffix := fmt.Sprintf("-%d.%s-%s", tp.Partition, hex.EncodeToString(unique[:]), why)
	return tp.Topic[:min(len(tp.Topic), maxNameBytes-len(suffix))] + suffix
}

// TopicID returns the id of the topic that a partition's log belongs to, or zero if that is unknown.
func (m *Manager) TopicID(tp protocol.TopicPartition) (id protocol.TopicID) {
	if d := m.find(tp); d != nil {
		d.mu.Lock()
		l := d.logs[tp]
		d.mu.Unlock()
		if l != nil {
			return l.topicID
		}
		id, _ = d.readTopicID(tp) // whatever is done with the log next meets the same error
	}
	return id
}
