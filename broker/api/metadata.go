package api

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/metadata"
	"gregor/broker/security/acl"
	"gregor/controller/admin"
	"gregor/protocol"
	"gregor/zkclient"
)

func (s *session) metadata(request *kmsg.MetadataRequest, response *kmsg.MetadataResponse) error {
	if slices.ContainsFunc(request.Topics, func(t kmsg.MetadataRequestTopic) bool { return t.Topic == nil }) {
		refuseTopicIDs(request, response)
		return nil
	}
	// Until the controller has spoken there is no broker to name, and clients take that as fatal.
	ctx, cancel := context.WithTimeout(s.ctx, zooKeeperPatience)
	defer cancel()
	if s.Metadata.Await(ctx, func() bool { return len(s.Metadata.Cluster().Brokers) > 0 }) != nil {
		return errors.New("no controller has described the cluster yet")
	}
	topics, missing, denied := s.requestedTopics(request)
	if err := s.reserveMetadata(topics); err != nil {
		return err
	}
	cluster := s.Metadata.Cluster()
	response.ClusterID, response.ControllerID = &s.ClusterID, cluster.ControllerID
	for _, broker := range cluster.Brokers {
		if endpoint := cluster.Endpoint(broker.ID, s.conn.Listener); endpoint != nil {
			response.Brokers = append(response.Brokers, kmsg.MetadataResponseBroker{NodeID: broker.ID, Host: endpoint.Host, Port: endpoint.Port, Rack: broker.Rack})
		}
	}
	if request.IncludeClusterAuthorizedOperations {
		if response.AuthorizedOperations = 0; s.mayOnCluster(describe) {
			response.AuthorizedOperations = s.Authorizer.Operations(s.client, kmsg.ACLResourceTypeCluster, acl.ClusterName)
		}
	}
	add := func(name string, code protocol.Code) *kmsg.MetadataResponseTopic {
		answer := kmsg.NewMetadataResponseTopic()
		answer.Topic, answer.ErrorCode, answer.IsInternal = &name, int16(code), admin.IsInternal(name)
		if request.IncludeTopicAuthorizedOperations && code != protocol.TopicAuthorizationFailed {
			answer.AuthorizedOperations = s.Authorizer.Operations(s.client, kmsg.ACLResourceTypeTopic, name)
		}
		response.Topics = append(response.Topics, answer)
		return &response.Topics[len(response.Topics)-1]
	}
	for _, topic := range topics {
		answer := add(topic.Name, protocol.None)
		answer.TopicID, answer.Partitions = topic.ID, make([]kmsg.MetadataResponseTopicPartition, len(topic.Partitions))
		for i := range topic.Partitions {
			answer.Partitions[i] = s.describePartition(cluster, &topic.Partitions[i], request.Version)
		}
	}
	autoCreate := s.Settings.AutoCreateTopics && (request.Version < 4 || request.AllowAutoTopicCreation)
	for i, code := range s.missingTopicCodes(missing, autoCreate) {
		add(missing[i], code)
	}
	for _, name := range denied {
		add(name, protocol.TopicAuthorizationFailed).IsInternal = false
	}
	return nil
}

// refuseTopicIDs fails every topic. Versions 10 and 11 have room to ask for one by its id, but that works only from 12.
func refuseTopicIDs(request *kmsg.MetadataRequest, response *kmsg.MetadataResponse) {
	for _, wanted := range request.Topics {
		answer := kmsg.NewMetadataResponseTopic()
		answer.Topic, answer.TopicID, answer.ErrorCode = new(orEmpty(wanted.Topic)), wanted.TopicID, int16(protocol.InvalidRequest)
		response.Topics = append(response.Topics, answer)
	}
}

func (s *session) requestedTopics(request *kmsg.MetadataRequest) (topics []*metadata.Topic, missing, denied []string) {
	if request.Topics == nil || request.Version == 0 && len(request.Topics) == 0 {
		for _, topic := range s.Metadata.Topics() {
			if s.shows(kmsg.ACLResourceTypeTopic, topic.Name) {
				topics = append(topics, topic)
			}
		}
		return topics, nil, nil
	}
	seen := map[string]bool{}
	for _, wanted := range request.Topics {
		name := *wanted.Topic
		if seen[name] {
			continue
		}
		seen[name] = true
		if s.checkTopic(name) != nil {
			denied = append(denied, name)
		} else if topic := s.Metadata.Topic(name); topic != nil {
			topics = append(topics, topic)
		} else {
			missing = append(missing, name)
		}
	}
	return topics, missing, denied
}

func (s *session) describePartition(cluster *metadata.Cluster, p *metadata.Partition, version int16) kmsg.MetadataResponseTopicPartition {
	answer := kmsg.MetadataResponseTopicPartition{
		Partition: p.Partition, Leader: p.Leader, LeaderEpoch: p.LeaderEpoch, Replicas: p.Replicas, ISR: p.ISR, OfflineReplicas: p.OfflineReplicas,
	}
	isDown := func(id int32) bool { return cluster.Endpoint(id, s.conn.Listener) == nil }
	// Clients of version 0 look every replica up in the list of brokers, and fail on one that is not there.
	if version == 0 && slices.ContainsFunc(p.Replicas, isDown) {
		answer.Replicas, answer.ISR = slices.DeleteFunc(slices.Clone(p.Replicas), isDown), slices.DeleteFunc(slices.Clone(p.ISR), isDown)
		answer.ErrorCode = int16(protocol.ReplicaNotAvailable)
	}
	if isDown(p.Leader) {
		answer.Leader, answer.ErrorCode = metadata.NoLeader, int16(protocol.LeaderNotAvailable)
	}
	return answer
}

// missingTopicCodes says why each topic has no metadata, after starting to create them if it may.
func (s *session) missingTopicCodes(names []string, autoCreate bool) []protocol.Code {
	codes := make([]protocol.Code, len(names))
	var topics []admin.NewTopic
	var positions []int
	for i, name := range names {
		switch {
		case admin.CheckTopicName(name) != nil:
			codes[i] = protocol.InvalidTopic
		case autoCreate && s.checkTopicBy(rules[kmsg.CreateTopics], name) != nil:
			codes[i] = protocol.TopicAuthorizationFailed
		case autoCreate:
			codes[i], topics, positions = protocol.LeaderNotAvailable, append(topics, s.defaultTopic(name)), append(positions, i)
		default:
			codes[i] = protocol.UnknownTopicOrPartition
		}
	}
	if len(topics) == 0 {
		return codes
	}
	// If ZooKeeper is away the client is told to ask again, as it is while a topic is being created.
	_ = s.withZooKeeper(zooKeeperPatience, func(ctx context.Context, zk *zkclient.Session) error {
		for i, created := range s.allowance(false).CreateTopics(ctx, zk, topics, false) {
			if code := protocol.CodeOf(created.Err); code != protocol.None && code != protocol.TopicAlreadyExists && code != protocol.RequestTimedOut {
				codes[positions[i]] = code
			}
		}
		return nil
	})
	return codes
}
