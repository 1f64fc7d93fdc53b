package groups

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"testing"

	"github.com/Shopify/sarama"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/brokertest"
	"gregor/tests/internal/probe"
	"gregor/zkclient/zktest"
)

const partitions = 6

// team is a group of real consumers on three brokers. Records come in rounds of one for each partition.
type team struct {
	*brokertest.Cluster
	t            *testing.T
	group, topic string
	producer     *kgo.Client
	rounds       int64
	members      map[string]consumer
	// coordinator is the broker that conn reaches.
	coordinator int32
	conn        *probe.Conn

	mu sync.Mutex
	// seenBy has, for each round's value and partition, who has seen it.
	seenBy map[string]*[partitions][]string
}

func startTeam(t *testing.T, zooKeeper string) *team {
	m := &team{t: t, group: probe.GroupName(), members: map[string]consumer{}, seenBy: map[string]*[partitions][]string{}}
	m.Cluster = brokertest.Start(t, brokertest.Options{Brokers: 3, ZooKeeper: zooKeeper, Settings: brisk(nil)})
	topic := probe.NewTopic(partitions, nil)
	topic.ReplicationFactor, m.topic = 3, topic.Topic
	probe.Code(t, "CreateTopics", m.dial(m.Controller()).TryCreate(topic).ErrorCode, nil)
	var err error
	m.producer, err = kgo.NewClient(kgo.SeedBrokers(m.Addrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MetadataMinAge(pace), kgo.RecordDeliveryTimeout(probe.Patience))
	probe.Must(t, err)
	t.Cleanup(m.producer.Close)
	t.Cleanup(func() { m.leave(slices.Collect(maps.Keys(m.members))...) })
	m.findCoordinator(0, -1)
	return m
}

func (m *team) dial(id int32) *probe.Conn { return probe.Broker{Cluster: m.Cluster, ID: id}.Dial(m.t) }

func (m *team) findCoordinator(ask, not int32) {
	c := m.dial(ask)
	probe.Eventually(m.t, "there is a new coordinator", func() bool {
		m.coordinator = c.Coordinator(m.group)
		return m.coordinator != not
	})
	m.conn = m.dial(m.coordinator)
	m.conn.AwaitGroup(m.group)
}

func (m *team) killCoordinator() (id int32) {
	id = m.coordinator
	m.Crash(id)
	m.findCoordinator((id+1)%3, id)
	return id
}

func (m *team) join(name string, start func(*testing.T, duty) consumer) {
	m.members[name] = start(m.t, duty{m.Addrs(), name, m.group, m.topic, func(partition int32, value string) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.seenBy[value][partition] = append(m.seenBy[value][partition], name)
	}})
}

func (m *team) leave(names ...string) {
	for _, name := range names {
		m.members[name].leave()
		delete(m.members, name)
	}
}

// awaitOwners waits until just these members have even shares of the partitions, and returns each one's owner.
func (m *team) awaitOwners(names ...string) (owners [partitions][]string) {
	m.t.Helper()
	probe.Eventually(m.t, fmt.Sprint("the partitions are shared by ", names), func() bool {
		described := m.conn.DescribeGroup(m.group)
		owners = [partitions][]string{}
		for _, member := range described.Members {
			var assignment kmsg.ConsumerMemberAssignment
			if assignment.ReadFrom(member.MemberAssignment) != nil || len(assignment.Topics) != 1 ||
				len(assignment.Topics[0].Partitions) != partitions/len(names) || !slices.Contains(names, member.ClientID) {
				return false
			}
			for _, partition := range assignment.Topics[0].Partitions {
				owners[partition] = append(owners[partition], member.ClientID)
			}
		}
		return len(described.Members) == len(names)
	})
	return owners
}

func (m *team) produceRound() {
	m.rounds++
	value := fmt.Sprint(m.rounds)
	m.mu.Lock()
	m.seenBy[value] = new([partitions][]string)
	m.mu.Unlock()
	var records []*kgo.Record
	for partition := range int32(partitions) {
		records = append(records, &kgo.Record{Topic: m.topic, Partition: partition, Value: []byte(value)})
	}
	probe.Must(m.t, m.producer.ProduceSync(m.t.Context(), records...).FirstErr())
}

