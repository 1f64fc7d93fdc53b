package storage

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"gregor/protocol"
	"gregor/protocol/record"
	"gregor/storage/vfs"
)

// copied returns n batches of one record from offset on, as a leader wrote them in an epoch.
func copied(epoch int32, offset int64, n int) (entries []byte) {
	for i := offset; i < offset+int64(n); i++ {
		batch := sequenced(0, int32(i), i, 1)
		record.Stamp(batch, i, epoch)
		entries = append(entries, batch...)
	}
	return entries
}

func bytesOf(t *testing.T, fsys vfs.FS) (all []byte) {
	for _, name := range namesIn(t, fsys, ordersPath, logSuffix) {
		data, err := vfs.ReadFile(fsys, ordersPath+name)
		must(t, err)
		all = append(all, data...)
	}
	return all
}

func (s *store) truncate(l *Log, offset int64) *Log {
	s.t.Helper()
	l, err := s.Truncate(l, offset)
	must(s.t, err)
	return l
}

func TestFollowerStoresTheLeadersBytesAndLearnsItsProducers(t *testing.T) {
	fsys := vfs.NewMem()
	l := openStore(t, fsys, topicConfig(t, "segment.bytes=400")).log(orders)
	entries := slices.Concat(copied(1, 0, 5), copied(3, 5, 5))
	must(t, l.AppendAsFollower(3, entries))
	if !bytes.Equal(bytesOf(t, fsys), entries) || len(namesIn(t, fsys, ordersPath, logSuffix)) != 4 || l.LastEpoch() != 3 {
		t.Errorf("the log has %+v in %v", l.Offsets(), namesIn(t, fsys, ordersPath, logSuffix))
	}
	wantStoredAt(t, appendBatch(l, sequenced(0, 8, 8, 1)), 8)
}

func TestFollowerKeepsWhatPrecedesABadEntry(t *testing.T) {
	damaged := copied(1, 2, 1)
	damaged[len(damaged)-1] ^= 1
	for name, c := range map[string]struct {
		entry []byte
		want  protocol.Code
	}{
		"a wrong checksum":   {damaged, protocol.CorruptMessage},
		"half an entry":      {copied(1, 2, 1)[:70], protocol.CorruptMessage},
		"an offset repeated": {copied(1, 1, 1), protocol.CorruptMessage},
		"a later epoch":      {copied(2, 2, 1), protocol.FencedLeaderEpoch},
	} {
		t.Run(name, func(t *testing.T) {
			l := openStore(t, vfs.NewMem(), topicConfig(t)).log(orders)
			wantCode(t, l.AppendAsFollower(1, slices.Concat(copied(1, 0, 2), c.entry)), c.want)
			if end := checkValues(t, l).End; end != 2 {
				t.Errorf("the log ends at %d", end)
			}
		})
	}
}

func TestEndOfEpochIsThatOfTheNearestAtOrBelow(t *testing.T) {
	l := openStore(t, vfs.NewMem(), topicConfig(t)).log(orders)
	must(t, l.AppendAsFollower(4, slices.Concat(copied(2, 0, 3), copied(4, 3, 2))))
	// Elections without writes, and then more of an older epoch from a leader that had more.
	l.StartEpoch(5)
	l.StartEpoch(6)
	must(t, l.AppendAsFollower(7, copied(4, 5, 1)))
	l.StartEpoch(8)
	for asked, want := range map[int32]protocol.EpochEnd{
		1: {Epoch: 1, End: 0}, 2: {Epoch: 2, End: 3}, 3: {Epoch: 2, End: 3}, 4: {Epoch: 4, End: 6}, 6: {Epoch: 4, End: 6}, 8: {Epoch: 8, End: 6},
	} {
		if got := l.EndOfEpoch(asked); got != want {
			t.Errorf("epoch %d gave %v, want %v", asked, got, want)
		}
	}
	if l.LastEpoch() != 4 {
		t.Errorf("the last batch has epoch %d", l.LastEpoch())
	}
}

func TestTruncationAtEveryOffsetLeavesALogThatGoesOn(t *testing.T) {
	config := topicConfig(t, "segment.bytes=700", "index.interval.bytes=100")
	for offset := range int64(21) {
		fsys := vfs.NewMem()
		s := openStore(t, fsys, config)
		l := s.log(orders)
		must(t, l.AppendAsFollower(2, slices.Concat(copied(1, 0, 10), copied(2, 10, 10))))
		must(t, l.Sync())
		must(t, s.Checkpoint())
		stale, err := l.Read(Read{Offset: 19, MaxBytes: 1000, Isolation: ReadAll})
		must(t, err)

		l = s.truncate(l, offset)
		if want := int32(1 + (offset-1)/10); offset > 0 && l.LastEpoch() != want {
			t.Fatalf("cut at %d, the last epoch is %d", offset, l.LastEpoch())
		}
		// The batch that was cut is no duplicate when it comes again.
		wantStoredAt(t, appendBatch(l, sequenced(0, int32(offset), offset, 1)), offset)
		must(t, l.AppendAsFollower(3, copied(3, offset+1, 25)))
		if _, err := stale.Records.File.ReadAt(make([]byte, 1), stale.Records.Position); err == nil {
			t.Fatal("a range from before the cut can still be read")
		}
		must(t, l.Sync())
		for _, l := range []*Log{l, openStore(t, fsys.AfterPowerCut(nil), config).log(orders)} {
			if end := checkValues(t, l).End; end != offset+26 || s.hasLogged("Rebuilding") {
				t.Fatalf("cut at %d, the log ends at %d or its indexes were wrong", offset, end)
			}
		}
	}
}

