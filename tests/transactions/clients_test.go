package transactions

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/Shopify/sarama"
	"github.com/twmb/franz-go/pkg/kadm"

	"gregor/broker/brokertest"
	"gregor/tests/internal/gosuite"
	"gregor/tests/internal/probe"
	"gregor/zkclient/zktest"
)

func TestSaramaCommitsAndAbortsRecordsWithOffsets(t *testing.T) {
	for _, version := range []sarama.KafkaVersion{sarama.V0_11_0_2, sarama.V2_8_0_0} {
		t.Run(version.String(), func(t *testing.T) {
			t.Parallel()
			cluster := brokertest.Start(t, brokertest.Options{Brokers: 3, Settings: quickFailover})
			createTopics(t, cluster, nil, input, output)
			config := sarama.NewConfig()
			config.Version, config.Net.MaxOpenRequests, config.Metadata.Retry.Max = version, 1, 20
			config.Producer.Idempotent, config.Producer.RequiredAcks, config.Producer.Return.Successes = true, sarama.WaitForAll, true
			config.Producer.Transaction.ID = "sarama"
			producer, err := sarama.NewSyncProducer(cluster.Addrs(), config)
			probe.Must(t, err)
			defer producer.Close()

			for i, value := range []string{"committed", "aborted"} {
				probe.Must(t, producer.BeginTxn())
				_, _, err := producer.SendMessage(&sarama.ProducerMessage{Topic: output, Value: sarama.StringEncoder(value)})
				probe.Must(t, err)
				probe.Must(t, producer.AddMessageToTxn(&sarama.ConsumerMessage{Topic: input, Offset: int64(i)}, "group", nil))
				probe.Must(t, map[string]func() error{"committed": producer.CommitTxn, "aborted": producer.AbortTxn}[value]())
			}
			probe.Equal(t, "records", readCommitted(t, cluster, output), map[string]int{"committed": 1})
			offsets, err := kadm.NewClient(newClient(t, cluster)).FetchOffsets(kadm.RequireStable(t.Context()), "group")
			probe.Must(t, err)
			probe.Equal(t, "the group's offset", offsets[input][0].At, 1)
		})
	}
}

func TestKcatWritesATransaction(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("kcat"); err != nil {
		zktest.Missing(t, "kcat")
	}
	cluster := brokertest.Start(t, brokertest.Options{Brokers: 3, Settings: quickFailover})
	createTopics(t, cluster, nil, output)
	kcat := exec.CommandContext(t.Context(), "kcat", "-P", "-b", cluster.Addrs()[0], "-t", output, "-X", "transactional.id=kcat")
	kcat.Env = []string{"HOME=" + t.TempDir()} // keeps the user's kcat.conf out
	kcat.Stdin = strings.NewReader("a\nb\n")
	if said, err := kcat.CombinedOutput(); err != nil || !strings.Contains(string(said), "successfully committed") {
		t.Fatalf("%v: %s", err, said)
	}
	probe.Equal(t, "records", readCommitted(t, cluster, output), map[string]int{"a": 1, "b": 1})
}

func TestFranzGosOwnGroupAndTransactionTestsPass(t *testing.T) {
	t.Parallel()
	cluster := brokertest.Start(t, brokertest.Options{Brokers: 3, Settings: probe.Settings{"delete.topic.enable": "true", "group.initial.rebalance.delay.ms": "0"}})
	passed := gosuite.Franz(cluster.Addrs(), 20_000, "-timeout=5m", "-run=^(TestGroupETL|TestTxnEtl)$").Run(t)
	probe.Equal(t, "passed", passed, []string{"TestGroupETL", "TestTxnEtl"})
}
