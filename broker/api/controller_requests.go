package api

import (
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/replica"
	"gregor/protocol"
)

// controllerFence applies controllers' requests one at a time, and none from before the latest.
type controllerFence struct {
	mu    sync.Mutex
	epoch int32
}

// fromController runs apply unless the request is from a deposed controller, or for an earlier life of this broker.
func (s *session) fromController(controllerEpoch int32, brokerEpoch int64, apply func() error) (refusal protocol.Code, err error) {
	s.fence.mu.Lock()
	defer s.fence.mu.Unlock()
	switch {
	case brokerEpoch < s.BrokerEpoch():
		return protocol.StaleBrokerEpoch, nil
	case controllerEpoch < s.fence.epoch:
		return protocol.StaleControllerEpoch, nil
	}
	s.fence.epoch = controllerEpoch
	return protocol.None, apply()
}

// leaderAndISR closes the connection if it could not act, since that is what makes the controller try again.
func (s *session) leaderAndISR(request *kmsg.LeaderAndISRRequest, response *kmsg.LeaderAndISRResponse) error {
	var assignments []replica.Assignment
	seen := map[protocol.TopicPartition]bool{}
	for _, topic := range request.TopicStates {
		for _, state := range topic.PartitionStates {
			tp := protocol.TopicPartition{Topic: topic.Topic, Partition: state.Partition}
			if seen[tp] {
				return fmt.Errorf("%q is named twice", tp)
			}
			seen[tp] = true
			assignments = append(assignments, replica.Assignment{
				TopicPartition: tp, TopicID: topic.TopicID, Leader: state.Leader, LeaderEpoch: state.LeaderEpoch, ISR: state.ISR,
			})
		}
	}
	refusal, err := s.fromController(request.ControllerEpoch, request.BrokerEpoch, func() error {
		outcomes, err := s.Replicas.Apply(s.ctx, assignments)
		if err != nil {
			return err
		}
		for _, topic := range request.TopicStates {
			answers := kmsg.LeaderAndISRResponseTopic{TopicID: topic.TopicID}
			for i, state := range topic.PartitionStates {
				answers.Partitions = append(answers.Partitions, kmsg.LeaderAndISRResponseTopicPartition{
					Partition: state.Partition, ErrorCode: int16(protocol.CodeOf(outcomes[i])),
				})
			}
			response.Topics, outcomes = append(response.Topics, answers), outcomes[len(topic.PartitionStates):]
		}
		return nil
	})
	response.ErrorCode = int16(refusal)
	return err
}

func (s *session) updateMetadata(request *kmsg.UpdateMetadataRequest, response *kmsg.UpdateMetadataResponse) error {
	refusal, err := s.fromController(request.ControllerEpoch, request.BrokerEpoch, func() error {
		s.Metadata.Update(request)
		return nil
	})
	response.ErrorCode = int16(refusal)
	return err
}
