package api

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/replica"
	"gregor/protocol"
	"gregor/storage"
)

// A follower's fetch that asks for no bytes only reports its offsets, and gets
// no answers. One that names no partition either ends the wait of its other fetches.

// recordFollower checks a follower's position before anything is read for it.
func (s *session) recordFollower(it *fetchItem, wanted *kmsg.FetchRequestTopicPartition) {
	from := &s.fetch.request.ReplicaState
	it.diverging, it.refusal = nil, protocol.UnknownTopicID
	if it.partition = s.Replicas.PartitionByID(replica.Key{TopicID: it.topicID, Partition: it.Partition}); it.partition != nil {
		it.diverging, it.refusal = it.partition.RecordFetch(from.ID, from.Epoch, replica.Position{
			LeaderEpoch: wanted.CurrentLeaderEpoch, LastEpoch: wanted.LastFetchedEpoch,
			Start: wanted.LogStartOffset, End: wanted.FetchOffset, Synced: protocol.SyncedOffset(wanted), Cleaned: protocol.CleanedOffset(wanted),
		})
	}
}

// beginFollowerFetch reports whether the fetch may wait.
func (s *session) beginFollowerFetch() bool {
	f := &s.fetch
	if f.request.MaxBytes == 0 && len(f.request.Topics) == 0 {
		s.Replicas.Interrupt(f.request.ReplicaState.ID)
	}
	if f.set.id == 0 || f.interrupted != nil {
		return true
	}
	// An interruption may have come before the connection could be found.
	f.interrupted = make(chan struct{}, 1)
	f.stopInterrupts = s.Replicas.OnInterrupt(f.request.ReplicaState.ID, f.interrupted)
	return false
}

func (s *session) readForFollower(it *fetchItem, read storage.Read, plan *fetchPlan) error {
	if it.more, it.answer.Diverging = false, it.diverging; it.refusal != nil || it.diverging != nil {
		plan.enough = true
		return it.refusal
	}
	if it.set.id != 0 {
		it.observe(it.partition)
	}
	found, err := it.partition.ReadFor(s.fetch.request.ReplicaState.ID, it.leaderEpoch, read)
	if err == nil || errors.Is(err, protocol.OffsetOutOfRange) {
		it.setOffsets(found.Offsets)
	}
	if err != nil {
		return err
	}
	it.answer.Stored, it.answer.SyncTo, it.more, it.throttled = found.Records, found.SyncTo, found.More, found.Throttled
	it.answer.Cleaning = found.Cleaning
	plan.cost += found.Records.Length
	plan.retryIn = max(plan.retryIn, found.RetryIn)
	// Writers, deleters and cleaners are waiting for these. A new high watermark can come with the next answer.
	plan.enough = plan.enough || found.SyncTo != it.told.syncTo || found.Start != it.told.start || found.Cleaning != it.told.cleaning
	return nil
}
