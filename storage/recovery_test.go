package storage

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"gregor/protocol"
	"gregor/storage/vfs"
)

func failing(op vfs.Op, suffix string, err error) vfs.Fault {
	return func(calledOp vfs.Op, path string) error {
		if calledOp == op && strings.HasSuffix(path, suffix) {
			return err
		}
		return nil
	}
}

func flipBitAt(position int) func([]byte) []byte {
	return func(b []byte) []byte {
		b[position] ^= 1
		return b
	}
}

// workload goes through a store's whole life, stopping at the first error, and keeps the highest synced offset.
func workload(t *testing.T, fsys vfs.FS, acknowledged *atomic.Int64) {
	for range 2 {
		s, err := lockStore(t, fsys, topicConfig(t, "segment.bytes=400", "index.interval.bytes=100", "retention.bytes=900", "retention.ms=-1"))
		if err != nil {
			return
		}
		func() {
			if s.Claim(0, "cluster") != nil || s.load() != nil {
				return
			}
			l, err := s.Open(orders, s.topic)
			if err != nil {
				return
			}
			for i := range 12 {
				end := l.Offsets().End
				if appendBatch(l, sequenced(0, int32(end), end, 1)).Err != nil {
					return
				}
				if i%2 == 1 {
					if l.Sync() != nil {
						return
					}
					acknowledged.Store(end + 1)
					l.AdvanceHighWatermark(end + 1)
				}
				if i%5 == 4 {
					s.dirs[0].enforceRetention(time.Now())
					_ = s.dirs[0].checkpoint()
				}
			}
		}()
		_ = s.close()
	}
}

// checkSurvivor opens what a crash left and checks that nothing acknowledged is missing or doubled.
func checkSurvivor(t *testing.T, fsys *vfs.Mem, acknowledged int64) {
	t.Helper()
	s := openStore(t, fsys, topicConfig(t))
	defer s.close()
	l := s.log(orders)
	offsets := checkValues(t, l)
	// Retention keeps 900 bytes, which is more than six of these batches.
	if offsets.End < acknowledged || offsets.Start > max(0, offsets.End-6) {
		t.Fatalf("%d records were acknowledged, and the log has %+v", acknowledged, offsets)
	}
	if last := offsets.End - 1; last >= 0 {
		wantStoredAt(t, appendBatch(l, sequenced(0, int32(last), last, 1)), last)
	}
	wantStoredAt(t, appendBatch(l, sequenced(0, int32(offsets.End), offsets.End, 1)), offsets.End)
}

func TestCrashAtEveryCallLosesNothingThatWasSynced(t *testing.T) {
	type crash struct {
		left         *vfs.Mem
		acknowledged int64
	}
	fsys := vfs.NewMem()
	var acknowledged atomic.Int64
	var calls atomic.Uint64
	crashes := make(chan crash, 1<<14)
	fsys.SetFault(func(op vfs.Op, _ string) error {
		if op != vfs.OpRead && op != vfs.OpStat && op != vfs.OpOpen {
			before, luck := acknowledged.Load(), rand.New(rand.NewPCG(calls.Add(1), 0))
			for _, left := range []*vfs.Mem{fsys.AfterKill(), fsys.AfterPowerCut(nil), fsys.AfterPowerCut(luck), fsys.AfterPowerCut(luck), fsys.AfterPowerCut(luck)} {
				crashes <- crash{left, before}
			}
		}
		return nil
	})
	workload(t, fsys, &acknowledged)
	close(crashes)
	if acknowledged.Load() != 24 {
		t.Fatalf("the workload acknowledged %d records", acknowledged.Load())
	}
	for c := range crashes {
		checkSurvivor(t, c.left, c.acknowledged)
	}
}

func TestFailureOfEveryCallLosesNothingThatWasSynced(t *testing.T) {
	for _, cause := range []error{syscall.EIO, syscall.ENOSPC} {
		for doomed := int64(1); ; doomed++ {
			fsys := vfs.NewMem()
			var calls, acknowledged atomic.Int64
			fsys.SetFault(func(vfs.Op, string) error {
				if calls.Add(1) == doomed {
					return cause
				}
				return nil
			})
			workload(t, fsys, &acknowledged)
			if calls.Load() < doomed {
				break
			}
			checkSurvivor(t, fsys.AfterKill(), acknowledged.Load())
			checkSurvivor(t, fsys.AfterPowerCut(nil), acknowledged.Load())
		}
	}
}

func TestTornTailIsCutAndKept(t *testing.T) {
	fsys, config := vfs.NewMem(), topicConfig(t)
	s := openStore(t, fsys, config)
	l := s.log(orders)
	fill(t, l, 3, 1)
	must(t, errors.Join(l.Sync(), s.dirs[0].checkpoint()))
	fill(t, l, 2, 1)
	fsys = fsys.AfterKill()
	var torn []byte
	edit(t, fsys, ordersPath+segmentName(0, logSuffix), func(b []byte) []byte {
		torn = b[len(b)/5*4 : len(b)-10]
		return b[:len(b)-10]
	})

	l = openStore(t, fsys, config).log(orders)
	fill(t, l, 1, 1)
	if end := checkValues(t, l).End; end != 5 {
		t.Errorf("the log ends at %d", end)
	}
	kept := namesIn(t, fsys, ordersPath, cutSuffix)
	if got, _ := vfs.ReadFile(fsys, ordersPath+kept[0]); len(kept) != 1 || !bytes.Equal(got, torn) {
		t.Errorf("%v holds %q", kept, got)
	}
}

