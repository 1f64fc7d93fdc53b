package wire

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
)

func flipLastBit(data []byte) []byte {
	data[len(data)-1] ^= 1
	return data
}

// addToLength alters the length of the first batch, which its checksum does not cover.
func addToLength(data []byte, change int32) []byte {
	binary.BigEndian.PutUint32(data[probe.LengthAt:], binary.BigEndian.Uint32(data[probe.LengthAt:])+uint32(change))
	return data
}

// framingLies are open to every format. Each returns a single batch or message.
func framingLies(sound []byte) map[string][]byte {
	return map[string][]byte{
		"checksum":           flipLastBit(slices.Clone(sound)),
		"length too long":    addToLength(slices.Clone(sound), 1),
		"length too short":   addToLength(slices.Clone(sound), -1),
		"length of zero":     addToLength(slices.Clone(sound), int32(probe.LengthEnd-len(sound))),
		"length is negative": addToLength(slices.Clone(sound), math.MinInt32),
		"header cut short":   sound[:20],
	}
}

// batchLies are told under a true checksum and length.
func batchLies(codec probe.Codec) map[string][]byte {
	edited := func(edit func(*kmsg.RecordBatch)) []byte {
		batch := probe.NewBatch(codec, probe.Values("a", "b", "c"))
		edit(batch)
		return probe.Seal(batch)
	}
	counted := func(count int32) []byte {
		return edited(func(b *kmsg.RecordBatch) { b.NumRecords, b.LastOffsetDelta = count, count-1 })
	}
	numbered := func(deltas ...int64) []byte {
		records := probe.Values("a", "b", "c")
		for i, delta := range deltas {
			records[i].Offset = delta
		}
		return probe.Encode(2, codec, records)
	}
	return map[string][]byte{
		"count too high":           counted(4),
		"count too low":            counted(2),
		"count of zero":            counted(0),
		"count is negative":        counted(-1),
		"count is huge":            counted(math.MaxInt32),
		"last offset too high":     edited(func(b *kmsg.RecordBatch) { b.LastOffsetDelta = 1000 }),
		"last offset too low":      edited(func(b *kmsg.RecordBatch) { b.LastOffsetDelta = 1 }),
		"last offset is negative":  edited(func(b *kmsg.RecordBatch) { b.LastOffsetDelta = -1 }),
		"offsets repeat":           numbered(0, 0, 2),
		"offsets are out of order": numbered(1, 0, 2),
		"offsets leave the batch":  numbered(0, 1, 7),
		"records cut short":        edited(func(b *kmsg.RecordBatch) { b.Records = b.Records[:len(b.Records)/2] }),
		"records missing":          edited(func(b *kmsg.RecordBatch) { b.Records = nil }),
		"another codec":            edited(func(b *kmsg.RecordBatch) { b.Attributes = int16(codec+1) % 5 }),
		"unknown codec":            edited(func(b *kmsg.RecordBatch) { b.Attributes = 7 }),
		"unknown format":           edited(func(b *kmsg.RecordBatch) { b.Magic = 3 }),
		"control batch":            edited(func(b *kmsg.RecordBatch) { b.Attributes |= 1 << 5 }),
	}
}

// expectRefused sends each lie to partition 1, between sound batches for 0 and 2.
// Kafka calls some lies corrupt and others invalid, and clients take either.
func expectRefused(t *testing.T, b probe.Broker, magic int8, lies map[string][]byte) {
	topic := b.Dial(t).CreateTopic(3, nil)
	sound := probe.Encode(magic, probe.Uncompressed, probe.Values("sound"))
	ends := func(t *testing.T, c *probe.Conn) [3]int64 {
		answers := listOffsets(t, c, probe.ListOffsetsVersion, probe.ListOffsetsRequest(topic, probe.Latest, probe.Latest, probe.Latest))
		return [3]int64{answers[0].Offset, answers[1].Offset, answers[2].Offset}
	}
	for name, lie := range lies {
		t.Run(name, func(t *testing.T) {
			c := b.Dial(t)
			before := ends(t, c)
			answers := produce(t, c, produceVersionFor[magic], probe.ProduceRequest(1, topic, sound, lie, sound))
			probe.Code(t, "the batch before", answers[0].ErrorCode, nil)
			probe.Code(t, "the batch after", answers[2].ErrorCode, nil)
			probe.Equal(t, "log ends", ends(t, c), [3]int64{before[0] + 1, before[1], before[2] + 1})
			probe.Equal(t, "offset of the lie", answers[1].BaseOffset, -1)
			if name == "checksum" || answers[1].ErrorCode != kerr.InvalidRecord.Code {
				probe.Code(t, "the lie", answers[1].ErrorCode, kerr.CorruptMessage)
			}
		})
	}
	c := b.Dial(t)
	produceAll(t, c, topic, batchOf("after"), batchOf("after"))
	answer := fetch(t, c, probe.FetchVersion, probe.FetchRequest(topic, 0, 0))[1]
	probe.Equal(t, "values where the lies were sent", values(t, answer.RecordBatches), []string{"after"})
}

func TestABatchThatLiesIsRefusedAndStoresNothingWhileItsNeighboursAreStored(t *testing.T) {
	b := start(t, nil)
	for _, codec := range probe.Codecs(2) {
		t.Run(codec.String(), func(t *testing.T) {
			expectRefused(t, b, 2, framingLies(probe.Encode(2, codec, probe.Values("a", "b", "c"))))
			expectRefused(t, b, 2, batchLies(codec))
		})
	}
}

func TestAnOldMessageThatLiesIsRefusedAndStoresNothingWhileItsNeighboursAreStored(t *testing.T) {
	b := start(t, nil)
	for magic := range int8(2) {
		for _, codec := range probe.Codecs(magic) {
			t.Run(fmt.Sprintf("v%d/%s", magic, codec), func(t *testing.T) {
				sound := probe.Encode(magic, codec, probe.Values("a"))
				lies := framingLies(sound)
				lies["checksum of the second message"] = slices.Concat(sound, lies["checksum"])
				expectRefused(t, b, magic, lies)
			})
		}
	}
}

func TestFromProduce3APartitionTakesExactlyOneBatchOfFormatV2(t *testing.T) {
	expectRefused(t, start(t, nil), 2, map[string][]byte{
		"no batch":    {},
		"two batches": slices.Concat(batchOf("a"), batchOf("b")),
		"format v0":   probe.Encode(0, probe.Uncompressed, probe.Values("a")),
		"format v1":   probe.Encode(1, probe.Uncompressed, probe.Values("a")),
	})
}
