package api

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/controller"
	"gregor/protocol"
	"gregor/zkclient"
)

// An unclean election picks the live replica with the best log, where Kafka picks the first.

func (s *session) electLeaders(request *kmsg.ElectLeadersRequest, response *kmsg.ElectLeadersResponse) {
	partitions := electedPartitions(request)
	var outcomes controller.Outcomes
	var err error
	if kind := controller.Election(request.ElectionType); kind == controller.PreferredElection || kind == controller.UncleanElection {
		ctx, cancel := s.controllerDeadline(request.TimeoutMillis)
		defer cancel()
		outcomes, err = s.Controller.ElectLeaders(ctx, kind, partitions)
	} else {
		err = protocol.Errorf(protocol.InvalidRequest, "there is no election of type %d", kind)
	}
	answerElections(response, partitions, outcomes, err)
}

func electedPartitions(request *kmsg.ElectLeadersRequest) (partitions []zkclient.TopicPartition) {
	if request.Topics != nil {
		partitions = []zkclient.TopicPartition{} // none, where nil is all
	}
	for _, topic := range request.Topics {
		for _, partition := range topic.Partitions {
			partitions = append(partitions, zkclient.TopicPartition{Topic: topic.Topic, Partition: partition})
		}
	}
	return partitions
}

func answerElections(response *kmsg.ElectLeadersResponse, partitions []zkclient.TopicPartition, outcomes controller.Outcomes, err error) {
	if err != nil {
		// Version 0 has no field for an error of the whole request.
		response.ErrorCode, outcomes = int16(protocol.CodeOf(err)), failAll(slices.Values(partitions), err)
	}
	for name, numbers := range byTopic(outcomes) {
		topic := kmsg.ElectLeadersResponseTopic{Topic: name}
		for _, number := range numbers {
			err := outcomes[zkclient.TopicPartition{Topic: name, Partition: number}]
			topic.Partitions = append(topic.Partitions,
				kmsg.ElectLeadersResponseTopicPartition{Partition: number, ErrorCode: int16(protocol.CodeOf(err)), ErrorMessage: protocol.MessageOf(err)})
		}
		response.Topics = append(response.Topics, topic)
	}
}

// controllerDeadline bounds a request to the controller.
func (s *session) controllerDeadline(timeoutMillis int32) (context.Context, context.CancelFunc) {
	return context.WithTimeout(s.ctx, cmp.Or(max(millis(timeoutMillis), 0), zooKeeperPatience))
}

func failAll(partitions iter.Seq[zkclient.TopicPartition], err error) controller.Outcomes {
	outcomes := controller.Outcomes{}
	for p := range partitions {
		outcomes[p] = err
	}
	return outcomes
}

// byTopic yields each topic with its partition numbers, in order.
func byTopic[V any](partitions map[zkclient.TopicPartition]V) iter.Seq2[string, []int32] {
	numbers := map[string][]int32{}
	for p := range partitions {
		numbers[p.Topic] = append(numbers[p.Topic], p.Partition)
	}
	return func(yield func(string, []int32) bool) {
		for _, name := range slices.Sorted(maps.Keys(numbers)) {
			if slices.Sort(numbers[name]); !yield(name, numbers[name]) {
				return
			}
		}
	}
}
