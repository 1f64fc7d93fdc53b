package storage

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"gregor/protocol"
	"gregor/protocol/record"
	"gregor/storage/vfs"
)

// TestLookupsMatchAModel compares reads and time lookups with a plain list, across restarts of both kinds.
func TestLookupsMatchAModel(t *testing.T) {
	type stored struct {
		first, end int64
		size       int
	}
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 0))
		config := topicConfig(t)
		config.SegmentBytes = []int32{3000, 200_000}[seed%2]
		config.IndexIntervalBytes = []int32{0, 300, 4096}[seed%3]
		fsys := vfs.NewMem()
		s := openStore(t, fsys, config)
		var batches []stored
		var times []int64
		for round := range 3 {
			l := s.log(orders)
			for range 400 {
				timestamps := make([]int64, 1+random.IntN(5))
				for i := range timestamps {
					timestamps[i] = int64(len(times)) + random.Int64N(50)
				}
				a := appendBatch(l, batchAt(int64(len(times)), timestamps...))
				must(t, a.Err)
				batches, times = append(batches, stored{a.BaseOffset, a.EndOffset, len(a.Batches)}), append(times, timestamps...)
			}
			committed := batches[len(batches)-1-random.IntN(20)].end
			l.AdvanceHighWatermark(committed)

			for range 200 {
				read := Read{Offset: random.Int64N(committed), MaxBytes: random.IntN(20_000), AtLeastOne: random.IntN(2) == 0}
				result, err := l.Read(read)
				must(t, err)
				at := slices.IndexFunc(batches, func(b stored) bool { return b.end > read.Offset })
				entries := entriesOf(t, result.Records)
				if wantAny := read.AtLeastOne || batches[at].size <= read.MaxBytes; wantAny != (len(entries) > 0) ||
					len(entries) > 1 && result.Records.Length > read.MaxBytes {
					t.Fatalf("seed %d: %+v gave %d entries in %d bytes", seed, read, len(entries), result.Records.Length)
				}
				next := batches[at].first
				for i, entry := range entries {
					if h, _ := record.ParseHeader(entry); h.BaseOffset != batches[at+i].first || h.LastOffset >= committed {
						t.Fatalf("seed %d: %+v gave %+v below %d", seed, read, h, committed)
					}
					next = batches[at+i].end
				}
				if result.More != (next < committed) {
					t.Fatalf("seed %d: %+v stopped at %d of %d, with More %v", seed, read, next, committed, result.More)
				}

				timestamp := random.Int64N(int64(len(times)) + 60)
				want := int64(slices.IndexFunc(times[:committed], func(t int64) bool { return t >= timestamp }))
				found, ok, err := l.FindTime(timestamp, ReadUncommitted)
				if err != nil || ok != (want >= 0) || ok && found.Offset != want {
					t.Fatalf("seed %d: time %d gave %+v, %v, %v; want offset %d", seed, timestamp, found, ok, err, want)
				}
			}

			if round == 0 {
				must(t, s.close())
			}
			fsys = fsys.AfterKill()
			s = openStore(t, fsys, config)
		}
	}
}

func TestReadOutsideTheLog(t *testing.T) {
	l := openStore(t, vfs.NewMem(), topicConfig(t)).log(orders)
	fill(t, l, 2, 1)
	must(t, appendBatch(l, batchAt(2, 1)).Err)
	for offset, want := range map[int64]protocol.Code{-1: protocol.OffsetOutOfRange, 2: protocol.None, 3: protocol.None, 4: protocol.OffsetOutOfRange} {
		result, err := l.Read(Read{Offset: offset, MaxBytes: 1 << 20})
		if wantCode(t, err, want); result.Records.Length > 0 {
			t.Errorf("offset %d gave records above the high watermark", offset)
		}
	}
}

func TestSegmentsRoll(t *testing.T) {
	size := len(batchAt(0, 1))
	bases := func(l *Log) (bases []int64) {
		for _, s := range l.currentView().segments {
			bases = append(bases, s.base)
		}
		return bases
	}
	t.Run("by size, also within one call", func(t *testing.T) {
		config := topicConfig(t)
		config.SegmentBytes = int32(3*size + 1)
		l := openStore(t, vfs.NewMem(), config).log(orders)
		var appends []*Append
		for i := range int64(8) {
			appends = append(appends, &Append{Batches: batchAt(i, 1)})
		}
		l.AppendAsLeader(0, appends)
		if got := bases(l); !slices.Equal(got, []int64{0, 3, 6}) || checkValues(t, l).End != 8 {
			t.Errorf("segments start at %v", got)
		}
		wantCode(t, appendBatch(l, batchAt(8, make([]int64, 20)...)).Err, protocol.RecordListTooLarge)
	})
	t.Run("by record time, also after a restart", func(t *testing.T) {
		fsys, config := vfs.NewMem(), topicConfig(t, "segment.ms=100")
		s := openStore(t, fsys, config)
		for _, timestamp := range []int64{1000, 1100, 1101, 900} {
			fill(t, s.log(orders), 1, timestamp)
		}
		must(t, s.close())
		l := openStore(t, fsys, config).log(orders)
		fill(t, l, 1, 1201)
		fill(t, l, 1, 1202)
		if got := bases(l); !slices.Equal(got, []int64{0, 2, 5}) {
			t.Errorf("segments start at %v", got)
		}
	})
	t.Run("when an index is full", func(t *testing.T) {
		l := openStore(t, vfs.NewMem(), topicConfig(t, "segment.index.bytes=48", "index.interval.bytes=0")).log(orders)
		fill(t, l, 15, 1)
		if got := bases(l); !slices.Equal(got, []int64{0, 7, 14}) {
			t.Errorf("segments start at %v", got)
		}
	})
	t.Run("before offsets overflow the index", func(t *testing.T) {
		fsys := vfs.NewMem()
		must(t, vfs.MkdirAll(fsys, ordersPath[:len(ordersPath)-1]))
		sparse := batchAt(math.MaxInt32-1, 1)
		record.Stamp(sparse, math.MaxInt32-1, 0)
		must(t, vfs.WriteFile(fsys, ordersPath+segmentName(0, logSuffix), sparse))
		l := openStore(t, fsys, topicConfig(t)).log(orders)
		fill(t, l, 1, 1)
		if got := bases(l); !slices.Equal(got, []int64{0, math.MaxInt32}) {
			t.Errorf("segments start at %v", got)
		}
	})
}

