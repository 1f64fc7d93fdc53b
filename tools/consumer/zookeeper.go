package consumer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/protocol"
	"gregor/tools/cli"
	"gregor/tools/client"
	"gregor/tools/offsets"
	"gregor/tools/zkgroup"
	"gregor/zkclient"
)

// zooKeeperReader is a member of a group that is kept in ZooKeeper. It rebalances
// inside poll, when all that was polled before has been printed.
type zooKeeperReader struct {
	*membership
	address        string
	sessionTimeout time.Duration
	// temporary says that the group was made up for this run, and is deleted after it.
	temporary bool

	mu      sync.Mutex      // keeps finish from overtaking a poll
	member  *zkgroup.Member // nil between sessions
	owned   []protocol.TopicPartition
	changed bool
	// carried is what an expired session printed and could not commit.
	carried positions
}

func newZooKeeperReader(m *membership, connect string, properties *cli.Properties) (*zooKeeperReader, error) {
	z := &zooKeeperReader{
		membership: m, temporary: m.group == "", carried: positions{}, address: connect,
		sessionTimeout: properties.Millis("zookeeper.session.timeout.ms", 6*time.Second, 100*time.Millisecond, time.Hour),
	}
	if z.temporary {
		m.group = fmt.Sprint("console-consumer-", rand.Int32())
	}
	if err := zkclient.CheckName(m.group); err != nil {
		return nil, fmt.Errorf("the group %w; choose a name without slashes", err)
	}
	properties.Choice("offsets.storage", "zookeeper", "zookeeper")
	properties.Choice("partition.assignment.strategy", "range", "range")
	if properties.Bool("auto.commit.enable", properties.Bool("enable.auto.commit", true)) {
		m.ledger.store = z.store
	}
	return z, nil
}

// found has nothing to do, as the members must agree and so all go by ZooKeeper.
func (*zooKeeperReader) found(context.Context, []protocol.TopicPartition) error { return nil }

func (z *zooKeeperReader) poll(ctx context.Context, deadline time.Time) (kgo.Fetches, error) {
	z.mu.Lock()
	defer z.mu.Unlock()
	for z.member == nil || z.changed || z.expired() {
		switch err := z.rebalance(ctx); {
		case ctx.Err() != nil:
			return nil, nil
		case err != nil && (z.member == nil || !z.expired()):
			return nil, err
		}
	}

	ctx, cancel := context.WithDeadline(ctx, deadline)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	watching.Go(func() {
		defer cancel()
		select {
		case <-z.member.Changed():
			z.changed = true
		case <-z.member.Expired():
		case <-ctx.Done():
		}
	})
	return z.client.PollRecords(ctx, z.pollRecords), nil
}

func (z *zooKeeperReader) expired() bool {
	select {
	case <-z.member.Expired():
		return true
	default:
		return false
	}
}

// rebalance gives up what is now another's, and takes what is free of its own share.
func (z *zooKeeperReader) rebalance(ctx context.Context) error {
	if z.member != nil && z.expired() {
		cli.Warn(z.cmd, "the ZooKeeper session expired; joining the group again")
		maps.Copy(z.carried, z.ledger.forget(z.owned))
		z.stopReading(z.owned)
		z.leave()
	}
	if z.member == nil {
		if err := z.join(ctx); err != nil {
			return err
		}
	}
	z.changed = false
	share, err := z.member.Share(ctx)
	if err != nil {
		return err
	}
	if err := z.release(ctx, without(z.owned, share)); err != nil {
		return err
	}
	if err := z.claim(ctx, without(share, z.owned)); err != nil {
		return err
	}
	if len(z.owned) < len(share) {
		z.ready.Store(nil)
	} else if z.ready.Load() == nil {
		z.ready.Store(new(time.Now()))
	}
	return nil
}

func (z *zooKeeperReader) connect(ctx context.Context) (*zkclient.Session, error) {
	return client.ConnectZooKeeperWith(ctx, z.address, zkclient.Config{SessionTimeout: z.sessionTimeout, ConnectionTimeout: z.client.Timeout})
}

