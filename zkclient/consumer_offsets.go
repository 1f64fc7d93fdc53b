package zkclient

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const (
	consumersPath = "/consumers"

	// maxNameBytes and offsetsPerWrite together keep a write under maxWriteBytes.
	maxNameBytes    = 1024
	offsetsPerWrite = 100
)

// ErrBadName refuses a name that cannot be one element of a path.
var ErrBadName = errors.New("cannot be the name of a znode")

// CheckName fails with ErrBadName for the name of a group or topic that would
// escape its place in the tree, or that ZooKeeper would refuse.
func CheckName(name string) error {
	// ZooKeeper counts in UTF-16 and refuses surrogates. Invalid UTF-8 reads as U+FFFD.
	illegal := func(r rune) bool {
		return r == '/' || unicode.IsControl(r) || 0xd800 <= r && r <= 0xf8ff || r >= 0xfff0
	}
	if name == "" || name == "." || name == ".." || len(name) > maxNameBytes || strings.ContainsFunc(name, illegal) {
		return fmt.Errorf("%.100q %w", name, ErrBadName)
	}
	return nil
}

// Callers check the names first.
func groupPath(group string) string   { return consumersPath + "/" + group }
func offsetsPath(group string) string { return groupPath(group) + "/offsets" }

func topicOffsetsPath(group, topic string) string { return offsetsPath(group) + "/" + topic }

func offsetPath(group string, p TopicPartition) string {
	return topicOffsetsPath(group, p.Topic) + "/" + decimal(p.Partition)
}

// ConsumerOffsets returns the offsets that a group keeps in ZooKeeper for these
// partitions. It sees every write that came before.
func (s *Session) ConsumerOffsets(ctx context.Context, group string, partitions []TopicPartition) (Batch[TopicPartition, int64], error) {
	if err := s.beforeGroupRead(ctx, group); err != nil {
		return Batch[TopicPartition, int64]{}, err
	}
	return s.readOffsets(ctx, group, partitions)
}

// AllConsumerOffsets is ConsumerOffsets for every partition that has an offset.
func (s *Session) AllConsumerOffsets(ctx context.Context, group string) (Batch[TopicPartition, int64], error) {
	if err := s.beforeGroupRead(ctx, group); err != nil {
		return Batch[TopicPartition, int64]{}, err
	}
	topics, err := s.children(ctx, offsetsPath(group))
	if err != nil {
		return Batch[TopicPartition, int64]{}, err
	}
	var partitions []TopicPartition
	for _, topic := range topics {
		names, err := s.children(ctx, topicOffsetsPath(group, topic))
		if err != nil {
			return Batch[TopicPartition, int64]{}, err
		}
		for _, name := range names {
			if number, err := strconv.ParseInt(name, 10, 32); err == nil {
				partitions = append(partitions, TopicPartition{topic, int32(number)})
			}
		}
	}
	return s.readOffsets(ctx, group, partitions)
}

func (s *Session) beforeGroupRead(ctx context.Context, group string) error {
	if err := CheckName(group); err != nil {
		return err
	}
	return s.catchUp(ctx)
}

func (s *Session) readOffsets(ctx context.Context, group string, partitions []TopicPartition) (Batch[TopicPartition, int64], error) {
	return readEach(ctx, partitions, func(ctx context.Context, p TopicPartition) (int64, error) {
		if CheckName(p.Topic) != nil {
			return 0, ErrNotFound
		}
		n, err := s.get(ctx, offsetPath(group, p))
		if err != nil {
			return 0, err
		}
		offset, err := strconv.ParseInt(strings.TrimSpace(string(n.data)), 10, 64)
		if err != nil {
			return 0, n.malformed("%.40q is not an offset", n.data)
		}
		return offset, nil
	})
}

// SetConsumerOffsets stores a group's offsets in ZooKeeper. With ErrBadName it has
// written none of them; after another error, possibly some.
func (s *Session) SetConsumerOffsets(ctx context.Context, group string, offsets map[TopicPartition]int64) error {
	if err := CheckName(group); err != nil {
		return err
	}
	for p := range offsets {
		if err := CheckName(p.Topic); err != nil {
			return err
		}
	}
	for partitions := range slices.Chunk(slices.Collect(maps.Keys(offsets)), offsetsPerWrite) {
		var ops []op
		paths := []string{consumersPath, groupPath(group), offsetsPath(group)}
		for _, p := range partitions {
			if parent := topicOffsetsPath(group, p.Topic); !slices.Contains(paths, parent) {
				paths = append(paths, parent)
			}
			ops = append(ops, setOp(offsetPath(group, p), strconv.AppendInt(nil, offsets[p], 10), anyVersion))
		}
		if err := s.setOrCreate(ctx, paths, ops); err != nil {
			return err
		}
	}
	return nil
}

// setOrCreate applies unconditional sets, creating their znodes and the given parents where they are missing.
func (s *Session) setOrCreate(ctx context.Context, parents []string, sets []op) error {
	for {
		if _, err := s.commit(ctx, sets...); !isConflict(err) {
			return err
		}
		if err := s.createMissing(ctx, parents); err != nil {
			return err
		}
		paths := make([]string, len(sets))
		for i, set := range sets {
			paths[i] = set.path
		}
		present, err := readEach(ctx, paths, s.get)
		if err != nil {
			return err
		}
		// Each is created with its data, so that no reader finds it empty.
		ops := slices.Clone(sets)
		for i, set := range ops {
			if _, found := present.Found[set.path]; !found {
				ops[i] = createOp(set.path, set.data)
			}
		}
		if _, err := s.commit(ctx, ops...); !isConflict(err) && !isOrphan(err) {
			return err
		}
	}
}
