package replication

import (
	"path"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"gregor/broker/brokertest"
	"gregor/storage/vfs"
	"gregor/tests/internal/probe"
)

func TestFollowerWhoseDiskHangsStaysOutOfTheISR(t *testing.T) {
	k, a, b, _ := start(t, shortLag)
	p := k.create(nil, a, b)
	p.commit(a, "before")
	disk := p.holdSyncs(b)
	p.commit(a, "while it is dropped")
	p.commit(a, "afterwards")
	p.expectISR(a)
	disk.open()
	p.expectSettled("before", "while it is dropped", "afterwards")
}

// withUncommittedTail returns a partition led by a, in which c has a record that b lacks and so must cut when b leads.
func withUncommittedTail(k *cluster, a, b, c int32) partition {
	p := k.create(nil, a, b, c)
	p.commit(a, "first")
	p.commit(a, "second")
	k.stall(b)
	p.append(a, "tail")
	p.awaitStored(c, "first", "second", "tail")
	return p
}

func TestFollowerThatFindsDamageWhileCuttingLeavesTheISRBeforeItGivesUpRecords(t *testing.T) {
	k, a, b, c := start(t, nil)
	p := withUncommittedTail(k, a, b, c)
	const magicAt = 16
	file, err := k.disks[c].Open(path.Join(p.dir(c), firstSegment))
	probe.Must(t, err)
	probe.Must(t, file.WriteAt(int64(len(batch("first"))+magicAt), []byte{0x7f}))
	probe.Must(t, file.Close())
	cut := k.newGate()
	p.onSegment(c, vfs.OpTruncate, func() error {
		cut.pass()
		return nil
	})

	// The controller hears of the damage late, after c would have tried its log again.
	zooKeeper := k.Link(c, brokertest.ZooKeeper)
	zooKeeper.Stall()
	k.crash(killed, a)
	probe.Eventually(t, "c finds the damage", func() bool { return k.warnings.contain("The log cannot be cut") })
	defer time.AfterFunc(1500*time.Millisecond, zooKeeper.Restore).Stop()
	probe.Eventually(t, "the damaged log is about to be cut", cut.reached.Load)
	if slices.Contains(p.state().ISR, c) {
		t.Error("a replica is giving up committed records while it can be elected")
	}
	cut.open()
	k.Heal()
	k.restart(a)
	p.expectSettled("first", "second")
}

func TestFollowerThatCannotCutItsLogRestsBetweenAttempts(t *testing.T) {
	k, a, b, c := start(t, nil)
	p := withUncommittedTail(k, a, b, c)
	var attempts atomic.Int32
	p.onSegment(c, vfs.OpTruncate, func() error {
		attempts.Add(1)
		return syscall.ENOSPC
	})
	began := time.Now()
	k.crash(killed, a)
	probe.Eventually(t, "three attempts have failed", func() bool { return attempts.Load() >= 3 })
	if took := time.Since(began); took < time.Second/2 { // a slow machine can only lengthen it
		t.Errorf("they came within %v", took)
	}
	p.commit(b, "third")
	k.disks[c].SetFault(nil)
	k.restart(a)
	p.expectSettled("first", "second", "third")
}

func TestFollowerWhoseLogStartsInAnEpochThatTheLeaderNeverHadRejoins(t *testing.T) {
	k, a, b, _ := start(t, nil)
	p := k.create(probe.Settings{"unclean.leader.election.enable": "true"}, a, b)
	p.commit(a, "shared")
	k.stall(b)
	p.append(a, "a1", "a2", "a3", "a4")
	k.crash(killed, a)
	p.awaitLeader(b)
	for _, value := range []string{"b1", "b2", "b3"} {
		p.commit(b, value)
	}
	probe.Code(t, "DeleteRecords", p.deleteRecords(b, 3, probe.TimeoutMillis).ErrorCode, nil)
	k.Stop(b)
	k.Heal()
	k.restart(a)
	p.awaitLeader(a)
	k.restart(b)
	p.awaitISR(a, b)
	p.awaitStored(b, "a3", "a4")
}
