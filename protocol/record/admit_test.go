package record

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"
)

const wholeBatch = -1

func sentinelsOf(err error) []error {
	codes := []error{ErrCorrupt, ErrInvalid, ErrTooLarge, ErrTimestamp, ErrUnsupportedCodec}
	return slices.DeleteFunc(codes, func(code error) bool { return !errors.Is(err, code) })
}

func wantRefusal(t failer, produced []byte, rules *Rules, want error, wantIndex int32) {
	t.Helper()
	before := bytes.Clone(produced)
	stored, err := Admit(produced, rules)
	index := int32(wholeBatch)
	if recordErr, ok := errors.AsType[*RecordError](err); ok {
		index = recordErr.Index
	}
	if stored != nil || !slices.Equal(sentinelsOf(err), []error{want}) || index != wantIndex {
		t.Fatalf("got %v, want %q at index %d", err, want, wantIndex)
	}
	if !bytes.Equal(produced, before) {
		t.Fatalf("the refused bytes were changed")
	}
}

// admitAndStamp admits produced and gives its batches offsets from 0, as a log does.
func admitAndStamp(t failer, produced []byte, rules *Rules) []byte {
	t.Helper()
	stored, err := Admit(produced, rules)
	if err != nil {
		t.Fatalf("refused: %v", err)
	}
	var next int64
	for _, batch := range entries(stored) {
		if len(batch) > rules.MaxBatchBytes {
			t.Fatalf("stored %d bytes, over the limit of %d", len(batch), rules.MaxBatchBytes)
		}
		Stamp(batch, next, 0)
		next = must(ParseHeader(batch)).LastOffset + 1
	}
	return stored
}

func versionFor(magic int8) int16 { return []int16{0, 2, 9}[magic] }

func noise(size int) []byte {
	b := make([]byte, size)
	must(rand.NewChaCha8([32]byte{}).Read(b))
	return b
}

// numbered returns records whose values do not compress.
func numbered(count, size int) (records []Record) {
	for value := range slices.Chunk(noise(count*size), size) {
		records = append(records, Record{Offset: int64(len(records)), Timestamp: now, Value: value})
	}
	return records
}

func TestAdmitStoresEveryFormatAsBatches(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		magic, codec := drawFormat(t)
		records := drawRecords(t, 0, 0)
		produced, want := encodeLog(magic, codec, records), inMagic(magic, records)
		rules := lenient(versionFor(magic))
		rules.MaxBatchBytes = 8 << 20
		rules.Codec = rapid.SampledFrom(allCodecs).Draw(t, "target")
		keptStream := magic == 2
		if rules.Recompress = rapid.Bool().Draw(t, "recompress"); rules.Recompress && codec != rules.Codec {
			codec, keptStream = rules.Codec, false
		}
		if rules.LogAppendTime = rapid.Bool().Draw(t, "append time"); rules.LogAppendTime {
			want = withTimestamp(now, want)
		}
		stored := admitAndStamp(t, produced, rules)
		wantCodec(t, stored, 2, codec)
		wantRecords(t, must(collect(stored)), want)
		if inPlace := &stored[0] == &produced[0]; inPlace != keptStream {
			t.Fatalf("in place: %v", inPlace)
		}
		if !keptStream || codec == None {
			wantRecords(t, decodeLog(t, stored), want)
		}
	})
}

func TestAdmitAllocatesNothingForAnUncompressedBatch(t *testing.T) {
	batch := encodeLog(2, None, sample())
	for _, appendTime := range []bool{false, true} {
		rules := lenient(9)
		rules.LogAppendTime = appendTime
		if allocs := testing.AllocsPerRun(20, func() { rules.Now++; must(Admit(batch, rules)) }); allocs != 0 {
			t.Errorf("%v allocations with log append time %v", allocs, appendTime)
		}
	}
}

func TestAdmitCorrectsWhatIsTheBrokersToSet(t *testing.T) {
	want := encodeLog(2, Gzip, sample())
	for name, alter := range map[string]func(*kmsg.RecordBatch){
		"nothing":                 func(*kmsg.RecordBatch) {},
		"unset max timestamp":     func(b *kmsg.RecordBatch) { b.MaxTimestamp = -1 },
		"inflated max timestamp":  func(b *kmsg.RecordBatch) { b.MaxTimestamp = math.MaxInt64 },
		"log append time flag":    func(b *kmsg.RecordBatch) { b.Attributes = 0x08 },
		"delete horizon flag":     func(b *kmsg.RecordBatch) { b.Attributes = 0x40 },
		"unassigned attribute on": func(b *kmsg.RecordBatch) { b.Attributes = 0x100 },
	} {
		batch := plainBatch(0, sample())
		alter(&batch)
		if got, err := Admit(encodeBatch(batch, Gzip), lenient(9)); !bytes.Equal(got, want) {
			t.Errorf("%s: got %x, %v", name, got, err)
		}
	}
}

