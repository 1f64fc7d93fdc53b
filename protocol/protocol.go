// Package protocol is Kafka's wire protocol as Gregor speaks it: framing, the
// table of versions, error codes and the connection between brokers. Messages
// are kmsg's, except the Produce request and the Fetch response, whose record
// bytes must not be copied.
package protocol

import (
	"cmp"
	"iter"
	"strconv"

	"gregor/zkclient"
)

// MaxStringBytes is the longest name that fits the internal topics' records, and old requests. Flexible ones can carry more.
const MaxStringBytes = 1<<15 - 1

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

// ByTopic yields each run of partitions that share a topic, as the wire groups them.
func ByTopic(partitions []TopicPartition) iter.Seq2[string, []int32] {
	return func(yield func(string, []int32) bool) {
		var numbers []int32
		for i, tp := range partitions {
			numbers = append(numbers, tp.Partition)
			if i == len(partitions)-1 || partitions[i+1].Topic != tp.Topic {
				if !yield(tp.Topic, numbers) {
					return
				}
				numbers = nil
			}
		}
	}
}