func TestAppendsThatComeTogetherShareAWrite(t *testing.T) {
	fsys := vfs.NewMem()
	l := openStore(t, fsys, topicConfig(t)).log(orders)
	var writes atomic.Int32
	fsys.SetFault(func(op vfs.Op, _ string) error {
		if op == vfs.OpWrite {
			writes.Add(1)
		}
		return nil
	})
	var appends []*Append
	for i := range int32(20) {
		appends = append(appends, &Append{Batches: sequenced(0, i, int64(i), 1)})
	}
	l.AppendAsLeader(0, appends)
	if n := writes.Load(); n != 1 || checkValues(t, l).End != 20 {
		t.Errorf("20 appends took %d writes", n)
	}
}

func TestOneSyncServesAllWhoAskMeanwhile(t *testing.T) {
	fsys := vfs.NewMem()
	l := openStore(t, fsys, topicConfig(t)).log(orders)
	must(t, l.Sync())
	var syncs atomic.Int32
	entered, release, synced := make(chan struct{}), make(chan struct{}), make(chan int64, 2)
	fsys.SetFault(func(op vfs.Op, _ string) error {
		if op == vfs.OpSync && syncs.Add(1) == 1 {
			close(entered)
			<-release
		}
		return nil
	})
	l.OnProgress(func() { synced <- l.Offsets().Synced })
	fill(t, l, 1, 1)
	l.RequestSync()
	<-entered
	for range 10 {
		fill(t, l, 1, 1) // appends go on during a sync
		l.RequestSync()
	}
	close(release)
	if first, second := <-synced, <-synced; first != 1 || second != 11 || syncs.Load() != 2 {
		t.Errorf("synced to %d and then %d, in %d syncs", first, second, syncs.Load())
	}
}

func TestFlushIntervalSyncsUnasked(t *testing.T) {
	l := openStore(t, vfs.NewMem(), topicConfig(t, "flush.ms=1")).log(orders)
	synced := make(chan struct{}, 1)
	l.OnProgress(func() { synced <- struct{}{} })
	fill(t, l, 1, 1)
	if <-synced; l.Offsets().Synced != 1 {
		t.Errorf("got %+v", l.Offsets())
	}
}

func TestOpenFilesStayBounded(t *testing.T) {
	const limit, writers = 8, 4
	fsys, config := vfs.NewMem(), topicConfig(t, "segment.bytes=1000")
	s := openStore(t, fsys, config, func(o *Options) { o.MaxOpenFiles = limit })
	var writing sync.WaitGroup
	for w := range int32(writers) {
		writing.Go(func() {
			for round := range 3 {
				for p := range int32(25) {
					l := s.log(protocol.TopicPartition{Topic: "many", Partition: w*25 + p})
					if fill(t, l, 2, 1); checkValues(t, l).End != int64(2*round+2) {
						t.Errorf("%v has %+v", l.partition, l.Offsets())
					}
					// Each writer may be holding one file more.
					if open := fsys.OpenFiles(); open > limit+2*writers {
						t.Errorf("%d files are open", open)
					}
				}
			}
		})
	}
	writing.Wait()
	s.files.closeIdle()
	s.files.closeIdle()
	if open := fsys.OpenFiles(); open != 0 {
		t.Errorf("idle partitions hold %d files", open)
	}
}

func TestLeaderEpochsSurviveRestarts(t *testing.T) {
	fsys, config := vfs.NewMem(), topicConfig(t)
	s := openStore(t, fsys, config)
	l := s.log(orders)
	for _, epoch := range []int32{0, 1, 2, 5} {
		if l.StartEpoch(epoch); epoch != 1 {
			l.AppendAsLeader(epoch, []*Append{{Batches: batchAt(l.Offsets().End, 1, 1)}})
		}
	}
	killed := fsys.AfterKill()
	must(t, s.close())
	if text, _ := vfs.ReadFile(fsys, ordersPath+leaderEpochFile); string(text) != "0\n3\n0 0\n2 2\n5 4\n" {
		t.Errorf("the checkpoint is %q", text)
	}
	for _, fsys := range []*vfs.Mem{fsys, killed} {
		l := openStore(t, fsys, config).log(orders)
		for offset, want := range []int32{0, 0, 2, 2, 5, 5} {
			if got := l.EpochAt(int64(offset)); got != want {
				t.Errorf("offset %d is in epoch %d, want %d", offset, got, want)
			}
		}
	}
}
