package api

import (
	"context"
	"errors"

	"gregor/broker/group"
	"gregor/protocol"
	"gregor/zkclient"
)

// Version 0 of OffsetCommit and OffsetFetch keeps offsets under /consumers, and any broker serves
// it. Unlike Kafka, the broker refuses a group whose name is not one element of a path.

func (s *session) withGroupInZooKeeper(use func(context.Context, *zkclient.Session) error) error {
	err := s.withZooKeeper(zooKeeperPatience, use)
	if errors.Is(err, zkclient.ErrBadName) {
		return protocol.InvalidGroupID
	}
	return err
}

func (s *session) commitToZooKeeper(id string, offsets []group.Offset) error {
	accepted := map[zkclient.TopicPartition]int64{}
	for i := range offsets {
		o := &offsets[i]
		if _, o.Err = s.Groups.Vet(o); o.Err == nil {
			accepted[o.TopicPartition] = o.Offset
		}
	}
	return s.withGroupInZooKeeper(func(ctx context.Context, zk *zkclient.Session) error {
		return zk.SetConsumerOffsets(ctx, id, accepted)
	})
}

func (s *session) fetchFromZooKeeper(id string, partitions []protocol.TopicPartition) ([]group.Offset, error) {
	var known []zkclient.TopicPartition
	for _, tp := range partitions {
		if s.Metadata.Topic(tp.Topic).Partition(tp.Partition) != nil {
			known = append(known, tp)
		}
	}
	var stored zkclient.Batch[zkclient.TopicPartition, int64]
	err := s.withGroupInZooKeeper(func(ctx context.Context, zk *zkclient.Session) (err error) {
		stored, err = zk.ConsumerOffsets(ctx, id, known)
		return err
	})
	offsets := group.NoOffsets(partitions)
	for i, tp := range partitions {
		o := &offsets[i]
		if offset, found := stored.Found[tp]; found {
			o.Offset = offset
		} else if o.Err = stored.Unreadable[tp]; o.Err == nil {
			o.Err = protocol.UnknownTopicOrPartition // this version's way to say that there is none
		}
	}
	return offsets, err
}
