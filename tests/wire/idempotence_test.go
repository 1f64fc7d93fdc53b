package wire

import (
	"fmt"
	"math"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
)

// producer is an idempotent producer of batches of two records.
type producer struct {
	t     *testing.T
	c     *probe.Conn
	topic string
	id    int64
	epoch int16
}

func initProducerID(t *testing.T, c *probe.Conn, request *kmsg.InitProducerIDRequest) int64 {
	t.Helper()
	response := probe.Ask[*kmsg.InitProducerIDResponse](c, probe.InitProducerIDVersion, request)
	probe.Code(t, "InitProducerId", response.ErrorCode, nil)
	probe.Equal(t, "first epoch", response.ProducerEpoch, 0)
	if response.ProducerID < 0 {
		t.Fatalf("got producer id %d", response.ProducerID)
	}
	return response.ProducerID
}

func newProducer(t *testing.T, c *probe.Conn, topic string) *producer {
	t.Helper()
	return &producer{t: t, c: c, topic: topic, id: initProducerID(t, c, kmsg.NewPtrInitProducerIDRequest())}
}

func (p *producer) request(sequence int32) *kmsg.ProduceRequest {
	batch := probe.NewBatch(probe.Uncompressed, probe.Values("a", "b"))
	batch.ProducerID, batch.ProducerEpoch, batch.FirstSequence = p.id, p.epoch, sequence
	return probe.ProduceRequest(probe.AcksAll, p.topic, probe.Seal(batch))
}

func (p *producer) send(sequence int32) kmsg.ProduceResponseTopicPartition {
	p.t.Helper()
	return produce(p.t, p.c, probe.ProduceVersion, p.request(sequence))[0]
}

func (p *producer) expectOffset(sequence int32, want int64) {
	p.t.Helper()
	answer, what := p.send(sequence), fmt.Sprint("sequence ", sequence)
	probe.Code(p.t, what, answer.ErrorCode, nil)
	probe.Equal(p.t, "offset of "+what, answer.BaseOffset, want)
}

func (p *producer) expectError(sequence int32, want *kerr.Error) {
	p.t.Helper()
	probe.Code(p.t, fmt.Sprint("sequence ", sequence), p.send(sequence).ErrorCode, want)
}

func (p *producer) expectLogEnd(want int64) {
	p.t.Helper()
	probe.Equal(p.t, "log end", p.c.Offset(p.topic, probe.Latest), want)
}

func TestProducerIDsAreUniqueAcrossRestarts(t *testing.T) {
	b := start(t, nil)
	seen := map[int64]bool{}
	// Brokers reserve ids a thousand at a time.
	for round, count := range []int{3, 1100, 3} {
		if round > 0 {
			b.Restart()
		}
		c := b.Dial(t)
		for range count {
			id := initProducerID(t, c, kmsg.NewPtrInitProducerIDRequest())
			if seen[id] {
				t.Fatalf("producer id %d was given out twice", id)
			}
			seen[id] = true
		}
	}
}

func TestAProducerWithoutATransactionalIDThatStartsOverGetsANewID(t *testing.T) {
	c := start(t, nil).Dial(t)
	old := initProducerID(t, c, kmsg.NewPtrInitProducerIDRequest())
	if initProducerID(t, c, &kmsg.InitProducerIDRequest{ProducerID: old}) == old {
		t.Errorf("got id %d again, and its first epoch", old)
	}
}

func TestARetryOfAnyOfTheLastFiveBatchesGetsItsFirstOffset(t *testing.T) {
	c := start(t, nil).Dial(t)
	p := newProducer(t, c, c.CreateTopic(1, nil))
	c.Produce(p.topic, probe.Values("so that offsets differ from sequences"))
	for sequence := int32(0); sequence < 12; sequence += 2 {
		p.expectOffset(sequence, int64(sequence)+1)
	}
	for _, sequence := range []int32{10, 2, 6, 4, 8, 2} {
		p.expectOffset(sequence, int64(sequence)+1)
	}
	p.expectError(0, kerr.OutOfOrderSequenceNumber)
	p.expectLogEnd(13)
}

