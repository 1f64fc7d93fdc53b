package storage

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"gregor/storage/vfs"
)

// readDir lists the log's directory, once any swap that a crash interrupted has been finished or undone.
func (l *Log) readDir() ([]vfs.Info, error) {
	infos, err := l.dir.fs.ReadDir(l.path)
	if err != nil || !slices.ContainsFunc(infos, func(info vfs.Info) bool { return strings.HasSuffix(info.Name, swapSuffix) }) {
		return infos, err
	}
	if err := l.finishSwaps(infos); err != nil {
		return nil, fmt.Errorf("cannot finish an interrupted compaction: %w", err)
	}
	return l.dir.fs.ReadDir(l.path)
}

// finishSwaps recovers from a crash in a swap, whether Gregor's or Kafka's. Both take these steps:
//
//  1. The new files are written as .cleaned. After a crash they are removed.
//  2. They are renamed .swap. While any .cleaned is left, the old segments are whole, and the .swap files
//     are removed. Kafka, which may split one segment into several, renames the lowest last.
//  3. The old segments are renamed .deleted. A .log.swap replaces those that are left within its offsets.
//     Any after its last record stay, to be cleaned again: nothing that outlived them can have gone yet.
//  4. The .log.swap becomes the .log, and then its indexes follow. Those that have not are renamed.
//
// Recovery takes the same steps in the same order, so it may be interrupted in turn.
func (l *Log) finishSwaps(infos []vfs.Info) error {
	// A process that was killed may have left its last step in the page cache.
	if err := l.dir.syncDir(l.path); err != nil {
		return err
	}
	unfinished := int64(math.MaxInt64)
	for _, info := range infos {
		if base, suffix, ok := parseSegmentName(info.Name); ok && strings.HasSuffix(suffix, cleanedSuffix) {
			unfinished = min(unfinished, base)
		}
	}
	var doomed, logs, indexes []string
	for _, info := range infos {
		switch base, suffix, ok := parseSegmentName(info.Name); {
		case !ok || !strings.HasSuffix(suffix, swapSuffix):
		case base >= unfinished:
			doomed = append(doomed, info.Name)
		case suffix != logSuffix+swapSuffix:
			indexes = append(indexes, info.Name)
		default:
			end, err := l.endOfSwap(base, info.Size)
			if err != nil {
				return fmt.Errorf("%s: %w", info.Name, err)
			}
			doomed, logs = append(doomed, segmentFilesIn(infos, base, max(end, base+1))...), append(logs, info.Name)
		}
	}
	putInPlace := func(path string) error { return l.dir.fs.Rename(path, strings.TrimSuffix(path, swapSuffix)) }
	if err := l.changeFiles(doomed, l.dir.remove); err != nil {
		return err
	}
	if err := l.changeFiles(logs, putInPlace); err != nil {
		return err
	}
	return l.changeFiles(indexes, putInPlace)
}

func (l *Log) endOfSwap(base, size int64) (int64, error) {
	s := l.newSegmentAs(base, size, swapSuffix)
	defer s.dropFiles()
	scan := s.scan(0, size)
	defer scan.close()
	for scan.next() && scan.verify() {
		s.end = scan.header.LastOffset + 1
	}
	return s.end, scan.err
}

// segmentFilesIn returns the logs and indexes of the segments that begin between two offsets.
func segmentFilesIn(infos []vfs.Info, from, to int64) (names []string) {
	for _, info := range infos {
		if base, suffix, ok := parseSegmentName(info.Name); ok && from <= base && base < to && (suffix == logSuffix || isIndexSuffix(suffix)) {
			names = append(names, info.Name)
		}
	}
	return names
}

// changeFiles durably renames or removes files of the log.
func (l *Log) changeFiles(names []string, change func(path string) error) error {
	for _, name := range names {
		if err := change(filepath.Join(l.path, name)); err != nil {
			return err
		}
	}
	if len(names) == 0 {
		return nil
	}
	return l.dir.syncDir(l.path)
}
