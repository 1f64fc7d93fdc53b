package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
)

// offsetForLeaderEpoch lets consumers find out whether the log was cut under them. Followers learn that from Fetch.
func (s *session) offsetForLeaderEpoch(request *kmsg.OffsetForLeaderEpochRequest, response *kmsg.OffsetForLeaderEpochResponse) {
	for _, topic := range request.Topics {
		answers := kmsg.OffsetForLeaderEpochResponseTopic{Topic: topic.Topic}
		denial := s.checkTopic(topic.Topic)
		for _, wanted := range topic.Partitions {
			found, err := noEpochEnd, denial
			if err == nil {
				found, err = s.endOfEpoch(topic.Topic, wanted)
			}
			answers.Partitions = append(answers.Partitions, kmsg.OffsetForLeaderEpochResponseTopicPartition{
				Partition: wanted.Partition, ErrorCode: int16(protocol.CodeOf(err)), LeaderEpoch: found.Epoch, EndOffset: found.End,
			})
		}
		response.Topics = append(response.Topics, answers)
	}
}

var noEpochEnd = protocol.EpochEnd{Epoch: -1, End: -1}

func (s *session) endOfEpoch(topic string, wanted kmsg.OffsetForLeaderEpochRequestTopicPartition) (protocol.EpochEnd, error) {
	_, leader, err := s.leader(protocol.TopicPartition{Topic: topic, Partition: wanted.Partition}, wanted.CurrentLeaderEpoch)
	if err != nil {
		return noEpochEnd, err
	}
	found := leader.Log().EndOfEpoch(wanted.LeaderEpoch)
	if wanted.LeaderEpoch > found.Epoch && found.Epoch >= 0 && found.Epoch == leader.Epoch() {
		return noEpochEnd, nil // it has not begun
	}
	return found, nil
}