func TestCrashAtEveryCallOfATruncationLeavesAPrefix(t *testing.T) {
	config := topicConfig(t, "segment.bytes=400", "index.interval.bytes=100")
	for _, offset := range []int64{4, 6, 100} {
		fsys := vfs.NewMem()
		s := openStore(t, fsys, config)
		l := s.log(orders)
		must(t, l.AppendAsFollower(1, copied(1, 0, 14)))
		must(t, l.Sync())
		must(t, s.Checkpoint())
		var calls atomic.Uint64
		crashes := make(chan *vfs.Mem, 1<<12)
		fsys.SetFault(func(vfs.Op, string) error {
			luck := rand.New(rand.NewPCG(calls.Add(1), 0))
			for _, left := range []*vfs.Mem{fsys.AfterKill(), fsys.AfterPowerCut(nil), fsys.AfterPowerCut(luck), fsys.AfterPowerCut(luck)} {
				crashes <- left
			}
			return nil
		})
		s.truncate(l, offset)
		fsys.SetFault(nil)
		must(t, s.close())
		close(crashes)
		for left := range crashes {
			s := openStore(t, left, config)
			end := checkValues(t, s.log(orders)).End
			if offset < 14 && end < offset {
				t.Fatalf("a cut at %d left %d records", offset, end)
			}
			wantStoredAt(t, appendBatch(s.log(orders), sequenced(0, int32(end), end, 1)), end)
			must(t, s.close())
		}
	}
}

func TestCommittedRecordsThatAreCutAreKeptAndReported(t *testing.T) {
	fsys := vfs.NewMem()
	s := openStore(t, fsys, topicConfig(t))
	l := s.log(orders)
	must(t, l.AppendAsFollower(1, copied(1, 0, 6)))
	l.AdvanceHighWatermark(4)
	if l = s.truncate(l, 4); s.hasLogged("committed") || len(namesIn(t, fsys, ordersPath, cutSuffix)) > 0 {
		t.Fatal("an ordinary cut raised the alarm")
	}
	l = s.truncate(l, 1)
	kept, _ := vfs.ReadFile(fsys, ordersPath+namesIn(t, fsys, ordersPath, cutSuffix)[0])
	if !s.hasLogged("Cutting committed records") || !bytes.Equal(kept, copied(1, 1, 3)) || l.Offsets().HighWatermark != 1 {
		t.Errorf("kept %d bytes, and the log has %+v", len(kept), l.Offsets())
	}
}

func TestLogBegunAnewMovesEveryMark(t *testing.T) {
	s := openStore(t, vfs.NewMem(), topicConfig(t))
	l := s.log(orders)
	fill(t, l, 3, 1)
	if l = s.truncate(l, 50); l.Offsets() != (Offsets{Start: 50, LastStable: 50, HighWatermark: 50, Synced: 50, End: 50}) || l.LastEpoch() != -1 {
		t.Errorf("got %+v in epoch %d", l.Offsets(), l.LastEpoch())
	}
}

func TestEmptiedLogRemembersItsLastEpoch(t *testing.T) {
	fsys, config := vfs.NewMem(), topicConfig(t, "retention.bytes=0")
	s := openStore(t, fsys, config)
	l := s.log(orders)
	must(t, l.AppendAsFollower(5, copied(5, 0, 3)))
	l.AdvanceHighWatermark(3)
	s.dirs[0].enforceRetention(time.Now())
	for _, l := range []*Log{l, openStore(t, fsys.AfterPowerCut(nil), config).log(orders)} {
		if l.Offsets().Start != 3 || l.LastEpoch() != 5 {
			t.Errorf("got %+v in epoch %d", l.Offsets(), l.LastEpoch())
		}
	}
}

func TestCopiedAbortIsIndexed(t *testing.T) {
	fsys, config := vfs.NewMem(), topicConfig(t)
	s := openStore(t, fsys, config)
	data := producerBatchAt(record.Header{ProducerID: 7, Transactional: true}, 0, 1)
	abort := record.Build(record.Header{ProducerID: 7, BaseSequence: -1, Transactional: true, Control: true},
		record.Record{Key: []byte{0, 0, 0, 0}, Value: []byte{0, 0, 0, 0, 0, 1}})
	record.Stamp(abort, 1, 0)
	must(t, s.log(orders).AppendAsFollower(0, slices.Concat(data, abort)))
	s.log(orders).AdvanceHighWatermark(2)
	must(t, s.close())
	result, err := openStore(t, fsys, config).log(orders).Read(Read{MaxBytes: 1000, Isolation: ReadCommitted})
	if err != nil || !slices.Equal(result.Aborted, []protocol.AbortedTransaction{{ProducerID: 7}}) || result.LastStable != 2 {
		t.Errorf("got %+v, %v", result, err)
	}
}
