package replica

import (
	"context"

	"gregor/protocol"
	"gregor/storage"
)

// A coordinator writes to a partition that its own broker leads. What it knows
// of the log holds only while that tenure lasts, so these methods fail once it is over.

// Current reports whether the replica has led without a break since l was taken.
func (l Leader) Current() bool { return l.partition.role.Load().tenure == l.role.tenure }

// Append stores one batch as an acks=all write, and returns its end for AwaitCommit.
func (l Leader) Append(batch storage.Append) (end int64, err error) {
	batch.FromCoordinator = true
	w := Write{Append: batch, Acks: AcksAll, during: l.role.tenure}
	new(Appender).Append(l.partition, []*Write{&w})
	return w.EndOffset, w.Err
}

// Committed reports whether the records below end, as this tenure had them, are committed.
func (l Leader) Committed(end int64) bool {
	return l.role.tenure.committed.Load() >= end || l.role.log.Offsets().HighWatermark >= end && l.Current()
}

// AwaitCommit waits for Committed, until the tenure or ctx ends.
func (l Leader) AwaitCommit(ctx context.Context, end int64) error {
	if l.Committed(end) {
		return nil
	}
	changed := NewWatcher()
	l.partition.Observe(changed, false)
	defer l.partition.Forget(changed)
	for {
		switch current := l.Current(); {
		case l.Committed(end):
			return nil
		case !current:
			return protocol.NotLeaderOrFollower
		case !signal(changed).await(ctx):
			return protocol.RequestTimedOut
		}
	}
}
