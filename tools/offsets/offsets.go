// Package offsets finds the partitions of topics, and where their logs begin and end.
package offsets

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/controller/admin"
	"gregor/protocol"
	"gregor/tools/client"
)

// Kafka's times for the two ends of a log.
const (
	Latest   = -1
	Earliest = -2
)

// A partition without a leader is asked about for as long as an election may
// take, not for the client's whole timeout: it must not hold up the others.
const (
	electionTime = 2 * time.Second
	retryAfter   = 25 * time.Millisecond
)

// Layout holds the partitions of existing topics.
type Layout map[protocol.TopicPartition]kmsg.MetadataResponseTopicPartition

// Look returns the layout of those of the named topics that exist, or for nil of all.
func Look(ctx context.Context, c *client.Client, names []string) (Layout, error) {
	for _, name := range names {
		if err := admin.CheckTopicName(name); err != nil {
			return nil, errors.New(*protocol.MessageOf(err))
		}
	}
	topics, err := c.Topics(ctx, names, false)
	if err != nil {
		return nil, err
	}
	layout := Layout{}
	for _, topic := range topics {
		if err := kerr.ErrorForCode(topic.ErrorCode); err != nil && !kerr.IsRetriable(err) {
			return nil, fmt.Errorf("topic %q: %w", *topic.Topic, client.Explain(err))
		}
		for _, partition := range topic.Partitions {
			layout[protocol.TopicPartition{Topic: *topic.Topic, Partition: partition.Partition}] = partition
		}
	}
	return layout, nil
}

// Partitions returns the partitions, sorted.
func (l Layout) Partitions() []protocol.TopicPartition {
	return slices.SortedFunc(maps.Keys(l), protocol.TopicPartition.Compare)
}

// Require fails, with the cause, unless the partition exists.
func (l Layout) Require(p protocol.TopicPartition) error {
	if _, found := l[p]; found {
		return nil
	}
	if _, found := l[protocol.TopicPartition{Topic: p.Topic}]; found {
		return fmt.Errorf("topic %q has no partition %d; see kafka-topics.sh --describe", p.Topic, p.Partition)
	}
	return fmt.Errorf("topic %q does not exist; see kafka-topics.sh --list", p.Topic)
}

// ByTopic sorts partitions under their topics, as requests have them.
func ByTopic(partitions []protocol.TopicPartition) map[string][]int32 {
	topics := map[string][]int32{}
	for _, p := range partitions {
		topics[p.Topic] = append(topics[p.Topic], p.Partition)
	}
	return topics
}

// Flatten undoes ByTopic.
func Flatten(topics map[string][]int32) []protocol.TopicPartition {
	var partitions []protocol.TopicPartition
	for topic, ids := range topics {
		for _, id := range ids {
			partitions = append(partitions, protocol.TopicPartition{Topic: topic, Partition: id})
		}
	}
	slices.SortFunc(partitions, protocol.TopicPartition.Compare)
	return partitions
}

// Topics returns the topics of some partitions. It is never nil, which would mean all.
func Topics(partitions []protocol.TopicPartition) []string {
	return slices.AppendSeq([]string{}, maps.Keys(ByTopic(partitions)))
}

// Query says which offset of a log is wanted.
type Query struct {
	// Time is Earliest, Latest, or the milliseconds since the epoch at or after which
	// the first record is wanted. Where there is none, the offset is -1.
	Time          int64
	ReadCommitted bool
}

// List returns the offsets of partitions, leaving out those that do not exist.
// With an error, it still returns the offsets that it found.
func List(ctx context.Context, c *client.Client, partitions []protocol.TopicPartition, q Query) (map[protocol.TopicPartition]int64, error) {
	found := map[protocol.TopicPartition]int64{}
	for deadline := time.Now().Add(electionTime); len(partitions) > 0; {
		layout, err := Look(ctx, c, Topics(partitions))
		if err != nil {
			return found, err
		}
		failures := q.ask(ctx, c, layout, partitions, found)
		if partitions = slices.SortedFunc(maps.Keys(failures), protocol.TopicPartition.Compare); len(partitions) == 0 {
			break
		}
		cause := failures[partitions[0]]
		if ctx.Err() != nil || time.Now().After(deadline) || !kerr.IsRetriable(cause) && !client.IsNetworkError(cause) {
			return found, fmt.Errorf("cannot find the offsets of %s: %w", partitions[0], client.Explain(cause))
		}
		time.Sleep(retryAfter)
	}
	return found, nil
}

// ask asks each leader once, adds the answers to found, and returns why the others are missing.
func (q Query) ask(ctx context.Context, c *client.Client, layout Layout, partitions []protocol.TopicPartition,
	found map[protocol.TopicPartition]int64,
) map[protocol.TopicPartition]error {
	failures := map[protocol.TopicPartition]error{}
	led := map[int32][]protocol.TopicPartition{}
	for _, p := range partitions {
		if partition, exists := layout[p]; exists {
			failures[p] = kerr.LeaderNotAvailable
			if partition.Leader >= 0 {
				led[partition.Leader] = append(led[partition.Leader], p)
			}
		}
	}
	for leader, partitions := range led {
		response, err := q.Request(partitions).RequestWith(ctx, c.Broker(int(leader)))
		if err != nil {
			for _, p := range partitions {
				failures[p] = err
			}
			continue
		}
		for _, topic := range response.Topics {
			for _, partition := range topic.Partitions {
				p := protocol.TopicPartition{Topic: topic.Topic, Partition: partition.Partition}
				if failures[p] = kerr.ErrorForCode(partition.ErrorCode); failures[p] == nil {
					found[p] = partition.Offset
					delete(failures, p)
				}
			}
		}
	}
	return failures
}

// Request returns the request that puts the query to these partitions.
func (q Query) Request(partitions []protocol.TopicPartition) *kmsg.ListOffsetsRequest {
	request := kmsg.NewPtrListOffsetsRequest()
	if q.ReadCommitted {
		request.IsolationLevel = 1
	}
	for name, ids := range ByTopic(partitions) {
		topic := kmsg.NewListOffsetsRequestTopic()
		topic.Topic = name
		for _, id := range ids {
			partition := kmsg.NewListOffsetsRequestTopicPartition()
			partition.Partition, partition.Timestamp = id, q.Time
			topic.Partitions = append(topic.Partitions, partition)
		}
		request.Topics = append(request.Topics, topic)
	}
	return request
}
