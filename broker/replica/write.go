package replica

import (
	"gregor/protocol"
	"gregor/storage"
)

// AcksAll is the acks value that waits for every in-sync replica.
const AcksAll = -1

// Write is one producer's records for one partition, from append to acknowledgement.
type Write struct {
	storage.Append
	Acks int16
	// LogStartOffset is set by the append.
	LogStartOffset int64

	partition *Partition
	role      *role
	// during, if set, is the only tenure in which the write may be made.
	during *tenure
	// waiting says that the write is in the log and its outcome is not known yet.
	waiting bool
	// needsLeaderSync is for flush.messages, and needsISRSync for flush.on.ack.
	needsLeaderSync, needsISRSync bool
}

// Appender appends groups of writes, reusing its memory. It is not safe for concurrent use.
type Appender struct {
	appends []*storage.Append
}

// Append stores writes in order, sharing one system call where it can, and
// starts any sync that they need. Each then has its outcome or is still Waiting.
func (a *Appender) Append(p *Partition, writes []*Write) {
	p.appendMu.Lock()
	defer p.appendMu.Unlock()
	r := p.role.Load()
	a.appends = a.appends[:0]
	for _, w := range writes {
		w.partition, w.role, w.Err = p, r, r.refusal()
		if w.during != nil && w.during != r.tenure {
			w.Err = protocol.NotLeaderOrFollower
		}
		if w.Err == nil && w.Acks == AcksAll && r.underMinISR() {
			w.Err = protocol.Errorf(protocol.NotEnoughReplicas, "%v has %d in-sync replicas and min.insync.replicas is %d", p.id, len(r.ISR), r.log.Config().MinInsyncReplicas)
		}
		if w.Err == nil {
			a.appends = append(a.appends, &w.Append)
		}
	}
	if len(a.appends) == 0 {
		return
	}
	r.log.AppendAsLeader(r.LeaderEpoch, a.appends)

	t, config, offsets := r.tenure, r.log.Config(), r.log.Offsets()
	flushDue := offsets.End-offsets.Synced >= config.FlushMessages
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range writes {
		if w.Err != nil {
			continue
		}
		w.LogStartOffset, w.needsLeaderSync, w.needsISRSync = offsets.Start, flushDue, w.Acks == AcksAll && config.FlushOnAck
		w.waiting = w.Acks == AcksAll || w.Acks != 0 && flushDue
		if w.needsISRSync {
			t.syncTo = max(t.syncTo, w.EndOffset)
			if w.EndOffset > t.appended { // and so not a retry
				t.needDisk = append(t.needDisk, span{w.BaseOffset, w.EndOffset})
			}
		}
		t.appended = max(t.appended, w.EndOffset)
	}
	p.notify(followers)
	if flushDue || t.syncTo > offsets.Synced && t.syncTo > t.requested {
		t.requested = t.syncTo
		r.log.RequestSync()
	}
	p.advance(p.role.Load()) // the ISR may have changed meanwhile
}

// Waiting reports whether the write's outcome is still unknown. Once it is false, Err is the outcome.
func (w *Write) Waiting() bool {
	if !w.waiting {
		return false
	}
	// The role is read first: whatever the tenure achieved before it ended still counts.
	r := w.partition.role.Load()
	switch {
	case w.succeeded():
	case w.role.log.Failure() != nil:
		w.Err = w.role.log.Failure()
	case r.tenure != w.role.tenure:
		w.Err = protocol.NotLeaderOrFollower
	case w.Acks == AcksAll && r.underMinISR():
		w.Err = protocol.NotEnoughReplicasAfterAppend
	default:
		return true
	}
	w.waiting = false
	return false
}

func (w *Write) succeeded() bool {
	t := w.role.tenure
	return (w.Acks != AcksAll || t.committed.Load() >= w.EndOffset) &&
		(!w.needsISRSync || t.durable.Load() >= w.EndOffset) &&
		(!w.needsLeaderSync || w.role.log.Offsets().Synced >= w.EndOffset)
}

// Abandon ends the wait with err, if the outcome is still unknown.
func (w *Write) Abandon(err error) {
	if w.Waiting() {
		w.waiting, w.Err = false, err
	}
}
