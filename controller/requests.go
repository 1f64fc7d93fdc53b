package controller

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"gregor/protocol"
	"gregor/zkclient"
)

// What brokers and clients ask of the controller. Each call fails with
// protocol.NotController on any other broker, or if the term ends first.

// deliveryPatience is how long a request waits for the brokers to hear of its outcome.
const deliveryPatience = 2 * time.Second

// Outcomes says what became of each partition of a request; nil is success.
type Outcomes map[zkclient.TopicPartition]error

// ShutDown takes one life of a broker out of its ISRs and moves its leaders away. It
// returns the replicated partitions that the broker still leads, for want of a successor.
func (c *Controller) ShutDown(ctx context.Context, brokerID int32, brokerEpoch int64) ([]zkclient.TopicPartition, error) {
	remaining, err := c.ask(ctx, shutdownRequested{brokerID, brokerEpoch})
	return slices.SortedFunc(maps.Keys(remaining), zkclient.TopicPartition.Compare), err
}

// ElectLeaders holds elections for the partitions, or with nil for all that need one.
// An unclean one waits for the reports of live replicas, until they are overdue.
func (c *Controller) ElectLeaders(ctx context.Context, kind Election, partitions []zkclient.TopicPartition) (Outcomes, error) {
	outcomes, err := c.ask(ctx, electionRequested{kind, partitions})
	if err != nil {
		return nil, err
	}
	for range reportPatience + 1 {
		var waiting []zkclient.TopicPartition
		for name, outcome := range outcomes {
			if errors.Is(outcome, errReportsExpected) {
				waiting = append(waiting, name)
			}
		}
		if len(waiting) == 0 {
			break
		}
		select {
		case <-time.After(tickInterval):
		case <-ctx.Done():
			return outcomes, nil
		}
		again, err := c.ask(ctx, electionRequested{kind, waiting})
		if err != nil {
			return nil, err
		}
		for name, outcome := range again {
			if protocol.CodeOf(outcome) == protocol.ElectionNotNeeded {
				outcome = nil // an ordinary election has come first
			}
			outcomes[name] = outcome
		}
	}
	return outcomes, nil
}

// Reassign starts to move partitions to their targets. A nil target cancels a move.
func (c *Controller) Reassign(ctx context.Context, targets zkclient.Targets) (Outcomes, error) {
	return c.ask(ctx, reassignmentRequested{targets})
}

// Reassignments returns those in progress.
func (c *Controller) Reassignments(ctx context.Context) (map[zkclient.TopicPartition]zkclient.Assignment, error) {
	return call(ctx, c, func(_ context.Context, r *runner) (map[zkclient.TopicPartition]zkclient.Assignment, error) {
		return r.machine.reassignments(), nil
	})
}

// ask runs the round of a request, and waits for the brokers to be told.
func (c *Controller) ask(ctx context.Context, request event) (Outcomes, error) {
	type result struct {
		respond
		deliveries []<-chan struct{}
	}
	done, err := call(ctx, c, func(ctx context.Context, r *runner) (result, error) {
		err := r.handle(ctx, request)
		done := result{respond: r.response}
		for _, outbox := range r.outboxes {
			done.deliveries = append(done.deliveries, outbox.delivered())
		}
		return done, err
	})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, deliveryPatience)
	defer cancel()
	for _, delivered := range done.deliveries {
		select {
		case <-delivered:
		case <-ctx.Done():
		}
	}
	return done.outcomes, done.err
}

// call has the runner's goroutine do a task, whose error ends the term.
func call[T any](ctx context.Context, c *Controller, task func(context.Context, *runner) (T, error)) (none T, err error) {
	notController := protocol.Errorf(protocol.NotController, "broker %d is not the controller", c.cfg.Settings.ID)
	r := c.serving.Load()
	if r == nil {
		return none, notController
	}
	results := make(chan T, 1)
	tasks, run := r.tasks, func(ctx context.Context) error {
		result, err := task(ctx, r)
		if err == nil {
			results <- result
		}
		return err
	}
	for {
		select {
		case tasks <- run:
			tasks = nil
		case result := <-results:
			return result, nil
		case <-r.ended:
			return none, notController
		case <-ctx.Done():
			return none, protocol.Errorf(protocol.RequestTimedOut, "the controller did not finish in time, and may yet carry out the request")
		}
	}
}
