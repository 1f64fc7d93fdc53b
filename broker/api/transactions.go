package api

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/coordinator"
	"gregor/broker/txn"
	"gregor/controller/admin"
	"gregor/protocol"
)

// Where Kafka answers CONCURRENT_TRANSACTIONS, these first wait a moment for the previous transaction's markers.

// transactionCode returns err's code for a client that may be older than PRODUCER_FENCED.
func transactionCode(err error, knowsFenced bool) int16 {
	switch {
	case errors.Is(err, protocol.ProducerFenced) && !knowsFenced:
		err = protocol.InvalidProducerEpoch
	case errors.Is(err, protocol.RecordListTooLarge):
		err = protocol.MessageTooLarge
	}
	return int16(protocol.CodeOf(err))
}

func (s *session) initProducerID(request *kmsg.InitProducerIDRequest, response *kmsg.InitProducerIDResponse) {
	caller, given := txn.Producer{ID: request.ProducerID, Epoch: request.ProducerEpoch}, txn.NoProducer
	var err error
	switch {
	case (caller.ID == txn.NoProducer.ID) != (caller.Epoch == txn.NoProducer.Epoch):
		err = protocol.InvalidRequest
	case request.TransactionalID != nil:
		given, err = s.Transactions.Initialize(s.ctx, *request.TransactionalID, caller, request.TransactionTimeoutMillis)
	default:
		if given.ID, err = s.Transactions.NewProducerID(s.ctx); err == nil {
			given.Epoch = 0
		}
	}
	response.ErrorCode, response.ProducerID, response.ProducerEpoch = transactionCode(err, request.Version >= 4), given.ID, given.Epoch
}

func (s *session) addPartitionsToTxn(request *kmsg.AddPartitionsToTxnRequest, response *kmsg.AddPartitionsToTxnResponse) {
	if request.Version == protocol.CheckTransactionVersion {
		for _, asked := range request.Transactions {
			response.Transactions = append(response.Transactions, s.vouch(asked))
		}
		return
	}
	var partitions []protocol.TopicPartition
	var err error
	unknown := map[protocol.TopicPartition]bool{}
	for _, topic := range request.Topics {
		known := s.Metadata.Topic(topic.Topic)
		for _, partition := range topic.Partitions {
			tp := protocol.TopicPartition{Topic: topic.Topic, Partition: partition}
			if partitions = append(partitions, tp); known.Partition(partition) == nil {
				unknown[tp], err = true, protocol.OperationNotAttempted
			}
		}
	}
	if err == nil {
		err = s.Transactions.Add(s.ctx, request.TransactionalID, txn.Producer{ID: request.ProducerID, Epoch: request.ProducerEpoch}, partitions)
	}
	for _, topic := range request.Topics {
		answers := kmsg.AddPartitionsToTxnResponseTopic{Topic: topic.Topic}
		for _, partition := range topic.Partitions {
			code := transactionCode(err, request.Version >= 2)
			if unknown[protocol.TopicPartition{Topic: topic.Topic, Partition: partition}] {
				code = int16(protocol.UnknownTopicOrPartition)
			}
			answers.Partitions = append(answers.Partitions, kmsg.AddPartitionsToTxnResponseTopicPartition{Partition: partition, ErrorCode: code})
		}
		response.Topics = append(response.Topics, answers)
	}
}

// vouch answers a partition's leader, which only asks and never adds.
func (s *session) vouch(asked kmsg.AddPartitionsToTxnRequestTransaction) kmsg.AddPartitionsToTxnResponseTransaction {
	var partitions []protocol.TopicPartition
	for _, topic := range asked.Topics {
		for _, partition := range topic.Partitions {
			partitions = append(partitions, protocol.TopicPartition{Topic: topic.Topic, Partition: partition})
		}
	}
	verdict := s.Transactions.Vouch(s.ctx, asked.TransactionalID, txn.Producer{ID: asked.ProducerID, Epoch: asked.ProducerEpoch}, partitions)
	answer := kmsg.AddPartitionsToTxnResponseTransaction{TransactionalID: asked.TransactionalID}
	protocol.SetCoordinatorEpoch(&answer, verdict.CoordinatorEpoch)
	for _, topic := range asked.Topics {
		answers := kmsg.AddPartitionsToTxnResponseTransactionTopic{Topic: topic.Topic}
		for _, partition := range topic.Partitions {
			code := protocol.CodeOf(verdict.Refusals[0])
			if verdict.Refusals = verdict.Refusals[1:]; !asked.VerifyOnly {
				code = protocol.InvalidRequest
			}
			answers.Partitions = append(answers.Partitions, kmsg.AddPartitionsToTxnResponseTransactionTopicPartition{Partition: partition, ErrorCode: int16(code)})
		}
		answer.Topics = append(answer.Topics, answers)
	}
	return answer
}

func (s *session) addOffsetsToTxn(request *kmsg.AddOffsetsToTxnRequest, response *kmsg.AddOffsetsToTxnResponse) {
	topic, err := s.coordinatorTopic(admin.OffsetsTopic)
	if err == nil {
		tp := protocol.TopicPartition{Topic: topic.Name, Partition: coordinator.PartitionOf(request.Group, len(topic.Partitions))}
		err = s.Transactions.Add(s.ctx, request.TransactionalID, txn.Producer{ID: request.ProducerID, Epoch: request.ProducerEpoch}, []protocol.TopicPartition{tp})
	}
	response.ErrorCode = transactionCode(err, request.Version >= 2)
}

func (s *session) endTxn(request *kmsg.EndTxnRequest, response *kmsg.EndTxnResponse) {
	err := s.Transactions.End(s.ctx, request.TransactionalID, txn.Producer{ID: request.ProducerID, Epoch: request.ProducerEpoch}, request.Commit)
	response.ErrorCode = transactionCode(err, request.Version >= 2)
}

func (s *session) writeTxnMarkers(request *kmsg.WriteTxnMarkersRequest, response *kmsg.WriteTxnMarkersResponse) {
	for _, wanted := range request.Markers {
		outcomes := s.Transactions.WriteMarkers(s.ctx, &wanted)
		written := kmsg.WriteTxnMarkersResponseMarker{ProducerID: wanted.ProducerID}
		for _, topic := range wanted.Topics {
			answers := kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: topic.Topic}
			for _, partition := range topic.Partitions {
				code := protocol.CodeOf(outcomes[protocol.TopicPartition{Topic: topic.Topic, Partition: partition}])
				answers.Partitions = append(answers.Partitions, kmsg.WriteTxnMarkersResponseMarkerTopicPartition{Partition: partition, ErrorCode: int16(code)})
			}
			written.Topics = append(written.Topics, answers)
		}
		response.Markers = append(response.Markers, written)
	}
}
