package protocol

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kbin"
)

// FetchResponse is a Fetch response whose records may still be on disk.
type FetchResponse struct {
	Version int16
	Code    Code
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

// WriteFetch queues response, for versions up to 11.
func (w *Writer) WriteFetch(correlationID int32, response *FetchResponse) {
	b := w.buffer()
	start, storedBytes := len(b), 0
	b = kbin.AppendInt32(append(b, 0, 0, 0, 0), correlationID)
	if response.Version >= 1 {
		b = kbin.AppendInt32(b, 0) // throttle time
	}
	if response.Version >= 7 {
		b = kbin.AppendInt16(b, int16(response.Code))
		b = kbin.AppendInt32(b, 0) // no fetch session
	}
	topicCountAt, topics := len(b), 0
	b = kbin.AppendInt32(b, 0)
	for rest := response.Partitions; len(rest) > 0; topics++ {
		n := 1
		for n < len(rest) && rest[n].Topic == rest[0].Topic {
			n++
		}
		b = kbin.AppendArrayLen(kbin.AppendString(b, rest[0].Topic), n)
		for i := range rest[:n] {
			p := &rest[i]
			b = p.appendFields(b, response.Version)
			if p.Stored.Length > 0 {
				w.ranges = append(w.ranges, splice{len(b), p.Stored})
				storedBytes += p.Stored.Length
			}
			b = append(b, p.Converted...)
		}
		rest = rest[n:]
	}
	binary.BigEndian.PutUint32(b[topicCountAt:], uint32(topics))
	binary.BigEndian.PutUint32(b[start:], uint32(len(b)-start-SizeBytes+storedBytes))
	*w.queued = b
	w.rangeBytes += storedBytes
}

// appendFields appends everything up to the record bytes.
func (p *FetchPartition) appendFields(b []byte, version int16) []byte {
	b = kbin.AppendInt32(b, p.Partition)
	b = kbin.AppendInt16(b, int16(p.Code))
	b = kbin.AppendInt64(b, p.HighWatermark)
	if version >= 4 {
		b = kbin.AppendInt64(b, p.LastStableOffset)
		if version >= 5 {
			b = kbin.AppendInt64(b, p.LogStartOffset)
		}
		b = kbin.AppendNullableArrayLen(b, len(p.Aborted), p.Aborted == nil)
		for _, aborted := range p.Aborted {
			b = kbin.AppendInt64(kbin.AppendInt64(b, aborted.ProducerID), aborted.FirstOffset)
		}
	}
	if version >= 11 {
		b = kbin.AppendInt32(b, -1) // no preferred read replica
	}
	return kbin.AppendInt32(b, int32(p.RecordBytes()))
}
