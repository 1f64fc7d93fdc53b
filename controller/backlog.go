package controller

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
	"gregor/zkclient"
)

// securityProtocolIDs are Kafka's numbers for them.
var securityProtocolIDs = map[string]int16{"PLAINTEXT": 0, "SSL": 1, "SASL_PLAINTEXT": 2, "SASL_SSL": 3}

// requestHeader lets a broker refuse a deposed controller, and requests meant for
// its own previous life.
type requestHeader struct {
	controllerID    int32
	controllerEpoch int32
	brokerEpoch     int64
}

// backlog is what one broker has yet to be told, and renders it as requests. It
// keeps the newest word on each partition.
type backlog struct {
	stops    map[partitionID]stop
	replicas map[partitionID]partitionInfo
	metadata map[partitionID]partitionInfo
	live     []zkclient.Broker
}

func newBacklog() *backlog {
	return &backlog{stops: map[partitionID]stop{}, replicas: map[partitionID]partitionInfo{}, metadata: map[partitionID]partitionInfo{}}
}

// add relies on stops being delivered first: one that is followed by a role stays,
// and one that follows a role replaces it.
func (b *backlog) add(update send) {
	for _, s := range update.stops {
		s.deleteLog = s.deleteLog || b.stops[s.partitionID].deleteLog
		b.stops[s.partitionID] = s
		delete(b.replicas, s.partitionID)
	}
	for _, info := range update.replicas {
		info.isNew = info.isNew || b.replicas[info.partitionID].isNew
		b.replicas[info.partitionID] = info
	}
	for _, info := range update.metadata {
		b.metadata[info.partitionID] = info
	}
	b.live = update.live
}

// byTopic returns each topic's entries, of which there is at least one, in order.
func byTopic[T any](entries map[partitionID]T) (topics [][]T) {
	ids := slices.SortedFunc(maps.Keys(entries), func(a, b partitionID) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), bytes.Compare(a.topicID[:], b.topicID[:]), cmp.Compare(a.Partition, b.Partition))
	})
	for i, id := range ids {
		if i == 0 || id.Topic != ids[i-1].Topic || id.topicID != ids[i-1].topicID {
			topics = append(topics, nil)
		}
		topics[len(topics)-1] = append(topics[len(topics)-1], entries[id])
	}
	return topics
}

func (b *backlog) stopReplica(header requestHeader) *kmsg.StopReplicaRequest {
	request := kmsg.NewPtrStopReplicaRequest()
	request.ControllerID, request.ControllerEpoch, request.BrokerEpoch = header.controllerID, header.controllerEpoch, header.brokerEpoch
	for _, stops := range byTopic(b.stops) {
		topic := kmsg.StopReplicaRequestTopic{Topic: stops[0].Topic}
		protocol.SetStoppedTopicID(&topic, stops[0].topicID)
		for _, s := range stops {
			topic.PartitionStates = append(topic.PartitionStates,
				kmsg.StopReplicaRequestTopicPartitionState{Partition: s.Partition, LeaderEpoch: s.leaderEpoch, Delete: s.deleteLog})
		}
		request.Topics = append(request.Topics, topic)
	}
	return request
}

func (b *backlog) leaderAndISR(header requestHeader, listener string) *kmsg.LeaderAndISRRequest {
	request := kmsg.NewPtrLeaderAndISRRequest()
	request.ControllerID, request.ControllerEpoch, request.BrokerEpoch = header.controllerID, header.controllerEpoch, header.brokerEpoch
	leaders := map[int32]bool{}
	for _, infos := range byTopic(b.replicas) {
		topic := kmsg.LeaderAndISRRequestTopicState{Topic: infos[0].Topic, TopicID: infos[0].topicID}
		for _, info := range infos {
			leaders[info.Leader] = true
			state := kmsg.LeaderAndISRRequestTopicPartition{
				Partition: info.Partition, ControllerEpoch: info.ControllerEpoch, Leader: info.Leader, LeaderEpoch: info.LeaderEpoch,
				ISR: info.ISR, ZKVersion: info.Version, Replicas: info.Replicas, AddingReplicas: info.Adding, RemovingReplicas: info.Removing, IsNew: info.isNew,
			}
			protocol.SetEligible(&state, info.Eligible)
			topic.PartitionStates = append(topic.PartitionStates, state)
		}
		request.TopicStates = append(request.TopicStates, topic)
	}
	for _, broker := range b.live {
		if endpoint, found := broker.Endpoint(listener); found && leaders[broker.ID] {
			request.LiveLeaders = append(request.LiveLeaders,
				kmsg.LeaderAndISRRequestLiveLeader{BrokerID: broker.ID, Host: endpoint.Host, Port: endpoint.Port})
		}
	}
	return request
}

func (b *backlog) updateMetadata(header requestHeader) *kmsg.UpdateMetadataRequest {
	request := kmsg.NewPtrUpdateMetadataRequest()
	request.ControllerID, request.ControllerEpoch, request.BrokerEpoch = header.controllerID, header.controllerEpoch, header.brokerEpoch
	// A deleted topic comes before another of its name.
	topics := byTopic(b.metadata)
	slices.SortStableFunc(topics, func(a, b []partitionInfo) int {
		return cmp.Compare(min(a[0].Leader, zkclient.NoLeader), min(b[0].Leader, zkclient.NoLeader))
	})
	for _, infos := range topics {
		topic := kmsg.UpdateMetadataRequestTopicState{Topic: infos[0].Topic, TopicID: infos[0].topicID}
		for _, info := range infos {
			topic.PartitionStates = append(topic.PartitionStates, kmsg.UpdateMetadataRequestTopicPartition{
				Partition: info.Partition, ControllerEpoch: info.ControllerEpoch, Leader: info.Leader, LeaderEpoch: info.LeaderEpoch,
				ISR: info.ISR, ZKVersion: info.Version, Replicas: info.Replicas, OfflineReplicas: info.offline,
			})
		}
		request.TopicStates = append(request.TopicStates, topic)
	}
	for _, broker := range b.live {
		live := kmsg.UpdateMetadataRequestLiveBroker{ID: broker.ID}
		if broker.Rack != "" {
			live.Rack = &broker.Rack
		}
		for _, endpoint := range broker.Endpoints {
			live.Endpoints = append(live.Endpoints, kmsg.UpdateMetadataRequestLiveBrokerEndpoint{
				Host: endpoint.Host, Port: endpoint.Port, ListenerName: endpoint.Listener,
				SecurityProtocol: securityProtocolIDs[endpoint.SecurityProtocol],
			})
		}
		request.LiveBrokers = append(request.LiveBrokers, live)
	}
	return request
}
