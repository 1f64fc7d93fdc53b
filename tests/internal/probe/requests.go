package probe

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The highest versions that Kafka 2.8's clients send, with Fetch held at 11.
const (
	ProduceVersion          = 9
	FetchVersion            = 11
	ListOffsetsVersion      = 6
	MetadataVersion         = 11
	FindCoordinatorVersion  = 3
	APIVersionsVersion      = 3
	CreateTopicsVersion     = 7
	InitProducerIDVersion   = 4
	DescribeConfigsVersion  = 4
	CreatePartitionsVersion = 3
)

const (
	// AcksAll asks for every in-sync replica's acknowledgement.
	AcksAll = -1
	// Latest is the timestamp that stands for the end of a log.
	Latest = -1
	// Earliest is the timestamp that stands for the start of a log.
	Earliest = -2
	// TimeoutMillis is Patience for a request's timeout field.
	TimeoutMillis = int32(Patience / 1e6)

	ampleBytes = 16 << 20
)

// Only returns the single element of list, or ends the test.
func Only[T any](t *testing.T, list []T) T {
	t.Helper()
	if len(list) != 1 {
		t.Fatalf("got %d of %T, want one: %+v", len(list), list, list)
	}
	return list[0]
}

// NewTopic describes a topic of one replica under a fresh name.
func NewTopic(partitions int32, settings Settings) kmsg.CreateTopicsRequestTopic {
	topic := kmsg.CreateTopicsRequestTopic{Topic: TopicName(), NumPartitions: partitions, ReplicationFactor: 1}
	for name, value := range settings {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	return topic
}

// CreateTopicsRequest asks for these topics and waits for their leaders.
func CreateTopicsRequest(topics ...kmsg.CreateTopicsRequestTopic) *kmsg.CreateTopicsRequest {
	return &kmsg.CreateTopicsRequest{Topics: topics, TimeoutMillis: TimeoutMillis}
}

// TryCreate asks for one topic and returns the answer.
func (c *Conn) TryCreate(topic kmsg.CreateTopicsRequestTopic) kmsg.CreateTopicsResponseTopic {
	c.t.Helper()
	return Only(c.t, Ask[*kmsg.CreateTopicsResponse](c, CreateTopicsVersion, CreateTopicsRequest(topic)).Topics)
}

// CreateTopic creates a topic and returns its name.
func (c *Conn) CreateTopic(partitions int32, settings Settings) string {
	c.t.Helper()
	created := c.TryCreate(NewTopic(partitions, settings))
	Code(c.t, "CreateTopics", created.ErrorCode, nil)
	return created.Topic
}

// MetadataRequest asks about these topics. With none, its list is null.
func MetadataRequest(topics ...string) *kmsg.MetadataRequest {
	request := kmsg.NewPtrMetadataRequest()
	for _, topic := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	return request
}

// Metadata describes one topic without creating it.
func (c *Conn) Metadata(topic string) kmsg.MetadataResponseTopic {
	c.t.Helper()
	return Only(c.t, Ask[*kmsg.MetadataResponse](c, MetadataVersion, MetadataRequest(topic)).Topics)
}

// ProduceRequest sends the first records to partition 0, the next to partition 1, and so on.
func ProduceRequest(acks int16, topic string, records ...[]byte) *kmsg.ProduceRequest {
	entry := kmsg.ProduceRequestTopic{Topic: topic}
	for partition, data := range records {
		entry.Partitions = append(entry.Partitions, kmsg.ProduceRequestTopicPartition{Partition: int32(partition), Records: data})
	}
	return &kmsg.ProduceRequest{Acks: acks, TimeoutMillis: TimeoutMillis, Topics: []kmsg.ProduceRequestTopic{entry}}
}

// TryProduce sends records to partition 0 with acks=1 and returns the answer.
func (c *Conn) TryProduce(version int16, topic string, records []byte) kmsg.ProduceResponseTopicPartition {
	c.t.Helper()
	response := Ask[*kmsg.ProduceResponse](c, version, ProduceRequest(1, topic, records))
	return Only(c.t, Only(c.t, response.Topics).Partitions)
}

// Produce appends one uncompressed batch to partition 0 and returns its first offset.
func (c *Conn) Produce(topic string, records []Record) int64 {
	c.t.Helper()
	answer := c.TryProduce(ProduceVersion, topic, Encode(2, Uncompressed, records))
	Code(c.t, "Produce", answer.ErrorCode, nil)
	return answer.BaseOffset
}

// FetchRequest reads partition 0 from the first offset, partition 1 from the
// next, and so on. It does not wait, and its limits are ample.
func FetchRequest(topic string, offsets ...int64) *kmsg.FetchRequest {
	entry := kmsg.FetchRequestTopic{Topic: topic}
	for index, offset := range offsets {
		partition := kmsg.NewFetchRequestTopicPartition()
		partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = int32(index), offset, ampleBytes
		entry.Partitions = append(entry.Partitions, partition)
	}
	request := kmsg.NewPtrFetchRequest()
	request.ReplicaID, request.MaxBytes, request.Topics = -1, ampleBytes, []kmsg.FetchRequestTopic{entry}
	return request
}

// Fetch sends a request for one partition and returns the answer.
func (c *Conn) Fetch(version int16, request *kmsg.FetchRequest) kmsg.FetchResponseTopicPartition {
	c.t.Helper()
	return Only(c.t, Only(c.t, Ask[*kmsg.FetchResponse](c, version, request).Topics).Partitions)
}

// Consume reads partition 0 from an offset to its high watermark.
func (c *Conn) Consume(version int16, topic string, offset int64) []Batch {
	c.t.Helper()
	var batches []Batch
	for {
		answer := c.Fetch(version, FetchRequest(topic, offset))
		Code(c.t, "Fetch", answer.ErrorCode, nil)
		if offset == answer.HighWatermark {
			return batches
		}
		whole, _ := Decode(c.t, answer.RecordBatches)
		records := Records(whole)
		if len(records) == 0 || records[len(records)-1].Offset < offset {
			c.t.Fatalf("Fetch v%d makes no progress at offset %d of %d", version, offset, answer.HighWatermark)
		}
		batches, offset = append(batches, whole...), records[len(records)-1].Offset+1
	}
}

// ListOffsetsRequest looks up the first timestamp in partition 0, the next in partition 1, and so on.
func ListOffsetsRequest(topic string, timestamps ...int64) *kmsg.ListOffsetsRequest {
	entry := kmsg.ListOffsetsRequestTopic{Topic: topic}
	for index, timestamp := range timestamps {
		entry.Partitions = append(entry.Partitions, kmsg.ListOffsetsRequestTopicPartition{
			Partition: int32(index), CurrentLeaderEpoch: -1, Timestamp: timestamp, MaxNumOffsets: 1,
		})
	}
	return &kmsg.ListOffsetsRequest{ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{entry}}
}

// ListOffsets sends a request for one partition and returns the answer.
func (c *Conn) ListOffsets(version int16, request *kmsg.ListOffsetsRequest) kmsg.ListOffsetsResponseTopicPartition {
	c.t.Helper()
	return Only(c.t, Only(c.t, Ask[*kmsg.ListOffsetsResponse](c, version, request).Topics).Partitions)
}

// Offset looks up a timestamp, Earliest or Latest in partition 0.
func (c *Conn) Offset(topic string, timestamp int64) int64 {
	c.t.Helper()
	answer := c.ListOffsets(ListOffsetsVersion, ListOffsetsRequest(topic, timestamp))
	Code(c.t, "ListOffsets", answer.ErrorCode, nil)
	return answer.Offset
}

// AwaitLeader waits until the broker serves partition 0, as it must soon after a restart.
func (c *Conn) AwaitLeader(topic string) {
	c.t.Helper()
	Eventually(c.t, "the broker leads "+topic, func() bool {
		return c.ListOffsets(ListOffsetsVersion, ListOffsetsRequest(topic, Latest)).ErrorCode == 0
	})
}

// DescribeConfigsRequest asks for the named settings of a resource, or with no names for all.
func DescribeConfigsRequest(kind kmsg.ConfigResourceType, resource string, names ...string) *kmsg.DescribeConfigsRequest {
	return &kmsg.DescribeConfigsRequest{
		Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: resource, ConfigNames: names}},
	}
}

// DescribeConfigs sends a request for one resource and returns its settings by name.
func (c *Conn) DescribeConfigs(version int16, request *kmsg.DescribeConfigsRequest) map[string]kmsg.DescribeConfigsResponseResourceConfig {
	c.t.Helper()
	resource := Only(c.t, Ask[*kmsg.DescribeConfigsResponse](c, version, request).Resources)
	Code(c.t, "DescribeConfigs", resource.ErrorCode, nil)
	byName := map[string]kmsg.DescribeConfigsResponseResourceConfig{}
	for _, config := range resource.Configs {
		byName[config.Name] = config
	}
	Equal(c.t, "number of distinct settings", len(byName), len(resource.Configs))
	return byName
}

// TopicSetting returns the value that is in force for a topic.
func (c *Conn) TopicSetting(topic, name string) string {
	c.t.Helper()
	request := DescribeConfigsRequest(kmsg.ConfigResourceTypeTopic, topic, name)
	return Text(c.DescribeConfigs(DescribeConfigsVersion, request)[name].Value)
}

// Text makes a nullable string comparable.
func Text(s *string) string {
	if s == nil {
		return "<null>"
	}
	return *s
}
