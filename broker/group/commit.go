package group

import (
	"context"
	"slices"
	"time"

	"gregor/broker/coordinator"
	"gregor/broker/metadata"
	"gregor/conf"
	"gregor/protocol"
)

// Offset is a group's position in a partition, as clients commit and fetch it.
type Offset struct {
	protocol.TopicPartition
	Offset      int64
	LeaderEpoch int32
	Metadata    string
	// Time is what an old client gives as the time of its commit, in Unix milliseconds. Unless it is positive, the broker's counts.
	Time int64
	// Err is why this one offset was refused, or cannot be given.
	Err error
}

// NoOffsets returns what stands for the offsets of partitions that have none.
func NoOffsets(partitions []protocol.TopicPartition) []Offset {
	offsets := make([]Offset, len(partitions))
	for i, tp := range partitions {
		offsets[i] = Offset{TopicPartition: tp, Offset: noOffset, LeaderEpoch: noLeaderEpoch}
	}
	return offsets
}

// Commit asks that offsets be stored.
type Commit struct {
	Claim
	Offsets []Offset
	// Retention is nil unless the client chose how long its offsets last.
	Retention *time.Duration
	// Producer is nil unless the commit is part of a transaction.
	Producer *coordinator.Producer
}

// Vet returns why an offset cannot be committed, or else its topic.
func (c *Coordinator) Vet(o *Offset) (*metadata.Topic, error) {
	switch t := c.metadata.Topic(o.Topic); {
	case o.Err != nil:
		return nil, o.Err
	case t.Partition(o.Partition) == nil:
		return nil, protocol.UnknownTopicOrPartition
	case len(o.Metadata) > min(c.settings.MaxMetadataBytes, protocol.MaxStringBytes):
		return nil, protocol.OffsetMetadataTooLarge
	default:
		return t, nil
	}
}

// Commit sets Err in the offsets that it refuses, and appends the others, all or none. They are safe once the mark is committed.
func (c *Coordinator) Commit(id string, commit Commit) (Mark, error) {
	s, err := c.lock(id)
	if err != nil {
		return Mark{}, err
	}
	defer s.mu.Unlock()
	if s.groups[id] == nil && commit.Generation >= 0 && commit.Producer == nil {
		return Mark{}, protocol.IllegalGeneration
	}
	g := s.group(id)
	defer s.settle(g)
	if err := g.admitCommit(commit.Claim, commit.Producer != nil); err != nil {
		return Mark{}, err
	}
	accepted := s.accept(&commit)
	if len(accepted) == 0 {
		return Mark{}, nil
	}
	if !s.affords(&g.machine, g.growthByCommit(accepted, commit.Producer != nil)) {
		return Mark{}, protocol.InvalidCommitOffsetSize
	}
	if err := s.appendOffsets(g, commit.Producer, accepted); tooLarge(err) {
		return Mark{}, protocol.InvalidCommitOffsetSize
	} else if err != nil {
		return Mark{}, err
	}
	for _, o := range accepted {
		if commit.Producer != nil {
			s.hold(g, commit.Producer.ID, o)
		} else {
			g.put(o)
		}
	}
	return s.mark(g), nil
}

func (s *shard) accept(commit *Commit) []offset {
	now, expiresAt := s.around.now.UnixMilli(), int64(noTime)
	if commit.Retention != nil {
		expiresAt = now + commit.Retention.Milliseconds()
	}
	accepted := make([]offset, 0, len(commit.Offsets))
	for i := range commit.Offsets {
		given := &commit.Offsets[i]
		var t *metadata.Topic
		if t, given.Err = s.owner.Vet(given); given.Err != nil {
			continue
		}
		o := offset{given.Partition, given.LeaderEpoch, given.Offset, now, share(s, t.Name, t.ID, given.Metadata, expiresAt)}
		if given.Time > 0 {
			o.committedAt = given.Time
		}
		accepted = append(accepted, o)
	}
	return accepted
}

func (s *shard) appendOffsets(g *group, producer *coordinator.Producer, offsets []offset) error {
	for _, o := range offsets {
		// Each record repeats the group's id, so they can be far larger than their request.
		if s.batch.addOffset(g.id, o); len(s.batch.bytes) > conf.MaxCommitBytes {
			s.batch.reset()
			return protocol.MessageTooLarge
		}
	}
	return s.appendBatch(g, producer)
}

// Fetch returns a group's offsets in these partitions or, given nil, in all for which it has
// one. With stable, an offset that an open transaction may change gets an error instead.
func (c *Coordinator) Fetch(ctx context.Context, id string, partitions []protocol.TopicPartition, stable bool) ([]Offset, error) {
	s, err := c.lock(id)
	if err != nil {
		return nil, err
	}
	g := s.groups[id]
	mark := s.mark(g)
	if g == nil {
		g = &group{}
	}
	if partitions == nil {
		partitions = g.partitions(stable)
	}
	fetched, err := s.fetch(g, partitions, stable)
	if s.mu.Unlock(); err != nil {
		return nil, err
	}
	return fetched, mark.awaitAsLoading(ctx)
}

func (s *shard) fetch(g *group, partitions []protocol.TopicPartition, stable bool) ([]Offset, error) {
	fetched := NoOffsets(partitions)
	for i, tp := range partitions {
		switch o, found := g.offsets.get(tp); {
		case stable && len(g.pending[tp]) > 0:
			fetched[i].Err = protocol.UnstableOffsetCommit
		case !found:
		case o.topic.differsFrom(s.owner.metadata.Topic(tp.Topic)):
			// Either the offset or the metadata is out of date, and will soon be put right.
			return nil, protocol.CoordinatorLoadInProgress
		default:
			fetched[i].Offset, fetched[i].LeaderEpoch, fetched[i].Metadata = o.next, o.leaderEpoch, o.metadata
		}
	}
	return fetched, nil
}

// partitions lists, in order, where the group has an offset, or if asked a pending one.
func (g *group) partitions(pendingToo bool) (partitions []protocol.TopicPartition) {
	for o := range g.offsets.all() {
		partitions = append(partitions, o.topicPartition())
	}
	if !pendingToo || len(g.pending) == 0 {
		return partitions
	}
	for tp := range g.pending {
		partitions = append(partitions, tp)
	}
	slices.SortFunc(partitions, protocol.TopicPartition.Compare)
	return slices.Compact(partitions)
}
