package storage

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"gregor/protocol"
	"gregor/protocol/record"
)

// ErrRepeatedMarker refuses a marker that the log has already. Written again, it could end the producer's next transaction.
var ErrRepeatedMarker = errors.New("the log has this marker already")

// TransactionCheck lets a batch open a transaction. It is begun before the
// coordinator is asked, so that the log can tell whether a marker has overtaken the answer.
type TransactionCheck struct {
	log *Log
	end int64
	// coordinatorEpoch is that of the coordinator which vouched for the transaction.
	coordinatorEpoch int32
}

// BeginCheck reports whether the coordinator must be asked before this producer's next transactional batch.
func (l *Log) BeginCheck(producerID int64, epoch int16) (check TransactionCheck, needed bool) {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	return TransactionCheck{log: l, end: l.End, coordinatorEpoch: -1}, !l.producers.byID[producerID].inTransaction(epoch)
}

// Pass records that a coordinator has vouched for the transaction.
func (c *TransactionCheck) Pass(coordinatorEpoch int32) { c.coordinatorEpoch = coordinatorEpoch }

func (p *producer) inTransaction(epoch int16) bool {
	return p != nil && p.transactionStart != noTransaction && p.epoch == epoch
}

// checkTransaction returns why a batch that is in turn does not fit its producer's transaction, or nil.
func (l *Log) checkTransaction(h *record.Header, check TransactionCheck) error {
	p := l.producers.byID[h.ProducerID]
	switch {
	case !h.Transactional && p != nil && p.transactionStart != noTransaction:
		return protocol.Errorf(protocol.InvalidTxnState, "producer %d wrote outside its open transaction", h.ProducerID)
	case !h.Transactional || p.inTransaction(h.ProducerEpoch):
		return nil
	case check.log != l || check.coordinatorEpoch < 0 || p != nil && (p.markerEnd > check.end || p.coordinatorEpoch > check.coordinatorEpoch):
		return protocol.Errorf(protocol.InvalidTxnState, "the transaction of producer %d has ended", h.ProducerID)
	}
	return nil
}

// checkMarker returns the marker in a, if it may be written.
func (ps *producers) checkMarker(h *record.Header, a *Append) (record.Marker, error) {
	marker, err := record.ParseMarker(a.Batches)
	p := ps.byID[h.ProducerID]
	switch {
	case err != nil || p == nil:
	case marker.CoordinatorEpoch < p.coordinatorEpoch:
		err = protocol.Errorf(protocol.TransactionCoordinatorFenced, "the coordinator of producer %d is at epoch %d, not %d",
			h.ProducerID, p.coordinatorEpoch, marker.CoordinatorEpoch)
	case marker.CoordinatorEpoch == p.coordinatorEpoch && a.Decision > 0 && a.Decision <= p.decision:
		err = ErrRepeatedMarker
	default:
		err = p.checkEpoch(h)
	}
	return marker, err
}

// endedTransaction still holds the last stable offset back, as its marker is not committed.
type endedTransaction struct{ firstOffset, markerOffset int64 }

// transactions is what readers need to know of a log's transactions.
type transactions struct {
	// firstUndecided is the first offset of the oldest open transaction, or math.MaxInt64.
	firstUndecided int64
	ended          []endedTransaction
	aborted        []abortedTransaction
}

// takeMarker ends a transaction whose marker is in the log.
func (t *transactions) takeMarker(ps *producers, h *record.Header, marker record.Marker, decision int64) {
	p := ps.get(h.ProducerID)
	start := p.transactionStart
	p.coordinatorEpoch, p.transactionStart, p.markerEnd, p.decision = marker.CoordinatorEpoch, noTransaction, h.LastOffset+1, decision
	if start == noTransaction {
		return
	}
	if i, _ := slices.BinarySearch(ps.open, start); i == 0 {
		ps.open = ps.open[1:] // the usual case, which moves nothing
	} else {
		ps.open = slices.Delete(ps.open, i, i+1)
	}
	t.firstUndecided = ps.firstUndecided()
	t.ended = append(t.ended, endedTransaction{start, h.LastOffset})
	if !marker.Commit {
		t.aborted = append(t.aborted, abortedTransaction{h.ProducerID, start, h.LastOffset, min(h.LastOffset+1, t.firstUndecided)})
	}
}

// stableBelow returns the last stable offset that goes with a high watermark, which never falls.
func (t *transactions) stableBelow(highWatermark int64) int64 {
	for len(t.ended) > 0 && t.ended[0].markerOffset < highWatermark {
		t.ended = t.ended[1:]
	}
	stable := min(highWatermark, t.firstUndecided)
	for _, ended := range t.ended {
		stable = min(stable, ended.firstOffset)
	}
	return stable
}

func (ps *producers) firstUndecided() int64 {
	if len(ps.open) == 0 {
		return math.MaxInt64
	}
	return ps.open[0]
}

// ProducerState is what a log remembers of a producer. Numbers that it lacks are -1.
type ProducerState struct {
	ID               int64
	Epoch            int16
	LastSequence     int32
	LastSeenMs       int64
	CoordinatorEpoch int32
	TransactionStart int64
}

// Producers returns the producers that the log remembers, by id.
func (l *Log) Producers() []ProducerState {
	l.writeMu.Lock()
	states := make([]ProducerState, 0, len(l.producers.byID))
	for id, p := range l.producers.byID {
		state := ProducerState{id, p.epoch, -1, p.seenMs, p.coordinatorEpoch, p.transactionStart}
		if n := len(p.batches); n > 0 {
			state.LastSequence = p.batches[n-1].lastSequence
		}
		states = append(states, state)
	}
	l.writeMu.Unlock()
	slices.SortFunc(states, func(a, b ProducerState) int { return cmp.Compare(a.ID, b.ID) })
	return states
}
