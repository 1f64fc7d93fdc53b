package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/tools/cli"
	"gregor/tools/client"
)

const (
	// stalledOutputGrace is how long a signal waits for output that nobody is reading.
	stalledOutputGrace = time.Second

	// lastWordTimeout is how long a cluster has to show that its silence was only a lack of records.
	lastWordTimeout = 5 * time.Second

	// rebalanceCheck is how often a wait that has run out looks whether the group has settled.
	rebalanceCheck = 20 * time.Millisecond
)

// printer writes what a reader polls to standard output.
type printer struct {
	*subscription
	out        *output
	limit      int64
	idle       time.Duration
	skipErrors bool
}

func (p *printer) run() error {
	signalled := p.cmd.Context()
	err := p.begin(signalled)
	if err == nil {
		err = p.printUntilStopped(signalled)
	}
	printed := p.out.close()
	if errors.Is(err, cli.ErrOutputClosed) {
		err = nil
	}
	if err = errors.Join(err, p.reader.finish(context.WithoutCancel(signalled))); err == nil || printed > 0 {
		fmt.Fprintf(p.cmd.ErrOrStderr(), "Processed a total of %d messages\n", printed)
	}
	return err
}

func (p *printer) printUntilStopped(signalled context.Context) error {
	ctx, stop := context.WithCancel(signalled)
	var background sync.WaitGroup
	var followErr error
	background.Go(func() {
		if err := p.follow(ctx); err != nil && ctx.Err() == nil {
			followErr = err
			stop()
		}
	})
	if p.out.ledger != nil {
		background.Go(func() { p.out.ledger.keep(ctx) })
	}
	go func() {
		if cli.AwaitOutputClosed(ctx, p.cmd) {
			stop()
		}
	}()

	printed := make(chan error, 1)
	go func() { printed <- p.print(ctx) }()
	var err error
	select {
	case err = <-printed:
	case <-signalled.Done():
		select {
		case err = <-printed:
		case <-time.After(stalledOutputGrace):
		}
	}
	stop()
	background.Wait()
	return cmp.Or(followErr, err)
}

// print returns nil at the limit, after the idle time, and when ctx ends.
func (p *printer) print(ctx context.Context) error {
	lastRecord := time.Now()
	for deadline := lastRecord.Add(p.idle); !p.finished(ctx); {
		fetches, err := p.reader.poll(ctx, deadline)
		if err != nil {
			return err
		}
		before := p.out.taken
		if err := p.write(ctx, fetches); err != nil || p.finished(ctx) {
			return err
		}
		if err := p.check(fetches); err != nil {
			return err
		}
		now := time.Now()
		if p.out.taken > before {
			lastRecord, deadline = now, now.Add(p.idle)
			continue
		}
		// Time spent in a rebalance says nothing about the topic.
		switch since, ready := p.reader.readySince(); {
		case now.Before(deadline):
		case !ready && now.Sub(lastRecord) > p.idle+p.client.Timeout:
			return fmt.Errorf("the group has not finished rebalancing in %v; see kafka-consumer-groups.sh --describe, or raise default.api.timeout.ms", p.client.Timeout)
		case !ready:
			deadline = now.Add(rebalanceCheck)
		case now.Sub(since) < p.idle:
			deadline = since.Add(p.idle)
		default:
			return p.confirmIdle(ctx)
		}
	}
	return nil
}

func (p *printer) finished(ctx context.Context) bool {
	return ctx.Err() != nil || p.out.taken == p.limit
}

func (p *printer) write(ctx context.Context, fetches kgo.Fetches) error {
	for record := range fetches.RecordsAll() {
		if p.out.taken == p.limit {
			break
		}
		if err := p.out.add(record); err != nil {
			err = fmt.Errorf("cannot decode offset %d of %s-%d: %w", record.Offset, record.Topic, record.Partition, err)
			if !p.skipErrors {
				return cmp.Or(p.out.flush(), fmt.Errorf("%w; check --formatter, or add --skip-message-on-error", err))
			}
			cli.Warn(p.cmd, "%v", err)
			p.out.skip(record)
		}
		if p.out.full() {
			if err := p.out.spill(); err != nil || ctx.Err() != nil {
				return err
			}
		}
	}
	return p.out.flush()
}

// check returns the first failure that the client will not get over by itself.
func (p *printer) check(fetches kgo.Fetches) error {
	for _, failure := range fetches.Errors() {
		_, lost := errors.AsType[*kgo.ErrDataLoss](failure.Err)
		_, ofGroup := errors.AsType[*kgo.ErrGroupSession](failure.Err)
		switch {
		case lost:
			cli.Warn(p.cmd, "%v", failure.Err)
		case ofGroup:
			if err := groupFailure(failure.Err); err != nil {
				return err
			}
		case errors.Is(failure.Err, kerr.CorruptMessage) || !passes(failure.Err):
			return fmt.Errorf("cannot read partition %d of topic %q: %w", failure.Partition, failure.Topic, client.Explain(failure.Err))
		}
	}
	return nil
}

// passes reports whether trying again may help.
func passes(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) || kerr.IsRetriable(err) || client.IsNetworkError(err)
}

// confirmIdle keeps an outage from passing for the end of the topic.
func (p *printer) confirmIdle(ctx context.Context) error {
	ping, cancel := context.WithTimeout(ctx, min(p.client.Timeout, lastWordTimeout))
	defer cancel()
	if err := p.client.Ping(ping); err != nil && ctx.Err() == nil {
		return fmt.Errorf("--timeout-ms ran out while no broker was answering: %w", client.Explain(err))
	}
	return nil
}
