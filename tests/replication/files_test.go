package replication

import (
	"bytes"
	"fmt"
	"path"
	"slices"
	"strings"

	"gregor/storage/vfs"
	"gregor/tests/internal/probe"
)

const firstSegment = "00000000000000000000.log"

// dirOn returns where a disk has the partition, or "".
func (p partition) dirOn(disk *vfs.Mem, id int32) string {
	for _, logDir := range p.LogDirs(id) {
		dir := path.Join(logDir, p.topic+"-0")
		if _, err := disk.Stat(dir); err == nil {
			return dir
		}
	}
	return ""
}

func (p partition) dir(id int32) string { return p.dirOn(p.disks[id], id) }

// logBytes returns a replica's segments, end to end, as they are at one moment.
func (p partition) logBytes(id int32) []byte { return p.segmentsOn(killed(p.disks[id]), id) }

// syncedBytes is what a power cut would leave of logBytes.
func (p partition) syncedBytes(id int32) []byte { return p.segmentsOn(powerCut(p.disks[id]), id) }

func (p partition) segmentsOn(disk *vfs.Mem, id int32) (all []byte) {
	p.t.Helper()
	dir := p.dirOn(disk, id)
	if dir == "" {
		return nil
	}
	files, err := disk.ReadDir(dir)
	probe.Must(p.t, err)
	for _, file := range files {
		if strings.HasSuffix(file.Name, ".log") {
			data, err := vfs.ReadFile(disk, path.Join(dir, file.Name))
			probe.Must(p.t, err)
			all = append(all, data...)
		}
	}
	return all
}

func (p partition) stored(id int32) []string {
	p.t.Helper()
	batches, _ := probe.Decode(p.t, p.logBytes(id))
	return valuesOf(batches)
}

func (p partition) awaitStored(id int32, want ...string) {
	p.t.Helper()
	probe.Eventually(p.t, fmt.Sprintf("broker %d stores %.20q", id, want), func() bool { return slices.Equal(p.stored(id), want) })
}

// expectSettled is how most tests end. With the network healed, every replica must come
// to be in sync and hold the same bytes, and a consumer must get exactly these values.
func (p partition) expectSettled(want ...string) {
	p.t.Helper()
	p.Heal()
	replicas := p.assignment().Replicas
	p.awaitISR(replicas...)
	state := p.state()
	p.awaitHighWatermark(state.Leader, p.endOfEpoch(state.Leader, state.LeaderEpoch).End)
	p.expectVisible(state.Leader, want...)
	for _, id := range replicas {
		if !bytes.Equal(p.logBytes(id), p.logBytes(state.Leader)) {
			p.t.Errorf("broker %d stores %.20q, and its leader %.20q", id, p.stored(id), p.stored(state.Leader))
		}
	}
}

// onSegment has f decide the outcome of one kind of call on a replica's segments.
func (p partition) onSegment(id int32, wanted vfs.Op, f func() error) {
	p.disks[id].SetFault(func(op vfs.Op, file string) error {
		if op == wanted && strings.Contains(file, p.topic) && strings.HasSuffix(file, ".log") {
			return f()
		}
		return nil
	})
}

// holdSyncs keeps a replica's records from reaching its disk until the gate is opened.
func (p partition) holdSyncs(id int32) *gate {
	g := p.newGate()
	p.onSegment(id, vfs.OpSync, func() error {
		g.pass()
		return nil
	})
	return g
}

// overwrite replaces the first segment of a broker that is down.
func (p partition) overwrite(id int32, data []byte) {
	p.t.Helper()
	probe.Must(p.t, vfs.WriteFile(p.disks[id], path.Join(p.dir(id), firstSegment), data))
}
