package embedded

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sirupsen/logrus"
	"go.etcd.io/bbolt"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newFileStore(t *testing.T) *fileStore {
	t.Helper()
	s, err := openFileStore(filepath.Join(t.TempDir(), StoreFile), logrus.New())
	check(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func numbered(count, size int, fill byte) []Record {
	records := make([]Record, count)
	for i := range records {
		records[i] = Record{fmt.Sprintf("/%04d", i), bytes.Repeat([]byte{fill}, size)}
	}
	return records
}

func reopen(path string) (map[string]string, error) {
	s, err := openFileStore(path, logrus.New())
	if err != nil {
		return nil, err
	}
	defer func() { _ = s.Close() }()
	records := map[string]string{}
	return records, s.Load(func(r Record) error {
		records[r.Key] = string(r.Value)
		return nil
	})
}

// sampleFile returns the used bytes of a closed store that has branch, leaf,
// overflow and free pages.
func sampleFile(t *testing.T) (path string, content []byte) {
	s := newFileStore(t)
	check(t, s.Commit(numbered(40, 200, 'a')))
	check(t, s.Commit(append(numbered(1, 5000, 'b'), Record{Key: "/0039"})))
	var used int64
	check(t, s.db.View(func(tx *bbolt.Tx) error { used = tx.Size(); return nil }))
	check(t, s.Close())
	content, err := os.ReadFile(s.path)
	check(t, err)
	return s.path, content[:used]
}

func TestFlippedBitIsRefusedOrHarmless(t *testing.T) {
	path, content := sampleFile(t)
	want, err := reopen(path)
	if check(t, err); len(want) != 39 {
		t.Fatalf("the intact store has %d records, want 39", len(want))
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	check(t, err)
	defer func() { _ = file.Close() }()
	write := func(offset int, b byte) {
		_, err := file.WriteAt([]byte{b}, int64(offset))
		check(t, err)
	}
	// Every byte where a page keeps its structure, and a sample of the rest.
	for offset, intact := range content {
		if offset%pageBytes >= 192 && offset%211 != 0 {
			continue
		}
		write(offset, intact^(1<<(offset%7)))
		got, err := reopen(path)
		switch {
		case err == nil && !maps.Equal(got, want):
			t.Fatalf("damage at offset %d went unnoticed", offset)
		case err != nil && !strings.Contains(err.Error(), "damaged") && !strings.Contains(err.Error(), "format version"):
			t.Fatalf("damage at offset %d is reported as: %v", offset, err)
		}
		write(offset, intact)
	}
}

func TestEmptyShortOrForeignFileIsRefusedAndLeftAlone(t *testing.T) {
	path, content := sampleFile(t)
	for name, broken := range map[string][]byte{
		"empty":           {},
		"only meta pages": content[:2*pageBytes],
		"a byte short":    content[:len(content)-1],
		"zeros":           make([]byte, len(content)),
		"text":            bytes.Repeat([]byte("dataDir=data\n"), 1000),
	} {
		check(t, os.WriteFile(path, broken, 0o600))
		if _, err := reopen(path); err == nil || !strings.Contains(err.Error(), "damaged") {
			t.Errorf("%s: got error %v", name, err)
		}
		if after, err := os.ReadFile(path); err != nil || !bytes.Equal(after, broken) {
			t.Errorf("%s: the file was changed (%v)", name, err)
		}
	}
}

func TestOtherFormatIsRefused(t *testing.T) {
	for want, change := range map[string]func(*bbolt.Tx) error{
		"format version 2":  func(tx *bbolt.Tx) error { return putNumber(tx.Bucket(headerBucket), formatKey, 2) },
		"no format version": func(tx *bbolt.Tx) error { return tx.DeleteBucket(headerBucket) },
	} {
		s := newFileStore(t)
		check(t, s.db.Update(change))
		check(t, s.Close())
		if _, err := reopen(s.path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want one with %q", err, want)
		}
	}
}

func TestSpaceIsAllocatedAheadOfUse(t *testing.T) {
	s := newFileStore(t)
	wantAllocated := func(least int64) {
		t.Helper()
		info, err := s.file.Stat()
		check(t, err)
		if allocated := info.Sys().(*syscall.Stat_t).Blocks * 512; allocated < least {
			t.Fatalf("%d bytes are allocated, want at least %d", allocated, least)
		}
	}
	wantAllocated(reserveBytes)
	check(t, s.Commit(numbered(6, 1<<20, 'x')))
	wantAllocated(2*(6<<20) + reserveBytes)
}
