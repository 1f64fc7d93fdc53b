package broker

import (
	"context"
	"slices"

	"gregor/conf"
	"gregor/controller/admin"
	"gregor/zkclient"
)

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
	// Read each time, so that no log is ever opened under the file's retention while ZooKeeper has a longer one.
	settings, err := admin.LiveSettings(ctx, session, &b.settings)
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
		configs[topic], bad = settings.Topic(admin.WithRequiredConfig(topic, overrides))
		for _, err := range []error{unreadable, bad} {
			if err != nil {
				b.logger.WithField("topic", topic).WithError(err).Error("The topic's settings are not valid; none of its records are deleted until they are")
			}
		}
	}
	return configs, nil
}

// followConfigs applies changes to the settings of topics and of the broker, until the session or ctx ends.
func (b *Broker) followConfigs(ctx context.Context, session *zkclient.Session) error {
	feed, err := session.FollowConfigChanges(ctx)
	if err != nil {
		return err
	}
	defer feed.Close()
	// Anything may have changed while no feed was open.
	brokerChanged, topics := true, map[string]bool{}
	var logged []conf.Notice
	for {
		if brokerChanged {
			if logged, err = b.applyDynamic(ctx, session, logged); err != nil {
				return err
			}
		}
		if err := b.replicas.Reconfigure(ctx, func(topic string) bool { return brokerChanged || topics[topic] }); err != nil {
			return err
		}
		changes, err := feed.Next(ctx)
		if err != nil {
			return err
		}
		brokerChanged, topics = false, map[string]bool{}
		for _, change := range changes {
			brokerChanged = brokerChanged || change.Concerns(b.settings.ID)
			topics[change.Name] = topics[change.Name] || change.EntityType == zkclient.EntityTopics
		}
	}
}

// applyDynamic sets the replication rates, and returns the remarks on the dynamic settings after logging the new ones.
func (b *Broker) applyDynamic(ctx context.Context, session *zkclient.Session, logged []conf.Notice) ([]conf.Notice, error) {
	settings, err := admin.LiveSettings(ctx, session, &b.settings)
	if err != nil {
		return nil, err
	}
	b.replicas.SetRates(settings.ReplicationRates())
	for _, notice := range settings.Notices {
		if !slices.Contains(logged, notice) {
			b.logger.Warn(notice.Text)
		}
	}
	return settings.Notices, nil
}