// awaitRound waits until every round is committed, checks that no record was seen twice, and returns who saw the last.
func (m *team) awaitRound() [partitions][]string {
	m.t.Helper()
	probe.Eventually(m.t, "the round is seen and committed", func() bool {
		committed := reflect.DeepEqual(m.conn.Committed(m.group), offsets{m.topic: slices.Repeat([]int64{m.rounds}, partitions)})
		m.mu.Lock()
		defer m.mu.Unlock()
		return committed && !slices.ContainsFunc(m.seenBy[fmt.Sprint(m.rounds)][:], func(readers []string) bool { return readers == nil })
	})
	m.mu.Lock()
	defer m.mu.Unlock()
	for value, seenBy := range m.seenBy {
		for partition, readers := range seenBy {
			probe.Equal(m.t, fmt.Sprintf("readers %v of round %s in partition %d", readers, value, partition), len(readers), 1)
		}
	}
	return *m.seenBy[fmt.Sprint(m.rounds)]
}

// expectShared checks that these members share the partitions, and that each reads its own.
func (m *team) expectShared(names ...string) {
	m.t.Helper()
	owners := m.awaitOwners(names...)
	m.produceRound()
	probe.Equal(m.t, "readers", m.awaitRound(), owners)
}

func TestRealClientsShareATopicThroughThickAndThin(t *testing.T) {
	t.Parallel()
	// They mostly wait, so they run side by side however few processors there are.
	var running sync.WaitGroup
	defer running.Wait()
	for name, start := range map[string]func(*testing.T, duty) consumer{
		"sarama 0.11.0.2":      saramaConsumer(sarama.V0_11_0_2),
		"sarama 2.8":           saramaConsumer(sarama.V2_8_0_0),
		"franz-go":             franzConsumer(kgo.RangeBalancer()),
		"franz-go cooperative": franzConsumer(kgo.CooperativeStickyBalancer()),
		"kcat":                 kcatConsumer,
	} {
		running.Go(func() { t.Run(name, func(t *testing.T) { comeGoHangAndFailOver(startTeam(t, ""), start) }) })
	}
}

func comeGoHangAndFailOver(m *team, start func(*testing.T, duty) consumer) {
	m.join("a", start)
	m.expectShared("a")
	m.join("b", start)
	m.join("c", start)
	m.expectShared("a", "b", "c")
	m.leave("a")
	m.expectShared("b", "c")

	m.members["b"].hang()
	m.produceRound()
	m.awaitHealthyHalf()
	m.join("d", start)
	m.awaitOwners("c", "d")
	if err := m.members["b"].commitRefused(); !errors.Is(err, errNotTried) {
		probe.Must(m.t, err)
	}
	m.awaitRound()
	m.leave("b")

	killed := m.killCoordinator()
	m.expectShared("c", "d")
	m.leave("c", "d")
	m.Restart(killed)
	m.awaitFullISRs()
	m.killCoordinator()
	m.produceRound()
	m.join("e", start)
	m.awaitRound()
}

// awaitHealthyHalf waits until the member that does not hang has committed its share of the last round.
func (m *team) awaitHealthyHalf() {
	probe.Eventually(m.t, "half of the round is committed", func() bool {
		behind := slices.DeleteFunc(m.conn.Committed(m.group)[m.topic], func(offset int64) bool { return offset == m.rounds })
		return len(behind) == partitions/2
	})
}

func (m *team) awaitFullISRs() {
	probe.Eventually(m.t, "every replica is in sync", func() bool {
		all := slices.Concat(m.conn.Metadata(m.topic).Partitions, m.conn.Metadata(offsetsTopic).Partitions)
		return !slices.ContainsFunc(all, func(p kmsg.MetadataResponseTopicPartition) bool { return len(p.ISR) < 3 })
	})
}

func TestDifferentClientsShareOneGroupOnApacheZooKeeper(t *testing.T) {
	t.Parallel()
	m := startTeam(t, zktest.Apache(t))
	// The first member leads, and this sarama cannot read franz-go's newer form of subscription.
	m.join("franz", franzConsumer(kgo.RangeBalancer()))
	m.awaitOwners("franz")
	m.join("kcat", kcatConsumer)
	m.join("sarama", saramaConsumer(sarama.V0_11_0_2))
	m.expectShared("kcat", "sarama", "franz")
	m.leave("kcat")
	m.expectShared("sarama", "franz")
}
