package api

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
	"gregor/storage"
)

func (s *session) listOffsets(request *kmsg.ListOffsetsRequest, response *kmsg.ListOffsetsResponse) {
	times := map[protocol.TopicPartition]int{}
	for _, topic := range request.Topics {
		for _, wanted := range topic.Partitions {
			times[protocol.TopicPartition{Topic: topic.Topic, Partition: wanted.Partition}]++
		}
	}
	for _, topic := range request.Topics {
		answers := kmsg.NewListOffsetsResponseTopic()
		answers.Topic = topic.Topic
		denial := s.checkTopic(topic.Topic)
		for _, wanted := range topic.Partitions {
			tp := protocol.TopicPartition{Topic: topic.Topic, Partition: wanted.Partition}
			answer := kmsg.NewListOffsetsResponseTopicPartition()
			answer.Partition, answer.Offset, answer.Timestamp, answer.LeaderEpoch = wanted.Partition, -1, -1, -1
			err := denial
			if err == nil && times[tp] > 1 && request.Version > 0 {
				err = protocol.InvalidRequest
			} else if err == nil {
				err = s.listOffset(request, tp, wanted, &answer)
			}
			answer.ErrorCode = int16(codeFor(err, request.Version >= 3))
			answers.Partitions = append(answers.Partitions, answer)
		}
		response.Topics = append(response.Topics, answers)
	}
}

func (s *session) listOffset(request *kmsg.ListOffsetsRequest, tp protocol.TopicPartition, wanted kmsg.ListOffsetsRequestTopicPartition, answer *kmsg.ListOffsetsResponseTopicPartition) error {
	if wanted.Timestamp < storage.EarliestTime {
		return protocol.UnsupportedVersion // the other special times came with later versions
	}
	isolation := storage.Isolation(request.IsolationLevel)
	if !isKnown(isolation) {
		return protocol.InvalidRequest
	}
	if log := s.followerLog(request.ReplicaID, tp); log != nil && request.Version > 0 {
		switch offsets := log.Offsets(); wanted.Timestamp {
		case storage.EarliestTime:
			answer.Offset = offsets.Start
			return nil
		case storage.LatestTime:
			answer.Offset = offsets.HighWatermark
			return nil
		}
	}
	_, leader, err := s.leader(tp, wanted.CurrentLeaderEpoch)
	if err != nil {
		return err
	}
	log := leader.Log()
	offsets := log.Offsets()
	// An answer that depends on the log's end must not fall below one that the previous leader gave.
	var unsettled error
	if !leader.Settled(offsets) && wanted.Timestamp != storage.EarliestTime {
		if unsettled = protocol.OffsetNotAvailable; request.Version < 5 {
			unsettled = protocol.LeaderNotAvailable
		}
	}

	switch {
	case request.Version == 0 && unsettled == nil:
		all, err := log.SegmentOffsetsBefore(wanted.Timestamp, time.Now().UnixMilli())
		answer.OldStyleOffsets = all[:min(len(all), max(0, int(wanted.MaxNumOffsets)))]
		return err
	case wanted.Timestamp == storage.EarliestTime:
		answer.Offset, answer.LeaderEpoch = offsets.Start, log.EpochAt(offsets.Start)
	case request.Version == 0 || wanted.Timestamp == storage.LatestTime:
		if unsettled != nil {
			return unsettled
		}
		answer.Offset, answer.LeaderEpoch = offsets.Limit(isolation), leader.Epoch()
	default:
		found, ok, err := log.FindTime(wanted.Timestamp, isolation)
		if err != nil {
			return err
		}
		if !ok {
			return unsettled
		}
		answer.Offset, answer.Timestamp, answer.LeaderEpoch = found.Offset, found.Timestamp, found.LeaderEpoch
	}
	return nil
}

func isKnown(level storage.Isolation) bool {
	return level == storage.ReadUncommitted || level == storage.ReadCommitted
}
