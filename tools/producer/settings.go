package producer

import (
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/tools/cli"
	"gregor/tools/client"
)

// maxBatchBytes keeps a batch within the request size that brokers accept by default.
const maxBatchBytes = 96 << 20

// settings are what the producer properties come to.
type settings struct {
	options  []kgo.Opt
	maxBlock time.Duration // for the topic to be ready
	limit    sizeLimit
}

// sizeLimit is the tightest bound on a batch, and so on a line.
type sizeLimit struct {
	bytes int64
	name  string
}

func (l *sizeLimit) lower(bytes int64, name string) {
	if bytes < l.bytes {
		*l = sizeLimit{bytes, name}
	}
}

func readSettings(properties *cli.Properties) settings {
	properties.Refuse("transactional.id", "this tool does not use transactions; remove it")
	properties.Refuse("partitioner.class", "Java classes cannot be loaded; remove it")

	memory := properties.Int("buffer.memory", 32<<20, 1<<10, math.MaxInt)
	// Order is kept either way: without idempotence one request is in flight at a time.
	options, idempotent := client.DeliveryOptions(properties)
	if idempotent {
		options = append(options, kgo.AllowIdempotentProduceCancellation()) // or a record whose reply was lost would be awaited for ever
	}
	linger := properties.Millis("linger.ms", 5*time.Millisecond, 0, time.Minute)
	delivery := properties.Millis("delivery.timeout.ms", client.DefaultTimeout, time.Second, client.Forever)
	// The client awaits an answer for the broker's time and its own together, whatever the delivery timeout.
	answer := min(client.RequestTimeout(properties), delivery/2)
	s := settings{
		maxBlock: properties.Millis("max.block.ms", client.DefaultTimeout, time.Second, client.Forever),
		limit:    sizeLimit{maxBatchBytes, "the size of a request"},
		options: append(options,
			kgo.RecordPartitioner(partitioner{}),
			kgo.ProducerLinger(linger),
			kgo.MaxBufferedBytes(int(memory)),
			kgo.ProduceRequestTimeout(answer),
			kgo.RequestTimeoutOverhead(answer),
			kgo.RecordDeliveryTimeout(linger+delivery),
			kgo.RecordRetries(int(properties.Int("retries", math.MaxInt32, 0, math.MaxInt32))),
			kgo.UnknownTopicRetries(-1), // a broker that has just restarted knows no topics
		),
	}
	s.limit.lower(memory, "buffer.memory")
	s.limit.lower(properties.Int("max.request.size", math.MaxInt32, 1<<10, math.MaxInt32), "max.request.size")
	return s
}
