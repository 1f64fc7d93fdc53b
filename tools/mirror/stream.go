package mirror

import (
	"time"

	"gregor/protocol"
)

// stream is one partition on its way from the source to the target.
type stream struct {
	protocol.TopicPartition
	// cursor is where the next fetch goes on, after the queue.
	cursor cursor
	queue  []chunk
	queued int // bytes
	// copied is as far as the target has acknowledged, and committed as far as the source knows that.
	copied, committed mark
	// batchBytes falls while the target refuses batches, until they fit or one record is left to blame.
	batchBytes int
	// rewinds tells the answer to a fetch from before the last rewind.
	rewinds int

	read, write lane
	restamped   bool
}

// cursor is the next offset to read, and the identity under which that record will be written.
type cursor struct {
	offset   int64
	producer *producer // nil until one is needed
	sequence int32
}

type producer struct {
	id    int64
	epoch int16
}

// chunk is the stretch of the source below next, as one batch for the target.
type chunk struct {
	next int64
	// batch is nil where there is nothing to copy, as for markers and aborted records.
	batch   []byte
	records int
	// first is the source's offset of its first record, and rawBytes its size before compression.
	first    int64
	rawBytes int
	// err ends the mirror, once all before it has been copied.
	err error
}

// rewind forgets all that the target has not acknowledged, to read it again.
// That is then written by a new producer, whose sequence starts afresh.
func (s *stream) rewind() {
	s.cursor, s.queue, s.queued = cursor{offset: s.copied.offset}, nil, 0
	s.rewinds++
}

// wantsMore reports whether the queue is within limit, and does not end in a failure.
func (s *stream) wantsMore(limit int) bool {
	return len(s.queue) == 0 || s.queued <= limit && s.queue[len(s.queue)-1].err == nil
}

func (s *stream) push(chunks []chunk) {
	for _, c := range chunks {
		s.queue, s.queued = append(s.queue, c), s.queued+len(c.batch)
	}
}

// pop counts the first chunk as dealt with.
func (s *stream) pop() {
	s.copied.offset, s.queued = s.queue[0].next, s.queued-len(s.queue[0].batch)
	s.queue[0] = chunk{}
	s.queue = s.queue[1:]
}

// lane is the state of a stream's requests to one of the clusters.
type lane struct {
	busy    bool
	retryAt time.Time
	// failingSince is zero while all is well.
	failingSince time.Time
	warned       bool
}

func (l *lane) ready(now time.Time) bool { return !l.busy && !now.Before(l.retryAt) }

// failed puts off the next try, for longer the longer it has been failing. It
// returns true once, when that has gone on for long enough to be mentioned.
func (l *lane) failed(now time.Time) bool {
	if l.failingSince.IsZero() {
		l.failingSince = now
	}
	failing := now.Sub(l.failingSince)
	l.retryAt = now.Add(min(retryPause+failing/4, time.Second))
	due := failing > silentRetries && !l.warned
	l.warned = l.warned || due
	return due
}
