package record

import (
	"fmt"
	"reflect"
	"testing"
)

func TestFilterKeepsTheChosenRecordsAsTheyWere(t *testing.T) {
	records := []Record{
		{Timestamp: 30, Key: []byte("a"), Value: []byte("1")},
		{Timestamp: 20, Key: []byte("b"), Headers: []RecordHeader{{Key: []byte("h")}}},
		{Timestamp: noTimestamp, Key: []byte{}, Value: []byte{}},
		{Timestamp: 40, Key: []byte("c"), Value: []byte("1")},
	}
	words := func(entry []byte) (words []string) {
		for r, err := range Records(entry) {
			if err != nil {
				t.Fatal(err)
			}
			words = append(words, fmt.Sprintf("%#v", r))
		}
		return words
	}
	var f Filter
	for codec := None; codec <= Zstd; codec++ {
		batch := Build(Header{BaseOffset: 10, LeaderEpoch: 3, Codec: codec, Transactional: true, ProducerID: 7, ProducerEpoch: 2, BaseSequence: 5}, records...)
		entries := [][]byte{batch}
		for magic := int8(0); magic < 2 && codec != None && codec != Zstd; magic++ {
			wrapper, _ := DownConvert(nil, batch, magic, 0)
			entries = append(entries, wrapper)
		}
		for _, entry := range entries {
			want, _ := ParseHeader(entry)
			filtered, err := f.Apply(entry, []bool{false, true, true, false}, 1000)
			if err != nil || Verify(filtered) != nil || !reflect.DeepEqual(words(filtered), words(entry)[1:3]) {
				t.Fatalf("%v in magic %d gave %v, %v", codec, want.Magic, words(filtered), err)
			}
			newest := want.MaxTimestamp
			want.Size, want.Magic, want.BaseOffset, want.RecordCount, want.DeleteHorizon, want.MaxTimestamp = len(filtered), 2, 10, 2, 1000, min(newest, 20)
			if got, _ := ParseHeader(filtered); got != want {
				t.Errorf("got %+v, want %+v", got, want)
			}

			empty, err := f.Apply(entry, nil, 1000)
			want.Size, want.Codec, want.RecordCount, want.DeleteHorizon, want.MaxTimestamp = HeaderSize, None, 0, 0, newest
			if got, _ := ParseHeader(empty); err != nil || Verify(empty) != nil || got != want {
				t.Errorf("got %+v and %v, want %+v", got, err, want)
			}
		}
	}
}
