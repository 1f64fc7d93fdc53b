package storage

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"gregor/protocol"
	"gregor/protocol/record"
	"gregor/storage/vfs"
)

// crashesIn returns what a kill or a power cut would leave before each change that run makes to the disk.
func crashesIn(disk *vfs.Mem, run func()) []*vfs.Mem {
	var mu sync.Mutex
	var left []*vfs.Mem
	luck := rand.New(rand.NewPCG(1, 0))
	disk.SetFault(func(op vfs.Op, _ string) error {
		if op != vfs.OpRead && op != vfs.OpStat && op != vfs.OpOpen {
			mu.Lock()
			defer mu.Unlock()
			left = append(left, disk.AfterKill(), disk.AfterPowerCut(nil), disk.AfterPowerCut(luck), disk.AfterPowerCut(luck))
		}
		return nil
	})
	run()
	disk.SetFault(nil)
	mu.Lock()
	defer mu.Unlock()
	return left
}

// eventfulLog has segments that will be merged, emptied and left alone, and transactions that span them.
func eventfulLog(t *testing.T) *compacted {
	c := newCompacted(t, "segment.bytes=330", "file.delete.delay.ms=0")
	c.write("a=1", "b=1", "c=1")
	c.writeInTransaction(7, "a=aborted")
	c.seal()
	c.writeInTransaction(8, "d=1")
	c.write("b")
	c.seal()
	c.write("e=1")
	c.seal()
	c.writeInTransaction(7, "c=aborted")
	c.endTransaction(7, false)
	c.endTransaction(8, true)
	c.seal()
	c.write("e=2")
	c.seal()
	c.write("e=3")
	c.seal()
	return c
}

// checkEventfulLog opens what is left of one, with every segment under suspicion if asked, and finishes its cleaning.
func checkEventfulLog(c *compacted, disk *vfs.Mem, suspect bool) {
	c.t.Helper()
	if names := namesIn(c.t, disk, ordersPath, logSuffix); suspect {
		must(c.t, disk.SetModTime(ordersPath+names[0], time.Now().Add(day)))
	}
	c = c.on(disk)
	defer c.store.close()
	want := map[string]string{"a": "1", "c": "1", "d": "1", "e": "3"}
	if got, offsets := table(consume(c.t, c.Log, ReadCommitted)), c.Offsets(); !maps.Equal(got, want) || offsets.Start != 0 || offsets.LastStable != 12 {
		c.t.Fatalf("got %v and %+v from %v", got, offsets, namesIn(c.t, disk, ordersPath, ""))
	}
	for _, suffix := range []string{swapSuffix, cleanedSuffix, cutSuffix} {
		if names := namesIn(c.t, disk, ordersPath, suffix); len(names) > 0 {
			c.t.Fatalf("%v are left", names)
		}
	}
	c.age()
	c.want("0:a=1 2:c=1 4:d=1 9:COMMIT 11:e=3")
}

func TestCrashAtEveryCallOfACleaningAndOfItsRecovery(t *testing.T) {
	t.Parallel()
	c := eventfulLog(t)
	swaps := 0
	for i, disk := range crashesIn(c.disk, func() { c.clean(); c.age() }) {
		if len(namesIn(t, disk, ordersPath, swapSuffix)) > 0 {
			if swaps++; swaps%23 == 0 {
				again := disk.AfterKill()
				for _, disk := range crashesIn(again, func() { _, _ = c.dir.onDisk(again).newLog(orders, *c.Config()).listFiles(Offsets{}) }) {
					checkEventfulLog(c, disk, false)
				}
			}
		}
		checkEventfulLog(c, disk, i%3 == 0)
	}
	if swaps < 23 {
		t.Errorf("only %d crashes were within a swap", swaps)
	}
}

// onDisk returns enough of a log dir to list a log on another disk.
func (d *logDir) onDisk(disk vfs.FS) *logDir {
	return &logDir{fs: disk, path: d.path, manager: &Manager{options: d.manager.options, files: fileCache{fs: disk, limit: 10}}}
}

