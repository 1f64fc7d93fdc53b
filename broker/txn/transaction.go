package txn

import (
	"errors"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
)

// The states of a transactional id. Each arrow is one record in the log.
//
//	Empty, CompleteCommit, CompleteAbort -> Empty (a new epoch) or Ongoing
//	Ongoing -> Ongoing (more partitions), PrepareCommit or PrepareAbort
//	PrepareCommit -> CompleteCommit, and PrepareAbort -> CompleteAbort, once every partition has its marker
const (
	empty          = kmsg.TransactionStateEmpty
	ongoing        = kmsg.TransactionStateOngoing
	prepareCommit  = kmsg.TransactionStatePrepareCommit
	prepareAbort   = kmsg.TransactionStatePrepareAbort
	completeCommit = kmsg.TransactionStateCompleteCommit
	completeAbort  = kmsg.TransactionStateCompleteAbort
)

// lastEpoch is never given to a producer, so that one can always be fenced.
const lastEpoch = math.MaxInt16

// Producer is a producer id at an epoch.
type Producer struct {
	ID    int64
	Epoch int16
}

// NoProducer is what a producer calls itself before it has an id.
var NoProducer = Producer{ID: -1, Epoch: -1}

var errNeedsProducerID = errors.New("a new producer id is needed")

// Transaction is the state of a transactional id. It is never changed, and is nil for an id that is unknown.
//
// Its methods are the coordinator's rules, and do no I/O. Each returns the
// next state, or nil if there is nothing to record, and what to answer once that is committed.
type Transaction struct {
	Producer      Producer
	State         kmsg.TransactionState
	TimeoutMillis int32
	// Partitions is sorted.
	Partitions           []protocol.TopicPartition
	StartedMs, UpdatedMs int64

	// bumpedFrom is the producer that asked for the present epoch, so that its retry is not taken for a zombie's. It may be NoProducer.
	bumpedFrom Producer
}

func (t *Transaction) preparing() bool { return t.State == prepareCommit || t.State == prepareAbort }

// idle reports whether no transaction is open or being ended.
func (t *Transaction) idle() bool { return t.State != ongoing && !t.preparing() }

func (t *Transaction) includes(tp protocol.TopicPartition) bool {
	_, found := slices.BinarySearchFunc(t.Partitions, tp, protocol.TopicPartition.Compare)
	return found
}

func (t *Transaction) become(state kmsg.TransactionState, nowMs int64) *Transaction {
	next := *t
	next.State, next.UpdatedMs = state, nowMs
	return &next
}

// checkOwner returns why p may not act for the id, or nil.
func (t *Transaction) checkOwner(p Producer) error {
	switch {
	case t == nil || t.Producer.ID != p.ID:
		return protocol.InvalidProducerIDMapping
	case t.Producer.Epoch != p.Epoch || p.Epoch == lastEpoch:
		return protocol.ProducerFenced
	}
	return nil
}

// initialize gives the caller an epoch that nobody has had. caller is NoProducer
// for a new instance, which displaces any other. unusedID is -1 until errNeedsProducerID asks for one.
func (t *Transaction) initialize(caller Producer, timeoutMillis int32, unusedID, nowMs int64) (*Transaction, error) {
	next := &Transaction{Producer: Producer{ID: unusedID}, State: empty, TimeoutMillis: timeoutMillis, StartedMs: -1, UpdatedMs: nowMs, bumpedFrom: caller}
	retried := t != nil && caller != NoProducer && caller == t.bumpedFrom
	switch {
	case t == nil:
	case caller != NoProducer && !retried && t.checkOwner(caller) != nil:
		return nil, protocol.ProducerFenced
	case t.preparing():
		return nil, protocol.ConcurrentTransactions
	case retried && t.Producer.Epoch != lastEpoch:
		return nil, nil
	case t.State == ongoing:
		return t.fence(caller, nowMs), protocol.ConcurrentTransactions
	case t.Producer.Epoch < lastEpoch-1:
		next.Producer = Producer{t.Producer.ID, t.Producer.Epoch + 1}
	}
	if next.Producer.ID < 0 {
		return nil, errNeedsProducerID
	}
	return next, nil
}

// fence aborts the open transaction under a higher epoch, so that its markers shut the producer out of each partition.
func (t *Transaction) fence(askedBy Producer, nowMs int64) *Transaction {
	next := t.become(prepareAbort, nowMs)
	next.Producer.Epoch, next.bumpedFrom = min(t.Producer.Epoch, lastEpoch-1)+1, askedBy
	return next
}

func (t *Transaction) add(p Producer, partitions []protocol.TopicPartition, nowMs int64) (*Transaction, error) {
	if err := t.checkOwner(p); err != nil {
		return nil, err
	}
	if t.preparing() {
		return nil, protocol.ConcurrentTransactions
	}
	next := t.become(ongoing, nowMs)
	if t.State != ongoing {
		next.StartedMs, next.Partitions = nowMs, nil
	}
	next.Partitions = slices.Concat(next.Partitions, partitions)
	slices.SortFunc(next.Partitions, protocol.TopicPartition.Compare)
	// The copy lets go of the places that repeats took.
	if next.Partitions = slices.Clone(slices.Compact(next.Partitions)); t.State == ongoing && len(next.Partitions) == len(t.Partitions) {
		return nil, nil
	}
	return next, nil
}

func (t *Transaction) end(p Producer, commit bool, nowMs int64) (*Transaction, error) {
	if err := t.checkOwner(p); err != nil {
		return nil, err
	}
	prepare, complete := prepareAbort, completeAbort
	if commit {
		prepare, complete = prepareCommit, completeCommit
	}
	switch t.State {
	case ongoing:
		return t.become(prepare, nowMs), nil
	case prepare, complete:
		return nil, nil
	default:
		return nil, protocol.InvalidTxnState
	}
}

// complete follows the last marker.
func (t *Transaction) complete(nowMs int64) *Transaction {
	next := t.become(completeAbort, nowMs)
	if next.Partitions = nil; t.State == prepareCommit {
		next.State = completeCommit
	}
	return next
}

// vouch returns nil if a marker is sure to follow what p writes to a partition now.
func (t *Transaction) vouch(p Producer, tp protocol.TopicPartition) error {
	if err := t.checkOwner(p); err != nil {
		return err
	}
	if t.State != ongoing || !t.includes(tp) {
		return protocol.InvalidTxnState
	}
	return nil
}

// millisLeft is how long an open transaction may go on. A start in the future, by another broker's clock, does not add to it.
func (t *Transaction) millisLeft(nowMs int64) int64 {
	return int64(t.TimeoutMillis) - max(0, nowMs-t.StartedMs)
}
