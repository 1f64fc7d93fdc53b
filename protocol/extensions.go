package protocol

import (
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// What Gregor adds to Kafka's requests between brokers goes in tagged fields,
// which Kafka skips. The numbers are far above those that Kafka uses.
const (
	eligibleTag         = 7100 + iota // a partition of a LeaderAndIsr request
	logReportTag                      // a partition of a LeaderAndIsr response
	topicIDTag                        // a topic of a StopReplica request
	syncOffsetTag                     // a partition of a Fetch request or response
	cleanedTag                        // a partition of a Fetch request or response
	markerGuardTag                    // a marker of a WriteTxnMarkers request
	coordinatorEpochTag               // a transaction of an AddPartitionsToTxn response
)

// Deleted stands for the leader of a deleted topic's partition in UpdateMetadata, and for its leader epoch in StopReplica.
const Deleted = -2

func tagged(tags *kmsg.Tags, key uint32) (r kbin.Reader, found bool) {
	tags.Each(func(k uint32, value []byte) {
		if k == key {
			r.Src, found = value, true
		}
	})
	return r, found
}

// SetEligible tells a leader which replicas outside the ISR may still be elected.
func SetEligible(p *kmsg.LeaderAndISRRequestTopicPartition, eligible []int32) {
	var b []byte
	for _, id := range eligible {
		b = kbin.AppendInt32(b, id)
	}
	if len(b) > 0 {
		p.UnknownTags.Set(eligibleTag, b)
	}
}

// Eligible returns what SetEligible set.
func Eligible(p *kmsg.LeaderAndISRRequestTopicPartition) (eligible []int32) {
	for r, _ := tagged(&p.UnknownTags, eligibleTag); len(r.Src) >= 4; {
		eligible = append(eligible, r.Int32())
	}
	return eligible
}

// LogCondition says how far a replica's log can be trusted in an election.
type LogCondition int8

const (
	// LogIntact has lost nothing since its replica last led or followed a leader.
	LogIntact LogCondition = iota
	// LogUnclean went through a crash, and may have lost records that were not synced. It may be empty for that reason.
	LogUnclean
	// LogLost lacks records that were synced, through damage or a changed disk.
	LogLost
)

// LogReport is a replica's answer to being told that its partition has no
// leader. It holds until the replica is given one.
type LogReport struct {
	Condition LogCondition
	// LastEpoch is the leader epoch of the last batch, or -1 if there is none or it carries none.
	LastEpoch int32
	End       int64
}

// SetLogReport puts a report in an answer.
func SetLogReport(p *kmsg.LeaderAndISRResponseTopicPartition, report LogReport) {
	p.UnknownTags.Set(logReportTag, kbin.AppendInt64(kbin.AppendInt32([]byte{byte(report.Condition)}, report.LastEpoch), report.End))
}

// LogReportOf returns what SetLogReport set, if anything.
func LogReportOf(p *kmsg.LeaderAndISRResponseTopicPartition) (LogReport, bool) {
	r, found := tagged(&p.UnknownTags, logReportTag)
	report := LogReport{Condition: LogCondition(r.Int8()), LastEpoch: r.Int32(), End: r.Int64()}
	return report, found && r.Ok()
}

// SetStoppedTopicID keeps a late StopReplica from reaching a newer topic of the same name.
func SetStoppedTopicID(t *kmsg.StopReplicaRequestTopic, id TopicID) {
	t.UnknownTags.Set(topicIDTag, id[:])
}

// StoppedTopicID returns what SetStoppedTopicID set, or zero.
func StoppedTopicID(t *kmsg.StopReplicaRequestTopic) (id TopicID) {
	r, _ := tagged(&t.UnknownTags, topicIDTag)
	copy(id[:], r.Src)
	return id
}

// SetSyncedOffset tells a leader below which offset the follower's log is on disk.
func SetSyncedOffset(p *kmsg.FetchRequestTopicPartition, offset int64) {
	p.UnknownTags.Set(syncOffsetTag, kbin.AppendInt64(nil, offset))
}

// SyncedOffset returns what SetSyncedOffset set, or zero.
func SyncedOffset(p *kmsg.FetchRequestTopicPartition) int64 {
	r, _ := tagged(&p.UnknownTags, syncOffsetTag)
	return r.Int64()
}

// SetCleanedOffset tells a leader below which offset the follower's log is compacted.
func SetCleanedOffset(p *kmsg.FetchRequestTopicPartition, offset int64) {
	if offset > 0 {
		p.UnknownTags.Set(cleanedTag, kbin.AppendInt64(nil, offset))
	}
}

// CleanedOffset returns what SetCleanedOffset set, or zero.
func CleanedOffset(p *kmsg.FetchRequestTopicPartition) int64 {
	r, _ := tagged(&p.UnknownTags, cleanedTag)
	return r.Int64()
}

// Cleaning is what a leader tells its followers about the compaction of a partition.
type Cleaning struct {
	// ByAll is the offset below which every replica has been compacted.
	ByAll int64
	// Awaited, if not zero, is what ByAll must reach for a tombstone or marker of the leader's to go, whose time has come.
	Awaited int64
}

// CleaningOf returns the FetchPartition.Cleaning that a leader sent, or zero.
func CleaningOf(p *kmsg.FetchResponseTopicPartition) Cleaning {
	r, _ := tagged(&p.UnknownTags, cleanedTag)
	return Cleaning{ByAll: r.Int64(), Awaited: r.Int64()}
}

// SyncTo returns the FetchPartition.SyncTo that a leader sent, or zero.
func SyncTo(p *kmsg.FetchResponseTopicPartition) int64 {
	r, _ := tagged(&p.UnknownTags, syncOffsetTag)
	return r.Int64()
}
