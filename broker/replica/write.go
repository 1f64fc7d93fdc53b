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
	// waiting says that the write is in the log and its outcome is not known yet.
	waiting   bool
	needsSync bool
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
		w.partition, w.role, w.Err = p, r, r.refusal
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

	config, offsets := r.log.Config(), r.log.Offsets()
	flushDue := offsets.End-offsets.Synced >= config.FlushMessages
	syncWanted := flushDue
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range writes {
		if w.Err != nil {
			continue
		}
		durable := w.Acks == AcksAll && config.FlushOnAck
		w.LogStartOffset, w.needsSync = offsets.Start, durable || flushDue
		w.waiting = w.Acks == AcksAll || w.Acks != 0 && w.needsSync
		if durable && w.EndOffset > offsets.Synced {
			syncWanted = true
			if w.EndOffset > p.appended { // and so not a retry
				p.needDisk = append(p.needDisk, span{w.BaseOffset, w.EndOffset})
			}
		}
		p.appended = max(p.appended, w.EndOffset)
	}
	if syncWanted {
		r.log.RequestSync()
	}
	if p.advance() {
		p.wake()
	}
}

func (r *role) underMinISR() bool { return len(r.ISR) < int(r.log.Config().MinInsyncReplicas) }

// Waiting reports whether the write's outcome is still unknown. Once it is false, Err is the outcome.
func (w *Write) Waiting() bool {
	if !w.waiting {
		return false
	}
	// The offsets are read first: if the role is the same afterwards, they were that role's.
	offsets, r := w.role.log.Offsets(), w.partition.role.Load()
	switch {
	case r.refusal != nil || r.log != w.role.log || r.LeaderEpoch != w.role.LeaderEpoch:
		w.Err = protocol.NotLeaderOrFollower
	case w.needsSync && offsets.Synced < w.EndOffset, w.Acks == AcksAll && offsets.HighWatermark < w.EndOffset:
		if w.Err = r.log.Failure(); w.Err == nil {
			return true
		}
	case w.Acks == AcksAll && r.underMinISR():
		w.Err = protocol.NotEnoughReplicasAfterAppend
	}
	w.waiting = false
	return false
}

// Abandon ends the wait with err, if the outcome is still unknown.
func (w *Write) Abandon(err error) {
	if w.Waiting() {
		w.waiting, w.Err = false, err
	}
}