func TestARetryInFlightBehindItsOriginalIsStoredOnce(t *testing.T) {
	c := start(t, nil).Dial(t)
	p := newProducer(t, c, c.CreateTopic(1, nil))
	sequences := []int32{0, 0, 2, 4, 2, 4, 6}
	var stream []byte
	var calls []probe.Call
	for i, sequence := range sequences {
		calls = append(calls, c.Prepare(probe.ProduceVersion, p.request(sequence)))
		stream = append(stream, calls[i].Frame...)
	}
	c.Write(stream)
	for i, call := range calls {
		answer := probe.Only(t, probe.Only(t, c.Receive(call).(*kmsg.ProduceResponse).Topics).Partitions)
		probe.Code(t, "Produce", answer.ErrorCode, nil)
		probe.Equal(t, "offset", answer.BaseOffset, int64(sequences[i]))
	}
	p.expectLogEnd(8)
}

func TestDuplicatesAreRecognisedAfterARestart(t *testing.T) {
	b := start(t, nil)
	c := b.Dial(t)
	p := newProducer(t, c, c.CreateTopic(1, probe.Settings{"segment.bytes": "200"}))
	for sequence := int32(0); sequence < 10; sequence += 2 {
		p.expectOffset(sequence, int64(sequence))
	}
	p.c = restart(t, b, p.topic)
	p.expectOffset(8, 8)
	p.expectError(12, kerr.OutOfOrderSequenceNumber)
	p.expectOffset(0, 0)
	p.expectOffset(4, 4)
	p.expectLogEnd(10)
	p.expectOffset(10, 10)
}

func TestASequenceThatSkipsOrOverlapsIsRefused(t *testing.T) {
	c := start(t, nil).Dial(t)
	p := newProducer(t, c, c.CreateTopic(1, nil))
	p.expectOffset(0, 0)
	p.expectError(3, kerr.OutOfOrderSequenceNumber)
	p.expectError(1, kerr.OutOfOrderSequenceNumber)
	p.expectOffset(2, 2)
}

func TestProducersHaveTheirOwnSequences(t *testing.T) {
	c := start(t, nil).Dial(t)
	topic := c.CreateTopic(1, nil)
	first, second := newProducer(t, c, topic), newProducer(t, c, topic)
	first.expectOffset(0, 0)
	second.expectOffset(0, 2)
	first.expectOffset(2, 4)
	second.expectOffset(0, 2)
}

func TestANewProducerEpochStartsAtSequenceZeroAndFencesTheOld(t *testing.T) {
	c := start(t, nil).Dial(t)
	p := newProducer(t, c, c.CreateTopic(1, nil))
	p.expectOffset(0, 0)
	p.epoch = 1
	p.expectError(2, kerr.OutOfOrderSequenceNumber)
	p.expectOffset(0, 2)
	p.epoch = 0
	p.expectError(2, kerr.InvalidProducerEpoch)
	p.expectLogEnd(4)
}

func TestSequencesWrapToZero(t *testing.T) {
	c := start(t, nil).Dial(t)
	between := newProducer(t, c, c.CreateTopic(1, nil))
	between.expectOffset(math.MaxInt32-1, 0)
	between.expectOffset(0, 2)

	inside := newProducer(t, c, c.CreateTopic(1, nil))
	inside.expectOffset(math.MaxInt32, 0)
	inside.expectError(0, kerr.OutOfOrderSequenceNumber)
	inside.expectOffset(1, 2)
	inside.expectOffset(math.MaxInt32, 0)
}

func TestAProducerWhoseStateHasExpiredMayResumeAtAnySequence(t *testing.T) {
	c := start(t, probe.Settings{"producer.id.expiration.ms": "50", "log.retention.check.interval.ms": "20"}).Dial(t)
	p := newProducer(t, c, c.CreateTopic(1, nil))
	p.expectOffset(0, 0)
	probe.Eventually(t, "the producer is forgotten", func() bool {
		code := p.send(100).ErrorCode
		if code != 0 {
			probe.Code(t, "before it is forgotten", code, kerr.OutOfOrderSequenceNumber)
		}
		return code == 0
	})
	p.expectLogEnd(4)
}
