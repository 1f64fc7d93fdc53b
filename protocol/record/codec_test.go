package record

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"go.uber.org/goleak"

	"gregor/conf"
)

func decompressed(codec Codec, magic int8, src []byte) ([]byte, error) {
	return decompressedWithin(conf.MaxDecompressedBatchBytes, codec, magic, src)
}

func decompressedWithin(limit int, codec Codec, magic int8, src []byte) ([]byte, error) {
	scratch := room{limit: limit}
	defer scratch.leave()
	content, err := scratch.decompress(codec, magic, src)
	return bytes.Clone(content), err
}

// prose is several blocks of any codec, and compresses.
func prose() []byte { return bytes.Repeat(append(noise(500), make([]byte, 500)...), 300) }

// zstdZeros returns a frame with the given header fields whose blocks each expand to 128 KiB of zeros.
func zstdZeros(header []byte, blocks int) []byte {
	return slices.Concat([]byte("\x28\xb5\x2f\xfd"), header, bytes.Repeat([]byte{2, 0, 0x10, 0}, blocks-1), []byte{3, 0, 0x10, 0})
}

func TestCodecNames(t *testing.T) {
	for i, name := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		if got, ok := ParseCodec(name); !ok || got != Codec(i) || got.String() != name {
			t.Errorf("%s: got %v, %v", name, got, ok)
		}
	}
	for name, want := range map[string]bool{"uncompressed": true, "producer": false, "": false} {
		if got, ok := ParseCodec(name); got != None || ok != want {
			t.Errorf("%q: got %v, %v", name, got, ok)
		}
	}
}

func TestEveryClientsFormOfACodecIsRead(t *testing.T) {
	want := prose()
	half := len(want) / 2
	var streamed bytes.Buffer
	w := must(zstd.NewWriter(&streamed, zstd.WithEncoderConcurrency(1)))
	must(w.Write(want))
	must(0, w.Close())
	skippable := []byte("\x50\x2a\x4d\x18\x01\x00\x00\x00x")
	for codec, forms := range map[Codec][][]byte{
		Gzip:   {slices.Concat(referenceCompress(Gzip, want[:half]), referenceCompress(Gzip, want[half:]))},
		Snappy: {snappy.Encode(nil, want), xerial.Encode(nil, want)},
		LZ4: {
			lz4Frame(want, lz4.BlockSizeOption(lz4.Block4Mb)),
			lz4Frame(want, lz4.BlockChecksumOption(true), lz4.SizeOption(uint64(len(want)))),
		},
		Zstd: {
			streamed.Bytes(),
			referenceCompress(Zstd, want),
			slices.Concat(referenceCompress(Zstd, want[:half]), skippable, referenceCompress(Zstd, want[half:])),
		},
	} {
		for i, form := range forms {
			for _, magic := range []int8{0, 2} {
				if got, err := decompressed(codec, magic, form); !bytes.Equal(got, want) || err != nil {
					t.Errorf("%v form %d in magic %d: %d bytes, %v", codec, i, magic, len(got), err)
				}
			}
		}
	}
}

func TestOnlyMagic0IgnoresTheLZ4HeaderChecksum(t *testing.T) {
	frame := compress(nil, LZ4, []byte("text"))
	frame[lz4ChecksumAt(frame)]++
	before := bytes.Clone(frame)
	if got := must(decompressed(LZ4, 0, frame)); string(got) != "text" || !bytes.Equal(frame, before) {
		t.Errorf("got %q from %x", got, frame)
	}
	if _, err := decompressed(LZ4, 1, frame); !errors.Is(err, ErrInvalid) {
		t.Errorf("magic 1: %v", err)
	}
}

