package wire

import (
	"maps"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
)

const (
	fromTopic   = kmsg.ConfigSourceDynamicTopicConfig
	fromBroker  = kmsg.ConfigSourceStaticBrokerConfig
	fromDefault = kmsg.ConfigSourceDefaultConfig
)

// sourced is the value of a setting and where it came from.
type sourced struct {
	value  string
	source kmsg.ConfigSource
}

func expectSettings(t *testing.T, c *probe.Conn, version int16, request *kmsg.DescribeConfigsRequest, settings map[string]sourced) {
	t.Helper()
	configs := c.DescribeConfigs(version, request)
	for name, want := range settings {
		got := configs[name]
		probe.Equal(t, name, probe.Text(got.Value), want.value)
		if version == 0 {
			probe.Equal(t, name+" is a default", got.IsDefault, want.source == fromDefault)
		} else {
			probe.Equal(t, "source of "+name, got.Source, want.source)
		}
	}
}

func TestDescribeConfigsAnswersForBrokers(t *testing.T) {
	b := start(t, probe.Settings{"num.partitions": "4", "delete.topic.enable": "true"})
	eachVersion(t, b, 0, probe.DescribeConfigsVersion, func(t *testing.T, c *probe.Conn, version int16) {
		expectSettings(t, c, version, probe.DescribeConfigsRequest(kmsg.ConfigResourceTypeBroker, "0"), map[string]sourced{
			"num.partitions":      {"4", fromBroker},
			"delete.topic.enable": {"true", fromBroker},
			"log.retention.hours": {"168", fromDefault},
			"log.segment.bytes":   {"1073741824", fromDefault},
		})
	})
}

func TestDescribeConfigsMarksUnsetTopicValuesAsDefaults(t *testing.T) {
	b := start(t, nil)
	// An override counts as one even when it equals the default.
	topic := b.Dial(t).CreateTopic(1, probe.Settings{"segment.bytes": "5000", "cleanup.policy": "delete"})
	eachVersion(t, b, 0, probe.DescribeConfigsVersion, func(t *testing.T, c *probe.Conn, version int16) {
		expectSettings(t, c, version, probe.DescribeConfigsRequest(kmsg.ConfigResourceTypeTopic, topic), map[string]sourced{
			"segment.bytes":     {"5000", fromTopic},
			"cleanup.policy":    {"delete", fromTopic},
			"retention.ms":      {"604800000", fromDefault},
			"retention.bytes":   {"-1", fromDefault},
			"max.message.bytes": {"1048588", fromDefault},
		})
	})
}

func TestSynonymsListEverySourceOfAValueStrongestFirst(t *testing.T) {
	b := start(t, probe.Settings{"log.segment.bytes": "7000"})
	topic := b.Dial(t).CreateTopic(1, probe.Settings{"segment.bytes": "5000"})
	type synonym struct {
		name string
		sourced
	}
	want := []synonym{
		{"segment.bytes", sourced{"5000", fromTopic}},
		{"log.segment.bytes", sourced{"7000", fromBroker}},
		{"log.segment.bytes", sourced{"1073741824", fromDefault}},
	}
	eachVersion(t, b, 1, probe.DescribeConfigsVersion, func(t *testing.T, c *probe.Conn, version int16) {
		synonyms := func(kind kmsg.ConfigResourceType, resource, name string, include bool) (list []synonym) {
			request := probe.DescribeConfigsRequest(kind, resource, name)
			request.IncludeSynonyms = include
			for _, s := range c.DescribeConfigs(version, request)[name].ConfigSynonyms {
				list = append(list, synonym{s.Name, sourced{probe.Text(s.Value), s.Source}})
			}
			return list
		}
		probe.Equal(t, "of the topic", synonyms(kmsg.ConfigResourceTypeTopic, topic, "segment.bytes", true), want)
		probe.Equal(t, "of the broker", synonyms(kmsg.ConfigResourceTypeBroker, "0", "log.segment.bytes", true), want[1:])
		probe.Equal(t, "when not asked for", synonyms(kmsg.ConfigResourceTypeTopic, topic, "segment.bytes", false), nil)
	})
}

func TestDescribeConfigsReturnsOnlyTheNamedSettingsWithTheirTypes(t *testing.T) {
	c := start(t, nil).Dial(t)
	want := map[string]kmsg.ConfigType{
		"retention.ms":                   kmsg.ConfigTypeLong,
		"segment.bytes":                  kmsg.ConfigTypeInt,
		"cleanup.policy":                 kmsg.ConfigTypeList,
		"compression.type":               kmsg.ConfigTypeString,
		"unclean.leader.election.enable": kmsg.ConfigTypeBoolean,
	}
	names := append(slices.Collect(maps.Keys(want)), "no.such.setting")
	request := probe.DescribeConfigsRequest(kmsg.ConfigResourceTypeTopic, c.CreateTopic(1, nil), names...)
	got := map[string]kmsg.ConfigType{}
	for name, config := range c.DescribeConfigs(probe.DescribeConfigsVersion, request) {
		got[name] = config.ConfigType
	}
	probe.Equal(t, "types", got, want)
}

func TestDescribeConfigsNeverShowsAPassword(t *testing.T) {
	const name = "ssl.keystore.password"
	request := probe.DescribeConfigsRequest(kmsg.ConfigResourceTypeBroker, "0")
	request.IncludeSynonyms = true
	config := start(t, probe.Settings{name: "hush"}).Dial(t).DescribeConfigs(probe.DescribeConfigsVersion, request)[name]
	probe.Equal(t, "sensitive", config.IsSensitive, true)
	probe.Equal(t, "value", config.Value, nil)
	for _, synonym := range config.ConfigSynonyms {
		probe.Equal(t, "value of a synonym", synonym.Value, nil)
	}
}

func TestDescribeConfigsAnswersEachResourceOnItsOwn(t *testing.T) {
	c := start(t, nil).Dial(t)
	type resource struct {
		kind kmsg.ConfigResourceType
		name string
	}
	want := map[resource]*kerr.Error{
		{kmsg.ConfigResourceTypeTopic, c.CreateTopic(1, nil)}: nil,
		{kmsg.ConfigResourceTypeTopic, probe.TopicName()}:     kerr.UnknownTopicOrPartition,
		{kmsg.ConfigResourceTypeTopic, "a/b"}:                 kerr.InvalidTopicException,
		{kmsg.ConfigResourceTypeBroker, "0"}:                  nil,
		{kmsg.ConfigResourceTypeBroker, ""}:                   nil, // The defaults of the whole cluster.
		{kmsg.ConfigResourceTypeBroker, "7"}:                  kerr.InvalidRequest,
		{kmsg.ConfigResourceTypeBroker, "zero"}:               kerr.InvalidRequest,
	}
	request := kmsg.NewPtrDescribeConfigsRequest()
	for r := range want {
		request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: r.kind, ResourceName: r.name})
	}
	got := map[resource]*kerr.Error{}
	for _, answer := range probe.Ask[*kmsg.DescribeConfigsResponse](c, probe.DescribeConfigsVersion, request).Resources {
		got[resource{answer.ResourceType, answer.ResourceName}] = kerr.TypedErrorForCode(answer.ErrorCode)
	}
	probe.Equal(t, "errors", got, want)
}
