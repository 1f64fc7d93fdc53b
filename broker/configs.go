package broker

import (
	"context"
	"errors"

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

// followConfigs applies changes to topics' settings, and to the broker's replication rates, until the session or ctx ends.
func (b *Broker) followConfigs(ctx context.Context, session *zkclient.Session) error {
	feed, err := session.FollowConfigChanges(ctx)
	if err != nil {
		return err
	}
	defer feed.Close()
	// Any topic may have changed while no feed was open.
	changed := func(string) bool { return true }
	for {
		if err := b.readRates(ctx, session); err != nil {
			return err
		}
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

// readRates keeps the rates that it had if they cannot be read.
func (b *Broker) readRates(ctx context.Context, session *zkclient.Session) error {
	overrides, err := session.BrokerConfig(ctx, b.settings.ID)
	if _, malformed := errors.AsType[*zkclient.MalformedError](err); err != nil && !malformed {
		return err
	}
	rates, bad := conf.ParseReplicationRates(overrides)
	if err := errors.Join(err, bad); err != nil {
		b.logger.WithError(err).Error("The broker's replication rates are not valid, and stay as they were")
	} else {
		b.replicas.SetRates(rates)
	}
	return nil
}
