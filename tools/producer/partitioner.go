package producer

import (
	"math/rand/v2"

	"github.com/twmb/franz-go/pkg/kgo"
)

// partitioner hashes keys as Java's client does and deals keyless records out in turn.
type partitioner struct{}

func (partitioner) ForTopic(topic string) kgo.TopicPartitioner {
	return &topicPartitioner{
		keyed: kgo.StickyKeyPartitioner(nil).ForTopic(topic),
		turn:  uint64(rand.Uint32()), // or else every one-line run would pick partition 0
	}
}

type topicPartitioner struct {
	keyed kgo.TopicPartitioner
	turn  uint64
}

func (*topicPartitioner) RequiresConsistency(record *kgo.Record) bool { return record.Key != nil }

func (p *topicPartitioner) Partition(record *kgo.Record, partitions int) int {
	if record.Key != nil {
		return p.keyed.Partition(record, partitions)
	}
	p.turn++
	return int(p.turn % uint64(partitions))
}
