package replica

import (
	"sync"
	"time"

	"gregor/protocol"
	"gregor/storage"
)

// follower is what a leader knows of another replica in one leader epoch.
type follower struct {
	id          int32
	brokerEpoch int64
	// start, end, synced and cleaned are its log's offsets. end is -1 until it has fetched.
	start, end, synced, cleaned int64
	// offered is the leader's log end when the follower was last sent all there was, or -1.
	offered int64

	inISR bool
	// joining says that it has caught up. The high watermark waits for it from then on, so that it stays that way.
	joining bool
	// proposed says that ZooKeeper may have it in the ISR already.
	proposed bool

	// goal is where the leader's log stood when the follower was last found to have kept up, strikes checks ago.
	goal    struct{ end, synced int64 }
	strikes int
}

func newFollower(id int32, inISR bool) follower {
	return follower{id: id, brokerEpoch: -1, end: -1, offered: -1, inISR: inISR}
}

func (f *follower) holdsBack() bool { return f.inISR || f.joining || f.proposed }

// join has the high watermark wait for a follower that has caught up with it. One
// that was dropped must first sync what it owed then, or a disk that hangs would stop every write again.
func (f *follower) join(t *tenure) {
	if !f.joining && f.end >= t.start && f.synced >= f.goal.synced {
		f.joining = true
		f.keptUp(t)
	}
}

func (t *tenure) follower(id int32) *follower {
	for i := range t.followers {
		if t.followers[i].id == id {
			return &t.followers[i]
		}
	}
	return nil
}

// Position is what a follower says of its log when it fetches.
type Position struct {
	LeaderEpoch int32
	// LastEpoch is the leader epoch of the batch before End, or -1.
	LastEpoch                   int32
	Start, End, Synced, Cleaned int64
}

// RecordFetch takes note of how far a follower has come, if its log is a prefix
// of this one. If not, it returns where to cut, unless a read there will be out of range.
func (p *Partition) RecordFetch(id int32, brokerEpoch int64, at Position) (diverging *protocol.EpochEnd, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := p.role.Load()
	f, err := r.followerIn(id, at.LeaderEpoch)
	if err != nil {
		return nil, err
	}
	if own := r.log.EndOfEpoch(at.LastEpoch); at.LastEpoch >= 0 && (own.Epoch < at.LastEpoch || own.End < at.End) {
		return &own, nil
	}
	offsets := r.log.Offsets()
	switch {
	case at.End < offsets.Start || at.End > offsets.End:
		return nil, nil
	case brokerEpoch < f.brokerEpoch:
		return nil, protocol.StaleBrokerEpoch
	case brokerEpoch > f.brokerEpoch:
		f.brokerEpoch, f.start, f.end, f.synced, f.cleaned, f.joining = brokerEpoch, 0, -1, 0, 0, false
	}
	// A follower has two connections, so an older word may come later.
	f.end, f.synced = max(f.end, at.End), max(f.synced, min(at.Synced, at.End))
	if at.Start > f.start {
		f.start = at.Start
		p.notify(clients)
	}
	if at.Cleaned > f.cleaned {
		f.cleaned = at.Cleaned
		p.shareCleaned(r)
	}
	if !f.inISR {
		if f.end >= offsets.HighWatermark || f.offered >= 0 && f.end >= f.offered {
			f.join(r.tenure)
		}
		p.reviewISR(r)
	}
	p.advance(r)
	return nil, nil
}

// shareCleaned tells every replica how far all have been compacted. One that is
// assigned counts whether or not it is in sync, or even up. It needs p.mu.
func (p *Partition) shareCleaned(r *role) {
	if !r.log.Config().Compact {
		return
	}
	cleaned := r.log.Offsets().Cleaned
	for _, id := range r.Replicas {
		if f := r.tenure.follower(id); f != nil {
			cleaned = min(cleaned, f.cleaned)
		} else if id != r.Leader {
			cleaned = 0
		}
	}
	r.log.SetCleaning(protocol.Cleaning{ByAll: cleaned})
	if news := (protocol.Cleaning{ByAll: cleaned, Awaited: r.log.AwaitedCleaning()}); news != r.tenure.cleaning {
		r.tenure.cleaning = news
		p.notify(followers)
	}
}

func (r *role) followerIn(id, leaderEpoch int32) (*follower, error) {
	if leaderEpoch == AnyEpoch {
		return nil, protocol.FencedLeaderEpoch
	}
	if err := r.checkEpoch(leaderEpoch); err != nil {
		return nil, err
	}
	if f := r.tenure.follower(id); f != nil {
		return f, nil
	}
	return nil, protocol.NotLeaderOrFollower
}

// Copy is what a leader has for a follower.
type Copy struct {
	storage.ReadResult
	SyncTo   int64
	Cleaning protocol.Cleaning
	// Throttled says that the records count against the leader's rate, and must be given to Manager.Sent if they are.
	Throttled bool
	// RetryIn, if not zero, is when the throttle may let through records that it has held back.
	RetryIn time.Duration
}

// ReadFor reads for a follower, past the high watermark.
func (p *Partition) ReadFor(id, leaderEpoch int32, read storage.Read) (c Copy, err error) {
	p.mu.Lock()
	r := p.role.Load()
	f, err := r.followerIn(id, leaderEpoch)
	inSync := err == nil && f.holdsBack()
	p.mu.Unlock()
	if err != nil {
		return c, err
	}
	if c.Throttled = !inSync && r.log.Config().LeaderThrottled.Contains(p.id.Partition, r.Leader); c.Throttled {
		if read.MaxBytes, c.RetryIn = p.manager.leaderThrottle.allow(read.MaxBytes); c.RetryIn > 0 {
			read.AtLeastOne = false
		}
	}
	read.Isolation = storage.ReadAll
	c.ReadResult, err = r.log.Read(read)

	p.mu.Lock()
	defer p.mu.Unlock()
	// A replica that has stopped leading meanwhile may have appended another leader's records.
	if _, changed := p.role.Load().followerIn(id, leaderEpoch); changed != nil {
		return Copy{}, changed
	}
	c.Cleaning = r.tenure.cleaning
	if c.SyncTo = r.tenure.syncTo; err == nil && !c.More {
		f.offered, c.RetryIn = c.End, 0
	}
	return c, err
}

// Sent counts throttled bytes against the leader's rate.
func (m *Manager) Sent(bytes int) { m.leaderThrottle.record(bytes) }

// followerFetches lets a follower, over another connection, end the wait of its own fetches.
type followerFetches struct {
	mu         sync.Mutex
	interrupts map[chan struct{}]int32
}

// OnInterrupt has c receive whenever Interrupt is called for a follower, until the returned function is. c must have a buffer.
func (m *Manager) OnInterrupt(followerID int32, c chan struct{}) (stop func()) {
	f := &m.followerFetches
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.interrupts == nil {
		f.interrupts = map[chan struct{}]int32{}
	}
	f.interrupts[c] = followerID
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.interrupts, c)
	}
}

// Interrupt has a follower's waiting fetches answered now, since it wants to ask for more partitions.
func (m *Manager) Interrupt(followerID int32) {
	f := &m.followerFetches
	f.mu.Lock()
	defer f.mu.Unlock()
	for c, id := range f.interrupts {
		if id == followerID {
			signal(c).raise()
		}
	}
}
