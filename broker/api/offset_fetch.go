package api

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/group"
	"gregor/protocol"
)

// OffsetFetch differs from Kafka's in that it waits for the group's last write to be
// committed, and that a stable fetch of all topics also names partitions whose only offset is pending.

func (s *session) offsetFetch(request *kmsg.OffsetFetchRequest, response *kmsg.OffsetFetchResponse) {
	partitions := fetchedPartitions(request)
	offsets, err := s.fetchOffsets(request, partitions)
	// Before version 2 only a partition can have an error.
	if response.ErrorCode = errorCode(err); err != nil && request.Version >= 2 {
		return
	} else if err != nil {
		offsets = group.NoOffsets(partitions)
	}
	for name, offsets := range topicRuns(offsets) {
		topic := kmsg.OffsetFetchResponseTopic{Topic: name, Partitions: make([]kmsg.OffsetFetchResponseTopicPartition, len(offsets))}
		for i := range offsets {
			o := &offsets[i]
			topic.Partitions[i] = kmsg.OffsetFetchResponseTopicPartition{
				Partition: o.Partition, Offset: o.Offset, LeaderEpoch: o.LeaderEpoch, Metadata: &o.Metadata, ErrorCode: errorCode(cmp.Or(err, o.Err)),
			}
		}
		response.Topics = append(response.Topics, topic)
	}
}

func (s *session) fetchOffsets(request *kmsg.OffsetFetchRequest, partitions []protocol.TopicPartition) (offsets []group.Offset, err error) {
	switch err = s.checkGroup(request.Group); {
	case err != nil:
	case request.Version == 0:
		offsets, err = s.fetchFromZooKeeper(request.Group, partitions)
	default:
		offsets, err = s.Groups.Fetch(s.ctx, request.Group, partitions, request.RequireStable)
	}
	if partitions == nil {
		return slices.DeleteFunc(offsets, func(o group.Offset) bool { return !s.shows(kmsg.ACLResourceTypeTopic, o.Topic) }), err
	}
	for i, o := range offsets {
		if denial := s.checkTopic(o.Topic); denial != nil {
			offsets[i] = group.NoOffsets([]protocol.TopicPartition{o.TopicPartition})[0]
			offsets[i].Err = denial
		}
	}
	return offsets, err
}

// fetchedPartitions returns nil for all. It names each once, or a small request could have a vast answer.
func fetchedPartitions(request *kmsg.OffsetFetchRequest) []protocol.TopicPartition {
	if request.Topics == nil && request.Version >= 2 {
		return nil
	}
	partitions := []protocol.TopicPartition{}
	seen := map[protocol.TopicPartition]bool{}
	for _, topic := range request.Topics {
		for _, partition := range topic.Partitions {
			if tp := (protocol.TopicPartition{Topic: topic.Topic, Partition: partition}); !seen[tp] {
				partitions, seen[tp] = append(partitions, tp), true
			}
		}
	}
	return partitions
}
