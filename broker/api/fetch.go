package api

import (
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/replica"
	"gregor/protocol"
	"gregor/protocol/record"
	"gregor/storage"
)

// Fetch differs from Kafka's in three ways. A fetch session belongs to its
// connection. From version 4 it returns only whole batches, where Kafka fills the
// limit with the start of one that the client must throw away. And a replica id
// other than debuggingReplica means something only at protocol.FollowerFetchVersion.

// The versions of Fetch that changed what it does.
const (
	firstTimestampFetch = 2  // magic 1
	firstLimitedFetch   = 3  // a limit on the response, which the first batch may exceed
	firstBatchFetch     = 4  // magic 2
	firstSessionFetch   = 7  // incremental fetch sessions
	firstZstdFetch      = 10 // zstd
)

// minBytesPause spaces out the looks of a fetch that has some records and waits for more, as each look reads the log.
const minBytesPause = time.Millisecond

// fetchState is reused from one fetch of a connection to the next.
type fetchState struct {
	request  kmsg.FetchRequest
	response protocol.FetchResponse
	set      fetchSet
	share    sessionShare
	timer    *time.Timer
	count    int
	// allowance is the most that a quota lets the response hold, and withheld says that it lets it hold nothing.
	allowance int
	withheld  bool
	// reserved says that the latest look has claimed memory to convert records in.
	reserved bool

	interrupted    chan struct{}
	stopInterrupts func()
}

func (f *fetchState) close() {
	f.set.close()
	f.share.release()
	if f.stopInterrupts != nil {
		f.stopInterrupts()
	}
}

func (s *session) serveFetch(raw protocol.Request) error {
	f := &s.fetch
	f.request.Default()
	f.request.ForgottenTopics = f.request.ForgottenTopics[:0]
	if err := raw.Decode(&f.request); err != nil {
		return err
	}
	if level := storage.Isolation(f.request.IsolationLevel); !isKnown(level) {
		return fmt.Errorf("%v has isolation level %d", raw, level)
	}
	follower := raw.Version == protocol.FollowerFetchVersion
	if follower && f.request.ReplicaState.ID < 0 {
		return fmt.Errorf("%v is served only to brokers", raw)
	}
	named := 0
	for i := range f.request.Topics {
		named += len(f.request.Topics[i].Partitions)
	}
	if follower && s.checkCluster() != nil {
		refusal := refuseFollower(&f.request)
		refusal.ThrottleMillis = int32(s.throttle.chargeTime().Milliseconds())
		s.conn.WriteFetch(raw.CorrelationID, refusal)
		return nil //nolint:nilerr // the response carries it
	}
	if err := s.limitFetchSession(named, follower); err != nil {
		return err
	}
	if f.set.wake == nil {
		f.set.wake, f.timer = replica.NewWatcher(), time.NewTimer(0)
	}
	f.count++
	f.response = protocol.FetchResponse{Version: raw.Version, Code: f.set.begin(&f.request, named, follower), Partitions: f.response.Partitions[:0]}
	f.allowance, f.withheld = math.MaxInt32, false
	answer := s.answerFetch
	if s.throttle.metered {
		answer = s.answerMeteredFetch
	}
	if err := answer(); err != nil {
		return err
	}
	s.conn.WriteFetch(raw.CorrelationID, &f.response)
	clear(f.response.Partitions)
	return nil
}

func (s *session) answerFetch() (err error) {
	f := &s.fetch
	if f.response.Code != protocol.None {
		return nil //nolint:nilerr // the response carries it
	}
	for i := range f.request.Topics {
		topic := &f.request.Topics[i]
		for j := range topic.Partitions {
			wanted := &topic.Partitions[j]
			key := fetchKey{protocol.TopicPartition{Topic: topic.Topic, Partition: wanted.Partition}, topic.TopicID}
			if f.set.follower && f.request.MaxBytes == 0 {
				s.recordFollower(&fetchItem{fetchKey: key}, wanted) // it only reports
				continue
			}
			it := f.set.name(key)
			if it.offset, it.maxBytes, it.leaderEpoch = wanted.FetchOffset, wanted.PartitionMaxBytes, wanted.CurrentLeaderEpoch; f.set.follower {
				s.recordFollower(it, wanted)
			}
		}
	}
	f.set.forget(f.request.ForgottenTopics)
	mayWait := f.request.MaxWaitMillis > 0 && !f.withheld && (len(f.set.active) > 0 || f.request.SessionEpoch > 0)
	if f.set.follower {
		mayWait = s.beginFollowerFetch() && mayWait
	}
	if plan := s.planFetch(); !plan.enough && mayWait {
		s.throttle.clock.stop()
		s.dropConversions()
		s.conn.Release(true)
		if err = s.conn.Flush(); err == nil {
			s.awaitRecords(plan)
		}
	}
	for _, it := range f.set.active {
		if it.throttled {
			s.Replicas.Sent(it.answer.RecordBytes())
		}
	}
	f.response.SessionID, f.response.Partitions = f.set.id, f.set.finish(f.response.Partitions)
	return err
}

