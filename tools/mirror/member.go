package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/protocol"
	"gregor/tools/cli"
	"gregor/tools/client"
)

// member runs a copier for whatever partitions the group gives this process.
type member struct {
	*mirror
	ctx context.Context // the library's callbacks outlive it
	// ends is where auto.offset.reset=latest starts the partitions that there were at the start.
	ends kadm.ListedOffsets

	mu     sync.Mutex
	finish func() error // nil unless a copier runs
}

func (m *member) options() []kgo.Opt {
	release := func(context.Context, *kgo.Client, map[string][]int32) {
		if err := m.release(); err != nil {
			cli.Warn(m.cmd, "%v", err)
		}
	}
	return []kgo.Opt{
		// Kafka's own mirror can share a group under these. With both, every rebalance takes all partitions away first.
		kgo.Balancers(kgo.RoundRobinBalancer(), kgo.RangeBalancer()),
		kgo.DisableAutoCommit(),
		kgo.OnPartitionsAssigned(m.take),
		kgo.OnPartitionsRevoked(release),
		kgo.OnPartitionsLost(release),
	}
}

func (m *member) noteEnds(ctx context.Context) (err error) {
	if m.reset != "latest" || len(m.router.partitions) == 0 {
		return nil
	}
	list := kadm.NewClient(m.source.Client).ListEndOffsets
	if m.readCommitted {
		list = kadm.NewClient(m.source.Client).ListCommittedOffsets
	}
	// A partition whose end is not to be had starts at its beginning, which loses nothing.
	if m.ends, err = list(ctx, slices.Collect(maps.Keys(m.router.partitions))...); err != nil && !isPassing(err) {
		return fmt.Errorf("cannot find the ends of the source's partitions: %w", client.Explain(err))
	}
	return nil
}

func (m *member) take(_ context.Context, _ *kgo.Client, assigned map[string][]int32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ctx.Err() != nil {
		return
	}
	var partitions []protocol.TopicPartition
	for topic, ids := range assigned {
		for _, id := range ids {
			partitions = append(partitions, protocol.TopicPartition{Topic: topic, Partition: id})
		}
	}
	ledger := &ledger{mirror: m.mirror}
	ledger.memberID, ledger.generation = m.source.GroupMetadata()
	ctx, stop := context.WithCancel(m.ctx)
	done := make(chan error, 1)
	go func() {
		streams, err := m.open(ctx, ledger, partitions)
		if err != nil {
			if ctx.Err() == nil {
				m.fail(err)
			}
			done <- nil
			return
		}
		done <- newCopier(m.mirror, ledger, streams).run(ctx)
	}()
	m.finish = func() error {
		stop()
		return <-done
	}
}

// open returns a stream for each partition, at the offset where copying is to resume.
func (m *member) open(ctx context.Context, ledger *ledger, partitions []protocol.TopicPartition) ([]*stream, error) {
	saved, err := ledger.load(ctx)
	for ; err != nil; saved, err = ledger.load(ctx) {
		if !isPassing(err) || ctx.Err() != nil {
			return nil, fmt.Errorf("cannot read the offsets of group %q: %w", m.group, client.Explain(err))
		}
		time.Sleep(retryPause)
	}
	var streams []*stream
	for _, partition := range partitions {
		s := &stream{TopicPartition: partition, batchBytes: m.batchBytes, committed: mark{offset: unstarted}}
		s.copied = s.committed
		if at, found := saved[partition]; found {
			s.copied, s.committed = at, at
		} else if m.reset == "none" {
			return nil, fmt.Errorf("group %q has no offset in %s, and auto.offset.reset is none; set it to earliest, or give the group one", m.group, partition)
		} else if end, found := m.ends.Lookup(partition.Topic, partition.Partition); found && end.Err == nil {
			s.copied.offset = end.Offset
		}
		s.rewind()
		streams = append(streams, s)
	}
	return streams, nil
}

// release ends the copier, and returns an error if its progress could not be saved.
func (m *member) release() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	finish := m.finish
	if m.finish = nil; finish == nil {
		return nil
	}
	return finish()
}

// leave saves the progress, and lets the other members take over without waiting for the session to end.
func (m *member) leave() error {
	err := m.release()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(m.ctx), farewell)
	defer cancel()
	_ = m.source.LeaveGroupContext(ctx)
	return err
}

// watch reports what keeps the library out of the group. It would retry in silence.
func (m *member) watch(ctx context.Context) {
	for ctx.Err() == nil {
		for _, failure := range m.source.PollFetches(ctx).Errors() {
			if session, ok := errors.AsType[*kgo.ErrGroupSession](failure.Err); ok && !isPassing(session.Err) && !isRebalance(session.Err) {
				m.fail(fmt.Errorf("cannot be a member of group %q: %w", m.group, client.Explain(session.Err)))
			}
		}
	}
}