// The recovery point lags, so a snapshot may be all that says that the segment was ever synced.
func TestAnEmptiedSegmentAboveTheRecoveryPointIsNotTakenForAGap(t *testing.T) {
	disk, _, _ := sampleDisks(t)
	edit(t, disk, ordersPath+segmentName(6, logSuffix), func([]byte) []byte { return nil })
	for range 2 {
		s := openStore(t, disk, topicConfig(t))
		if end := s.log(orders).Offsets().End; end != 6 {
			t.Fatalf("the log ends at %d, past the records that it lacks", end)
		}
		must(t, s.close())
	}
}

func TestDamageToSyncedRecordsIsNeverCutUnasked(t *testing.T) {
	for name, damage := range map[string]func([]byte) []byte{
		"a flipped bit":    flipBitAt(len(batchAt(0, 1))*3 - 1),
		"a shortened file": func(b []byte) []byte { return b[:len(batchAt(0, 1))*2] },
	} {
		t.Run(name, func(t *testing.T) {
			fsys := vfs.NewMem()
			s := openStore(t, fsys, topicConfig(t))
			healthy := protocol.TopicPartition{Topic: "healthy"}
			fill(t, s.log(orders), 5, 1)
			fill(t, s.log(healthy), 5, 1)
			must(t, s.close())
			path := ordersPath + segmentName(0, logSuffix)
			edit(t, fsys, path, damage)
			damaged, _ := vfs.ReadFile(fsys, path)

			for range 2 { // a clean stop must not make the broker forget
				s = openStore(t, fsys, topicConfig(t))
				_, err := s.Open(orders, s.topic)
				if !isLoss(err) || !s.hasLogged("unclean.leader.election.enable") {
					t.Fatalf("got %v", err)
				}
				if now, _ := vfs.ReadFile(fsys, path); !bytes.Equal(now, damaged) || checkValues(t, s.log(healthy)).End != 5 {
					t.Fatal("a log was changed")
				}
				must(t, s.close())
			}

			s = openStore(t, fsys, topicConfig(t))
			s.topic.AcceptLoss = true
			if end := checkValues(t, s.log(orders)).End; end != 2 {
				t.Errorf("the log ends at %d", end)
			}
			// The loss is now on record, and needs no further consent.
			checkValues(t, openStore(t, fsys.AfterPowerCut(nil), topicConfig(t)).log(orders))
		})
	}
}

func TestBadIndexesAreRebuilt(t *testing.T) {
	config := topicConfig(t, "segment.bytes=30000", "index.interval.bytes=0")
	original := vfs.NewMem()
	s := openStore(t, original, config)
	for i := range int64(600) {
		fill(t, s.log(orders), 1, 1000+i)
	}
	must(t, s.close())
	for name, damage := range map[string]func([]byte) []byte{
		"emptied":      func([]byte) []byte { return nil },
		"cut short":    func(b []byte) []byte { return b[:len(b)-3] },
		"preallocated": func(b []byte) []byte { return append(b, make([]byte, 24*100)...) },
		"overwritten":  func(b []byte) []byte { return bytes.Repeat([]byte{0x7f}, len(b)) },
		"one entry":    flipBitAt(8*5 - 1),
	} {
		for _, suffix := range []string{indexSuffix, timeIndexSuffix} {
			if name == "one entry" && suffix == timeIndexSuffix {
				continue // a timestamp can be checked only by reading the whole segment
			}
			t.Run(suffix+" "+name, func(t *testing.T) {
				fsys := original.AfterKill()
				for _, name := range namesIn(t, fsys, ordersPath, suffix) {
					edit(t, fsys, ordersPath+name, damage)
				}
				l := openStore(t, fsys, config).log(orders)
				for i := range int64(600) {
					if found, _, err := l.FindTime(1000+i, ReadUncommitted); err != nil || found.Offset != i {
						t.Fatalf("time %d gave %+v, %v", 1000+i, found, err)
					}
				}
				checkValues(t, l)
			})
		}
	}
}

func TestFailedSyncIsNeverRetried(t *testing.T) {
	fsys := vfs.NewMem()
	s := openStore(t, fsys, topicConfig(t))
	l := s.log(orders)
	fill(t, l, 1, 1)
	fsys.SetFault(failing(vfs.OpSync, logSuffix, syscall.ENOSPC))
	wantCode(t, l.Sync(), protocol.KafkaStorageError)
	fsys.SetFault(nil)
	wantCode(t, l.Sync(), protocol.KafkaStorageError)
	wantCode(t, appendBatch(l, batchAt(1, 1)).Err, protocol.KafkaStorageError)
	if s.close() == nil || l.Offsets().Synced != 0 || s.failures.Load() != 1 || len(namesIn(t, fsys, "/data", cleanShutdownFile)) > 0 {
		t.Errorf("the log has %+v after %d failures, and the stop counted as clean or went unreported", l.Offsets(), s.failures.Load())
	}
}

func TestStopWhileLoadingDoesNotCountAsClean(t *testing.T) {
	fsys, config := vfs.NewMem(), topicConfig(t)
	s := openStore(t, fsys, config)
	fill(t, s.log(orders), 3, 1)
	must(t, s.close())

	s, err := lockStore(t, fsys, config)
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := s.Load(ctx, func(protocol.TopicPartition) (Topic, bool) { return s.topic, true }); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	must(t, s.close())
	s, err = lockStore(t, fsys.AfterPowerCut(nil), config)
	must(t, err)
	if d := s.dirs[0]; !d.stoppedAt.IsZero() || d.savedOffsets(orders).Synced != 3 {
		t.Errorf("stopped at %v, with checkpoints %+v", d.stoppedAt, d.savedOffsets(orders))
	}
}