func TestRecompressionDropsAProducersDeleteHorizon(t *testing.T) {
	rules := lenient(3)
	rules.Recompress, rules.Codec = true, Zstd
	got := must(Admit(Build(Header{ProducerID: -1, DeleteHorizon: 1}, sample()...), rules))
	if horizon := must(ParseHeader(got)).DeleteHorizon; horizon != 0 {
		t.Errorf("the stored batch has horizon %d", horizon)
	}
	wantRecords(t, must(collect(got)), must(collect(Build(Header{}, sample()...))))
}

func TestRecompressionKeepsTheProducer(t *testing.T) {
	h := Header{Codec: Gzip, Transactional: true, ProducerID: 9, ProducerEpoch: 2, BaseSequence: 77}
	rules := lenient(3)
	rules.Recompress, rules.Codec = true, Zstd
	got := must(Admit(Build(h, sample()...), rules))
	if h.Codec = Zstd; !bytes.Equal(got, Build(h, sample()...)) {
		t.Errorf("got %+v", must(ParseHeader(got)))
	}
}

func TestAdmitRefusesALyingBatch(t *testing.T) {
	// second replaces the records with a sound one and then one of these fields, from the timestamp delta on.
	second := func(fields ...byte) func(*kmsg.RecordBatch) {
		return func(b *kmsg.RecordBatch) {
			b.NumRecords, b.LastOffsetDelta = 2, 1
			b.Records = slices.Concat(encodeRecord(kmsg.Record{}), []byte{byte(2 * (len(fields) + 1)), 0}, fields)
		}
	}
	sound := plainBatch(0, sample())
	second(0, 2, 1, 1, 2, 0, 1)(&sound)
	must(Admit(encodeBatch(sound, None), lenient(9)))

	endless := bytes.Repeat([]byte{0x80}, 9)
	for name, c := range map[string]struct {
		lie   func(*kmsg.RecordBatch)
		index int32
	}{
		"base offset":            {func(b *kmsg.RecordBatch) { b.FirstOffset = 1 }, wholeBatch},
		"no records":             {func(b *kmsg.RecordBatch) { b.NumRecords, b.LastOffsetDelta, b.Records = 0, -1, nil }, wholeBatch},
		"negative count":         {func(b *kmsg.RecordBatch) { b.NumRecords, b.LastOffsetDelta = -1, -2 }, wholeBatch},
		"count too high":         {func(b *kmsg.RecordBatch) { b.NumRecords, b.LastOffsetDelta = math.MaxInt32, math.MaxInt32-1 }, 3},
		"count too low":          {func(b *kmsg.RecordBatch) { b.NumRecords, b.LastOffsetDelta = 2, 1 }, wholeBatch},
		"last offset delta":      {func(b *kmsg.RecordBatch) { b.LastOffsetDelta++ }, wholeBatch},
		"control":                {func(b *kmsg.RecordBatch) { b.Attributes = 0x20 }, wholeBatch},
		"anonymous transaction":  {func(b *kmsg.RecordBatch) { b.Attributes = 0x10 }, wholeBatch},
		"negative sequence":      {func(b *kmsg.RecordBatch) { b.ProducerID, b.ProducerEpoch = 0, 0 }, wholeBatch},
		"negative epoch":         {func(b *kmsg.RecordBatch) { b.ProducerID, b.FirstSequence = 0, 0 }, wholeBatch},
		"byte after the records": {func(b *kmsg.RecordBatch) { b.Records = append(b.Records, 0) }, wholeBatch},
		"cut record":             {func(b *kmsg.RecordBatch) { b.Records = b.Records[:len(b.Records)-1] }, 2},
		"negative record length": {func(b *kmsg.RecordBatch) { b.Records[0] = 1 }, 0},
		"repeated offset":        {second(0, 0, 1, 1, 0), 1},
		"skipped offset":         {second(0, 4, 1, 1, 0), 1},
		"key past the end":       {second(0, 2, 8, 1, 0), 1},
		"key length below null":  {second(0, 2, 3, 1, 0), 1},
		"value past the end":     {second(0, 2, 1, 2, 0), 1},
		"no header count":        {second(0, 2, 1, 1), 1},
		"negative header count":  {second(0, 2, 1, 1, 1), 1},
		"huge header count":      {second(0, 2, 1, 1, 0xfe, 0xff, 0xff, 0xff, 0x0f, 0, 1), 1},
		"uncounted header":       {second(0, 2, 1, 1, 0, 0, 1), 1},
		"null header key":        {second(0, 2, 1, 1, 2, 1, 1), 1},
		"six-byte varint":        {second(0, 0x82, 0x80, 0x80, 0x80, 0x80, 0, 1, 1, 0), 1},
		"65-bit timestamp":       {second(slices.Concat(endless, []byte{2, 2, 1, 1, 0})...), 1},
		"eleven-byte timestamp":  {second(slices.Concat(endless, []byte{0x80, 0, 2, 1, 1, 0})...), 1},
	} {
		t.Run(name, func(t *testing.T) {
			for _, codec := range allCodecs {
				batch := plainBatch(0, sample())
				c.lie(&batch)
				wantRefusal(t, encodeBatch(batch, codec), lenient(9), ErrInvalid, c.index)
			}
		})
	}
}

