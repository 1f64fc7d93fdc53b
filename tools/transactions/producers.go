package transactions

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
	"gregor/tools/client"
	"gregor/tools/listing"
	"gregor/tools/offsets"
)

// producer is what one partition knows of a producer.
type producer struct {
	Topic            string `json:"topic"`
	Partition        int32  `json:"partition"`
	ID               int64  `json:"producerId"`
	Epoch            int32  `json:"producerEpoch"`
	CoordinatorEpoch int32  `json:"coordinatorEpoch"`
	LastSequence     int32  `json:"lastSequence"`
	LastTimestamp    int64  `json:"lastTimestamp"`
	StartOffset      *int64 `json:"currentTransactionStartOffset"` // nil outside a transaction
}

func (p producer) partition() protocol.TopicPartition {
	return protocol.TopicPartition{Topic: p.Topic, Partition: p.Partition}
}

var (
	idColumn        = column("ProducerId", func(p producer) string { return listing.Number(p.ID) })
	epochColumn     = column("ProducerEpoch", func(p producer) string { return listing.Number(p.Epoch) })
	timestampColumn = column("LastTimestamp", func(p producer) string { return listing.Number(p.LastTimestamp) })
)

func (p producer) coordinatorEpochText() string { return listing.Number(p.CoordinatorEpoch) }
func (p producer) startOffsetText() string      { return listing.Optional(p.StartOffset, none) }

func (o *options) describeProducers(ctx context.Context) error {
	producers, err := o.producers(ctx)
	if err != nil {
		return err
	}
	return printTable(o.cmd, producers, idColumn, epochColumn,
		column("LatestCoordinatorEpoch", producer.coordinatorEpochText),
		column("LastSequence", func(p producer) string { return listing.Number(p.LastSequence) }),
		timestampColumn,
		column("CurrentTransactionStartOffset", producer.startOffsetText),
	)
}

// partitions returns those that --topic, --partition and --broker-id narrow the cluster's down to.
func (o *options) partitions(ctx context.Context) ([]protocol.TopicPartition, error) {
	var topics []string
	if o.given("topic") {
		topics = []string{o.partition.Topic}
	}
	layout, err := offsets.Look(ctx, o.client, topics)
	if err == nil && o.given("topic") {
		err = layout.Require(o.partition)
	}
	if err != nil {
		return nil, err
	}
	partitions := layout.Partitions()
	if o.given("partition") {
		partitions = []protocol.TopicPartition{o.partition}
	}
	if o.given("broker-id") {
		partitions = slices.DeleteFunc(partitions, func(p protocol.TopicPartition) bool { return !slices.Contains(layout[p].Replicas, o.broker) })
		if len(partitions) == 0 {
			return nil, fmt.Errorf("broker %d has no replica to look at; see kafka-topics.sh --describe", o.broker)
		}
	}
	return partitions, nil
}

// producers returns the producers of those partitions, sorted.
func (o *options) producers(ctx context.Context) ([]producer, error) {
	partitions, err := o.partitions(ctx)
	if err != nil {
		return nil, err
	}
	if o.given("broker-id") {
		return producersOf(ctx, o.client.Broker(int(o.broker)), partitions)
	}
	return producersOf(ctx, o.client, partitions)
}

func producersOf(ctx context.Context, asked kmsg.Requestor, partitions []protocol.TopicPartition) ([]producer, error) {
	request := kmsg.NewPtrDescribeProducersRequest()
	for name, ids := range offsets.ByTopic(partitions) {
		topic := kmsg.NewDescribeProducersRequestTopic()
		topic.Topic, topic.Partitions = name, ids
		request.Topics = append(request.Topics, topic)
	}
	response, err := request.RequestWith(ctx, asked)
	if err != nil {
		return nil, fmt.Errorf("cannot ask for the producers: %w", client.Explain(err))
	}
	var producers []producer
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			if err := client.Refusal(partition.ErrorCode, partition.ErrorMessage); err != nil {
				return nil, fmt.Errorf("cannot describe the producers of %s-%d: %w", topic.Topic, partition.Partition, client.Explain(err))
			}
			for _, p := range partition.ActiveProducers {
				known := producer{topic.Topic, partition.Partition, p.ProducerID, p.ProducerEpoch, p.CoordinatorEpoch, p.LastSequence, p.LastTimestamp, nil}
				if p.CurrentTxnStartOffset >= 0 {
					known.StartOffset = &p.CurrentTxnStartOffset
				}
				producers = append(producers, known)
			}
		}
	}
	slices.SortFunc(producers, func(a, b producer) int { return cmp.Or(a.partition().Compare(b.partition()), cmp.Compare(a.ID, b.ID)) })
	return producers, nil
}
