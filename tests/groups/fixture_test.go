package groups

import (
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/brokertest"
	"gregor/storage/vfs"
	"gregor/tests/internal/probe"
	"gregor/zkclient"
)

const offsetsTopic = "__consumer_offsets"

// offsets is what a group has committed: by topic, in the order of the partitions.
type offsets = map[string][]int64

// brisk has one partition hold every group, and lets groups form at once.
func brisk(more probe.Settings) probe.Settings {
	settings := probe.Settings{
		"offsets.topic.num.partitions": "1", "group.initial.rebalance.delay.ms": "0", "group.min.session.timeout.ms": "1",
		"delete.topic.enable": "true", "auto.create.topics.enable": "false", "auto.leader.rebalance.enable": "false",
	}
	maps.Copy(settings, more)
	return settings
}

// solo is one broker that is ready for groups, and a topic of two partitions.
type solo struct {
	probe.Broker
	*probe.Conn
	t            *testing.T
	group, topic string
}

// start makes the test parallel.
func start(t *testing.T, settings probe.Settings) *solo {
	t.Helper()
	t.Parallel()
	s := &solo{Broker: probe.Start(t, brisk(settings)), t: t, group: probe.GroupName()}
	s.connect()
	s.topic = s.CreateTopic(2, nil)
	return s
}

func (s *solo) connect() {
	s.Conn = s.Dial(s.t)
	s.AwaitGroup(s.group)
}

func (s *solo) restart() {
	s.Restart()
	s.connect()
}

func (s *solo) member() *probe.Member { return s.Dial(s.t).Member(s.group, s.topic) }

func (s *solo) commit(topic string, values ...int64) {
	s.t.Helper()
	mustCommit(s.t, s.Conn, s.group, topic, values...)
}

func mustCommit(t *testing.T, c *probe.Conn, group, topic string, values ...int64) {
	t.Helper()
	probe.Code(t, "OffsetCommit", c.Commit(probe.OffsetCommitVersion, probe.CommitRequest(group, topic, values...)), nil)
}

func awaitGroup(t *testing.T, c *probe.Conn, group, state string, members int) {
	t.Helper()
	probe.Eventually(t, "the group is "+state, func() bool {
		described := c.DescribeGroup(group)
		return described.State == state && len(described.Members) == members
	})
}

func (s *solo) await(state string, members int) {
	s.t.Helper()
	awaitGroup(s.t, s.Conn, s.group, state, members)
}

// add brings a follower into the group of a lone leader.
func (s *solo) add(leader, follower *probe.Member) {
	s.t.Helper()
	join := follower.SendJoin(probe.JoinGroupVersion)
	s.await("PreparingRebalance", 2)
	leader.Enter()
	follower.Settle(join)
}

func joinCode(m *probe.Member, call probe.Call) int16 {
	return m.Receive(call).(*kmsg.JoinGroupResponse).ErrorCode
}

func deleteTopic(t *testing.T, controller *probe.Conn, topic string) {
	t.Helper()
	response := probe.Ask[*kmsg.DeleteTopicsResponse](controller, 5, &kmsg.DeleteTopicsRequest{TopicNames: []string{topic}, TimeoutMillis: probe.TimeoutMillis})
	probe.Code(t, "DeleteTopics", probe.Only(t, response.Topics).ErrorCode, nil)
}

// place creates a topic of two partitions, or of one if it is internal, on these brokers.
func place(t *testing.T, controller *probe.Conn, name string, replicas ...int32) string {
	t.Helper()
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1}
	for partition := range int32(2) {
		if partition == 0 || name != offsetsTopic {
			topic.ReplicaAssignment = append(topic.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: partition, Replicas: replicas})
		}
	}
	probe.Code(t, "CreateTopics", controller.TryCreate(topic).ErrorCode, nil)
	return name
}

// trio is two brokers that hold the offsets, of which a leads, and a controller that holds a topic. Its disks are in memory.
type trio struct {
	*brokertest.Cluster
	t                *testing.T
	zk               *zkclient.Session
	disks            map[int32]*vfs.Mem
	controller, a, b int32
	group, topic     string
	loadFailed       atomic.Bool
}

// Levels and Fire make the trio a hook on its brokers' logs.
func (*trio) Levels() []logrus.Level { return []logrus.Level{logrus.ErrorLevel} }

func (k *trio) Fire(entry *logrus.Entry) error {
	if strings.HasPrefix(entry.Message, "Cannot load") {
		k.loadFailed.Store(true)
	}
	return nil
}

// startTrio makes the test parallel.
func startTrio(t *testing.T, settings probe.Settings) *trio {
	t.Helper()
	t.Parallel()
	k := &trio{t: t, disks: map[int32]*vfs.Mem{}, group: probe.GroupName()}
	all := brisk(probe.Settings{"log.dirs": "/data", "replica.fetch.backoff.ms": "20", "replica.lag.time.max.ms": "3600000", "zookeeper.session.timeout.ms": "60000"})
	maps.Copy(all, settings)
	k.Cluster = brokertest.Start(t, brokertest.Options{Brokers: 3, Settings: all, LogHook: k, FS: func(id int32) vfs.FS {
		k.disks[id] = vfs.NewMem()
		return k.disks[id]
	}})
	k.zk, k.controller = k.Session(), k.Controller()
	others := slices.DeleteFunc(k.IDs(), func(id int32) bool { return id == k.controller })
	k.a, k.b = others[0], others[1]
	place(t, k.dial(k.controller), offsetsTopic, k.a, k.b)
	k.topic = place(t, k.dial(k.controller), probe.TopicName(), k.controller)
	return k
}

func (k *trio) dial(id int32) *probe.Conn { return probe.Broker{Cluster: k.Cluster, ID: id}.Dial(k.t) }

// at returns a connection to a broker once it serves the group and knows the topic.
func (k *trio) at(id int32) *probe.Conn {
	k.t.Helper()
	c := k.dial(id)
	c.AwaitGroup(k.group)
	probe.Eventually(k.t, "the coordinator knows the topic", func() bool { return c.Metadata(k.topic).ErrorCode == 0 })
	return c
}

// moveTo gives the offsets to these replicas, and waits until the first is elected.
func (k *trio) moveTo(replicas ...int32) {
	k.t.Helper()
	c := k.dial(k.controller)
	response := probe.Ask[*kmsg.AlterPartitionAssignmentsResponse](c, 0, &kmsg.AlterPartitionAssignmentsRequest{
		TimeoutMillis: probe.TimeoutMillis, AllowReplicationFactorChange: true,
		Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{Topic: offsetsTopic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: replicas}}}},
	})
	probe.Code(k.t, "reassignment", probe.Only(k.t, probe.Only(k.t, response.Topics).Partitions).ErrorCode, nil)
	probe.Eventually(k.t, "the offsets have moved", func() bool {
		probe.Ask[*kmsg.ElectLeadersResponse](c, 2, &kmsg.ElectLeadersRequest{TimeoutMillis: probe.TimeoutMillis})
		p := probe.Only(k.t, c.Metadata(offsetsTopic).Partitions)
		return p.Leader == replicas[0] && slices.Equal(p.Replicas, replicas)
	})
}

func (k *trio) awaitCode(c *probe.Conn, want *kerr.Error) {
	k.t.Helper()
	probe.Eventually(k.t, "the broker answers "+want.Message, func() bool { return c.DescribeGroup(k.group).ErrorCode == want.Code })
}
