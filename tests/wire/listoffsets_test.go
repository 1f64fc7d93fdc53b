package wire

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"gregor/tests/internal/probe"
)

func TestANewPartitionStartsAndEndsAtZero(t *testing.T) {
	b := start(t, nil)
	topic := b.Dial(t).CreateTopic(2, nil)
	eachVersion(t, b, 0, probe.ListOffsetsVersion, func(t *testing.T, c *probe.Conn, version int16) {
		for _, answer := range listOffsets(t, c, version, probe.ListOffsetsRequest(topic, probe.Earliest, probe.Latest)) {
			probe.Code(t, "ListOffsets", answer.ErrorCode, nil)
			if version == 0 {
				probe.Equal(t, "offsets", answer.OldStyleOffsets, []int64{0})
			} else {
				probe.Equal(t, "offset", answer.Offset, 0)
			}
		}
	})
}

func TestEarliestAndLatestHaveNoTimestamp(t *testing.T) {
	b := start(t, nil)
	topic := b.Dial(t).CreateTopic(1, nil)
	b.Dial(t).Produce(topic, probe.Values("a", "b", "c"))
	eachVersion(t, b, 1, probe.ListOffsetsVersion, func(t *testing.T, c *probe.Conn, version int16) {
		for timestamp, want := range map[int64]int64{probe.Earliest: 0, probe.Latest: 3} {
			for _, level := range []int8{0, readCommitted} {
				request := probe.ListOffsetsRequest(topic, timestamp)
				request.IsolationLevel = level
				answer := c.ListOffsets(version, request)
				probe.Equal(t, "offset and timestamp", [2]int64{answer.Offset, answer.Timestamp}, [2]int64{want, -1})
			}
		}
	})
}

func TestATimeLookupFindsTheFirstRecordAtOrAfterThatTimeInsideBatchesToo(t *testing.T) {
	b := start(t, nil)
	base := time.Now().Add(-time.Hour).UnixMilli()
	// Times repeat and go backwards, inside batches and from one segment to the next.
	batches := [][]int64{{10, 20, 20}, {14, 30, 26}, {4, 6}, {40}, {36, 60, 50}, {44}, {2}, {70, 80}}
	for _, codec := range probe.Codecs(2) {
		t.Run(codec.String(), func(t *testing.T) {
			c := b.Dial(t)
			topic := c.CreateTopic(1, probe.Settings{"segment.bytes": "300", "index.interval.bytes": "50"})
			for _, times := range batches {
				records := make([]probe.Record, len(times))
				for i, at := range times {
					records[i] = probe.Record{Offset: int64(i), Timestamp: base + at}
				}
				produceEncoded(t, c, topic, 2, codec, records)
			}
			times := slices.Concat(batches...)
			for at := range slices.Max(times) + 1 {
				want := slices.IndexFunc(times, func(stored int64) bool { return stored >= at })
				answer := c.ListOffsets(int16(1+at%probe.ListOffsetsVersion), probe.ListOffsetsRequest(topic, base+at))
				probe.Code(t, "ListOffsets", answer.ErrorCode, nil)
				probe.Equal(t, fmt.Sprint("offset and time for ", at), [2]int64{answer.Offset, answer.Timestamp - base}, [2]int64{int64(want), times[want]})
			}
			probe.Equal(t, "offset for the year 1970", c.Offset(topic, 0), 0)
		})
	}
}

func TestATimeLookupThatFindsNothingGivesMinusOneForOffsetTimestampAndLeaderEpoch(t *testing.T) {
	b := start(t, nil)
	topic, records := b.Dial(t).CreateTopic(2, nil), probe.Values("a")
	b.Dial(t).Produce(topic, records)
	eachVersion(t, b, 1, probe.ListOffsetsVersion, func(t *testing.T, c *probe.Conn, version int16) {
		for _, answer := range listOffsets(t, c, version, probe.ListOffsetsRequest(topic, records[0].Timestamp+1, 0)) {
			probe.Code(t, "ListOffsets", answer.ErrorCode, nil)
			probe.Equal(t, "answer", [3]int64{answer.Offset, answer.Timestamp, int64(answer.LeaderEpoch)}, [3]int64{-1, -1, -1})
		}
	})
}

func TestAnOffsetComesWithTheLeaderEpochThatWroteIt(t *testing.T) {
	b := start(t, nil)
	c := b.Dial(t)
	topic, records := c.CreateTopic(1, nil), probe.Values("a")
	first, early := leaderEpoch(t, c, topic), records[0].Timestamp
	c.Produce(topic, records)
	c = restart(t, b, topic)
	records[0].Timestamp++
	c.Produce(topic, records)
	second := leaderEpoch(t, c, topic)
	for timestamp, want := range map[int64]int32{probe.Earliest: first, early: first, early + 1: second, probe.Latest: second} {
		answer := c.ListOffsets(probe.ListOffsetsVersion, probe.ListOffsetsRequest(topic, timestamp))
		probe.Equal(t, fmt.Sprint("epoch of offset ", answer.Offset), answer.LeaderEpoch, want)
	}
}

// Version 0 knows segments only, and dates them by when they were last written.
func TestListOffsetsVersion0ListsSegmentStartsNewestFirst(t *testing.T) {
	c := start(t, nil).Dial(t)
	topic := c.CreateTopic(1, probe.Settings{"segment.bytes": "100"})
	for range 3 {
		c.Produce(topic, probe.Values("a", "b"))
	}
	for _, test := range []struct {
		name      string
		timestamp int64
		count     int32
		want      []int64
	}{
		{"latest", probe.Latest, 1, []int64{6}},
		{"the latest two", probe.Latest, 2, []int64{6, 4}},
		{"all", probe.Latest, 100, []int64{6, 4, 2, 0}},
		{"earliest", probe.Earliest, 100, []int64{0}},
		{"before an hour from now", time.Now().Add(time.Hour).UnixMilli(), 100, []int64{6, 4, 2, 0}},
		{"before an hour ago", time.Now().Add(-time.Hour).UnixMilli(), 100, nil},
	} {
		request := probe.ListOffsetsRequest(topic, test.timestamp)
		request.Topics[0].Partitions[0].MaxNumOffsets = test.count
		answer := c.ListOffsets(0, request)
		probe.Code(t, test.name, answer.ErrorCode, nil)
		probe.Equal(t, test.name, answer.OldStyleOffsets, test.want)
	}
}
