package record

import (
	"bytes"
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"
)

func drawFormat(t *rapid.T) (int8, Codec) {
	magic := rapid.Int8Range(0, 2).Draw(t, "magic")
	if magic == 2 {
		return magic, rapid.SampledFrom(allCodecs).Draw(t, "codec")
	}
	return magic, rapid.SampledFrom(legacyCodecs).Draw(t, "codec")
}

func TestRecordsReadsEveryFormatWithGaps(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		magic, codec := drawFormat(t)
		records := drawRecords(t, 1<<40, 200)
		wantRecords(t, must(collect(encodeLog(magic, codec, records))), inMagic(magic, records))
	})
}

func TestRecordsAppliesLogAppendTime(t *testing.T) {
	batch := plainBatch(0, sample())
	batch.Attributes, batch.MaxTimestamp = 8, 99
	wantRecords(t, must(collect(encodeBatch(batch, None))), withTimestamp(99, sample()))

	value := referenceCompress(Gzip, encodeLog(1, None, sample()))
	wrapper := encodeMessage(1, 8|int8(Gzip), Record{Offset: 2, Timestamp: 99, Value: value})
	wantRecords(t, must(collect(wrapper)), withTimestamp(99, inMagic(1, sample())))
}

func TestRecordsCountsTimeFromTheDeleteHorizon(t *testing.T) {
	batch := kmsg.RecordBatch{
		FirstOffset: 10, Magic: 2, Attributes: 0x40, LastOffsetDelta: 5, NumRecords: 1, FirstTimestamp: now + 1000, MaxTimestamp: now,
		Records: encodeRecord(kmsg.Record{TimestampDelta64: -1000, OffsetDelta: 3, Key: []byte("k")}),
	}
	wantRecords(t, must(collect(encodeBatch(batch, None))), []Record{{Offset: 13, Timestamp: now, Key: []byte("k")}})
}

func TestRecordsOfAnEmptiedBatch(t *testing.T) {
	for _, codec := range allCodecs {
		batch := kmsg.RecordBatch{Magic: 2, Attributes: int16(codec), LastOffsetDelta: 4}
		wantRecords(t, must(collect(encodeBatch(batch, None))), nil)
	}
}

func TestRecordsStopsWhenAsked(t *testing.T) {
	for magic := range int8(3) {
		steps := 0
		Records(encodeLog(magic, Gzip, sample()))(func(Record, error) bool { steps++; return false })
		if steps != 1 {
			t.Errorf("magic %d: %d steps", magic, steps)
		}
	}
}

func TestRecordsRefusesOffsetsOutsideTheEntry(t *testing.T) {
	batch := plainBatch(0, sample())
	batch.LastOffsetDelta = 1
	for _, entry := range [][]byte{encodeBatch(batch, None), wrap(1, Gzip, encodeLog(1, None, sample()))} {
		if _, err := collect(entry); !errors.Is(err, ErrInvalid) {
			t.Errorf("magic %d: %v", entry[16], err)
		}
	}
}