func TestAdmitRefusesAnySingleLie(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		magic, codec := drawFormat(t)
		records := drawRecords(t, 0, 0)
		if magic < 2 && codec == None {
			records = records[:1]
			records[0].Value = append(records[0].Value, 'v') // With no bytes, null and empty are both true.
		}
		produced := encodeLog(magic, codec, records)
		by := rapid.Int32Range(-9, 9).Filter(func(n int32) bool { return n != 0 }).Draw(t, "by")
		shift := func(at int) { be.PutUint32(produced[at:], be.Uint32(produced[at:])+uint32(by)) }
		switch rapid.SampledFrom([]string{"bit", "length", "cut", "padded", "field"}).Draw(t, "lie") {
		case "bit":
			produced[rapid.IntRange(17, len(produced)-1).Draw(t, "at")] ^= 1 << rapid.IntRange(0, 7).Draw(t, "bit")
		case "length":
			shift(8)
		case "cut":
			produced = resealed(produced[:len(produced)-rapid.IntRange(1, 4).Draw(t, "bytes")])
		case "padded":
			produced = resealed(append(produced, rapid.SliceOfN(rapid.Byte(), 1, 3).Draw(t, "padding")...))
		case "field":
			if magic == 2 {
				shift(rapid.SampledFrom([]int{lastOffsetDeltaAt, recordCountAt}).Draw(t, "at"))
			} else {
				_, valueLengthAt := readSizedSpan(produced, legacyHeaderSize(magic))
				shift(valueLengthAt)
			}
			produced = resealed(produced)
		}
		rules := lenient(versionFor(magic))
		rules.MaxBatchBytes = 8 << 20
		if _, err := Admit(produced, rules); !errors.Is(err, ErrCorrupt) && !errors.Is(err, ErrInvalid) {
			t.Fatalf("got %v", err)
		}
	})
}

func TestAdmitRefusesWhatTheRequestMayNotCarry(t *testing.T) {
	batch, message := encodeLog(2, None, sample()), encodeMessage(1, 0, sample()[0])
	flipped := func(b []byte) []byte { return append(bytes.Clone(b[:len(b)-1]), ^b[len(b)-1]) }
	for name, c := range map[string]struct {
		produced []byte
		version  int16
		want     error
		index    int32
	}{
		"nothing":                 {nil, 9, ErrInvalid, wholeBatch},
		"two batches":             {slices.Concat(batch, batch), 9, ErrInvalid, wholeBatch},
		"cut batch":               {batch[:len(batch)-1], 9, ErrCorrupt, wholeBatch},
		"cut header":              {batch[:30], 9, ErrCorrupt, wholeBatch},
		"batch checksum":          {flipped(batch), 9, ErrCorrupt, wholeBatch},
		"zstd before v7":          {encodeLog(2, Zstd, sample()), 6, ErrUnsupportedCodec, wholeBatch},
		"message from v3":         {message, 3, ErrInvalid, wholeBatch},
		"batch among messages":    {slices.Concat(message, batch), 2, ErrInvalid, wholeBatch},
		"cut message":             {slices.Concat(message, message[:20]), 2, ErrCorrupt, wholeBatch},
		"message checksum":        {slices.Concat(message, flipped(message)), 2, ErrCorrupt, wholeBatch},
		"padded message":          {slices.Concat(message, resealed(append(bytes.Clone(message), 0))), 2, ErrInvalid, 1},
		"zstd wrapper":            {wrap(1, Zstd, message), 2, ErrUnsupportedCodec, wholeBatch},
		"empty wrapper":           {wrap(1, Gzip, nil), 2, ErrInvalid, wholeBatch},
		"null wrapper":            {encodeMessage(1, int8(Snappy), Record{}), 2, ErrInvalid, wholeBatch},
		"nested wrapper":          {wrap(1, Gzip, wrap(1, Gzip, message)), 2, ErrInvalid, 0},
		"inner magic":             {wrap(0, Gzip, message), 2, ErrInvalid, 0},
		"inner batch":             {wrap(1, Gzip, batch), 2, ErrInvalid, 0},
		"inner checksum":          {slices.Concat(message, wrap(1, Gzip, slices.Concat(message, flipped(message)))), 2, ErrCorrupt, 2},
		"inner trailing fragment": {wrap(1, Gzip, slices.Concat(message, message[:5])), 2, ErrCorrupt, 1},
	} {
		t.Run(name, func(t *testing.T) { wantRefusal(t, c.produced, lenient(c.version), c.want, c.index) })
	}
}

