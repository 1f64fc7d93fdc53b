package wire

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
)

// clientAPIs has every API that clients are offered. Each try makes a sound
// request, given a topic with a record in it, and returns the error code.
var clientAPIs = map[kmsg.Key]struct {
	maxVersion int16
	try        func(t *testing.T, c *probe.Conn, version int16, topic string) int16
}{
	kmsg.Produce: {probe.ProduceVersion, func(_ *testing.T, c *probe.Conn, version int16, topic string) int16 {
		return c.TryProduce(version, topic, probe.Encode(produceFormat(version), probe.Uncompressed, probe.Values("a"))).ErrorCode
	}},
	kmsg.Fetch: {probe.FetchVersion, func(_ *testing.T, c *probe.Conn, version int16, topic string) int16 {
		return c.Fetch(version, probe.FetchRequest(topic, 0)).ErrorCode
	}},
	kmsg.ListOffsets: {probe.ListOffsetsVersion, func(_ *testing.T, c *probe.Conn, version int16, topic string) int16 {
		return c.ListOffsets(version, probe.ListOffsetsRequest(topic, probe.Latest)).ErrorCode
	}},
	kmsg.Metadata: {probe.MetadataVersion, func(t *testing.T, c *probe.Conn, version int16, topic string) int16 {
		return probe.Only(t, probe.Ask[*kmsg.MetadataResponse](c, version, probe.MetadataRequest(topic)).Topics).ErrorCode
	}},
	kmsg.FindCoordinator: {probe.FindCoordinatorVersion, func(t *testing.T, c *probe.Conn, version int16, _ string) int16 {
		return findCoordinator(t, c, version).ErrorCode
	}},
	kmsg.ApiVersions: {probe.APIVersionsVersion, func(_ *testing.T, c *probe.Conn, version int16, _ string) int16 {
		return probe.Ask[*kmsg.ApiVersionsResponse](c, version, apiVersionsRequest()).ErrorCode
	}},
	kmsg.CreateTopics: {probe.CreateTopicsVersion, func(t *testing.T, c *probe.Conn, version int16, _ string) int16 {
		request := probe.CreateTopicsRequest(probe.NewTopic(1, probe.Settings{"retention.ms": "1000"}))
		return probe.Only(t, probe.Ask[*kmsg.CreateTopicsResponse](c, version, request).Topics).ErrorCode
	}},
	kmsg.InitProducerID: {probe.InitProducerIDVersion, func(_ *testing.T, c *probe.Conn, version int16, _ string) int16 {
		return probe.Ask[*kmsg.InitProducerIDResponse](c, version, kmsg.NewPtrInitProducerIDRequest()).ErrorCode
	}},
	kmsg.DescribeConfigs: {probe.DescribeConfigsVersion, func(t *testing.T, c *probe.Conn, version int16, topic string) int16 {
		request := probe.DescribeConfigsRequest(kmsg.ConfigResourceTypeTopic, topic)
		request.IncludeSynonyms, request.IncludeDocumentation = true, true
		return probe.Only(t, probe.Ask[*kmsg.DescribeConfigsResponse](c, version, request).Resources).ErrorCode
	}},
	kmsg.CreatePartitions: {probe.CreatePartitionsVersion, func(t *testing.T, c *probe.Conn, version int16, _ string) int16 {
		request := createPartitionsRequest(c.CreateTopic(1, nil), 2)
		return probe.Only(t, probe.Ask[*kmsg.CreatePartitionsResponse](c, version, request).Topics).ErrorCode
	}},
}

var interBrokerAPIs = []kmsg.Key{kmsg.LeaderAndISR, kmsg.UpdateMetadata}

func advertised(c *probe.Conn) map[kmsg.Key][2]int16 {
	ranges := map[kmsg.Key][2]int16{}
	for _, api := range probe.Ask[*kmsg.ApiVersionsResponse](c, 0, apiVersionsRequest()).ApiKeys {
		if key := kmsg.Key(api.ApiKey); !slices.Contains(interBrokerAPIs, key) {
			ranges[key] = [2]int16{api.MinVersion, api.MaxVersion}
		}
	}
	return ranges
}

// librdkafka looks for old versions, and kafka-python infers a release from the newest.
func TestClientsAreOfferedTheVersionsOfKafka28FromZero(t *testing.T) {
	want := map[kmsg.Key][2]int16{}
	for key, api := range clientAPIs {
		want[key] = [2]int16{0, api.maxVersion}
	}
	probe.Equal(t, "ranges by key", advertised(start(t, nil).Dial(t)), want)
}

// From Fetch 12 librdkafka loses records of formats v0 and v1, and 13 names topics by id alone.
func TestFetchIsNotOfferedAtVersionsThatForbidOldFormatsOrNeedTopicIDs(t *testing.T) {
	probe.Equal(t, "range of Fetch", advertised(start(t, nil).Dial(t))[kmsg.Fetch], [2]int16{0, 11})
}

func TestEveryAdvertisedVersionAnswersWithNoSpareBytes(t *testing.T) {
	b := start(t, nil)
	c := b.Dial(t)
	topic := c.CreateTopic(1, nil)
	c.Produce(topic, variedRecords())
	for key, versions := range advertised(c) {
		t.Run(key.Name(), func(t *testing.T) {
			api, ok := clientAPIs[key]
			if !ok {
				t.Fatal("it is advertised, but clientAPIs has no request for it")
			}
			eachVersion(t, b, versions[0], versions[1], func(t *testing.T, c *probe.Conn, version int16) {
				probe.Code(t, key.Name(), api.try(t, c, version, topic), nil)
			})
		})
	}
}
