package txn

import (
	"context"
	"errors"
	"sync"
	"time"

	"gregor/broker/coordinator"
	"gregor/protocol"
	"gregor/protocol/record"
)

const (
	// commitPatience bounds a request's wait for the log's replicas.
	commitPatience = 5 * time.Second
	// markerPatience is how long a request waits for the previous transaction's markers. Kafka
	// refuses it at once, and clients then pause for far longer than the markers take.
	markerPatience = time.Second
	// appendPause spaces out the coordinator's own attempts at a log that takes no writes.
	appendPause = 200 * time.Millisecond
)

// shard runs the transactional ids of one partition of the log.
type shard struct {
	*Coordinator
	journal   *coordinator.Journal
	finishing sync.WaitGroup

	mu      sync.Mutex
	byID    map[string]*entry
	sweeper *time.Timer
}

type entry struct {
	*Transaction
	// end is where the log stood after the id's last record.
	end int64
	// timeout runs while the transaction is open, and opened tells that transaction from the id's others.
	timeout *time.Timer
	opened  int64
	// completed is closed when the markers that are being written have been.
	completed chan struct{}
	charged   coordinator.Share
}

// weight is about what an id takes of memory in this state. It allows for a timer, or the goroutine that sends markers.
func weight(id string, t *Transaction) int {
	const idWeight, transactionWeight, partitionWeight = 320, 4 << 10, 32
	size := idWeight + len(id)
	if !t.idle() {
		size += transactionWeight
	}
	for _, tp := range t.Partitions {
		size += partitionWeight + len(tp.Topic)
	}
	return size
}

// Replay implements coordinator.Shard.
func (s *shard) Replay(h record.Header, batch []byte) error {
	if h.Control {
		return nil
	}
	for r, err := range record.Records(batch) {
		if err != nil {
			return err
		}
		switch id, t, err := decode(r); {
		case errors.Is(err, errOtherRecord):
		case err != nil:
			return err
		case t == nil:
			delete(s.byID, id)
		default:
			s.byID[id] = &entry{Transaction: t, end: h.LastOffset + 1}
		}
	}
	return nil
}

// Start takes up what the previous coordinator left unfinished.
func (s *shard) Start() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, e := range s.byID {
		s.budget.Load(&e.charged, weight(id, e.Transaction))
		s.enter(id, e)
	}
	s.sweeper = time.AfterFunc(s.options.Settings.ExpirationCheckInterval, s.forgetIdle)
}

// Stop implements coordinator.Shard.
func (s *shard) Stop() {
	s.mu.Lock()
	s.sweeper.Stop()
	for _, e := range s.byID {
		s.budget.Charge(&e.charged, 0)
		if e.timeout != nil {
			e.timeout.Stop()
		}
	}
	s.mu.Unlock()
	s.finishing.Wait()
}

// A rule is one of Transaction's, with its arguments bound.
type rule func(t *Transaction, nowMs int64) (next *Transaction, answer error)

// apply runs a rule, and returns the state that follows once that is committed.
func (s *shard) apply(ctx context.Context, id string, decide rule) (*Transaction, error) {
	var impatient <-chan time.Time
	for {
		e, answer := s.step(id, decide)
		if !errors.Is(answer, protocol.ConcurrentTransactions) {
			return e.Transaction, s.answerAfter(ctx, e.end, answer)
		}
		if impatient == nil {
			impatient = time.After(markerPatience)
		}
		select {
		case <-e.completed:
		case <-impatient:
			return nil, answer
		case <-ctx.Done():
			return nil, protocol.NotCoordinator
		}
	}
}

func (s *shard) answerAfter(ctx context.Context, end int64, answer error) error {
	if s.journal.Committed(end) {
		return answer
	}
	ctx, cancel := context.WithTimeout(ctx, commitPatience)
	defer cancel()
	if err := s.journal.Await(ctx, end); err != nil {
		return err
	}
	return answer
}

