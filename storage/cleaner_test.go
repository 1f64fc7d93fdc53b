package storage

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"gregor/protocol"
	"gregor/protocol/record"
	"gregor/storage/vfs"
)

func TestEachKeyKeepsItsLatestRecordAndSmallSegmentsMerge(t *testing.T) {
	c := newCompacted(t)
	c.write("a=1", "b=1", "=1")
	c.append(batchAt(0, 1)) // without a key
	c.seal()
	c.write("a=2", "c=1")
	c.seal()
	c.write("b=2")
	c.clean()
	const want = "1:b=1 2:=1 4:a=2 5:c=1 6:b=2"
	c.want(want)
	c.wantBases(0, 6)
	c = c.restarted()
	c.want(want)
	if saved, _ := vfs.ReadFile(c.disk, "/data/cleaner-offset-checkpoint"); string(saved) != "0\n1\norders 0 6\n" || c.store.hasLogged("Rebuilding") {
		t.Errorf("the checkpoint is %q, and the log says %v", saved, c.store.logged.AllEntries())
	}
}

func TestUncommittedValueNeverReplacesACommittedOne(t *testing.T) {
	c := newCompacted(t)
	c.write("a=1")
	c.seal()
	c.append(c.batch(record.Header{ProducerID: noProducer}, "a=2"))
	c.seal()
	c.clean()
	c.Log = c.store.truncate(c.Log, 1)
	c.want("0:a=1")

	c.writeInTransaction(7, "a=3")
	c.seal()
	c.clean()
	c.append(record.BuildMarker(7, 0, record.Marker{}, 1))
	c.clean()
	c.want("0:a=1 1:a=3 2:ABORT")
}

func TestUnsyncedValueNeverReplacesASyncedOne(t *testing.T) {
	c := newCompacted(t)
	c.write("a=1")
	c.seal()
	c.clean()
	c.syncMu.Lock() // the disk hangs
	defer c.syncMu.Unlock()
	c.write("a=2")
	c.rollIfStillAt(2, c.active())
	if b, err := c.backlog(c.now.UnixMilli()); err != nil || b.due || b.end != 1 {
		t.Errorf("got %+v, %v", b, err)
	}
}

func TestDirtyRatioAndCompactionLags(t *testing.T) {
	c := newCompacted(t, "min.cleanable.dirty.ratio=0.5", "min.compaction.lag.ms=3600000", "max.compaction.lag.ms=7200000")
	c.write("a=1", "a=2", "b="+strings.Repeat("x", 100))
	c.seal()
	start, cleanedAfter := c.now, func(minutes time.Duration) int64 {
		c.now = c.now.Add(minutes * time.Minute)
		c.clean()
		return c.Offsets().Cleaned
	}
	got := []int64{cleanedAfter(59), cleanedAfter(2)}
	c.write("a=3")
	c.seal()
	got = append(got, cleanedAfter(119), cleanedAfter(2))
	c.write("a=4") // and nothing more comes to roll the segment
	got = append(got, cleanedAfter(119), cleanedAfter(2))
	if want := []int64{0, 3, 3, 4, 4, 5}; !slices.Equal(got, want) {
		t.Errorf("within %v the log was cleaned to %v, want %v", c.now.Sub(start), got, want)
	}
}

func TestTombstoneAgesFromItsFirstCleaningEvenOnAQuietTopic(t *testing.T) {
	c := newCompacted(t)
	c.write("a=1", "b=1")
	c.write("a", "c=1")
	written := c.now.UnixMilli()
	c.seal()
	c.now = c.now.Add(30 * day)
	c.clean()
	horizon := c.now.Add(day)
	c = c.restarted()
	c.setCleanedByAll(4)

	c.now = horizon.Add(-time.Second)
	c.write("d=1")
	c.seal()
	c.clean()
	c.want("1:b=1 2:a 3:c=1 4:d=1")
	if got := consume(t, c.Log, ReadUncommitted)[1].Timestamp; got != written {
		t.Errorf("the tombstone's time went from %d to %d", written, got)
	}
	c.now = horizon
	for _, c := range []*compacted{c.on(c.disk.AfterKill()), c.restarted()} {
		c.age()
		c.want("1:b=1 3:c=1 4:d=1")
	}
}

