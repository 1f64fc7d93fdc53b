package replica

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/sirupsen/logrus"

	"gregor/conf"
	"gregor/protocol"
	"gregor/storage"
	"gregor/zkclient"
)

// AnyEpoch in place of a client's leader epoch skips the check.
const AnyEpoch = -1

// Partition is this broker's replica of one partition.
type Partition struct {
	manager *Manager
	id      protocol.TopicPartition
	topicID protocol.TopicID
	// role changes only under mu. Only a leader's ISR changes without appendMu too.
	role atomic.Pointer[role]

	// appendMu keeps the role from changing between its check and a write to the log.
	appendMu sync.Mutex
	config   conf.Topic

	mu        sync.Mutex
	observers []observation
}

// role is replaced whole, so a request reads it without a lock.
type role struct {
	Assignment
	// log is nil until it is opened, and while failure says why it cannot be used.
	log     *storage.Log
	failure error

	// At most one of these is set.
	tenure    *tenure
	following *following
	// spent says that this replica has led in this leader epoch, or was stopped in it, and may not take it up again.
	spent bool
	// resting keeps a replica that has just failed offline for a while, so that it cannot fail and return in a loop.
	resting bool
	// electable says that the replica has failed, and the controller has not yet shown that it no longer counts on it.
	electable bool
}

func newPartition(m *Manager, tp protocol.TopicPartition, topicID protocol.TopicID, config conf.Topic) *Partition {
	p := &Partition{manager: m, id: tp, topicID: topicID, config: config}
	p.role.Store(&role{Assignment: Assignment{Leader: zkclient.NoLeader, LeaderEpoch: -1}})
	return p
}

func (p *Partition) key() Key { return Key{p.topicID, p.id.Partition} }

func (p *Partition) logger() logrus.FieldLogger {
	return p.manager.options.Logger.WithField("partition", p.id.String())
}

func (p *Partition) assign(a Assignment) Outcome {
	p.appendMu.Lock()
	defer p.appendMu.Unlock()
	old := p.role.Load()
	led, seated := a.Leader != zkclient.NoLeader, a.seats(p.manager.options.BrokerID)
	switch sameEpoch := a.LeaderEpoch == old.LeaderEpoch; {
	case a.LeaderEpoch < old.LeaderEpoch:
		return Outcome{Err: protocol.StaleControllerEpoch}
	case sameEpoch && a.Leader == p.manager.options.BrokerID && old.spent:
		// A leader knows its ISR better than the controller does.
		p.change(func(r *role) { r.Replicas, r.Adding = a.Replicas, a.Adding })
		return Outcome{Err: old.offline(p)}
	case sameEpoch && old.following != nil && a.Leader == old.Leader && a.LeaderAddress == old.LeaderAddress:
		return Outcome{}
	case old.resting:
		p.change(func(r *role) { r.Assignment, r.electable = a, r.electable && led && seated })
		return Outcome{Err: old.offline(p)}
	}

	// By naming a leader the controller shows that it has taken a loss into account,
	// unless it has counted on this replica all along and has yet to hear of it.
	countedOn := old.Leader != zkclient.NoLeader && seated
	log, err := p.manager.options.Logs.Open(p.id, storage.Topic{ID: p.topicID, Config: p.config, IsNew: a.IsNew, AcceptLoss: led && !countedOn})
	_, lost := errors.AsType[*storage.LossError](err)
	next := &role{Assignment: a, log: log, failure: err, spent: old.spent && a.LeaderEpoch == old.LeaderEpoch, resting: lost && led}
	if log != nil {
		log.OnProgress(p.onProgress)
	}
	if log != nil && led {
		log.Trust()
		if a.Leader != p.manager.options.BrokerID {
			next.following = newFollowing(p, next)
		}
	}
	p.mu.Lock()
	if log != nil && a.Leader == p.manager.options.BrokerID {
		p.lead(p.role.Load(), next)
	}
	p.setRole(next)
	p.mu.Unlock()

	if report := next.report(); report != nil && !led {
		return Outcome{Report: report}
	}
	if err != nil && old.failure == nil {
		p.logger().WithError(err).Error("The replica is offline")
	}
	return Outcome{Err: next.offline(p)}
}

