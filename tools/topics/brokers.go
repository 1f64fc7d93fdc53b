package topics

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/controller/admin"
	"gregor/protocol"
	"gregor/tools/client"
	"gregor/tools/manage"
)

var errEmptyAnswer = errors.New("the broker's answer leaves out the topic; check the outcome with --describe")

// brokerCluster works through Kafka's admin requests.
type brokerCluster struct{ client *client.Client }

func (c brokerCluster) names(ctx context.Context) ([]string, error) {
	topics, err := c.client.Topics(ctx, nil, false)
	names := make([]string, len(topics))
	for i, topic := range topics {
		names[i] = *topic.Topic
	}
	return names, err
}

func (c brokerCluster) describe(ctx context.Context, names []string) ([]description, error) {
	topics, err := c.client.Topics(ctx, names, false)
	if err != nil {
		return nil, err
	}
	configs, err := c.client.TopicConfigs(ctx, names...)
	if err != nil {
		return nil, err
	}
	adding := sync.OnceValue(func() map[protocol.TopicPartition]int { return c.addingReplicas(ctx) })
	var descriptions []description
	for _, topic := range topics {
		if topic.ErrorCode == kerr.UnknownTopicOrPartition.Code {
			continue
		}
		if err := kerr.ErrorForCode(topic.ErrorCode); err != nil {
			return nil, fmt.Errorf("cannot describe topic %q: %w", *topic.Topic, client.Explain(err))
		}
		d := description{name: *topic.Topic, id: topic.TopicID, overrides: map[string]string{}}
		for _, config := range configs[d.name] {
			if config.Source == kmsg.ConfigSourceDynamicTopicConfig && config.Value != nil {
				d.overrides[config.Name] = *config.Value
			}
			if config.Name == "min.insync.replicas" && config.Value != nil {
				if d.minISR, err = strconv.Atoi(*config.Value); err != nil {
					return nil, fmt.Errorf("min.insync.replicas of topic %q: %w", d.name, err)
				}
			}
		}
		for _, p := range topic.Partitions {
			described := partition{id: p.Partition, leader: p.Leader, replicas: p.Replicas, isr: p.ISR}
			if len(p.ISR) < len(p.Replicas) {
				described.adding = adding()[protocol.TopicPartition{Topic: d.name, Partition: p.Partition}]
			}
			d.partitions = append(d.partitions, described)
		}
		descriptions = append(descriptions, d)
	}
	return descriptions, nil
}

// addingReplicas finds none if the cluster is too old to say or has no controller, when describing matters most.
func (c brokerCluster) addingReplicas(ctx context.Context) map[protocol.TopicPartition]int {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	adding := map[protocol.TopicPartition]int{}
	if response, err := kmsg.NewPtrListPartitionReassignmentsRequest().RequestWith(ctx, c.client); err == nil {
		for _, topic := range response.Topics {
			for _, p := range topic.Partitions {
				adding[protocol.TopicPartition{Topic: topic.Topic, Partition: p.Partition}] = len(p.AddingReplicas)
			}
		}
	}
	return adding
}

func (c brokerCluster) create(ctx context.Context, topic admin.NewTopic) error {
	wanted := kmsg.NewCreateTopicsRequestTopic()
	wanted.Topic, wanted.NumPartitions, wanted.ReplicationFactor = topic.Name, topic.Partitions, topic.ReplicationFactor
	for partition, replicas := range topic.Assignment {
		wanted.ReplicaAssignment = append(wanted.ReplicaAssignment,
			kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(partition), Replicas: replicas})
	}
	for key, value := range topic.Config {
		wanted.Configs = append(wanted.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, wanted)
	response, err := request.RequestWith(ctx, c.client)
	if err != nil {
		return err
	}
	if len(response.Topics) == 0 {
		return errEmptyAnswer
	}
	return client.Refusal(response.Topics[0].ErrorCode, response.Topics[0].ErrorMessage)
}

func (c brokerCluster) addPartitions(ctx context.Context, name string, total int32, assignment [][]int32) error {
	wanted := kmsg.NewCreatePartitionsRequestTopic()
	wanted.Topic, wanted.Count = name, total
	for _, replicas := range assignment {
		wanted.Assignment = append(wanted.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: replicas})
	}
	request := kmsg.NewPtrCreatePartitionsRequest()
	request.Topics = append(request.Topics, wanted)
	response, err := request.RequestWith(ctx, c.client)
	if err != nil {
		return err
	}
	if len(response.Topics) == 0 {
		return errEmptyAnswer
	}
	return client.Refusal(response.Topics[0].ErrorCode, response.Topics[0].ErrorMessage)
}

func (c brokerCluster) alterConfig(ctx context.Context, change manage.Change) error {
	return manage.Brokers{Client: c.client}.Alter(ctx, change)
}

func (c brokerCluster) delete(ctx context.Context, name string) (string, error) {
	request := kmsg.NewPtrDeleteTopicsRequest()
	request.TopicNames = []string{name} // up to version 5
	request.Topics = []kmsg.DeleteTopicsRequestTopic{{Topic: &name}}
	response, err := request.RequestWith(ctx, c.client)
	if err != nil {
		return "", err
	}
	if len(response.Topics) == 0 {
		return "", errEmptyAnswer
	}
	return fmt.Sprintf("Deleted topic %s.", name), client.Refusal(response.Topics[0].ErrorCode, response.Topics[0].ErrorMessage)
}

// markedForDeletion finds none, as no request shows the marks.
func (brokerCluster) markedForDeletion(context.Context) ([]string, error) { return nil, nil }
