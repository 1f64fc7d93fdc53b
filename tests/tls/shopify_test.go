package tls_test

import (
	"context"
	"testing"

	"github.com/Shopify/sarama"
	"github.com/xdg-go/scram"

	"gregor/tests/internal/probe"
)

// scramClient is the SCRAM that both saramas leave to their users.
type scramClient struct{ *scram.ClientConversation }

func (c *scramClient) Begin(user, password, authorizationID string) error {
	client, err := scram.SHA512.NewClient(user, password, authorizationID)
	if err == nil {
		c.ClientConversation = client.NewConversation()
	}
	return err
}

func shopifyConfig(s secured) *sarama.Config {
	config := sarama.NewConfig()
	config.Version, config.Metadata.Retry.Max = sarama.V2_8_0_0, 20
	config.Net.TLS.Enable, config.Net.TLS.Config = true, s.ca.Client(nil)
	config.Net.SASL.Enable, config.Net.SASL.Mechanism = true, mechanism
	config.Net.SASL.User, config.Net.SASL.Password = "alice", passwordOf("alice")
	config.Net.SASL.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return new(scramClient) }
	return config
}

func shopifyWrite(t *testing.T, s secured, name string, values []string) {
	config := shopifyConfig(s)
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

func shopifyRead(t *testing.T, s secured, name string, count int) []string {
	config := shopifyConfig(s)
	config.Consumer.Offsets.Initial, config.Consumer.IsolationLevel, config.Consumer.MaxWaitTime = sarama.OffsetOldest, sarama.ReadCommitted, fetchWait
	config.Consumer.Group.Rebalance.Retry.Backoff, config.Consumer.Group.Rebalance.Retry.Max = fetchWait, 200
	group, err := sarama.NewConsumerGroup(s.Addrs(), name, config)
	probe.Must(t, err)
	defer group.Close()
	return collect(t, count, func(ctx context.Context, values chan<- string) error {
		return group.Consume(ctx, []string{name}, shopifyMember(values))
	})
}

type shopifyMember chan<- string

func (shopifyMember) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (shopifyMember) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (m shopifyMember) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		session.MarkMessage(message, "")
		m <- string(message.Value)
	}
	return nil
}

// collect runs a session of a group until it has given so many values.
func collect(t *testing.T, count int, consume func(context.Context, chan<- string) error) (values []string) {
	ctx, enough := context.WithCancel(patient(t))
	defer enough()
	stream, ended := make(chan string), make(chan error)
	go func() { ended <- consume(ctx, stream) }()
	for {
		select {
		case value := <-stream:
			if values = append(values, value); len(values) == count {
				enough()
			}
		case err := <-ended:
			probe.Must(t, err)
			return values
		}
	}
}
