package storage

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"gregor/protocol/record"
	"gregor/storage/vfs"
)

// sampleDisks returns a log of several segments, epochs and transactions, as a kill and as a clean stop leave it.
func sampleDisks(t testing.TB) (killed, stopped *vfs.Mem, entries [][]byte) {
	stopped = vfs.NewMem()
	s := openStore(t, stopped, topicConfig(t, "segment.bytes=700", "index.interval.bytes=100"))
	must(t, s.Claim(1, "cluster"))
	l := s.log(orders)
	for offset := range int64(14) {
		batch := producerBatchAt(record.Header{ProducerID: offset / 4, Transactional: true, BaseSequence: int32(offset % 4)}, offset, 1000+offset)
		if offset%4 == 3 {
			batch = record.BuildMarker(offset/4, 0, record.Marker{Commit: offset == 7}, 1000+offset)
		}
		record.Stamp(batch, offset, int32(offset/5))
		must(t, l.AppendAsFollower(int32(offset/5), batch))
		entries = append(entries, batch)
	}
	l.AdvanceHighWatermark(l.Offsets().End)
	must(t, s.close())
	killed = stopped.AfterKill()
	must(t, killed.Remove(filepath.Join("/data", cleanShutdownFile)))
	must(t, killed.Remove(s.dirs[0].recoveryPoints.path))
	return killed, stopped, entries
}

// FuzzFiles overwrites part of one file in a log dir, and has the decoders and a starting broker read it.
func FuzzFiles(f *testing.F) {
	killed, stopped, entries := sampleDisks(f)
	config := topicConfig(f, "index.interval.bytes=100")
	var paths []string
	for _, dir := range []string{"/data/", ordersPath} {
		for _, name := range namesIn(f, stopped, dir, "") {
			if name != orders.String() && name[0] != '.' {
				data, err := vfs.ReadFile(stopped, dir+name)
				must(f, err)
				f.Add(uint8(len(paths)), len(paths)%2 == 0, false, uint16(0), data)
				paths = append(paths, dir+name)
			}
		}
	}
	f.Fuzz(func(t *testing.T, file uint8, crashed, cut bool, at uint16, patch []byte) {
		path := paths[int(file)%len(paths)]
		base, kind, _ := ParseFileName(filepath.Base(path))
		data, err := vfs.ReadFile(stopped, path)
		must(t, err)
		data = patched(data, int(at), patch, cut)
		checkDecoders(t, kind, base, data)

		disk := stopped
		if crashed || kind == LogFile {
			disk = killed
		}
		disk = disk.AfterKill()
		must(t, vfs.Replace(disk, path, bytes.NewReader(data)))
		// Other files say what the log is, or where it starts and ends. These can be worked out again.
		derived := kind != "" && kind != LogFile || filepath.Base(path) == leaderEpochFile
		s, err := lockStore(t, disk, config)
		if err == nil {
			err = s.load()
		}
		var l *Log
		if err == nil {
			l, err = s.Open(orders, s.topic)
		}
		if err != nil {
			if derived {
				t.Fatalf("%s keeps the log from opening: %v", path, err)
			}
			return
		}
		found := wholeEntries(t, l)
		if derived && !reflect.DeepEqual(found, entries) {
			t.Fatalf("%s changed the log's %d entries into %d", path, len(entries), len(found))
		}
		_, _, _ = l.FindTime(1007, ReadCommitted)
		end := l.Offsets().End
		must(t, s.close())
		if again := openStore(t, disk, config).log(orders).Offsets().End; again != end {
			t.Fatalf("the log ended at %d, and at %d after a restart", end, again)
		}
	})
}

func patched(data []byte, at int, patch []byte, cut bool) []byte {
	at %= len(data) + 1
	if cut || at+len(patch) > len(data) {
		return append(data[:at], patch...)
	}
	copy(data[at:], patch)
	return data
}

// wholeEntries reads a log offset by offset, and checks that its marks and entries are in order.
func wholeEntries(t *testing.T, l *Log) (entries [][]byte) {
	o := l.Offsets()
	if o.Start > o.LastStable || o.LastStable > o.HighWatermark || o.HighWatermark > o.End {
		t.Fatalf("the marks are out of order: %+v", o)
	}
	for next := o.Start; next < o.End; {
		result, err := l.Read(Read{Offset: next, MaxBytes: 1, AtLeastOne: true, Isolation: ReadAll})
		must(t, err)
		read := entriesOf(t, result.Records)
		if len(read) != 1 {
			t.Fatalf("offset %d of %+v gave %d entries", next, o, len(read))
		}
		h, _ := record.ParseHeader(read[0])
		if h.LastOffset < next {
			t.Fatalf("offset %d gave an entry that ends at %d", next, h.LastOffset)
		}
		entries, next = append(entries, read[0]), h.LastOffset+1
	}
	return entries
}

// checkDecoders checks what dump-log would be given. It corrects a snapshot's checksum, in place, to get past it.
func checkDecoders(t *testing.T, kind FileKind, base int64, data []byte) {
	switch kind {
	case IndexFile:
		entries, _ := DecodeIndex(data, base)
		if 8*len(entries) > len(data) || !slices.IsSortedFunc(entries, func(a, b IndexEntry) int { return int(a.Offset - b.Offset) }) {
			t.Fatalf("%d bytes gave %v", len(data), entries)
		}
	case TimeIndexFile:
		entries, _ := DecodeTimeIndex(data, base)
		if 12*len(entries) > len(data) || !slices.IsSortedFunc(entries, func(a, b TimeIndexEntry) int { return int(a.Offset - b.Offset) }) {
			t.Fatalf("%d bytes gave %v", len(data), entries)
		}
	case TxnIndexFile:
		if entries, err := DecodeTxnIndex(data, base); (err == nil) != (34*len(entries) == len(data)) {
			t.Fatalf("%d bytes gave %d entries and %v", len(data), len(entries), err)
		}
	case SnapshotFile:
		if len(data) >= snapshotChecksummed {
			binary.BigEndian.PutUint32(data[2:], crc32.Checksum(data[snapshotChecksummed:], castagnoli))
		}
		if first, ok := decodeSnapshot(data); ok {
			written := first.snapshot(base).encoded
			if second, ok := decodeSnapshot(written); !ok || len(second.byID) != len(first.byID) || !bytes.Equal(second.snapshot(base).encoded, written) {
				t.Fatalf("%x does not survive being written again", data)
			}
		}
	case LogFile: // recovery reads it
	}
}
