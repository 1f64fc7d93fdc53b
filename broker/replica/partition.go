package replica

import (
	"slices"
	"sync"
	"sync/atomic"

	"gregor/conf"
	"gregor/protocol"
	"gregor/storage"
)

// AnyEpoch in place of a client's leader epoch skips the check.
const AnyEpoch = -1

// Partition is this broker's replica of one partition.
type Partition struct {
	manager *Manager
	id      protocol.TopicPartition
	role    atomic.Pointer[role]

	// appendMu keeps the role from changing between its check and the append.
	appendMu sync.Mutex

	mu sync.Mutex
	// appended trails the log's end until the write there has been entered in needDisk, if it belongs there.
	appended int64
	// needDisk lists the writes that the high watermark must not pass before they are synced.
	needDisk []span
	watchers []*Watcher
}

// role is replaced whole, so a request reads it without a lock.
type role struct {
	Assignment
	// log is nil while refusal says why it would not open.
	log *storage.Log
	// refusal is what clients are told, or nil if this replica leads.
	refusal error
	// epochStart is the log's end when this leader epoch began.
	epochStart int64
}

type span struct{ start, end int64 }

func newPartition(m *Manager, tp protocol.TopicPartition) *Partition {
	p := &Partition{manager: m, id: tp}
	p.role.Store(&role{Assignment: Assignment{TopicPartition: tp, LeaderEpoch: -1}, refusal: protocol.NotLeaderOrFollower})
	return p
}

func (p *Partition) assign(a Assignment, config conf.Topic) error {
	p.appendMu.Lock()
	defer p.appendMu.Unlock()
	old := p.role.Load()
	if a.LeaderEpoch < old.LeaderEpoch && a.TopicID == old.TopicID {
		return protocol.StaleControllerEpoch
	}
	log, err := p.manager.options.Logs.Open(p.id, storage.Topic{ID: a.TopicID, Config: config})
	next := &role{Assignment: a, log: log, epochStart: old.epochStart}

	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case err != nil:
		p.manager.options.Logger.WithField("partition", p.id.String()).WithError(err).Error("The partition is offline")
		err = protocol.Errorf(protocol.KafkaStorageError, "%v is offline: %v", p.id, err)
		next.refusal = err
	case a.Leader != p.manager.options.BrokerID:
		next.refusal = protocol.NotLeaderOrFollower
	case old.refusal != nil || old.LeaderEpoch != a.LeaderEpoch || old.log != log:
		p.beginEpoch(next)
	}
	p.role.Store(next)
	p.advance()
	p.wake()
	return err
}

// beginEpoch needs both locks.
func (p *Partition) beginEpoch(r *role) {
	r.log.StartEpoch(r.LeaderEpoch)
	r.log.OnSynced(p.onSynced)
	offsets := r.log.Offsets()
	r.epochStart, p.appended, p.needDisk = offsets.End, offsets.End, nil
	// Which of the uncommitted writes asked for the disk is no longer known, so all of them get it.
	if r.log.Config().FlushOnAck && offsets.HighWatermark < offsets.End && offsets.Synced < offsets.End {
		p.needDisk = []span{{offsets.HighWatermark, offsets.End}}
		r.log.RequestSync()
	}
}

func (p *Partition) onSynced() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.advance()
	p.wake()
}

// advance moves the high watermark as far as the in-sync replicas allow, and reports whether it moved. It needs p.mu.
func (p *Partition) advance() bool {
	r := p.role.Load()
	if r.refusal != nil || slices.ContainsFunc(r.ISR, func(id int32) bool { return id != r.Leader }) {
		return false
	}
	committed := p.appended
	if len(p.needDisk) > 0 {
		synced := r.log.Offsets().Synced
		p.needDisk = slices.DeleteFunc(p.needDisk, func(s span) bool { return s.end <= synced })
		if len(p.needDisk) > 0 {
			committed = p.needDisk[0].start
		}
	}
	return r.log.AdvanceHighWatermark(committed)
}

// Leader is a partition as its leader serves it, at one moment.
type Leader struct {
	role *role
}

// Leader returns the partition for a client that believes in this leader epoch, or why it cannot have it.
func (p *Partition) Leader(clientEpoch int32) (Leader, error) {
	r := p.role.Load()
	switch {
	case clientEpoch == AnyEpoch || clientEpoch == r.LeaderEpoch:
		return Leader{r}, r.refusal
	case clientEpoch < r.LeaderEpoch:
		return Leader{}, protocol.FencedLeaderEpoch
	}
	return Leader{}, protocol.UnknownLeaderEpoch
}

// Log returns the log, for reading.
func (l Leader) Log() *storage.Log { return l.role.log }

// Epoch returns the leader epoch.
func (l Leader) Epoch() int32 { return l.role.LeaderEpoch }

// Settled reports whether the high watermark has reached this epoch. Until then
// it may be lower than one that the previous leader showed to clients.
func (l Leader) Settled(offsets storage.Offsets) bool {
	return offsets.HighWatermark >= l.role.epochStart
}
