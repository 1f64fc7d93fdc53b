package storage

import (
	"errors"
	"runtime"
	"strings"
	"testing"
	"time"

	"gregor/protocol"
	"gregor/storage/vfs"
)

func TestEveryKindOfDamageIsALoss(t *testing.T) {
	config, size := topicConfig(t, "segment.bytes=1100"), len(batchAt(0, 1))
	segment := func(base int64) string { return ordersPath + segmentName(base, logSuffix) }
	for name, c := range map[string]struct {
		damage func(*vfs.Mem)
		whole  int64
	}{
		"a bit in an old segment":     {func(fsys *vfs.Mem) { edit(t, fsys, segment(10), flipBitAt(3*size-1)) }, 12},
		"a high bit of an offset":     {func(fsys *vfs.Mem) { edit(t, fsys, segment(20), flipBitAt(2*size+6)) }, 22},
		"a low bit of an offset":      {func(fsys *vfs.Mem) { edit(t, fsys, segment(20), flipBitAt(2*size+7)) }, 22},
		"the last batch's offset":     {func(fsys *vfs.Mem) { edit(t, fsys, segment(20), flipBitAt(4*size+6)) }, 24},
		"an old segment emptied":      {func(fsys *vfs.Mem) { edit(t, fsys, segment(10), func([]byte) []byte { return nil }) }, 10},
		"the first segment removed":   {func(fsys *vfs.Mem) { must(t, fsys.Remove(segment(0))) }, 0},
		"a middle segment removed":    {func(fsys *vfs.Mem) { must(t, fsys.Remove(segment(10))) }, 10},
		"the last segment removed":    {func(fsys *vfs.Mem) { must(t, fsys.Remove(segment(20))) }, 20},
		"the whole directory removed": {func(fsys *vfs.Mem) { must(t, vfs.RemoveAll(fsys, "/data/orders-0")) }, 0},
	} {
		for _, stop := range []string{"clean", "killed"} {
			t.Run(name+", "+stop, func(t *testing.T) {
				fsys := vfs.NewMem()
				s := openStore(t, fsys, config)
				fill(t, s.log(orders), 25, 1)
				must(t, errors.Join(s.log(orders).Sync(), s.Checkpoint()))
				if stop == "clean" {
					must(t, s.close())
				}
				fsys = fsys.AfterKill()
				c.damage(fsys)
				for range 2 {
					s = openStore(t, fsys, config)
					_, err := s.Open(orders, s.topic)
					if loss, ok := errors.AsType[*LossError](err); !ok || loss.WholeUpTo != c.whole {
						t.Fatalf("got %v", err)
					}
					must(t, s.close())
				}
				s = openStore(t, fsys, config)
				s.topic.AcceptLoss = true
				fill(t, s.log(orders), 1, 1)
				if end := checkValues(t, s.log(orders)).End; end != c.whole+1 {
					t.Errorf("the log ends at %d", end)
				}
			})
		}
	}
}

func TestDoubtOutlastsACleanStop(t *testing.T) {
	fsys, config := vfs.NewMem(), topicConfig(t)
	fill(t, openStore(t, fsys, config).log(orders), 3, 1)
	fsys = fsys.AfterKill()
	for i, want := range []bool{true, true, false} {
		s := openStore(t, fsys, config)
		l, err := s.Open(orders, s.topic)
		if must(t, err); l.Doubted() != want {
			t.Fatalf("at start %d, doubt is %v", i, l.Doubted())
		}
		if i == 1 {
			l.Trust()
		}
		must(t, s.close())
	}
}

func TestFilesThatWereOnlyCopiedAreBeyondDoubt(t *testing.T) {
	fsys, config := vfs.NewMem(), topicConfig(t, "segment.bytes=1100")
	s := openStore(t, fsys, config)
	fill(t, s.log(orders), 25, 1)
	must(t, s.close())
	edit(t, fsys, ordersPath+segmentName(0, logSuffix), func(b []byte) []byte { return b })
	if l, err := openStore(t, fsys, config).Open(orders, s.topic); err != nil || l.Doubted() || checkValues(t, l).End != 25 {
		t.Errorf("got %v", err)
	}
}

func TestLossOfADiskIsRememberedUntilAccepted(t *testing.T) {
	fsys, config := vfs.NewMem(), topicConfig(t)
	s, err := lockStore(t, fsys, config)
	must(t, errors.Join(err, s.MarkLost([]protocol.TopicPartition{orders}, nil)))
	s = openStore(t, fsys.AfterPowerCut(nil), config)
	if _, err := s.Open(orders, s.topic); !isLoss(err) {
		t.Fatalf("got %v", err)
	}
	s.topic.AcceptLoss = true
	fill(t, s.log(orders), 1, 1)
}

func TestReplacedLogNeverLooksLost(t *testing.T) {
	fsys, config := vfs.NewMem(), topicConfig(t)
	s := openStore(t, fsys, config)
	fill(t, s.log(orders), 10, 1)
	must(t, errors.Join(s.log(orders).Sync(), s.Checkpoint()))
	var crashes []*vfs.Mem
	fsys.SetFault(func(vfs.Op, string) error {
		crashes = append(crashes, fsys.AfterKill(), fsys.AfterPowerCut(nil))
		return nil
	})
	s.topic.ID = protocol.TopicID{2}
	s.log(orders)
	fsys.SetFault(nil)
	for _, left := range crashes {
		next, err := lockStore(t, left, config)
		must(t, err)
		next.topic.ID = s.topic.ID
		if must(t, next.load()); next.log(orders).Offsets().End != 0 {
			t.Fatal("the old topic's records are served")
		}
	}
}

func TestOnlyLogsKnownToBeUnwantedAreDeleted(t *testing.T) {
	fsys, config := vfs.NewMem(), topicConfig(t)
	s := openStore(t, fsys, config, func(o *Options) { o.WasDeleted = func(id protocol.TopicID) bool { return id == protocol.TopicID{9} } })
	var all []protocol.TopicPartition
	for name, id := range map[string]byte{"moved": 1, "unknown": 2, "deleted": 9} {
		s.topic.ID, all = protocol.TopicID{id}, append(all, protocol.TopicPartition{Topic: name})
		fill(t, s.log(all[len(all)-1]), 1, 1)
	}
	fsys.SetFault(failing(vfs.OpRemove, logSuffix, errors.New("not yet")))
	must(t, s.Discard(all, "a test", func(tp protocol.TopicPartition, _ protocol.TopicID) bool { return tp.Topic == "moved" }))
	must(t, s.close())
	fsys.SetFault(nil)

	s = openStore(t, fsys, config)
	for deadline := time.Now().Add(time.Minute); len(namesIn(t, fsys, "/data", "-delete")) > 0; runtime.Gosched() {
		if time.Now().After(deadline) {
			t.Fatal("the deletions were not finished")
		}
	}
	if kept := namesIn(t, fsys, "/data", "-stray"); len(kept) != 1 || !strings.HasPrefix(kept[0], "unknown-0.") || len(s.Partitions()) > 0 {
		t.Errorf("%v were set aside, and %v are left", kept, s.Partitions())
	}
}
