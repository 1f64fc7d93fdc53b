package main

import (
	"context"
	"fmt"
	"time"
)

// A trial is what a row asks of each contender.
type trial interface {
	// prepare readies a contender for all its runs.
	prepare(ctx context.Context, v venue) (runner, error)
}

// A runner does one run, and passes the part to be measured to timed. It fails unless the outcome was right.
type runner func(ctx context.Context, timed stopwatch) error

// A venue is a contender in one row.
type venue struct {
	contender
	row   row
	shape shape
	// preparePages readies the machine for a run that stores so many bytes.
	preparePages func(ctx context.Context, runBytes int64) error
}

// topic describes the topic of the nth run, with a replica on every broker.
func (v venue) topic(n, partitions int) topic {
	return topic{addr: v.addr(), name: fmt.Sprintf("%s-%d", v.row.name, n), partitions: partitions, replicas: v.row.setup.brokers}
}

// onNewTopics is the trial that gives each run of a load a topic of its own.
type onNewTopics struct{ load }

func (o onNewTopics) prepare(_ context.Context, v venue) (runner, error) {
	s, runs := v.shape, 0
	s.maxBytes /= int64(v.row.setup.brokers) // they share one machine
	return func(ctx context.Context, timed stopwatch) error {
		runs++
		t := v.topic(runs, s.connections)
		if err := t.create(ctx); err != nil {
			return err
		}
		if err := v.preparePages(ctx, o.diskBytes(s)*int64(t.replicas)); err != nil {
			return err
		}
		if err := o.run(ctx, t, s, timed); err != nil {
			return err
		}
		return v.discard(ctx, t)
	}, nil
}

// A load is something asked of a broker. It knows nothing of who answers, or of how that is measured.
type load interface {
	// diskBytes bounds what one run stores.
	diskBytes(s shape) int64
	// run passes the part to be measured to timed. It fails unless every answer was right.
	run(ctx context.Context, t topic, s shape, timed stopwatch) error
}

// A stopwatch calls work, and measures it.
type stopwatch func(work func() (tally, error)) error

// A shape is how hard and how long a load presses.
type shape struct {
	connections int
	inFlight    int
	duration    time.Duration
	// maxBytes bounds what one run may store.
	maxBytes int64
	// manyPartitions is the size of the drills' large topic.
	manyPartitions int
	// records is the size of fixed work: offsets to load, keys to compact, and records for a tool.
	records int
}

// A tally counts the records, and the bytes of the whole batches, that a broker took or served.
type tally struct {
	records, bytes int64
}

func (t *tally) add(other tally) {
	t.records += other.records
	t.bytes += other.bytes
}
