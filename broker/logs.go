package broker

import (
	"context"
	"maps"
	"slices"

	"gregor/protocol"
	"gregor/storage"
	"gregor/storage/vfs"
	"gregor/zkclient"
)

func (b *Broker) lockLogDirs(fsys vfs.FS) error {
	b.dirFailed = make(chan struct{}, 1)
	return outlastDying(b.life, vfs.ErrLocked, func() (err error) {
		b.logs, err = storage.Lock(storage.Options{
			FS: fsys, Dirs: b.settings.LogDirs, Logger: b.logger, OnFailure: b.onDirFailure, WasDeleted: b.wasDeleted,
			RetentionCheckInterval: b.settings.RetentionCheckInterval,
			CheckpointInterval:     b.settings.CheckpointInterval,
			ProducerIDExpiration:   b.settings.ProducerIDExpiration,
			Limits:                 b.settings.Limits,
			Cleaner:                b.settings.Cleaner,
			RecoveryThreadsPerDir:  b.settings.RecoveryThreadsPerDir,
		})
		return err
	})
}

// onDirFailure stops the broker only if it has no other dir.
func (b *Broker) onDirFailure(err error) {
	if b.logs.AllFailed() {
		b.end(err)
		return
	}
	b.options.Logger.WithError(err).Error("The dir's replicas are offline until it is mended, or taken out of log.dirs, and the broker is restarted")
	select {
	case b.dirFailed <- struct{}{}:
	default:
	}
}

// wasDeleted errs on the side of keeping data.
func (b *Broker) wasDeleted(id protocol.TopicID) bool {
	session, _ := b.sessions.get()
	if session == nil {
		return false
	}
	deleted, _ := session.DeletedTopics(b.life, []protocol.TopicID{id})
	return deleted[id]
}

// noteLostDisks records the loss of every replica that may have been on a disk which the broker had when it last
// registered and has no longer. It must come before the registration that forgets that disk.
func (b *Broker) noteLostDisks(ctx context.Context, session *zkclient.Session) error {
	previous, err := session.PreviousDiskIDs(ctx, b.settings.ID)
	present := b.registration().DiskIDs
	if err != nil || !slices.ContainsFunc(previous, func(id zkclient.UUID) bool { return !slices.Contains(present, id) }) {
		return err
	}
	names, err := session.TopicNames(ctx)
	if err != nil {
		return err
	}
	topics, err := session.Topics(ctx, names)
	if err != nil {
		return err
	}
	var assigned []protocol.TopicPartition
	for name, topic := range topics.Found {
		for partition, replicas := range topic.Replicas {
			if slices.Contains(replicas, b.settings.ID) {
				assigned = append(assigned, protocol.TopicPartition{Topic: name, Partition: int32(partition)})
			}
		}
	}
	b.logger.Warn("A disk that this broker had at its last start is missing or has been wiped")
	return b.logs.MarkLost(assigned, previous)
}

// loadLogs opens the logs on disk as the topics that ZooKeeper says they belong to.
func (b *Broker) loadLogs(ctx context.Context, session *zkclient.Session) error {
	if err := b.noteLostDisks(ctx, session); err != nil {
		return err
	}
	onDisk := map[string]bool{}
	for _, tp := range b.logs.Partitions() {
		onDisk[tp.Topic] = true
	}
	names := slices.Collect(maps.Keys(onDisk))
	topics, err := session.Topics(ctx, names)
	if err != nil {
		return err
	}
	configs, err := b.readTopicConfigs(ctx, session, names)
	if err != nil {
		return err
	}
	return b.logs.Load(ctx, func(tp protocol.TopicPartition) (storage.Topic, bool) {
		topic := topics.Found[tp.Topic]
		known := int(tp.Partition) < len(topic.Replicas) || topics.Unreadable[tp.Topic] != nil
		return storage.Topic{ID: topic.ID, Config: configs[tp.Topic]}, known
	})
}
