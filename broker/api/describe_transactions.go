package api

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/replica"
	"gregor/controller/admin"
	"gregor/protocol"
	"gregor/storage"
)

func (s *session) describeProducers(request *kmsg.DescribeProducersRequest, response *kmsg.DescribeProducersResponse) {
	for _, topic := range request.Topics {
		answers := kmsg.DescribeProducersResponseTopic{Topic: topic.Topic}
		for _, partition := range slices.Compact(slices.Sorted(slices.Values(topic.Partitions))) {
			log, err := s.replicaLog(protocol.TopicPartition{Topic: topic.Topic, Partition: partition})
			answer := kmsg.DescribeProducersResponseTopicPartition{Partition: partition, ErrorCode: int16(protocol.CodeOf(err))}
			if err == nil {
				for _, p := range log.Producers() {
					answer.ActiveProducers = append(answer.ActiveProducers, kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
						ProducerID: p.ID, ProducerEpoch: int32(p.Epoch), LastSequence: p.LastSequence, LastTimestamp: p.LastSeenMs,
						CoordinatorEpoch: p.CoordinatorEpoch, CurrentTxnStartOffset: p.TransactionStart,
					})
				}
			}
			answers.Partitions = append(answers.Partitions, answer)
		}
		response.Topics = append(response.Topics, answers)
	}
}

// replicaLog returns a follower's log too, since a transaction can hang in one replica alone.
func (s *session) replicaLog(tp protocol.TopicPartition) (*storage.Log, error) {
	if err := cmp.Or(s.checkTopic(tp.Topic), admin.CheckTopicName(tp.Topic)); err != nil {
		return nil, err
	}
	p, hosted, err := s.leader(tp, replica.AnyEpoch)
	if p == nil || hosted.Log() == nil {
		return nil, err
	}
	return hosted.Log(), nil
}

func (s *session) describeTransactions(request *kmsg.DescribeTransactionsRequest, response *kmsg.DescribeTransactionsResponse) {
	ids, _ := distinct(request.TransactionalIDs, func(id string) string { return id })
	for _, id := range ids {
		if err := s.checkTransactionalID(id); err != nil {
			response.TransactionStates = append(response.TransactionStates, kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: id, ErrorCode: errorCode(err)})
			continue
		}
		t, err := s.Transactions.Describe(s.ctx, id)
		answer := kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: id, ErrorCode: int16(protocol.CodeOf(err))}
		if err == nil {
			answer.State, answer.TimeoutMillis, answer.StartTimestamp = t.State.String(), t.TimeoutMillis, t.StartedMs
			answer.ProducerID, answer.ProducerEpoch = t.Producer.ID, t.Producer.Epoch
			for topic, partitions := range protocol.ByTopic(t.Partitions) {
				if s.shows(kmsg.ACLResourceTypeTopic, topic) {
					answer.Topics = append(answer.Topics, kmsg.DescribeTransactionsResponseTransactionStateTopic{Topic: topic, Partitions: partitions})
				}
			}
		}
		response.TransactionStates = append(response.TransactionStates, answer)
	}
}

func (s *session) listTransactions(request *kmsg.ListTransactionsRequest, response *kmsg.ListTransactionsResponse) {
	all, err := s.Transactions.List()
	response.ErrorCode = int16(protocol.CodeOf(err))
	var states []string
	for _, state := range request.StateFilters {
		if !slices.Contains(kmsg.TransactionStateStrings(), state) {
			response.UnknownStateFilters = append(response.UnknownStateFilters, state)
		} else if !slices.Contains(states, state) {
			states = append(states, state)
		}
	}
	slices.Sort(request.ProducerIDFilters)
	nowMs := time.Now().UnixMilli()
	for _, id := range slices.Sorted(maps.Keys(all)) {
		t := all[id]
		_, named := slices.BinarySearch(request.ProducerIDFilters, t.Producer.ID)
		if (named || len(request.ProducerIDFilters) == 0) && (len(request.StateFilters) == 0 || slices.Contains(states, t.State.String())) &&
			(request.DurationFilterMillis < 0 || nowMs-t.StartedMs > request.DurationFilterMillis) && s.shows(kmsg.ACLResourceTypeTransactionalId, id) {
			response.TransactionStates = append(response.TransactionStates,
				kmsg.ListTransactionsResponseTransactionState{TransactionalID: id, ProducerID: t.Producer.ID, TransactionState: t.State.String()})
		}
	}
}
