package record

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestDownConvertKeepsCodecOffsetsAndGaps(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		from := rapid.Int8Range(1, 2).Draw(t, "from")
		to := rapid.Int8Range(0, from-1).Draw(t, "to")
		codec := rapid.SampledFrom(legacyCodecs).Draw(t, "codec")
		records := drawRecords(t, 1000, 3)
		fromOffset := rapid.Int64Range(999, 1015).Draw(t, "offset")
		out := []byte("before")
		for _, entry := range entries(encodeLog(from, codec, records)) {
			out = must(DownConvert(out, entry, to, fromOffset))
		}
		out, kept := bytes.CutPrefix(out, []byte("before"))
		if !kept {
			t.Fatalf("the destination was overwritten")
		}
		want := slices.DeleteFunc(inMagic(to, records), func(r Record) bool { return r.Offset < fromOffset })
		wantCodec(t, out, to, convertedCodec(codec, to))
		wantRecords(t, decodeLog(t, out), want)
		wantRecords(t, must(collect(out)), want)
	})
}

func TestDownConvertCopiesWhatIsOldEnough(t *testing.T) {
	for magic := range int8(2) {
		entry := encodeLog(magic, Snappy, sample())
		if got := must(DownConvert(nil, entry, 1, 2)); !bytes.Equal(got, entry) {
			t.Errorf("magic %d: got %x", magic, got)
		}
	}
}

func TestDownConvertKeepsLogAppendTime(t *testing.T) {
	for _, codec := range legacyCodecs {
		batch := Build(Header{Codec: codec, LogAppendTime: true, MaxTimestamp: 99}, sample()...)
		out := must(DownConvert(nil, batch, 1, 0))
		wantRecords(t, decodeLog(t, out), withTimestamp(99, inMagic(1, sample())))
		if !must(ParseHeader(out)).LogAppendTime {
			t.Errorf("%v: the flag is lost", codec)
		}
		if attributes := must(DownConvert(nil, batch, 0, 0))[17]; attributes != byte(convertedCodec(codec, 0)) {
			t.Errorf("%v: magic 0 has attributes %#x", codec, attributes)
		}
	}
}

func TestDownConvertSplitsAWrapperThatOldConsumersCouldNotFetch(t *testing.T) {
	records := numbered(1500, 1000)
	for magic := range int8(2) {
		out := must(DownConvert(nil, Build(Header{Codec: LZ4}, records...), magic, 0))
		wantRecords(t, decodeLog(t, out), inMagic(magic, records))
		for _, entry := range entries(out) {
			if len(entry) > 1<<20 {
				t.Errorf("a wrapper of %d bytes", len(entry))
			}
		}
	}
}

func TestDownConvertAppendsNothing(t *testing.T) {
	damaged := Build(anonymous, sample()...)
	damaged[len(damaged)-5]++
	miscounted := plainBatch(0, sample())
	miscounted.NumRecords++
	for name, c := range map[string]struct {
		entry []byte
		want  error
	}{
		"control":    {Build(Header{Control: true}, sample()...), nil},
		"empty":      {Build(Header{Codec: Gzip}), nil},
		"zstd":       {Build(Header{Codec: Zstd}, sample()...), ErrUnsupportedCodec},
		"damaged":    {damaged, ErrCorrupt},
		"cut":        {damaged[:70], ErrTruncated},
		"miscounted": {encodeBatch(miscounted, None), ErrInvalid},
	} {
		if got, err := DownConvert([]byte("before"), c.entry, 1, 0); string(got) != "before" || !errors.Is(err, c.want) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

// convertedCodec spares magic 0 the LZ4 header checksum that clients disagree on.
func convertedCodec(codec Codec, magic int8) Codec {
	if codec == LZ4 && magic == 0 {
		return Gzip
	}
	return codec
}
