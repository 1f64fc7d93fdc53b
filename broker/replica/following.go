package replica

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
	"gregor/protocol/record"
	"gregor/storage"
)

// reconciled stands for a log that need not be compared with the leader's, batch by batch.
const reconciled = -1

// following is a replica's spell as a follower in one leader epoch.
type following struct {
	partition   *Partition
	source      source
	leaderEpoch int32
	// fetcher is set by start, and stays nil if the broker has stopped following.
	fetcher *fetcher

	// agreed is how far a log whose end has no leader epoch is known to match the leader's. Partition.appendMu guards it.
	agreed int64

	// These belong to the fetcher's main loop.
	backoff  backoff
	behind   bool
	answered bool
	lastCode protocol.Code
}

func newFollowing(p *Partition, r *role) *following {
	f := &following{partition: p, leaderEpoch: r.LeaderEpoch, behind: !slices.Contains(r.ISR, p.manager.options.BrokerID)}
	f.source = source{brokerID: r.Leader, address: r.LeaderAddress, lane: laneOf(p.key(), p.manager.options.Replication.Fetchers)}
	f.distrustEnd(r.log)
	return f
}

// distrustEnd has the uncommitted end of the log compared with the leader's, if epochs cannot vouch for it.
func (f *following) distrustEnd(log *storage.Log) {
	f.agreed = reconciled
	if offsets := log.Offsets(); offsets.HighWatermark < offsets.End && log.LastEpoch() < 0 {
		f.agreed = offsets.HighWatermark
	}
}

func (f *following) start() {
	if f != nil {
		f.partition.manager.attach(f)
	}
}

func (f *following) stop() {
	if f != nil && f.fetcher != nil {
		f.partition.manager.detach(f)
	}
}

func (f *following) reportSynced() {
	if f.fetcher != nil {
		f.fetcher.synced.add(f)
	}
}

// position reports false if the spell is over.
func (f *following) position() (Position, bool) {
	f.partition.appendMu.Lock()
	defer f.partition.appendMu.Unlock()
	r := f.partition.role.Load()
	if r.following != f {
		return Position{}, false
	}
	return f.positionIn(r.log), true
}

func (f *following) positionIn(log *storage.Log) Position {
	offsets := log.Offsets()
	at := Position{LeaderEpoch: f.leaderEpoch, LastEpoch: log.LastEpoch(), Start: offsets.Start, End: offsets.End, Synced: offsets.Synced, Cleaned: offsets.Cleaned}
	if f.agreed != reconciled {
		at.End, at.Synced = f.agreed, min(at.Synced, f.agreed)
	}
	return at
}

// apply acts on the leader's answer, and reports whether the session must be told of another position.
func (f *following) apply(answer *kmsg.FetchResponseTopicPartition) (moved bool, err error) {
	p := f.partition
	p.appendMu.Lock()
	defer p.appendMu.Unlock()
	r := p.role.Load()
	if r.following != f {
		return false, nil
	}
	log, before := r.log, f.positionIn(r.log)
	switch code, diverging := protocol.Code(answer.ErrorCode), answer.DivergingEpoch; {
	case code == protocol.OffsetOutOfRange && before.End < answer.LogStartOffset:
		_, err = f.truncate(log, answer.LogStartOffset)
		f.agreed = reconciled // whatever is left lies below the leader's start
		return true, err
	case code == protocol.OffsetOutOfRange && before.End > answer.HighWatermark && answer.HighWatermark >= 0:
		_, err = f.truncate(log, answer.HighWatermark)
		return true, err
	case code != protocol.None:
		return false, code
	case diverging.EndOffset >= 0:
		// Both logs may have gone on in that epoch, or this one may lack it. The next fetch checks what is left.
		_, err = f.truncate(log, min(diverging.EndOffset, log.EndOfEpoch(diverging.Epoch).End))
		return true, err
	}

	if log, err = f.copy(log, answer.RecordBatches); log == nil {
		return false, err
	}
	at := f.positionIn(log)
	log.AdvanceHighWatermark(min(answer.HighWatermark, at.End))
	log.AdvanceStart(answer.LogStartOffset)
	log.SetCleaning(protocol.CleaningOf(answer))
	f.behind = at.End < answer.HighWatermark

	offsets, first := log.Offsets(), !f.answered
	f.answered = true
	if min(protocol.SyncTo(answer), at.End) > offsets.Synced || offsets.End-offsets.Synced >= log.Config().FlushMessages {
		log.RequestSync()
	}
	// The first answer counts too: a report of a sync is lost if it reaches the leader before its role does.
	return at.End != before.End || offsets.Start != before.Start || first, err
}

// copy adds the leader's entries to the log, and returns the log as it then is, or nil if it has gone offline.
func (f *following) copy(log *storage.Log, entries []byte) (_ *storage.Log, err error) {
	if f.agreed != reconciled && len(entries) > 0 {
		if f.agreed, entries, err = log.Compare(f.agreed, entries); err != nil {
			return log, err
		}
		if f.agreed < log.Offsets().End && len(entries) > 0 {
			agreed := f.agreed
			if log, err = f.truncate(log, agreed); err != nil {
				return nil, err
			}
			if log.Offsets().End < agreed {
				// Logs that were compacted apart do not break at the same offsets.
				f.agreed, entries = reconciled, nil
			}
		}
		if len(entries) > 0 || f.agreed >= log.Offsets().End {
			f.agreed = reconciled
		}
	}
	if len(entries) == 0 {
		return log, nil
	}
	// The leader's log may start in the middle of its first batch.
	if first, err := record.ParseHeader(entries); err == nil && first.BaseOffset < log.Offsets().End && log.Offsets().Start == log.Offsets().End {
		if log, err = f.truncate(log, first.BaseOffset); err != nil {
			return nil, err
		}
	}
	return log, log.AppendAsFollower(f.leaderEpoch, entries)
}

// truncate returns the log that replaces this one. After an error the replica is offline.
func (f *following) truncate(log *storage.Log, offset int64) (*storage.Log, error) {
	p, before := f.partition, log.Offsets()
	// What is cut may have displaced earlier records that the leader still has, so those must be copied again.
	// Only an unclean election comes to this; a replica that can be elected must keep what it has.
	if log.MayHaveCleaned(offset) && !p.role.Load().seats(p.manager.options.BrokerID) {
		offset = min(offset, before.Start)
	}
	log, err := p.manager.options.Logs.Truncate(log, offset)
	if err != nil {
		p.logger().WithError(err).Error("The log cannot be cut to match the leader's, so the replica is offline")
		p.fail(err)
		return nil, err
	}
	if before.Start < before.End {
		p.logger().Infof("Moved the log's end from offset %d to %d, to match the leader", before.End, log.Offsets().End)
	}
	log.OnProgress(p.onProgress)
	p.change(func(r *role) { r.log = log })
	f.distrustEnd(log)
	return log, nil
}

// throttled reports whether what this replica copies counts against the follower's rate.
func (f *following) throttled() bool {
	p := f.partition
	log := p.role.Load().log
	return f.behind && log != nil && log.Config().FollowerThrottled.Contains(p.id.Partition, p.manager.options.BrokerID)
}