func TestTombstoneAndMarkerWaitForEveryReplica(t *testing.T) {
	c := newCompacted(t)
	c.writeInTransaction(7, "a=1")
	c.endTransaction(7, true)
	c.write("b")
	c.write("a=2")
	c.seal()
	c.expireProducers(c.now.Add(day))
	for _, step := range []struct {
		cleanedByAll int64
		want         string
	}{{0, "1:COMMIT 2:b 3:a=2"}, {2, "1:COMMIT 2:b 3:a=2"}, {3, "1:COMMIT 3:a=2"}, {4, "3:a=2"}} {
		c.setCleanedByAll(step.cleanedByAll)
		c.now = c.now.Add(2 * day)
		c.clean()
		c.want(step.want)
	}
}

func TestIdleLogCostsTheCleanerNoCall(t *testing.T) {
	c := newCompacted(t, "min.compaction.lag.ms=1", "max.compaction.lag.ms=1000")
	c.write("a=1", "a")
	c.seal()
	c.now = c.now.Add(time.Minute)
	c.clean()
	c = c.restarted()
	var calls atomic.Int64
	c.disk.SetFault(func(vfs.Op, string) error {
		calls.Add(1)
		return nil
	})
	c.clean()
	idle := calls.Load()
	c.now = c.now.Add(2 * day)
	c.clean() // finds that the tombstone must wait for other replicas
	calls.Store(0)
	if c.clean(); idle > 0 || calls.Load() > 0 {
		t.Errorf("made %d calls before the horizon, and %d after", idle, calls.Load())
	}
}

func TestMarkersOutliveTheirData(t *testing.T) {
	c := newCompacted(t, "segment.bytes=100") // a segment for each batch
	const commitKey = "\x00\x00\x00\x01"
	c.writeInTransaction(7, "a=1")
	c.writeInTransaction(8, "a=2", "b=2")
	c.endTransaction(7, true)
	c.endTransaction(8, false)
	c.write(commitKey + "=x")
	c.seal()
	c.age()
	c.want("0:a=1 3:COMMIT 5:" + commitKey + "=x")
	if got := c.copy().Offsets(); got.LastStable != got.End {
		t.Errorf("a new replica has %+v", got)
	}

	// With its marker gone, an entry in the abort index would hide the producer's later records.
	c.writeInTransaction(8, "a=3")
	c.endTransaction(8, true)
	c.seal()
	c.age()
	c.want("5:" + commitKey + "=x 6:a=3 7:COMMIT")
	if aborted := c.restarted().aborted; len(aborted) > 0 {
		t.Errorf("%+v are still listed as aborted", aborted)
	}
}

func TestPartialPassKeepsAbortedDataHidden(t *testing.T) {
	c := newCompacted(t)
	c.store.options.Cleaner.DedupeBufferBytes = 0
	c.writeInTransaction(7, "a=aborted")
	c.write("a=1", "b=1", "c=1", "d=1", "e=1")
	c.writeInTransaction(7, "b=aborted")
	c.endTransaction(7, false)
	c.seal()
	if more, err := c.cleanIfDue(c.now.UnixMilli()); !more || err != nil {
		t.Fatalf("the pass was not partial: %v", err)
	}
	c.want("1:a=1 2:b=1 3:c=1 4:d=1 5:e=1 6:b=aborted 7:ABORT")
	for _, c := range []*compacted{c, c.on(c.disk.AfterPowerCut(nil))} {
		c.wantCommitted("1:a=1 2:b=1 3:c=1 4:d=1 5:e=1")
	}
}

