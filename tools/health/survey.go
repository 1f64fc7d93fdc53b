package health

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"gregor/conf"
	"gregor/controller/admin"
	"gregor/protocol"
	"gregor/tools/client"
	"gregor/tools/manage"
	"gregor/tools/transactions"
)

const minISRKey = "min.insync.replicas"

// survey is what a cluster said about itself.
type survey struct {
	controller int32
	brokers    map[int32]*broker
	topics     []string
	partitions []*partition // in order
	minISR     map[string]int
	hanging    []transactions.Hanging
	// unchecked are the checks that could not be made.
	unchecked []finding
}

type broker struct {
	address string
	// unreachable says why it cannot be used at that address.
	unreachable error
	drained     bool
}

type partition struct {
	protocol.TopicPartition
	leader        int32
	replicas, isr []int32
	// adding are the replicas that a reassignment is bringing in, which are not yet expected to be in sync.
	adding []int32
}

// surveyor asks the bootstrap server where it can, since any other broker may be the one that is silent.
type surveyor struct {
	*options
	*survey
	client *client.Client
	seed   *kgo.Broker
}

func (o *options) survey(ctx context.Context, c *client.Client) (*survey, error) {
	s := surveyor{o, &survey{brokers: map[int32]*broker{}, minISR: map[string]int{}}, c, c.SeedBrokers()[0]}
	metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, s.seed)
	if err != nil {
		return nil, err
	}
	s.controller = metadata.ControllerID
	for _, topic := range metadata.Topics {
		s.topics = append(s.topics, *topic.Topic)
		for _, p := range topic.Partitions {
			name := protocol.TopicPartition{Topic: *topic.Topic, Partition: p.Partition}
			s.partitions = append(s.partitions, &partition{TopicPartition: name, leader: p.Leader, replicas: p.Replicas, isr: p.ISR})
		}
	}
	slices.SortFunc(s.partitions, func(a, b *partition) int { return a.Compare(b.TopicPartition) })

	var calls sync.WaitGroup
	for _, advertised := range metadata.Brokers {
		b := &broker{address: net.JoinHostPort(advertised.Host, strconv.Itoa(int(advertised.Port)))}
		s.brokers[advertised.NodeID] = b
		calls.Go(func() {
			b.unreachable = s.briefly(ctx, func(ctx context.Context) error { return s.call(ctx, advertised.NodeID, b, metadata.ClusterID) })
		})
	}
	calls.Wait()

	// Without an answer, a replica that is being added counts as out of sync, which errs on the safe side.
	_ = s.briefly(ctx, s.findMoves)
	s.attempt(ctx, "the list of topics", s.findHidden)
	s.attempt(ctx, underMinISR, s.findMinISR)
	s.attempt(ctx, stuckTransaction, s.findHanging)
	return s.survey, nil
}

func (s surveyor) briefly(ctx context.Context, ask func(context.Context) error) error {
	patience := time.Duration(s.timeoutMs) * time.Millisecond
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("no answer within %v", patience))
	defer cancel()
	if err := ask(ctx); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

// attempt keeps a check that could not be made from passing for one that found nothing.
func (s surveyor) attempt(ctx context.Context, check string, ask func(context.Context) error) {
	if err := s.briefly(ctx, ask); err != nil {
		s.unchecked = append(s.unchecked, finding{unchecked, problem, fmt.Sprintf("%s could not be checked: %v", check, client.Explain(err)), nil,
			"deal with any other problem first, or raise --timeout-ms"})
	}
}

// call dials a broker where it is advertised, and makes sure that the same cluster answers there.
func (s surveyor) call(ctx context.Context, id int32, b *broker, cluster *string) error {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{}
	there := s.client.Broker(int(id))
	metadata, err := request.RequestWith(ctx, there)
	if err != nil {
		return err
	}
	if cluster != nil && metadata.ClusterID != nil && *metadata.ClusterID != *cluster {
		return fmt.Errorf("a broker of the cluster %q answers there", *metadata.ClusterID)
	}
	own, _ := settingOf(ctx, there, conf.BrokerDrained, kmsg.ConfigResourceTypeBroker, strconv.Itoa(int(id)))
	b.drained = conf.IsDrained(map[string]string{conf.BrokerDrained: own[strconv.Itoa(int(id))]})
	return nil
}

// settingOf returns one setting's value for each of the resources that has it.
func settingOf(ctx context.Context, asked kmsg.Requestor, key string, kind kmsg.ConfigResourceType, names ...string) (map[string]string, error) {
	request := kmsg.NewPtrDescribeConfigsRequest()
	for _, name := range names {
		request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: kind, ResourceName: name, ConfigNames: []string{key}})
	}
	response, err := request.RequestWith(ctx, asked)
	if err != nil {
		return nil, err
	}
	values := map[string]string{}
	for _, resource := range response.Resources {
		if resource.ErrorCode != kerr.UnknownTopicOrPartition.Code {
			err = cmp.Or(err, client.Refusal(resource.ErrorCode, resource.ErrorMessage))
		}
		for _, config := range resource.Configs {
			if config.Name == key && config.Value != nil {
				values[resource.ResourceName] = *config.Value
			}
		}
	}
	return values, err
}

func (s surveyor) findHidden(ctx context.Context) error {
	reachable := slices.DeleteFunc(slices.Sorted(maps.Keys(s.brokers)), func(id int32) bool { return !s.isReachable(id) })
	return manage.Brokers{Client: s.client}.CheckNoTopicHidden(ctx, reachable)
}

func (s surveyor) findMinISR(ctx context.Context) error {
	values, err := settingOf(ctx, s.seed, minISRKey, kmsg.ConfigResourceTypeTopic, s.topics...)
	for topic, value := range values {
		s.minISR[topic], _ = strconv.Atoi(value)
	}
	return err
}

func (s surveyor) findMoves(ctx context.Context) error {
	if !s.isReachable(s.controller) || !slices.ContainsFunc(s.partitions, func(p *partition) bool { return len(p.isr) < len(p.replicas) }) {
		return nil
	}
	layout, err := manage.Brokers{Client: s.client}.Layout(ctx)
	for _, p := range s.partitions {
		p.adding = layout.Partitions[p.TopicPartition].Adding
	}
	return err
}

func (s surveyor) findHanging(ctx context.Context) error {
	versions, err := kmsg.NewPtrApiVersionsRequest().RequestWith(ctx, s.seed)
	if err != nil {
		return err
	}
	if !kversion.FromApiVersionsResponse(versions).HasKey(kmsg.ListTransactions.Int16()) {
		if slices.Contains(s.topics, admin.TransactionStateTopic) {
			s.unchecked = append(s.unchecked, finding{unchecked, warning, "these brokers cannot be asked about stuck transactions", nil, "upgrade to Kafka 3.0 or later, or to Gregor"})
		}
		return nil
	}
	var led []protocol.TopicPartition
	for _, p := range s.partitions {
		if s.isReachable(p.leader) {
			led = append(led, p.TopicPartition)
		}
	}
	if len(led) > 0 {
		s.hanging, err = transactions.FindHanging(ctx, s.client, led, s.maxMinutes)
	}
	return err
}

func (s *survey) isLive(id int32) bool { return s.brokers[id] != nil }

func (s *survey) isReachable(id int32) bool { return s.isLive(id) && s.brokers[id].unreachable == nil }
