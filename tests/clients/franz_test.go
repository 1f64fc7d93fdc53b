package clients_test

import (
	"context"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
)

var franzGo = client{name: "franz-go", format: 2, lastCodec: probe.Zstd, write: franzWrite, read: franzRead}

var franzCodecs = map[probe.Codec]kgo.CompressionCodec{
	probe.Uncompressed: kgo.NoCompression(),
	probe.Gzip:         kgo.GzipCompression(),
	probe.Snappy:       kgo.SnappyCompression(),
	probe.LZ4:          kgo.Lz4Compression(),
	probe.Zstd:         kgo.ZstdCompression(),
}

func franzClient(t *testing.T, addr string, option kgo.Opt) (context.Context, *kgo.Client) {
	c, err := kgo.NewClient(kgo.SeedBrokers(addr), option)
	probe.Must(t, err)
	t.Cleanup(c.Close)
	ctx, cancel := context.WithTimeout(t.Context(), probe.Patience)
	t.Cleanup(cancel)
	return ctx, c
}

func franzWrite(t *testing.T, addr, topic string, codec probe.Codec, records []probe.Record) {
	ctx, c := franzClient(t, addr, kgo.ProducerBatchCompression(franzCodecs[codec]))
	sent := make([]*kgo.Record, len(records))
	for i, r := range records {
		sent[i] = &kgo.Record{Topic: topic, Key: r.Key, Value: r.Value, Timestamp: time.UnixMilli(r.Timestamp)}
		for _, header := range r.Headers {
			sent[i].Headers = append(sent[i].Headers, kgo.RecordHeader(header))
		}
	}
	probe.Must(t, c.ProduceSync(ctx, sent...).FirstErr())
	for i, record := range sent {
		probe.Equal(t, "acknowledged offset", record.Offset, records[i].Offset)
	}
}

func franzRead(t *testing.T, addr, topic string, count int) []probe.Record {
	ctx, c := franzClient(t, addr, kgo.ConsumeTopics(topic))
	var records []probe.Record
	for len(records) < count {
		fetches := c.PollFetches(ctx)
		probe.Must(t, fetches.Err())
		for r := range fetches.RecordsAll() {
			record := probe.Record{Offset: r.Offset, Timestamp: r.Timestamp.UnixMilli(), Key: r.Key, Value: r.Value}
			for _, header := range r.Headers {
				record.Headers = append(record.Headers, kmsg.Header(header))
			}
			records = append(records, record)
		}
	}
	return records
}