func TestAdmitAppliesTheTopicsRules(t *testing.T) {
	for _, magic := range []int8{1, 2} {
		for _, codec := range []Codec{None, Snappy} {
			produced, rules := encodeLog(magic, codec, sample()), lenient(versionFor(magic))
			rules.BeforeMaxMs, rules.AfterMaxMs = 3, 7
			admitAndStamp(t, produced, rules)
			rules.BeforeMaxMs, rules.AfterMaxMs = 2, 7
			wantRefusal(t, produced, rules, ErrTimestamp, 2)
			rules.BeforeMaxMs, rules.AfterMaxMs = 3, 6
			wantRefusal(t, produced, rules, ErrTimestamp, 1)
			admitAndStamp(t, encodeLog(magic, codec, withTimestamp(-1, sample())), rules)
			rules.LogAppendTime = true
			admitAndStamp(t, produced, rules)
			rules.RequireKeys = true
			wantRefusal(t, produced, rules, ErrInvalid, 2)
		}
	}
}

func TestTimestampBoundsDoNotOverflow(t *testing.T) {
	at := func(timestamp int64) []byte { return Build(anonymous, Record{Timestamp: timestamp}) }
	rules := lenient(9)
	admitAndStamp(t, at(math.MinInt64), rules)
	admitAndStamp(t, at(math.MaxInt64), rules)
	rules.BeforeMaxMs, rules.AfterMaxMs = math.MaxInt64-1, math.MaxInt64-1
	admitAndStamp(t, at(math.MaxInt64), rules)
	admitAndStamp(t, at(0), rules)
	wantRefusal(t, at(math.MinInt64), rules, ErrTimestamp, 0)
}

func TestSizeLimitHoldsAsSentAndAsStored(t *testing.T) {
	for magic := range int8(3) {
		produced, rules := encodeLog(magic, Gzip, []Record{{Value: make([]byte, 5000)}}), lenient(versionFor(magic))
		rules.MaxBatchBytes = len(produced) - 1
		wantRefusal(t, produced, rules, ErrTooLarge, wholeBatch)
		if rules.MaxBatchBytes = len(produced); magic < 2 {
			rules.MaxBatchBytes = 1000
		}
		admitAndStamp(t, produced, rules)
		rules.Recompress, rules.Codec = true, None
		wantRefusal(t, produced, rules, ErrTooLarge, wholeBatch)
	}
}

func TestLargeSetOfSmallMessagesIsSplit(t *testing.T) {
	records := numbered(300, 100)
	for _, codec := range allCodecs {
		rules := lenient(2)
		rules.MaxBatchBytes, rules.Recompress, rules.Codec = 2030, true, codec
		stored := admitAndStamp(t, encodeLog(1, None, records), rules)
		wantRecords(t, decodeLog(t, stored), records)
		if count := len(entries(stored)); count > 25 {
			t.Errorf("%v: %d batches", codec, count)
		}
	}
}

func TestOldProducersOffsetsAreIgnored(t *testing.T) {
	for magic := range int8(2) {
		for _, offset := range []int64{0, -1, 77} {
			var set []byte
			for _, r := range sample() {
				r.Offset = offset
				set = append(set, encodeMessage(magic, 0, r)...)
			}
			stored := admitAndStamp(t, slices.Concat(set, wrap(magic, Gzip, set), wrap(magic, LZ4, set), set), lenient(2))
			want := slices.Repeat(inMagic(magic, sample()), 4)
			for i := range want {
				want[i].Offset = int64(i)
			}
			wantRecords(t, decodeLog(t, stored), want)
			for i, codec := range []Codec{None, Gzip, LZ4, None} {
				wantCodec(t, entries(stored)[i], 2, codec)
			}
		}
	}
}

func BenchmarkAdmit(b *testing.B) {
	run := func(magic int8, codec Codec, count, size int) {
		records := numbered(count, size)
		for _, r := range records {
			clear(r.Value[size/4:])
		}
		produced, rules := encodeLog(magic, codec, records), lenient(versionFor(magic))
		b.Run(fmt.Sprintf("magic%d/%v/%dx%dB", magic, codec, count, size), func(b *testing.B) {
			b.SetBytes(int64(count * size))
			b.ReportAllocs()
			for b.Loop() {
				must(Admit(produced, rules))
			}
		})
	}
	run(2, None, 1, 100)
	run(2, None, 500, 1000)
	for _, codec := range allCodecs {
		run(2, codec, 150, 100)
	}
	run(1, None, 150, 100)
	run(1, Snappy, 150, 100)
}
