package api

import (
	"path/filepath"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
	"gregor/storage"
)

// Unlike Kafka, this moves nothing: it confirms that a replica is in the wanted dir, and refuses
// if it is in another. That is enough for Kafka 4's reassignment tool, whose plan for a rollback
// names the dirs, and which asks until each replica has arrived.

func (s *session) alterReplicaLogDirs(request *kmsg.AlterReplicaLogDirsRequest, response *kmsg.AlterReplicaLogDirsResponse) {
	dirs := s.Replicas.Usage()
	answerLogDirs(request, response, func(tp protocol.TopicPartition, path string) protocol.Code {
		code := placementIn(dirs, tp, filepath.Clean(path))
		// Tools wait for a replica that is not available, and this one would never come.
		if code == protocol.ReplicaNotAvailable && s.knowsAbsent(tp) {
			return protocol.UnknownTopicOrPartition
		}
		return code
	})
}

func placementIn(dirs []storage.DirUsage, tp protocol.TopicPartition, path string) protocol.Code {
	wanted := slices.IndexFunc(dirs, func(dir storage.DirUsage) bool { return filepath.Clean(dir.Path) == path })
	actual := slices.IndexFunc(dirs, func(dir storage.DirUsage) bool {
		_, holds := dir.Bytes[tp]
		return holds
	})
	switch {
	case wanted < 0:
		return protocol.LogDirNotFound
	case dirs[wanted].Offline:
		return protocol.KafkaStorageError
	case actual < 0:
		return protocol.ReplicaNotAvailable
	case actual != wanted:
		return protocol.PolicyViolation
	}
	return protocol.None
}

// answerLogDirs answers once for each partition, about the last dir that is named for it.
func answerLogDirs(request *kmsg.AlterReplicaLogDirsRequest, response *kmsg.AlterReplicaLogDirsResponse, outcome func(protocol.TopicPartition, string) protocol.Code) {
	paths := map[protocol.TopicPartition]string{}
	for _, dir := range request.Dirs {
		for _, topic := range dir.Topics {
			for _, number := range topic.Partitions {
				paths[protocol.TopicPartition{Topic: topic.Topic, Partition: number}] = dir.Dir
			}
		}
	}
	for name, numbers := range byTopic(paths) {
		topic := kmsg.AlterReplicaLogDirsResponseTopic{Topic: name}
		for _, number := range numbers {
			tp := protocol.TopicPartition{Topic: name, Partition: number}
			topic.Partitions = append(topic.Partitions,
				kmsg.AlterReplicaLogDirsResponseTopicPartition{Partition: number, ErrorCode: int16(outcome(tp, paths[tp]))})
		}
		response.Topics = append(response.Topics, topic)
	}
}
