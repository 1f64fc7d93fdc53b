package replica

import (
	"slices"
	"sync/atomic"

	"gregor/protocol"
)

// tenure is one unbroken spell as leader, which may span several leader epochs.
// Partition.mu guards all that is not atomic or constant.
type tenure struct {
	// start is the log's end when it began.
	start int64
	// appended trails the log's end until the write there has been entered in needDisk, if it belongs there.
	appended int64
	// needDisk lists the writes that the high watermark must not pass before the ISR has synced them.
	needDisk []span
	// syncTo is the end of the last write that needs the disk, and requested is how far the leader's own has been asked to go.
	syncTo, requested int64

	// committed is the high watermark, and durable is below what the whole ISR has synced. They stop with the tenure.
	committed, durable atomic.Int64

	// cleaning is what followers are told.
	cleaning protocol.Cleaning

	followers []follower
	proposal  *proposal
}

type span struct{ start, end int64 }

// lead makes next a leader's role. It needs both locks.
func (p *Partition) lead(old, next *role) {
	next.spent = true
	next.log.StartEpoch(next.LeaderEpoch)
	// With no epoch in between nobody else has led, so writes that are waiting can still succeed.
	t := old.tenure
	if t == nil || old.log != next.log || old.LeaderEpoch+1 != next.LeaderEpoch {
		offsets := next.log.Offsets()
		t = &tenure{start: offsets.End, appended: offsets.End}
		// Which of the uncommitted writes asked for the disk is no longer known, so all of them get it.
		if next.log.Config().FlushOnAck {
			t.syncTo, t.needDisk = offsets.End, []span{{offsets.HighWatermark, offsets.End}}
			if offsets.Synced < offsets.End {
				next.log.RequestSync()
			}
		}
	}
	// The controller's write has settled any proposal, and followers must show themselves anew.
	next.tenure, t.proposal, t.followers = t, nil, nil
	for _, id := range slices.Concat(next.Replicas, next.ISR) {
		if id != next.Leader && t.follower(id) == nil {
			t.followers = append(t.followers, newFollower(id, slices.Contains(next.ISR, id)))
		}
	}
}

// underMinISR reports whether acks=all is refused.
func (r *role) underMinISR() bool { return len(r.ISR) < int(r.log.Config().MinInsyncReplicas) }

// quorum is the size of ISR below which nothing is committed.
func (r *role) quorum() int {
	return min(int(r.log.Config().MinInsyncReplicas), max(1, len(r.Replicas)-r.Adding))
}

// advance moves the high watermark as far as the replicas allow that are, or may soon be, in the ISR. It needs p.mu.
func (p *Partition) advance(r *role) {
	// What is committed now would be missing from replicas that can still be elected.
	if len(r.ISR) < r.quorum() || len(r.Eligible) > 0 {
		return
	}
	t := r.tenure
	committed, durable := t.appended, t.durable.Load()
	if t.syncTo > durable || len(t.needDisk) > 0 {
		durable = r.log.Offsets().Synced
	}
	for i := range t.followers {
		if f := &t.followers[i]; f.holdsBack() {
			committed, durable = min(committed, f.end), min(durable, f.synced)
		}
	}
	passed := 0
	for ; passed < len(t.needDisk) && t.needDisk[passed].start < committed; passed++ {
		if s := t.needDisk[passed]; s.end > durable {
			committed = s.start
			break
		}
	}
	t.needDisk = slices.Delete(t.needDisk, 0, passed)

	moved := r.log.AdvanceHighWatermark(committed)
	if committed > t.committed.Load() || durable > t.durable.Load() {
		t.committed.Store(max(committed, t.committed.Load()))
		t.durable.Store(max(durable, t.durable.Load()))
		moved = true
	}
	if moved {
		p.notify(clients)
	}
}

// DeleteBefore raises the log start offset, to the high watermark if offset is -1, and returns the offset that it used.
// The change is durable after Manager.Checkpoint.
func (l Leader) DeleteBefore(offset int64) (int64, error) {
	log, offsets := l.role.log, l.role.log.Offsets()
	if !log.Config().Delete {
		return 0, protocol.Errorf(protocol.PolicyViolation, "the cleanup.policy of %s does not include delete", l.partition.id.Topic)
	}
	if offset == -1 {
		offset = offsets.HighWatermark
	}
	if offset < 0 || offset > offsets.HighWatermark {
		return 0, protocol.OffsetOutOfRange
	}
	log.AdvanceStart(offset)
	l.partition.mu.Lock()
	defer l.partition.mu.Unlock()
	l.partition.notify(everyone)
	return offset, nil
}

// LowWatermark returns the lowest log start offset among the replicas that are in sync or fetching.
func (l Leader) LowWatermark() int64 {
	l.partition.mu.Lock()
	defer l.partition.mu.Unlock()
	low := l.role.log.Offsets().Start
	for _, f := range l.role.tenure.followers {
		if f.inISR || f.end >= 0 {
			low = min(low, f.start)
		}
	}
	return low
}
