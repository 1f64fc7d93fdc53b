package api

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/replica"
	"gregor/controller/admin"
	"gregor/protocol"
)

// DeleteRecords differs from Kafka's in that the leader's new start offset is on disk before the answer.

func (s *session) deleteRecords(request *kmsg.DeleteRecordsRequest, response *kmsg.DeleteRecordsResponse) {
	type deletion struct {
		partition *replica.Partition
		offset    int64
		answer    *kmsg.DeleteRecordsResponseTopicPartition
	}
	var begun []deletion
	for _, topic := range request.Topics {
		answers := make([]kmsg.DeleteRecordsResponseTopicPartition, len(topic.Partitions))
		refusal := s.checkTopic(topic.Topic)
		if refusal == nil && admin.IsInternal(topic.Topic) {
			refusal = protocol.InvalidTopic
		}
		for i, wanted := range topic.Partitions {
			partition, leader, err := s.leader(protocol.TopicPartition{Topic: topic.Topic, Partition: wanted.Partition}, replica.AnyEpoch)
			offset := wanted.Offset
			if err = cmp.Or(refusal, err); err == nil {
				offset, err = leader.DeleteBefore(offset)
			}
			answers[i] = kmsg.DeleteRecordsResponseTopicPartition{Partition: wanted.Partition, LowWatermark: -1, ErrorCode: int16(protocol.CodeOf(err))}
			if err == nil {
				begun = append(begun, deletion{partition, offset, &answers[i]})
			}
		}
		response.Topics = append(response.Topics, kmsg.DeleteRecordsResponseTopic{Topic: topic.Topic, Partitions: answers})
	}
	if len(begun) == 0 {
		return
	}
	unsaved := s.Replicas.Checkpoint()
	ctx, cancel := context.WithTimeout(s.ctx, millis(request.TimeoutMillis))
	defer cancel()
	for _, d := range begun {
		err := unsaved
		if err == nil {
			d.answer.LowWatermark, err = awaitLowWatermark(ctx, d.partition, d.offset)
		}
		d.answer.ErrorCode = int16(protocol.CodeOf(err))
	}
}

func awaitLowWatermark(ctx context.Context, p *replica.Partition, offset int64) (int64, error) {
	changed := replica.NewWatcher()
	p.Observe(changed, false)
	defer p.Forget(changed)
	for {
		leader, err := p.Leader(replica.AnyEpoch)
		if err != nil {
			return -1, err
		}
		if low := leader.LowWatermark(); low >= offset {
			return low, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return -1, protocol.RequestTimedOut
		}
	}
}