func TestStreamsThatConsumersCouldNotReadAreRefused(t *testing.T) {
	frame := lz4Frame([]byte("text"))
	linked := bytes.Clone(frame)
	linked[4] &^= 0x20
	linked[6] = lz4HeaderChecksum(linked[4:6])
	for name, c := range map[string]struct {
		codec Codec
		src   []byte
	}{
		"S2 extensions":     {Snappy, s2.Encode(nil, prose())},
		"cut xerial header": {Snappy, []byte("\x82SNAPPY\x00\x00")},
		"linked LZ4 blocks": {LZ4, linked},
		"two LZ4 frames":    {LZ4, slices.Concat(frame, frame)},
		"legacy LZ4 frame":  {LZ4, lz4Frame([]byte("text"), lz4.LegacyOption(true))},
		"empty gzip":        {Gzip, nil},
	} {
		if _, err := decompressed(c.codec, 2, c.src); !errors.Is(err, ErrInvalid) || errors.Is(err, io.EOF) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestCutOrPaddedStreamIsRefused(t *testing.T) {
	text := bytes.Repeat([]byte("some text"), 9)
	for _, codec := range allCodecs[1:] {
		stream := compress(nil, codec, text)
		for size := range len(stream) + 12 {
			got, err := decompressed(codec, 2, slices.Concat(stream, bytes.Repeat([]byte{0x1f}, 12))[:size])
			if accepted := err == nil && len(got) > 0; accepted != (size == len(stream)) {
				t.Errorf("%v, %d of %d bytes: %v", codec, size, len(stream), err)
			}
		}
	}
}

func TestClaimedSizesGetNoMemory(t *testing.T) {
	const claim = 200 << 20
	for name, c := range map[string]struct {
		codec Codec
		src   []byte
		want  error
	}{
		"snappy":      {Snappy, append(binary.AppendUvarint(nil, claim), 0, 'x'), ErrInvalid},
		"zstd size":   {Zstd, zstdZeros(le.AppendUint32([]byte{0xa0}, claim), 1), ErrInvalid},
		"zstd window": {Zstd, zstdZeros([]byte{0, 17 << 3}, 1), nil},
		"padded zstd size": {Zstd, slices.Concat(
			[]byte("\x28\xb5\x2f\xfd\xa0"), le.AppendUint32(nil, claim), make([]byte, 3*10000), []byte{1, 0, 0},
		), ErrInvalid},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := decompressed(c.codec, 2, c.src)
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; used > 4<<20 || !errors.Is(err, c.want) {
			t.Errorf("%s: %d bytes allocated, %v", name, used, err)
		}
	}
}

func TestDecompressionStopsAtTheLimit(t *testing.T) {
	content := slices.Repeat(prose(), 4) // more than the smallest room holds
	var streamed bytes.Buffer
	w := must(zstd.NewWriter(&streamed, zstd.WithEncoderConcurrency(1)))
	must(w.Write(content))
	must(0, w.Close())
	halves := func(codec Codec) []byte {
		return slices.Concat(compress(nil, codec, content[:len(content)/2]), compress(nil, codec, content[len(content)/2:]))
	}
	for codec, forms := range map[Codec][][]byte{
		Gzip: {halves(Gzip)}, Snappy: {snappy.Encode(nil, content)}, LZ4: {lz4Frame(content)}, Zstd: {streamed.Bytes(), halves(Zstd)},
	} {
		for i, form := range append(forms, compress(nil, codec, content)) {
			if got, err := decompressedWithin(len(content), codec, 2, form); err != nil || !bytes.Equal(got, content) {
				t.Errorf("%v form %d at the limit: %d bytes, %v", codec, i, len(got), err)
			}
			for _, limit := range []int{len(content) - 1, floors[0].size, 1000} {
				if _, err := decompressedWithin(limit, codec, 2, form); !errors.Is(err, ErrTooLarge) {
					t.Errorf("%v form %d over a limit of %d: %v", codec, i, limit, err)
				}
			}
		}
	}
}

func TestManyWrappersShareOneLimit(t *testing.T) {
	set := encodeMessage(1, 0, sample()[0])
	wrapper := wrap(1, Gzip, set)
	c := upConverter{rules: lenient(2), window: lenient(2).timeWindow(), unwrapped: conf.DefaultDecompressedBatchBytes - len(set), maxStored: 1 << 20}
	var m message
	must(0, c.readMessage(&m, wrapper))
	for _, want := range []error{nil, ErrTooLarge} {
		if err := c.addMessage(&m); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestHugeBufferIsNotPooled(t *testing.T) {
	(&buffer{bytes: make([]byte, maxPooledBytes+1)}).release()
	for range 10 {
		if size := cap(getBuffer().bytes); size > maxPooledBytes {
			t.Fatalf("the pool held %d bytes", size)
		}
	}
}

func TestCodecsAreSharedSafelyAndLeaveNoGoroutines(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	var wg sync.WaitGroup
	for worker := range 4 {
		wg.Go(func() {
			want := []Record{{Value: prose()[worker:]}}
			for _, codec := range slices.Repeat(allCodecs, 3) {
				if got, err := collect(Build(Header{Codec: codec}, want...)); err != nil || !bytes.Equal(got[0].Value, want[0].Value) {
					t.Errorf("%v: wrong value, %v", codec, err)
				}
			}
		})
	}
	wg.Wait()
}
