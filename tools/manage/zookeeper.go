package manage

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/conf"
	"gregor/controller/admin"
	"gregor/protocol"
	"gregor/zkclient"
)

// ZooKeeper works on the znodes. Its changes return before the brokers have acted on them.
type ZooKeeper struct{ Session *zkclient.Session }

// Resources implements Cluster.
func (z ZooKeeper) Resources(ctx context.Context, kind kmsg.ConfigResourceType) (resources []Resource, err error) {
	if kind == kmsg.ConfigResourceTypeBroker {
		ids, err := z.Session.ConfiguredBrokerIDs(ctx)
		for _, id := range ids {
			resources = append(resources, Broker(id))
		}
		return resources, err
	}
	names, err := z.Session.TopicNames(ctx)
	for _, name := range names {
		resources = append(resources, Topic(name))
	}
	return resources, err
}

// Describe implements Cluster.
func (z ZooKeeper) Describe(ctx context.Context, resources ...Resource) (map[Resource][]Setting, error) {
	var names []string
	var ids []int32
	for _, r := range resources {
		if r.IsTopic() {
			names = append(names, r.Name)
		} else if id, err := admin.BrokerNamed(r.Name); err != nil {
			return nil, err
		} else {
			ids = append(ids, id)
		}
	}
	ofTopics, err := whole(z.Session.TopicConfigs(ctx, names))
	if err != nil {
		return nil, err
	}
	ofBrokers, err := whole(z.Session.BrokerConfigs(ctx, ids))
	if err != nil {
		return nil, err
	}
	existing, err := z.Session.TopicNames(ctx)
	if err != nil {
		return nil, err
	}
	described := map[Resource][]Setting{}
	for _, name := range names {
		if _, exists := slices.BinarySearch(existing, name); !exists {
			return nil, UnknownTopic(name)
		}
		described[Topic(name)] = ownSettings(ofTopics[name], func(string) bool { return false })
	}
	for _, id := range ids {
		described[Broker(id)] = ownSettings(ofBrokers[id], conf.IsSecret)
	}
	return described, nil
}

func ownSettings(stored map[string]string, isSecret func(key string) bool) (settings []Setting) {
	for _, key := range slices.Sorted(maps.Keys(stored)) {
		setting := Setting{Name: key, Own: true, Sensitive: isSecret(key)}
		if !setting.Sensitive {
			setting.Value = new(stored[key])
		}
		settings = append(settings, setting)
	}
	return settings
}

// Alter implements Cluster.
func (z ZooKeeper) Alter(ctx context.Context, changes ...Change) error {
	for _, change := range changes {
		if err := z.alter(ctx, change); errors.Is(err, protocol.UnknownTopicOrPartition) {
			return UnknownTopic(change.Name)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (z ZooKeeper) alter(ctx context.Context, change Change) error {
	if change.IsTopic() {
		return admin.AlterTopicConfig(ctx, z.Session, change.Name, change.Set, change.Remove)
	}
	id, err := admin.BrokerNamed(change.Name)
	if err != nil {
		return err
	}
	return admin.EditBrokerConfig(ctx, z.Session, id, admin.SetAndRemove(change.Set, change.Remove), false)
}

// Layout implements Cluster.
func (z ZooKeeper) Layout(ctx context.Context) (Layout, error) {
	// Read first, since the controller strikes a request only after it has written the topic.
	requested, err := z.Session.RequestedReassignments(ctx)
	if err != nil {
		return Layout{}, err
	}
	brokers, err := z.Session.Brokers(ctx)
	if err != nil {
		return Layout{}, err
	}
	names, err := z.Session.TopicNames(ctx)
	if err != nil {
		return Layout{}, err
	}
	topics, err := whole(z.Session.Topics(ctx, names))
	layout := Layout{Racks: map[int32]string{}, Partitions: map[zkclient.TopicPartition]Partition{}}
	for _, broker := range brokers {
		layout.Racks[broker.ID] = broker.Rack
	}
	for _, topic := range topics {
		for number := range int32(len(topic.Replicas)) {
			name := zkclient.TopicPartition{Topic: topic.Name, Partition: number}
			p := Partition{Assignment: topic.Assignment(number), Leader: zkclient.NoLeader}
			if p.Busy = p.Moving(); requested[name] != nil {
				p.Assignment, p.Busy = p.Toward(requested[name]), true
			}
			layout.Partitions[name] = p
		}
	}
	return layout, err
}

// Reassign implements Cluster. The znode has no word for cancelling, so that is a move back.
func (z ZooKeeper) Reassign(ctx context.Context, targets zkclient.Targets) error {
	layout, err := z.Layout(ctx)
	if err != nil {
		return err
	}
	targets = maps.Clone(targets)
	for name, target := range targets {
		if target == nil {
			targets[name] = layout.Partitions[name].Origin()
		}
	}
	if err = z.Session.RequestReassignments(ctx, targets); errors.Is(err, zkclient.ErrTooLarge) {
		return fmt.Errorf("the plan is %w; split it, or use --bootstrap-server", err)
	}
	return err
}

// whole fails a batch of which any part could not be read.
func whole[K comparable, V any](batch zkclient.Batch[K, V], err error) (map[K]V, error) {
	for _, unreadable := range batch.Unreadable {
		return nil, fmt.Errorf("%w; repair the znode", unreadable)
	}
	return batch.Found, err
}
