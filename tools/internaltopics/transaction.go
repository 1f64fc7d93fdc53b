package internaltopics

import (
	"cmp"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
)

const (
	transactionKey       = 0
	lastTransactionValue = 1
)

// Transaction is one state of a transactional id.
type Transaction struct {
	Key   *kmsg.TxnMetadataKey
	Value *kmsg.TxnMetadataValue // nil if the id has expired
}

func decodeTransaction(key, value []byte) (Record, error) {
	k, keyErr := decode[kmsg.TxnMetadataKey]("key", key, transactionKey)
	v, valueErr := decode[kmsg.TxnMetadataValue]("value", value, lastTransactionValue)
	return Transaction{k, v}, cmp.Or(keyErr, valueErr)
}

func (t Transaction) partitions() string {
	var partitions []protocol.TopicPartition
	for _, topic := range t.Value.Topics {
		partitions = appendPartitions(partitions, topic.Topic, topic.Partitions)
	}
	return "Set(" + joinPartitions(partitions) + ")"
}

// Line implements Record.
func (t Transaction) Line() string {
	v := t.Value
	if v == nil {
		return t.Key.TransactionalID + "::" + tombstone
	}
	return fmt.Sprintf("%s::TransactionMetadata(transactionalId=%[1]s, producerId=%d, producerEpoch=%d, txnTimeoutMs=%d, "+
		"state=%s, pendingState=None, topicPartitions=%s, txnStartTimestamp=%d, txnLastUpdateTimestamp=%d)",
		t.Key.TransactionalID, v.ProducerID, v.ProducerEpoch, v.TimeoutMillis, v.State, t.partitions(), v.StartTimestamp, v.LastUpdateTimestamp)
}

// Dump implements Record.
func (t Transaction) Dump() (key, payload string) {
	key, v := "transactionalId="+t.Key.TransactionalID, t.Value
	if v == nil {
		return key, tombstone
	}
	return key, fmt.Sprintf("producerId:%d,producerEpoch:%d,state=%s,partitions=%s,txnLastUpdateTimestamp=%d,txnTimeoutMs=%d",
		v.ProducerID, v.ProducerEpoch, v.State, t.partitions(), v.LastUpdateTimestamp, v.TimeoutMillis)
}

// MarshalJSON implements Record.
func (t Transaction) MarshalJSON() ([]byte, error) {
	type key struct {
		TransactionalID string `json:"transactionalId"`
	}
	type topic struct {
		Topic      string  `json:"topic"`
		Partitions []int32 `json:"partitionIds"`
	}
	type value struct {
		ProducerID    int64   `json:"producerId"`
		ProducerEpoch int16   `json:"producerEpoch"`
		TimeoutMs     int32   `json:"transactionTimeoutMs"`
		Status        int8    `json:"transactionStatus"`
		Topics        []topic `json:"transactionPartitions"`
		LastUpdateMs  int64   `json:"transactionLastUpdateTimestampMs"`
		StartMs       int64   `json:"transactionStartTimestampMs"`
	}
	k, v := versioned[key]{t.Key.Version, key{t.Key.TransactionalID}}, t.Value
	if v == nil {
		return marshal[key, value](k, nil)
	}
	var topics []topic
	if v.State != kmsg.TransactionStateEmpty { // the one state that stores null, which kmsg reads as none
		topics = []topic{}
	}
	for _, stored := range v.Topics {
		topics = append(topics, topic{stored.Topic, stored.Partitions})
	}
	return marshal(k, &versioned[value]{v.Version, value{
		v.ProducerID, v.ProducerEpoch, v.TimeoutMillis, int8(v.State), topics, v.LastUpdateTimestamp, v.StartTimestamp,
	}})
}