// step runs a rule and records its result. It returns a copy of the entry as it then stands.
func (s *shard) step(id string, decide rule) (entry, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.journal.Context().Err() != nil {
		return entry{}, protocol.NotCoordinator
	}
	e := s.byID[id]
	if e == nil {
		e = &entry{}
	}
	next, answer := decide(e.Transaction, time.Now().UnixMilli())
	if next == nil {
		return *e, answer
	}
	// No step towards a transaction's end adds weight, so none is refused.
	size := weight(id, next)
	if !s.budget.Allows(id, e.charged, size) {
		if e.Transaction != nil {
			return *e, protocol.ConcurrentTransactions // clients ask again, and other transactions will end
		}
		return entry{}, protocol.Errorf(protocol.PolicyViolation, "transactional id %q does not fit in transaction.coordinator.max.bytes", id)
	}
	end, err := s.journal.Append(encode(id, next))
	if err != nil {
		return entry{}, err
	}
	s.budget.Charge(&e.charged, size)
	previous := e.Transaction
	e.Transaction, e.end, s.byID[id] = next, end, e
	if previous == nil || previous.State != next.State {
		s.enter(id, e)
	}
	return *e, answer
}

// enter starts what goes with an entry's new state. It needs s.mu.
func (s *shard) enter(id string, e *entry) {
	if e.timeout != nil {
		e.timeout.Stop()
	}
	e.timeout, e.completed = nil, nil
	switch {
	case e.State == ongoing:
		e.opened = e.end
		opened, left := e.opened, time.Duration(e.millisLeft(time.Now().UnixMilli()))*time.Millisecond
		e.timeout = time.AfterFunc(left, func() { s.abortOverdue(id, e, opened) })
	case e.preparing():
		e.completed = make(chan struct{})
		prepared := *e
		s.finishing.Go(func() { s.finish(id, prepared) })
	}
}

// insist records a step of the coordinator's own, unless the tenure ends first.
func (s *shard) insist(id string, decide rule) {
	for waited := time.Duration(0); ; waited += appendPause {
		_, err := s.step(id, decide)
		if err == nil || !sleep(s.journal.Context(), appendPause) {
			return
		}
		if waited == slowMarkers {
			s.journal.Logger.WithField("transactional.id", id).WithError(err).Warn("A transaction cannot end until the transaction log takes writes")
		}
	}
}

func (s *shard) abortOverdue(id string, e *entry, opened int64) {
	overdue := false
	s.insist(id, func(t *Transaction, nowMs int64) (*Transaction, error) {
		if overdue = e.State == ongoing && e.opened == opened; overdue {
			return t.fence(NoProducer, nowMs), nil
		}
		return nil, nil
	})
	if overdue && s.journal.Context().Err() == nil {
		s.journal.Logger.WithField("transactional.id", id).Info("Aborted a transaction that outlasted its timeout")
	}
}

// finish is the second phase. Until the decision is committed a successor could take another, so no marker goes before.
func (s *shard) finish(id string, prepared entry) {
	defer close(prepared.completed)
	ctx := s.journal.Context()
	if s.journal.Await(ctx, prepared.end) != nil {
		<-ctx.Done() // which is about to happen, and turns away those who are woken
		return
	}
	m := marker{prepared.Producer, record.Marker{Commit: prepared.State == prepareCommit, CoordinatorEpoch: s.journal.Epoch()}, prepared.end}
	if s.sendMarkers(ctx, m, prepared.Partitions, s.journal.Logger) {
		s.insist(id, func(t *Transaction, nowMs int64) (*Transaction, error) { return t.complete(nowMs), nil })
	}
}

// forgetIdle removes the ids that have not been used for transactional.id.expiration.ms.
func (s *shard) forgetIdle() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.journal.Context().Err() != nil {
		return
	}
	defer s.sweeper.Reset(s.options.Settings.ExpirationCheckInterval)
	before := time.Now().Add(-s.options.Settings.IDExpiration).UnixMilli()
	for id, e := range s.byID {
		if e.idle() && e.UpdatedMs < before {
			if _, err := s.journal.Append(encode(id, nil)); err != nil {
				return // the next search will find them again
			}
			delete(s.byID, id)
			s.budget.Charge(&e.charged, 0)
		}
	}
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