func TestParseMarker(t *testing.T) {
	control := func(controlType kmsg.ControlRecordKeyType, value []byte) []byte {
		return Build(Header{Control: true, Transactional: true}, Record{Key: (&kmsg.ControlRecordKey{Type: controlType}).AppendTo(nil), Value: value})
	}
	value := (&kmsg.EndTxnMarker{CoordinatorEpoch: 7}).AppendTo(nil)
	for name, c := range map[string]struct {
		entry []byte
		want  Marker
		err   error
	}{
		"abort":         {control(0, value), Marker{CoordinatorEpoch: 7}, nil},
		"commit":        {control(1, value), Marker{Commit: true, CoordinatorEpoch: 7}, nil},
		"later version": {control(1, []byte{0, 1, 0, 0, 0, 7, 9}), Marker{Commit: true, CoordinatorEpoch: 7}, nil},
		"leader change": {control(2, nil), Marker{}, ErrNoMarker},
		"emptied":       {Build(Header{Control: true}), Marker{}, ErrNoMarker},
		"data":          {encodeLog(2, None, sample()), Marker{}, ErrNoMarker},
		"short value":   {control(1, value[:5]), Marker{}, ErrInvalid},
		"no key":        {Build(Header{Control: true}, Record{Value: value}), Marker{}, ErrInvalid},
	} {
		if got, err := ParseMarker(c.entry); got != c.want || !errors.Is(err, c.err) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestBuildMatchesKmsgByteForByte(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		records := drawRecords(t, 500, 0)
		want := plainBatch(500, records)
		want.PartitionLeaderEpoch, want.Attributes, want.ProducerID, want.ProducerEpoch, want.FirstSequence = 4, 0x10, 9, 2, 77
		h := Header{BaseOffset: 500, LeaderEpoch: 4, Transactional: true, ProducerID: 9, ProducerEpoch: 2, BaseSequence: 77}
		if got := Build(h, records...); !bytes.Equal(got, encodeBatch(want, None)) {
			t.Fatalf("got %x", got)
		}
	})
}

func TestBuilderKeepsGapsInEveryCodec(t *testing.T) {
	var b Builder
	rapid.Check(t, func(t *rapid.T) {
		codec := rapid.SampledFrom(allCodecs).Draw(t, "codec")
		records := drawRecords(t, 500, 200)
		b.Reset(Header{BaseOffset: 500, LastOffset: 9000, Codec: codec})
		var size int
		for _, r := range records {
			size = b.SizeWith(r)
			b.Add(r)
		}
		batch := b.AppendTo([]byte("before"))[len("before"):]
		wantCodec(t, batch, 2, codec)
		wantRecords(t, decodeLog(t, batch), records)
		if h := must(ParseHeader(batch)); h.LastOffset != 9000 || codec == None && h.Size != size {
			t.Fatalf("got %+v, after a forecast of %d bytes", h, size)
		}
	})
}

// Damage goes inside the checksum and inside the compression, where the parsers meet it.
func TestDamageNeverPanicsAndWhatIsAdmittedCanBeRead(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		magic, codec := drawFormat(t)
		damage := func(b []byte, from int) []byte {
			b = bytes.Clone(b)
			for range rapid.IntRange(1, 3).Draw(t, "changes") {
				b[rapid.IntRange(from, len(b)-1).Draw(t, "at")] = rapid.SampledFrom([]byte{0, 1, 2, 3, 4, 0x7f, 0x80, 0xfe, 0xff}).Draw(t, "to")
			}
			return b[:len(b)-rapid.SampledFrom([]int{0, 0, 0, 1, 5}).Draw(t, "cut")]
		}
		for range 10 {
			outer := entries(encodeLog(magic, codec, sample()))[0]
			checkHostile(t, damage(outer, 0))
			checkHostile(t, resealed(damage(outer, 16)))
			if magic == 2 {
				batch := plainBatch(0, sample()[:2])
				batch.Records = damage(batch.Records, 0)
				checkHostile(t, encodeBatch(batch, codec))
			} else {
				checkHostile(t, wrap(magic, codec, resealed(damage(encodeMessage(magic, 0, sample()[0]), 16))))
			}
		}
	})
}

func checkHostile(t failer, entry []byte) {
	Records(entry)(func(Record, error) bool { return true })
	_, _ = ParseMarker(entry)
	_, _ = DownConvert(nil, entry, 0, 0)
	for _, version := range []int16{2, 9} {
		stored, err := Admit(bytes.Clone(entry), lenient(version))
		if err != nil {
			if len(sentinelsOf(err)) != 1 {
				t.Fatalf("no single code for: %v", err)
			}
			continue
		}
		for _, batch := range entries(stored) {
			if records, err := collect(batch); err != nil || Verify(batch) != nil || must(ParseHeader(batch)).MaxTimestamp != maxTimestampOf(records) {
				t.Fatalf("admitted %x as %x: %v", entry, batch, err)
			}
		}
	}
}
