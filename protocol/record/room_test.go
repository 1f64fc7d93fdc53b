package record

import (
	"bytes"
	"errors"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sys/unix"

	"gregor/conf"
)

// allocated returns how much of the heap f asks for.
func allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func zeros(codec Codec, size int) []byte {
	return Build(Header{Codec: codec, ProducerID: -1}, Record{Value: make([]byte, size)})
}

// takeAll occupies every room of a floor until the result is called.
func takeAll(f *floor) (release func()) {
	for range cap(f.taken) {
		f.taken <- struct{}{}
	}
	return func() {
		for range cap(f.taken) {
			<-f.taken
		}
	}
}

func TestOrdinaryBatchesPassLargeOnesThatWaitForRoom(t *testing.T) {
	release := takeAll(&floors[1])
	var large sync.WaitGroup
	done := make(chan Codec, 100)
	for _, codec := range allCodecs[1:] {
		batch := zeros(codec, 2<<20)
		for range min(cap(floors[0].taken), 8) + 1 {
			large.Go(func() {
				if _, err := Admit(bytes.Clone(batch), lenient(9)); err != nil {
					t.Errorf("%v: %v", codec, err)
				}
				done <- codec
			})
		}
	}
	// Once they all wait, none holds a room.
	for stacks, want := make([]byte, 1<<20), 4*(min(cap(floors[0].taken), 8)+1); len(done) == 0; time.Sleep(time.Millisecond) {
		if bytes.Count(stacks[:runtime.Stack(stacks, true)], []byte("[chan send]")) >= want && len(floors[0].taken) == 0 {
			break
		}
	}
	for _, codec := range allCodecs {
		must(Admit(zeros(codec, 100_000), lenient(9)))
	}
	if len(done) > 0 {
		t.Errorf("%v was decompressed without room", <-done)
	}
	release()
	large.Wait()
}

func TestBombsTakeNothingFromTheHeap(t *testing.T) {
	const size = conf.DefaultDecompressedBatchBytes + 1
	bombs := map[string][]byte{"zstd without a size": encodeBatch(kmsg.RecordBatch{
		Magic: 2, Attributes: int16(Zstd), NumRecords: 1, ProducerID: -1, Records: zstdZeros([]byte{0, 17 << 3}, 100_000),
	}, None)}
	member := compress(nil, Gzip, make([]byte, 1<<20))
	bombs["gzip in magic 1"] = encodeMessage(1, int8(Gzip), Record{Value: bytes.Repeat(member, 200)})
	for _, codec := range []Codec{Snappy, LZ4, Zstd} {
		bombs[codec.String()] = zeros(codec, size)
	}
	for name, bomb := range bombs {
		rules := lenient(9)
		if rules.MaxBatchBytes = 2 << 20; bomb[magicAt] < 2 {
			rules.ProduceVersion = 2
		}
		var err error
		if used := allocated(func() { _, err = Admit(bomb, rules) }); used > size/2 || !errors.Is(err, ErrTooLarge) {
			t.Errorf("%s: %d bytes allocated, %v", name, used, err)
		}
	}
}

func TestTopicTakesCompressedWhatItWouldTakePlain(t *testing.T) {
	rules := lenient(9)
	rules.MaxDecompressedBytes = 1000
	for size, want := range map[int]error{rules.MaxBatchBytes - 100: nil, rules.MaxBatchBytes: ErrTooLarge} {
		if _, err := Admit(zeros(LZ4, size), rules); !errors.Is(err, want) {
			t.Errorf("%d bytes: %v", size, err)
		}
	}
}

func TestWrappersThatAreStoredUncompressedDoNotAddUp(t *testing.T) {
	rules := lenient(2)
	rules.Recompress = true
	wrapper := wrap(1, Gzip, encodeMessage(1, 0, Record{Value: make([]byte, 400_000)}))
	for count, want := range map[int]error{2: nil, 3: ErrTooLarge} {
		if _, err := Admit(bytes.Repeat(wrapper, count), rules); !errors.Is(err, want) {
			t.Errorf("%d wrappers: %v", count, err)
		}
	}
}

func TestSwarmOfHeadersCostsTheBrokerNoMoreThanItsSize(t *testing.T) {
	const count = 400_000
	batch := Build(Header{}, Record{Key: []byte("k"), encoded: encodedHeaders{count, make([]byte, 2*count)}})
	used := allocated(func() {
		for _, err := range Skim(batch) {
			must(0, err)
		}
		must(DownConvert(nil, batch, 1, 0))
		if filtered := must(new(Filter).Apply(batch, []bool{true}, 0)); !bytes.Equal(filtered, batch) {
			t.Error("compaction changed the headers")
		}
	})
	if used > uint64(8*len(batch)) {
		t.Errorf("%d bytes were allocated for a batch of %d", used, len(batch))
	}
}

func TestConversionOfAHugeBatchComesInParts(t *testing.T) {
	records := slices.Repeat([]Record{{Value: noise(1 << 20)}}, 10)
	batch := Build(Header{}, records...)
	first := must(collect(must(DownConvert(nil, batch, 1, 0))))
	rest := must(collect(must(DownConvert(nil, batch, 1, int64(len(first))))))
	if len(first) != conf.MaxConvertedFetchBytes>>20 || len(first)+len(rest) != len(records) || rest[0].Offset != int64(len(first)) {
		t.Errorf("%d records came first, and then %d", len(first), len(rest))
	}
}

func TestMemoryOfALargeRoomIsGivenBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var spaces mappedSpaces
		first := spaces.get(1 << 20)
		if spaces.put(first); spaces.get(1<<20) != first {
			t.Error("the mapping was not used again")
		}
		spaces.put(first)
		time.Sleep(mappingLife)
		if synctest.Wait(); unix.Munmap(first.whole) == nil {
			t.Error("it is still mapped")
		}
	})
}
