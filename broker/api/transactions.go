package api

import (
	"cmp"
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
	if request.TransactionalID != nil {
		err = s.checkTransactionalID(*request.TransactionalID)
	} else {
		err = s.checkIdempotence()
	}
	switch {
	case err != nil:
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
	refusals := map[protocol.TopicPartition]error{}
	err := s.checkTransactionalID(request.TransactionalID)
	for _, topic := range request.Topics {
		if err != nil {
			break
		}
		known, denial := s.Metadata.Topic(topic.Topic), s.checkTopic(topic.Topic)
		for _, partition := range topic.Partitions {
			tp := protocol.TopicPartition{Topic: topic.Topic, Partition: partition}
			if partitions = append(partitions, tp); denial != nil || known.Partition(partition) == nil {
				refusals[tp] = cmp.Or[error](denial, protocol.UnknownTopicOrPartition)
			}
		}
	}
	if len(refusals) > 0 {
		err = protocol.OperationNotAttempted
	}
	if err == nil {
		err = s.Transactions.Add(s.ctx, request.TransactionalID, txn.Producer{ID: request.ProducerID, Epoch: request.ProducerEpoch}, partitions)
	}
	for _, topic := range request.Topics {
		answers := kmsg.AddPartitionsToTxnResponseTopic{Topic: topic.Topic}
		for _, partition := range topic.Partitions {
			code := transactionCode(cmp.Or(refusals[protocol.TopicPartition{Topic: topic.Topic, Partition: partition}], err), request.Version >= 2)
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
	if err := cmp.Or(s.checkTransactionalID(request.TransactionalID), s.checkGroup(request.Group)); err != nil {
		response.ErrorCode = errorCode(err)
		return
	}
	topic, err := s.coordinatorTopic(admin.OffsetsTopic)
	if err == nil {
		tp := protocol.TopicPartition{Topic: topic.Name, Partition: coordinator.PartitionOf(request.Group, len(topic.Partitions))}
		err = s.Transactions.Add(s.ctx, request.TransactionalID, txn.Producer{ID: request.ProducerID, Epoch: request.ProducerEpoch}, []protocol.TopicPartition{tp})
	}
	response.ErrorCode = transactionCode(err, request.Version >= 2)
}

func (s *session) endTxn(request *kmsg.EndTxnRequest, response *kmsg.EndTxnResponse) {
	err := s.checkTransactionalID(request.TransactionalID)
	if err == nil {
		err = s.Transactions.End(s.ctx, request.TransactionalID, txn.Producer{ID: request.ProducerID, Epoch: request.ProducerEpoch}, request.Commit)
	}
	response.ErrorCode = transactionCode(err, request.Version >= 2)
}

func (s *session) writeTxnMarkers(request *kmsg.WriteTxnMarkersRequest, response *kmsg.WriteTxnMarkersResponse) {
	for _, wanted := range request.Markers {
		outcomes := s.Transactions.WriteMarkers(s.ctx, &wanted)
		response.Markers = append(response.Markers, markerAnswer(&wanted, func(tp protocol.TopicPartition) error { return outcomes[tp] }))
	}
}

func markerAnswer(wanted *kmsg.WriteTxnMarkersRequestMarker, outcome func(protocol.TopicPartition) error) kmsg.WriteTxnMarkersResponseMarker {
	written := kmsg.WriteTxnMarkersResponseMarker{ProducerID: wanted.ProducerID}
	for _, topic := range wanted.Topics {
		answers := kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: topic.Topic}
		for _, partition := range topic.Partitions {
			code := protocol.CodeOf(outcome(protocol.TopicPartition{Topic: topic.Topic, Partition: partition}))
			answers.Partitions = append(answers.Partitions, kmsg.WriteTxnMarkersResponseMarkerTopicPartition{Partition: partition, ErrorCode: int16(code)})
		}
		written.Topics = append(written.Topics, answers)
	}
	return written
}
