package protocol

import (
	"encoding/binary"
	"math"

	"github.com/twmb/franz-go/pkg/kbin"
)

// FollowerFetchVersion is the first version of Fetch that carries topic ids, the
// epoch of the follower's last batch and its broker epoch.
const FollowerFetchVersion = 15

// A fetch with one of these session epochs is a full one. The first opens a session, and the second does not.
const (
	NewSessionEpoch = 0
	NoSessionEpoch  = -1
)

// NextSessionEpoch returns the epoch of the fetch that follows one with this epoch.
func NextSessionEpoch(epoch int32) int32 { return epoch%math.MaxInt32 + 1 }

// FetchResponse is a Fetch response whose records may still be on disk.
type FetchResponse struct {
	Version   int16
	Code      Code
	SessionID int32
	// ThrottleMillis is how long a quota makes the client wait.
	ThrottleMillis int32
	// Partitions are written in order; neighbours of one topic share its entry.
	Partitions []FetchPartition
}

// FetchPartition is the answer for one partition.
type FetchPartition struct {
	TopicPartition
	Code             Code
	HighWatermark    int64
	LastStableOffset int64
	LogStartOffset   int64
	// Aborted is nil for read_uncommitted fetches, which get a null list.
	Aborted []AbortedTransaction
	// The records are Stored followed by Converted; at most one is set.
	Stored    FileRange
	Converted []byte

	// The rest is for followers.
	TopicID TopicID
	// Diverging, if not nil, is where the leader's log ends the epoch in which the follower's parts from it.
	Diverging *EpochEnd
	// SyncTo is the offset below which the follower should have its log on disk.
	SyncTo   int64
	Cleaning Cleaning
}

// EpochEnd is a leader epoch and the offset after its last record.
type EpochEnd struct {
	Epoch int32
	End   int64
}

// AbortedTransaction tells a read_committed consumer which records to drop.
type AbortedTransaction struct {
	ProducerID  int64
	FirstOffset int64
}

// RecordBytes returns the size of the partition's records.
func (p *FetchPartition) RecordBytes() int { return p.Stored.Length + len(p.Converted) }

// WriteFetch queues response, for versions up to 11 and for FollowerFetchVersion.
func (w *Writer) WriteFetch(correlationID int32, response *FetchResponse) {
	version, flexible := response.Version, response.Version == FollowerFetchVersion
	b := w.buffer()
	start, storedBytes := len(b), 0
	b = endFields(kbin.AppendInt32(append(b, 0, 0, 0, 0), correlationID), flexible)
	if version >= 1 {
		b = kbin.AppendInt32(b, response.ThrottleMillis)
	}
	if version >= 7 {
		b = kbin.AppendInt32(kbin.AppendInt16(b, int16(response.Code)), response.SessionID)
	}
	topics := 0
	for rest := response.Partitions; len(rest) > 0; rest = rest[len(firstTopic(rest)):] {
		topics++
	}
	b = appendLength(b, topics, flexible)
	for rest := response.Partitions; len(rest) > 0; {
		partitions := firstTopic(rest)
		if rest = rest[len(partitions):]; flexible {
			b = kbin.AppendUuid(b, partitions[0].TopicID)
		} else {
			b = kbin.AppendString(b, partitions[0].Topic)
		}
		b = appendLength(b, len(partitions), flexible)
		for i := range partitions {
			p := &partitions[i]
			b = p.appendFields(b, version, flexible)
			if p.Stored.Length > 0 {
				w.ranges = append(w.ranges, splice{len(b), p.Stored})
				storedBytes += p.Stored.Length
			}
			if b = append(b, p.Converted...); flexible {
				b = p.appendTags(b)
			}
		}
		b = endFields(b, flexible)
	}
	b = endFields(b, flexible)
	binary.BigEndian.PutUint32(b[start:], uint32(len(b)-start-SizeBytes+storedBytes))
	*w.queued = b
	w.rangeBytes += storedBytes
}

// firstTopic returns the leading partitions that are of one topic.
func firstTopic(partitions []FetchPartition) []FetchPartition {
	n := 1
	for n < len(partitions) && partitions[n].Topic == partitions[0].Topic && partitions[n].TopicID == partitions[0].TopicID {
		n++
	}
	return partitions[:n]
}

// appendLength appends the length of an array or of bytes; -1 is null.
func appendLength(b []byte, length int, flexible bool) []byte {
	if flexible {
		return kbin.AppendUvarint(b, uint32(length+1))
	}
	return kbin.AppendInt32(b, int32(length))
}

// endFields ends a structure that has no tagged fields.
func endFields(b []byte, flexible bool) []byte {
	if flexible {
		return append(b, 0)
	}
	return b
}

// appendFields appends everything up to the record bytes.
func (p *FetchPartition) appendFields(b []byte, version int16, flexible bool) []byte {
	b = kbin.AppendInt32(b, p.Partition)
	b = kbin.AppendInt16(b, int16(p.Code))
	b = kbin.AppendInt64(b, p.HighWatermark)
	if version >= 4 {
		b = kbin.AppendInt64(b, p.LastStableOffset)
		if version >= 5 {
			b = kbin.AppendInt64(b, p.LogStartOffset)
		}
		if p.Aborted == nil {
			b = appendLength(b, -1, flexible)
		} else {
			b = appendLength(b, len(p.Aborted), flexible)
		}
		for _, aborted := range p.Aborted {
			b = endFields(kbin.AppendInt64(kbin.AppendInt64(b, aborted.ProducerID), aborted.FirstOffset), flexible)
		}
	}
	if version >= 11 {
		b = kbin.AppendInt32(b, -1) // no preferred read replica
	}
	return appendLength(b, p.RecordBytes(), flexible)
}

// appendTags appends a count, and then each field as its tag, its size and its value.
func (p *FetchPartition) appendTags(b []byte) []byte {
	count := len(b)
	if b = append(b, 1); p.Diverging != nil {
		const divergingEpochTag, size = 0, 4 + 8 + 1
		b[count]++
		b = append(b, divergingEpochTag, size)
		b = endFields(kbin.AppendInt64(kbin.AppendInt32(b, p.Diverging.Epoch), p.Diverging.End), true)
	}
	b = kbin.AppendInt64(append(kbin.AppendUvarint(b, syncOffsetTag), 8), p.SyncTo)
	if p.Cleaning != (Cleaning{}) {
		b[count]++
		b = kbin.AppendInt64(kbin.AppendInt64(append(kbin.AppendUvarint(b, cleanedTag), 16), p.Cleaning.ByAll), p.Cleaning.Awaited)
	}
	return b
}
