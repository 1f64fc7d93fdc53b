package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
	"gregor/tools/cli"
	"gregor/tools/client"
	"gregor/tools/offsets"
)

// leaveTimeout is short, since a member that cannot say goodbye only times out.
const leaveTimeout = time.Second

var balancers = map[string]func() kgo.GroupBalancer{
	"RangeAssignor":             kgo.RangeBalancer,
	"RoundRobinAssignor":        kgo.RoundRobinBalancer,
	"StickyAssignor":            kgo.StickyBalancer,
	"CooperativeStickyAssignor": kgo.CooperativeStickyBalancer,
}

// groupReader is a member of a group that a broker coordinates. The client
// rebalances only between two polls, when all that was polled has been printed.
type groupReader struct {
	*membership
	abandon context.CancelFunc // ends whatever the client is still retrying
}

func newGroupReader(m *membership, properties *cli.Properties) (*groupReader, []kgo.Opt) {
	life, abandon := context.WithCancel(context.WithoutCancel(m.cmd.Context()))
	g := &groupReader{m, abandon}
	if properties.Bool("enable.auto.commit", true) {
		m.ledger.store = g.store
	}
	session := properties.Millis("session.timeout.ms", 10*time.Second, 100*time.Millisecond, 24*time.Hour)
	options := append(m.fetchOptions(),
		kgo.WithContext(life),
		kgo.ConsumerGroup(m.group),
		kgo.Balancers(readBalancers(properties)...),
		kgo.SessionTimeout(session),
		kgo.HeartbeatInterval(properties.Millis("heartbeat.interval.ms", time.Second, 10*time.Millisecond, session/3)),
		kgo.RebalanceTimeout(properties.Millis("max.poll.interval.ms", 5*time.Minute, 100*time.Millisecond, 24*time.Hour)),
		kgo.DisableAutoCommit(),
		kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(g.assigned),
		kgo.AdjustFetchOffsetsFn(g.adjust),
		kgo.OnPartitionsRevoked(g.revoked),
		kgo.OnPartitionsLost(g.lost),
	)
	if id := properties.String("group.instance.id", ""); id != "" {
		options = append(options, kgo.InstanceID(id))
	}
	return g, options
}

func readBalancers(properties *cli.Properties) (chosen []kgo.GroupBalancer) {
	const key = "partition.assignment.strategy"
	for class := range strings.SplitSeq(properties.String(key, "RangeAssignor,CooperativeStickyAssignor"), ",") {
		balancer, known := balancers[strings.TrimPrefix(strings.TrimSpace(class), "org.apache.kafka.clients.consumer.")]
		if !known {
			properties.Fail(fmt.Errorf("%s has %q; use RangeAssignor, RoundRobinAssignor, StickyAssignor or CooperativeStickyAssignor", key, class))
			return nil
		}
		chosen = append(chosen, balancer())
	}
	return chosen
}

func (g *groupReader) found(_ context.Context, partitions []protocol.TopicPartition) error {
	g.client.AddConsumeTopics(offsets.Topics(partitions)...) // which also has it count their partitions anew
	return nil
}

func (g *groupReader) poll(ctx context.Context, deadline time.Time) (kgo.Fetches, error) {
	g.client.AllowRebalance()
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	return g.client.PollRecords(ctx, g.pollRecords), nil
}

func (g *groupReader) assigned(_ context.Context, _ *kgo.Client, added map[string][]int32) {
	if len(added) == 0 { // or else adjust follows
		g.ready.Store(new(time.Now()))
	}
}

// adjust is given the committed offsets of new partitions, and one end of the log where there is none.
func (g *groupReader) adjust(ctx context.Context, starts map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	var fresh []protocol.TopicPartition
	for topic, partitions := range starts {
		for id, start := range partitions {
			if start.EpochOffset().Offset < 0 {
				fresh = append(fresh, protocol.TopicPartition{Topic: topic, Partition: id})
			}
		}
	}
	first, err := g.firstPositions(ctx, fresh)
	if err != nil {
		return nil, err
	}
	for p, at := range first {
		starts[p.Topic][p.Partition] = kgo.NewOffset().At(at.Offset)
	}
	g.ready.Store(new(time.Now()))
	return starts, nil
}

func (g *groupReader) revoked(ctx context.Context, _ *kgo.Client, partitions map[string][]int32) {
	g.giveUp(ctx, partitions, g.ledger.commit(ctx))
}

func (g *groupReader) lost(ctx context.Context, _ *kgo.Client, partitions map[string][]int32) {
	g.giveUp(ctx, partitions, errors.New("this consumer lost its place in the group"))
}

func (g *groupReader) giveUp(ctx context.Context, partitions map[string][]int32, cause error) {
	g.ready.Store(nil)
	if dropped := g.ledger.forget(offsets.Flatten(partitions)); len(dropped) > 0 && ctx.Err() == nil {
		cli.Warn(g.cmd, "%v", uncommitted(cause))
	}
}

func (g *groupReader) store(ctx context.Context, at positions) (err error) {
	g.client.CommitOffsetsSync(ctx, nest(at, func(at kgo.EpochOffset) kgo.EpochOffset { return at }),
		func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, failure error) {
			if err = failure; err != nil {
				return
			}
			for _, topic := range response.Topics {
				for _, partition := range topic.Partitions {
					// A deleted topic will not be read again.
					if partition.ErrorCode != kerr.UnknownTopicOrPartition.Code {
						err = cmp.Or(err, kerr.ErrorForCode(partition.ErrorCode))
					}
				}
			}
		})
	return err
}

func (g *groupReader) finish(ctx context.Context) error {
	defer g.client.AllowRebalance()
	defer g.abandon()
	// The client may be held in a commit of its own, which only this ends.
	defer time.AfterFunc(g.ledger.timeout, g.abandon).Stop()
	if err := g.ledger.commit(ctx); err != nil {
		return uncommitted(err)
	}
	g.client.AllowRebalance()
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	_ = g.client.LeaveGroupContext(ctx)
	return nil
}

// groupFailure returns nil if the client gets over the end of its session by joining again.
func groupFailure(cause error) error {
	switch {
	case errors.Is(cause, kerr.InconsistentGroupProtocol):
		return errors.New("the group's members use another strategy, or are not consumers; set partition.assignment.strategy to theirs, or use another group")
	case errors.Is(cause, kerr.InvalidSessionTimeout):
		return errors.New("the broker refuses this session.timeout.ms; keep it from group.min.session.timeout.ms to group.max.session.timeout.ms")
	case errors.Is(cause, kerr.FencedInstanceID):
		return errors.New("another consumer has taken this group.instance.id; give each its own")
	case errors.Is(cause, kerr.UnknownMemberID), errors.Is(cause, kerr.IllegalGeneration), errors.Is(cause, kerr.RebalanceInProgress), passes(cause):
		return nil
	}
	return fmt.Errorf("cannot join the group: %w", client.Explain(cause))
}
