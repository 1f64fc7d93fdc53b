package manage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
	"gregor/tools/client"
	"gregor/tools/offsets"
	"gregor/zkclient"
)

// ErrBrokerDown is why a broker cannot be described.
var ErrBrokerDown = errors.New("is not live")

// Brokers works through Kafka's admin requests. Each call has the client's time for one operation.
type Brokers struct{ *client.Client }

// live returns the live brokers as resources, in order.
func (c Brokers) live(ctx context.Context) ([]Resource, error) {
	brokers, err := c.LiveBrokers(ctx)
	resources := make([]Resource, len(brokers))
	for i, broker := range brokers {
		resources[i] = Broker(broker.NodeID)
	}
	return resources, err
}

// Resources implements Cluster.
func (c Brokers) Resources(ctx context.Context, kind kmsg.ConfigResourceType) (resources []Resource, err error) {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	if kind == kmsg.ConfigResourceTypeBroker {
		resources, err = c.live(ctx)
		return append(resources, Broker(zkclient.AllBrokers)), err
	}
	topics, err := c.Topics(ctx, nil, false)
	for _, topic := range topics {
		resources = append(resources, Topic(*topic.Topic))
	}
	slices.SortFunc(resources, func(a, b Resource) int { return cmp.Compare(a.Name, b.Name) })
	return resources, err
}

// firstDown returns the first of the resources that is a broker and is not live, if any.
func (c Brokers) firstDown(ctx context.Context, resources []Resource) (down *Resource, err error) {
	isBroker := func(r Resource) bool { return !r.IsTopic() && r.Name != "" }
	if !slices.ContainsFunc(resources, isBroker) {
		return nil, nil
	}
	live, err := c.live(ctx)
	if i := slices.IndexFunc(resources, func(r Resource) bool { return isBroker(r) && !slices.Contains(live, r) }); i >= 0 && err == nil {
		return &resources[i], nil
	}
	return nil, err
}

// Describe implements Cluster.
func (c Brokers) Describe(ctx context.Context, resources ...Resource) (map[Resource][]Setting, error) {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	if down, err := c.firstDown(ctx, resources); down != nil {
		return nil, fmt.Errorf("%v %w, and only it can describe itself; start it, or use --zookeeper", down, ErrBrokerDown)
	} else if err != nil || len(resources) == 0 {
		return nil, err
	}
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.IncludeSynonyms = true
	for _, r := range resources {
		request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: r.Kind, ResourceName: r.Name})
	}
	response, err := request.RequestWith(ctx, c)
	if err != nil {
		return nil, err
	}
	described := map[Resource][]Setting{}
	for _, answer := range response.Resources {
		r := Resource{answer.ResourceType, answer.ResourceName}
		if err := refusalAbout(r, answer.ErrorCode, answer.ErrorMessage); err != nil {
			return nil, err
		}
		for _, config := range answer.Configs {
			// Version 0 says only whether a value is a default.
			own := config.Source == r.ownSource() || response.Version == 0 && r.IsTopic() && !config.IsDefault
			described[r] = append(described[r], Setting{Name: config.Name, Value: config.Value, Own: own, Sensitive: config.IsSensitive, Synonyms: config.ConfigSynonyms})
		}
		slices.SortFunc(described[r], func(a, b Setting) int { return cmp.Compare(a.Name, b.Name) })
	}
	return described, nil
}

// Alter implements Cluster.
func (c Brokers) Alter(ctx context.Context, changes ...Change) error {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	request := kmsg.NewPtrIncrementalAlterConfigsRequest()
	var resources []Resource
	for _, change := range changes {
		resources = append(resources, change.Resource)
		request.Resources = append(request.Resources, change.request())
	}
	var via kmsg.Requestor = c
	down, err := c.firstDown(ctx, resources)
	if err != nil || len(changes) == 0 {
		return err
	}
	if down != nil {
		// The client would wait for that broker. Any of Gregor's can stand in.
		live, err := c.LiveBrokers(ctx)
		if err != nil {
			return err
		}
		via = c.Broker(int(live[0].NodeID))
	}
	response, err := request.RequestWith(ctx, via)
	if err != nil {
		return err
	}
	for _, answer := range response.Resources {
		if err := refusalAbout(Resource{answer.ResourceType, answer.ResourceName}, answer.ErrorCode, answer.ErrorMessage); err != nil {
			return err
		}
	}
	return nil
}

func (c Change) request() kmsg.IncrementalAlterConfigsRequestResource {
	request := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: c.Kind, ResourceName: c.Name}
	for key, value := range c.Set {
		request.Configs = append(request.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: key, Op: kmsg.IncrementalAlterConfigOpSet, Value: &value})
	}
	for _, key := range slices.Compact(slices.Sorted(slices.Values(c.Remove))) {
		if _, set := c.Set[key]; !set {
			request.Configs = append(request.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: key, Op: kmsg.IncrementalAlterConfigOpDelete})
		}
	}
	return request
}

func refusalAbout(r Resource, code int16, message *string) error {
	if code == kerr.UnknownTopicOrPartition.Code {
		return UnknownTopic(r.Name)
	}
	return client.Refusal(code, message)
}

