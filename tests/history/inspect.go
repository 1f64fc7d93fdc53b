package history

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"

	"gregor/protocol/record"
	"gregor/storage/vfs"
)

// Disk is where a broker keeps its logs.
type Disk struct {
	FS      vfs.FS
	LogDirs []string
}

// Inspect reads every replica of Final from the disks, by broker id. Nothing may be writing to them.
func (h *History) Inspect(disks map[int32]Disk) error {
	for p, final := range h.Final {
		for id := range final.Replicas {
			log, err := disks[id].read(p)
			if err != nil {
				return fmt.Errorf("%v on broker %d: %w", p, id, err)
			}
			final.Replicas[id] = log
		}
	}
	return nil
}

func (d Disk) read(p Partition) (Log, error) {
	for _, logDir := range d.LogDirs {
		dir := filepath.Join(logDir, p.String())
		if files, err := d.FS.ReadDir(dir); !errors.Is(err, fs.ErrNotExist) {
			if err != nil {
				return Log{}, err
			}
			return d.readSegments(dir, files)
		}
	}
	return Log{}, errors.New("no log dir has it")
}

func (d Disk) readSegments(dir string, files []vfs.Info) (log Log, err error) {
	first := true
	for _, file := range files {
		name, isSegment := strings.CutSuffix(file.Name, ".log")
		if !isSegment {
			continue
		}
		base, err := strconv.ParseInt(name, 10, 64)
		if err != nil {
			return log, err
		}
		if log.End = max(log.End, base); first {
			log.Start, first = base, false
		}
		data, err := vfs.ReadFile(d.FS, filepath.Join(dir, file.Name))
		for err == nil && len(data) > 0 {
			data, err = log.addBatch(data)
		}
		if err != nil {
			return log, fmt.Errorf("%s: %w", file.Name, err)
		}
	}
	return log, nil
}

// addBatch takes in the batch that starts data, and returns the rest.
func (l *Log) addBatch(data []byte) ([]byte, error) {
	h, batch, err := record.First(data)
	if err != nil {
		return nil, err
	}
	if h.LastOffset < l.End {
		return nil, fmt.Errorf("offset %d comes after %d", h.LastOffset, l.End-1)
	}
	l.End = h.LastOffset + 1
	for r, err := range record.Records(batch) {
		if err != nil {
			return nil, err
		}
		e := Entry{Offset: r.Offset, LeaderEpoch: h.LeaderEpoch, TimeMs: r.Timestamp, ProducerID: h.ProducerID}
		if e.Role, err = roleOf(h, batch); err != nil {
			return nil, err
		}
		if !e.isMarker() {
			e.Key, e.Value = string(r.Key), string(r.Value)
		}
		for _, header := range r.Headers {
			if string(header.Key) == idHeader {
				e.ID = string(header.Value)
			}
		}
		l.Entries = append(l.Entries, e)
	}
	return data[h.Size:], nil
}

func roleOf(h record.Header, batch []byte) (Role, error) {
	switch {
	case h.Control:
		marker, err := record.ParseMarker(batch)
		if marker.Commit {
			return CommitMarker, err
		}
		return AbortMarker, err
	case h.Transactional:
		return Transactional, nil
	}
	return Plain, nil
}
