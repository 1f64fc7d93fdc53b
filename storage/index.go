package storage

import (
	"encoding/binary"
	"sort"
)

const (
	offsetKeyBytes = 4 // .index maps a relative offset to a position
	timeKeyBytes   = 8 // .timeindex maps a timestamp to a relative offset

	// pageEntries is how many entries are written, and read, at a time.
	pageEntries = 128
)

type indexEntry struct {
	key   int64
	value int32
}

// index is a file of entries that rise in both key and value. Memory holds only
// the newest entries and the first of each page that a search has visited, so
// appends and tail reads cost no I/O, and any other lookup soon costs one read.
type index struct {
	file     *file
	keyBytes int

	stored     int          // entries in the file
	unwritten  []indexEntry // the entries after those
	last       indexEntry
	pageStarts map[int]indexEntry
}

func (x *index) entryBytes() int { return x.keyBytes + 4 }

func (x *index) count() int { return x.stored + len(x.unwritten) }

// load adopts a file of this size, and reports whether it can be an index.
// One that Kafka preallocated and never trimmed ends in zeros, and cannot.
func (x *index) load(size int64) (bool, error) {
	if size%int64(x.entryBytes()) != 0 {
		return false, nil
	}
	x.stored = int(size) / x.entryBytes()
	if x.stored == 0 {
		return true, nil
	}
	var page [pageEntries]indexEntry
	from := max(0, x.stored-pageEntries)
	newest, err := x.read(page[:x.stored-from], from)
	if err != nil {
		return false, err
	}
	x.last = newest[len(newest)-1]
	for i, entry := range newest {
		if entry.value < 0 || i > 0 && (entry.key <= newest[i-1].key || entry.value < newest[i-1].value) {
			return false, nil
		}
	}
	return true, nil
}

func (x *index) add(entry indexEntry) {
	x.unwritten = append(x.unwritten, entry)
	x.last = entry
}

// write stores the unwritten entries. After a failure they are still there to retry.
func (x *index) write() error {
	if len(x.unwritten) == 0 {
		return nil
	}
	b := make([]byte, 0, len(x.unwritten)*x.entryBytes())
	for _, entry := range x.unwritten {
		if x.keyBytes == offsetKeyBytes {
			b = binary.BigEndian.AppendUint32(b, uint32(entry.key))
		} else {
			b = binary.BigEndian.AppendUint64(b, uint64(entry.key))
		}
		b = binary.BigEndian.AppendUint32(b, uint32(entry.value))
	}
	if err := x.file.writeAt(int64(x.stored*x.entryBytes()), b); err != nil {
		return err
	}
	x.stored, x.unwritten = x.count(), nil
	return nil
}

// reset empties the index, creating its file if that is missing.
func (x *index) reset(exists bool) error {
	*x = index{file: x.file, keyBytes: x.keyBytes}
	if exists {
		return x.file.truncate(0)
	}
	return x.file.create()
}

// truncate cuts the file after the last stored entry that is low. The index must be loaded again before use.
func (x *index) truncate(low func(indexEntry) bool) (err error) {
	kept := sort.Search(x.stored, func(i int) bool {
		var entry [1]indexEntry
		if err == nil {
			_, err = x.read(entry[:], i)
		}
		return !low(entry[0])
	})
	if err != nil {
		return err
	}
	return x.file.truncate(int64(kept * x.entryBytes()))
}

// read fills entries, at most a page of them, from the file's entry number from.
func (x *index) read(entries []indexEntry, from int) ([]indexEntry, error) {
	buffer := smallBuffers.Get().(*[smallBufferBytes]byte)
	defer smallBuffers.Put(buffer)
	b := buffer[:len(entries)*x.entryBytes()]
	if _, err := x.file.ReadAt(b, int64(from*x.entryBytes())); err != nil {
		return nil, err
	}
	for i := range entries {
		entries[i] = decodeIndexEntry(b[i*x.entryBytes():], x.keyBytes)
	}
	return entries, nil
}

// floor returns the last entry that is low, or the zero entry, which stands for the segment's start.
func (x *index) floor(low func(indexEntry) bool) (indexEntry, error) {
	switch {
	case x.count() == 0:
		return indexEntry{}, nil
	case low(x.last):
		return x.last, nil
	case len(x.unwritten) > 0 && low(x.unwritten[0]):
		return lastLow(x.unwritten, low), nil
	}
	var err error
	lowPages := sort.Search((x.stored+pageEntries-1)/pageEntries, func(page int) bool {
		var start indexEntry
		if err == nil {
			start, err = x.pageStart(page)
		}
		return !low(start)
	})
	if err != nil || lowPages == 0 {
		return indexEntry{}, err
	}
	var page [pageEntries]indexEntry
	from := (lowPages - 1) * pageEntries
	entries, err := x.read(page[:min(pageEntries, x.stored-from)], from)
	return lastLow(entries, low), err
}

func lastLow(entries []indexEntry, low func(indexEntry) bool) indexEntry {
	if n := sort.Search(len(entries), func(i int) bool { return !low(entries[i]) }); n > 0 {
		return entries[n-1]
	}
	return indexEntry{}
}

func (x *index) pageStart(page int) (indexEntry, error) {
	if start, ok := x.pageStarts[page]; ok {
		return start, nil
	}
	var start [1]indexEntry
	if _, err := x.read(start[:], page*pageEntries); err != nil {
		return indexEntry{}, err
	}
	if x.pageStarts == nil {
		x.pageStarts = map[int]indexEntry{}
	}
	x.pageStarts[page] = start[0]
	return start[0], nil
}
