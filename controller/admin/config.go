package admin

import (
	"context"
	"errors"
	"maps"
	"strings"

	"gregor/conf"
	"gregor/protocol"
	"gregor/zkclient"
)

const (
	cleanupPolicy = "cleanup.policy"
	compact       = "compact"
	minISR        = "min.insync.replicas"
)

// WithRequiredConfig returns a copy of a topic's overrides with those that it
// cannot do without: an internal topic is compacted, since retention would delete
// live offsets and transactions. This package stores them; a broker also applies
// them to what it reads, for topics that other tools wrote.
func WithRequiredConfig(topic string, overrides map[string]string) map[string]string {
	config := make(map[string]string, len(overrides))
	maps.Copy(config, overrides)
	if IsInternal(topic) {
		config[cleanupPolicy] = compact
	}
	return config
}

// checkConfig checks overrides that are about to be stored.
func checkConfig(topic string, overrides map[string]string) error {
	if err := conf.ValidateTopic(overrides); err != nil {
		return protocol.Errorf(protocol.InvalidConfig, "%v", err)
	}
	if policy, set := overrides[cleanupPolicy]; set && IsInternal(topic) && strings.TrimSpace(policy) != compact {
		return protocol.Errorf(protocol.InvalidConfig,
			"%s of %s must be %s, or retention would delete state that is in use", cleanupPolicy, topic, compact)
	}
	return nil
}

// AlterTopicConfig removes and then sets some of a topic's overrides, keeps the
// others, and tells the brokers. Removing a key that is not set is no error.
func AlterTopicConfig(ctx context.Context, session *zkclient.Session, topic string, set map[string]string, remove []string) error {
	if err := CheckTopicName(topic); err != nil {
		return err
	}
	// Overrides that are kept are not checked: one written by another tool must not
	// block every later change.
	if err := checkConfig(topic, set); err != nil {
		return err
	}
	err := session.UpdateTopicConfig(ctx, topic, func(config map[string]string) error {
		for _, key := range remove {
			delete(config, key)
		}
		maps.Copy(config, WithRequiredConfig(topic, set))
		return nil
	})
	if errors.Is(err, zkclient.ErrTooLarge) {
		return configTooLarge(topic, err)
	}
	return storeError(topic, err)
}

// RaiseTransactionMinISR gives the transaction log a min.insync.replicas of 2 once
// it has three replicas, unless it has one of its own. Other topics are left alone.
func RaiseTransactionMinISR(ctx context.Context, session *zkclient.Session, topic zkclient.Topic) error {
	if topic.Name != TransactionStateTopic {
		return nil
	}
	for partition := range topic.Replicas {
		if len(topic.Assignment(int32(partition)).Origin()) < preferredReplicationFactor {
			return nil
		}
	}
	config, err := session.TopicConfig(ctx, topic.Name)
	if _, set := config[minISR]; set || err != nil {
		return storeError(topic.Name, err)
	}
	return AlterTopicConfig(ctx, session, topic.Name, map[string]string{minISR: "2"}, nil)
}

func configTooLarge(topic string, err error) error {
	return protocol.Errorf(protocol.InvalidConfig, "the config of topic %q is %v", topic, err)
}
