package storage

import (
	"errors"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"gregor/protocol"
	"gregor/storage/vfs"
)

func TestNearlyFullDiskRefusesRecordsUntilRetentionFreesIt(t *testing.T) {
	fsys := vfs.NewMem()
	fsys.SetCapacity(40_000)
	s := openStore(t, fsys, topicConfig(t, "segment.bytes=10000", "retention.bytes=10000", "retention.ms=-1", "file.delete.delay.ms=0"))
	l := s.log(orders)
	var err error
	for i := 0; err == nil && i < 1000; i++ {
		err = appendBatch(l, batchAt(l.Offsets().End, 1)).Err
	}
	wantCode(t, err, protocol.KafkaStorageError)
	if free, _, _ := fsys.Space("/data"); free < 1000 || free > 3000 || s.failures.Load() > 0 {
		t.Fatalf("%d bytes are free after %d failures", free, s.failures.Load())
	}
	checkValues(t, l)
	s.dirs[0].enforceRetention(time.Now())
	for deadline := time.Now().Add(time.Minute); appendBatch(l, batchAt(l.Offsets().End, 1)).Err != nil; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("writing did not resume")
		}
	}
	checkValues(t, l)
}

func TestCrashedLogOpensOnAFullDisk(t *testing.T) {
	fsys, config := vfs.NewMem(), topicConfig(t)
	s := openStore(t, fsys, config)
	fill(t, s.log(orders), 10, 1)
	must(t, s.log(orders).Sync())
	fill(t, s.log(orders), 5, 1)
	must(t, s.Checkpoint()) // of a high watermark that the power cut leaves beyond the end
	fsys = fsys.AfterPowerCut(nil)
	edit(t, fsys, ordersPath+segmentName(0, logSuffix), func(b []byte) []byte { return append(b, batchAt(10, 1)[:30]...) })
	fsys.SetFault(failing(vfs.OpWrite, "", syscall.ENOSPC))
	if end := checkValues(t, openStore(t, fsys, config).log(orders)).End; end != 10 {
		t.Errorf("the log ends at %d", end)
	}
}

func TestRetentionWithoutACheckpointLeavesNoGap(t *testing.T) {
	fsys, config := vfs.NewMem(), topicConfig(t, "segment.bytes=1024", "retention.ms=100000")
	s := openStore(t, fsys, config)
	l := s.log(orders)
	fsys.SetFault(failing(vfs.OpWrite, vfs.TempSuffix, syscall.ENOSPC))
	fill(t, l, 40, 1)
	fill(t, l, 20, time.Now().UnixMilli())
	must(t, l.Sync())
	s.dirs[0].enforceRetention(time.Now())
	for seed := range uint64(20) {
		if got := checkValues(t, openStore(t, fsys.AfterPowerCut(rand.New(rand.NewPCG(seed, 1))), config).log(orders)); got.End != 60 {
			t.Fatalf("seed %d left %+v", seed, got)
		}
	}
}

func TestProducerOutlivesRetentionAfterACrashBeforeItsSnapshot(t *testing.T) {
	fsys, config := vfs.NewMem(), topicConfig(t, "segment.bytes=150", "retention.ms=100000")
	l := openStore(t, fsys, config).log(orders)
	fsys.SetFault(failing(vfs.OpCreate, vfs.TempSuffix, syscall.ENOSPC))
	wantStoredAt(t, appendBatch(l, sequenced(0, 0, 0, 1)), 0)
	fill(t, l, 1, time.Now().UnixMilli())
	must(t, l.Sync())
	fsys = fsys.AfterKill()
	s := openStore(t, fsys, config)
	s.log(orders).AdvanceHighWatermark(2)
	s.dirs[0].enforceRetention(time.Now())
	l = openStore(t, fsys.AfterKill(), config).log(orders)
	if wantStoredAt(t, appendBatch(l, sequenced(0, 0, 0, 1)), 0); l.Offsets().Start != 1 {
		t.Errorf("got %+v", l.Offsets())
	}
}

func TestFailedDirTakesOnlyItsOwnLogs(t *testing.T) {
	fsys, config := vfs.NewMem(), topicConfig(t)
	s := openStore(t, fsys, config, twoDirs)
	must(t, s.Claim(0, "cluster"))
	other, fresh := protocol.TopicPartition{Topic: "other"}, protocol.TopicPartition{Topic: "fresh"}
	doomed, spared := s.log(orders), s.log(other)
	fill(t, doomed, 1, 1)
	must(t, doomed.Sync())
	broken := func(_ vfs.Op, path string) error {
		if strings.HasPrefix(path, "/data") {
			return syscall.EIO
		}
		return nil
	}
	fsys.SetFault(broken)
	wantCode(t, appendBatch(doomed, batchAt(1, 1)).Err, protocol.KafkaStorageError)
	fill(t, spared, 1, 1)
	if s.failures.Load() != 1 || s.AllFailed() || s.log(fresh).dir != spared.dir || s.close() == nil {
		t.Fatalf("after %d failures, the other dir is of no use or the stop was clean", s.failures.Load())
	}

	// While the dir cannot be read, its log must not be made anew elsewhere.
	s = openStore(t, fsys, config, twoDirs)
	_, err := s.Open(orders, s.topic)
	wantCode(t, err, protocol.KafkaStorageError)
	must(t, errors.Join(s.log(other).Sync(), s.close()))
	fsys.SetFault(nil)
	if end := checkValues(t, openStore(t, fsys, config, twoDirs).log(orders)).End; end != 1 {
		t.Errorf("the mended dir has %d records", end)
	}
}

func TestWriteThatFillsTheDiskHalfWayIsRolledBack(t *testing.T) {
	fsys := vfs.NewMem()
	l := openStore(t, fsys, topicConfig(t)).log(orders)
	fill(t, l, 1, 1)
	fsys.SetFault(failing(vfs.OpWrite, logSuffix, syscall.ENOSPC))
	wantCode(t, appendBatch(l, batchAt(1, make([]int64, 50)...)).Err, protocol.KafkaStorageError)
	fsys.SetFault(nil)
	fill(t, l, 1, 1)
	if entries := entriesOf(t, protocol.FileRange{File: l.active().log, Length: len(bytesOf(t, fsys))}); len(entries) != 2 || checkValues(t, l).End != 2 {
		t.Errorf("the segment holds %d batches", len(entries))
	}
}
