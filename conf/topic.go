package conf

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Topic is the effective settings of one topic. Times are in milliseconds,
// because Kafka's "never", Long.MAX_VALUE, overflows a time.Duration.
type Topic struct {
	Delete      bool   // retention applies
	Compact     bool   // cleanup.policy includes compact
	Compression string // producer, uncompressed, gzip, snappy, lz4 or zstd

	SegmentBytes       int32
	SegmentIndexBytes  int32
	IndexIntervalBytes int32
	MaxMessageBytes    int32

	SegmentMs         int64
	SegmentJitterMs   int64
	RetentionMs       int64 // -1: for ever
	RetentionBytes    int64 // -1: no limit
	FlushMessages     int64
	FlushMs           int64
	FileDeleteDelayMs int64

	MinCleanableRatio  float64
	MinCompactionLagMs int64
	MaxCompactionLagMs int64
	DeleteRetentionMs  int64

	FlushOnAck            bool
	MinInsyncReplicas     int32
	UncleanLeaderElection bool
	LeaderThrottled       ThrottledReplicas
	FollowerThrottled     ThrottledReplicas

	LogAppendTime        bool
	TimestampBeforeMaxMs int64
	TimestampAfterMaxMs  int64
	DownConversion       bool
}

// Topic lays a topic's overrides, as stored in ZooKeeper, over the broker's
// defaults. Unknown keys are ignored. If a value is bad, the error names it and
// the Topic is still usable: as the intent is unknown, it deletes and compacts
// nothing, syncs before acknowledging, and allows no unclean election.
func (b *Broker) Topic(overrides map[string]string) (Topic, error) {
	var firstErr error
	own := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(overrides)) {
		s := topicSetting(key)
		if s == nil {
			continue
		}
		a, err := s.check(assignment{text: strings.TrimSpace(overrides[key])})
		if err != nil {
			firstErr = cmp.Or(firstErr, err)
			continue
		}
		own[key] = a.value
	}

	text := func(name string) string {
		if value, ok := own[name]; ok {
			return value
		}
		return b.inherited(topicSetting(name))
	}
	number := func(name string) int64 { return checkedInt(text(name)) }
	// The older difference.max.ms stands in for a bound that is absent or less specific.
	timestampBound := func(name string) int64 {
		const both = "message.timestamp.difference.max.ms"
		if bound := number(name); bound != math.MaxInt64 && (own[name] != "" || own[both] == "") {
			return bound
		}
		return number(both)
	}
	policies := SplitList(text("cleanup.policy"))
	t := Topic{
		Delete:      slices.Contains(policies, "delete"),
		Compact:     slices.Contains(policies, "compact"),
		Compression: text("compression.type"),

		SegmentBytes:       int32(number("segment.bytes")),
		SegmentIndexBytes:  int32(number("segment.index.bytes")),
		IndexIntervalBytes: int32(number("index.interval.bytes")),
		MaxMessageBytes:    int32(number("max.message.bytes")),

		SegmentMs:         number("segment.ms"),
		SegmentJitterMs:   number("segment.jitter.ms"),
		RetentionMs:       number("retention.ms"),
		RetentionBytes:    max(number("retention.bytes"), -1),
		FlushMessages:     number("flush.messages"),
		FlushMs:           number("flush.ms"),
		FileDeleteDelayMs: number("file.delete.delay.ms"),

		MinCleanableRatio:  checkedFloat(text("min.cleanable.dirty.ratio")),
		MinCompactionLagMs: number("min.compaction.lag.ms"),
		MaxCompactionLagMs: number("max.compaction.lag.ms"),
		DeleteRetentionMs:  number("delete.retention.ms"),

		FlushOnAck:            text("flush.on.ack") == "true",
		MinInsyncReplicas:     int32(number("min.insync.replicas")),
		UncleanLeaderElection: text("unclean.leader.election.enable") == "true",
		LeaderThrottled:       ThrottledReplicas(strings.Join(SplitList(text("leader.replication.throttled.replicas")), ",")),
		FollowerThrottled:     ThrottledReplicas(strings.Join(SplitList(text("follower.replication.throttled.replicas")), ",")),

		LogAppendTime:        text("message.timestamp.type") == "LogAppendTime",
		TimestampBeforeMaxMs: timestampBound("message.timestamp.before.max.ms"),
		TimestampAfterMaxMs:  timestampBound("message.timestamp.after.max.ms"),
		DownConversion:       text("message.downconversion.enable") == "true",
	}
	if firstErr != nil || b.inDoubt {
		t.Delete, t.Compact, t.RetentionMs, t.RetentionBytes = false, false, -1, -1
		t.FlushOnAck, t.UncleanLeaderElection = true, false
	}
	return t, firstErr
}

// ValidateTopic checks overrides before they are stored.
func ValidateTopic(overrides map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(overrides)) {
		s := topicSetting(key)
		if s == nil {
			return unknownTopicSetting(key)
		}
		if err := s.checkForStorage(overrides[key]); err != nil {
			return err
		}
	}
	return nil
}

// checkForStorage is as strict as Kafka about spelling, so that Kafka can read what Gregor wrote.
func (s *setting) checkForStorage(text string) error {
	a, err := s.check(assignment{text: strings.TrimSpace(text)})
	if err == nil && s.kind.choices && s.kind.typ != TypeBoolean && a.value != strings.Join(strings.Fields(a.text), "") {
		return a.errorf("write it as %q", a.value)
	}
	return err
}

// topicSetting finds a topic's key, whose case matters, or returns nil.
func topicSetting(key string) *setting {
	if s := topicTable.find(key); s != nil && s.name == key {
		return s
	}
	return nil
}

func unknownTopicSetting(key string) error {
	meant := topicTable.nearest(key)
	if s := inheritor(key); s != nil {
		meant = s.name
	}
	return unknownSetting("topic", key, meant)
}

func unknownSetting(of, key, meant string) error {
	if meant == "" {
		return fmt.Errorf("unknown %s setting %.100q", of, key)
	}
	return fmt.Errorf("unknown %s setting %.100q: did you mean %s?", of, key, meant)
}

// inheritor returns the topic setting for which a broker's key is a default, or nil.
func inheritor(brokerKey string) *setting {
	for _, s := range topicTable.settings {
		if slices.ContainsFunc(s.inherits, func(from synonym) bool { return from.name == brokerKey }) {
			return s
		}
	}
	return nil
}

// inherited returns the value of a topic's setting where the topic has none of its own.
func (b *Broker) inherited(s *setting) string {
	for _, from := range s.inherits {
		if a, _, ok := b.lookup(from.name); ok {
			return from.convert(a.value)
		}
	}
	for _, from := range s.inherits {
		if def := brokerTable.find(from.name).def; def != "" {
			return from.convert(def)
		}
	}
	return s.def
}

// convert gives a broker's value in the unit of the topic's setting.
func (s synonym) convert(value string) string {
	if s.scale == 0 {
		return value
	}
	return strconv.FormatInt(max(checkedInt(value)*s.scale, -1), 10)
}
