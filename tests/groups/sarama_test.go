package groups

import (
	"fmt"
	"hash/fnv"
	"slices"
	"testing"
	"time"

	"github.com/Shopify/sarama"

	"gregor/tests/internal/probe"
)

func eachSarama(t *testing.T, test func(*testing.T, *sarama.Config)) {
	for _, version := range []sarama.KafkaVersion{sarama.V0_11_0_2, sarama.V2_8_0_0} {
		t.Run(version.String(), func(t *testing.T) { test(t, saramaConfig(version)) })
	}
}

func saramaSend(t *testing.T, addr string, config *sarama.Config, messages ...*sarama.ProducerMessage) {
	t.Helper()
	client, err := sarama.NewClient([]string{addr}, config)
	probe.Must(t, err)
	defer client.Close()
	// Connecting comes first, or sarama's partitions race to do it, and the loser's records are retried out of order.
	_, err = client.GetOffset(messages[0].Topic, 0, sarama.OffsetNewest)
	probe.Must(t, err)
	producer, err := sarama.NewSyncProducerFromClient(client)
	probe.Must(t, err)
	defer producer.Close()
	probe.Must(t, producer.SendMessages(messages))
}

// saramaRead reads one partition, without a group.
func saramaRead(t *testing.T, addr string, config *sarama.Config, topic string, partition int32, offset int64, count int) (messages []*sarama.ConsumerMessage) {
	t.Helper()
	consumer, err := sarama.NewConsumer([]string{addr}, config)
	probe.Must(t, err)
	defer consumer.Close()
	reader, err := consumer.ConsumePartition(topic, partition, offset)
	probe.Must(t, err)
	defer reader.Close()
	for range count {
		select {
		case message := <-reader.Messages():
			messages = append(messages, message)
		case <-time.After(probe.Patience):
			t.Fatalf("got %d of %d messages", len(messages), count)
		}
	}
	return messages
}

func TestAConsumerThatKeepsItsOwnOffsetsNeedsNoGroup(t *testing.T) {
	t.Parallel()
	b := probe.Start(t, nil)
	c := b.Dial(t)
	topic := c.CreateTopic(1, nil)
	c.Produce(topic, probe.Values("a", "b", "c"))
	eachSarama(t, func(t *testing.T, config *sarama.Config) {
		kept := saramaRead(t, b.Addr(), config, topic, 0, sarama.OffsetOldest, 2)[1].Offset + 1
		probe.Equal(t, "next value", string(saramaRead(t, b.Addr(), config, topic, 0, kept, 1)[0].Value), "c")
	})
	probe.Equal(t, "partitions of "+offsetsTopic, len(c.Metadata(offsetsTopic).Partitions), 0)
}

// byKeyLength is an application's own partitioner.
type byKeyLength struct{}

func (byKeyLength) RequiresConsistency() bool { return true }

func (byKeyLength) Partition(message *sarama.ProducerMessage, count int32) (int32, error) {
	return int32(message.Key.Length()) % count, nil
}

func TestSaramasPartitionersDecideWhereRecordsAreStored(t *testing.T) {
	s := start(t, nil)
	const count, partitions = 90, 3
	key := func(i int) string { return fmt.Sprint("key-", i*i) }
	for name, test := range map[string]struct {
		partitioner sarama.PartitionerConstructor
		want        func(i int) int // nil for anywhere
	}{
		"round-robin": {sarama.NewRoundRobinPartitioner, func(i int) int { return i % partitions }},
		"random":      {sarama.NewRandomPartitioner, nil},
		"manual":      {sarama.NewManualPartitioner, func(i int) int { return i / (count / partitions) }},
		"custom":      {func(string) sarama.Partitioner { return byKeyLength{} }, func(i int) int { return len(key(i)) % partitions }},
		"hash": {sarama.NewHashPartitioner, func(i int) int {
			hash := fnv.New32a()
			hash.Write([]byte(key(i)))
			remainder := int(int32(hash.Sum32()) % partitions)
			return max(remainder, -remainder)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			eachSarama(t, func(t *testing.T, config *sarama.Config) {
				c := s.Dial(t)
				topic := c.CreateTopic(partitions, nil)
				messages := make([]*sarama.ProducerMessage, count)
				for i := range messages {
					messages[i] = &sarama.ProducerMessage{Topic: topic, Key: sarama.StringEncoder(key(i)), Partition: int32(i / (count / partitions))}
				}
				config.Producer.Partitioner = test.partitioner
				saramaSend(t, s.Addr(), config, messages...)

				var want [partitions][]string
				for i, message := range messages {
					if want[message.Partition] = append(want[message.Partition], key(i)); test.want != nil {
						probe.Equal(t, "partition of "+key(i), int(message.Partition), test.want(i))
					}
				}
				for partition, keys := range want {
					request := probe.FetchRequest(topic, 0)
					request.Topics[0].Partitions[0].Partition = int32(partition)
					batches, _ := probe.Decode(t, c.Fetch(probe.FetchVersion, request).RecordBatches)
					var stored []string
					for _, r := range probe.Records(batches) {
						stored = append(stored, string(r.Key))
					}
					if len(keys) == 0 || !slices.Equal(stored, keys) {
						t.Errorf("partition %d holds %v, want some and exactly %v", partition, stored, keys)
					}
				}
			})
		})
	}
}

// tracer adds a header on the way in, and puts it in the value on the way out.
type tracer struct{}

func (tracer) OnSend(message *sarama.ProducerMessage) {
	message.Headers = append(message.Headers, sarama.RecordHeader{Key: []byte("trace"), Value: []byte("42")})
}

func (tracer) OnConsume(message *sarama.ConsumerMessage) {
	for _, header := range message.Headers {
		message.Value = fmt.Appendf(slices.Clip(message.Value), " %s=%s", header.Key, header.Value)
	}
}

func TestSaramasInterceptorsSeeEachOthersHeaders(t *testing.T) {
	s := start(t, nil)
	eachSarama(t, func(t *testing.T, config *sarama.Config) {
		topic := s.Dial(t).CreateTopic(1, nil)
		config.Producer.Interceptors, config.Consumer.Interceptors = []sarama.ProducerInterceptor{tracer{}}, []sarama.ConsumerInterceptor{tracer{}}
		saramaSend(t, s.Addr(), config, &sarama.ProducerMessage{Topic: topic, Value: sarama.StringEncoder("paid")})
		probe.Equal(t, "value", string(saramaRead(t, s.Addr(), config, topic, 0, 0, 1)[0].Value), "paid trace=42")
	})
}
