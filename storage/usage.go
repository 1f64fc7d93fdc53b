package storage

import (
	"slices"

	"gregor/protocol"
)

// DirUsage is what one of the log dirs holds.
type DirUsage struct {
	Path    string
	Offline bool
	// Bytes has the size of each open log's segments, without their indexes.
	Bytes map[protocol.TopicPartition]int64
}

// Usage describes every log dir, in the order of the settings. It does not touch the disk.
func (m *Manager) Usage() []DirUsage {
	working := m.workingDirs()
	usage := make([]DirUsage, len(m.options.Dirs))
	for i, path := range m.options.Dirs {
		at := slices.IndexFunc(working, func(d *logDir) bool { return d.path == path })
		if usage[i] = (DirUsage{Path: path, Offline: at < 0}); at < 0 {
			continue
		}
		usage[i].Bytes = map[protocol.TopicPartition]int64{}
		for _, l := range working[at].loadedLogs() {
			v := l.currentView()
			for segment := range v.segments {
				size, _ := v.bounds(segment)
				usage[i].Bytes[l.partition] += size
			}
		}
	}
	return usage
}
