package api

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/replica"
	"gregor/conf"
	"gregor/protocol"
	"gregor/protocol/record"
	"gregor/storage"
)

// Fetch differs from Kafka's in two ways. It opens no incremental fetch
// sessions. And from version 4 it returns only whole batches, where Kafka fills
// the limit with the start of one that the client must throw away.

// minBytesPause spaces out the looks of a fetch that has some records and waits for more, as each look reads the log.
const minBytesPause = time.Millisecond

// fetchState is reused from one fetch of a connection to the next.
type fetchState struct {
	request    kmsg.FetchRequest
	response   protocol.FetchResponse
	wanted     []*kmsg.FetchRequestTopicPartition // beside response.Partitions
	partitions []*replica.Partition               // likewise
	watcher    *replica.Watcher
	timeout    *time.Timer
	count      int
}

func (s *session) serveFetch(raw protocol.Request) error {
	f := &s.fetch
	f.request.Default()
	if err := raw.Decode(&f.request); err != nil {
		return err
	}
	f.response = protocol.FetchResponse{Version: raw.Version, Partitions: f.response.Partitions[:0]}
	f.wanted, f.partitions = f.wanted[:0], f.partitions[:0]
	f.count++
	if level := storage.Isolation(f.request.IsolationLevel); level != storage.ReadUncommitted && level != storage.ReadCommitted {
		return fmt.Errorf("%v has isolation level %d", raw, level)
	}
	// An epoch above zero continues a session, and this broker has handed out none.
	if f.request.SessionEpoch > 0 {
		f.response.Code = protocol.FetchSessionIDNotFound
		s.conn.WriteFetch(raw.CorrelationID, &f.response)
		return nil
	}
	for i := range f.request.Topics {
		topic := &f.request.Topics[i]
		if len(f.wanted)+len(topic.Partitions) > conf.MaxPartitionsPerFrame {
			return fmt.Errorf("%v names more than %d partitions", raw, conf.MaxPartitionsPerFrame)
		}
		for j := range topic.Partitions {
			tp := protocol.TopicPartition{Topic: topic.Topic, Partition: topic.Partitions[j].Partition}
			f.wanted, f.partitions = append(f.wanted, &topic.Partitions[j]), append(f.partitions, nil)
			f.response.Partitions = append(f.response.Partitions, protocol.FetchPartition{TopicPartition: tp})
		}
	}
	if _, enough := s.planFetch(); !enough && f.request.MaxWaitMillis > 0 && len(f.wanted) > 0 {
		if err := s.conn.Flush(); err != nil {
			return err
		}
		s.awaitRecords()
	}
	s.conn.WriteFetch(raw.CorrelationID, &f.response)
	clear(f.response.Partitions)
	return nil
}

// awaitRecords plans the response again after each change to its partitions, until it is enough or time is up.
func (s *session) awaitRecords() {
	f := &s.fetch
	if f.watcher == nil {
		f.watcher, f.timeout = replica.NewWatcher(), time.NewTimer(0)
	}
	f.timeout.Reset(millis(f.request.MaxWaitMillis))
	defer f.timeout.Stop()
	for _, p := range f.partitions {
		f.watcher.Watch(p) // none is nil, since an error would have been enough
	}
	defer f.watcher.Reset()
	for {
		bytes, enough := s.planFetch()
		if enough {
			return
		}
		select {
		case <-f.watcher.C:
			if bytes > 0 {
				time.Sleep(minBytesPause)
			}
		case <-f.timeout.C:
			if len(f.watcher.C) > 0 {
				s.planFetch()
			}
			return
		case <-s.ctx.Done():
			return
		}
	}
}

// planFetch fills in the response as the logs stand, and reports whether it should go without further waiting.
func (s *session) planFetch() (bytes int, enough bool) {
	f := &s.fetch
	room, first := int(min(f.request.MaxBytes, s.Settings.FetchMaxBytes)), 0
	if f.request.Version < firstBatchFetch {
		room = min(room, conf.MaxConvertedFetchBytes)
	}
	if f.request.Version < firstLimitedFetch && len(f.wanted) > 0 {
		// These clients know of no limit on the response and do not take turns, so the broker does.
		first = f.count % len(f.wanted)
	}
	for n := range f.wanted {
		i := (first + n) % len(f.wanted)
		answer := &f.response.Partitions[i]
		more, err := s.readPartition(i, max(0, room-bytes), bytes == 0)
		if err != nil {
			*answer = protocol.FetchPartition{
				TopicPartition: answer.TopicPartition, Code: codeFor(err, f.request.Version >= 6),
				HighWatermark: -1, LastStableOffset: -1, LogStartOffset: -1,
			}
		}
		bytes += answer.RecordBytes()
		enough = enough || more || err != nil
	}
	return bytes, enough || bytes >= int(f.request.MinBytes)
}

// The versions of Fetch that changed what its records look like.
const (
	firstTimestampFetch = 2  // magic 1
	firstLimitedFetch   = 3  // a limit on the response, which the first batch may exceed
	firstBatchFetch     = 4  // magic 2
	firstZstdFetch      = 10 // zstd
)

// readPartition answers for the request's partition i, and reports whether it left readable records behind.
func (s *session) readPartition(i, room int, firstWithRecords bool) (more bool, err error) {
	f := &s.fetch
	wanted, answer := f.wanted[i], &f.response.Partitions[i]
	partition, leader, err := s.leader(answer.TopicPartition, wanted.CurrentLeaderEpoch)
	if err != nil {
		return false, err
	}
	f.partitions[i] = partition
	log := leader.Log()
	if f.request.Version < firstZstdFetch && log.Config().Compression == record.Zstd.String() {
		return false, protocol.UnsupportedCompressionType
	}
	read := storage.Read{
		Offset:     wanted.FetchOffset,
		MaxBytes:   min(int(wanted.PartitionMaxBytes), room),
		AtLeastOne: firstWithRecords,
		Isolation:  storage.Isolation(f.request.IsolationLevel),
	}
	var result storage.ReadResult
	if f.request.Version >= firstBatchFetch {
		result, err = log.Read(read)
		answer.Stored = result.Records
	} else {
		answer.Converted, result, err = readConverted(log, read, f.request.Version, int(wanted.PartitionMaxBytes))
	}
	answer.HighWatermark, answer.LastStableOffset, answer.LogStartOffset = result.HighWatermark, result.LastStable, result.Start
	if answer.Aborted = result.Aborted; answer.Aborted == nil && read.Isolation == storage.ReadCommitted {
		answer.Aborted = []protocol.AbortedTransaction{}
	}
	return result.More, err
}
