// Package protocol is Kafka's wire protocol as Gregor speaks it: framing, the
// table of versions, error codes and the connection between brokers. Messages
// are kmsg's, except the Produce request and the Fetch response, whose record
// bytes must not be copied.
package protocol

import (
	"cmp"
	"strconv"

	"gregor/zkclient"
)

// TopicID tells a topic from an earlier one of the same name. Zero is absent.
type TopicID = zkclient.UUID

// TopicPartition names one partition.
type TopicPartition struct {
	Topic     string
	Partition int32
}

// String returns Kafka's form, which also names the partition's directory.
func (tp TopicPartition) String() string {
	return tp.Topic + "-" + strconv.Itoa(int(tp.Partition))
}

// Compare orders partitions by topic, then number.
func (tp TopicPartition) Compare(other TopicPartition) int {
	return cmp.Or(cmp.Compare(tp.Topic, other.Topic), cmp.Compare(tp.Partition, other.Partition))
}
