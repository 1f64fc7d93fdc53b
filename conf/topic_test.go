package conf

import (
	"math"
	"strings"
	"testing"
)

// pairs reads "a=1 b=2".
func pairs(text string) map[string]string {
	m := map[string]string{}
	for field := range strings.FieldsSeq(text) {
		key, value, _ := strings.Cut(field, "=")
		m[key] = value
	}
	return m
}

// mustTopic takes the broker's settings and the topic's, both as "a=1 b=2".
func mustTopic(t *testing.T, broker, overrides string) Topic {
	t.Helper()
	topic, err := mustLoad(t, strings.Join(strings.Fields(broker), "\n")).Topic(pairs(overrides))
	if err != nil {
		t.Fatal(err)
	}
	return topic
}

func TestTopicDefaults(t *testing.T) {
	const week = 168 * hourMs
	wantEqual(t, mustTopic(t, "", "unknown.key=1 Retention.Ms=1"), Topic{
		Delete: true, Compression: "producer",
		SegmentBytes: 1 << 30, SegmentIndexBytes: 10 << 20, IndexIntervalBytes: 4096, MaxMessageBytes: 1048588,
		SegmentMs: week, RetentionMs: week, RetentionBytes: -1, FlushMessages: math.MaxInt64, FlushMs: math.MaxInt64, FileDeleteDelayMs: 60000,
		FlushOnAck: true, MinInsyncReplicas: 1, MinCleanableRatio: 0.5, MaxCompactionLagMs: math.MaxInt64, DeleteRetentionMs: 24 * hourMs,
		TimestampBeforeMaxMs: math.MaxInt64, TimestampAfterMaxMs: math.MaxInt64, DownConversion: true,
	})
}

func TestTopicFollowsBrokerAndOverrides(t *testing.T) {
	want := Topic{
		Compact: true, Compression: "zstd", SegmentBytes: 21, SegmentIndexBytes: 22, IndexIntervalBytes: 23, MaxMessageBytes: 24,
		SegmentMs: 25, SegmentJitterMs: 26, RetentionMs: 27, RetentionBytes: 28, FlushMessages: 29, FlushMs: 30, FileDeleteDelayMs: 31,
		MinInsyncReplicas: 32, UncleanLeaderElection: true, LogAppendTime: true, TimestampBeforeMaxMs: 33, TimestampAfterMaxMs: 34,
		MinCleanableRatio: 0.35, MinCompactionLagMs: 36, MaxCompactionLagMs: 37, DeleteRetentionMs: 38,
	}
	wantEqual(t, mustTopic(t, `log.cleanup.policy=Compact compression.type=ZSTD log.segment.bytes=21 log.index.size.max.bytes=22
		log.index.interval.bytes=23 message.max.bytes=24 log.roll.ms=25 log.roll.jitter.ms=26 log.retention.ms=27 log.retention.bytes=28
		log.flush.interval.messages=29 log.flush.interval.ms=30 log.segment.delete.delay.ms=31 min.insync.replicas=32 log.flush.on.ack=false
		unclean.leader.election.enable=true log.message.timestamp.type=logappendtime log.message.timestamp.before.max.ms=33
		log.message.timestamp.after.max.ms=34 log.message.downconversion.enable=false log.cleaner.min.cleanable.ratio=0.35
		log.cleaner.min.compaction.lag.ms=36 log.cleaner.max.compaction.lag.ms=37 log.cleaner.delete.retention.ms=38`, ""), want)
	wantEqual(t, mustTopic(t, "log.retention.ms=1 log.segment.bytes=100", `cleanup.policy=compact compression.type=zstd segment.bytes=21
		segment.index.bytes=22 index.interval.bytes=23 max.message.bytes=24 segment.ms=25 segment.jitter.ms=26 retention.ms=27
		retention.bytes=28 flush.messages=29 flush.ms=30 file.delete.delay.ms=31 min.insync.replicas=32 flush.on.ack=false
		unclean.leader.election.enable=true message.timestamp.type=LogAppendTime message.timestamp.before.max.ms=33
		message.timestamp.after.max.ms=34 message.downconversion.enable=false min.cleanable.dirty.ratio=0.35
		min.compaction.lag.ms=36 max.compaction.lag.ms=37 delete.retention.ms=38`), want)
}

