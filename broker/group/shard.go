package group

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"gregor/broker/coordinator"
	"gregor/protocol"
)

// group is a machine with its offsets, and what runs it.
type group struct {
	machine
	offsets offsets
	// pending has the offsets of open transactions, in the order of the log.
	pending map[protocol.TopicPartition][]pendingOffset
	// offsetBytes is the weight of both kinds.
	offsetBytes int
	charged     coordinator.Share

	// stored is the end of the group's own last record, and written that of the last write that changed it or its offsets.
	stored, written int64
	// timer is nil unless the machine has a deadline. It fires at alarm, which may be early but never late.
	timer *time.Timer
	alarm time.Time
}

// shard holds the groups of one partition of the offsets topic.
type shard struct {
	owner   *Coordinator
	journal *coordinator.Journal

	mu      sync.Mutex
	stopped bool
	around  surroundings
	groups  map[string]*group
	topics  map[topic]*topic
	// transactions lists where each producer has pending offsets.
	transactions map[int64][]position
	// written is the end of the last write.
	written int64
	// expiry is nil while there is no group.
	expiry *time.Timer

	batch batch
	// recent are the details that the next offset is likely to share.
	recent *details
}

func (c *Coordinator) newShard(journal *coordinator.Journal) *shard {
	s := &shard{owner: c, journal: journal, groups: map[string]*group{}, topics: map[topic]*topic{}, transactions: map[int64][]position{}}
	s.around = surroundings{settings: c.settings, unique: randomUUID, store: s.store, affords: s.affords, maxMemberBytes: c.maxMemberBytes}
	return s
}

func randomUUID() string {
	var id [16]byte
	_, _ = rand.Read(id[:]) // crypto/rand never fails
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}

// lock gives the caller the shard and its machines the time, unless the tenure has ended.
func (s *shard) lock() bool {
	if s.mu.Lock(); s.stopped {
		s.mu.Unlock()
		return false
	}
	s.around.now = time.Now()
	return true
}

// locked locks the result of a look-up.
func locked(s *shard, err error) (*shard, error) {
	if err == nil && !s.lock() {
		return nil, protocol.NotCoordinator
	}
	return s, err
}

// Start implements coordinator.Shard.
func (s *shard) Start() {
	s.lock()
	defer s.mu.Unlock()
	for _, g := range s.groups {
		s.owner.budget.Load(&g.charged, g.weight())
		g.resume()
		s.settle(g)
	}
	s.scheduleExpiry()
	s.owner.auditor.add(s)
}

// Stop implements coordinator.Shard.
func (s *shard) Stop() {
	s.owner.auditor.remove(s)
	s.lock()
	defer s.mu.Unlock()
	s.stopped = true
	for _, g := range s.groups {
		g.stop()
		s.act(g)
		g.setAlarm(s, time.Time{})
		s.charge(g)
	}
	if s.expiry != nil {
		s.expiry.Stop()
	}
}

// group returns the group of this id, which is new if need be. The caller must settle it.
func (s *shard) group(id string) *group {
	g := s.groups[id]
	if g == nil {
		// An earlier group's removal may not be committed yet.
		g = &group{machine: newMachine(&s.around, id), written: s.written}
		s.groups[id] = g
	}
	return g
}

// settle follows each event of a group's machine.
func (s *shard) settle(g *group) {
	s.act(g)
	g.setAlarm(s, g.nextTick())
	s.forgetIfUnused(g)
	s.charge(g)
	s.scheduleExpiry()
}

// act carries out a machine's actions. Each client's own goroutine does the rest, outside the lock.
func (s *shard) act(g *group) {
	for _, r := range s.around.replies {
		r.after = g.stored
		r.to.done <- r
	}
	for _, note := range s.around.notes {
		s.journal.Logger.Infof("Group %q: %s", g.id, note)
	}
	s.around.replies, s.around.notes = nil, nil
}

// setAlarm leaves the timer alone when a deadline moves away, as each heartbeat makes one do.
func (g *group) setAlarm(s *shard, at time.Time) {
	switch {
	case at.IsZero() && g.timer != nil:
		g.timer.Stop()
		g.timer = nil
	case at.IsZero():
	case g.timer == nil:
		g.alarm, g.timer = at, time.AfterFunc(at.Sub(g.now), func() { s.ring(g) })
	case g.alarm.IsZero() || at.Before(g.alarm):
		g.alarm = at
		g.timer.Reset(at.Sub(g.now))
	}
}

func (s *shard) ring(g *group) {
	if !s.lock() {
		return
	}
	defer s.mu.Unlock()
	if g.timer != nil {
		g.alarm = time.Time{}
		g.tick()
		s.settle(g)
	}
}

// vacant reports whether nothing would be lost with the group but its generation.
func (g *group) vacant() bool {
	return g.state == Empty && len(g.invited) == 0 && len(g.offsets) == 0 && len(g.pending) == 0
}

// forgetIfUnused drops a group of which the log holds nothing.
func (s *shard) forgetIfUnused(g *group) {
	if g.generation == 0 && g.vacant() {
		s.forget(g)
	}
}

func (s *shard) forget(g *group) {
	g.enter(Dead)
	g.setAlarm(s, time.Time{})
	delete(s.groups, g.id)
	s.charge(g)
}

// appendBatch empties the shard's batch into the log, on behalf of a group and within a producer's transaction, if any.
func (s *shard) appendBatch(g *group, producer *coordinator.Producer) (err error) {
	defer s.batch.reset()
	var end int64
	if producer != nil {
		end, err = s.journal.AppendInTransaction(*producer, s.batch.records...)
	} else {
		end, err = s.journal.Append(s.batch.records...)
	}
	if err == nil {
		s.written, g.written = end, end
	}
	return err
}

func tooLarge(err error) bool {
	return errors.Is(err, protocol.MessageTooLarge) || errors.Is(err, protocol.RecordListTooLarge)
}

func (s *shard) store(m *machine) error {
	g := s.groups[m.id]
	s.batch.addGroup(m)
	err := s.appendBatch(g, nil)
	if err == nil {
		g.stored = g.written
	} else if tooLarge(err) {
		s.journal.Logger.WithError(err).Errorf("Group %q cannot work with these %d members until max.message.bytes of %s is raised", m.id, len(m.members), s.journal.Topic)
		return protocol.UnknownServerError // clients know no better code for this
	}
	return err
}

// Mark is a place in the log that an answer rests on. The zero value is always committed.
type Mark struct {
	shard *shard
	end   int64
}

// mark returns what an answer about a group rests on, given nil for one that does not exist.
func (s *shard) mark(g *group) Mark {
	if g == nil {
		return Mark{s, s.written}
	}
	return Mark{s, g.written}
}

// awaitAsLoading is Await for requests whose older clients give up on COORDINATOR_NOT_AVAILABLE, but retry while a group loads.
func (m Mark) awaitAsLoading(ctx context.Context) error {
	err := m.Await(ctx)
	if errors.Is(err, protocol.CoordinatorNotAvailable) {
		return protocol.CoordinatorLoadInProgress
	}
	return err
}

// Await returns once the log is committed up to the mark, for which it waits at most offsets.commit.timeout.ms.
func (m Mark) Await(ctx context.Context) error {
	if m.end == 0 || m.shard.journal.Committed(m.end) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, m.shard.owner.settings.CommitTimeout)
	defer cancel()
	return m.shard.journal.Await(ctx, m.end)
}
