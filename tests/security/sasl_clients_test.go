package security

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	ibm "github.com/IBM/sarama"
	shopify "github.com/Shopify/sarama"
	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/broker/brokertest"
	"gregor/tests/internal/probe"
	"gregor/zkclient/zktest"
)

// saslProducer writes one record as alice.
type saslProducer func(c saslCluster, topic, mechanism, password string) error

func TestRealClientsLogIn(t *testing.T) {
	t.Parallel()
	cluster := startSASL(t, brokertest.Options{})
	for name, produce := range map[string]saslProducer{
		"franz-go":                    saslFranz,
		"kcat":                        saslKcat, // with librdkafka's doubled nonce, if that is older than 2.6.1
		"Shopify sarama, handshake 0": saslShopify(shopify.V0_11_0_2, shopify.SASLHandshakeV0),
		"Shopify sarama, handshake 1": saslShopify(shopify.V2_8_0_0, shopify.SASLHandshakeV1),
		"IBM sarama, handshake 0":     saslIBM(ibm.V0_11_0_2, ibm.SASLHandshakeV0),
		"IBM sarama, handshake 1":     saslIBM(ibm.V2_8_0_0, ibm.SASLHandshakeV1),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := saslCluster{cluster.Broker, t}
			admin := c.admin()
			topic := admin.CreateTopic(1, nil)
			for _, mechanism := range saslMechanisms {
				if err := produce(c, topic, mechanism, saslPassword); err != nil {
					t.Errorf("%s: %v", mechanism, err)
				}
				if produce(c, topic, mechanism, "wrong") == nil {
					t.Errorf("%s: a wrong password was accepted", mechanism)
				}
			}
			probe.Equal(t, "records", admin.Offset(topic, -1), int64(len(saslMechanisms)))
		})
	}
}

func saslFranz(c saslCluster, topic, mechanism, password string) error {
	client, ctx := c.franz(saslLogin(mechanism, "alice", password))
	if err := client.Ping(ctx); err != nil {
		return err
	}
	return client.ProduceSync(ctx, &kgo.Record{Topic: topic}).FirstErr()
}

func saslKcat(c saslCluster, topic, mechanism, password string) error {
	if _, err := exec.LookPath("kcat"); err != nil {
		zktest.Missing(c.t, "kcat")
	}
	ctx, cancel := context.WithTimeout(c.t.Context(), probe.Patience)
	defer cancel()
	kcat := exec.CommandContext(ctx, "kcat", "-P", "-b", c.Addr(), "-t", topic, "-X", "security.protocol=SASL_PLAINTEXT",
		"-X", "sasl.mechanisms="+mechanism, "-X", "sasl.username=alice", "-X", "sasl.password="+password)
	kcat.Env = []string{"HOME=" + c.t.TempDir()} // keeps the user's kcat.conf out
	kcat.Stdin = strings.NewReader("record\n")
	if said, err := kcat.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, said)
	}
	return nil
}

func saslShopify(version shopify.KafkaVersion, handshake int16) saslProducer {
	return func(c saslCluster, topic, mechanism, password string) error {
		config := shopify.NewConfig()
		config.Version, config.Producer.Return.Successes, config.Metadata.Retry.Max = version, true, 0
		login := &config.Net.SASL
		login.Enable, login.Version, login.Mechanism, login.User, login.Password = true, handshake, shopify.SASLMechanism(mechanism), "alice", password
		login.SCRAMClientGeneratorFunc = func() shopify.SCRAMClient { return &probe.SaramaSCRAM{Mechanism: mechanism} }
		producer, err := shopify.NewSyncProducer([]string{c.Addr()}, config)
		if err != nil {
			return err
		}
		defer producer.Close()
		_, _, err = producer.SendMessage(&shopify.ProducerMessage{Topic: topic})
		return err
	}
}

func saslIBM(version ibm.KafkaVersion, handshake int16) saslProducer {
	return func(c saslCluster, topic, mechanism, password string) error {
		config := ibm.NewConfig()
		config.Version, config.Producer.Return.Successes, config.Metadata.Retry.Max = version, true, 0
		config.ApiVersionsRequest = handshake > 0 // it refuses the two together
		login := &config.Net.SASL
		login.Enable, login.Version, login.Mechanism, login.User, login.Password = true, handshake, ibm.SASLMechanism(mechanism), "alice", password
		login.SCRAMClientGeneratorFunc = func() ibm.SCRAMClient { return &probe.SaramaSCRAM{Mechanism: mechanism} }
		producer, err := ibm.NewSyncProducer([]string{c.Addr()}, config)
		if err != nil {
			return err
		}
		defer producer.Close()
		_, _, err = producer.SendMessage(&ibm.ProducerMessage{Topic: topic})
		return err
	}
}
