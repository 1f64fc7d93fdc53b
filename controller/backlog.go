package controller

import (
	"iter"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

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

// backlog is what one broker has yet to be told, and renders it as requests.
type backlog struct {
	replicas latest
	metadata latest
	live     []zkclient.Broker
}

func newBacklog() *backlog { return &backlog{replicas: latest{}, metadata: latest{}} }

func (b *backlog) add(update send) {
	b.replicas.add(update.replicas)
	b.metadata.add(update.metadata)
	b.live = update.live
}

// latest holds the newest word on each partition, by topic.
type latest map[string]topicNews

type topicNews struct {
	id         zkclient.UUID
	partitions map[int32]partitionInfo
}

func (l latest) add(infos []partitionInfo) {
	for _, info := range infos {
		news, found := l[info.Topic]
		if !found || news.id != info.topicID {
			news = topicNews{id: info.topicID, partitions: map[int32]partitionInfo{}}
			l[info.Topic] = news
		}
		info.isNew = info.isNew || news.partitions[info.Partition].isNew
		news.partitions[info.Partition] = info
	}
}

// inOrder yields each topic's partitions, of which there is at least one.
func (l latest) inOrder() iter.Seq[[]partitionInfo] {
	return func(yield func([]partitionInfo) bool) {
		for _, name := range slices.Sorted(maps.Keys(l)) {
			infos := slices.SortedFunc(maps.Values(l[name].partitions), func(a, b partitionInfo) int {
				return compareNames(a.TopicPartition, b.TopicPartition)
			})
			if !yield(infos) {
				return
			}
		}
	}
}

func (b *backlog) leaderAndISR(header requestHeader, listener string) *kmsg.LeaderAndISRRequest {
	request := kmsg.NewPtrLeaderAndISRRequest()
	request.ControllerID, request.ControllerEpoch, request.BrokerEpoch = header.controllerID, header.controllerEpoch, header.brokerEpoch
	leaders := map[int32]bool{}
	for infos := range b.replicas.inOrder() {
		topic := kmsg.LeaderAndISRRequestTopicState{Topic: infos[0].Topic, TopicID: infos[0].topicID}
		for _, info := range infos {
			leaders[info.Leader] = true
			topic.PartitionStates = append(topic.PartitionStates, kmsg.LeaderAndISRRequestTopicPartition{
				Partition: info.Partition, ControllerEpoch: info.ControllerEpoch, Leader: info.Leader, LeaderEpoch: info.LeaderEpoch,
				ISR: info.ISR, ZKVersion: info.Version, Replicas: info.replicas, IsNew: info.isNew,
			})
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
	for infos := range b.metadata.inOrder() {
		topic := kmsg.UpdateMetadataRequestTopicState{Topic: infos[0].Topic, TopicID: infos[0].topicID}
		for _, info := range infos {
			topic.PartitionStates = append(topic.PartitionStates, kmsg.UpdateMetadataRequestTopicPartition{
				Partition: info.Partition, ControllerEpoch: info.ControllerEpoch, Leader: info.Leader, LeaderEpoch: info.LeaderEpoch,
				ISR: info.ISR, ZKVersion: info.Version, Replicas: info.replicas, OfflineReplicas: info.offline,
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
