// Package internaltopics decodes the records of __consumer_offsets and
// __transaction_state, and words them as Kafka's tools do. Where Kafka lists
// members or partitions in the order of a hash table, they are sorted.
package internaltopics

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gregor/protocol"
)

// Record is an [OffsetCommit], a [GroupMetadata] or a [Transaction]. Its JSON is
// what the formatters of Kafka 3.9 print.
type Record interface {
	json.Marshaler
	// Line is what the formatters of Kafka 0.11 print.
	Line() string
	// Dump is what Kafka 0.11's DumpLogSegments prints after "key:" and "payload:".
	Dump() (key, payload string)
}

// ErrUnknownKey is returned for a kind of record that only later coordinators write.
var ErrUnknownKey = errors.New("the key is of an unknown version")

// tombstone is how a null value is worded.
const tombstone = "NULL"

// DecodeGroups decodes a record of __consumer_offsets.
func DecodeGroups(key, value []byte) (Record, error) {
	switch version, err := versionOf("key", key); {
	case err != nil:
		return nil, err
	case version <= lastOffsetKey:
		return decodeOffsetCommit(key, value)
	case version == groupKey:
		return decodeGroupMetadata(key, value)
	}
	return nil, ErrUnknownKey
}

// DecodeTransactions decodes a record of __transaction_state.
func DecodeTransactions(key, value []byte) (Record, error) {
	switch version, err := versionOf("key", key); {
	case err != nil:
		return nil, err
	case version == transactionKey:
		return decodeTransaction(key, value)
	}
	return nil, ErrUnknownKey
}

func versionOf(part string, data []byte) (uint16, error) {
	if len(data) < 2 {
		return 0, fmt.Errorf("the %s is too short to have a version", part)
	}
	return binary.BigEndian.Uint16(data), nil
}

// message is a pointer to one of kmsg's keys or values.
type message[M any] interface {
	*M
	ReadFrom([]byte) error
}

// decode returns nil for null.
func decode[M any, P message[M]](part string, data []byte, lastVersion uint16) (*M, error) {
	if data == nil {
		return nil, nil
	}
	version, err := versionOf(part, data)
	if err != nil {
		return nil, err
	}
	if version > lastVersion {
		return nil, fmt.Errorf("the %s has version %d, and the last known is %d", part, version, lastVersion)
	}
	m := new(M)
	if P(m).ReadFrom(data) != nil {
		return nil, fmt.Errorf("the %s is cut short, or is not a coordinator's", part)
	}
	return m, nil
}

// versioned is a key or value in JSON.
type versioned[D any] struct {
	Version int16 `json:"version"`
	Data    D     `json:"data"`
}

func marshal[K, V any](key versioned[K], value *versioned[V]) ([]byte, error) {
	return json.Marshal(struct {
		Key   versioned[K]  `json:"key"`
		Value *versioned[V] `json:"value"`
	}{key, value})
}

// when leaves a field out of the JSON of versions that lack it.
func when[T any](present bool, field T) *T {
	if !present {
		return nil
	}
	return &field
}

func joinPartitions(partitions []protocol.TopicPartition) string {
	slices.SortFunc(partitions, protocol.TopicPartition.Compare)
	names := make([]string, len(partitions))
	for i, partition := range partitions {
		names[i] = partition.String()
	}
	return strings.Join(names, ", ")
}

func appendPartitions(partitions []protocol.TopicPartition, topic string, ids []int32) []protocol.TopicPartition {
	for _, id := range ids {
		partitions = append(partitions, protocol.TopicPartition{Topic: topic, Partition: id})
	}
	return partitions
}
