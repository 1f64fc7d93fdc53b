package storage

import (
	"sync"
	"testing"

	"gregor/protocol"
	"gregor/protocol/record"
	"gregor/storage/vfs"
)

func appendChecked(l *Log, check TransactionCheck, sequence int32) error {
	a := &Append{Batches: producerBatchAt(record.Header{ProducerID: 7, BaseSequence: sequence, Transactional: true}, 0, 1), Check: check}
	l.AppendAsLeader(0, []*Append{a})
	return a.Err
}

func checkPassedBy(l *Log, coordinatorEpoch int32) TransactionCheck {
	check, _ := l.BeginCheck(7, 0)
	check.Pass(coordinatorEpoch)
	return check
}

func appendAbort(l *Log, coordinatorEpoch int32) error {
	return appendBatch(l, record.BuildMarker(7, 0, record.Marker{CoordinatorEpoch: coordinatorEpoch}, 1)).Err
}

func TestOnlyAFreshCheckOpensATransaction(t *testing.T) {
	s := openStore(t, vfs.NewMem(), topicConfig(t))
	l := s.log(orders)
	unanswered, needed := l.BeginCheck(7, 0)
	overtaken := checkPassedBy(l, 2)
	must(t, appendAbort(l, 2))
	for name, check := range map[string]TransactionCheck{
		"none": {}, "unanswered": unanswered, "overtaken by a marker": overtaken,
		"by a deposed coordinator": checkPassedBy(l, 1),
		"of another log":           {log: &Log{}, end: 9, coordinatorEpoch: 2},
	} {
		t.Run(name, func(t *testing.T) { wantCode(t, appendChecked(l, check, 0), protocol.InvalidTxnState) })
	}
	must(t, appendChecked(l, checkPassedBy(l, 2), 0))
	must(t, appendChecked(l, TransactionCheck{}, 1))
	if _, still := l.BeginCheck(7, 0); !needed || still {
		t.Errorf("a check was needed: %v at first, and %v within the transaction", needed, still)
	}
}

// Every transaction here aborts, so a record that comes without its entry in the aborted list would be delivered.
func TestReadCommittedIsConsistentWhileTheHighWatermarkMoves(t *testing.T) {
	const transactions = 3000
	l := openStore(t, vfs.NewMem(), topicConfig(t)).log(orders)
	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() {
		for i := range int32(transactions) {
			if err := appendChecked(l, checkPassedBy(l, 0), i); err != nil {
				t.Error(err)
			}
			l.AdvanceHighWatermark(l.Offsets().End)
			if err := appendAbort(l, 0); err != nil {
				t.Error(err)
			}
			l.AdvanceHighWatermark(l.Offsets().End)
		}
	})
	for next := int64(0); next < 2*transactions && !t.Failed(); {
		result, err := l.Read(Read{Offset: next, MaxBytes: 1 << 20, Isolation: ReadCommitted})
		must(t, err)
		entries := entriesOf(t, result.Records)
		if next += int64(len(entries)); len(entries) != 2*len(result.Aborted) || next != result.LastStable {
			t.Fatalf("%d entries up to offset %d came with %d aborted transactions and %+v", len(entries), next, len(result.Aborted), result.Offsets)
		}
	}
}
