package group

import (
	"slices"

	"gregor/broker/coordinator"
	"gregor/protocol"
	"gregor/protocol/record"
)

// pendingOffset was committed in a transaction that is still open.
type pendingOffset struct {
	offset
	producerID int64
	// overtaken says that an offset from later in the log is in force. The last
	// record wins, whatever the order of the markers, as it will after compaction.
	overtaken bool
}

// position is one partition of one group.
type position struct {
	group *group
	protocol.TopicPartition
}

// Partition returns the partition that holds a group, which a transaction must include to commit for it.
func (c *Coordinator) Partition(id string) (protocol.TopicPartition, error) {
	s, err := c.shards.For(id)
	if err != nil {
		return protocol.TopicPartition{}, err
	}
	return s.journal.TopicPartition, nil
}

// WriteMarker ends a producer's transaction in a partition of the offsets topic,
// and commits or drops its pending offsets. It returns the end of the marker, which is not committed yet.
func (c *Coordinator) WriteMarker(partition int32, p coordinator.Producer, m record.Marker) (end int64, err error) {
	s, err := locked(c.shards.At(partition))
	if err != nil {
		return 0, err
	}
	defer s.mu.Unlock()
	if end, err = s.journal.AppendMarker(p, m); err != nil {
		return 0, err
	}
	s.written = end
	ended := s.transactions[p.ID]
	s.endTransaction(p.ID, m.Commit)
	for _, at := range ended {
		s.charge(at.group)
	}
	return end, nil
}

// put brings an offset into force.
func (g *group) put(o offset) {
	if g.offsetBytes += g.offsets.put(o); len(g.pending) > 0 {
		overtake(g.pending[o.topicPartition()])
	}
}

func overtake(earlier []pendingOffset) {
	for i := range earlier {
		earlier[i].overtaken = true
	}
}

// hold keeps an offset aside until its transaction ends.
func (s *shard) hold(g *group, producerID int64, o offset) {
	if g.pending == nil {
		g.pending = map[protocol.TopicPartition][]pendingOffset{}
	}
	tp := o.topicPartition()
	if i := g.pendingIndex(tp, producerID); i >= 0 {
		g.offsetBytes -= g.pending[tp][i].weight()
		g.pending[tp] = slices.Delete(g.pending[tp], i, i+1)
	} else {
		s.transactions[producerID] = append(s.transactions[producerID], position{g, tp})
	}
	held := pendingOffset{offset: o, producerID: producerID}
	g.pending[tp], g.offsetBytes = append(g.pending[tp], held), g.offsetBytes+held.weight()
}

func (g *group) pendingIndex(tp protocol.TopicPartition, producerID int64) int {
	return slices.IndexFunc(g.pending[tp], func(p pendingOffset) bool { return p.producerID == producerID })
}

func (s *shard) endTransaction(producerID int64, commit bool) {
	for _, at := range s.transactions[producerID] {
		g, tp := at.group, at.TopicPartition
		i, pending := g.pendingIndex(tp, producerID), g.pending[tp]
		if i < 0 {
			continue // deleted meanwhile
		}
		if commit && !pending[i].overtaken {
			g.offsetBytes += g.offsets.put(pending[i].offset)
			overtake(pending[:i])
		}
		g.offsetBytes -= pending[i].weight()
		if g.pending[tp] = slices.Delete(pending, i, i+1); len(pending) == 1 {
			delete(g.pending, tp)
		}
		g.written = s.written
		s.forgetIfUnused(g)
	}
	delete(s.transactions, producerID)
}
