package api

import (
	"maps"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/controller"
	"gregor/protocol"
	"gregor/zkclient"
)

// A cancellation is refused if only the replicas that it would drop are live and in sync.

func (s *session) alterReassignments(request *kmsg.AlterPartitionAssignmentsRequest, response *kmsg.AlterPartitionAssignmentsResponse) {
	targets := reassignmentTargets(request)
	ctx, cancel := s.controllerDeadline(request.TimeoutMillis)
	defer cancel()
	outcomes, err := s.Controller.Reassign(ctx, targets)
	answerReassignments(response, targets, outcomes, err)
}

func reassignmentTargets(request *kmsg.AlterPartitionAssignmentsRequest) zkclient.Targets {
	targets := zkclient.Targets{}
	for _, topic := range request.Topics {
		for _, partition := range topic.Partitions {
			targets[zkclient.TopicPartition{Topic: topic.Topic, Partition: partition.Partition}] = partition.Replicas
		}
	}
	return targets
}

func answerReassignments(response *kmsg.AlterPartitionAssignmentsResponse, targets zkclient.Targets, outcomes controller.Outcomes, err error) {
	if err != nil {
		response.ErrorCode, response.ErrorMessage, outcomes = int16(protocol.CodeOf(err)), protocol.MessageOf(err), failAll(maps.Keys(targets), err)
	}
	for name, numbers := range byTopic(outcomes) {
		topic := kmsg.AlterPartitionAssignmentsResponseTopic{Topic: name}
		for _, number := range numbers {
			err := outcomes[zkclient.TopicPartition{Topic: name, Partition: number}]
			topic.Partitions = append(topic.Partitions, kmsg.AlterPartitionAssignmentsResponseTopicPartition{
				Partition: number, ErrorCode: int16(protocol.CodeOf(err)), ErrorMessage: protocol.MessageOf(err),
			})
		}
		response.Topics = append(response.Topics, topic)
	}
}

func (s *session) listReassignments(request *kmsg.ListPartitionReassignmentsRequest, response *kmsg.ListPartitionReassignmentsResponse) {
	ctx, cancel := s.controllerDeadline(request.TimeoutMillis)
	defer cancel()
	moving, err := s.Controller.Reassignments(ctx)
	response.ErrorCode, response.ErrorMessage = int16(protocol.CodeOf(err)), protocol.MessageOf(err)
	if request.Topics != nil {
		all := moving
		moving = map[zkclient.TopicPartition]zkclient.Assignment{}
		for _, topic := range request.Topics {
			for _, number := range topic.Partitions {
				if p := (zkclient.TopicPartition{Topic: topic.Topic, Partition: number}); all[p].Moving() {
					moving[p] = all[p]
				}
			}
		}
	}
	for name, numbers := range byTopic(moving) {
		topic := kmsg.ListPartitionReassignmentsResponseTopic{Topic: name}
		for _, number := range numbers {
			a := moving[zkclient.TopicPartition{Topic: name, Partition: number}]
			topic.Partitions = append(topic.Partitions, kmsg.ListPartitionReassignmentsResponseTopicPartition{
				Partition: number, Replicas: a.Replicas, AddingReplicas: a.Adding, RemovingReplicas: a.Removing,
			})
		}
		response.Topics = append(response.Topics, topic)
	}
}
