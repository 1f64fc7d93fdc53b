package api

import (
	"context"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/conf"
	"gregor/controller/admin"
	"gregor/protocol"
	"gregor/zkclient"
)

func (s *session) describeConfigs(request *kmsg.DescribeConfigsRequest, response *kmsg.DescribeConfigsResponse) error {
	var topics []string
	denials := make([]error, len(request.Resources))
	for i, wanted := range request.Resources {
		denials[i] = s.checkConfigs(resource{wanted.ResourceType, wanted.ResourceName})
		if denials[i] == nil && wanted.ResourceType == kmsg.ConfigResourceTypeTopic && s.Metadata.Topic(wanted.ResourceName) != nil {
			topics = append(topics, wanted.ResourceName)
		}
	}
	var stored zkclient.Batch[string, map[string]string]
	var settings *conf.Broker
	// ZooKeeper is read each time, so that a change shows on every broker as soon as it is acknowledged.
	unreached := s.withZooKeeper(zooKeeperPatience, func(ctx context.Context, zk *zkclient.Session) (err error) {
		if settings, err = admin.LiveSettings(ctx, zk, s.Settings); err == nil && len(topics) > 0 {
			stored, err = zk.TopicConfigs(ctx, topics)
		}
		return err
	})
	slices.Sort(topics)

	for i, wanted := range request.Resources {
		var entries []conf.Entry
		var err error
		switch name := wanted.ResourceName; {
		case denials[i] != nil:
			err = denials[i]
		case wanted.ResourceType == kmsg.ConfigResourceTypeTopic:
			if _, known := slices.BinarySearch(topics, name); !known {
				if err = admin.CheckTopicName(name); err == nil {
					err = protocol.Errorf(protocol.UnknownTopicOrPartition, "topic %q does not exist", name)
				}
			} else if err = unreached; err == nil {
				if err = stored.Unreadable[name]; err == nil {
					entries = settings.DescribeTopic(admin.WithRequiredConfig(name, stored.Found[name]))
				}
			}
		case wanted.ResourceType == kmsg.ConfigResourceTypeBroker:
			if err = unreached; err == nil {
				entries, err = describeBroker(settings, name)
			}
		default:
			err = hasNoSettings(wanted.ResourceType)
		}
		answer := kmsg.DescribeConfigsResponseResource{
			ResourceType: wanted.ResourceType, ResourceName: wanted.ResourceName, ErrorCode: int16(protocol.CodeOf(err)), ErrorMessage: protocol.MessageOf(err),
		}
		for _, entry := range entries {
			if len(wanted.ConfigNames) == 0 || slices.Contains(wanted.ConfigNames, entry.Name) {
				answer.Configs = append(answer.Configs, describeEntry(request, wanted.ResourceType, entry))
			}
		}
		response.Resources = append(response.Resources, answer)
	}
	return nil
}

func describeBroker(settings *conf.Broker, name string) ([]conf.Entry, error) {
	switch name {
	case "":
		return settings.DescribeCluster(), nil
	case strconv.Itoa(int(settings.ID)):
		return settings.Describe(), nil
	}
	return nil, protocol.Errorf(protocol.InvalidRequest, "this is broker %d, and cannot describe broker %q", settings.ID, name)
}

func hasNoSettings(resource kmsg.ConfigResourceType) error {
	return protocol.Errorf(protocol.InvalidRequest, "only topics and brokers have settings, and this is a resource of type %v (%d)", resource, int8(resource))
}

func describeEntry(request *kmsg.DescribeConfigsRequest, resource kmsg.ConfigResourceType, entry conf.Entry) kmsg.DescribeConfigsResponseResourceConfig {
	config := kmsg.DescribeConfigsResponseResourceConfig{
		Name: entry.Name, Value: entry.Value, ReadOnly: entry.ReadOnly, IsSensitive: entry.Sensitive,
		Source: kmsg.ConfigSource(entry.Source), ConfigType: kmsg.ConfigType(entry.Type),
		// To version 0, whatever a topic inherits from its broker is a default.
		IsDefault: entry.Source == conf.SourceDefault || resource == kmsg.ConfigResourceTypeTopic && entry.Source != conf.SourceTopic,
	}
	if request.IncludeDocumentation && entry.Doc != "" {
		config.Documentation = &entry.Doc
	}
	if request.IncludeSynonyms {
		for _, synonym := range entry.Synonyms {
			config.ConfigSynonyms = append(config.ConfigSynonyms, kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{
				Name: synonym.Name, Value: synonym.Value, Source: kmsg.ConfigSource(synonym.Source),
			})
		}
	}
	return config
}
