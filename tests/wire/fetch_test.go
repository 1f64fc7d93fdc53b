package wire

import (
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
)

const readCommitted = 1

func limitPartitions(request *kmsg.FetchRequest, maxBytes int32) *kmsg.FetchRequest {
	for i := range request.Topics[0].Partitions {
		request.Topics[0].Partitions[i].PartitionMaxBytes = maxBytes
	}
	return request
}

func TestEmptyRecordsHaveLengthZeroEvenOnError(t *testing.T) {
	b := start(t, nil)
	topic := b.Dial(t).CreateTopic(2, nil)
	eachVersion(t, b, 0, probe.FetchVersion, func(t *testing.T, c *probe.Conn, version int16) {
		answers := fetch(t, c, version, probe.FetchRequest(topic, 0, 1, 0))
		for partition, want := range []*kerr.Error{nil, kerr.OffsetOutOfRange, kerr.UnknownTopicOrPartition} {
			answer := answers[int32(partition)]
			probe.Code(t, "Fetch", answer.ErrorCode, want)
			if answer.RecordBatches == nil || len(answer.RecordBatches) > 0 {
				t.Errorf("records with error code %d: got %#v, want none but not null", answer.ErrorCode, answer.RecordBatches)
			}
		}
	})
}

func TestAnOffsetOutsideTheLogIsOutOfRangeWithoutWaiting(t *testing.T) {
	c := start(t, nil).Dial(t)
	topic := c.CreateTopic(1, nil)
	c.Produce(topic, probe.Values("a", "b"))
	for _, offset := range []int64{-2, -1, 3, 1 << 40} {
		answer := c.Fetch(probe.FetchVersion, longPoll(1, probe.FetchRequest(topic, offset)))
		probe.Code(t, fmt.Sprint("offset ", offset), answer.ErrorCode, kerr.OffsetOutOfRange)
	}
}

func TestAFetchAtAnyOffsetStartsWithTheBatchThatHoldsIt(t *testing.T) {
	c := start(t, nil).Dial(t)
	topic := c.CreateTopic(1, probe.Settings{"segment.bytes": "1000", "index.interval.bytes": "200"})
	const batches, perBatch = 30, 3
	for i := range batches {
		c.Produce(topic, probe.Values(strconv.Itoa(i), "b", "c"))
	}
	for offset := range int64(batches * perBatch) {
		whole, _ := probe.Decode(t, c.Fetch(probe.FetchVersion, probe.FetchRequest(topic, offset)).RecordBatches)
		if len(whole) == 0 {
			t.Fatalf("no batch at offset %d", offset)
		}
		probe.Equal(t, fmt.Sprint("first offset when fetching ", offset), whole[0].Header.FirstOffset, offset-offset%perBatch)
		probe.Equal(t, "its value", valuesOf(whole)[0], fmt.Sprint(offset/perBatch))
	}
}

func TestFromVersion3TheFirstNonEmptyPartitionReturnsOneWholeBatchWhateverTheLimits(t *testing.T) {
	b := start(t, nil)
	topic, large := b.Dial(t).CreateTopic(3, nil), strings.Repeat("x", 1000)
	for range 2 {
		produceAll(t, b.Dial(t), topic, batchOf(large), batchOf(large), batchOf(large))
	}
	eachVersion(t, b, 3, probe.FetchVersion, func(t *testing.T, c *probe.Conn, version int16) {
		for _, limits := range []struct{ response, partition int32 }{{1 << 20, 100}, {100, 1 << 20}, {0, 0}} {
			request := limitPartitions(probe.FetchRequest(topic, 2, 0, 0), limits.partition)
			request.MaxBytes = limits.response
			answers := fetch(t, c, version, request)
			for partition, want := range []int{0, 1, 0} {
				answer := answers[int32(partition)]
				probe.Code(t, "Fetch", answer.ErrorCode, nil)
				probe.Equal(t, "high watermark", answer.HighWatermark, 2)
				probe.Equal(t, fmt.Sprintf("whole batches of partition %d under limits %+v", partition, limits), len(values(t, answer.RecordBatches)), want)
			}
			// Part of a batch would tell a client that it can never read on.
			probe.Equal(t, "bytes of the later partition", len(answers[2].RecordBatches), 0)
		}
	})
}