func TestSnapshotFromWithinACleanedTransactionIsNotReplayed(t *testing.T) {
	c := newCompacted(t, "segment.bytes=100")
	c.write("b=" + strings.Repeat("x", 30))
	c.writeInTransaction(7, "a=1")
	c.write("a=" + strings.Repeat("x", 30))
	c.seal()
	must(t, vfs.WriteFile(c.disk, c.snapshotPath(2), c.producers.snapshot(2).encoded))
	c.endTransaction(7, true)
	c.write("c=1")
	c = c.restarted()
	c.seal()
	c.age()
	must(t, c.store.close())
	for _, name := range namesIn(t, c.disk, ordersPath, snapshotSuffix) {
		if offset, _, _ := parseSegmentName(name); offset > 3 {
			must(t, c.disk.Remove(ordersPath+name))
		}
	}
	if got := c.on(c.disk).Offsets(); got.LastStable != got.End {
		t.Errorf("got %+v", got)
	}
}

func TestProducersLastBatchStaysThoughEmpty(t *testing.T) {
	c := newCompacted(t)
	first, last := c.batch(record.Header{ProducerID: 7}, "a=1"), c.batch(record.Header{ProducerID: 7, BaseSequence: 1}, "a=2", "a=3")
	c.append(first)
	c.append(last)
	c.write("a=4")
	c.seal()
	c.clean()
	c.want("2:EMPTY 3:a=4")

	replica := c.copy()
	wantStoredAt(t, appendBatch(replica.Log, last), 1)
	wantCode(t, appendBatch(replica.Log, c.batch(record.Header{ProducerID: 7, BaseSequence: 4}, "a=5")).Err, protocol.OutOfOrderSequenceNumber)
	c.append(c.batch(record.Header{ProducerID: 7, BaseSequence: 3}, "a=5"))
	c.commit()
	c.seal()
	c.clean()
	c.want("4:a=5")
}