func TestFailureOfEveryCallOfACleaning(t *testing.T) {
	for _, cause := range []error{syscall.EIO, syscall.EMFILE} {
		t.Run(cause.Error(), func(t *testing.T) {
			t.Parallel()
			var cases sync.WaitGroup
			defer cases.Wait()
			count := eventfulLog(t)
			var total atomic.Int64
			count.disk.SetFault(func(vfs.Op, string) error {
				total.Add(1)
				return nil
			})
			count.clean()
			for doomed := range total.Load() {
				cases.Go(func() { // side by side, since a shortage is waited out
					t.Run("", func(t *testing.T) {
						c := eventfulLog(t)
						var calls atomic.Int64
						c.disk.SetFault(func(vfs.Op, string) error {
							if calls.Add(1) == doomed+1 {
								return cause
							}
							return nil
						})
						c.clean()
						c.clean()
						checkEventfulLog(c, c.disk.AfterPowerCut(nil), false)
						checkEventfulLog(c, c.disk.AfterKill(), false)
					})
				})
			}
		})
	}
}

func TestSwapsThatKafkaLeftAreFinishedOrUndone(t *testing.T) {
	c := newCompacted(t)
	c.write("a=1")
	c.writeInTransaction(7, "b=aborted")
	c.seal()
	c.endTransaction(7, false)
	c.write("a=2")
	c.seal()
	must(t, c.store.close())
	const before, after = "0:a=1 3:a=2", "3:a=2"

	// Kafka's cleaner has kept the aborted batch, its marker and its index entry.
	read := func(base int64, suffix string) []byte {
		data, err := vfs.ReadFile(c.disk, ordersPath+segmentName(base, suffix))
		must(t, err)
		return data
	}
	first, _ := record.ParseHeader(read(0, logSuffix))
	kept := read(0, logSuffix)[first.Size:]
	contents := map[string][]byte{
		"0.log": append(kept, read(2, logSuffix)...), "0.txnindex": read(2, txnIndexSuffix),
		"1.log": kept, "3.log": read(2, logSuffix)[len(record.BuildMarker(7, 0, record.Marker{}, 1)):],
	}
	const swapped = "0.log.swap 0.index.swap 0.timeindex.swap 0.txnindex.swap"
	for name, state := range map[string]struct{ written, retired, want string }{
		"while writing":               {"0.log.cleaned 0.index.cleaned", "", before},
		"with some files renamed":     {"0.log.swap 0.index.swap 0.txnindex.cleaned 0.timeindex.cleaned", "", before},
		"while splitting":             {"1.log.cleaned 3.log.swap", "", before},
		"with all files renamed":      {swapped, "", after},
		"with one old log retired":    {swapped, "0.log", after},
		"with one old segment gone":   {swapped, "0.log 0.index 0.timeindex 2.log", after},
		"with the new log in place":   {"0.log 0.index.swap 0.timeindex.swap 0.txnindex.swap", "0.log 0.index 0.timeindex 2.log 2.index 2.timeindex 2.txnindex", after},
		"before the files were freed": {"0.log 0.index 0.timeindex 0.txnindex", "0.log 0.index 0.timeindex 2.log 2.index 2.timeindex 2.txnindex", after},
	} {
		t.Run(name, func(t *testing.T) {
			disk, path := c.disk.AfterKill(), func(short string) string { return ordersPath + strings.Repeat("0", 19) + short }
			must(t, disk.Remove("/data/"+cleanShutdownFile))
			for _, short := range strings.Fields(state.retired) {
				must(t, disk.Rename(path(short), path(short)+deletedSuffix))
			}
			for _, short := range strings.Fields(state.written) {
				must(t, vfs.WriteFile(disk, path(short), contents[strings.TrimSuffix(strings.TrimSuffix(short, swapSuffix), cleanedSuffix)]))
			}
			left := *c
			left.t = t
			left.on(disk).wantCommitted(state.want)
			for _, suffix := range []string{swapSuffix, cleanedSuffix, deletedSuffix} {
				if names := namesIn(t, disk, ordersPath, suffix); len(names) > 0 {
					t.Errorf("%v are left", names)
				}
			}
		})
	}
}

