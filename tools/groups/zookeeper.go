package groups

import (
	"context"
	"errors"
	"maps"
	"slices"

	"gregor/protocol"
	"gregor/tools/zkgroup"
	"gregor/zkclient"
)

// zooKeeperStore holds the groups under /consumers.
type zooKeeperStore struct{ *cluster }

func (s zooKeeperStore) list(ctx context.Context) ([]listedGroup, error) {
	names, err := s.session.ConsumerGroups(ctx)
	listed := make([]listedGroup, len(names))
	for i, name := range names {
		listed[i].Group = name
	}
	return listed, err
}

func (s zooKeeperStore) describe(ctx context.Context, names []string) ([]group, error) {
	existing, err := s.session.ConsumerGroups(ctx)
	if err != nil {
		return nil, err
	}
	groups := make([]group, len(names))
	for i, name := range names {
		groups[i] = group{name: name, state: dead}
		if slices.Contains(existing, name) {
			groups[i].members, groups[i].err = s.members(ctx, name)
			if groups[i].state = stable; len(groups[i].members) == 0 {
				groups[i].state = empty
			}
		}
	}
	return groups, nil
}

// members gives each consumer the partitions that its streams own.
func (s zooKeeperStore) members(ctx context.Context, group string) ([]member, error) {
	ids, err := s.session.ConsumerIDs(ctx, group)
	if err != nil || len(ids) == 0 {
		return nil, err
	}
	owners, err := s.owners(ctx, group)
	if err != nil {
		return nil, err
	}
	owned := map[string][]protocol.TopicPartition{}
	for _, p := range slices.SortedFunc(maps.Keys(owners), protocol.TopicPartition.Compare) {
		id := zkclient.ConsumerOf(owners[p])
		owned[id] = append(owned[id], p)
	}
	members := make([]member, len(ids))
	for i, id := range ids {
		members[i] = member{id: id, partitions: owned[id], streams: owners}
	}
	return members, nil
}

func (s zooKeeperStore) owners(ctx context.Context, group string) (map[protocol.TopicPartition]string, error) {
	partitions, err := s.partitions(ctx, group)
	if err != nil {
		return nil, err
	}
	return zkgroup.Owners(ctx, s.session, group, partitions)
}

// partitions returns all those of the topics that a group has read, and that still exist.
func (s zooKeeperStore) partitions(ctx context.Context, group string) ([]protocol.TopicPartition, error) {
	names, err := s.session.ConsumedTopics(ctx, group)
	if err != nil {
		return nil, err
	}
	topics, err := s.session.Topics(ctx, names)
	var partitions []protocol.TopicPartition
	for name, topic := range topics.Found {
		for id := range topic.Replicas {
			partitions = append(partitions, protocol.TopicPartition{Topic: name, Partition: int32(id)})
		}
	}
	return partitions, err
}

func (s zooKeeperStore) committed(ctx context.Context, group string) (offsetMap, error) {
	partitions, err := s.partitions(ctx, group)
	if err != nil {
		return nil, err
	}
	return zkgroup.Committed(ctx, s.session, group, partitions)
}

func (s zooKeeperStore) commit(ctx context.Context, group string, offsets offsetMap) error {
	return zkgroup.Commit(ctx, s.session, group, offsets)
}

func (s zooKeeperStore) delete(ctx context.Context, group string) error {
	switch err := s.session.DeleteConsumerGroup(ctx, group); {
	case errors.Is(err, zkclient.ErrNotFound):
		return missing(group)
	case errors.Is(err, zkclient.ErrGroupActive):
		return active(group)
	default:
		return err
	}
}
