package mirror

import (
	"context"
	"errors"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
)

const (
	// unstarted is the offset of a partition that is to be copied from its beginning, wherever that is.
	unstarted = -1

	// topicIDPrefix starts the metadata of a commit.
	topicIDPrefix = "topic.id="
)

// mark is the offset of the first record that the target may lack, and the topic in which it counts.
type mark struct {
	offset  int64
	topicID string
}

type marks map[protocol.TopicPartition]mark

// ledger keeps marks as the group's offsets on the source, for one generation of the group.
type ledger struct {
	*mirror
	memberID   string
	generation int32
}

func (l *ledger) load(ctx context.Context) (marks, error) {
	offsets, err := kadm.NewClient(l.source.Client).FetchOffsets(ctx, l.group)
	if err != nil {
		return nil, err
	}
	saved := marks{}
	offsets.Each(func(o kadm.OffsetResponse) {
		id, ours := strings.CutPrefix(o.Metadata, topicIDPrefix)
		if !ours {
			id = ""
		}
		if o.At >= 0 {
			saved[protocol.TopicPartition{Topic: o.Topic, Partition: o.Partition}] = mark{o.At, id}
		}
	})
	return saved, offsets.Error()
}

func (l *ledger) save(ctx context.Context, progress marks) error {
	if len(progress) == 0 {
		return nil
	}
	byTopic := map[string][]kmsg.OffsetCommitRequestTopicPartition{}
	for partition, at := range progress {
		commit := kmsg.NewOffsetCommitRequestTopicPartition()
		commit.Partition, commit.Offset, commit.Metadata = partition.Partition, at.offset, new("")
		if at.topicID != "" {
			commit.Metadata = new(topicIDPrefix + at.topicID)
		}
		byTopic[partition.Topic] = append(byTopic[partition.Topic], commit)
	}
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group, request.MemberID, request.Generation, request.InstanceID = l.group, l.memberID, l.generation, l.instanceID
	for topic, partitions := range byTopic {
		request.Topics = append(request.Topics, kmsg.OffsetCommitRequestTopic{Topic: topic, Partitions: partitions})
	}
	response, err := request.RequestWith(ctx, l.source)
	if err != nil {
		return err
	}
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			// A topic that has been deleted has no progress to keep.
			if err := kerr.ErrorForCode(partition.ErrorCode); err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
				return err
			}
		}
	}
	return nil
}

// isRebalance reports whether the group has moved on to another generation.
func isRebalance(err error) bool {
	return errors.Is(err, kerr.RebalanceInProgress) || errors.Is(err, kerr.IllegalGeneration) || errors.Is(err, kerr.UnknownMemberID)
}
