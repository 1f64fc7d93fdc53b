package record

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"flag"
	"hash/crc32"
	"io"
	"math"
	"os"
	"reflect"
	"testing"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"
)

// This file encodes and decodes entries with kmsg and the codec libraries, and none of this package's code.

func TestMain(m *testing.M) {
	// A seed on the command line still wins, since flags are parsed later.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

const now = 1_700_000_000_000

var (
	allCodecs    = []Codec{None, Gzip, Snappy, LZ4, Zstd}
	legacyCodecs = allCodecs[:4]
	anonymous    = Header{ProducerID: -1, ProducerEpoch: -1, BaseSequence: -1}

	referenceZstdEncoder = must(zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1)))
	referenceZstdDecoder = must(zstd.NewReader(nil, zstd.WithDecoderConcurrency(1)))
)

// failer is what testing.T and rapid.T share.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func lenient(produceVersion int16) *Rules {
	return &Rules{
		ProduceVersion: produceVersion, MaxBatchBytes: 1 << 20,
		Now: now, BeforeMaxMs: math.MaxInt64, AfterMaxMs: math.MaxInt64,
	}
}

func sample() []Record {
	return []Record{
		{Offset: 0, Timestamp: now, Key: []byte("a"), Value: []byte("first")},
		{Offset: 1, Timestamp: now + 7, Key: []byte{}, Headers: []RecordHeader{{Key: []byte("h"), Value: []byte("v")}}},
		{Offset: 2, Timestamp: now - 3, Value: bytes.Repeat([]byte("third"), 40)},
	}
}

func drawRecords(t *rapid.T, base, maxGap int64) []Record {
	text := rapid.Custom(func(t *rapid.T) []byte {
		unit := rapid.SliceOfN(rapid.Byte(), 0, 8).Draw(t, "unit")
		return append([]byte{}, bytes.Repeat(unit, rapid.SampledFrom([]int{1, 1, 1, 20, 5000}).Draw(t, "times"))...)
	})
	nullable := rapid.OneOf(rapid.Just[[]byte](nil), text)
	records := make([]Record, rapid.IntRange(1, 8).Draw(t, "count"))
	for i := range records {
		base += rapid.Int64Range(0, maxGap).Draw(t, "gap")
		r := Record{
			Offset: base, Timestamp: rapid.Int64Range(-1, math.MaxInt64/2).Draw(t, "timestamp"),
			Key: nullable.Draw(t, "key"), Value: nullable.Draw(t, "value"),
		}
		for range rapid.IntRange(0, 2).Draw(t, "headers") {
			r.Headers = append(r.Headers, RecordHeader{Key: text.Draw(t, "name"), Value: nullable.Draw(t, "header")})
		}
		records[i] = r
		base++
	}
	return records
}

// inMagic returns what is left of records in a format.
func inMagic(magic int8, records []Record) []Record {
	var kept []Record
	for _, r := range records {
		if magic < 2 {
			r.Headers = nil
		}
		if magic == 0 {
			r.Timestamp = -1
		}
		kept = append(kept, r)
	}
	return kept
}

func withTimestamp(timestamp int64, records []Record) []Record {
	var stamped []Record
	for _, r := range records {
		r.Timestamp = timestamp
		stamped = append(stamped, r)
	}
	return stamped
}

func maxTimestampOf(records []Record) int64 {
	latest := int64(-1)
	for _, r := range records {
		latest = max(latest, r.Timestamp)
	}
	return latest
}

func lz4Frame(src []byte, options ...lz4.Option) []byte {
	var out bytes.Buffer
	w := lz4.NewWriter(&out)
	must(0, w.Apply(append([]lz4.Option{lz4.BlockSizeOption(lz4.Block64Kb)}, options...)...))
	must(w.Write(src))
	must(0, w.Close())
	return out.Bytes()
}

func referenceCompress(codec Codec, src []byte) []byte {
	switch codec {
	case Gzip:
		var out bytes.Buffer
		w := must(gzip.NewWriterLevel(&out, gzip.BestSpeed))
		must(w.Write(src))
		must(0, w.Close())
		return out.Bytes()
	case Snappy:
		if len(src)%2 == 0 { // Clients send both forms.
			return snappy.Encode(nil, src)
		}
		return xerial.Encode(nil, src)
	case LZ4:
		return lz4Frame(src)
	case Zstd:
		return referenceZstdEncoder.EncodeAll(src, nil)
	}
	return src
}