func TestNewReplicaLearnsWhereEachEpochBegan(t *testing.T) {
	c := newCompacted(t)
	for epoch := range int32(3) {
		for range 2 {
			a := &Append{Batches: c.batch(record.Header{ProducerID: noProducer}, "a=1")}
			c.AppendAsLeader(epoch, []*Append{a})
		}
	}
	c.commit()
	c.seal()
	c.clean()
	c.want("2:EMPTY 4:EMPTY 5:a=1")
	for epoch, replica := int32(0), c.copy(); epoch < 3; epoch++ {
		if got, want := replica.EndOfEpoch(epoch), c.EndOfEpoch(epoch); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestReaderReachesTheEndWhenTheLastRecordsAreGone(t *testing.T) {
	c := newCompacted(t)
	c.write("a=1")
	c.write("b=1", "b")
	c.seal()
	c.age()
	c.want("0:a=1 2:EMPTY")
	c.wantCommitted("0:a=1")
}

func TestSparseSegmentsNeverSpanMoreThanAnIndexCan(t *testing.T) {
	c := newCompacted(t, "index.interval.bytes=0")
	offsets := []int64{1 << 32, 1<<32 + 1<<30, 1<<32 + 1<<31, 1 << 40, 1<<40 + 1}
	var words []string
	for i, offset := range offsets {
		c.appendAt(offset, c.batch(record.Header{ProducerID: noProducer}, "a=1", fmt.Sprintf("%d=1", i)))
		offsets[min(i+1, 4)] = max(offsets[min(i+1, 4)], offset+2)
		words = append(words, fmt.Sprintf("%d:%d=1", offset+1, i))
		// A follower acknowledges what it has synced, before any checkpoint or snapshot vouches for the gap.
		c.syncMu.Lock()
		must(t, c.sync())
		disk := c.disk.AfterPowerCut(nil)
		c.syncMu.Unlock()
		for _, name := range namesIn(t, disk, ordersPath, snapshotSuffix) {
			must(t, disk.Remove(ordersPath+name))
		}
		if end := c.on(disk).Offsets().End; end != offset+2 {
			t.Fatalf("after a power cut the log ends at %d, not %d", end, offset+2)
		}
		must(t, c.store.Checkpoint())
	}
	check := func() {
		t.Helper()
		for _, s := range c.currentView().segments {
			if summary, err := s.describe(); err != nil || summary.end-1-s.base > math.MaxInt32 {
				t.Fatalf("a segment spans offsets %d to %d (%v)", s.base, summary.end, err)
			}
		}
	}
	check()
	c.commit()
	c.seal()
	c.clean()
	check()
	c.restarted().want(strings.Join(slices.Insert(words, 4, fmt.Sprintf("%d:a=1", 1<<40+2)), " "))
}

func TestCleanerCopesWithOversizedBatchesGapsAndStaleCheckpoints(t *testing.T) {
	c := newCompacted(t)
	c.write("a="+strings.Repeat("x", 3<<20), "b=1")
	c.appendAt(1_000_000, c.batch(record.Header{ProducerID: noProducer}, "a=2"))
	c.commit()
	c.seal()
	must(t, c.store.close())
	must(t, vfs.WriteFile(c.disk, "/data/cleaner-offset-checkpoint", []byte("0\n1\norders 0 2000000\n")))
	c = c.on(c.disk)
	c.clean()
	c.want("1:b=1 1000000:a=2")
}

func TestDamagedLogIsReportedOnceAndTheRestGoOn(t *testing.T) {
	c := newCompacted(t)
	healthy := *c
	healthy.Log = c.store.log(protocol.TopicPartition{Topic: "healthy"})
	c.write("a=1", "a=2")
	c.seal()
	must(t, c.segments[0].log.writeAt(record.HeaderSize+6, []byte("?")))
	for i := range 2 {
		healthy.write("a=1", "a=2")
		healthy.seal()
		c.clean()
		healthy.want(fmt.Sprintf("%d:a=2", 2*i+1))
	}
	entries := c.store.logged.AllEntries()
	if len(entries) != 1 || entries[0].Data["partition"] != "orders-0" || !strings.Contains(entries[0].Message, "cannot be compacted") || c.Failure() != nil {
		t.Errorf("logged %v, and the dir has %v", entries, c.Failure())
	}
	if got := c.Offsets().Cleaned; got != 0 {
		t.Errorf("the damaged log is cleaned to %d", got)
	}
}

func TestKeysThatDoNotFitTakeMorePassesEvenWithinABatch(t *testing.T) {
	c := newCompacted(t, "min.cleanable.dirty.ratio=0.9")
	c.store.options.Cleaner.DedupeBufferBytes = 1000
	var pairs, want []string
	for i := range 600 {
		if pairs = append(pairs, fmt.Sprintf("%d=%d", i%200, i)); i >= 400 {
			want = append(want, fmt.Sprintf("%d:%s", i, pairs[i]))
		}
	}
	c.write(pairs...)
	c.seal()
	if passes := c.clean(); passes < 600*slotBytes/1000 {
		t.Errorf("took only %d passes", passes)
	}
	c.want(strings.Join(want, " "))
}

func TestKeyMapTakesMemoryAsNeededAndWithinItsBudget(t *testing.T) {
	const budget = 4 << 20
	m := newKeyMap(budget)
	if m.bytes() > budget/32 {
		t.Errorf("an empty map takes %d bytes", m.bytes())
	}
	n := 0
	for m.add(fmt.Append(nil, n), false) {
		n++
	}
	again := m.add([]byte("0"), false)
	m.settle()
	if n < budget/32 || m.bytes() > budget || !m.has([]byte("0")) || m.has(fmt.Append(nil, n)) || !again || m.live.has(0) || !m.live.has(1) {
		t.Errorf("the map is wrong with %d keys in %d bytes", n, m.bytes())
	}
}

func TestSipHashMatchesOpenSSL(t *testing.T) {
	secret := [2]uint64{0x0706050403020100, 0x0f0e0d0c0b0a0908}
	for message, want := range map[string]string{
		"":                      "A3817F04BA25A8E66DF67214C7550293",
		"eight by":              "FA2E02716316BF8F72BB60488E171D62",
		"twenty-one bytes long": "64B1B25AB4D1C1DC69251CEF5C5384BB",
	} {
		low, high := sipHash(secret, []byte(message))
		if got := fmt.Sprintf("%X", binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, low), high)); got != want {
			t.Errorf("%q gives %s, want %s", message, got, want)
		}
	}
}

