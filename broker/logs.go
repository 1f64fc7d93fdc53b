package broker

import (
	"context"
	"maps"
	"slices"

	"gregor/conf"
	"gregor/controller/admin"
	"gregor/protocol"
	"gregor/storage"
	"gregor/storage/vfs"
	"gregor/zkclient"
)

func (b *Broker) lockLogDirs(fsys vfs.FS) error {
	return outlastDying(b.life, vfs.ErrLocked, func() (err error) {
		b.logs, err = storage.Lock(storage.Options{
			FS: fsys, Dirs: b.settings.LogDirs, Logger: b.logger, OnFailure: b.end,
			RetentionCheckInterval: b.settings.RetentionCheckInterval,
			CheckpointInterval:     b.settings.CheckpointInterval,
			ProducerIDExpiration:   b.settings.ProducerIDExpiration,
			RecoveryThreadsPerDir:  b.settings.RecoveryThreadsPerDir,
		})
		return err
	})
}

// loadLogs opens the logs on disk as the topics that ZooKeeper says they belong to.
func (b *Broker) loadLogs(ctx context.Context, session *zkclient.Session) error {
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

// keepEverything stands in for overrides that cannot be read, since they may have asked for just that.
var keepEverything = map[string]string{"retention.ms": "-1", "retention.bytes": "-1", "flush.on.ack": "true", "unclean.leader.election.enable": "false"}

func (b *Broker) topicConfigs(ctx context.Context, topics []string) (map[string]conf.Topic, error) {
	session, err := b.sessions.await(ctx)
	if err != nil {
		return nil, err
	}
	return b.readTopicConfigs(ctx, session, topics)
}

func (b *Broker) readTopicConfigs(ctx context.Context, session *zkclient.Session, topics []string) (map[string]conf.Topic, error) {
	if len(topics) == 0 {
		return nil, nil
	}
	stored, err := session.TopicConfigs(ctx, topics)
	if err != nil {
		return nil, err
	}
	configs := make(map[string]conf.Topic, len(topics))
	for _, topic := range topics {
		overrides, unreadable := stored.Found[topic], stored.Unreadable[topic]
		if unreadable != nil {
			overrides = keepEverything
		}
		var bad error
		configs[topic], bad = b.settings.Topic(admin.WithRequiredConfig(topic, overrides))
		for _, err := range []error{unreadable, bad} {
			if err != nil {
				b.logger.WithField("topic", topic).WithError(err).Error("The topic's settings are not valid; none of its records are deleted until they are")
			}
		}
	}
	return configs, nil
}

// followTopicConfigs applies changes to topics' settings until the session or ctx ends.
func (b *Broker) followTopicConfigs(ctx context.Context, session *zkclient.Session) error {
	feed, err := session.FollowConfigChanges(ctx)
	if err != nil {
		return err
	}
	defer feed.Close()
	// Any topic may have changed while no feed was open.
	changed := func(string) bool { return true }
	for {
		if err := b.replicas.Reconfigure(ctx, changed); err != nil {
			return err
		}
		changes, err := feed.Next(ctx)
		if err != nil {
			return err
		}
		topics := map[string]bool{}
		for _, change := range changes {
			topics[change.Name] = topics[change.Name] || change.EntityType == zkclient.EntityTopics
		}
		changed = func(topic string) bool { return topics[topic] }
	}
}
