package wire

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
)

// eachEncoding runs test for every format and codec that a producer can send.
func eachEncoding(t *testing.T, b probe.Broker, test func(t *testing.T, c *probe.Conn, magic int8, codec probe.Codec)) {
	t.Helper()
	for magic := range int8(3) {
		for _, codec := range probe.Codecs(magic) {
			t.Run(fmt.Sprintf("v%d/%s", magic, codec), func(t *testing.T) { test(t, b.Dial(t), magic, codec) })
		}
	}
}

// produceEncoded appends records as a producer of that format does.
func produceEncoded(t *testing.T, c *probe.Conn, topic string, magic int8, codec probe.Codec, records []probe.Record) kmsg.ProduceResponseTopicPartition {
	t.Helper()
	answer := c.TryProduce(produceVersionFor[magic], topic, probe.Encode(magic, codec, records))
	probe.Code(t, "Produce", answer.ErrorCode, nil)
	return answer
}

func expectStoredAs(t *testing.T, stored []probe.Batch, codec probe.Codec, want []probe.Record) {
	t.Helper()
	for _, batch := range stored {
		probe.Equal(t, "stored format", batch.Magic, 2)
		probe.Equal(t, "stored codec", batch.Codec, codec)
	}
	probe.SameRecords(t, probe.Records(stored), want)
}

func TestEveryFormatIsStoredAsV2AndFetchedInTheFormatOfTheFetchVersion(t *testing.T) {
	b := start(t, nil)
	eachEncoding(t, b, func(t *testing.T, c *probe.Conn, magic int8, codec probe.Codec) {
		topic, records := c.CreateTopic(1, nil), variedRecords()
		// Only a second batch tells relative offsets from absolute ones.
		produceEncoded(t, c, topic, magic, codec, records)
		produceEncoded(t, c, topic, magic, codec, records)
		want := probe.InFormat(magic, probe.Numbered(0, slices.Concat(records, records)))
		expectStoredAs(t, b.Stored(t, topic), codec, want)

		oldest := int16(0)
		if codec == probe.Zstd {
			oldest = 10
		}
		for version := oldest; version <= probe.FetchVersion; version++ {
			batches := c.Consume(version, topic, 0)
			for _, batch := range batches {
				probe.Equal(t, fmt.Sprint("format at Fetch v", version), batch.Magic, fetchFormat(version))
			}
			probe.SameRecords(t, probe.Records(batches), probe.InFormat(fetchFormat(version), want))
		}
	})
}

func TestACompressedBatchIsStoredByteForByte(t *testing.T) {
	b := start(t, nil)
	c := b.Dial(t)
	for _, codec := range probe.Codecs(2) {
		topic, batch := c.CreateTopic(1, nil), probe.NewBatch(codec, variedRecords())
		produceAll(t, c, topic, probe.Seal(batch))
		probe.Equal(t, codec.String(), probe.Only(t, b.Stored(t, topic)).Header.Records, batch.Records)
	}
}

func TestATopicsCompressionTypeOverridesTheProducers(t *testing.T) {
	b := start(t, nil)
	for _, target := range probe.Codecs(2) {
		t.Run(target.String(), func(t *testing.T) {
			c := b.Dial(t)
			topic := c.CreateTopic(1, probe.Settings{"compression.type": target.String()})
			var want []probe.Record
			for magic := range int8(3) {
				for _, codec := range probe.Codecs(magic) {
					records := variedRecords()
					produceEncoded(t, c, topic, magic, codec, records)
					want = append(want, probe.InFormat(magic, records)...)
				}
			}
			expectStoredAs(t, b.Stored(t, topic), target, probe.Numbered(0, want))
		})
	}
}

func TestZstdBelowProduce7IsUnsupported(t *testing.T) {
	eachVersion(t, start(t, nil), 3, probe.ProduceVersion, func(t *testing.T, c *probe.Conn, version int16) {
		topic := c.CreateTopic(1, nil)
		answer := c.TryProduce(version, topic, probe.Encode(2, probe.Zstd, probe.Values("a")))
		if version >= 7 {
			probe.Code(t, "Produce", answer.ErrorCode, nil)
			return
		}
		probe.Code(t, "Produce", answer.ErrorCode, kerr.UnsupportedCompressionType)
		probe.Equal(t, "log end", c.Offset(topic, probe.Latest), 0)
	})
}

func TestAZstdTopicBelowFetch10IsUnsupported(t *testing.T) {
	b := start(t, nil)
	topic := b.Dial(t).CreateTopic(1, probe.Settings{"compression.type": "zstd"})
	b.Dial(t).Produce(topic, probe.Values("a"))
	eachVersion(t, b, 0, probe.FetchVersion, func(t *testing.T, c *probe.Conn, version int16) {
		answer := c.Fetch(version, probe.FetchRequest(topic, 0))
		if version >= 10 {
			probe.Equal(t, "values", values(t, answer.RecordBatches), []string{"a"})
			return
		}
		probe.Code(t, "Fetch", answer.ErrorCode, kerr.UnsupportedCompressionType)
		probe.Equal(t, "records", answer.RecordBatches, []byte{})
	})
}

