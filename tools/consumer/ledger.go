package consumer

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/protocol"
	"gregor/tools/cli"
	"gregor/tools/client"
)

// maxCommitTimeout bounds how long Ctrl-C takes in an outage.
const maxCommitTimeout = 10 * time.Second

// positions holds the next offset to read in each partition.
type positions map[protocol.TopicPartition]kgo.EpochOffset

// ledger holds the positions that have been printed up to and not yet committed.
type ledger struct {
	cmd      *cobra.Command
	store    func(context.Context, positions) error // nil if nothing is to be committed
	interval time.Duration
	timeout  time.Duration // of one commit

	// committing is held across a commit, so that none is under way once its
	// partitions have been given up. Printing goes on meanwhile.
	committing sync.Mutex

	mu      sync.Mutex
	pending positions
}

// note records that output has taken these records, which are in the order of their logs.
func (l *ledger) note(records []*kgo.Record) {
	if l.store == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, r := range records {
		if i+1 == len(records) || records[i+1].Partition != r.Partition || records[i+1].Topic != r.Topic {
			l.pending[protocol.TopicPartition{Topic: r.Topic, Partition: r.Partition}] = kgo.EpochOffset{Epoch: r.LeaderEpoch, Offset: r.Offset + 1}
		}
	}
}

// commit stores what is pending. After a failure it is pending still.
func (l *ledger) commit(ctx context.Context) error {
	l.committing.Lock()
	defer l.committing.Unlock()
	l.mu.Lock()
	sent := maps.Clone(l.pending)
	l.mu.Unlock()
	if err := l.save(ctx, sent); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.pending, func(p protocol.TopicPartition, at kgo.EpochOffset) bool { return sent[p] == at })
	return nil
}

// save stores positions at once.
func (l *ledger) save(ctx context.Context, at positions) error {
	if l.store == nil || len(at) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	return l.store(ctx, at)
}

// forget drops partitions that are no longer owned, and returns what was pending in them.
func (l *ledger) forget(partitions []protocol.TopicPartition) positions {
	l.committing.Lock()
	defer l.committing.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	dropped := positions{}
	for _, p := range partitions {
		if at, pending := l.pending[p]; pending {
			dropped[p] = at
			delete(l.pending, p)
		}
	}
	return dropped
}

// keep commits at intervals until ctx ends.
func (l *ledger) keep(ctx context.Context) {
	for failing := false; ; {
		select {
		case <-time.After(l.interval):
		case <-ctx.Done():
			return
		}
		err := l.commit(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			cli.Warn(l.cmd, "cannot commit offsets for now: %v", client.Explain(err))
		}
		failing = err != nil
	}
}

// uncommitted says what a commit that will not be tried again means.
func uncommitted(cause error) error {
	return fmt.Errorf("the last records were printed but not committed, so the group will read them again: %w", client.Explain(cause))
}