func (z *zooKeeperReader) join(ctx context.Context) error {
	z.ready.Store(nil)
	session, err := z.connect(ctx)
	if err == nil {
		z.member, err = zkgroup.Join(ctx, session, z.group, z.topics())
	}
	return err
}

func (z *zooKeeperReader) leave() {
	if z.member != nil {
		z.member.Leave()
		z.member = nil
	}
}

func (z *zooKeeperReader) topics() zkgroup.Subscription {
	switch {
	case z.pattern == nil:
		return zkgroup.Subscription{Pattern: zkclient.Static, Topics: z.topic, Internal: z.internal}
	case z.exclude:
		return zkgroup.Subscription{Pattern: zkclient.BlackList, Topics: z.pattern.String(), Internal: z.internal}
	}
	return zkgroup.Subscription{Pattern: zkclient.WhiteList, Topics: z.pattern.String(), Internal: z.internal}
}

func (z *zooKeeperReader) release(ctx context.Context, partitions []protocol.TopicPartition) error {
	if len(partitions) == 0 {
		return nil
	}
	if err := z.ledger.commit(ctx); err != nil {
		return err
	}
	z.stopReading(partitions)
	return z.member.Release(ctx, partitions)
}

func (z *zooKeeperReader) stopReading(partitions []protocol.TopicPartition) {
	z.client.RemoveConsumePartitions(offsets.ByTopic(partitions))
	z.owned = without(z.owned, partitions)
}

func (z *zooKeeperReader) claim(ctx context.Context, partitions []protocol.TopicPartition) error {
	claimed, committed, err := z.member.Claim(ctx, partitions)
	if err != nil || len(claimed) == 0 {
		return err
	}
	starts, ahead := positions{}, positions{}
	var fresh []protocol.TopicPartition
	for _, p := range claimed {
		offset, found := committed[p]
		switch printed, carried := z.carried[p]; {
		case carried && printed.Offset > offset:
			starts[p], ahead[p] = printed, printed
		case found:
			starts[p] = kgo.EpochOffset{Epoch: noEpoch, Offset: offset}
		default:
			fresh = append(fresh, p)
		}
	}
	if err := z.ledger.save(ctx, ahead); err != nil {
		return err
	}
	first, err := z.firstPositions(ctx, fresh)
	if err != nil {
		return err
	}
	maps.Copy(starts, first)
	for p := range starts {
		delete(z.carried, p)
	}
	z.owned = append(z.owned, claimed...)
	z.client.AddConsumePartitions(starts.forFetching())
	z.ready.Store(nil) // the wait for records starts anew
	return nil
}

func (z *zooKeeperReader) store(ctx context.Context, at positions) error {
	next := zkgroup.Offsets{}
	for p, position := range at {
		next[p] = position.Offset
	}
	return z.member.Commit(ctx, next)
}

func (z *zooKeeperReader) finish(ctx context.Context) error {
	z.mu.Lock()
	defer z.mu.Unlock()
	if z.temporary {
		z.leave()
		z.deleteGroup(ctx)
		return nil
	}
	defer z.leave()
	err := z.ledger.commit(ctx)
	if err == nil && len(z.carried) > 0 && z.ready.Load() == nil {
		err = zkclient.ErrExpired
	}
	if err != nil {
		return uncommitted(err)
	}
	return nil
}

func (z *zooKeeperReader) deleteGroup(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	session, err := z.connect(ctx)
	if err == nil {
		defer session.Close()
		err = session.DeleteConsumerGroup(ctx, z.group)
	}
	if err != nil && !errors.Is(err, zkclient.ErrNotFound) {
		cli.Warn(z.cmd, "the group %q is left in ZooKeeper: %v", z.group, err)
	}
}

func without(partitions, others []protocol.TopicPartition) []protocol.TopicPartition {
	excluded := make(map[protocol.TopicPartition]bool, len(others))
	for _, p := range others {
		excluded[p] = true
	}
	return slices.DeleteFunc(slices.Clone(partitions), func(p protocol.TopicPartition) bool { return excluded[p] })
}
