package main

import (
	"context"
	"time"
)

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
}

// A tally counts the records, and the bytes of the whole batches, that a broker took or served.
type tally struct {
	records, bytes int64
}

func (t *tally) add(other tally) {
	t.records += other.records
	t.bytes += other.bytes
}
