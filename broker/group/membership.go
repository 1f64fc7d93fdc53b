package group

import (
	"context"
	"errors"

	"gregor/protocol"
)

// run gives a group's machine one event, and carries out its actions.
func (c *Coordinator) run(id string, event func(*group)) (*shard, error) {
	if id == "" {
		return nil, protocol.InvalidGroupID
	}
	s, err := c.lock(id)
	if err != nil {
		return nil, err
	}
	s.runAndUnlock(id, event)
	return s, nil
}

func (s *shard) runAndUnlock(id string, event func(*group)) {
	defer s.mu.Unlock()
	g := s.group(id)
	event(g)
	s.settle(g)
}

// ask is run for an event that may be answered by a later one. If ctx ends first, the call is taken back.
func (c *Coordinator) ask(ctx context.Context, id string, event func(*group, *call)) Answer {
	waiting := &call{done: make(chan reply, 1)}
	s, err := c.run(id, func(g *group) { event(g, waiting) })
	if err != nil {
		return Answer{Err: err}
	}
	select {
	case r := <-waiting.done:
		if r.Err == nil {
			if err := (Mark{s, r.after}).awaitAsLoading(ctx); err != nil {
				return Answer{Err: err}
			}
		}
		return r.Answer
	case <-ctx.Done():
		if s.lock() { // a shard that has stopped has released it already
			s.runAndUnlock(id, func(g *group) { g.abandon(waiting) })
		}
		return Answer{Err: protocol.NotCoordinator}
	}
}

// Join returns once the member is part of a generation. ctx must end if the client goes away.
func (c *Coordinator) Join(ctx context.Context, id string, j Join) Answer {
	return c.ask(ctx, id, func(g *group, waiting *call) { g.join(j, waiting) })
}

// Sync returns once the member has its assignment. ctx must end if the client goes away.
func (c *Coordinator) Sync(ctx context.Context, id string, s Sync) Answer {
	a := c.ask(ctx, id, func(g *group, waiting *call) { g.sync(s, waiting) })
	if errors.Is(a.Err, protocol.CoordinatorLoadInProgress) {
		a.Err = protocol.RebalanceInProgress // older clients take the other for fatal here
	}
	return a
}

// Heartbeat renews a member's session. While the group is being loaded it succeeds, since the session has yet to begin.
func (c *Coordinator) Heartbeat(id string, claim Claim) (outcome error) {
	_, err := c.run(id, func(g *group) { outcome = g.heartbeat(claim) })
	if err != nil && !errors.Is(err, protocol.CoordinatorLoadInProgress) {
		return err
	}
	return outcome
}

// Leave removes members, and returns the outcome for each.
func (c *Coordinator) Leave(id string, members []Identity) (outcomes []error, err error) {
	_, err = c.run(id, func(g *group) {
		for _, who := range members {
			outcomes = append(outcomes, g.leave(who))
		}
	})
	return outcomes, err
}
