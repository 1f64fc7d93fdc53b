package admin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/brokertest"
	"gregor/tests/internal/probe"
)

// records is how many each topic is given.
const records = 20

// cluster is brokers, with the clients of an operator.
type cluster struct {
	*brokertest.Cluster
	t      *testing.T
	ctx    context.Context
	client *kgo.Client
	admin  *kadm.Client
	zk     *zk.Conn
	dir    string // for the tools' files
}

func start(t *testing.T, brokers int, overrides probe.Settings) *cluster {
	t.Parallel()
	settings := probe.Settings{"delete.topic.enable": "true", "auto.leader.rebalance.enable": "false", "auto.create.topics.enable": "false"}
	maps.Copy(settings, overrides)
	return connect(t, brokertest.Start(t, brokertest.Options{Brokers: brokers, Settings: settings}))
}

func connect(t *testing.T, brokers *brokertest.Cluster) *cluster {
	ctx, cancel := context.WithTimeout(t.Context(), probe.Patience)
	t.Cleanup(cancel)
	c := &cluster{Cluster: brokers, t: t, ctx: ctx, dir: t.TempDir()}
	c.client = c.newClient()
	c.admin = kadm.NewClient(c.client)
	var err error
	server, _, _ := strings.Cut(c.ZooKeeper(), "/")
	c.zk, _, err = zk.Connect([]string{server}, probe.Patience, zk.WithLogger(log.New(io.Discard, "", 0)))
	probe.Must(t, err)
	t.Cleanup(c.zk.Close)
	return c
}

func (c *cluster) newClient(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(c.Addrs()...), kgo.MetadataMinAge(10*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond }))...)
	probe.Must(c.t, err)
	c.t.Cleanup(client.Close)
	return client
}

func (c *cluster) dial(id int32) *probe.Conn {
	return probe.Broker{Cluster: c.Cluster, ID: id}.Dial(c.t)
}

// create makes a topic of one partition, and fills it.
func (c *cluster) create(topic string, replicas ...int32) {
	c.t.Helper()
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = []kmsg.CreateTopicsRequestTopic{{
		Topic: topic, NumPartitions: -1, ReplicationFactor: -1,
		ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: replicas}},
	}}
	response, err := request.RequestWith(c.ctx, c.client)
	probe.Must(c.t, err)
	probe.Code(c.t, "CreateTopics", response.Topics[0].ErrorCode, nil)
	c.fill(topic)
}

func (c *cluster) fill(topic string) {
	c.t.Helper()
	var batch []*kgo.Record
	for i := range records {
		batch = append(batch, &kgo.Record{Topic: topic, Value: []byte(strconv.Itoa(i))})
	}
	probe.Must(c.t, c.newClient(kgo.RecordPartitioner(kgo.ManualPartitioner())).ProduceSync(c.ctx, batch...).FirstErr())
}

// expectRecords reads a topic that has been filled once.
func (c *cluster) expectRecords(topic string) {
	c.t.Helper()
	consumer := c.newClient(kgo.ConsumeTopics(topic))
	for next := 0; next < records; {
		fetches := consumer.PollFetches(c.ctx)
		probe.Must(c.t, fetches.Err())
		for _, record := range fetches.Records() {
			probe.Equal(c.t, "record", fmt.Sprint(record.Offset, " ", string(record.Value)), fmt.Sprint(next, " ", next))
			next++
		}
	}
}

// describe asks for a topic past the client's cache.
func (c *cluster) describe(topic string) kmsg.MetadataResponseTopic {
	c.t.Helper()
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	response, err := request.RequestWith(c.ctx, c.client)
	probe.Must(c.t, err)
	return response.Topics[0]
}

// await waits until a topic's first partition has this leader and, in any order, this ISR.
func (c *cluster) await(topic string, leader int32, isr ...int32) (p kmsg.MetadataResponseTopicPartition) {
	c.t.Helper()
	probe.Eventually(c.t, fmt.Sprintf("%s has leader %d and ISR %v", topic, leader, isr), func() bool {
		partitions := c.describe(topic).Partitions
		if len(partitions) == 0 {
			return false
		}
		p = partitions[0]
		return p.Leader == leader && slices.Equal(slices.Sorted(slices.Values(p.ISR)), isr)
	})
	return p
}

func (c *cluster) write(path, data string) {
	c.t.Helper()
	_, err := c.zk.Create(path, []byte(data), 0, zk.WorldACL(zk.PermAll))
	probe.Must(c.t, err)
}

func (c *cluster) exists(path string) bool {
	c.t.Helper()
	exists, _, err := c.zk.Exists(path)
	probe.Must(c.t, err)
	return exists
}

func (c *cluster) awaitRemoval(path string) {
	c.t.Helper()
	probe.Eventually(c.t, path+" is removed", func() bool { return !c.exists(path) })
}

// logs returns a broker's directories for a topic, under whatever suffix.
func (c *cluster) logs(id int32, topic string) []string {
	c.t.Helper()
	dirs, err := filepath.Glob(filepath.Join(c.LogDirs(id)[0], topic+"-*"))
	probe.Must(c.t, err)
	return dirs
}

func (c *cluster) awaitNoLogs(id int32, topic string) {
	c.t.Helper()
	probe.Eventually(c.t, fmt.Sprintf("broker %d deletes its logs of %s", id, topic), func() bool { return len(c.logs(id, topic)) == 0 })
}

func failsWith(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}