// awaitRecords plans the response again after each change to its partitions, until it is enough or time is up.
func (s *session) awaitRecords(plan fetchPlan) {
	f := &s.fetch
	wait := min(millis(f.request.MaxWaitMillis), s.Settings.FetchMaxDelay)
	if plan.retryIn > 0 {
		wait = min(wait, plan.retryIn)
	}
	f.timer.Reset(wait)
	defer f.timer.Stop()
	if f.set.id == 0 {
		for _, it := range f.set.active {
			it.observe(it.partition)
		}
		plan = s.planFetch()
	}
	for !plan.enough {
		s.dropConversions()
		last := true
		select {
		case <-f.set.wake:
			if last = false; plan.bytes > 0 {
				time.Sleep(minBytesPause)
			}
		case <-f.timer.C:
		case <-f.interrupted:
		case <-s.conn.Hurry():
			last = s.conn.HoldsUpOthers()
		case <-s.ctx.Done():
		}
		plan = s.planFetch()
		plan.enough = plan.enough || last
	}
}

// fetchPlan sums up one look at the logs.
type fetchPlan struct {
	bytes int
	// cost is bytes, but for converted records all that went into them.
	cost int
	// enough says that the response should go without further waiting.
	enough bool
	// retryIn, if not zero, is when a throttle may let more through.
	retryIn time.Duration
}

// planFetch answers for each active item as the logs stand.
func (s *session) planFetch() (plan fetchPlan) {
	f := &s.fetch
	f.set.activateChanged()
	items, room, first := f.set.active, min(int(f.request.MaxBytes), f.allowance), 0
	if f.withheld {
		room = 0
	}
	if !f.set.follower {
		room = min(room, int(s.Settings.FetchMaxBytes))
	}
	if f.reserved = false; f.request.Version < firstBatchFetch {
		room = min(room, s.maxConvertedBytes())
		defer func() { s.conn.TrimResponse(conversionFactor * plan.bytes) }()
	}
	if f.request.Version < firstLimitedFetch && len(items) > 0 {
		// These clients know of no limit on the response and do not take turns, so the broker does.
		first = f.count % len(items)
	}
	for n := range items {
		it := items[(first+n)%len(items)]
		it.answer = protocol.FetchPartition{TopicPartition: it.TopicPartition, TopicID: it.topicID, HighWatermark: -1, LastStableOffset: -1, LogStartOffset: -1}
		read := storage.Read{
			Offset: it.offset, MaxBytes: min(int(it.maxBytes), max(0, room-plan.cost)), AtLeastOne: plan.cost == 0 && !f.withheld,
			Isolation: storage.Isolation(f.request.IsolationLevel),
		}
		var err error
		if f.set.follower {
			err = s.readForFollower(it, read, &plan)
		} else {
			err = s.readForConsumer(it, read, &plan)
		}
		if err != nil {
			it.answer.Code, plan.enough = codeFor(err, f.request.Version >= 6), true
		}
		plan.bytes += it.answer.RecordBytes()
	}
	plan.enough = plan.enough || plan.bytes >= int(f.request.MinBytes)
	return plan
}

func (s *session) readForConsumer(it *fetchItem, read storage.Read, plan *fetchPlan) (err error) {
	version := s.fetch.request.Version
	if err := s.checkFetch(it.Topic); err != nil {
		return err
	}
	if it.set.id != 0 {
		it.observe(s.Replicas.Partition(it.TopicPartition))
	}
	log := s.followerLog(s.fetch.request.ReplicaID, it.TopicPartition)
	if log == nil {
		var leader replica.Leader
		if it.partition, leader, err = s.leader(it.TopicPartition, max(it.leaderEpoch, replica.AnyEpoch)); err != nil {
			return err
		}
		log = leader.Log()
	}
	if version < firstZstdFetch && log.Config().Compression == record.Zstd.String() {
		return protocol.UnsupportedCompressionType
	}
	var result storage.ReadResult
	if version >= firstBatchFetch {
		result, err = log.Read(read)
		it.answer.Stored = result.Records
	} else {
		it.answer.Converted, result, err = s.readConverted(log, read, int(it.maxBytes))
	}
	plan.cost += max(result.Records.Length, len(it.answer.Converted))
	if err != nil {
		return err
	}
	it.setOffsets(result.Offsets)
	if it.answer.Aborted = result.Aborted; result.Aborted == nil && read.Isolation == storage.ReadCommitted {
		it.answer.Aborted = []protocol.AbortedTransaction{}
	}
	it.more, plan.enough = result.More, plan.enough || result.More
	return nil
}

func (it *fetchItem) setOffsets(offsets storage.Offsets) {
	it.answer.HighWatermark, it.answer.LastStableOffset, it.answer.LogStartOffset = offsets.HighWatermark, offsets.LastStable, offsets.Start
}
