package txn

import (
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
	"gregor/protocol/record"
)

// bumpedFromHeader holds Transaction.bumpedFrom, which Kafka keeps in memory and so loses in a failover. Kafka ignores headers here.
const bumpedFromHeader = "gregor_bumped_from"

// encode returns the record, in Kafka's format, that gives an id this state. For nil it is a tombstone.
func encode(id string, t *Transaction) record.Record {
	r := record.Record{Key: (&kmsg.TxnMetadataKey{TransactionalID: id}).AppendTo(nil)}
	if t == nil {
		return r
	}
	value := kmsg.TxnMetadataValue{
		ProducerID: t.Producer.ID, ProducerEpoch: t.Producer.Epoch, TimeoutMillis: t.TimeoutMillis,
		State: t.State, LastUpdateTimestamp: t.UpdatedMs, StartTimestamp: t.StartedMs,
	}
	if t.State != empty {
		value.Topics = []kmsg.TxnMetadataValueTopic{}
	}
	for topic, partitions := range protocol.ByTopic(t.Partitions) {
		value.Topics = append(value.Topics, kmsg.TxnMetadataValueTopic{Topic: topic, Partitions: partitions})
	}
	r.Value = value.AppendTo(make([]byte, 0, 128))
	if t.bumpedFrom != NoProducer {
		from := kbin.AppendInt16(kbin.AppendInt64(nil, t.bumpedFrom.ID), t.bumpedFrom.Epoch)
		r.Headers = []record.RecordHeader{{Key: []byte(bumpedFromHeader), Value: from}}
	}
	return r
}

// errOtherRecord is a record of a kind that a later Kafka may keep in the same topic.
var errOtherRecord = errors.New("no transaction's record")

func decode(r record.Record) (id string, t *Transaction, err error) {
	var key kmsg.TxnMetadataKey
	if err = key.ReadFrom(r.Key); key.Version != 0 {
		return "", nil, errOtherRecord
	}
	if err != nil || r.Value == nil {
		return key.TransactionalID, nil, err
	}
	var value kmsg.TxnMetadataValue
	if err := value.ReadFrom(r.Value); err != nil || value.Version < 0 || value.Version > 1 || value.State < empty || value.State > kmsg.TransactionStateDead {
		return "", nil, fmt.Errorf("the state of transactional id %q is in an unknown format", key.TransactionalID)
	}
	if value.State == kmsg.TransactionStateDead {
		return key.TransactionalID, nil, nil
	}
	t = &Transaction{
		Producer: Producer{value.ProducerID, value.ProducerEpoch}, State: value.State, TimeoutMillis: value.TimeoutMillis,
		StartedMs: value.StartTimestamp, UpdatedMs: value.LastUpdateTimestamp, bumpedFrom: NoProducer,
	}
	for _, topic := range value.Topics {
		for _, partition := range topic.Partitions {
			t.Partitions = append(t.Partitions, protocol.TopicPartition{Topic: topic.Topic, Partition: partition})
		}
	}
	slices.SortFunc(t.Partitions, protocol.TopicPartition.Compare)
	for _, header := range r.Headers {
		if from := (kbin.Reader{Src: header.Value}); string(header.Key) == bumpedFromHeader {
			t.bumpedFrom = Producer{from.Int64(), from.Int16()}
		}
	}
	return key.TransactionalID, t, nil
}
