package api

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/conf"
	"gregor/controller/admin"
	"gregor/protocol"
	"gregor/zkclient"
)

// CreateTopics and CreatePartitions are served by every broker, where Kafka
// sends the client to the controller: either way they only write to ZooKeeper.

// unset in a request's partition count or replication factor asks for the default.
const unset = -1

// defaultTopic describes a topic as the broker's settings would have it.
func (s *session) defaultTopic(name string) admin.NewTopic {
	shape := conf.InternalTopic{Partitions: s.Settings.NumPartitions, ReplicationFactor: s.Settings.DefaultReplicationFactor}
	var config map[string]string
	switch name {
	case admin.OffsetsTopic:
		shape, config = s.Settings.OffsetsTopic, map[string]string{"compression.type": "producer"}
	case admin.TransactionStateTopic:
		shape, config = s.Settings.TransactionTopic, map[string]string{"compression.type": "uncompressed", "unclean.leader.election.enable": "false"}
		if minISR := s.Settings.TransactionMinISR; minISR > 0 {
			config["min.insync.replicas"] = strconv.Itoa(minISR)
		}
	}
	if config != nil {
		config["segment.bytes"] = strconv.Itoa(int(shape.SegmentBytes))
	}
	return admin.NewTopic{
		Name: name, Partitions: shape.Partitions, ReplicationFactor: cmp.Or(shape.ReplicationFactor, admin.DefaultReplicationFactor), Config: config,
	}
}

func (s *session) createTopics(request *kmsg.CreateTopicsRequest, response *kmsg.CreateTopicsResponse) {
	requested, repeated := distinct(request.Topics, func(t kmsg.CreateTopicsRequestTopic) string { return t.Topic })
	outcomes := make([]admin.Created, len(requested))
	var topics []admin.NewTopic
	var positions []int
	for i, wanted := range requested {
		topic, err := s.newTopic(wanted)
		if outcomes[i].Err = cmp.Or(repeated[wanted.Topic], s.checkTopic(wanted.Topic), err); outcomes[i].Err == nil {
			topics, positions = append(topics, topic), append(positions, i)
		}
	}
	ctx, cancel := context.WithTimeout(s.ctx, millis(request.TimeoutMillis))
	defer cancel()
	var settings *conf.Broker
	unreached := s.withZooKeeper(max(zooKeeperPatience, millis(request.TimeoutMillis)), func(ctx context.Context, zk *zkclient.Session) (err error) {
		if settings, err = admin.LiveSettings(ctx, zk, s.Settings); err != nil {
			return err
		}
		for i, created := range s.allowance(request.ValidateOnly).CreateTopics(ctx, zk, topics, request.ValidateOnly) {
			outcomes[positions[i]] = created
		}
		return nil
	})

	for i, outcome := range outcomes {
		answer := kmsg.NewCreateTopicsResponseTopic()
		answer.Topic = requested[i].Topic
		err := cmp.Or(outcome.Err, unreached)
		if err == nil {
			s.describeCreated(&answer, outcome, settings)
			if !request.ValidateOnly {
				err = s.awaitLeaders(ctx, outcome.Topic, 0)
			}
		}
		answer.ErrorCode, answer.ErrorMessage = int16(protocol.CodeOf(err)), protocol.MessageOf(err)
		response.Topics = append(response.Topics, answer)
	}
}

func (s *session) describeCreated(answer *kmsg.CreateTopicsResponseTopic, outcome admin.Created, settings *conf.Broker) {
	if answer.TopicID = outcome.Topic.ID; !s.may(describeConfigs, kmsg.ACLResourceTypeTopic, answer.Topic) {
		answer.ConfigErrorCode = int16(protocol.TopicAuthorizationFailed)
		return
	}
	answer.NumPartitions, answer.ReplicationFactor = int32(len(outcome.Topic.Replicas)), int16(len(outcome.Topic.Replicas[0]))
	for _, entry := range settings.DescribeTopic(outcome.Config) {
		answer.Configs = append(answer.Configs, kmsg.CreateTopicsResponseTopicConfig{
			Name: entry.Name, Value: entry.Value, ReadOnly: entry.ReadOnly, Source: int8(entry.Source), IsSensitive: entry.Sensitive,
		})
	}
}

