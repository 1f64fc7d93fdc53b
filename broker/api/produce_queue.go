package api

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/replica"
	"gregor/protocol"
)

const (
	// maxSpareProduces bounds what a connection keeps from its largest burst.
	maxSpareProduces = 64
	// maxCopiedBytes is where staged records are appended without waiting for the rest.
	maxCopiedBytes = 4 << 20
)

// produceQueue pipelines a connection's produces: they are appended in order,
// awaited together and answered in order. Those that need no wait are answered
// by the connection's goroutine. For the rest a second goroutine exists for as
// long as any is pending, and owns the connection's Writer meanwhile.
type produceQueue struct {
	// These belong to the connection's goroutine.
	request  protocol.ProduceRequest
	now      time.Time
	staged   []*produce
	spare    []*produce
	sorted   []*write
	group    []*replica.Write
	appender replica.Appender
	refused  refusedBatches
	// unchecked lists the writes of request that would open a transaction.
	unchecked []*write
	// copiedBytes counts the staged records that were converted or recompressed, and so lie outside the request budget.
	copiedBytes int
	// decompressible is what the records of request may still decompress to.
	decompressible int
	// handedOver is false when no answering goroutine can be running, which spares the lock.
	handedOver bool

	// These belong to whoever owns the Writer.
	response kmsg.ProduceResponse
	watcher  replica.Watcher

	mu            sync.Mutex
	progress      sync.Cond
	pending       []*produce
	pendingWrites int
	answering     bool
	answered      []*produce
	writeErr      error
}

func (q *produceQueue) newProduce(writes int) *produce {
	p := &produce{}
	if n := len(q.spare); n > 0 {
		p, q.spare = q.spare[n-1], q.spare[:n-1]
	}
	p.writes = slices.Grow(p.writes[:0], writes)[:writes]
	clear(p.writes)
	return p
}

func (q *produceQueue) recycle(p *produce) {
	if len(q.spare) < maxSpareProduces {
		q.spare = append(q.spare, p)
	}
}

// idle reports whether the connection's goroutine owns the Writer.
func (q *produceQueue) idle() bool {
	if q.handedOver {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.handedOver = q.answering
		for _, p := range q.answered {
			q.recycle(p)
		}
		clear(q.answered)
		q.answered = q.answered[:0]
	}
	return !q.handedOver
}

// appendProduces appends what is staged, one call for each partition, and answers it or hands it over to wait.
func (s *session) appendProduces() (err error) {
	q := &s.produces
	if len(q.staged) == 0 {
		return nil
	}
	s.throttle.clock.start()
	q.appendStaged()
	s.throttle.clock.stop()
	waiting, idle := q.staged[:0], q.idle()
	for _, p := range q.staged {
		switch {
		case p.acks == 0:
			if w := p.firstFailure(); w != nil {
				err = fmt.Errorf("an acks=0 write to %q failed, and closing is the only way to say so: %w", w.TopicPartition, w.Err)
			}
			q.recycle(p)
		case idle && len(waiting) == 0 && p.firstWaiting(0) < 0:
			s.answer(p)
			q.recycle(p)
		default:
			waiting = append(waiting, p)
		}
	}
	q.staged = q.staged[:0]
	if len(waiting) > 0 {
		s.handOver(waiting)
	}
	return err
}

func (q *produceQueue) appendStaged() {
	q.sorted = q.sorted[:0]
	for _, p := range q.staged {
		for i := range p.writes {
			if w := &p.writes[i]; w.partition != nil && w.Batches != nil {
				q.sorted = append(q.sorted, w)
			}
		}
	}
	slices.SortStableFunc(q.sorted, func(a, b *write) int { return a.Compare(b.TopicPartition) })
	for i, w := range q.sorted {
		q.group = append(q.group, &w.Write)
		if i == len(q.sorted)-1 || q.sorted[i+1].partition != w.partition {
			q.appender.Append(w.partition, q.group)
			q.group = q.group[:0]
		}
	}
	for _, w := range q.sorted {
		if w.Err != nil {
			q.refused.note(w.TopicPartition, w.Batches, w.Err)
		}
		w.Batches = nil // the request buffer is about to be reused
	}
	q.copiedBytes = 0
}

func (s *session) answer(p *produce) {
	p.fill(&s.produces.response)
	s.conn.Write(p.correlationID, &s.produces.response)
}

// handOver queues produces for the answering goroutine, and waits while too many are pending.
func (s *session) handOver(waiting []*produce) {
	q := &s.produces
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pending = append(q.pending, waiting...)
	for _, p := range waiting {
		q.pendingWrites += max(1, len(p.writes))
	}
	if !q.answering {
		q.answering, q.handedOver = true, true
		if q.watcher == nil {
			q.watcher, q.progress.L = replica.NewWatcher(), &q.mu
		}
		go s.answerPending()
	}
	for q.pendingWrites > s.Settings.MaxPendingWrites {
		q.progress.Wait()
	}
}

// finishProduces returns once every produce so far is answered.
func (s *session) finishProduces() error {
	q := &s.produces
	err := s.appendProduces()
	if q.idle() && q.writeErr == nil {
		return err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.answering {
		q.progress.Wait()
	}
	if err != nil {
		return err
	}
	return q.writeErr
}

// abandonProduces closes the connection, appends nothing more, and waits for the answering goroutine.
func (s *session) abandonProduces() {
	s.conn.Abort()
	s.produces.staged = nil
	_ = s.finishProduces()
}

func (s *session) answerPending() {
	q := &s.produces
	var batch []*produce
	for {
		err := s.answerInOrder(batch)
		q.mu.Lock()
		if err != nil && q.writeErr == nil {
			q.writeErr = err
			s.conn.Abort() // the reader may be waiting for bytes that will never come
		}
		for _, p := range batch {
			q.pendingWrites -= max(1, len(p.writes))
		}
		q.answered = append(q.answered, batch[:min(len(batch), max(0, maxSpareProduces-len(q.answered)))]...)
		batch, q.pending = q.pending, batch[:0]
		q.answering = len(batch) > 0
		q.progress.Broadcast()
		q.mu.Unlock()
		if len(batch) == 0 {
			return
		}
	}
}

// answerInOrder sends the answers that are ready before each wait, and the rest at the end.
func (s *session) answerInOrder(batch []*produce) (err error) {
	defer s.contain(&err)
	for _, p := range batch {
		if p.firstWaiting(0) >= 0 {
			if err := s.conn.Flush(); err != nil {
				return err
			}
			s.awaitOutcomes(p)
		}
		s.answer(p)
	}
	if len(batch) == 0 {
		return nil
	}
	return s.conn.Flush()
}

func (s *session) awaitOutcomes(p *produce) {
	watcher := s.produces.watcher
	timeout := time.NewTimer(time.Until(p.deadline))
	defer timeout.Stop()
	var giveUp error
	for i := p.firstWaiting(0); i >= 0; i = p.firstWaiting(i) {
		w := &p.writes[i]
		w.partition.Observe(watcher, false)
		for giveUp == nil && w.Waiting() {
			select {
			case <-watcher:
			case <-timeout.C:
				giveUp = protocol.RequestTimedOut
			case <-s.Abandoned:
				giveUp = protocol.NotLeaderOrFollower
			}
		}
		w.partition.Forget(watcher)
		w.Abandon(giveUp)
	}
}
