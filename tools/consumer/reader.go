package consumer

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/protocol"
	"gregor/tools/cli"
	"gregor/tools/offsets"
)

// A reader decides which partitions the client fetches: alone, or with a group.
type reader interface {
	// found is told of partitions of the subscription as they appear.
	found(ctx context.Context, partitions []protocol.TopicPartition) error
	// poll returns the next records, or none at the deadline. Their partitions stay
	// the reader's own until it is called again.
	poll(ctx context.Context, deadline time.Time) (kgo.Fetches, error)
	// readySince returns when the last rebalance ended, or false during one.
	readySince() (time.Time, bool)
	// finish commits what has been printed and leaves the group.
	finish(ctx context.Context) error
}

// loner reads every partition of the subscription, and commits nothing.
type loner struct{ *subscription }

func (l loner) found(ctx context.Context, partitions []protocol.TopicPartition) error {
	starts := positions{}
	for _, p := range partitions {
		starts[p] = kgo.EpochOffset{Epoch: noEpoch, Offset: l.startOf(p)}
		if l.start >= 0 {
			offset, err := l.withinLog(ctx, p)
			if err != nil {
				return err
			}
			starts[p] = kgo.EpochOffset{Epoch: noEpoch, Offset: offset}
		}
	}
	l.client.AddConsumePartitions(starts.forFetching())
	return nil
}

// withinLog keeps --offset from passing the end, where the client would go back to the beginning.
func (l loner) withinLog(ctx context.Context, p protocol.TopicPartition) (int64, error) {
	ends, err := offsets.List(ctx, l.client, []protocol.TopicPartition{p}, offsets.Query{Time: offsets.Latest})
	end, found := ends[p]
	if !found {
		return 0, cmp.Or(err, fmt.Errorf("cannot find the end of %s: %w", p, kerr.UnknownTopicOrPartition))
	}
	if l.start > end {
		cli.Warn(l.cmd, "partition %d ends at offset %d; starting there", p.Partition, end)
	}
	return min(l.start, end), nil
}

func (l loner) poll(ctx context.Context, deadline time.Time) (kgo.Fetches, error) {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	return l.client.PollFetches(ctx), nil
}

func (loner) readySince() (time.Time, bool) { return time.Time{}, true }
func (loner) finish(context.Context) error  { return nil }

const noEpoch = -1

func (ps positions) forFetching() map[string]map[int32]kgo.Offset {
	return nest(ps, func(at kgo.EpochOffset) kgo.Offset { return kgo.NewOffset().At(at.Offset) })
}

// nest lays positions out as the client takes them.
func nest[V any](ps positions, value func(kgo.EpochOffset) V) map[string]map[int32]V {
	topics := map[string]map[int32]V{}
	for p, at := range ps {
		if topics[p.Topic] == nil {
			topics[p.Topic] = map[int32]V{}
		}
		topics[p.Topic][p.Partition] = value(at)
	}
	return topics
}