func TestPartitionsShareTheResponsesLimitInRequestOrder(t *testing.T) {
	b := start(t, nil)
	topic, batch := b.Dial(t).CreateTopic(3, nil), batchOfSize(t, 1000)
	for range 4 {
		produceAll(t, b.Dial(t), topic, batch, batch, batch)
	}
	eachVersion(t, b, 4, probe.FetchVersion, func(t *testing.T, c *probe.Conn, version int16) {
		request := limitPartitions(probe.FetchRequest(topic, 0, 0, 0), 3000)
		request.MaxBytes = 5500
		partitions := request.Topics[0].Partitions
		partitions[0], partitions[2] = partitions[2], partitions[0]
		answers, total := fetch(t, c, version, request), 0
		for partition, want := range []int{0, 2, 3} {
			data := answers[int32(partition)].RecordBatches
			probe.Equal(t, fmt.Sprint("whole batches of partition ", partition), len(values(t, data)), want)
			total += len(data)
		}
		if total > int(request.MaxBytes) {
			t.Errorf("got %d bytes of records, over the limit of %d", total, request.MaxBytes)
		}
	})
}

func TestBelowVersion3AnOversizeMessageComesBackCutShort(t *testing.T) {
	b := start(t, nil)
	topic, large := b.Dial(t).CreateTopic(1, nil), strings.Repeat("x", 1000)
	b.Dial(t).Produce(topic, probe.Values(large))
	eachVersion(t, b, 0, 2, func(t *testing.T, c *probe.Conn, version int16) {
		const limit = 500
		answer := c.Fetch(version, limitPartitions(probe.FetchRequest(topic, 0), limit))
		probe.Code(t, "Fetch", answer.ErrorCode, nil)
		data := answer.RecordBatches
		if len(data) < probe.LengthEnd || len(data) > limit {
			t.Fatalf("got %d bytes, want the start of a message within %d", len(data), limit)
		}
		if size := probe.LengthEnd + int(binary.BigEndian.Uint32(data[probe.LengthAt:])); size <= len(data) {
			t.Errorf("the message claims %d bytes, so %d do not look cut short", size, len(data))
		}
		answer = c.Fetch(version, limitPartitions(probe.FetchRequest(topic, 0), 4*limit))
		probe.Equal(t, "values with a larger buffer", values(t, answer.RecordBatches), []string{large})
	})
}

// Small records take several times the space in the old formats.
func TestAnOldConsumerWithASmallBufferReachesTheLogEnd(t *testing.T) {
	b := start(t, nil)
	topic := b.Dial(t).CreateTopic(1, nil)
	var want []string
	for range 10 {
		first := len(want)
		for range 20 {
			want = append(want, strconv.Itoa(len(want)))
		}
		b.Dial(t).Produce(topic, probe.Values(want[first:]...))
	}
	eachVersion(t, b, 0, 3, func(t *testing.T, c *probe.Conn, version int16) {
		var got []string
		for len(got) < len(want) {
			before := len(got)
			whole, _ := probe.Decode(t, c.Fetch(version, limitPartitions(probe.FetchRequest(topic, int64(before)), 1000)).RecordBatches)
			for _, record := range probe.Records(whole) {
				if record.Offset >= int64(before) {
					got = append(got, string(record.Value))
				}
			}
			if len(got) == before {
				t.Fatalf("no progress at offset %d", before)
			}
		}
		probe.Equal(t, "values", got, want)
	})
}

