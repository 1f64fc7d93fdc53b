package replication

import (
	"bytes"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"gregor/storage/vfs"
	"gregor/tests/internal/probe"
)

var eagerRetention = probe.Settings{"log.retention.check.interval.ms": "20", "log.segment.delete.delay.ms": "0"}

func TestFailedLogDirGoesOfflineAloneAndItsLeadersMove(t *testing.T) {
	k, a, b, _ := start(t, probe.Settings{"log.dirs": "/one,/two"})
	doomed, healthy := k.create(nil, a, b), k.create(nil, a, b)
	if path.Dir(doomed.dir(a)) == path.Dir(healthy.dir(a)) {
		t.Fatal("both logs are in one dir")
	}
	doomed.commit(a, "before")
	k.stall(b)
	// Only one sync fails. A second would succeed, and mean nothing.
	var failed atomic.Bool
	doomed.onSegment(a, vfs.OpSync, func() error {
		if failed.Swap(true) {
			return nil
		}
		return syscall.EIO
	})
	doomed.produce(a, probe.AcksAll, batch("unsynced")).expect(kerr.KafkaStorageError)

	doomed.awaitLeader(b)
	doomed.expectISR(b)
	doomed.commit(b, "after")
	probe.Eventually(t, "clients hear that the replica is offline", func() bool {
		return slices.Equal(probe.Only(t, k.conn(b).Metadata(doomed.topic).Partitions).OfflineReplicas, []int32{a})
	})
	k.Heal()
	healthy.commit(a, "undisturbed")
	healthy.expectISR(a, b)

	k.crash(killed, a)
	k.restart(a)
	doomed.expectSettled("before", "after")
	healthy.expectSettled("undisturbed")
}

func TestPartitionThatCannotBeCopiedHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(p partition, leader, follower int32) (mend func()){
		"the follower cannot write it": func(p partition, _, follower int32) func() {
			p.onSegment(follower, vfs.OpWrite, func() error { return syscall.EDQUOT })
			return func() { p.disks[follower].SetFault(nil) }
		},
		"the leader sends it damaged": func(p partition, leader, _ int32) func() {
			p.flipBit(leader, "stuck")
			return func() { p.flipBit(leader, "stucj") }
		},
	} {
		t.Run(name, func(t *testing.T) {
			k, a, b, _ := start(t, nil)
			bad, good := k.create(nil, a, b), k.create(nil, a, b)
			bad.commit(a, "before")
			k.stall(b)
			bad.append(a, "stuck")
			mend := spoil(bad, a, b)
			k.Heal()
			for i := range 3 {
				bad.expectNoAck(a, batch(fmt.Sprint(i)))
				good.commit(a, fmt.Sprint(i))
			}
			mend()
			bad.expectSettled("before", "stuck", "0", "1", "2")
			good.expectSettled("0", "1", "2")
		})
	}
}

// flipBit changes the last byte of a value in a replica's first segment.
func (p partition) flipBit(id int32, value string) {
	p.t.Helper()
	at := bytes.Index(p.logBytes(id), []byte(value)) + len(value) - 1
	file, err := p.disks[id].Open(path.Join(p.dir(id), firstSegment))
	probe.Must(p.t, err)
	defer file.Close()
	probe.Must(p.t, file.WriteAt(int64(at), []byte{value[len(value)-1] ^ 1}))
}

func TestNearlyFullDiskRefusesProducersAndServesEverythingElse(t *testing.T) {
	const capacity, valueBytes = 1 << 20, 32 << 10
	k, a, b, _ := start(t, eagerRetention)
	k.disks[a].SetCapacity(capacity)
	p := k.create(probe.Settings{"segment.bytes": "100000"}, a, b)
	value := strings.Repeat("x", valueBytes)
	var acked []string
	for {
		code := p.produce(a, probe.AcksAll, batch(value)).answer().ErrorCode
		if code != 0 {
			probe.Code(t, "Produce", code, kerr.KafkaStorageError) // which clients retry
			break
		}
		if acked = append(acked, value); len(acked)*valueBytes >= capacity {
			t.Fatal("records have taken the whole disk")
		}
	}
	p.expectSettled(acked...)

	k.restart(a)
	p.awaitISR(a, b)
	p.elect(a)
	p.expectSettled(acked...)
	p.produce(a, probe.AcksAll, batch(value)).expect(kerr.KafkaStorageError)

	p.configure(probe.Settings{"retention.bytes": "200000"})
	probe.Eventually(t, "retention makes room", func() bool {
		return p.produce(a, probe.AcksAll, batch(value)).answer().ErrorCode == 0
	})
	probe.Equal(t, "the high watermark", p.highWatermark(a), int64(len(acked)+1))
}

func TestDamagedLogNeverLeadsOverAWholeOne(t *testing.T) {
	k, a, b, _ := start(t, nil)
	p := k.create(minISR2, a, b)
	for _, value := range []string{"first", "second", "third"} {
		p.commit(a, value)
	}
	k.Stop(b, a)
	p.awaitLeaderless()
	p.flipBit(a, "second")

	k.restart(a)
	p.expectNoLeader(fmt.Sprintf("waiting for brokers [%d]", b))
	k.restart(b)
	p.awaitLeader(b)
	p.expectSettled("first", "second", "third")
}

func TestRetentionStopsAtTheHighWatermarkWhileFollowersStall(t *testing.T) {
	k, a, b, _ := start(t, eagerRetention)
	p := k.create(probe.Settings{"segment.bytes": "100"}, a, b) // a segment for each batch
	p.commit(a, "one")
	p.commit(a, "two")
	k.stall(b)
	p.append(a, "three", "four", "five")

	p.configure(probe.Settings{"retention.ms": "1"})
	probe.Eventually(t, "retention has run", func() bool { return !slices.Contains(p.stored(a), "two") })
	probe.Equal(t, "the log start", p.start(a), 2)
	probe.Equal(t, "a's log", p.stored(a), []string{"three", "four", "five"})

	k.Heal()
	probe.Eventually(t, "the rest goes once it is committed", func() bool { return p.start(a) == 5 })
}

func TestEarlierDiskThatComesBackDoesNotLead(t *testing.T) {
	k, a, b, _ := start(t, nil)
	p := k.create(minISR2, a, b)
	p.commit(a, "one")
	k.Stop(a)
	earlier := k.disks[a]
	k.disks[a] = vfs.NewMem() // a forgotten mount
	k.SetFS(a, k.disks[a])
	k.restart(a)
	p.awaitISR(a, b)
	p.commit(b, "two")
	k.Stop(b, a)
	p.awaitLeaderless()

	k.disks[a] = earlier
	k.SetFS(a, earlier)
	k.restart(a)
	p.expectNoLeader(fmt.Sprintf("waiting for brokers [%d]", b))
	k.restart(b)
	p.expectSettled("one", "two")
}
