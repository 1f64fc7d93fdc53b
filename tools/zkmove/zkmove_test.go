package zkmove

import (
	"context"
	"errors"
	"io"
	"strconv"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/broker"
	"gregor/conf"
	"gregor/tools/cli/clitest"
	"gregor/tools/client"
	"gregor/zkclient"
	"gregor/zkclient/embedded"
	"gregor/zkclient/zktest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, dir, connect string) (*broker.Broker, error) {
	settings, err := conf.New(map[string]string{
		"log.dirs": dir, "zookeeper.connect": connect, "zookeeper.embedded.listen": "127.0.0.1:0", "listeners": "PLAINTEXT://127.0.0.1:0",
		"offsets.topic.num.partitions": "1",
	})
	must(t, err)
	logger := logrus.New()
	logger.SetOutput(io.Discard)
	b, err := broker.Start(t.Context(), settings, broker.Options{Logger: logger})
	if err == nil {
		t.Cleanup(func() { _ = b.Close() })
	}
	return b, err
}

func connect(t *testing.T, b *broker.Broker) (context.Context, *kgo.Client) {
	c, err := kgo.NewClient(kgo.SeedBrokers(b.Addr()), kgo.DefaultProduceTopic("orders"))
	must(t, err)
	t.Cleanup(c.Close)
	ctx, cancel := context.WithTimeout(t.Context(), clitest.Patience)
	t.Cleanup(cancel)
	return ctx, c
}

// used returns a broker on its embedded ZooKeeper that has a topic with a record.
func used(t *testing.T) (b *broker.Broker, dir string, producerID int64) {
	dir = t.TempDir()
	b, err := start(t, dir, "embedded")
	must(t, err)
	ctx, c := connect(t, b)
	_, err = kadm.NewClient(c).CreateTopic(ctx, 1, 1, nil, "orders")
	must(t, err)
	_, err = kadm.NewClient(c).AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: "retention.ms", Value: new("-1")}}, "orders")
	must(t, err)
	r, err := c.ProduceSync(ctx, kgo.StringRecord("first")).First()
	must(t, err)
	return b, dir, r.ProducerID
}

func TestOneMachineGrowsIntoACluster(t *testing.T) {
	t.Parallel()
	ensemble := zktest.Apache(t) + "/kafka/east"
	b, dir, producerID := used(t)
	clitest.Run(t, Command(), "", "--dir", dir, "--zookeeper", ensemble).Fails(t, "in use", "stop the broker")
	must(t, b.Close())
	clitest.Run(t, Command(), "", "--dir", dir, "--zookeeper", ensemble).OK(t)
	if _, err := start(t, dir, "embedded"); err == nil {
		t.Fatal("the broker started on the tree that was left behind")
	}

	ctx := t.Context()
	session, err := client.ConnectZooKeeper(ctx, ensemble)
	must(t, err)
	defer session.Close()
	orders := zkclient.TopicPartition{Topic: "orders"}
	if states, err := session.PartitionStates(ctx, []zkclient.TopicPartition{orders}); err != nil || len(states.Found[orders].ISR) != 1 || len(states.Found[orders].BrokerEpochs) > 0 {
		t.Errorf("the state is %+v, %v", states, err)
	}

	moved, err := start(t, dir, ensemble)
	must(t, err)
	second, err := start(t, t.TempDir(), ensemble)
	must(t, err)
	if id := b.Settings().ID; moved.Settings().ID != id || second.Settings().ID != id+1 {
		t.Errorf("broker %d became %d, and was joined by %d", id, moved.Settings().ID, second.Settings().ID)
	}
	ctx, c := connect(t, second)
	if r, err := c.ProduceSync(ctx, kgo.StringRecord("second")).First(); err != nil || r.Offset != 1 || r.ProducerID <= producerID {
		t.Errorf("the next write is %+v, %v", r, err)
	}
	// Its notice takes a number that the old tree had used.
	altered, err := kadm.NewClient(c).AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: "retention.bytes", Value: new("-1")}}, "orders")
	must(t, errors.Join(err, altered[0].Err))
}

func TestACopyThatWasInterruptedIsNoClusterAndMayBeRepeated(t *testing.T) {
	t.Parallel()
	ensemble := zktest.Embedded(t)
	b, dir, _ := used(t)
	source, err := client.ConnectZooKeeper(t.Context(), b.Settings().ZooKeeper.Connect)
	must(t, err)
	tree, err := source.ReadTree(t.Context())
	source.Close()
	must(t, errors.Join(err, b.Close()))
	target, err := client.ConnectZooKeeper(t.Context(), ensemble)
	must(t, err)
	defer target.Close()
	ctx, interrupt := context.WithCancel(t.Context())
	if err := target.WriteTree(ctx, tree, func(int) { interrupt() }); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	if _, err := start(t, dir, ensemble); err == nil || !strings.Contains(err.Error(), "holds none") {
		t.Fatalf("a start on half a tree gave %v", err)
	}
	clitest.Run(t, Command(), "", "--dir", dir, "--zookeeper", ensemble).OK(t)
	_, err = start(t, dir, ensemble)
	must(t, err)
}

func TestNothingIsOverwritten(t *testing.T) {
	t.Parallel()
	ensemble := zktest.Embedded(t)
	_, err := start(t, t.TempDir(), ensemble)
	must(t, err)
	b, dir, _ := used(t)
	must(t, b.Close())
	clitest.Run(t, Command(), "", "--dir", dir, "--zookeeper", ensemble).Fails(t, "another cluster", strconv.Quote(ensemble))
	clitest.Run(t, Command(), "", "--dir", t.TempDir(), "--zookeeper", ensemble).Fails(t, embedded.StoreFile)
	_, err = start(t, dir, "embedded")
	must(t, err)
}