// distinct keeps the first item of each name, and gives an error for the names that had more.
func distinct[T any](items []T, nameOf func(T) string) (first []T, repeated map[string]error) {
	repeated = map[string]error{}
	for _, item := range items {
		name := nameOf(item)
		if _, seen := repeated[name]; seen {
			repeated[name] = protocol.Errorf(protocol.InvalidRequest, "topic %q is in the request more than once", name)
		} else {
			first, repeated[name] = append(first, item), nil
		}
	}
	return first, repeated
}

func (s *session) newTopic(wanted kmsg.CreateTopicsRequestTopic) (admin.NewTopic, error) {
	topic := s.defaultTopic(wanted.Topic)
	if topic.Config == nil {
		topic.Config = map[string]string{}
	}
	for _, config := range wanted.Configs {
		if config.Value == nil {
			return topic, protocol.Errorf(protocol.InvalidConfig, "%q has no value", config.Name)
		}
		topic.Config[config.Name] = *config.Value
	}
	if len(wanted.ReplicaAssignment) == 0 {
		if wanted.NumPartitions != unset {
			topic.Partitions = wanted.NumPartitions
		}
		if wanted.ReplicationFactor != unset {
			topic.ReplicationFactor = wanted.ReplicationFactor
		}
		return topic, nil
	}
	if wanted.NumPartitions != unset || wanted.ReplicationFactor != unset {
		return topic, protocol.Errorf(protocol.InvalidRequest, "give either a replica assignment, or a partition count and replication factor")
	}
	slices.SortFunc(wanted.ReplicaAssignment, func(a, b kmsg.CreateTopicsRequestTopicReplicaAssignment) int {
		return cmp.Compare(a.Partition, b.Partition)
	})
	for i, assigned := range wanted.ReplicaAssignment {
		if assigned.Partition != int32(i) {
			return topic, protocol.Errorf(protocol.InvalidReplicaAssignment, "the assignment must number its partitions from 0, each once")
		}
		topic.Assignment = append(topic.Assignment, assigned.Replicas)
	}
	return topic, nil
}

// awaitLeaders waits until this broker knows a leader for each of the topic's partitions from this one on.
func (s *session) awaitLeaders(ctx context.Context, topic zkclient.Topic, from int32) error {
	err := s.Metadata.Await(ctx, func() bool {
		for known := s.Metadata.Topic(topic.Name); int(from) < len(topic.Replicas); from++ {
			if p := known.Partition(from); p == nil || p.Leader < 0 || !topic.ID.IsZero() && known.ID != topic.ID {
				return false
			}
		}
		return true
	})
	if err != nil {
		return protocol.Errorf(protocol.RequestTimedOut, "topic %q is stored, but its partition %d has no leader yet", topic.Name, from)
	}
	s.ledger.fulfil(topic.Name)
	return nil
}

func (s *session) createPartitions(request *kmsg.CreatePartitionsRequest, response *kmsg.CreatePartitionsResponse) {
	requested, repeated := distinct(request.Topics, func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic })
	ctx, cancel := context.WithTimeout(s.ctx, millis(request.TimeoutMillis))
	defer cancel()
	allowance := s.allowance(request.ValidateOnly)
	for _, wanted := range requested {
		err := cmp.Or(repeated[wanted.Topic], s.checkTopic(wanted.Topic))
		if err == nil {
			err = s.addPartitions(ctx, request, wanted, allowance)
		}
		response.Topics = append(response.Topics, kmsg.CreatePartitionsResponseTopic{
			Topic: wanted.Topic, ErrorCode: int16(protocol.CodeOf(err)), ErrorMessage: protocol.MessageOf(err),
		})
	}
}

func (s *session) addPartitions(ctx context.Context, request *kmsg.CreatePartitionsRequest, wanted kmsg.CreatePartitionsRequestTopic, allowance *admin.Allowance) error {
	var assignment [][]int32
	for _, assigned := range wanted.Assignment {
		assignment = append(assignment, assigned.Replicas)
	}
	var had int32
	if known := s.Metadata.Topic(wanted.Topic); known != nil {
		had = int32(len(known.Partitions))
	}
	var topic zkclient.Topic
	err := s.withZooKeeper(zooKeeperPatience, func(ctx context.Context, zk *zkclient.Session) (err error) {
		topic, err = allowance.AddPartitions(ctx, zk, wanted.Topic, wanted.Count, assignment, request.ValidateOnly)
		return err
	})
	if err != nil || request.ValidateOnly {
		return err
	}
	return s.awaitLeaders(ctx, topic, had)
}
