// Package protocol is Kafka's wire protocol as Gregor speaks it: framing, the
// table of versions, error codes and the connection between brokers. Messages
// are kmsg's, except the Produce request and the Fetch response, whose record
// bytes must not be copied.
package protocol

import (
	"iter"

	"gregor/zkclient"
)

// MaxStringBytes is the longest name that fits the internal topics' records, and old requests. Flexible ones can carry more.
const MaxStringBytes = 1<<15 - 1

// TopicID tells a topic from an earlier one of the same name. Zero is absent.
type TopicID = zkclient.UUID

// TopicPartition names one partition.
type TopicPartition = zkclient.TopicPartition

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
