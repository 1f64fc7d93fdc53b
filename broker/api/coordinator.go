package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/coordinator"
	"gregor/broker/metadata"
	"gregor/controller/admin"
	"gregor/protocol"
	"gregor/zkclient"
)

// coordinatorTopics is indexed by the request's key type.
var coordinatorTopics = []string{admin.OffsetsTopic, admin.TransactionStateTopic}

func (s *session) findCoordinator(request *kmsg.FindCoordinatorRequest, response *kmsg.FindCoordinatorResponse) {
	id, endpoint, err := s.coordinator(request.CoordinatorType, request.CoordinatorKey)
	if err != nil {
		response.ErrorCode, response.ErrorMessage, response.NodeID, response.Port = int16(protocol.CodeOf(err)), protocol.MessageOf(err), -1, -1
		return
	}
	response.NodeID, response.Host, response.Port = id, endpoint.Host, endpoint.Port
}

func (s *session) coordinator(keyType int8, key string) (int32, *kmsg.UpdateMetadataRequestLiveBrokerEndpoint, error) {
	if keyType < 0 || int(keyType) >= len(coordinatorTopics) {
		return 0, nil, protocol.Errorf(protocol.InvalidRequest, "there is no coordinator of type %d", keyType)
	}
	check := s.checkGroup
	if coordinatorTopics[keyType] == admin.TransactionStateTopic {
		check = s.checkTransactionalID
	}
	if err := check(key); err != nil {
		return 0, nil, err
	}
	topic, err := s.coordinatorTopic(coordinatorTopics[keyType])
	if err != nil {
		return 0, nil, err
	}
	p := &topic.Partitions[coordinator.PartitionOf(key, len(topic.Partitions))]
	endpoint := s.Metadata.Cluster().Endpoint(p.Leader, s.conn.Listener)
	if endpoint == nil {
		return 0, nil, protocol.Errorf(protocol.CoordinatorNotAvailable, "%s-%d has no leader", topic.Name, p.Partition)
	}
	return p.Leader, endpoint, nil
}

// coordinatorTopic returns an internal topic, or starts to create it.
func (s *session) coordinatorTopic(name string) (*metadata.Topic, error) {
	if topic := s.Metadata.Topic(name); topic != nil && len(topic.Partitions) > 0 {
		return topic, nil
	}
	err := s.withZooKeeper(zooKeeperPatience, func(ctx context.Context, zk *zkclient.Session) error {
		_, err := admin.CreateTopic(ctx, zk, s.defaultTopic(name), false)
		return err
	})
	if code := protocol.CodeOf(err); code != protocol.None && code != protocol.TopicAlreadyExists {
		return nil, protocol.Errorf(protocol.CoordinatorNotAvailable, "cannot create %s: %v", name, err)
	}
	return nil, protocol.Errorf(protocol.CoordinatorNotAvailable, "%s is being created", name)
}
