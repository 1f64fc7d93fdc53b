// Package retention_test watches a running broker roll and delete segments.
// Records are stamped in the past, so no test waits for one to grow old.
package retention_test

import (
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"gregor/tests/internal/probe"
)

const (
	week = 168 * time.Hour
	// ancient is beyond every limit here.
	ancient = 52 * week
)

// oneBatchEach is a segment size with room for one batch from aged, and not for two.
const oneBatchEach = "1500"

// aged returns one record of that age, which makes a batch of about 1,070 bytes.
func aged(age time.Duration) []probe.Record {
	return []probe.Record{{Timestamp: time.Now().Add(-age).UnixMilli(), Key: []byte("k"), Value: []byte(strings.Repeat("x", 1000))}}
}

type fixture struct {
	*probe.Conn
	t      *testing.T
	broker probe.Broker
}

func start(t *testing.T, settings probe.Settings) *fixture {
	t.Parallel()
	all := probe.Settings{"log.retention.check.interval.ms": "10", "log.segment.delete.delay.ms": "0"}
	maps.Copy(all, settings)
	b := probe.Start(t, all)
	return &fixture{b.Dial(t), t, b}
}

// topicOf creates a topic with a segment of one record for each age.
func (f *fixture) topicOf(overrides probe.Settings, ages ...time.Duration) string {
	all := probe.Settings{"segment.bytes": oneBatchEach}
	maps.Copy(all, overrides)
	topic := f.CreateTopic(1, all)
	for _, age := range ages {
		f.Produce(topic, aged(age))
	}
	return topic
}

// awaitRetention returns once the broker has been over every log that exists
// now. The first canary may die in a pass that was under way, the second in
// the next, and the third only after that one has ended.
func (f *fixture) awaitRetention() {
	f.t.Helper()
	for range 3 {
		canary := f.topicOf(probe.Settings{"retention.ms": "1", "cleanup.policy": "delete"}, ancient)
		probe.Eventually(f.t, "the canary has expired", func() bool { return f.Offset(canary, probe.Earliest) == 1 })
	}
}

// expectLog checks what retention leaves: for clients, and on disk.
func (f *fixture) expectLog(topic string, start, end int64) {
	f.t.Helper()
	f.awaitRetention()
	probe.Equal(f.t, "log start", f.Offset(topic, probe.Earliest), start)
	probe.Equal(f.t, "log end", f.Offset(topic, probe.Latest), end)
	probe.Equal(f.t, "records served", len(probe.Records(f.Consume(probe.FetchVersion, topic, start))), int(end-start))
	probe.Equal(f.t, "records on disk", len(probe.Records(f.broker.Stored(f.t, topic))), int(end-start))
	if start > 0 {
		probe.Code(f.t, "Fetch below the log start", f.Fetch(probe.FetchVersion, probe.FetchRequest(topic, start-1)).ErrorCode, kerr.OffsetOutOfRange)
	}
}

func TestSegmentsExpireByTime(t *testing.T) {
	for name, c := range map[string]struct {
		broker, topic probe.Settings
		limit         time.Duration
	}{
		"168 hours by default": {limit: week},
		"hours":                {broker: probe.Settings{"log.retention.hours": "2"}, limit: 2 * time.Hour},
		"minutes beat hours":   {broker: probe.Settings{"log.retention.hours": "2", "log.retention.minutes": "300"}, limit: 5 * time.Hour},
		"ms beat minutes":      {broker: probe.Settings{"log.retention.minutes": "300", "log.retention.ms": "3600000"}, limit: time.Hour},
		"the topic beats all":  {broker: probe.Settings{"log.retention.ms": "3600000"}, topic: probe.Settings{"retention.ms": "10800000"}, limit: 3 * time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			const margin = 10 * time.Minute
			f := start(t, c.broker)
			f.expectLog(f.topicOf(c.topic, ancient, c.limit+margin, c.limit-margin, 0), 2, 4)
		})
	}
}

