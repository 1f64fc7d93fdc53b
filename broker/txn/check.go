package txn

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/coordinator"
	"gregor/controller/admin"
	"gregor/protocol"
)

// A Verdict is a coordinator's word on a producer's first writes to some partitions.
type Verdict struct {
	CoordinatorEpoch int32
	// Refusals has, for each partition in order, why it may not be written, or nil.
	Refusals []error
}

func refuseAll(partitions []protocol.TopicPartition, err error) Verdict {
	v := Verdict{Refusals: make([]error, len(partitions))}
	for i := range v.Refusals {
		v.Refusals[i] = err
	}
	return v
}

// Vouch says which of the partitions are in the producer's open transaction. This broker must be its coordinator.
func (c *Coordinator) Vouch(ctx context.Context, id string, p Producer, partitions []protocol.TopicPartition) Verdict {
	s, err := c.shardOf(id)
	var t *Transaction
	if err == nil {
		t, err = s.apply(ctx, id, unchanged)
	}
	if err != nil {
		return refuseAll(partitions, err)
	}
	v := Verdict{s.journal.Epoch(), make([]error, len(partitions))}
	for i, tp := range partitions {
		v.Refusals[i] = t.vouch(p, tp)
	}
	return v
}

// Check is Vouch wherever the coordinator is. Its refusals are those of a write, or CoordinatorNotAvailable.
func (c *Coordinator) Check(ctx context.Context, id string, p Producer, partitions []protocol.TopicPartition) Verdict {
	var v Verdict
	switch topic := c.options.Metadata.Topic(admin.TransactionStateTopic); {
	case id == "" || len(id) > protocol.MaxStringBytes:
		return refuseAll(partitions, protocol.Errorf(protocol.InvalidTxnState, "a transactional write must name its transactional id"))
	case topic == nil || len(topic.Partitions) == 0:
		v = refuseAll(partitions, protocol.CoordinatorNotAvailable)
	default:
		if leader := topic.Partitions[coordinator.PartitionOf(id, len(topic.Partitions))].Leader; leader == c.options.BrokerID {
			v = c.Vouch(ctx, id, p, partitions)
		} else {
			v = c.askToVouch(ctx, leader, id, p, partitions)
		}
	}
	for i, err := range v.Refusals {
		switch {
		case err == nil, errors.Is(err, protocol.InvalidProducerIDMapping):
		case errors.Is(err, protocol.ProducerFenced):
			v.Refusals[i] = protocol.Errorf(protocol.InvalidProducerEpoch, "producer %d has been fenced at epoch %d, by another or by its timeout", p.ID, p.Epoch)
		case errors.Is(err, protocol.InvalidTxnState):
			v.Refusals[i] = protocol.Errorf(protocol.InvalidTxnState, "%v is not in an open transaction of producer %d", partitions[i], p.ID)
		default:
			v.Refusals[i] = protocol.Errorf(protocol.CoordinatorNotAvailable, "cannot ask the transaction coordinator: %v", err)
		}
	}
	return v
}

func (c *Coordinator) askToVouch(ctx context.Context, leader int32, id string, p Producer, partitions []protocol.TopicPartition) Verdict {
	asked := kmsg.AddPartitionsToTxnRequestTransaction{TransactionalID: id, ProducerID: p.ID, ProducerEpoch: p.Epoch, VerifyOnly: true}
	for topic, numbers := range protocol.ByTopic(partitions) {
		asked.Topics = append(asked.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic{Topic: topic, Partitions: numbers})
	}
	answer, err := c.checkPeers.ask(ctx, leader, protocol.CheckTransactionVersion,
		&kmsg.AddPartitionsToTxnRequest{Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{asked}})
	if err != nil {
		return refuseAll(partitions, err)
	}
	var v Verdict
	for _, answered := range answer.(*kmsg.AddPartitionsToTxnResponse).Transactions {
		v.CoordinatorEpoch = protocol.CoordinatorEpoch(&answered)
		for _, topic := range answered.Topics {
			for _, partition := range topic.Partitions {
				v.Refusals = append(v.Refusals, protocol.ErrorFor(partition.ErrorCode))
			}
		}
	}
	if len(v.Refusals) != len(partitions) {
		return refuseAll(partitions, errors.New("the answer does not match the request"))
	}
	return v
}
