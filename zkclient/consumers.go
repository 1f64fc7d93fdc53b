package zkclient

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"
)

// ErrGroupActive refuses to delete what a group's consumers are using.
var ErrGroupActive = errors.New("has live consumers")

// How a Consumer's subscription is to be read.
const (
	Static    = "static"
	WhiteList = "white_list"
	BlackList = "black_list"
)

// maxStreams is far above what a consumer has threads for.
const maxStreams = 1 << 16

// Consumer is the registration of a consumer whose group is kept in ZooKeeper.
type Consumer struct {
	ID string `json:"-"`
	// Subscription holds the number of streams for each topic or, unless Pattern
	// is Static, for one regular expression.
	Subscription map[string]int `json:"subscription"`
	Pattern      string         `json:"pattern"`
}

// Stream returns the name under which one of the consumer's streams owns partitions.
func (c Consumer) Stream(index int) string { return c.ID + "-" + strconv.Itoa(index) }

// ConsumerOf returns the id of the consumer that a stream belongs to.
func ConsumerOf(stream string) string { return stream[:max(strings.LastIndexByte(stream, '-'), 0)] }

// Callers check the names first.
func consumerIDsPath(group string) string        { return groupPath(group) + "/ids" }
func consumerPath(group, id string) string       { return consumerIDsPath(group) + "/" + id }
func ownersPath(group string) string             { return groupPath(group) + "/owners" }
func topicOwnersPath(group, topic string) string { return ownersPath(group) + "/" + topic }

func ownerPath(group string, p TopicPartition) string {
	return topicOwnersPath(group, p.Topic) + "/" + decimal(p.Partition)
}

func checkNames(names ...string) error {
	for _, name := range names {
		if err := CheckName(name); err != nil {
			return err
		}
	}
	return nil
}

// ConsumerGroups returns the names of the groups in ZooKeeper, sorted.
func (s *Session) ConsumerGroups(ctx context.Context) ([]string, error) {
	return s.children(ctx, consumersPath)
}

// RegisterConsumer makes a consumer a member of a group for the life of the
// session. If another session has its id, the error is ErrExists.
func (s *Session) RegisterConsumer(ctx context.Context, group string, c Consumer) error {
	if err := checkNames(group, c.ID); err != nil {
		return err
	}
	data := encode(struct {
		Version int `json:"version"`
		Consumer
		Timestamp int64 `json:"timestamp,string"`
	}{1, c, time.Now().UnixMilli()})
	ours, err := s.occupy(ctx, s.get, consumerPath(group, c.ID), data, consumersPath, groupPath(group), consumerIDsPath(group))
	if err == nil && !ours {
		return fmt.Errorf("consumer %q is %w", c.ID, ErrExists)
	}
	return err
}

// occupy creates an ephemeral znode, and its parents, unless it exists. It
// reports whether the znode is this session's.
func (s *Session) occupy(ctx context.Context, get getter, path string, data []byte, parents ...string) (bool, error) {
	for {
		if n, err := get(ctx, path); !isAbsent(err) {
			return err == nil && n.stat.EphemeralOwner == s.id, err
		}
		_, err := s.commit(ctx, ephemeralOp(path, data))
		if err == nil {
			return true, nil
		}
		if isOrphan(err) {
			err = s.createMissing(ctx, parents)
		}
		if err != nil && !isTaken(err) {
			return false, err
		}
	}
}

// ConsumerIDs returns the ids of a group's live consumers, sorted.
func (s *Session) ConsumerIDs(ctx context.Context, group string) ([]string, error) {
	if err := s.beforeGroupRead(ctx, group); err != nil {
		return nil, err
	}
	return s.children(ctx, consumerIDsPath(group))
}

// Consumers returns a group's live consumers by id, and watches for others to come or go.
func (w *Watcher) Consumers(ctx context.Context, group string) (Batch[string, Consumer], error) {
	if err := CheckName(group); err != nil {
		return Batch[string, Consumer]{}, err
	}
	ids, err := w.children(ctx, consumerIDsPath(group))
	if err != nil {
		return Batch[string, Consumer]{}, err
	}
	return readEach(ctx, ids, func(ctx context.Context, id string) (Consumer, error) {
		n, err := w.session.get(ctx, consumerPath(group, id))
		if err != nil {
			return Consumer{}, err
		}
		c := Consumer{ID: id}
		if err := n.decode(&c); err != nil {
			return Consumer{}, err
		}
		if !slices.Contains([]string{Static, WhiteList, BlackList}, c.Pattern) {
			return Consumer{}, n.malformed("the pattern is %.40q", c.Pattern)
		}
		for _, streams := range c.Subscription {
			if streams > maxStreams {
				return Consumer{}, n.malformed("it has %d streams", streams)
			}
		}
		return c, nil
	})
}

// ClaimPartitions makes a stream the owner of those of the partitions that have
// none, for the life of the session, and returns those that the session now
// owns. It watches for the others to be released.
func (w *Watcher) ClaimPartitions(ctx context.Context, group, stream string, partitions []TopicPartition) ([]TopicPartition, error) {
	claims, err := readEach(ctx, partitions, func(ctx context.Context, p TopicPartition) (bool, error) {
		if err := checkNames(group, p.Topic); err != nil {
			return false, err
		}
		return w.session.occupy(ctx, w.getIfPresent, ownerPath(group, p), []byte(stream),
			consumersPath, groupPath(group), ownersPath(group), topicOwnersPath(group, p.Topic))
	})
	for _, unreadable := range claims.Unreadable {
		return nil, unreadable
	}
	return slices.DeleteFunc(slices.Clone(partitions), func(p TopicPartition) bool { return !claims.Found[p] }), err
}

