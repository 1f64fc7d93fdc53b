package mirror_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/broker/brokertest"
	"gregor/tools/cli/clitest"
	"gregor/tools/mirror"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type cluster struct {
	*brokertest.Cluster
	t     *testing.T
	admin *kadm.Client
}

func startCluster(t *testing.T, brokers int) *cluster {
	c := &cluster{t: t, Cluster: brokertest.Start(t, brokertest.Options{Brokers: brokers, Settings: map[string]string{
		"auto.create.topics.enable": "false", "delete.topic.enable": "true", "log.flush.on.ack": "false",
		"group.initial.rebalance.delay.ms": "0", "group.min.session.timeout.ms": "100",
		"offsets.topic.num.partitions": "1", "transaction.state.log.num.partitions": "1",
	}})}
	c.admin = kadm.NewClient(c.client())
	return c
}

func (c *cluster) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(c.Addrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.MetadataMinAge(10 * time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond }),
		kgo.UnknownTopicRetries(-1), kgo.FetchMaxWait(50 * time.Millisecond),
	}, options...)...)
	must(c.t, err)
	c.t.Cleanup(client.Close)
	return client
}

// create takes configs as key=value.
func (c *cluster) create(topic string, partitions int32, configs ...string) {
	c.t.Helper()
	overrides := map[string]*string{}
	for _, config := range configs {
		key, value, _ := strings.Cut(config, "=")
		overrides[key] = &value
	}
	clitest.Eventually(c.t, "the creation of "+topic, func() bool {
		_, err := c.admin.CreateTopic(c.t.Context(), partitions, -1, overrides, topic)
		return err == nil
	})
}

func (c *cluster) produce(records ...*kgo.Record) {
	c.t.Helper()
	must(c.t, c.client().ProduceSync(c.t.Context(), records...).FirstErr())
}

func values(topic string, partition int32, texts ...string) []*kgo.Record {
	var records []*kgo.Record
	for _, text := range texts {
		records = append(records, &kgo.Record{Topic: topic, Partition: partition, Value: []byte(text)})
	}
	return records
}

func numbers(from, to int) (texts []string) {
	for i := from; i < to; i++ {
		texts = append(texts, fmt.Sprint(i))
	}
	return texts
}

// read returns a partition's first n records, and waits for them.
func (c *cluster) read(topic string, partition int32, n int) []*kgo.Record {
	c.t.Helper()
	clitest.Eventually(c.t, fmt.Sprintf("%d records in %s-%d", n, topic, partition), func() bool { return c.end(topic, partition) >= int64(n) })
	ctx, cancel := context.WithTimeout(c.t.Context(), clitest.Patience)
	defer cancel()
	consumer := c.client(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: kgo.NewOffset().AtStart()}}))
	var records []*kgo.Record
	for len(records) < n {
		records = append(records, consumer.PollRecords(ctx, n-len(records)).Records()...)
		must(c.t, ctx.Err())
	}
	return records
}

func (c *cluster) end(topic string, partition int32) int64 {
	ends, _ := kadm.NewClient(c.client()).ListEndOffsets(c.t.Context(), topic)
	end, _ := ends.Lookup(topic, partition)
	return end.Offset
}

// holds waits until a partition has as many records as are wanted, and checks that it has just those.
func (c *cluster) holds(topic string, partition int32, want ...string) {
	c.t.Helper()
	var got []string
	for _, r := range c.read(topic, partition, len(want)) {
		got = append(got, string(r.Value))
	}
	if end := c.end(topic, partition); !slices.Equal(got, want) || end > int64(len(want)) {
		c.t.Errorf("%s-%d has %d records, starting %.20q; want %.20q", topic, partition, end, got, want)
	}
}

// committed returns -1 if the mirror has no offset.
func (c *cluster) committed(topic string, partition int32) int64 {
	offsets, _ := c.admin.FetchOffsets(c.t.Context(), "mirror")
	if offset, found := offsets.Lookup(topic, partition); found {
		return offset.At
	}
	return -1
}

func (c *cluster) awaitCommit(topic string, partition int32, offset int64) {
	c.t.Helper()
	clitest.Eventually(c.t, fmt.Sprintf("the commit of %d in %s-%d", offset, topic, partition), func() bool { return c.committed(topic, partition) == offset })
}

// pair is two clusters, and what is added to the mirror's files.
type pair struct {
	t                  *testing.T
	source, target     *cluster
	consumer, producer string
}

func startPair(t *testing.T) *pair {
	t.Parallel()
	return &pair{t: t, source: startCluster(t, 1), target: startCluster(t, 1)}
}

func file(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "client.properties")
	must(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

func (p *pair) mirror(args ...string) *clitest.Running {
	// As Notepad saves them.
	consumer := "\ufeffbootstrap.servers = " + strings.Join(p.source.Addrs(), ", ") + " \r\ngroup.id=mirror \r\nmetadata.max.age.ms=50\r\nheartbeat.interval.ms=50\r\n"
	return clitest.Start(p.t, mirror.Command(), nil, append([]string{
		"--consumer.config", file(p.t, consumer+p.consumer),
		"--producer.config", file(p.t, "bootstrap.servers="+strings.Join(p.target.Addrs(), ",")+"\n"+p.producer),
		"--offset.commit.interval.ms", "20",
	}, args...)...)
}

func stop(t *testing.T, running *clitest.Running) clitest.Result {
	t.Helper()
	running.Interrupt()
	return running.Wait(t)
}
