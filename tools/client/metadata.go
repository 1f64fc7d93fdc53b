package client

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Topics returns fresh metadata of the named topics, or for nil of all. With
// create, the cluster is asked to create those that are missing.
func (c *Client) Topics(ctx context.Context, names []string, create bool) ([]kmsg.MetadataResponseTopic, error) {
	request := metadataRequest(names)
	request.AllowAutoTopicCreation = create
	response, err := request.RequestWith(ctx, c)
	if err != nil {
		return nil, err
	}
	for i, topic := range response.Topics {
		if topic.Topic == nil { // possible only in answer to a request by id
			response.Topics[i].Topic = new(string)
		}
	}
	return response.Topics, nil
}

// LiveBrokers returns the live brokers in order of id. There is at least one.
func (c *Client) LiveBrokers(ctx context.Context) ([]kmsg.MetadataResponseBroker, error) {
	response, err := metadataRequest([]string{}).RequestWith(ctx, c)
	if err != nil {
		return nil, err
	}
	if len(response.Brokers) == 0 {
		return nil, errNoBroker
	}
	return slices.SortedFunc(slices.Values(response.Brokers), func(a, b kmsg.MetadataResponseBroker) int { return cmp.Compare(a.NodeID, b.NodeID) }), nil
}

func metadataRequest(names []string) *kmsg.MetadataRequest {
	request := kmsg.NewPtrMetadataRequest()
	if names != nil {
		request.Topics = make([]kmsg.MetadataRequestTopic, len(names))
	}
	for i, name := range names {
		request.Topics[i] = kmsg.NewMetadataRequestTopic()
		request.Topics[i].Topic = &name
	}
	return request
}

// TopicConfigs returns the settings of each named topic.
func (c *Client) TopicConfigs(ctx context.Context, names ...string) (map[string][]kmsg.DescribeConfigsResponseResourceConfig, error) {
	request := kmsg.NewPtrDescribeConfigsRequest()
	for _, name := range names {
		resource := kmsg.NewDescribeConfigsRequestResource()
		resource.ResourceType, resource.ResourceName = kmsg.ConfigResourceTypeTopic, name
		request.Resources = append(request.Resources, resource)
	}
	response, err := request.RequestWith(ctx, c)
	if err != nil {
		return nil, err
	}
	configs := map[string][]kmsg.DescribeConfigsResponseResourceConfig{}
	for _, resource := range response.Resources {
		if resource.ErrorCode != kerr.UnknownTopicOrPartition.Code {
			if err := Refusal(resource.ErrorCode, resource.ErrorMessage); err != nil {
				return nil, err
			}
			// Version 0 says only whether a value is a default.
			for i, config := range resource.Configs {
				if response.Version == 0 && !config.IsDefault {
					resource.Configs[i].Source = kmsg.ConfigSourceDynamicTopicConfig
				}
			}
			configs[resource.ResourceName] = resource.Configs
		}
	}
	return configs, nil
}