// ReleasePartitions gives up those of the partitions that the session owns, on
// behalf of its registered consumer.
func (s *Session) ReleasePartitions(ctx context.Context, group, consumerID string, partitions []TopicPartition) error {
	if err := checkNames(group, consumerID); err != nil {
		return err
	}
	for chunk := range slices.Chunk(partitions, offsetsPerWrite) {
		for {
			registration, err := s.get(ctx, consumerPath(group, consumerID))
			if err != nil {
				return err
			}
			owners, err := s.readOwners(ctx, group, chunk)
			if err != nil {
				return err
			}
			// Every claim has the same version, so a write that is sent twice could delete
			// the next owner's. Moving the registration's version makes it conflict instead.
			ops := []op{setOp(registration.path, registration.data, registration.stat.Version)}
			for _, owner := range owners {
				if owner.stat.EphemeralOwner == s.id {
					ops = append(ops, deleteOp(owner.path, anyVersion))
				}
			}
			if _, err = s.commit(ctx, ops...); err == nil {
				break
			} else if !isConflict(err) {
				return err
			}
		}
	}
	return nil
}

func (s *Session) readOwners(ctx context.Context, group string, partitions []TopicPartition) (map[TopicPartition]node, error) {
	owners, err := readEach(ctx, partitions, func(ctx context.Context, p TopicPartition) (node, error) {
		if CheckName(p.Topic) != nil {
			return node{}, ErrNotFound
		}
		return s.get(ctx, ownerPath(group, p))
	})
	return owners.Found, err
}

// PartitionOwners returns the stream that owns each of the partitions that has an owner.
func (s *Session) PartitionOwners(ctx context.Context, group string, partitions []TopicPartition) (map[TopicPartition]string, error) {
	if err := CheckName(group); err != nil {
		return nil, err
	}
	nodes, err := s.readOwners(ctx, group, partitions)
	owners := make(map[TopicPartition]string, len(nodes))
	for p, n := range nodes {
		owners[p] = string(n.data)
	}
	return owners, err
}

// ConsumedTopics returns, sorted, the topics in which a group has owned partitions or has offsets.
func (s *Session) ConsumedTopics(ctx context.Context, group string) ([]string, error) {
	if err := s.beforeGroupRead(ctx, group); err != nil {
		return nil, err
	}
	owned, err := s.children(ctx, ownersPath(group))
	if err != nil {
		return nil, err
	}
	committed, err := s.children(ctx, offsetsPath(group))
	return slices.Compact(slices.Sorted(slices.Values(append(owned, committed...)))), err
}

// DeleteConsumerGroup deletes all that ZooKeeper holds of a group. It fails with
// ErrNotFound or ErrGroupActive.
func (s *Session) DeleteConsumerGroup(ctx context.Context, group string) error {
	return s.deleteFromGroup(ctx, group, groupPath(group))
}

// DeleteConsumedTopic is DeleteConsumerGroup for what a group holds of one topic.
func (s *Session) DeleteConsumedTopic(ctx context.Context, group, topic string) error {
	if err := CheckName(topic); err != nil {
		return err
	}
	return s.deleteFromGroup(ctx, group, topicOffsetsPath(group, topic), topicOwnersPath(group, topic))
}

func (s *Session) deleteFromGroup(ctx context.Context, group string, roots ...string) error {
	for first := true; ; first = false {
		// The tree is read first, so that no live consumer's znode can be in it.
		if err := s.beforeGroupRead(ctx, group); err != nil {
			return err
		}
		paths, err := s.leavesFirst(ctx, roots)
		if err != nil {
			return err
		}
		switch ids, err := s.ConsumerIDs(ctx, group); {
		case err != nil:
			return err
		case len(ids) > 0:
			return fmt.Errorf("group %q %w", group, ErrGroupActive)
		case len(paths) == 0 && first:
			return fmt.Errorf("group %q: %w", group, ErrNotFound)
		}
		if err := s.deleteAll(ctx, paths); !isAny(err, zk.ErrNoNode, zk.ErrNotEmpty) {
			return err
		}
	}
}

// leavesFirst returns those of roots that exist and all below them, children before parents.
func (s *Session) leavesFirst(ctx context.Context, roots []string) ([]string, error) {
	present, err := readEach(ctx, roots, s.get)
	if err != nil {
		return nil, err
	}
	var below, paths []string
	for _, root := range roots {
		if present.Unreadable[root] != nil {
			return nil, present.Unreadable[root]
		}
		n, found := present.Found[root]
		if !found {
			continue
		}
		paths = append(paths, root)
		if n.stat.NumChildren > 0 {
			names, err := s.children(ctx, root)
			if err != nil {
				return nil, err
			}
			for _, name := range names {
				below = append(below, root+"/"+name)
			}
		}
	}
	if len(below) > 0 {
		below, err = s.leavesFirst(ctx, below)
	}
	return append(below, paths...), err
}

func (s *Session) deleteAll(ctx context.Context, paths []string) error {
	for chunk := range slices.Chunk(paths, offsetsPerWrite) {
		ops := make([]op, len(chunk))
		for i, path := range chunk {
			ops[i] = deleteOp(path, anyVersion)
		}
		if _, err := s.commit(ctx, ops...); err != nil {
			return err
		}
	}
	return nil
}
