package api

import (
	"cmp"
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/coordinator"
	"gregor/broker/group"
	"gregor/protocol"
)

func (s *session) txnOffsetCommit(request *kmsg.TxnOffsetCommitRequest, response *kmsg.TxnOffsetCommitResponse) {
	var offsets []group.Offset
	for _, topic := range request.Topics {
		for _, p := range topic.Partitions {
			offsets = append(offsets, group.Offset{
				TopicPartition: protocol.TopicPartition{Topic: topic.Topic, Partition: p.Partition},
				Offset:         p.Offset, LeaderEpoch: p.LeaderEpoch, Metadata: orEmpty(p.Metadata),
			})
		}
	}
	err := s.commitInTransaction(request, offsets)
	if errors.Is(err, protocol.CoordinatorLoadInProgress) && request.Version < 2 {
		err = protocol.CoordinatorNotAvailable // the clients of those versions take the other for fatal
	}
	for name, offsets := range topicRuns(offsets) {
		topic := kmsg.TxnOffsetCommitResponseTopic{Topic: name}
		for _, o := range offsets {
			topic.Partitions = append(topic.Partitions, kmsg.TxnOffsetCommitResponseTopicPartition{Partition: o.Partition, ErrorCode: transactionCode(cmp.Or(o.Err, err), false)})
		}
		response.Topics = append(response.Topics, topic)
	}
}

func (s *session) commitInTransaction(request *kmsg.TxnOffsetCommitRequest, offsets []group.Offset) error {
	if err := s.checkTransactionalID(request.TransactionalID); err != nil {
		return err
	}
	if err := s.checkCommit(request.Group, offsets); err != nil {
		return err
	}
	if request.Group == "" {
		return protocol.InvalidGroupID
	}
	tp, err := s.Groups.Partition(request.Group)
	if err != nil {
		return err
	}
	producer := coordinator.Producer{ID: request.ProducerID, Epoch: request.ProducerEpoch}
	if producer.ID < 0 || producer.Epoch < 0 {
		return protocol.InvalidProducerIDMapping
	}
	if producer.Check, err = s.checkTransaction(request.TransactionalID, producer.ID, producer.Epoch, tp); err != nil {
		return err
	}
	mark, err := s.Groups.Commit(request.Group, group.Commit{
		Claim: claim(request.Generation, request.MemberID, request.InstanceID), Offsets: offsets, Producer: &producer,
	})
	return cmp.Or(err, mark.Await(s.ctx))
}
