package api

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"

	"gregor/broker/replica"
	"gregor/protocol"
)

// controllerFence applies controllers' requests one at a time, and none from before the latest.
type controllerFence struct {
	// turn is held across calls to ZooKeeper, so the wait for it ends with the connection.
	turn  *semaphore.Weighted
	made  sync.Once
	epoch int32
	// describedBy is the controller epoch and broker epoch of the last UpdateMetadata.
	describedBy [2]int64
}

// fromController runs apply unless the request is from a deposed controller, or for an earlier life of this broker.
func (s *session) fromController(controllerEpoch int32, brokerEpoch int64, apply func() error) (refusal protocol.Code, err error) {
	s.fence.made.Do(func() { s.fence.turn = semaphore.NewWeighted(1) })
	if err := s.fence.turn.Acquire(s.ctx, 1); err != nil {
		return protocol.None, err
	}
	defer s.fence.turn.Release(1)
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
	addresses := map[int32]string{}
	for _, leader := range request.LiveLeaders {
		addresses[leader.BrokerID] = net.JoinHostPort(leader.Host, strconv.Itoa(int(leader.Port)))
	}
	for _, topic := range request.TopicStates {
		for _, state := range topic.PartitionStates {
			tp := protocol.TopicPartition{Topic: topic.Topic, Partition: state.Partition}
			if seen[tp] {
				return fmt.Errorf("%q is named twice", tp)
			}
			seen[tp] = true
			assignments = append(assignments, replica.Assignment{
				TopicPartition: tp, TopicID: topic.TopicID, Leader: state.Leader, LeaderEpoch: state.LeaderEpoch, LeaderAddress: addresses[state.Leader],
				Replicas: state.Replicas, ISR: state.ISR, Eligible: protocol.Eligible(&state), Adding: len(state.AddingReplicas), IsNew: state.IsNew,
			})
		}
	}
	refusal, err := s.fromController(request.ControllerEpoch, request.BrokerEpoch, func() error {
		// Bounded, since an expired session is replaced only once this lets go of the replicas.
		ctx, cancel := context.WithTimeout(s.ctx, zooKeeperPatience)
		defer cancel()
		outcomes, err := s.Replicas.Apply(ctx, assignments)
		if err != nil {
			return err
		}
		for _, topic := range request.TopicStates {
			answers := kmsg.LeaderAndISRResponseTopic{TopicID: topic.TopicID}
			for i, state := range topic.PartitionStates {
				answer := kmsg.LeaderAndISRResponseTopicPartition{Partition: state.Partition, ErrorCode: int16(protocol.CodeOf(outcomes[i].Err))}
				if report := outcomes[i].Report; report != nil {
					protocol.SetLogReport(&answer, *report)
				}
				answers.Partitions = append(answers.Partitions, answer)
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
		// A controller's first word to each life of a broker is the whole cluster.
		from := [2]int64{int64(request.ControllerEpoch), request.BrokerEpoch}
		whole := from != s.fence.describedBy
		s.fence.describedBy = from
		if s.Metadata.Update(request, whole); whole {
			s.sweep()
		}
		return nil
	})
	response.ErrorCode = int16(refusal)
	return err
}

func (s *session) sweep() {
	ctx, cancel := context.WithTimeout(s.ctx, zooKeeperPatience)
	defer cancel()
	err := s.Replicas.Sweep(ctx, func(tp protocol.TopicPartition, id protocol.TopicID) bool {
		topic := s.Metadata.Topic(tp.Topic)
		p := topic.Partition(tp.Partition)
		return p != nil && topic.ID == id && slices.Contains(p.Replicas, s.Settings.ID)
	})
	if err != nil && s.ctx.Err() == nil {
		s.Logger.WithError(err).Warn("Logs that this broker no longer hosts may stay until its next start")
	}
}

func (s *session) stopReplica(request *kmsg.StopReplicaRequest, response *kmsg.StopReplicaResponse) error {
	var orders []replica.Stop
	for _, topic := range request.Topics {
		for _, state := range topic.PartitionStates {
			orders = append(orders, replica.Stop{
				TopicPartition: protocol.TopicPartition{Topic: topic.Topic, Partition: state.Partition},
				TopicID:        protocol.StoppedTopicID(&topic), LeaderEpoch: state.LeaderEpoch, Delete: state.Delete,
			})
		}
	}
	refusal, err := s.fromController(request.ControllerEpoch, request.BrokerEpoch, func() error {
		outcomes, err := s.Replicas.Stop(s.ctx, orders)
		for i, err := range outcomes {
			response.Partitions = append(response.Partitions, kmsg.StopReplicaResponsePartition{
				Topic: orders[i].Topic, Partition: orders[i].Partition, ErrorCode: int16(protocol.CodeOf(err)),
			})
		}
		return err
	})
	response.ErrorCode = int16(refusal)
	return err
}
