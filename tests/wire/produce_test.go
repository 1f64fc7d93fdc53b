package wire

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
)

func TestProduceAnswersWithTheFirstOffsetOfEachBatch(t *testing.T) {
	eachVersion(t, start(t, nil), 0, probe.ProduceVersion, func(t *testing.T, c *probe.Conn, version int16) {
		topic := c.CreateTopic(2, nil)
		two := probe.Encode(produceFormat(version), probe.Uncompressed, probe.Values("a", "b"))
		three := probe.Encode(produceFormat(version), probe.Uncompressed, probe.Values("a", "b", "c"))
		for round, acks := range []int16{1, probe.AcksAll, 1} {
			for partition, answer := range produce(t, c, version, probe.ProduceRequest(acks, topic, two, three)) {
				probe.Code(t, "Produce", answer.ErrorCode, nil)
				probe.Equal(t, "first offset", answer.BaseOffset, int64(round)*int64(2+partition))
				if version >= 5 {
					probe.Equal(t, "log start", answer.LogStartOffset, 0)
				}
			}
		}
	})
}

func TestAcksZeroGetsNoReply(t *testing.T) {
	eachVersion(t, start(t, nil), 0, probe.ProduceVersion, func(t *testing.T, c *probe.Conn, version int16) {
		topic := c.CreateTopic(1, nil)
		c.Send(version, probe.ProduceRequest(0, topic, probe.Encode(produceFormat(version), probe.Uncompressed, probe.Values("a"))))
		// A reply would arrive in place of this one.
		probe.Equal(t, "offset of the next record", c.Produce(topic, probe.Values("b")), 1)
	})
}

func TestAnErrorAtAcksZeroClosesTheConnection(t *testing.T) {
	b := start(t, nil)
	topic := b.Dial(t).CreateTopic(1, nil)
	for name, request := range map[string]*kmsg.ProduceRequest{
		"unknown topic": probe.ProduceRequest(0, probe.TopicName(), batchOf("a")),
		"bad checksum":  probe.ProduceRequest(0, topic, flipLastBit(batchOf("a"))),
	} {
		t.Run(name, func(t *testing.T) {
			c := b.Dial(t)
			earlier := c.Prepare(probe.ProduceVersion, probe.ProduceRequest(probe.AcksAll, topic, batchOf("earlier")))
			c.Write(slices.Concat(earlier.Frame, c.Prepare(probe.ProduceVersion, request).Frame))
			c.Receive(earlier)
			c.ExpectHangUp()
		})
	}
}

func TestAcksOtherThanZeroOneAndAllAreRefused(t *testing.T) {
	c := start(t, nil).Dial(t)
	topic := c.CreateTopic(1, nil)
	for _, acks := range []int16{2, -2} {
		answer := produce(t, c, probe.ProduceVersion, probe.ProduceRequest(acks, topic, batchOf("a")))[0]
		probe.Code(t, fmt.Sprint("acks=", acks), answer.ErrorCode, kerr.InvalidRequiredAcks)
	}
	probe.Equal(t, "log end", c.Offset(topic, probe.Latest), 0)
}

