//go:build compat

package scripted

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"gregor/tests/internal/probe"
)

const (
	partitions = 4
	// perRound is how many records one producer sends to each partition.
	perRound = 50
)

type record struct {
	Partition int32             `json:"partition"`
	Offset    int64             `json:"offset"`
	Timestamp int64             `json:"timestamp"`
	Key       *string           `json:"key"`
	Value     *string           `json:"value"`
	Headers   map[string]string `json:"headers"`
}

// newRound returns records for every partition, with offsets from first. Some have null or empty fields.
func newRound(first int64) (records []record) {
	now := time.Now().UnixMilli()
	for offset := first; offset < first+perRound; offset++ {
		for partition := range int32(partitions) {
			name := fmt.Sprintf("käfer-%d-%d", partition, offset)
			// Clients send a batch as it is if compressing it gains nothing, so each record alone must shrink.
			r := record{partition, offset, now + offset, &name, new(strings.Repeat(name, 40)), map[string]string{"name": name, "empty": ""}}
			switch offset - first {
			case 1:
				r.Key, r.Headers = nil, map[string]string{}
			case 2:
				r.Key, r.Value = r.Value, nil
			case 3:
				r.Key, r.Value = r.Value, new("")
			}
			records = append(records, r)
		}
	}
	return records
}

func (r record) plain() probe.Record {
	return probe.Record{Offset: r.Offset, Timestamp: r.Timestamp, Key: bytesOf(r.Key), Value: bytesOf(r.Value)}
}

func bytesOf(text *string) []byte {
	if text == nil {
		return nil
	}
	return []byte(*text)
}

func (r record) String() string {
	return fmt.Sprintf("partition %d, %v, headers %q", r.Partition, r.plain(), r.Headers)
}

// sameRecords allows any order between partitions, and only one within each.
func sameRecords(t *testing.T, what string, got, want []record) {
	t.Helper()
	byPartition := func(a, b record) int { return cmp.Compare(a.Partition, b.Partition) }
	got, want = slices.SortedStableFunc(slices.Values(got), byPartition), slices.SortedStableFunc(slices.Values(want), byPartition)
	for i := range min(len(got), len(want)) {
		if !reflect.DeepEqual(got[i], want[i]) {
			t.Fatalf("%s:\n got %v\nwant %v", what, got[i], want[i])
		}
	}
	probe.Equal(t, "the number of "+what, len(got), len(want))
}

func within(assigned []int32, records []record) []record {
	return slices.DeleteFunc(slices.Clone(records), func(r record) bool { return !slices.Contains(assigned, r.Partition) })
}