func TestSegmentThatLosesNothingIsNotRewritten(t *testing.T) {
	c := newCompacted(t)
	c.write("a=" + strings.Repeat("x", mergeBytes))
	c.seal()
	c.write("b=1", "b=2")
	c.seal()
	c.disk.SetFault(failing(vfs.OpCreate, segmentName(0, logSuffix+cleanedSuffix), syscall.EIO))
	if c.clean(); c.Offsets().Cleaned != 3 || !c.store.hasLogged("Compacted the log below offset 3") {
		t.Errorf("the log has %+v, and %v", c.Offsets(), c.Failure())
	}
}

func TestMergingDoesNotKeepOldRecordsFromExpiring(t *testing.T) {
	c := newCompacted(t, "cleanup.policy=compact,delete", "retention.ms=864000000")
	for i := range 12 {
		for range 2 {
			c.write(fmt.Sprintf("%d=1", i))
			c.seal()
			c.clean()
		}
		c.now = c.now.Add(2 * day)
	}
	c.store.dirs[0].enforceRetention(c.now)
	c.want("15:7=1 17:8=1 19:9=1 21:10=1 23:11=1")
}

func TestCleanedSegmentWithoutTimestampsKeepsItsAge(t *testing.T) {
	c := newCompacted(t, "cleanup.policy=compact,delete")
	now := c.now
	c.now = time.UnixMilli(noTimestamp)
	c.write("a=1", "a=2")
	c.seal()
	must(t, c.disk.SetModTime(c.segments[0].path(logSuffix), now.Add(-30*day)))
	c.now = now
	c.clean()
	c.want("1:a=2")
	c.store.dirs[0].enforceRetention(now)
	c.want("")
}

func TestCleanerLeavesProducersTheirRoomAndDigsOutOfAFullDisk(t *testing.T) {
	const capacity = 1 << 20
	c := newCompacted(t)
	c.write("a=" + strings.Repeat("x", 900_000))
	c.write("b=" + strings.Repeat("x", 80_000))
	c.write("a=1")
	c.seal()
	c.disk.SetCapacity(capacity)
	var least atomic.Int64
	least.Store(capacity)
	c.disk.SetFault(func(op vfs.Op, _ string) error {
		if op == vfs.OpSync || op == vfs.OpRemove {
			free, _, _ := c.disk.Space("/data")
			least.Store(min(least.Load(), free))
		}
		return nil
	})
	c.clean()
	if c.Offsets().Cleaned > 0 || least.Load() < reserveOf(capacity) || len(namesIn(t, c.disk, ordersPath, cleanedSuffix)) > 0 || c.Failure() != nil {
		t.Fatalf("free space fell to %d, and the log has %+v and %v", least.Load(), c.Offsets(), c.Failure())
	}

	c.write("b=1")
	c.seal()
	c.disk.SetCapacity(capacity - 25_000)
	c.dir.allowance.Store(0)
	wantCode(t, appendBatch(c.Log, batchAt(4, 1)).Err, protocol.KafkaStorageError)
	c.clean()
	c.want("2:a=1 3:b=1")
}

func TestThrottleSlowsTheCleanerButNotTheClosingOfItsLog(t *testing.T) {
	c := newCompacted(t)
	c.store.options.Cleaner.MaxBytesPerSecond = 1
	c.write("a=1", "a="+strings.Repeat("x", paceBytes))
	c.seal()
	done := make(chan error)
	go func() {
		_, err := c.cleanIfDue(c.now.UnixMilli())
		done <- err
	}()
	for charged := false; !charged; runtime.Gosched() {
		c.store.pacer.mu.Lock()
		charged = time.Until(c.store.pacer.paidUntil) > paceBytes/2*time.Second
		c.store.pacer.mu.Unlock()
	}
	next := c.store.truncate(c.Log, 2)
	if err := <-done; !errors.Is(err, errInterrupted) || next.Offsets().Cleaned > 0 {
		t.Errorf("got %v and %+v", err, next.Offsets())
	}
}

