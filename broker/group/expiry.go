package group

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"gregor/protocol"
)

const (
	// consumerProtocolType is the one whose metadata the coordinator looks into, for the topics.
	consumerProtocolType = "consumer"
	// maxTombstones is how many a batch is first tried with.
	maxTombstones = 1000
)

func (s *shard) scheduleExpiry() {
	if s.expiry == nil && len(s.groups) > 0 {
		s.expiry = time.AfterFunc(s.owner.settings.RetentionCheckInterval, s.expire)
	}
}

// expire removes the offsets whose time has run out, and the groups that are left with nothing.
func (s *shard) expire() {
	if !s.lock() {
		return
	}
	defer s.mu.Unlock()
	for _, g := range s.groups {
		expired := g.expired()
		err := s.deleteOffsets(g, expired)
		if err == nil && g.vacant() {
			err = s.deleteGroup(g)
		}
		if err != nil {
			s.journal.Logger.WithError(err).Warn("Expired offsets stay until the next check")
			break
		}
		if len(expired) > 0 {
			s.journal.Logger.Infof("Group %q: %d of its offsets expired", g.id, len(expired))
		}
	}
	s.expiry = nil
	s.scheduleExpiry()
}

// expired lists the offsets that have been out of use for the retention time. An offset is in use while
// a member subscribes to its topic, and in a rebalance, when what the members subscribe to is not known.
func (g *group) expired() (partitions []protocol.TopicPartition) {
	if g.state != Empty && g.state != Stable || len(g.invited) > 0 {
		return nil
	}
	now, subscribes := g.now.UnixMilli(), g.subscriptions()
	for o := range g.offsets.all() {
		lastUse := o.committedAt
		if g.state == Empty {
			lastUse = max(lastUse, g.since)
		}
		due := lastUse <= now-g.settings.Retention.Milliseconds()
		if o.expiresAt != noTime {
			due = o.expiresAt <= now
		}
		if tp := o.topicPartition(); due && !subscribes(tp.Topic) && len(g.pending[tp]) == 0 {
			partitions = append(partitions, tp)
		}
	}
	return partitions
}

// subscriptions returns a test of whether any member reads a topic. Members whose metadata says nothing of that may read any.
func (m *machine) subscriptions() func(topic string) bool {
	topics := map[string]bool{}
	for _, mb := range m.members {
		for _, p := range mb.Protocols {
			r := kbin.Reader{Src: p.Metadata}
			r.Int16() // every version begins alike
			for n := r.ArrayLen(); n > 0 && r.Ok(); n-- {
				topics[r.UnsafeString()] = true
			}
			if m.protocolType != consumerProtocolType || !r.Ok() {
				return func(string) bool { return true }
			}
		}
	}
	return func(topic string) bool { return topics[topic] }
}

// deleteOffsets writes tombstones in as many batches as it takes. After an error, some may have been deleted.
// It goes from last to first, so that no offset has to move up, now or in a replay.
func (s *shard) deleteOffsets(g *group, partitions []protocol.TopicPartition) error {
	defer s.charge(g)
	for limit := maxTombstones; len(partitions) > 0; {
		some := partitions[max(0, len(partitions)-limit):]
		for _, tp := range slices.Backward(some) {
			s.batch.addTombstone(s.batch.offsetKey(g.id, tp))
		}
		if err := s.appendBatch(g, nil); tooLarge(err) && len(some) > 1 {
			limit = len(some) / 2
			continue
		} else if err != nil {
			return err
		}
		for _, tp := range slices.Backward(some) {
			g.erase(tp)
		}
		partitions = partitions[:len(partitions)-len(some)]
	}
	return nil
}

// erase is what a tombstone does. It also takes the pending offsets before it, as compaction will.
func (g *group) erase(tp protocol.TopicPartition) {
	g.offsetBytes -= g.offsets.remove(tp)
	for _, p := range g.pending[tp] {
		g.offsetBytes -= p.weight()
	}
	delete(g.pending, tp)
}

// deleteGroup removes an empty group that has no offsets left.
func (s *shard) deleteGroup(g *group) error {
	if g.generation != 0 {
		s.batch.addTombstone(s.batch.groupKey(g.id))
		if err := s.appendBatch(g, nil); err != nil {
			return err
		}
	}
	s.forget(g)
	return nil
}
