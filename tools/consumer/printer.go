package consumer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/tools/cli"
	"gregor/tools/client"
)

const (
	writeBytes = 64 << 10

	// stalledOutputGrace is how long a signal waits for output that nobody is reading.
	stalledOutputGrace = time.Second

	// lastWordTimeout is how long a cluster has to show that its silence was only a lack of records.
	lastWordTimeout = 5 * time.Second
)

// printer writes what the client fetches to standard output.
type printer struct {
	cmd       *cobra.Command
	client    *client.Client
	formatter *formatter
	limit     int64
	idle      time.Duration

	buffer   []byte
	buffered int64 // records in buffer
	printed  atomic.Int64
}

func (p *printer) run(s *subscription) error {
	signalled := p.cmd.Context()
	if err := s.begin(signalled); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(signalled)
	var following sync.WaitGroup
	var followErr error
	following.Go(func() {
		if err := s.follow(ctx); err != nil && ctx.Err() == nil {
			followErr = err
			stop()
		}
	})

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
	following.Wait()

	if errors.Is(err, cli.ErrOutputClosed) {
		err = nil
	}
	if err = errors.Join(err, followErr); err == nil || p.printed.Load() > 0 {
		fmt.Fprintf(p.cmd.ErrOrStderr(), "Processed a total of %d messages\n", p.printed.Load())
	}
	return err
}

// print returns nil at the limit, after the idle time, and when ctx ends.
func (p *printer) print(ctx context.Context) error {
	for deadline := time.Now().Add(p.idle); p.printed.Load() < p.limit; {
		poll, cancel := context.WithDeadline(ctx, deadline)
		fetches := p.client.PollFetches(poll)
		cancel()
		before := p.printed.Load()
		if err := p.write(ctx, fetches); err != nil {
			return err
		}
		if p.finished(ctx) {
			break
		}
		if err := p.check(fetches); err != nil {
			return err
		}
		if p.printed.Load() > before {
			deadline = time.Now().Add(p.idle)
		} else if !time.Now().Before(deadline) {
			return p.confirmIdle(ctx)
		}
	}
	return nil
}

func (p *printer) finished(ctx context.Context) bool {
	return ctx.Err() != nil || p.printed.Load() == p.limit
}

func (p *printer) write(ctx context.Context, fetches kgo.Fetches) error {
	for record := range fetches.RecordsAll() {
		if p.printed.Load()+p.buffered == p.limit {
			break
		}
		p.buffer = p.formatter.appendRecord(p.buffer, record)
		p.buffered++
		if len(p.buffer) >= writeBytes {
			if err := p.flush(); err != nil || ctx.Err() != nil {
				return err
			}
		}
	}
	return p.flush()
}

func (p *printer) flush() error {
	var err error
	if len(p.buffer) > 0 {
		_, err = p.cmd.OutOrStdout().Write(p.buffer)
	}
	// A reader that left took what it wanted; a full disk took nothing.
	if err == nil || errors.Is(err, cli.ErrOutputClosed) {
		p.printed.Add(p.buffered)
	}
	p.buffer, p.buffered = p.buffer[:0], 0
	return err
}

// check returns the first failure that the client will not get over by itself.
func (p *printer) check(fetches kgo.Fetches) error {
	for _, failure := range fetches.Errors() {
		_, lost := errors.AsType[*kgo.ErrDataLoss](failure.Err)
		switch {
		case lost:
			cli.Warn(p.cmd, "%v", failure.Err)
		case errors.Is(failure.Err, context.DeadlineExceeded), errors.Is(failure.Err, context.Canceled):
		case errors.Is(failure.Err, kerr.CorruptMessage) || !kerr.IsRetriable(failure.Err) && !client.IsNetworkError(failure.Err):
			return fmt.Errorf("cannot read partition %d of topic %q: %w", failure.Partition, failure.Topic, client.Explain(failure.Err))
		}
	}
	return nil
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