func TestAFullFetchListsEveryPartitionAndOpensNoSessionUnlessAsked(t *testing.T) {
	b := start(t, nil)
	topic := b.Dial(t).CreateTopic(3, nil)
	eachVersion(t, b, 7, probe.FetchVersion, func(t *testing.T, c *probe.Conn, version int16) {
		for _, epoch := range []int32{0, 0, -1} {
			request := probe.FetchRequest(topic, 0, 0, 0)
			request.SessionEpoch = epoch
			response := probe.Ask[*kmsg.FetchResponse](c, version, request)
			probe.Code(t, "Fetch", response.ErrorCode, nil)
			if epoch == -1 {
				probe.Equal(t, "session id", response.SessionID, 0)
			}
			probe.Equal(t, "partitions", len(probe.Only(t, response.Topics).Partitions), 3)
		}
	})
}

func TestAFetchThatNamesAnUnknownSessionGetsFetchSessionIDNotFound(t *testing.T) {
	b := start(t, nil)
	topic := b.Dial(t).CreateTopic(1, nil)
	eachVersion(t, b, 7, probe.FetchVersion, func(t *testing.T, c *probe.Conn, version int16) {
		request := probe.FetchRequest(topic, 0)
		request.SessionID, request.SessionEpoch = 42, 1
		response := probe.Ask[*kmsg.FetchResponse](c, version, request)
		probe.Code(t, "Fetch", response.ErrorCode, kerr.FetchSessionIDNotFound)
		probe.Equal(t, "session id", response.SessionID, 0)
		probe.Equal(t, "topics", len(response.Topics), 0)
	})
}

func TestWithoutTransactionsBothIsolationLevelsReadToTheHighWatermark(t *testing.T) {
	b := start(t, nil)
	topic := b.Dial(t).CreateTopic(1, nil)
	b.Dial(t).Produce(topic, probe.Values("a", "b"))
	eachVersion(t, b, 4, probe.FetchVersion, func(t *testing.T, c *probe.Conn, version int16) {
		for _, level := range []int8{0, readCommitted} {
			request := probe.FetchRequest(topic, 0)
			request.IsolationLevel = level
			answer := c.Fetch(version, request)
			probe.Equal(t, "values", values(t, answer.RecordBatches), []string{"a", "b"})
			probe.Equal(t, "high watermark", answer.HighWatermark, 2)
			probe.Equal(t, "last stable offset", answer.LastStableOffset, 2)
			probe.Equal(t, "aborted transactions", len(answer.AbortedTransactions), 0)
			probe.Equal(t, "preferred replica", answer.PreferredReadReplica, -1)
			if version >= 5 {
				probe.Equal(t, "log start", answer.LogStartOffset, 0)
			}
		}
	})
}

func TestARequestEpochOfMinusOneSkipsTheCheckOlderIsFencedAndNewerIsUnknown(t *testing.T) {
	b := start(t, nil)
	topic := b.Dial(t).CreateTopic(1, nil)
	c := restart(t, b, topic)
	current := leaderEpoch(t, c, topic)
	if current < 1 {
		t.Fatalf("the leader epoch is %d after a restart, so none is older", current)
	}
	for epoch, want := range map[int32]*kerr.Error{-1: nil, current: nil, current - 1: kerr.FencedLeaderEpoch, current + 1: kerr.UnknownLeaderEpoch} {
		read, lookup := probe.FetchRequest(topic, 0), probe.ListOffsetsRequest(topic, probe.Latest)
		read.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch
		lookup.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch
		for version := int16(9); version <= probe.FetchVersion; version++ {
			probe.Code(t, fmt.Sprintf("Fetch v%d at epoch %d of %d", version, epoch, current), c.Fetch(version, read).ErrorCode, want)
		}
		for version := int16(4); version <= probe.ListOffsetsVersion; version++ {
			probe.Code(t, fmt.Sprintf("ListOffsets v%d at epoch %d of %d", version, epoch, current), c.ListOffsets(version, lookup).ErrorCode, want)
		}
	}
}

