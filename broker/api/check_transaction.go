package api

import (
	"errors"

	"gregor/broker/replica"
	"gregor/broker/txn"
	"gregor/protocol"
	"gregor/protocol/record"
	"gregor/storage"
)

// A write that would open a transaction in a partition is first checked with
// the coordinator. One that came late would otherwise wait for ever for its marker.

// checkTransaction does that for a commit of offsets.
func (s *session) checkTransaction(transactionalID string, producerID int64, epoch int16, tp protocol.TopicPartition) (storage.TransactionCheck, error) {
	_, leader, err := s.leader(tp, replica.AnyEpoch)
	if err != nil {
		return storage.TransactionCheck{}, protocol.NotCoordinator
	}
	check, needed := leader.Log().BeginCheck(producerID, epoch)
	if needed {
		verdict := s.Transactions.Check(s.ctx, transactionalID, txn.Producer{ID: producerID, Epoch: epoch}, []protocol.TopicPartition{tp})
		check.Pass(verdict.CoordinatorEpoch)
		err = verdict.Refusals[0]
	}
	return check, err
}

// checkAndAppendStaged does it for the latest produce's writes, and then appends all that is staged.
func (s *session) checkAndAppendStaged() {
	q := &s.produces
	byProducer := map[txn.Producer][]*write{}
	for _, w := range q.unchecked {
		h, _ := record.ParseHeader(w.Batches)
		producer := txn.Producer{ID: h.ProducerID, Epoch: h.ProducerEpoch}
		byProducer[producer] = append(byProducer[producer], w)
	}
	q.unchecked = nil
	for producer, writes := range byProducer {
		partitions := make([]protocol.TopicPartition, len(writes))
		for i, w := range writes {
			partitions[i] = w.TopicPartition
		}
		verdict := s.Transactions.Check(s.ctx, string(q.request.TransactionalID), producer, partitions)
		for i, w := range writes {
			w.Check.Pass(verdict.CoordinatorEpoch)
			if w.Err = verdict.Refusals[i]; errors.Is(w.Err, protocol.CoordinatorNotAvailable) {
				// Of the codes that every producer retries, this is the one that Kafka chose.
				w.Err = protocol.Errorf(protocol.NotEnoughReplicas, "%v", w.Err)
			}
			if w.Err != nil {
				q.refused.note(w.TopicPartition, w.Batches, w.Err)
				w.partition, w.Batches = nil, nil
			}
		}
	}
	q.appendStaged()
}
