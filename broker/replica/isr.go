package replica

import (
	"slices"
	"time"

	"gregor/zkclient"
)

const (
	// lagChecks is how many checks in a row find a follower behind before it leaves the ISR.
	// Counting checks, not time, keeps a leader that was paused from blaming its followers.
	lagChecks        = 4
	minLagCheckPause = time.Millisecond
)

// proposal is a change to the ISR that is on its way to ZooKeeper. A partition has one at a time.
type proposal struct{ zkclient.ISRChange }

func (f *follower) keptUp(t *tenure) { f.goal.end, f.goal.synced, f.strikes = t.appended, t.syncTo, 0 }

func (f *follower) lagging() bool { return f.strikes >= lagChecks }

func (m *Manager) watchLag() {
	for sleep(m.ctx, max(m.options.Replication.MaxLag/lagChecks, minLagCheckPause)) {
		for _, p := range m.hosted() {
			if p.role.Load().tenure != nil {
				p.checkLag()
			}
		}
	}
}

func (p *Partition) checkLag() {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := p.role.Load()
	if r.tenure == nil {
		return
	}
	dropped := false
	for i := range r.tenure.followers {
		f := &r.tenure.followers[i]
		if f.offered = -1; f.end >= f.goal.end && f.synced >= f.goal.synced {
			f.keptUp(r.tenure)
		} else if f.strikes++; f.lagging() && f.holdsBack() {
			f.joining, dropped = false, true
		}
	}
	if dropped {
		p.advance(r)
		p.reviewISR(r)
	}
}

// reviewISR proposes the ISR that the followers' progress calls for, if that is another. It needs p.mu.
func (p *Partition) reviewISR(r *role) {
	t := r.tenure
	if t.proposal != nil {
		return
	}
	// The previous leader may have committed anything that this one began with.
	committed := max(r.log.Offsets().HighWatermark, t.start)
	var leaving []int32
	var joining []*follower
	for i := range t.followers {
		switch f := &t.followers[i]; {
		case f.inISR && f.lagging():
			leaving = append(leaving, f.id)
		case f.joining && f.end >= committed && f.synced >= min(t.syncTo, committed):
			joining = append(joining, f)
		}
	}
	if len(leaving)+len(joining) == 0 && (len(r.Eligible) == 0 || len(r.ISR) < r.quorum()) {
		return
	}
	change := zkclient.ISRChange{
		Partition: p.id, TopicID: p.topicID, Leader: r.Leader, LeaderEpoch: r.LeaderEpoch,
		ISR: without(r.ISR, leaving), Joining: map[int32]int64{},
	}
	for _, f := range joining {
		change.ISR, change.Joining[f.id], f.proposed = append(change.ISR, f.id), f.brokerEpoch, true
	}
	if len(change.ISR) < r.quorum() {
		change.Eligible = without(slices.Concat(r.Eligible, leaving), change.ISR)
	}
	t.proposal = &proposal{change}
	p.manager.proposals.add(p)
}

func without(ids, unwanted []int32) []int32 {
	return slices.DeleteFunc(slices.Clone(ids), func(id int32) bool { return slices.Contains(unwanted, id) })
}

func (p *Partition) currentProposal() *proposal {
	p.mu.Lock()
	defer p.mu.Unlock()
	if t := p.role.Load().tenure; t != nil {
		return t.proposal
	}
	return nil
}

// writeProposals writes whatever has gathered during the last write in the next. It never gives up
// on a proposal: until its outcome is known, the high watermark waits for the old ISR and the new.
func (m *Manager) writeProposals() {
	for m.proposals.ready.await(m.ctx) {
		proposals := map[*Partition]*proposal{}
		var changes []zkclient.ISRChange
		for _, p := range m.proposals.take(nil) {
			if proposal := p.currentProposal(); proposal != nil {
				proposals[p], changes = proposal, append(changes, proposal.ISRChange)
			}
		}
		var written map[zkclient.TopicPartition]zkclient.PartitionState
		if len(changes) == 0 || !m.persist("write ISR changes", func(session *zkclient.Session) (err error) {
			written, err = session.ChangeISRs(m.ctx, changes)
			return err
		}) {
			continue
		}
		shrunk := map[int32][]*Partition{}
		for p, proposal := range proposals {
			_, accepted := written[proposal.Partition]
			for _, id := range p.settle(proposal, accepted) {
				shrunk[id] = append(shrunk[id], p)
			}
		}
		for id, partitions := range shrunk {
			m.options.Logger.Warnf("Broker %d has fallen behind, and has left the ISR of %d partitions, such as %v", id, len(partitions), partitions[0].id)
		}
	}
}

// settle takes on the outcome of a proposal, and returns who left the ISR by it.
func (p *Partition) settle(proposal *proposal, accepted bool) (left []int32) {
	if !accepted {
		p.appendMu.Lock()
		defer p.appendMu.Unlock()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	next := *p.role.Load()
	t := next.tenure
	if t == nil || t.proposal != proposal {
		return nil
	}
	if t.proposal = nil; !accepted {
		// The controller has moved on. It has been told to say how, in case it never did.
		next.tenure = nil
		p.setRole(&next)
		return nil
	}
	left = without(next.ISR, proposal.ISR)
	next.ISR, next.Eligible = proposal.ISR, proposal.Eligible
	for i := range t.followers {
		f := &t.followers[i]
		f.inISR, f.proposed = slices.Contains(next.ISR, f.id), false
		f.joining = f.joining && !f.inISR
		// One that caught up while it was being dropped has no reason to speak again.
		if slices.Contains(left, f.id) && f.end >= t.appended {
			f.join(t)
		}
	}
	p.setRole(&next)
	return left
}