func TestRetentionUnits(t *testing.T) {
	for broker, want := range map[string]int64{
		"log.retention.hours=2":                                            2 * hourMs,
		"log.retention.minutes=3 log.retention.hours=2":                    3 * minuteMs,
		"log.retention.ms=4 log.retention.minutes=3 log.retention.hours=2": 4,
		"log.retention.hours=-1":                                           -1,
		"log.retention.ms=-5 log.retention.hours=2":                        -1,
		"log.retention.hours=2147483647":                                   2147483647 * hourMs,
	} {
		wantEqual(t, mustTopic(t, broker, "").RetentionMs, want)
	}
	wantEqual(t, mustTopic(t, "", "retention.ms=0").RetentionMs, 0)
}

func TestTimestampBounds(t *testing.T) {
	for _, c := range []struct {
		broker, topic string
		want          [2]int64
	}{
		{"log.message.timestamp.difference.max.ms=1", "", [2]int64{1, 1}},
		{"log.message.timestamp.difference.max.ms=1 log.message.timestamp.after.max.ms=2", "", [2]int64{1, 2}},
		{"log.message.timestamp.after.max.ms=2", "message.timestamp.difference.max.ms=3", [2]int64{3, 3}},
		{"", "message.timestamp.difference.max.ms=3 message.timestamp.before.max.ms=4 message.timestamp.after.max.ms=" + never, [2]int64{4, 3}},
	} {
		topic := mustTopic(t, c.broker, c.topic)
		wantEqual(t, [2]int64{topic.TimestampBeforeMaxMs, topic.TimestampAfterMaxMs}, c.want)
	}
}

func TestBadStoredOverrideKeepsData(t *testing.T) {
	b := mustLoad(t, "log.retention.bytes=1\nlog.cleanup.policy=delete,compact\nlog.flush.on.ack=false\nunclean.leader.election.enable=true")
	for _, bad := range []string{"retention.ms=forever", "cleanup.policy=compcat", "segment.bytes=0", "remote.storage.enable=true"} {
		topic, err := b.Topic(pairs(bad + " max.message.bytes=5"))
		key, value, _ := strings.Cut(bad, "=")
		wantError(t, err, key, value)
		want := mustTopic(t, "", "cleanup.policy= retention.ms=-1 max.message.bytes=5")
		wantEqual(t, topic, want)
	}
}

func TestValidateTopic(t *testing.T) {
	good := pairs(`flush.on.ack=False message.format.version=0.10.2 min.cleanable.dirty.ratio=0.01 compression.gzip.level=-1
		leader.replication.throttled.replicas=0:1,1:2 follower.replication.throttled.replicas=* remote.storage.enable=false`)
	good["cleanup.policy"] = " compact, delete"
	if err := ValidateTopic(good); err != nil {
		t.Error(err)
	}
	for bad, want := range map[string]string{
		"colour=red":                              `unknown topic setting "colour"`,
		"retention.sm=1":                          "retention.ms?",
		"Retention.ms=1":                          "retention.ms?",
		"log.retention.hours=1":                   "retention.ms?",
		"retention.ms=-2":                         "-1 or more",
		"retention.ms=":                           "whole number",
		"cleanup.policy=Compact":                  `write it as "compact"`,
		"min.cleanable.dirty.ratio=NaN":           "0 to 1",
		"compression.gzip.level=10":               "compression.gzip.level",
		"leader.replication.throttled.replicas=0": "partition:broker",
		"remote.storage.enable=true":              "tiered storage",
	} {
		wantError(t, ValidateTopic(pairs(bad)), want)
	}
}
