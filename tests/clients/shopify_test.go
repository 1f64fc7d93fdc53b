package clients_test

import (
	"testing"
	"time"

	"github.com/Shopify/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
)

// shopifySarama never negotiates: it speaks as a client of the given release.
func shopifySarama(version sarama.KafkaVersion, format int8, lastCodec probe.Codec) client {
	newConfig := func() *sarama.Config {
		config := sarama.NewConfig()
		config.Version = version
		config.Consumer.Return.Errors, config.Producer.Return.Successes = true, true
		config.Consumer.MaxWaitTime = 100 * time.Millisecond // closing waits for the last fetch
		config.Producer.RequiredAcks, config.Net.MaxOpenRequests = sarama.WaitForAll, 1
		config.Producer.Idempotent = format == 2
		return config
	}
	write := func(t *testing.T, addr, topic string, codec probe.Codec, records []probe.Record) {
		config := newConfig()
		config.Producer.Compression = sarama.CompressionCodec(codec)
		producer, err := sarama.NewSyncProducer([]string{addr}, config)
		probe.Must(t, err)
		defer producer.Close()
		messages := make([]*sarama.ProducerMessage, len(records))
		for i, r := range records {
			messages[i] = &sarama.ProducerMessage{Topic: topic, Key: sarama.ByteEncoder(r.Key), Value: sarama.ByteEncoder(r.Value), Timestamp: time.UnixMilli(r.Timestamp)}
			for _, header := range r.Headers {
				messages[i].Headers = append(messages[i].Headers, sarama.RecordHeader{Key: []byte(header.Key), Value: header.Value})
			}
		}
		probe.Must(t, producer.SendMessages(messages))
		for i, message := range messages {
			probe.Equal(t, "acknowledged offset", message.Offset, records[i].Offset)
		}
	}
	read := func(t *testing.T, addr, topic string, count int) []probe.Record {
		consumer, err := sarama.NewConsumer([]string{addr}, newConfig())
		probe.Must(t, err)
		defer consumer.Close()
		partition, err := consumer.ConsumePartition(topic, 0, sarama.OffsetOldest)
		probe.Must(t, err)
		defer partition.Close()
		records := make([]probe.Record, count)
		for i := range records {
			m := receive(t, partition.Messages(), partition.Errors())
			records[i] = probe.Record{Offset: m.Offset, Timestamp: millis(m.Timestamp), Key: m.Key, Value: m.Value}
			for _, header := range m.Headers {
				records[i].Headers = append(records[i].Headers, kmsg.Header{Key: string(header.Key), Value: header.Value})
			}
		}
		return records
	}
	return client{name: "Shopify sarama " + version.String(), format: format, lastCodec: lastCodec, write: write, read: read}
}
