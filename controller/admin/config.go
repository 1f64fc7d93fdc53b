package admin

import (
	"context"
	"errors"
	"maps"
	"strconv"
	"strings"

	"gregor/conf"
	"gregor/protocol"
	"gregor/zkclient"
)

const (
	cleanupPolicy = "cleanup.policy"
	compact       = "compact"
	minISR        = "min.insync.replicas"
	minLag        = "min.compaction.lag.ms"
	maxLag        = "max.compaction.lag.ms"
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

// checkConfig checks overrides that are about to be stored. Those that are not in changed are there already.
func checkConfig(topic string, overrides, changed map[string]string) error {
	if err := conf.ValidateTopic(changed); err != nil {
		return protocol.Errorf(protocol.InvalidConfig, "%v", err)
	}
	if policy, set := changed[cleanupPolicy]; set && IsInternal(topic) && strings.TrimSpace(policy) != compact {
		return protocol.Errorf(protocol.InvalidConfig,
			"%s of %s must be %s, or retention would delete state that is in use", cleanupPolicy, topic, compact)
	}
	if changed[minLag] != "" || changed[maxLag] != "" {
		return checkLags(overrides)
	}
	return nil
}

// checkLags refuses to have records compacted before they may be.
func checkLags(overrides map[string]string) error {
	least, noLeast := strconv.ParseInt(strings.TrimSpace(overrides[minLag]), 10, 64)
	most, noMost := strconv.ParseInt(strings.TrimSpace(overrides[maxLag]), 10, 64)
	if noLeast == nil && noMost == nil && least > most {
		return protocol.Errorf(protocol.InvalidConfig, "%s (%d) must not be above %s (%d)", minLag, least, maxLag, most)
	}
	return nil
}

// A ConfigEdit changes overrides in place. It may be run again, on what a rival change has left.
type ConfigEdit func(config map[string]string) error

// SetAndRemove removes some overrides, which need not be set, then sets some, and keeps the rest.
func SetAndRemove(set map[string]string, remove []string) ConfigEdit {
	return func(config map[string]string) error {
		for _, key := range remove {
			delete(config, key)
		}
		maps.Copy(config, set)
		return nil
	}
}

// errOnlyValidating stops a sound edit short of its write.
var errOnlyValidating = errors.New("the change was only to be validated")

// checked has check judge the values that the edit adds or changes. Those that it
// keeps are not judged: one written by another tool must not block every later change.
func (edit ConfigEdit) checked(validateOnly bool, check func(changed map[string]string) error) ConfigEdit {
	return func(config map[string]string) error {
		before := maps.Clone(config)
		if err := edit(config); err != nil {
			return err
		}
		changed := maps.Clone(config)
		maps.DeleteFunc(changed, func(key, value string) bool {
			old, had := before[key]
			return had && old == value
		})
		if err := check(changed); err != nil || !validateOnly {
			return err
		}
		return errOnlyValidating
	}
}

// AlterTopicConfig is EditTopicConfig with SetAndRemove.
func AlterTopicConfig(ctx context.Context, session *zkclient.Session, topic string, set map[string]string, remove []string) error {
	return EditTopicConfig(ctx, session, topic, SetAndRemove(set, remove), false)
}

// EditTopicConfig changes a topic's overrides, all or none, and tells the brokers.
func EditTopicConfig(ctx context.Context, session *zkclient.Session, topic string, edit ConfigEdit, validateOnly bool) error {
	if err := CheckTopicName(topic); err != nil {
		return err
	}
	err := session.UpdateTopicConfig(ctx, topic, func(config map[string]string) error {
		err := edit.checked(validateOnly, func(changed map[string]string) error { return checkConfig(topic, config, changed) })(config)
		maps.Copy(config, WithRequiredConfig(topic, nil))
		return err
	})
	switch {
	case errors.Is(err, errOnlyValidating):
		return nil
	case errors.Is(err, zkclient.ErrTooLarge):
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
