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
	of      func(Offsets) int64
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