func TestAProducersZstdIsNotConvertedToAnOldFormat(t *testing.T) {
	b := start(t, nil)
	topic := b.Dial(t).CreateTopic(1, nil)
	produceEncoded(t, b.Dial(t), topic, 2, probe.Zstd, probe.Values("a"))
	eachVersion(t, b, 0, 3, func(t *testing.T, c *probe.Conn, version int16) {
		probe.Code(t, "Fetch", c.Fetch(version, probe.FetchRequest(topic, 0)).ErrorCode, kerr.UnsupportedCompressionType)
	})
}

func TestDownConversionCanBeTurnedOff(t *testing.T) {
	b := start(t, nil)
	topic := b.Dial(t).CreateTopic(1, probe.Settings{"message.downconversion.enable": "false"})
	b.Dial(t).Produce(topic, probe.Values("a"))
	eachVersion(t, b, 0, 4, func(t *testing.T, c *probe.Conn, version int16) {
		want := kerr.UnsupportedVersion
		if fetchFormat(version) == 2 {
			want = nil
		}
		probe.Code(t, "Fetch", c.Fetch(version, probe.FetchRequest(topic, 0)).ErrorCode, want)
	})
}

// Decode checks the checksum of whatever it reads.
func TestTheBrokerComputesABatchsMaxTimestampAndCorrectsItsChecksum(t *testing.T) {
	c := start(t, nil).Dial(t)
	for _, codec := range probe.Codecs(2) {
		topic, records := c.CreateTopic(1, nil), variedRecords()
		batch := probe.NewBatch(codec, records)
		newest := batch.MaxTimestamp
		for _, claim := range []int64{probe.NoTimestamp, 0, newest + 1_000_000} {
			batch.MaxTimestamp = claim
			offset := c.Offset(topic, probe.Latest)
			produceAll(t, c, topic, probe.Seal(batch))
			got := probe.Only(t, c.Consume(probe.FetchVersion, topic, offset))
			probe.Equal(t, fmt.Sprintf("max timestamp of a %s batch that claimed %d", codec, claim), got.Header.MaxTimestamp, newest)
			probe.SameRecords(t, got.Records, probe.Numbered(offset, records))
		}
		probe.Equal(t, "offset of the newest record", c.Offset(topic, newest), 1)
	}
}

func TestCreateTimeIsTheDefaultAndReportsNoAppendTime(t *testing.T) {
	eachEncoding(t, start(t, nil), func(t *testing.T, c *probe.Conn, magic int8, codec probe.Codec) {
		topic := c.CreateTopic(1, nil)
		probe.Equal(t, "append time", produceEncoded(t, c, topic, magic, codec, variedRecords()).LogAppendTime, -1)
		for _, batch := range c.Consume(probe.FetchVersion, topic, 0) {
			probe.Equal(t, "marked as LogAppendTime", batch.LogAppendTime, false)
		}
	})
}

func TestLogAppendTimeReplacesTheProducersTimestamps(t *testing.T) {
	eachEncoding(t, start(t, nil), func(t *testing.T, c *probe.Conn, magic int8, codec probe.Codec) {
		topic, records := c.CreateTopic(1, probe.Settings{"message.timestamp.type": "LogAppendTime"}), variedRecords()
		before := time.Now().UnixMilli()
		answer := produceEncoded(t, c, topic, magic, codec, records)
		after := time.Now().UnixMilli()

		found := c.ListOffsets(probe.ListOffsetsVersion, probe.ListOffsetsRequest(topic, before))
		if found.Offset != 0 || found.Timestamp < before || found.Timestamp > after {
			t.Fatalf("found offset %d at time %d, want offset 0 between %d and %d", found.Offset, found.Timestamp, before, after)
		}
		if magic >= 1 {
			probe.Equal(t, "append time in the answer", answer.LogAppendTime, found.Timestamp)
		}
		want := probe.InFormat(magic, records)
		for i := range want {
			want[i].Timestamp = found.Timestamp
		}
		for format, version := range fetchVersionFor {
			if codec == probe.Zstd && format < 2 {
				continue
			}
			batches := c.Consume(version, topic, 0)
			for _, batch := range batches {
				probe.Equal(t, fmt.Sprint("marked as LogAppendTime in format v", format), batch.LogAppendTime, format >= 1)
			}
			probe.SameRecords(t, probe.Records(batches), probe.InFormat(int8(format), want))
		}
	})
}

func TestATimestampTooFarFromTheBrokersClockIsRefused(t *testing.T) {
	c := start(t, nil).Dial(t)
	const hour = 3_600_000
	for setting, refused := range map[string][]int64{
		"message.timestamp.before.max.ms":     {-2 * hour},
		"message.timestamp.after.max.ms":      {2 * hour},
		"message.timestamp.difference.max.ms": {-2 * hour, 2 * hour},
	} {
		topic := c.CreateTopic(1, probe.Settings{setting: fmt.Sprint(hour)})
		for _, skew := range []int64{-2 * hour, -hour / 2, hour / 2, 2 * hour} {
			records := probe.Values("on time", "skewed")
			records[1].Timestamp += skew
			var want *kerr.Error
			if slices.Contains(refused, skew) {
				want = kerr.InvalidTimestamp
			}
			answer := c.TryProduce(probe.ProduceVersion, topic, probe.Encode(2, probe.Uncompressed, records))
			probe.Code(t, fmt.Sprintf("%d ms off under %s", skew, setting), answer.ErrorCode, want)
		}
	}
}
