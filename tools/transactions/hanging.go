package transactions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
	"gregor/tools/cli"
	"gregor/tools/client"
	"gregor/tools/listing"
)

var producerFlags = []string{"producer-id", "producer-epoch", "coordinator-epoch"}

func (o *options) checkSearch() error {
	if o.given("partition") {
		return cli.Require(o.cmd, "topic")
	}
	if !o.given("topic") && !o.given("broker-id") {
		return errors.New("find-hanging needs --topic or --broker-id; see --help")
	}
	return nil
}

func (p producer) silence() time.Duration { return time.Since(time.UnixMilli(p.LastTimestamp)) }

// Hanging is an open transaction in one partition that no coordinator will end.
type Hanging struct {
	protocol.TopicPartition
	ProducerID, StartOffset int64
}

// FindHanging is find-hanging's search, among partitions that have a leader.
func FindHanging(ctx context.Context, c *client.Client, partitions []protocol.TopicPartition, maxMinutes int32) ([]Hanging, error) {
	o := &options{client: c, maxMinutes: maxMinutes}
	producers, err := o.hanging(ctx, func(ctx context.Context) ([]producer, error) { return producersOf(ctx, c, partitions) })
	var hanging []Hanging
	for _, p := range producers {
		hanging = append(hanging, Hanging{p.partition(), p.ID, *p.StartOffset})
	}
	return hanging, err
}

// hanging returns those of the producers that look finds whose transaction hangs.
func (o *options) hanging(ctx context.Context, look func(context.Context) ([]producer, error)) ([]producer, error) {
	open, err := look(ctx)
	if err != nil {
		return nil, err
	}
	open = slices.DeleteFunc(open, func(p producer) bool { return p.StartOffset == nil || p.silence().Minutes() <= float64(o.maxMinutes) })
	hanging, err := o.unknownToCoordinators(ctx, open)
	if err != nil || len(hanging) == 0 {
		return nil, err
	}
	// One that has ended since the first look is unknown to its coordinator too.
	again, err := look(ctx)
	return slices.DeleteFunc(hanging, func(p producer) bool { return !slices.ContainsFunc(again, p.sameTransaction) }), err
}

func (o *options) findHanging(ctx context.Context) error {
	hanging, err := o.hanging(ctx, o.producers)
	if err != nil {
		return err
	}
	return printTable(o.cmd, hanging,
		column("Topic", func(p producer) string { return p.Topic }),
		column("Partition", func(p producer) string { return listing.Number(p.Partition) }),
		idColumn, epochColumn,
		column("CoordinatorEpoch", producer.coordinatorEpochText),
		column("StartOffset", producer.startOffsetText),
		timestampColumn,
		column("Duration(min)", func(p producer) string { return listing.Number(int64(p.silence().Minutes())) }),
	)
}

func (p producer) startsAt(offset int64) bool {
	return p.StartOffset != nil && *p.StartOffset == offset
}

func (p producer) sameTransaction(other producer) bool {
	return other.partition() == p.partition() && other.startsAt(*p.StartOffset)
}

// unknownToCoordinators returns the open transactions for whose partition no coordinator will write a marker.
func (o *options) unknownToCoordinators(ctx context.Context, open []producer) ([]producer, error) {
	if len(open) == 0 {
		return nil, nil
	}
	var ids []int64
	for _, p := range open {
		ids = append(ids, p.ID)
	}
	listed, err := o.listIDs(ctx, slices.Compact(slices.Sorted(slices.Values(ids))))
	if err != nil {
		return nil, err
	}
	described, err := o.describeIDs(ctx, idsOf(listed))
	byProducer := map[int64]description{}
	for _, d := range described {
		byProducer[d.ProducerID] = d
	}
	return slices.DeleteFunc(slices.Clone(open), func(p producer) bool { return slices.Contains(byProducer[p.ID].partitions, p.partition()) }), err
}

func (o *options) checkAbort() error {
	way, err := cli.OneOf(o.cmd, "start-offset", "producer-id")
	if err != nil || way == "start-offset" {
		return cmp.Or(err, cli.Exclude(o.cmd, "start-offset", producerFlags...))
	}
	return cli.Require(o.cmd, producerFlags...)
}

func (o *options) abort(ctx context.Context) error {
	// This form asks nothing first, for brokers too old to describe producers.
	if o.given("producer-id") {
		if _, err := o.partitions(ctx); err != nil {
			return err
		}
		return o.writeAbort(ctx, o.producerID, o.producerEpoch, o.coordinatorEpoch)
	}
	producers, err := o.producers(ctx)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(producers, func(p producer) bool { return p.startsAt(o.startOffset) })
	if i < 0 {
		return fmt.Errorf("no open transaction starts at offset %d of %s; see describe-producers", o.startOffset, o.partition)
	}
	p := producers[i]
	if hanging, err := o.unknownToCoordinators(ctx, []producer{p}); err == nil && len(hanging) == 0 {
		cli.Warn(o.cmd, "this transaction is not hanging: its producer may still commit it, and is not told that its records in %s are aborted", o.partition)
	}
	return o.writeAbort(ctx, p.ID, int16(p.Epoch), p.CoordinatorEpoch)
}

func (o *options) writeAbort(ctx context.Context, producerID int64, epoch int16, coordinatorEpoch int32) error {
	topic := kmsg.NewWriteTxnMarkersRequestMarkerTopic()
	topic.Topic, topic.Partitions = o.partition.Topic, []int32{o.partition.Partition}
	marker := kmsg.NewWriteTxnMarkersRequestMarker()
	marker.ProducerID, marker.ProducerEpoch, marker.CoordinatorEpoch = producerID, epoch, max(coordinatorEpoch, 0)
	marker.Topics = append(marker.Topics, topic)
	request := kmsg.NewPtrWriteTxnMarkersRequest()
	request.Markers = append(request.Markers, marker)

	response, err := request.RequestWith(ctx, o.client)
	if err == nil {
		for _, marker := range response.Markers {
			for _, topic := range marker.Topics {
				for _, partition := range topic.Partitions {
					err = cmp.Or(err, kerr.ErrorForCode(partition.ErrorCode))
				}
			}
		}
	}
	switch {
	case errors.Is(err, kerr.InvalidProducerEpoch), errors.Is(err, kerr.TransactionCoordinatorFenced):
		return fmt.Errorf("%s knows a later epoch of producer %d or of its coordinator; see describe-producers", o.partition, producerID)
	case err != nil:
		return fmt.Errorf("cannot abort in %s: %w", o.partition, client.Explain(err))
	}
	return nil
}
