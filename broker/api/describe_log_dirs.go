package api

import (
	"maps"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
)

// No log is a future one, since replicas do not move between a broker's dirs.

func (s *session) describeLogDirs(request *kmsg.DescribeLogDirsRequest, response *kmsg.DescribeLogDirsResponse) {
	wanted := map[protocol.TopicPartition]bool{}
	for _, topic := range request.Topics {
		for _, number := range topic.Partitions {
			wanted[protocol.TopicPartition{Topic: topic.Topic, Partition: number}] = true
		}
	}
	for _, dir := range s.Replicas.Usage() {
		answer := kmsg.NewDescribeLogDirsResponseDir()
		if answer.Dir = dir.Path; dir.Offline {
			answer.ErrorCode = int16(protocol.KafkaStorageError)
		}
		if request.Topics != nil {
			maps.DeleteFunc(dir.Bytes, func(tp protocol.TopicPartition, _ int64) bool { return !wanted[tp] })
		}
		for name, numbers := range byTopic(dir.Bytes) {
			topic := kmsg.DescribeLogDirsResponseDirTopic{Topic: name}
			for _, number := range numbers {
				// OffsetLag is how far a log ends below its own high watermark, which none does.
				topic.Partitions = append(topic.Partitions,
					kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: number, Size: dir.Bytes[protocol.TopicPartition{Topic: name, Partition: number}]})
			}
			answer.Topics = append(answer.Topics, topic)
		}
		response.Dirs = append(response.Dirs, answer)
	}
}
