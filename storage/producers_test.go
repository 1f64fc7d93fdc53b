package storage

import (
	"math"
	"syscall"
	"testing"
	"time"

	"gregor/protocol"
	"gregor/protocol/record"
	"gregor/storage/vfs"
)

// sequenced returns an idempotent producer's batch of n records, with very old timestamps.
func sequenced(epoch int16, sequence int32, offset int64, n int) []byte {
	return producerBatchAt(record.Header{ProducerID: 7, ProducerEpoch: epoch, BaseSequence: sequence}, offset, make([]int64, n)...)
}

func wantStoredAt(t *testing.T, a *Append, offset int64) {
	t.Helper()
	if a.Err != nil || a.BaseOffset != offset {
		t.Fatalf("got offset %d and %v, want offset %d", a.BaseOffset, a.Err, offset)
	}
}

func TestRetriesOfTheLastFiveBatchesAreRecognised(t *testing.T) {
	fsys, config := vfs.NewMem(), topicConfig(t, "segment.bytes=500")
	s := openStore(t, fsys, config)
	for i := range int32(7) {
		wantStoredAt(t, appendBatch(s.log(orders), sequenced(0, 2*i, int64(2*i), 2)), int64(2*i))
	}
	check := func(l *Log) {
		t.Helper()
		for i := int32(2); i < 7; i++ {
			wantStoredAt(t, appendBatch(l, sequenced(0, 2*i, int64(2*i), 2)), int64(2*i))
		}
		wantCode(t, appendBatch(l, sequenced(0, 2, 2, 2)).Err, protocol.OutOfOrderSequenceNumber)
		wantCode(t, appendBatch(l, sequenced(0, 13, 13, 1)).Err, protocol.OutOfOrderSequenceNumber)
		if end := checkValues(t, l).End; end != 14 {
			t.Fatalf("the log ends at %d", end)
		}
	}
	check(s.log(orders))
	check(openStore(t, fsys.AfterKill(), config).log(orders))
	must(t, s.close())
	check(openStore(t, fsys, config).log(orders))
}

func TestSequenceRules(t *testing.T) {
	l := openStore(t, vfs.NewMem(), topicConfig(t)).log(orders)
	steps := []struct {
		why      string
		epoch    int16
		sequence int32
		offset   int64
		want     protocol.Code
	}{
		{"an unknown producer starts anywhere", 3, math.MaxInt32 - 2, 0, protocol.None},
		{"the sequence wraps inside a batch", 3, math.MaxInt32, 2, protocol.None},
		{"a retry in the same call", 3, math.MaxInt32, 2, protocol.None},
		{"a gap", 3, 2, 0, protocol.OutOfOrderSequenceNumber},
		{"after the wrap", 3, 1, 4, protocol.None},
		{"an older epoch", 2, 3, 0, protocol.InvalidProducerEpoch},
		{"a newer epoch that does not start over", 4, 3, 0, protocol.OutOfOrderSequenceNumber},
		{"a newer epoch", 4, 0, 6, protocol.None},
	}
	appends := make([]*Append, len(steps))
	for i, step := range steps {
		appends[i] = &Append{Batches: sequenced(step.epoch, step.sequence, step.offset, 2)}
	}
	l.AppendAsLeader(0, appends)
	for i, step := range steps {
		if a := appends[i]; protocol.CodeOf(a.Err) != step.want || a.BaseOffset != step.offset {
			t.Errorf("%s: got offset %d and %v", step.why, a.BaseOffset, a.Err)
		}
	}
	checkValues(t, l)
}

func TestRetryOfAFailedAppendIsStoredNotCalledADuplicate(t *testing.T) {
	fsys := vfs.NewMem()
	s := openStore(t, fsys, topicConfig(t))
	l := s.log(orders)
	wantStoredAt(t, appendBatch(l, sequenced(0, 0, 0, 1)), 0)
	fsys.SetFault(failing(vfs.OpWrite, logSuffix, syscall.ENOSPC))
	wantCode(t, appendBatch(l, sequenced(0, 1, 1, 5)).Err, protocol.KafkaStorageError)
	fsys.SetFault(nil)
	wantStoredAt(t, appendBatch(l, sequenced(0, 1, 1, 5)), 1)
	if end := checkValues(t, l).End; end != 6 || s.failures.Load() != 0 {
		t.Errorf("the log ends at %d, after %d dir failures", end, s.failures.Load())
	}
}

func TestProducerOutlivesItsRecordsAndExpiresByTheBrokersClock(t *testing.T) {
	fsys, config := vfs.NewMem(), topicConfig(t, "retention.ms=1000")
	s := openStore(t, fsys, config)
	l := s.log(orders)
	wantStoredAt(t, appendBatch(l, sequenced(0, 0, 0, 3)), 0)
	l.AdvanceHighWatermark(3)
	s.dirs[0].enforceRetention(time.Now())

	s = openStore(t, fsys.AfterPowerCut(nil), config)
	if l = s.log(orders); l.Offsets().Start != 3 {
		t.Fatalf("got %+v", l.Offsets())
	}
	s.dirs[0].enforceRetention(time.Now().Add(23 * time.Hour))
	wantStoredAt(t, appendBatch(l, sequenced(0, 0, 0, 3)), 0)
	wantCode(t, appendBatch(l, sequenced(0, 9, 3, 1)).Err, protocol.OutOfOrderSequenceNumber)
	s.dirs[0].enforceRetention(time.Now().Add(25 * time.Hour))
	wantStoredAt(t, appendBatch(l, sequenced(0, 9, 3, 1)), 3)
}

func TestSnapshotOfLostRecordsDoesNotComeBack(t *testing.T) {
	fsys, config := vfs.NewMem(), topicConfig(t)
	s := openStore(t, fsys, config)
	wantStoredAt(t, appendBatch(s.log(orders), sequenced(0, 0, 0, 1)), 0)
	must(t, s.close())
	edit(t, fsys, ordersPath+segmentName(0, logSuffix), func([]byte) []byte { return nil })

	s = openStore(t, fsys, config)
	s.topic.AcceptLoss = true
	l := s.log(orders)
	fill(t, l, 2, 1)
	must(t, l.Sync())
	l = openStore(t, fsys.AfterPowerCut(nil), config).log(orders)
	wantStoredAt(t, appendBatch(l, sequenced(0, 0, 2, 1)), 2)
}
