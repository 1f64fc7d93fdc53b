package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gregor/protocol"
	"gregor/storage/vfs"
)

// readCheckpoint passes each entry of a checkpoint file to parse, and reports
// whether the file was there and whole. Its lines are a version, a count and the entries.
func readCheckpoint(fsys vfs.FS, path string, parse func(line string) error) (whole bool, err error) {
	data, err := vfs.ReadFile(fsys, path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	lines := strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' || r == '\r' })
	if len(lines) < 2 || lines[0] != "0" || lines[1] != strconv.Itoa(len(lines)-2) {
		return false, nil
	}
	return !slices.ContainsFunc(lines[2:], func(line string) bool { return parse(line) != nil }), nil
}

func writeCheckpoint(fsys vfs.FS, path string, lines []string) error {
	var text strings.Builder
	fmt.Fprintf(&text, "0\n%d\n", len(lines))
	for _, line := range lines {
		text.WriteString(line + "\n")
	}
	return vfs.Replace(fsys, path, strings.NewReader(text.String()))
}

// offsetCheckpoint is a file with one offset for each partition of a log dir. Zero offsets are left out.
type offsetCheckpoint struct {
	path    string
	of      func(*view) int64
	offsets map[protocol.TopicPartition]int64 // as the file has them
}

// read reports whether the file was there and whole. If not, every offset is zero.
func (c *offsetCheckpoint) read(fsys vfs.FS) (bool, error) {
	c.offsets = map[protocol.TopicPartition]int64{}
	whole, err := readCheckpoint(fsys, c.path, func(line string) error {
		var tp protocol.TopicPartition
		var offset int64
		_, err := fmt.Sscanf(line, "%s %d %d", &tp.Topic, &tp.Partition, &offset)
		if offset > 0 {
			c.offsets[tp] = offset
		}
		return err
	})
	if !whole {
		clear(c.offsets)
	}
	return whole, err
}

// write stores offsets unless the file has them already.
func (c *offsetCheckpoint) write(fsys vfs.FS, offsets map[protocol.TopicPartition]int64) error {
	if maps.Equal(offsets, c.offsets) {
		return nil
	}
	lines := make([]string, 0, len(offsets))
	for _, tp := range slices.SortedFunc(maps.Keys(offsets), protocol.TopicPartition.Compare) {
		lines = append(lines, fmt.Sprintf("%s %d %d", tp.Topic, tp.Partition, offsets[tp]))
	}
	if err := writeCheckpoint(fsys, c.path, lines); err != nil {
		return err
	}
	c.offsets = offsets
	return nil
}

// savedOffsets returns what the checkpoints say of a partition.
func (d *logDir) savedOffsets(tp protocol.TopicPartition) Offsets {
	d.checkpointMu.Lock()
	defer d.checkpointMu.Unlock()
	return Offsets{Synced: d.recoveryPoints.offsets[tp], HighWatermark: d.highWatermarks.offsets[tp], Start: d.starts.offsets[tp], Cleaned: d.cleaned.offsets[tp]}
}

// savedRevisit can be trusted only after a clean stop. Its time is zero if the cleaner has left none.
func (d *logDir) savedRevisit(tp protocol.TopicPartition) revisit {
	d.checkpointMu.Lock()
	defer d.checkpointMu.Unlock()
	return revisit{atMs: d.horizons.offsets[tp], cleanedByAll: never}
}

// checkpoint writes the checkpoints that are out of date. A log that is not loaded keeps its entries.
func (d *logDir) checkpoint() error {
	if err := d.failure(); err != nil {
		return err
	}
	d.checkpointMu.Lock()
	defer d.checkpointMu.Unlock()
	views := map[protocol.TopicPartition]*view{}
	d.mu.Lock()
	for tp, l := range d.logs {
		if views[tp] = nil; l != nil {
			views[tp] = new(l.currentView())
		}
	}
	d.mu.Unlock()
	for _, c := range d.checkpoints() {
		offsets := map[protocol.TopicPartition]int64{}
		for tp, v := range views {
			offset := c.offsets[tp]
			if v != nil {
				offset = c.of(v)
			}
			if offset > 0 {
				offsets[tp] = offset
			}
		}
		if err := c.write(d.fs, offsets); err != nil {
			return d.report(err)
		}
	}
	return nil
}

// lowerCheckpoints makes sure that no checkpoint claims more than limit for these partitions, which must not be in service.
func (d *logDir) lowerCheckpoints(limit int64, partitions ...protocol.TopicPartition) error {
	d.checkpointMu.Lock()
	defer d.checkpointMu.Unlock()
	for _, c := range d.checkpoints() {
		if c == &d.horizons || !slices.ContainsFunc(partitions, func(tp protocol.TopicPartition) bool { return c.offsets[tp] > limit }) {
			continue
		}
		offsets := maps.Clone(c.offsets)
		for _, tp := range partitions {
			if offsets[tp] = min(offsets[tp], limit); offsets[tp] == 0 {
				delete(offsets, tp)
			}
		}
		err := c.write(d.fs, offsets)
		if IsShortage(err) && (c == &d.highWatermarks || c == &d.cleaned) {
			// Knowing none of these is safe, and takes no space.
			if err = errors.Join(d.remove(c.path), d.syncDir(d.path)); err == nil {
				clear(c.offsets)
			}
		}
		if err != nil {
			return d.report(err)
		}
	}
	return nil
}
