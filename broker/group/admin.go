package group

import (
	"cmp"
	"context"
	"slices"

	"gregor/protocol"
)

// Describe describes a group. One that does not exist is Dead.
func (c *Coordinator) Describe(ctx context.Context, id string) (Description, error) {
	s, err := c.lock(id)
	if err != nil {
		return Description{}, err
	}
	g := s.groups[id]
	d, mark := Description{ID: id, State: Dead}, s.mark(g)
	if g != nil {
		d = g.describe()
	}
	s.mu.Unlock()
	if err := mark.Await(ctx); err != nil {
		return Description{}, err
	}
	return d, nil
}

// List returns the id, state and protocol type of each group, by id. With an error, some may be missing.
func (c *Coordinator) List(ctx context.Context) (groups []Description, err error) {
	shards, err := c.shards.All()
	var marks []Mark
	for _, s := range shards {
		if !s.lock() {
			continue
		}
		for _, g := range s.groups {
			groups = append(groups, Description{ID: g.id, State: g.state, ProtocolType: g.protocolType})
		}
		marks = append(marks, s.mark(nil))
		s.mu.Unlock()
	}
	for _, mark := range marks {
		if mark.Await(ctx) != nil {
			return nil, protocol.CoordinatorNotAvailable
		}
	}
	slices.SortFunc(groups, func(a, b Description) int { return cmp.Compare(a.ID, b.ID) })
	return groups, err
}

// change applies an administrator's change to a group that exists.
func (c *Coordinator) change(id string, apply func(*shard, *group) error) (Mark, error) {
	s, err := c.lock(id)
	if err != nil {
		return Mark{}, err
	}
	defer s.mu.Unlock()
	g := s.groups[id]
	if g == nil {
		return s.mark(nil), protocol.GroupIDNotFound
	}
	err = apply(s, g)
	return s.mark(g), err
}

// Delete removes a group that has no members, with its offsets. The outcome holds once the mark is committed.
func (c *Coordinator) Delete(id string) (Mark, error) {
	return c.change(id, func(s *shard, g *group) error {
		if g.state != Empty {
			return protocol.NonEmptyGroup
		}
		if err := s.deleteOffsets(g, g.partitions(true)); err != nil {
			return err
		}
		return s.deleteGroup(g)
	})
}

// DeleteOffsets removes a group's offsets in these partitions, and returns the outcome for each.
func (c *Coordinator) DeleteOffsets(ctx context.Context, id string, partitions []protocol.TopicPartition) ([]error, error) {
	if id == "" {
		return nil, protocol.InvalidGroupID
	}
	outcomes := make([]error, len(partitions))
	mark, err := c.change(id, func(s *shard, g *group) error {
		if g.state != Empty && g.protocolType != consumerProtocolType {
			return protocol.NonEmptyGroup
		}
		subscribes := g.subscriptions()
		var doomed []protocol.TopicPartition
		for i, tp := range partitions {
			switch _, found := g.offsets.get(tp); {
			case c.metadata.Topic(tp.Topic).Partition(tp.Partition) == nil:
				outcomes[i] = protocol.UnknownTopicOrPartition
			case subscribes(tp.Topic):
				outcomes[i] = protocol.GroupSubscribedToTopic
			case found || len(g.pending[tp]) > 0:
				doomed = append(doomed, tp)
			}
		}
		defer s.forgetIfUnused(g)
		slices.SortFunc(doomed, protocol.TopicPartition.Compare)
		return s.deleteOffsets(g, slices.Compact(doomed))
	})
	return outcomes, cmp.Or(mark.Await(ctx), err)
}