// referenceDecompress takes only the forms that the oldest Java clients read.
func referenceDecompress(t failer, codec Codec, magic int8, src []byte) []byte {
	switch codec {
	case Gzip:
		return must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(src)))))
	case Snappy:
		if !bytes.HasPrefix(src, []byte("\x82SNAPPY\x00")) {
			t.Fatalf("snappy is not xerial-framed")
		}
		return must(xerial.Decode(src))
	case LZ4:
		const standard = "\x04\x22\x4d\x18\x60\x40\x82"
		want := standard
		if magic == 0 {
			want = "\x04\x22\x4d\x18\x60\x40\x1a"
		}
		if !bytes.HasPrefix(src, []byte(want)) {
			t.Fatalf("LZ4 header for magic %d is %x, want %x", magic, src[:len(want)], want)
		}
		return must(io.ReadAll(lz4.NewReader(bytes.NewReader(append([]byte(standard), src[len(want):]...)))))
	case Zstd:
		return must(referenceZstdDecoder.DecodeAll(src, nil))
	}
	return src
}

func encodeRecord(r kmsg.Record) []byte {
	r.Length = int32(len(r.AppendTo(nil)) - 1)
	return r.AppendTo(nil)
}

// plainBatch returns a truthful batch, not yet compressed, for a test to alter and encode.
func plainBatch(base int64, records []Record) kmsg.RecordBatch {
	b := kmsg.RecordBatch{
		FirstOffset: base, Magic: 2, NumRecords: int32(len(records)),
		LastOffsetDelta: int32(records[len(records)-1].Offset - base),
		FirstTimestamp:  records[0].Timestamp, MaxTimestamp: maxTimestampOf(records),
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
	}
	for _, r := range records {
		k := kmsg.Record{
			TimestampDelta64: r.Timestamp - b.FirstTimestamp, OffsetDelta: int32(r.Offset - base), Key: r.Key, Value: r.Value,
		}
		for _, h := range r.Headers {
			k.Headers = append(k.Headers, kmsg.Header{Key: string(h.Key), Value: h.Value})
		}
		b.Records = append(b.Records, encodeRecord(k)...)
	}
	return b
}

func encodeBatch(b kmsg.RecordBatch, codec Codec) []byte {
	b.Attributes |= int16(codec)
	b.Records = referenceCompress(codec, b.Records)
	return resealed(b.AppendTo(nil))
}

// resealed returns a copy of entry with a true length and checksum.
func resealed(entry []byte) []byte {
	entry = bytes.Clone(entry)
	binary.BigEndian.PutUint32(entry[8:], uint32(len(entry)-12))
	if entry[16] == 2 {
		binary.BigEndian.PutUint32(entry[17:], crc32.Checksum(entry[21:], crc32.MakeTable(crc32.Castagnoli)))
	} else {
		binary.BigEndian.PutUint32(entry[12:], crc32.ChecksumIEEE(entry[16:]))
	}
	return entry
}

func encodeMessage(magic, attributes int8, r Record) []byte {
	if magic == 0 {
		return resealed((&kmsg.MessageV0{Offset: r.Offset, Attributes: attributes, Key: r.Key, Value: r.Value}).AppendTo(nil))
	}
	m := kmsg.MessageV1{Offset: r.Offset, Magic: 1, Attributes: attributes, Timestamp: r.Timestamp, Key: r.Key, Value: r.Value}
	return resealed(m.AppendTo(nil))
}

func wrap(magic int8, codec Codec, set []byte) []byte {
	return encodeMessage(magic, int8(codec), Record{Timestamp: now, Value: referenceCompress(codec, set)})
}

// encodeLog returns the records as a broker of that format stores them.
func encodeLog(magic int8, codec Codec, records []Record) []byte {
	first, last := records[0].Offset, records[len(records)-1].Offset
	if magic == 2 {
		return encodeBatch(plainBatch(first, records), codec)
	}
	var set []byte
	for _, r := range records {
		if magic == 1 && codec != None {
			r.Offset -= first
		}
		set = append(set, encodeMessage(magic, 0, r)...)
	}
	if codec == None {
		return set
	}
	wrapper := Record{Offset: last, Timestamp: maxTimestampOf(records), Value: referenceCompress(codec, set)}
	return encodeMessage(magic, int8(codec), wrapper)
}

