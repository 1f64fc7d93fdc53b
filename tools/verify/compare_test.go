package verify

import (
	"errors"
	"fmt"
	"testing"

	"gregor/protocol/record"
)

// copyOf has a record for each letter, at the offset of its place, and none for a space.
func copyOf(t *testing.T, broker int32, letters string, highWatermark int64) *replicaCopy {
	var entries []byte
	for offset, letter := range letters {
		if letter != ' ' {
			entries = append(entries, record.Build(record.Header{BaseOffset: int64(offset)}, record.Record{Value: []byte{byte(letter)}})...)
		}
	}
	c := &replicaCopy{broker: broker, highWatermark: highWatermark}
	if err := c.digest(append(entries, 0, 0)); err != nil {
		t.Fatal(err)
	}
	return c
}

func TestComparison(t *testing.T) {
	for name, c := range map[string]struct {
		second, third string
		highWatermark int64 // the third's
		compacted     bool
		want          string
	}{
		"alike":                {"abcd", "abcd", 4, false, "at 4, lag 0"},
		"behind":               {"abcd", "ab", 2, false, "at 2, lag 2"},
		"uncommitted tail":     {"abcd", "abcX", 3, false, "at 3, lag 1"},
		"different":            {"abcd", "abXd", 4, false, "replicas 0 and 2 have different records at offset 2"},
		"missing":              {"a cd", "abcd", 4, false, "replica 0 has a record at offset 1, and replica 1 has none"},
		"compacted apart":      {"  cd", "a  d", 4, true, "at 4, lag 0"},
		"compacted, different": {"  cd", "X  d", 4, true, "replicas 0 and 2 have different records at offset 0"},
	} {
		p := partition{compacted: c.compacted}
		_, err := p.compare([]*replicaCopy{copyOf(t, 0, "abcd", 4), copyOf(t, 1, c.second, 4), copyOf(t, 2, c.third, c.highWatermark)})
		got := fmt.Sprintf("at %d, lag %d", p.offset, p.lag)
		if err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestWhatOneReplicaHasDeletedIsPassedOver(t *testing.T) {
	var p partition
	if n, err := p.compare([]*replicaCopy{copyOf(t, 0, "abcd", 4), {broker: 1, start: 3, highWatermark: 4}}); n != 0 || err != nil || p.offset != 3 {
		t.Errorf("compared %d records up to %d (%v)", n, p.offset, err)
	}
}

func TestABadChecksumIsDamage(t *testing.T) {
	batch := record.Build(record.Header{}, record.Record{Value: []byte("a")})
	batch[len(batch)-2] ^= 1
	if err := new(replicaCopy).digest(batch); !errors.Is(err, errDamaged) {
		t.Errorf("got %v", err)
	}
}
