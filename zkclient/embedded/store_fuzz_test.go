package embedded

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/sirupsen/logrus"
	"go.etcd.io/bbolt"
)

// FuzzStoreFile damages a store, which must then be refused or hold what one of its last two commits left.
func FuzzStoreFile(f *testing.F) {
	content, states := twoCommits(f)
	for page := range len(content) / pageBytes {
		f.Add(uint8(page), uint16(0), content[page*pageBytes:][:64], false)
	}
	path := filepath.Join(f.TempDir(), StoreFile)
	f.Fuzz(func(t *testing.T, page uint8, at uint16, patch []byte, cut bool) {
		damaged := bytes.Clone(content)
		start := int(page)%(len(content)/pageBytes)*pageBytes + int(at)%pageBytes
		if end := start + copy(damaged[start:], patch); cut {
			damaged = damaged[:end]
		}
		check(t, os.WriteFile(path, damaged, 0o600))
		if got, err := reopen(path); err == nil && !maps.Equal(got, states[0]) && !maps.Equal(got, states[1]) {
			t.Fatalf("a damaged store opened with %d records that nobody committed", len(got))
		}
	})
}

// twoCommits returns the used bytes of a store with every kind of page, and its records after each commit.
func twoCommits(f *testing.F) (content []byte, states []map[string]string) {
	insist := func(err error) {
		if err != nil {
			f.Fatal(err)
		}
	}
	s, err := openFileStore(filepath.Join(f.TempDir(), StoreFile), logrus.New())
	insist(err)
	defer func() { _ = s.Close() }()
	state := map[string]string{}
	for _, records := range [][]Record{numbered(40, 200, 'a'), numbered(1, 5000, 'b')} {
		insist(s.Commit(records))
		for _, r := range records {
			state[r.Key] = string(r.Value)
		}
		states = append(states, maps.Clone(state))
	}
	content, err = os.ReadFile(s.path)
	insist(err)
	insist(s.db.View(func(tx *bbolt.Tx) error { content = content[:tx.Size()]; return nil }))
	return content, states
}