func entries(log []byte) (split [][]byte) {
	for len(log) > 0 {
		size := 12 + binary.BigEndian.Uint32(log[8:])
		split, log = append(split, log[:size]), log[size:]
	}
	return split
}

// decodeLog reads entries as a consumer does, and checks their checksums and max timestamps.
func decodeLog(t failer, log []byte) (records []Record) {
	t.Helper()
	for _, entry := range entries(log) {
		if !bytes.Equal(entry, resealed(entry)) {
			t.Fatalf("wrong checksum in %x", entry)
		}
		if entry[16] == 2 {
			records = append(records, decodeBatch(t, entry)...)
		} else {
			records = append(records, decodeMessage(t, entry)...)
		}
	}
	return records
}

func decodeBatch(t failer, entry []byte) (records []Record) {
	var b kmsg.RecordBatch
	must(0, b.ReadFrom(entry))
	for body := referenceDecompress(t, Codec(b.Attributes&7), 2, b.Records); len(body) > 0; {
		length, n := binary.Varint(body)
		var k kmsg.Record
		must(0, k.ReadFrom(body[:n+int(length)]))
		body = body[n+int(length):]
		r := Record{Offset: b.FirstOffset + int64(k.OffsetDelta), Timestamp: b.FirstTimestamp + k.TimestampDelta64, Key: k.Key, Value: k.Value}
		for _, h := range k.Headers {
			r.Headers = append(r.Headers, RecordHeader{Key: []byte(h.Key), Value: h.Value})
		}
		records = append(records, r)
	}
	if b.Attributes&8 != 0 {
		records = withTimestamp(b.MaxTimestamp, records)
	}
	if int(b.NumRecords) != len(records) || b.MaxTimestamp != maxTimestampOf(records) {
		t.Fatalf("header says %d records up to time %d, found %d up to %d", b.NumRecords, b.MaxTimestamp, len(records), maxTimestampOf(records))
	}
	return records
}

func decodeMessage(t failer, entry []byte) []Record {
	var m kmsg.MessageV1
	if entry[16] == 0 {
		var old kmsg.MessageV0
		must(0, old.ReadFrom(entry))
		m = kmsg.MessageV1{Offset: old.Offset, Attributes: old.Attributes, Timestamp: -1, Key: old.Key, Value: old.Value}
	} else {
		must(0, m.ReadFrom(entry))
	}
	codec := Codec(m.Attributes & 7)
	if codec == None {
		return []Record{{Offset: m.Offset, Timestamp: m.Timestamp, Key: m.Key, Value: m.Value}}
	}
	inner := decodeLog(t, referenceDecompress(t, codec, m.Magic, m.Value))
	shift := m.Offset - inner[len(inner)-1].Offset
	if m.Magic == 0 && shift != 0 || m.Magic == 1 && inner[0].Offset != 0 || m.Timestamp != maxTimestampOf(inner) {
		t.Fatalf("wrapper of magic %d at offset %d and time %d does not match its messages", m.Magic, m.Offset, m.Timestamp)
	}
	for i := range inner {
		inner[i].Offset += shift
	}
	return inner
}

// collect copies what Records yields for each entry.
func collect(log []byte) (records []Record, err error) {
	for _, entry := range entries(log) {
		for r, err := range Records(entry) {
			if err != nil {
				return records, err
			}
			kept := Record{Offset: r.Offset, Timestamp: r.Timestamp, Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value)}
			for _, h := range r.Headers {
				kept.Headers = append(kept.Headers, RecordHeader{Key: bytes.Clone(h.Key), Value: bytes.Clone(h.Value)})
			}
			records = append(records, kept)
		}
	}
	return records, nil
}

func wantRecords(t failer, got, want []Record) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("got %d records, want %d", len(got), len(want))
	}
	for i := range want {
		if !reflect.DeepEqual(got[i], want[i]) {
			t.Fatalf("record %d:\n got %+v\nwant %+v", i, got[i], want[i])
		}
	}
}

func wantCodec(t failer, log []byte, magic int8, codec Codec) {
	t.Helper()
	for _, entry := range entries(log) {
		if h := must(ParseHeader(entry)); h.Magic != magic || h.Codec != codec {
			t.Fatalf("got magic %d in %v, want magic %d in %v", h.Magic, h.Codec, magic, codec)
		}
	}
}
