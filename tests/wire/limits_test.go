package wire

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"gregor/tests/internal/probe"
)

func TestABatchMayBeAsLargeAsItsLimitAndNoLarger(t *testing.T) {
	for name, test := range map[string]struct {
		broker, topic probe.Settings
		limit         int
		refusal       *kerr.Error
	}{
		"by default":              {limit: 1048588, refusal: kerr.MessageTooLarge},
		"message.max.bytes":       {broker: probe.Settings{"message.max.bytes": "2000"}, limit: 2000, refusal: kerr.MessageTooLarge},
		"lower max.message.bytes": {topic: probe.Settings{"max.message.bytes": "2000"}, limit: 2000, refusal: kerr.MessageTooLarge},
		"upper max.message.bytes": {topic: probe.Settings{"max.message.bytes": "5000000"}, limit: 5000000, refusal: kerr.MessageTooLarge},
		"segment.bytes":           {topic: probe.Settings{"segment.bytes": "2000"}, limit: 2000, refusal: kerr.RecordListTooLarge},
	} {
		t.Run(name, func(t *testing.T) {
			c := start(t, test.broker).Dial(t)
			topic := c.CreateTopic(1, test.topic)
			probe.Code(t, "one byte over", c.TryProduce(probe.ProduceVersion, topic, batchOfSize(t, test.limit+1)).ErrorCode, test.refusal)
			produceAll(t, c, topic, batchOfSize(t, test.limit))
			probe.Equal(t, "bytes fetched", len(c.Fetch(probe.FetchVersion, probe.FetchRequest(topic, 0)).RecordBatches), test.limit)
		})
	}
}

func TestTheSizeLimitAppliesToABatchAsItIsStored(t *testing.T) {
	c := start(t, nil).Dial(t)
	records := probe.Values(strings.Repeat("x", 100_000))
	batch := probe.Encode(2, probe.Gzip, records)

	compressed := c.CreateTopic(1, probe.Settings{"max.message.bytes": "2000"})
	produceAll(t, c, compressed, batch)
	probe.SameRecords(t, probe.Records(c.Consume(probe.FetchVersion, compressed, 0)), records)

	expanded := c.CreateTopic(1, probe.Settings{"max.message.bytes": "2000", "compression.type": "uncompressed"})
	probe.Code(t, "Produce", c.TryProduce(probe.ProduceVersion, expanded, batch).ErrorCode, kerr.MessageTooLarge)
	probe.Equal(t, "log end", c.Offset(expanded, probe.Latest), 0)
}

func TestARequestBeyondSocketRequestMaxBytesClosesTheConnection(t *testing.T) {
	const limit = 10_000
	b := start(t, probe.Settings{"socket.request.max.bytes": "10000"})
	c := b.Dial(t)
	topic := c.CreateTopic(1, nil)
	overhead := len(c.Prepare(7, probe.ProduceRequest(1, topic, []byte{})).Frame) - keyAt
	probe.Code(t, "at the limit", c.TryProduce(7, topic, batchOfSize(t, limit-overhead)).ErrorCode, nil)
	c.Send(7, probe.ProduceRequest(1, topic, batchOfSize(t, limit-overhead+1)))
	c.ExpectHangUp()
	probe.Equal(t, "log end", b.Dial(t).Offset(topic, probe.Latest), 1)
}

func TestFetchMaxBytesCapsWhatAConsumerAsksFor(t *testing.T) {
	c := start(t, probe.Settings{"fetch.max.bytes": "2500"}).Dial(t)
	topic := c.CreateTopic(1, nil)
	for range 4 {
		produceAll(t, c, topic, batchOfSize(t, 1000))
	}
	probe.Equal(t, "whole batches", len(values(t, c.Fetch(probe.FetchVersion, probe.FetchRequest(topic, 0)).RecordBatches)), 2)
}