func TestAFetchAtTheLogEndWaitsThenReturnsNoErrorAndATrueHighWatermark(t *testing.T) {
	c := start(t, nil).Dial(t)
	topic := c.CreateTopic(1, nil)
	c.Produce(topic, probe.Values("a", "b"))
	for _, version := range fetchVersionFor {
		request := probe.FetchRequest(topic, 2)
		request.MinBytes, request.MaxWaitMillis = 1, 100
		sent := time.Now()
		answer := c.Fetch(version, request)
		// A broker may count in whole milliseconds.
		if waited := time.Since(sent); waited < 99*time.Millisecond {
			t.Errorf("Fetch v%d returned after %v of its %d ms", version, waited, request.MaxWaitMillis)
		}
		probe.Code(t, "Fetch", answer.ErrorCode, nil)
		probe.Equal(t, "high watermark", answer.HighWatermark, 2)
		probe.Equal(t, "records", answer.RecordBatches, []byte{})
	}
}

func TestAProduceToAnyOfItsPartitionsWakesEveryWaitingFetch(t *testing.T) {
	b := start(t, nil)
	for _, acks := range []int16{0, 1, probe.AcksAll} {
		t.Run(fmt.Sprint("acks=", acks), func(t *testing.T) {
			topic := b.Dial(t).CreateTopic(2, nil)
			waiting := map[*probe.Conn]probe.Call{}
			var c *probe.Conn
			for _, version := range fetchVersionFor {
				c = b.Dial(t)
				waiting[c] = c.Send(version, longPoll(1, probe.FetchRequest(topic, 0, 0)))
			}
			c.ExpectSilence()
			request := probe.ProduceRequest(acks, topic, batchOf("wake"))
			request.Topics[0].Partitions[0].Partition = 1
			b.Dial(t).Send(probe.ProduceVersion, request)
			for c, call := range waiting {
				answer := fetched(t, c, call, 2)[1]
				probe.Equal(t, "values", values(t, answer.RecordBatches), []string{"wake"})
				probe.Equal(t, "high watermark", answer.HighWatermark, 1)
			}
		})
	}
}

func TestAFetchWaitsUntilItsPartitionsTogetherHoldMinBytes(t *testing.T) {
	b := start(t, nil)
	producer, consumer := b.Dial(t), b.Dial(t)
	topic, batch := producer.CreateTopic(2, nil), batchOfSize(t, 1000)
	produceAll(t, producer, topic, batch)
	call := consumer.Send(probe.FetchVersion, longPoll(4000, probe.FetchRequest(topic, 0, 0)))
	consumer.ExpectSilence()
	produceAll(t, producer, topic, batch, batch)
	consumer.ExpectSilence()
	produceAll(t, producer, topic, batch)
	answers := fetched(t, consumer, call, 2)
	probe.Equal(t, "bytes", [2]int{len(answers[0].RecordBatches), len(answers[1].RecordBatches)}, [2]int{3000, 1000})
}

func TestAFetchThatNeverReachesMinBytesReturnsWhatThereIs(t *testing.T) {
	c := start(t, nil).Dial(t)
	topic := c.CreateTopic(1, nil)
	c.Produce(topic, probe.Values("a"))
	request := probe.FetchRequest(topic, 0)
	request.MinBytes, request.MaxWaitMillis = 1<<20, 50
	probe.Equal(t, "values", values(t, c.Fetch(probe.FetchVersion, request).RecordBatches), []string{"a"})
}

func TestAFetchFromAnOlderSegmentDoesNotWaitForMinBytesThatTheLogAlreadyHolds(t *testing.T) {
	c := start(t, nil).Dial(t)
	topic := c.CreateTopic(1, probe.Settings{"segment.bytes": "1000"})
	for range 3 {
		produceAll(t, c, topic, batchOfSize(t, 1000))
	}
	if len(values(t, c.Fetch(probe.FetchVersion, longPoll(2000, probe.FetchRequest(topic, 0))).RecordBatches)) == 0 {
		t.Error("got no records")
	}
}

func TestAFetchWithMinBytesOfZeroDoesNotWait(t *testing.T) {
	c := start(t, nil).Dial(t)
	probe.Code(t, "Fetch", c.Fetch(probe.FetchVersion, longPoll(0, probe.FetchRequest(c.CreateTopic(1, nil), 0))).ErrorCode, nil)
}