func TestMinusOneKeepsEverything(t *testing.T) {
	f := start(t, probe.Settings{"log.retention.hours": "-1"})
	f.expectLog(f.topicOf(nil, ancient, ancient), 0, 2)
}

func TestAnOldSegmentBehindAYoungOneStays(t *testing.T) {
	f := start(t, nil)
	f.expectLog(f.topicOf(nil, ancient, 0, ancient, 0), 1, 4)
}

func TestTheOldestSegmentGoesWhileTheRestHoldRetentionBytes(t *testing.T) {
	f := start(t, probe.Settings{"log.retention.bytes": "3000"})
	fresh := make([]time.Duration, 8)
	f.expectLog(f.topicOf(nil, fresh...), 5, 8)
	f.expectLog(f.topicOf(probe.Settings{"retention.bytes": "5000"}, fresh...), 3, 8)
}

func TestACompactOnlyTopicKeepsEverything(t *testing.T) {
	f := start(t, probe.Settings{"log.retention.bytes": "1"})
	topic := f.CreateTopic(1, probe.Settings{"cleanup.policy": "compact", "segment.bytes": oneBatchEach})
	for _, key := range []string{"a", "b", "c"} {
		records := aged(ancient)
		records[0].Key = []byte(key)
		f.Produce(topic, records)
	}
	f.expectLog(topic, 0, 3)
}

func TestAnIdleTopicsOnlySegmentExpiresAndItsOffsetsGoOn(t *testing.T) {
	f := start(t, probe.Settings{"log.retention.ms": "300"})
	topic := f.topicOf(nil, 0)
	probe.Eventually(t, "the record has expired", func() bool { return f.Offset(topic, probe.Earliest) == 1 })
	f.expectLog(topic, 1, 1)

	f.broker.Restart()
	f.Conn = f.broker.Dial(t)
	f.AwaitLeader(topic)
	f.expectLog(topic, 1, 1)
	probe.Equal(t, "next offset", f.Produce(topic, aged(0)), 1)
}

func TestConsumingDeletesNothing(t *testing.T) {
	f := start(t, nil)
	topic := f.topicOf(nil, 0, 0, 0)
	first := probe.Records(f.Consume(probe.FetchVersion, topic, 0))
	f.expectLog(topic, 0, 3)
	probe.SameRecords(t, probe.Records(f.Consume(probe.FetchVersion, topic, 0)), first)
}

func (f *fixture) baseOffsets(topic string) []int64 {
	var offsets []int64
	for _, segment := range f.broker.Segments(f.t, topic) {
		offsets = append(offsets, segment.BaseOffset)
	}
	return offsets
}

func TestASegmentRollsBeforeItWouldPassSegmentBytes(t *testing.T) {
	f := start(t, probe.Settings{"log.segment.bytes": "4000"})
	topic := f.CreateTopic(1, nil)
	for range 7 {
		f.Produce(topic, aged(0))
	}
	probe.Equal(t, "segments", f.baseOffsets(topic), []int64{0, 3, 6})
	f.expectLog(topic, 0, 7)
}

func TestASegmentRollsOnceItSpansRollHours(t *testing.T) {
	f := start(t, probe.Settings{"log.roll.hours": "2"})
	topic := f.CreateTopic(1, nil)
	for _, hours := range []time.Duration{5, 4, 2, 1} {
		f.Produce(topic, aged(hours*time.Hour))
	}
	probe.Equal(t, "segments", f.baseOffsets(topic), []int64{0, 2})
}

func TestByDefaultASegmentTakesAGibibyteAndSizeIsNoLimit(t *testing.T) {
	f := start(t, nil)
	topic := f.CreateTopic(1, nil)
	probe.Equal(t, "segment.bytes", f.TopicSetting(topic, "segment.bytes"), "1073741824")
	probe.Equal(t, "retention.bytes", f.TopicSetting(topic, "retention.bytes"), "-1")
	for range 8 {
		f.Produce(topic, probe.Values(strings.Repeat("x", 1_000_000)))
	}
	probe.Equal(t, "segments", f.baseOffsets(topic), []int64{0})
	f.expectLog(topic, 0, 8)
}