// offline returns why the replica's log cannot be used, or nil.
func (r *role) offline(p *Partition) error {
	if r.failure == nil {
		return nil
	}
	return protocol.Errorf(protocol.KafkaStorageError, "%v is offline: %v", p.id, r.failure)
}

// setRole needs p.mu.
func (p *Partition) setRole(next *role) {
	old := p.role.Swap(next)
	if old.following != next.following {
		// In this order, so that a fetcher which both use is kept.
		next.following.start()
		old.following.stop()
	}
	if old.tenure != next.tenure {
		p.manager.options.TenureChanged(p.id)
	}
	if next.mayReturn() {
		p.manager.someMayReturn.Store(true)
	}
	if next.tenure != nil {
		p.advance(next)
		p.reviewISR(next)
		p.shareCleaned(next)
	}
	p.notify(everyone)
}

// change replaces the role with an edited copy.
func (p *Partition) change(edit func(*role)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	next := *p.role.Load()
	edit(&next)
	p.setRole(&next)
}

// stop has the replica neither lead nor follow until it is assigned again. It leads only in a later epoch.
func (p *Partition) stop(leaderEpoch int32) {
	p.appendMu.Lock()
	defer p.appendMu.Unlock()
	p.change(func(r *role) {
		r.tenure, r.following, r.spent, r.LeaderEpoch = nil, nil, true, max(r.LeaderEpoch, leaderEpoch)
	})
}

// fail takes the replica offline. It needs appendMu.
func (p *Partition) fail(cause error) {
	p.change(func(r *role) {
		r.tenure, r.following, r.log, r.failure = nil, nil, nil, cause
		r.resting, r.electable = true, true
	})
	p.manager.offlineChanged.raise()
}

func (p *Partition) reconfigure(config conf.Topic) {
	p.appendMu.Lock()
	defer p.appendMu.Unlock()
	p.config = config
	if log := p.role.Load().log; log != nil {
		log.SetConfig(config)
		p.change(func(*role) {}) // min.insync.replicas may have moved
	}
}

// onProgress follows each sync and each cleaning of the log.
func (p *Partition) onProgress() {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch r := p.role.Load(); {
	case r.tenure != nil:
		p.advance(r)
		p.shareCleaned(r)
		p.notify(clients) // some wait for this disk alone
	case r.following != nil:
		r.following.reportSynced()
	}
}

// MayLead reports whether there is such a replica, and its log is whole and open.
func (p *Partition) MayLead() bool { return p != nil && p.role.Load().log != nil }

// refusal returns what clients are told, or nil if this replica leads.
func (r *role) refusal() error {
	switch {
	case r.tenure != nil:
		return nil
	case r.failure != nil:
		return protocol.KafkaStorageError
	}
	return protocol.NotLeaderOrFollower
}

// checkEpoch returns why someone who believes in this leader epoch is not served, or nil.
func (r *role) checkEpoch(epoch int32) error {
	switch {
	case epoch == AnyEpoch || epoch == r.LeaderEpoch:
		return r.refusal()
	case epoch < r.LeaderEpoch:
		return protocol.FencedLeaderEpoch
	}
	return protocol.UnknownLeaderEpoch
}

// Leader is a partition as its leader serves it, at one moment.
type Leader struct {
	partition *Partition
	role      *role
}

// Leader returns the partition for a client that believes in this leader epoch, or why it cannot have it.
func (p *Partition) Leader(clientEpoch int32) (Leader, error) {
	r := p.role.Load()
	return Leader{p, r}, r.checkEpoch(clientEpoch)
}

// FollowerLog returns the log of a replica that follows, for reading, and otherwise nil.
func (p *Partition) FollowerLog() *storage.Log {
	if p == nil {
		return nil
	}
	if r := p.role.Load(); r.following != nil {
		return r.log
	}
	return nil
}

// Log returns the log, for reading.
func (l Leader) Log() *storage.Log { return l.role.log }

// Epoch returns the leader epoch.
func (l Leader) Epoch() int32 { return l.role.LeaderEpoch }

// Settled reports whether the high watermark has reached the point where this
// replica took over. Until then it may be lower than one that the previous leader showed to clients.
func (l Leader) Settled(offsets storage.Offsets) bool {
	return offsets.HighWatermark >= l.role.tenure.start
}