func TestCutIntoAGapIsNoLossAndLowersTheCheckpoint(t *testing.T) {
	c := newCompacted(t)
	for _, pair := range []string{"a=1", "b=1", "b=2", "b=3"} {
		c.write(pair)
	}
	c.seal()
	c.clean()
	must(t, c.store.Checkpoint())
	for _, disk := range crashesIn(c.disk, func() { c.Log = c.store.truncate(c.Log, 2) }) {
		if got := c.on(disk).Offsets(); got.End < 1 || got.Cleaned > got.End {
			t.Fatalf("got %+v", got)
		}
	}
	c.write("a=2")
	c.seal()
	c.clean()
	c.want("1:a=2")
}

func TestReplicasCompactedApartStillAgree(t *testing.T) {
	leader := newCompacted(t)
	leader.write("a=1", "b=1")
	leader.write("c=1")
	follower, stray := leader.copy(), leader.copy()
	stray.write("a=0", "d=0")
	for _, c := range []*compacted{leader, follower} {
		c.write("a=2", "d=1")
		c.write("c=2")
	}
	leader.write("b=2")
	leader.write("a=3")
	whole := bytes.Join(leader.entries(), nil)
	leader.seal()
	leader.clean()
	follower.seal()
	follower.clean()
	for name, c := range map[string]struct {
		replica *compacted
		entries []byte
		agreed  int64
	}{
		"both compacted":       {follower, bytes.Join(leader.entries(), nil), 6},
		"the follower alone":   {follower, whole, 6},
		"one that had strayed": {stray, bytes.Join(leader.entries(), nil), 0},
	} {
		if agreed, rest, err := c.replica.Compare(0, c.entries); err != nil || agreed != c.agreed || len(rest) == 0 {
			t.Errorf("%s: agreed up to %d, with %d bytes left and %v", name, agreed, len(rest), err)
		}
	}
}

func TestWrongOffsetInOneBatchCostsNoOtherItsRecords(t *testing.T) {
	for name, flip := range map[string]struct {
		at    int64
		value byte
	}{"past the segment": {3, 1}, "within it": {7, 3}, "below the batch before": {7, 0}} {
		t.Run(name, func(t *testing.T) {
			c := newCompacted(t)
			c.write("a=1")
			second := c.activeSize
			for _, pair := range []string{"a=2", "b=1", "b=2", "c=1"} {
				c.write(pair)
			}
			c.seal()
			must(t, c.segments[0].log.writeAt(second+flip.at, []byte{flip.value})) // which no checksum covers
			c.clean()
			must(t, c.segments[0].log.writeAt(second, binary.BigEndian.AppendUint64(nil, 1)))
			c.want("0:a=1 1:a=2 2:b=1 3:b=2 4:c=1")
			if !c.store.hasLogged("cannot be compacted") {
				t.Error("the damage was not reported")
			}
		})
	}
}

func TestFollowerFarBehindIsNotCleanedForALeaderThatItCannotYetSatisfy(t *testing.T) {
	c := newCompacted(t, "min.cleanable.dirty.ratio=1")
	c.SetCleaning(protocol.Cleaning{Awaited: 3})
	var got []int64
	for range 3 {
		c.write("a=1")
		c.seal()
		c.clean()
		got = append(got, c.Offsets().Cleaned)
	}
	if want := []int64{0, 0, 3}; !slices.Equal(got, want) {
		t.Errorf("the log was cleaned to %v, want %v", got, want)
	}
}

func TestCheckpointOfAnotherCleanerRevivesNoKey(t *testing.T) {
	c := newCompacted(t)
	c.write("a=1", "b=1")
	c.write("a", "c=1")
	c.seal()
	must(t, c.store.close())
	// Kafka left this for an earlier log of the name, and a broker without a cleaner never corrected it.
	must(t, vfs.WriteFile(c.disk, "/data/cleaner-offset-checkpoint", []byte("0\n1\norders 0 4\n")))
	must(t, c.dir.remove(c.dir.horizons.path))
	c = c.on(c.disk)
	c.write("d=1")
	c.seal()
	c.age()
	c.want("1:b=1 3:c=1 4:d=1")
}
