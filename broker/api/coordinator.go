package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/coordinator"
	"gregor/controller/admin"
	"gregor/protocol"
	"gregor/zkclient"
)

// FindCoordinator names the broker that Kafka would. The group and transaction
// APIs are not served, which clients learn from ApiVersions, and InitProducerId
// refuses a transactional id.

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
	name := coordinatorTopics[keyType]
	topic := s.Metadata.Topic(name)
	if topic == nil || len(topic.Partitions) == 0 {
		err := s.withZooKeeper(zooKeeperPatience, func(ctx context.Context, zk *zkclient.Session) error {
			_, err := admin.CreateTopic(ctx, zk, s.defaultTopic(name), false)
			return err
		})
		if code := protocol.CodeOf(err); code != protocol.None && code != protocol.TopicAlreadyExists {
			return 0, nil, protocol.Errorf(protocol.CoordinatorNotAvailable, "cannot create %s: %v", name, err)
		}
		return 0, nil, protocol.Errorf(protocol.CoordinatorNotAvailable, "%s is being created", name)
	}
	p := &topic.Partitions[coordinator.PartitionOf(key, len(topic.Partitions))]
	endpoint := s.Metadata.Cluster().Endpoint(p.Leader, s.conn.Listener)
	if endpoint == nil {
		return 0, nil, protocol.Errorf(protocol.CoordinatorNotAvailable, "%s-%d has no leader", name, p.Partition)
	}
	return p.Leader, endpoint, nil
}

func (s *session) initProducerID(request *kmsg.InitProducerIDRequest, response *kmsg.InitProducerIDResponse) {
	response.ProducerID, response.ProducerEpoch = -1, -1
	if request.TransactionalID != nil {
		response.ErrorCode = int16(protocol.UnsupportedVersion)
		return
	}
	ctx, cancel := context.WithTimeout(s.ctx, zooKeeperPatience)
	defer cancel()
	id, err := s.ProducerIDs.Next(ctx)
	if err != nil {
		s.Logger.WithError(err).Warn("Cannot reserve producer ids")
		response.ErrorCode = int16(protocol.CoordinatorLoadInProgress)
		return
	}
	response.ProducerID, response.ProducerEpoch = id, 0
}
