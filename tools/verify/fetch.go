package verify

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
	"gregor/tools/offsets"
)

const (
	// debuggingReplica is the replica id under which a follower, too, may be read.
	debuggingReplica = -2
	maxFetchBytes    = 32 << 20
)

var (
	errUnanswered = errors.New("the broker's answer leaves the partition out")
	errNotServed  = errors.New("the broker does not hold it, or does not let a follower be read")
)

// fetchAll reads from every replica, the brokers side by side.
func (v *verifier) fetchAll(ctx context.Context) map[*partition][]*replicaCopy {
	// What comes late in a fetch may not fit, so the order varies, but alike for all brokers.
	order := slices.Clone(v.partitions)
	rand.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
	byPartition, byBroker := map[*partition][]*replicaCopy{}, map[int32][]*replicaCopy{}
	for _, p := range order {
		for _, broker := range p.replicas {
			c := &replicaCopy{TopicPartition: p.TopicPartition, broker: broker, start: p.offset, end: p.offset, err: errUnanswered}
			byPartition[p], byBroker[broker] = append(byPartition[p], c), append(byBroker[broker], c)
		}
	}
	var fetches sync.WaitGroup
	for id, copies := range byBroker {
		fetches.Go(func() { v.fetch(ctx, v.client.Broker(int(id)), copies) })
	}
	fetches.Wait()
	return byPartition
}

func (v *verifier) fetch(ctx context.Context, broker *kgo.Broker, copies []*replicaCopy) {
	request := kmsg.NewPtrFetchRequest()
	request.ReplicaID, request.MaxBytes = debuggingReplica, maxFetchBytes
	byName := map[protocol.TopicPartition]*replicaCopy{}
	for _, c := range copies {
		wanted := kmsg.NewFetchRequestTopicPartition()
		wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = c.Partition, c.start, v.fetchBytes
		request.Topics = append(request.Topics, kmsg.FetchRequestTopic{Topic: c.Topic, Partitions: []kmsg.FetchRequestTopicPartition{wanted}})
		byName[c.TopicPartition] = c
	}
	response, err := request.RequestWith(ctx, broker)
	if err != nil {
		for _, c := range copies {
			c.err = err
		}
		return
	}
	for _, topic := range response.Topics {
		for _, fetched := range topic.Partitions {
			c := byName[protocol.TopicPartition{Topic: topic.Topic, Partition: fetched.Partition}]
			switch err := kerr.ErrorForCode(fetched.ErrorCode); {
			case c == nil:
			case err == nil:
				c.highWatermark, c.err = fetched.HighWatermark, c.digest(fetched.RecordBatches)
			case errors.Is(err, kerr.OffsetOutOfRange):
				c.err = c.locate(ctx, broker)
			case errors.Is(err, kerr.NotLeaderForPartition):
				c.err = errNotServed
			default:
				c.err = err
			}
		}
	}
}

// locate finds out whether a replica lacks an offset because it is behind, or because retention is ahead.
func (c *replicaCopy) locate(ctx context.Context, broker *kgo.Broker) error {
	first, firstErr := c.listOffset(ctx, broker, offsets.Earliest)
	last, lastErr := c.listOffset(ctx, broker, offsets.Latest)
	c.start, c.highWatermark = max(c.start, first), last
	return cmp.Or(firstErr, lastErr)
}

func (c *replicaCopy) listOffset(ctx context.Context, broker *kgo.Broker, time int64) (int64, error) {
	wanted := kmsg.NewListOffsetsRequestTopicPartition()
	wanted.Partition, wanted.Timestamp = c.Partition, time
	request := kmsg.NewPtrListOffsetsRequest()
	request.ReplicaID, request.Topics = debuggingReplica, []kmsg.ListOffsetsRequestTopic{{Topic: c.Topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{wanted}}}
	response, err := request.RequestWith(ctx, broker)
	if err != nil {
		return 0, err
	}
	if len(response.Topics) == 0 || len(response.Topics[0].Partitions) == 0 {
		return 0, errUnanswered
	}
	listed := response.Topics[0].Partitions[0]
	return listed.Offset, kerr.ErrorForCode(listed.ErrorCode)
}
