package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
)

// offsetForLeaderEpoch lets consumers find out whether the log was cut under them. Followers learn that from Fetch.
func (s *session) offsetForLeaderEpoch(request *kmsg.OffsetForLeaderEpochRequest, response *kmsg.OffsetForLeaderEpochResponse) {
	for _, topic := range request.Topics {
		answers := kmsg.OffsetForLeaderEpochResponseTopic{Topic: topic.Topic}
		for _, wanted := range topic.Partitions {
			found := protocol.EpochEnd{Epoch: -1, End: -1}
			_, leader, err := s.leader(protocol.TopicPartition{Topic: topic.Topic, Partition: wanted.Partition}, wanted.CurrentLeaderEpoch)
			if err == nil {
				found = leader.Log().EndOfEpoch(wanted.LeaderEpoch)
			}
			if wanted.LeaderEpoch > found.Epoch && found.Epoch >= 0 && found.Epoch == leader.Epoch() {
				found = protocol.EpochEnd{Epoch: -1, End: -1} // it has not begun
			}
			answers.Partitions = append(answers.Partitions, kmsg.OffsetForLeaderEpochResponseTopicPartition{
				Partition: wanted.Partition, ErrorCode: int16(protocol.CodeOf(err)), LeaderEpoch: found.Epoch, EndOffset: found.End,
			})
		}
		response.Topics = append(response.Topics, answers)
	}
}