// Layout implements Cluster. Moves are as the controller knows them; the rest may be a moment older.
func (c Brokers) Layout(ctx context.Context) (Layout, error) {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	moves, err := kmsg.NewPtrListPartitionReassignmentsRequest().RequestWith(ctx, c)
	if err == nil {
		err = client.Refusal(moves.ErrorCode, moves.ErrorMessage)
	}
	if err != nil {
		return Layout{}, err
	}
	metadata, err := c.controllersMetadata(ctx)
	if err != nil {
		return Layout{}, err
	}
	layout := Layout{Racks: map[int32]string{}, Partitions: map[zkclient.TopicPartition]Partition{}}
	for _, broker := range metadata.Brokers {
		layout.Racks[broker.NodeID] = *cmp.Or(broker.Rack, new(string))
	}
	for _, topic := range metadata.Topics {
		for _, p := range topic.Partitions {
			name := zkclient.TopicPartition{Topic: *cmp.Or(topic.Topic, new(string)), Partition: p.Partition}
			layout.Partitions[name] = Partition{Assignment: zkclient.Assignment{Replicas: p.Replicas}, Leader: p.Leader}
		}
	}
	for _, topic := range moves.Topics {
		for _, move := range topic.Partitions {
			name := zkclient.TopicPartition{Topic: topic.Topic, Partition: move.Partition}
			p := layout.Partitions[name]
			p.Assignment, p.Busy = zkclient.Assignment{Replicas: move.Replicas, Adding: move.AddingReplicas, Removing: move.RemovingReplicas}, true
			layout.Partitions[name] = p
		}
	}
	return layout, nil
}

// controllersMetadata always asks the same broker, since another may be further behind and would undo what was seen before.
func (c Brokers) controllersMetadata(ctx context.Context) (*kmsg.MetadataResponse, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{}
	cluster, err := request.RequestWith(ctx, c)
	if err != nil {
		return nil, err
	}
	if metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, c.Broker(int(cluster.ControllerID))); err == nil {
		return metadata, nil
	}
	return kmsg.NewPtrMetadataRequest().RequestWith(ctx, c) // it has just gone
}

// Reassign implements Cluster. It is no error to cancel a move that has just ended.
func (c Brokers) Reassign(ctx context.Context, targets zkclient.Targets) error {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	request := kmsg.NewPtrAlterPartitionAssignmentsRequest()
	for topic, numbers := range protocol.ByTopic(targets.Partitions()) {
		wanted := kmsg.AlterPartitionAssignmentsRequestTopic{Topic: topic}
		for _, number := range numbers {
			replicas := targets[zkclient.TopicPartition{Topic: topic, Partition: number}]
			wanted.Partitions = append(wanted.Partitions, kmsg.AlterPartitionAssignmentsRequestTopicPartition{Partition: number, Replicas: replicas})
		}
		request.Topics = append(request.Topics, wanted)
	}
	response, err := request.RequestWith(ctx, c)
	if err != nil {
		return err
	}
	if err := client.Refusal(response.ErrorCode, response.ErrorMessage); err != nil {
		return err
	}
	failures := Failures{}
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			if p.ErrorCode != 0 && p.ErrorCode != kerr.NoReassignmentInProgress.Code {
				failures[zkclient.TopicPartition{Topic: topic.Topic, Partition: p.Partition}] = client.Refusal(p.ErrorCode, p.ErrorMessage)
			}
		}
	}
	return failures.Err("the change")
}

// ElectionKind is a kind of election, under Kafka's numbers.
type ElectionKind int8

// A preferred election has the first replica lead. An unclean one lets any live replica lead a partition that has no leader.
const (
	Preferred ElectionKind = iota
	Unclean
)

// Election is the outcome of one, with the partitions in order.
type Election struct {
	Elected, Needless []zkclient.TopicPartition
	Failures          Failures
}

// Elect holds an election for the partitions or, with none, for all that need it.
func (c Brokers) Elect(ctx context.Context, kind ElectionKind, names []zkclient.TopicPartition) (Election, error) {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	request := kmsg.NewPtrElectLeadersRequest()
	request.ElectionType = int8(kind)
	for topic, numbers := range offsets.ByTopic(names) {
		request.Topics = append(request.Topics, kmsg.ElectLeadersRequestTopic{Topic: topic, Partitions: numbers})
	}
	response, err := request.RequestWith(ctx, c)
	if err != nil {
		return Election{}, err
	}
	outcomes := map[zkclient.TopicPartition]error{}
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			outcomes[zkclient.TopicPartition{Topic: topic.Topic, Partition: p.Partition}] = client.Refusal(p.ErrorCode, p.ErrorMessage)
		}
	}
	election := Election{Failures: Failures{}}
	for _, name := range slices.SortedFunc(maps.Keys(outcomes), zkclient.TopicPartition.Compare) {
		switch err := outcomes[name]; {
		case err == nil:
			election.Elected = append(election.Elected, name)
		case errors.Is(err, kerr.ElectionNotNeeded):
			election.Needless = append(election.Needless, name)
		default:
			election.Failures[name] = err
		}
	}
	return election, kerr.ErrorForCode(response.ErrorCode)
}
