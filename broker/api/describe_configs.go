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
	if len(request.Resources) > conf.MaxDescribedResources {
		return protocol.Errorf(protocol.InvalidRequest, "%d resources are over the limit of %d", len(request.Resources), conf.MaxDescribedResources)
	}
	var topics []string
	for _, wanted := range request.Resources {
		if wanted.ResourceType == kmsg.ConfigResourceTypeTopic && s.Metadata.Topic(wanted.ResourceName) != nil {
			topics = append(topics, wanted.ResourceName)
		}
	}
	var stored zkclient.Batch[string, map[string]string]
	var unreached error
	if len(topics) > 0 {
		unreached = s.withZooKeeper(zooKeeperPatience, func(ctx context.Context, zk *zkclient.Session) (err error) {
			stored, err = zk.TopicConfigs(ctx, topics)
			return err
		})
	}
	slices.Sort(topics)

	for _, wanted := range request.Resources {
		var entries []conf.Entry
		var err error
		switch name := wanted.ResourceName; wanted.ResourceType {
		case kmsg.ConfigResourceTypeTopic:
			if _, known := slices.BinarySearch(topics, name); !known {
				if err = admin.CheckTopicName(name); err == nil {
					err = protocol.Errorf(protocol.UnknownTopicOrPartition, "topic %q does not exist", name)
				}
			} else if err = unreached; err == nil {
				if err = stored.Unreadable[name]; err == nil {
					entries = s.Settings.DescribeTopic(admin.WithRequiredConfig(name, stored.Found[name]))
				}
			}
		case kmsg.ConfigResourceTypeBroker:
			entries, err = s.describeBroker(name)
		default:
			err = protocol.Errorf(protocol.InvalidRequest, "resources of type %d have no settings here", wanted.ResourceType)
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

func (s *session) describeBroker(name string) ([]conf.Entry, error) {
	switch name {
	case "":
		return nil, nil // the cluster-wide defaults that were changed live: none can be
	case strconv.Itoa(int(s.Settings.ID)):
		return s.Settings.Describe(), nil
	}
	return nil, protocol.Errorf(protocol.InvalidRequest, "this is broker %d, and cannot describe broker %q", s.Settings.ID, name)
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
