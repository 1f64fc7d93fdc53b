package record

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/pierrec/lz4/v4"
)

// FuzzEntries puts its bytes where a checksum or a codec would otherwise keep them from the parsers behind.
func FuzzEntries(f *testing.F) {
	const asTheyAre, resealing, asBody, asWrapped, placings = 0, 1, 2, 3, 4
	for magic := range int8(3) {
		for _, codec := range allCodecs {
			f.Add(uint8(resealing), uint8(codec), encodeLog(magic, codec, sample()))
			if magic < 2 {
				f.Add(uint8(asWrapped), uint8(codec), encodeLog(magic, None, sample()))
			}
		}
	}
	f.Add(uint8(asBody), uint8(LZ4), encodeLog(2, None, sample()))
	f.Add(uint8(asTheyAre), uint8(None), BuildMarker(1, 2, Marker{Commit: true}, now))
	f.Fuzz(func(t *testing.T, placing, codecNumber uint8, data []byte) {
		codec, entry := Codec(codecNumber%uint8(len(allCodecs))), bytes.Clone(data)
		switch placing %= placings; {
		case placing == asTheyAre || len(entry) <= attributesAt:
		case placing == asWrapped:
			entry = wrap(int8(entry[magicAt]&1), codec, resealedSet(entry))
		case placing == asBody && len(entry) >= HeaderSize:
			entry[magicAt], entry[attributesAt+1] = batchMagic, entry[attributesAt+1]&^codecMask|byte(codec)
			entry = resealed(compress(slices.Clip(entry[:HeaderSize]), codec, entry[HeaderSize:]))
		default:
			entry = resealedSet(entry)
		}
		checkHostile(t, entry)
		checkAdmitted(t, entry)
		checkFiltered(t, entry)
	})
}

// resealedSet corrects the checksum of each whole entry, and takes what is left for one more.
func resealedSet(set []byte) []byte {
	var h Header
	for rest := set; len(rest) > attributesAt; rest = rest[h.Size:] {
		if h.parseFirst(rest) != nil {
			h.Size = len(rest)
		}
		copy(rest, resealed(rest[:h.Size]))
	}
	return set
}

// checkAdmitted checks that other code reads the same records as ours from what is stored, and from what old consumers get.
func checkAdmitted(t *testing.T, produced []byte) {
	rules := lenient(2)
	if rules.MaxDecompressedBytes = rules.MaxBatchBytes; len(produced) > magicAt && produced[magicAt] == batchMagic {
		rules.ProduceVersion = zstdProduceVersion
	}
	stored, err := Admit(bytes.Clone(produced), rules)
	if err != nil {
		return
	}
	for _, batch := range entries(stored) {
		records := must(collect(batch))
		plain := bytes.Clone(batch[:HeaderSize])
		plain[attributesAt+1] &^= codecMask
		wantRecords(t, records, decodeLog(t, resealed(append(plain, asClientsRead(t, must(ParseHeader(batch)).Codec, batch[HeaderSize:])...))))
		for magic := range int8(2) {
			if converted, err := DownConvert(nil, batch, magic, 0); !errors.Is(err, ErrUnsupportedCodec) {
				wantRecords(t, decodeLog(t, must(converted, err)), inMagic(magic, records))
			}
		}
	}
}

// asClientsRead is referenceDecompress for every form of a codec, and not only the one that we write.
func asClientsRead(t *testing.T, codec Codec, stream []byte) []byte {
	switch {
	case codec == LZ4:
		return must(io.ReadAll(lz4.NewReader(bytes.NewReader(stream))))
	case codec == Snappy && !bytes.HasPrefix(stream, []byte(xerialMagic)):
		return must(snappy.Decode(nil, stream))
	case codec == Snappy:
		return must(xerial.Decode(stream))
	}
	return referenceDecompress(t, codec, batchMagic, stream)
}

// checkFiltered checks that compaction keeps just the chosen records of any entry that can be read.
func checkFiltered(t *testing.T, entry []byte) {
	if Verify(entry) != nil {
		return
	}
	records, err := collect(entry)
	first, firstErr := FirstOffset(entry)
	h := must(ParseHeader(entry))
	if err != nil || firstErr != nil || h.LogAppendTime && h.MaxTimestamp <= 0 ||
		slices.ContainsFunc(records, func(r Record) bool { return r.Offset < first || r.Offset > h.LastOffset }) {
		return // No broker stores these.
	}
	var keep []bool
	var want []Record
	for i, r := range records {
		if keep = append(keep, i%3 != 1); keep[i] {
			want = append(want, r)
		}
	}
	wantRecords(t, must(collect(must(new(Filter).Apply(entry, keep, now)))), want)
}

// FuzzCodecs checks that a stream which is accepted means the same to the libraries that clients use, and that limits are exact.
func FuzzCodecs(f *testing.F) {
	text := bytes.Repeat([]byte("some text, "), 20)
	for _, codec := range allCodecs[1:] {
		f.Add(uint8(codec-1), compress(nil, codec, text))
		f.Add(uint8(codec-1), slices.Repeat(referenceCompress(codec, text), 2))
	}
	f.Add(uint8(Snappy-1), snappy.Encode(nil, text))
	f.Add(uint8(LZ4-1), lz4Frame(text, lz4.BlockChecksumOption(true), lz4.SizeOption(uint64(len(text)))))
	f.Add(uint8(Zstd-1), zstdZeros([]byte{0, 7 << 3}, 9))
	f.Fuzz(func(t *testing.T, codecNumber uint8, stream []byte) {
		const limit = 2 << 20
		codec := Codec(codecNumber%uint8(Zstd) + 1)
		content, err := decompressedWithin(limit, codec, batchMagic, stream)
		if len(content) > limit+1 || err != nil && len(sentinelsOf(err)) != 1 {
			t.Fatalf("got %d bytes and %v", len(content), err)
		}
		if err != nil || len(content) == 0 {
			return
		}
		if !bytes.Equal(content, asClientsRead(t, codec, stream)) {
			t.Fatalf("%v reads differently to a client", codec)
		}
		if again, err := decompressedWithin(len(content), codec, batchMagic, stream); err != nil || !bytes.Equal(again, content) {
			t.Fatalf("%d bytes of %v do not fit a limit of that size: %v", len(content), codec, err)
		}
		if _, err := decompressedWithin(len(content)-1, codec, batchMagic, stream); !errors.Is(err, ErrTooLarge) {
			t.Fatalf("%d bytes of %v over the limit gave %v", len(content), codec, err)
		}
	})
}
