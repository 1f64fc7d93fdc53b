package tls_test

import (
	"context"
	"testing"

	"github.com/IBM/sarama"

	"gregor/tests/internal/probe"
)

func ibmConfig(s secured) *sarama.Config {
	config := sarama.NewConfig()
	config.Metadata.Retry.Max = 20
	config.Net.TLS.Enable, config.Net.TLS.Config = true, s.ca.Client(nil)
	config.Net.SASL.Enable, config.Net.SASL.Mechanism = true, mechanism
	config.Net.SASL.User, config.Net.SASL.Password = "alice", passwordOf("alice")
	config.Net.SASL.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return new(scramClient) }
	return config
}

func ibmWrite(t *testing.T, s secured, name string, values []string) {
	config := ibmConfig(s)
	config.Producer.Idempotent, config.Producer.RequiredAcks, config.Net.MaxOpenRequests = true, sarama.WaitForAll, 1
	config.Producer.Transaction.ID, config.Producer.Return.Successes = name, true
	config.Producer.Partitioner = sarama.NewRoundRobinPartitioner
	producer, err := sarama.NewSyncProducer(s.Addrs(), config)
	probe.Must(t, err)
	defer producer.Close()
	probe.Must(t, producer.BeginTxn())
	for _, value := range values {
		_, _, err := producer.SendMessage(&sarama.ProducerMessage{Topic: name, Value: sarama.StringEncoder(value)})
		probe.Must(t, err)
	}
	probe.Must(t, producer.CommitTxn())
}

func ibmRead(t *testing.T, s secured, name string, count int) []string {
	config := ibmConfig(s)
	config.Consumer.Offsets.Initial, config.Consumer.IsolationLevel, config.Consumer.MaxWaitTime = sarama.OffsetOldest, sarama.ReadCommitted, fetchWait
	config.Consumer.Group.Rebalance.Retry.Backoff, config.Consumer.Group.Rebalance.Retry.Max = fetchWait, 200
	group, err := sarama.NewConsumerGroup(s.Addrs(), name, config)
	probe.Must(t, err)
	defer group.Close()
	return collect(t, count, func(ctx context.Context, values chan<- string) error {
		return group.Consume(ctx, []string{name}, ibmMember(values))
	})
}

type ibmMember chan<- string

func (ibmMember) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (ibmMember) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (m ibmMember) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		session.MarkMessage(message, "")
		m <- string(message.Value)
	}
	return nil
}
