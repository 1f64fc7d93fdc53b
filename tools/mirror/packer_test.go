package mirror

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"gregor/protocol/record"
)

type copied struct {
	timestamp int64
	value     string
}

// A log of all formats, read from any offset in fetches that end anywhere, comes out whole, once and in order.
func TestPackingKeepsEveryRecordAndNumbersThemWithoutGaps(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var entries [][]byte
		var want []copied
		for range rapid.IntRange(1, 6).Draw(t, "batches") {
			magic := rapid.Int8Range(0, 2).Draw(t, "magic")
			header := record.Header{BaseOffset: int64(len(want)), ProducerID: -1, Codec: rapid.SampledFrom([]record.Codec{record.None, record.Gzip, record.LZ4}).Draw(t, "codec")}
			var records []record.Record
			for range rapid.IntRange(1, 5).Draw(t, "records") {
				r := record.Record{Timestamp: rapid.Int64Range(-1, 1<<62).Draw(t, "time"), Value: []byte(strings.Repeat("v", rapid.IntRange(0, 90).Draw(t, "size")))}
				if magic == 0 {
					r.Timestamp = -1
				}
				records, want = append(records, r), append(want, copied{r.Timestamp, string(r.Value)})
			}
			entry := record.Build(header, records...)
			if magic < 2 {
				entry, _ = record.DownConvert(nil, entry, magic, 0)
			}
			entries = append(entries, entry)
		}
		log, start := slices.Concat(entries...), rapid.IntRange(0, len(want)-1).Draw(t, "start")
		p := packer{cursor: cursor{offset: int64(start), producer: &producer{id: 7}}, batchBytes: rapid.IntRange(1, 400).Draw(t, "limit")}
		p.pack(log[:rapid.IntRange(0, len(log)).Draw(t, "cut")], nil, 11)
		p.pack(log, nil, 11)

		var got []copied
		for _, c := range p.chunks {
			header, _, err := record.First(c.batch)
			if err != nil || c.err != nil || int(header.BaseSequence) != len(got) || c.first != int64(start+len(got)) || c.records > 1 && c.rawBytes > p.batchBytes {
				t.Fatalf("after %d records comes %+v, with the header %+v (%v)", len(got), c, header, err)
			}
			for r, err := range record.Records(c.batch) {
				if err != nil {
					t.Fatal(err)
				}
				got = append(got, copied{r.Timestamp, string(r.Value)})
			}
			if c.next != int64(start+len(got)) {
				t.Fatalf("after %d records from %d the offset is %d", len(got), start, c.next)
			}
		}
		if !slices.Equal(got, want[start:]) {
			t.Fatalf("got %v, want %v", got, want[start:])
		}
	})
}

func TestPackingStopsAtWhatItCannotRead(t *testing.T) {
	first, second := record.Build(record.Header{}, record.Record{}), record.Build(record.Header{BaseOffset: 1}, record.Record{})
	second[len(second)-1] ^= 1
	p := packer{cursor: cursor{producer: &producer{}}, batchBytes: defaultBatchBytes}
	p.pack(slices.Concat(first, second), nil, 11)
	if len(p.chunks) != 2 || p.chunks[0].next != 1 || p.chunks[1].err == nil || !strings.Contains(p.chunks[1].err.Error(), "at offset 1: corrupt") {
		t.Errorf("a damaged batch gave %+v", p.chunks)
	}

	p = packer{}
	if p.pack(first[:len(first)-1], nil, 2); len(p.chunks) != 1 || !strings.Contains(p.chunks[0].err.Error(), "max.partition.fetch.bytes") {
		t.Errorf("an old broker's part of a batch gave %+v", p.chunks)
	}
}