func TestLossFromACleanedLogIsStillCaught(t *testing.T) {
	c := eventfulLog(t)
	c.clean()
	must(t, c.store.close())
	first := ordersPath + segmentName(0, logSuffix)
	if files, err := c.dir.newLog(orders, *c.Config()).listFiles(c.Offsets()); err != nil || files.firstAltered < c.Offsets().End {
		t.Errorf("cleaning has made segment %d look altered (%v)", files.firstAltered, err)
	}
	for name, damage := range map[string]func(*vfs.Mem){
		"a flipped bit":     func(disk *vfs.Mem) { edit(t, disk, first, flipBitAt(record.HeaderSize)) },
		"a segment removed": func(disk *vfs.Mem) { must(t, disk.Remove(first)) },
	} {
		disk := c.disk.AfterKill()
		damage(disk)
		s := openStore(t, disk, *c.Config())
		if _, err := s.Open(orders, s.topic); !isLoss(err) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestDelayedRemovalNeverMeetsANewFileOfItsName(t *testing.T) {
	c := newCompacted(t)
	c.store.files.limit = 0 // every read opens its file by name
	var ranges []ReadResult
	var want [][]byte
	for _, pair := range []string{"a=1", "a=2", "a=3"} {
		c.write(pair, pair)
		c.seal()
		result, err := c.Read(Read{MaxBytes: 1000})
		must(t, err)
		ranges, want = append(ranges, result), append(want, entriesOf(t, result.Records)[0])
		c.clean()
	}
	for range 2 {
		c.store.files.closeIdle()
	}
	for i, result := range ranges {
		if got := entriesOf(t, result.Records)[0]; string(got) != string(want[i]) {
			t.Errorf("range %d has changed under its reader", i)
		}
	}

	c.Log = c.store.truncate(c.Log, 0)
	c.write("b=1")
	must(t, errors.Join(c.Sync(), c.store.close())) // which makes every removal that is due
	c.on(c.disk).want("0:b=1")
}

func TestReadersRetentionAndTruncationRunBesideTheCleaner(t *testing.T) {
	t.Parallel()
	c := newCompacted(t, "cleanup.policy=compact,delete", "retention.bytes=600", "segment.bytes=300")
	var current atomic.Pointer[Log]
	var stop atomic.Bool
	var others sync.WaitGroup
	repeat := func(task func()) {
		others.Go(func() {
			for ; !stop.Load(); runtime.Gosched() {
				task()
			}
		})
	}
	current.Store(c.Log)
	for range 2 {
		repeat(func() { c.store.cleanLogs(time.Now) })
	}
	repeat(func() { c.store.dirs[0].enforceRetention(time.Now()) })
	repeat(func() {
		l := current.Load()
		_, err := l.Read(Read{Offset: l.Offsets().Start, MaxBytes: 100, AtLeastOne: true})
		_, _, timeErr := l.FindTime(1, ReadUncommitted)
		if err = cmp.Or(err, timeErr); err != nil && !errors.Is(err, protocol.OffsetOutOfRange) && !l.closed.Load() {
			t.Error(err)
		}
	})
	for i := range 400 {
		c.write(fmt.Sprintf("%d=%d", i%7, i))
		if must(t, c.Sync()); i%50 == 0 {
			c.Log = c.store.truncate(c.Log, c.Offsets().End)
			current.Store(c.Log)
		}
		runtime.Gosched()
	}
	stop.Store(true)
	others.Wait()
	if got := table(consume(t, c.restarted().Log, ReadUncommitted)); got["0"] != "399" || c.store.hasLogged("cannot be compacted") {
		t.Errorf("got %v, and the log says %v", got, c.store.logged.LastEntry())
	}
}

// during runs meanwhile once, within the first such call on a file with this suffix.
func during(disk *vfs.Mem, wanted vfs.Op, suffix string, meanwhile func()) {
	var begun atomic.Bool
	disk.SetFault(func(op vfs.Op, path string) error {
		if op == wanted && strings.HasSuffix(path, suffix) && !begun.Swap(true) {
			meanwhile()
		}
		return nil
	})
}

func TestRetentionNeverTakesSegmentsFromUnderASwap(t *testing.T) {
	c := newCompacted(t, "cleanup.policy=compact,delete")
	c.write("a=1", "a=2")
	c.seal()
	c.write("b=1")
	c.seal()
	during(c.disk, vfs.OpWrite, logSuffix+cleanedSuffix, func() {
		c.AdvanceStart(2)
		c.store.dirs[0].enforceRetention(c.now)
	})
	c.clean()
	c.want("2:b=1")
	c.AdvanceStart(3)
	c.store.dirs[0].enforceRetention(c.now)
	c.restarted().wantBases(3)
}

func TestReadThatASwapOvertakesStartsAgain(t *testing.T) {
	c := newCompacted(t)
	for range 20 {
		c.write("a=1")
	}
	c.seal()
	during(c.disk, vfs.OpRead, logSuffix, func() { c.clean() })
	result, err := c.Read(Read{MaxBytes: 500})
	if must(t, err); len(entriesOf(t, result.Records)) != 1 {
		t.Errorf("got %+v", result)
	}
}