func TestPipelinedProducesOfMixedAcksAreAppendedAndAnsweredInOrder(t *testing.T) {
	c := start(t, nil).Dial(t)
	topic := c.CreateTopic(1, nil)
	mix := []int16{probe.AcksAll, 1, 0, 1, probe.AcksAll, probe.AcksAll, 0}
	var stream []byte
	var want []string
	calls := map[int]probe.Call{}
	for offset := range 40 * len(mix) {
		want = append(want, strconv.Itoa(offset))
		acks, version := mix[offset%len(mix)], int16(offset%(probe.ProduceVersion+1))
		records := probe.Encode(produceFormat(version), probe.Uncompressed, probe.Values(want[offset]))
		call := c.Prepare(version, probe.ProduceRequest(acks, topic, records))
		stream = append(stream, call.Frame...)
		if acks != 0 {
			calls[offset] = call
		}
	}
	last := c.Prepare(probe.ProduceVersion, probe.ProduceRequest(probe.AcksAll, topic, batchOf("last")))
	end := c.Prepare(probe.ListOffsetsVersion, probe.ListOffsetsRequest(topic, probe.Latest))
	c.Write(slices.Concat(stream, last.Frame, end.Frame))

	for offset := range want {
		if call, answered := calls[offset]; answered {
			answer := probe.Only(t, probe.Only(t, c.Receive(call).(*kmsg.ProduceResponse).Topics).Partitions)
			probe.Code(t, "Produce", answer.ErrorCode, nil)
			probe.Equal(t, "offset", answer.BaseOffset, int64(offset))
		}
	}
	c.Receive(last)
	want = append(want, "last")
	seen := probe.Only(t, probe.Only(t, c.Receive(end).(*kmsg.ListOffsetsResponse).Topics).Partitions)
	probe.Equal(t, "log end as the request behind them sees it", seen.Offset, int64(len(want)))
	probe.Equal(t, "values", valuesOf(c.Consume(probe.FetchVersion, topic, 0)), want)
}

func TestProducersOnManyConnectionsEachGetTheOffsetsOfTheirOwnRecords(t *testing.T) {
	b := start(t, nil)
	topic := b.Dial(t).CreateTopic(1, nil)
	conns := []*probe.Conn{b.Dial(t), b.Dial(t), b.Dial(t), b.Dial(t)}
	calls := make([]probe.Call, 200)
	for i := range calls {
		acks := []int16{1, probe.AcksAll, 1}[i%3]
		calls[i] = conns[i%len(conns)].Send(probe.ProduceVersion, probe.ProduceRequest(acks, topic, batchOf(strconv.Itoa(i))))
	}
	want := make([]string, len(calls))
	for i, call := range calls {
		answer := probe.Only(t, probe.Only(t, conns[i%len(conns)].Receive(call).(*kmsg.ProduceResponse).Topics).Partitions)
		probe.Code(t, "Produce", answer.ErrorCode, nil)
		want[answer.BaseOffset] = strconv.Itoa(i)
	}
	probe.Equal(t, "values", valuesOf(conns[0].Consume(probe.FetchVersion, topic, 0)), want)
}

func TestAcksAllIsRefusedBelowMinInsyncReplicas(t *testing.T) {
	c := start(t, nil).Dial(t)
	topic := c.CreateTopic(1, probe.Settings{"min.insync.replicas": "2"})
	answer := produce(t, c, probe.ProduceVersion, probe.ProduceRequest(probe.AcksAll, topic, batchOf("a")))[0]
	probe.Code(t, "acks=all", answer.ErrorCode, kerr.NotEnoughReplicas)
	probe.Equal(t, "first offset at acks=1", c.Produce(topic, probe.Values("b")), 0)
}

func TestAnyPartitionLeaderEpochInABatchIsAcceptedAndOverwritten(t *testing.T) {
	b := start(t, nil)
	topic := b.Dial(t).CreateTopic(1, nil)
	c := restart(t, b, topic)
	claims := []int32{-1, 0, 1000}
	for _, claim := range claims {
		batch := probe.NewBatch(probe.Uncompressed, probe.Values("a"))
		batch.PartitionLeaderEpoch = claim
		produceAll(t, c, topic, probe.Seal(batch))
	}
	var got []int32
	for _, batch := range c.Consume(probe.FetchVersion, topic, 0) {
		got = append(got, batch.Header.PartitionLeaderEpoch)
	}
	probe.Equal(t, "epochs", got, slices.Repeat([]int32{leaderEpoch(t, c, topic)}, len(claims)))
}

func TestClientsCannotProduceToAnInternalTopic(t *testing.T) {
	c := start(t, nil).Dial(t)
	findCoordinator(t, c, probe.FindCoordinatorVersion)
	probe.Code(t, "Produce", c.TryProduce(probe.ProduceVersion, offsetsTopic, batchOf("a")).ErrorCode, kerr.InvalidTopicException)
}
