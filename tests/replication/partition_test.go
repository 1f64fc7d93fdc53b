package replication

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/controller/admin"
	"gregor/tests/internal/probe"
	"gregor/zkclient"
)

var minISR2 = probe.Settings{"min.insync.replicas": "2"}

// partition is the only one of its topic. This file steers it; records_test.go writes and reads it.
type partition struct {
	*cluster
	topic   string
	topicID zkclient.UUID
}

// create returns a partition that its first replica leads.
func (k *cluster) create(config probe.Settings, replicas ...int32) partition {
	k.t.Helper()
	return k.createNamed(probe.TopicName(), config, replicas...)
}

func (k *cluster) createNamed(topic string, config probe.Settings, replicas ...int32) partition {
	k.t.Helper()
	p := partition{k, topic, zkclient.NewUUID()}
	probe.Must(k.t, k.zk.CreateTopic(k.t.Context(), zkclient.Topic{Name: topic, ID: p.topicID, Replicas: [][]int32{replicas}}, config))
	p.awaitLeader(replicas[0])
	return p
}

func (p partition) name() zkclient.TopicPartition { return zkclient.TopicPartition{Topic: p.topic} }

// state returns what ZooKeeper says.
func (p partition) state() zkclient.PartitionState {
	p.t.Helper()
	states, err := p.zk.PartitionStates(p.t.Context(), []zkclient.TopicPartition{p.name()})
	probe.Must(p.t, err)
	if state, found := states.Found[p.name()]; found {
		return state
	}
	return zkclient.PartitionState{Leader: zkclient.NoLeader}
}

func (p partition) assignment() zkclient.Assignment {
	p.t.Helper()
	topic, err := p.zk.Topic(p.t.Context(), p.topic)
	probe.Must(p.t, err)
	return topic.Assignment(0)
}

func (p partition) configure(config probe.Settings) {
	p.t.Helper()
	probe.Must(p.t, admin.AlterTopicConfig(p.t.Context(), p.zk, p.topic, config, nil))
}

// knows reports whether a replica has heard of a leader epoch, by how it refuses a neighbouring one.
func (p partition) knows(id, epoch int32) bool {
	p.t.Helper()
	asked, refusal := epoch-1, kerr.FencedLeaderEpoch
	if epoch == 0 {
		asked, refusal = 1, kerr.UnknownLeaderEpoch
	}
	return p.endOfEpochIn(id, asked, 0).ErrorCode == refusal.Code
}

// awaitTold waits until replicas have heard of the state that is in ZooKeeper.
func (p partition) awaitTold(ids ...int32) {
	p.t.Helper()
	probe.Eventually(p.t, fmt.Sprintf("brokers %v know the leader epoch", ids), func() bool {
		epoch := p.state().LeaderEpoch
		return !slices.ContainsFunc(ids, func(id int32) bool { return !p.knows(id, epoch) })
	})
}

// awaitLeader waits until a broker is the leader, and serves as such.
func (p partition) awaitLeader(id int32) {
	p.t.Helper()
	probe.Eventually(p.t, fmt.Sprintf("broker %d leads", id), func() bool {
		state := p.state()
		return state.Leader == id && p.endOfEpochIn(id, state.LeaderEpoch, 0).ErrorCode == 0
	})
}

// awaitISR waits until the ISR is these brokers, and the leader knows its epoch.
func (p partition) awaitISR(ids ...int32) {
	p.t.Helper()
	probe.Eventually(p.t, fmt.Sprintf("the ISR is %v", ids), func() bool {
		state := p.state()
		return sameSet(state.ISR, ids) && state.Leader != zkclient.NoLeader && p.knows(state.Leader, state.LeaderEpoch)
	})
}

func (p partition) expectISR(ids ...int32) {
	p.t.Helper()
	if isr := p.state().ISR; !sameSet(isr, ids) {
		p.t.Fatalf("the ISR is %v, want %v", isr, ids)
	}
}

func sameSet(one, other []int32) bool {
	return slices.Equal(slices.Sorted(slices.Values(one)), slices.Sorted(slices.Values(other)))
}

// expectNoLeader waits until the controller says why nobody can lead. It ends the test if somebody does.
func (p partition) expectNoLeader(reason string) {
	p.t.Helper()
	probe.Eventually(p.t, "the controller warns: "+reason, func() bool {
		warned := p.warnings.contain(reason)
		if leader := p.state().Leader; leader != zkclient.NoLeader {
			p.t.Fatalf("broker %d has been elected", leader)
		}
		return warned
	})
}

func (p partition) awaitLeaderless() {
	p.t.Helper()
	probe.Eventually(p.t, "there is no leader", func() bool { return p.state().Leader == zkclient.NoLeader })
}

// exclude takes a follower out of the ISR, and keeps it out until Heal.
func (p partition) exclude(id int32) {
	p.t.Helper()
	rest := slices.DeleteFunc(p.state().ISR, func(member int32) bool { return member == id })
	p.stall(id)
	p.restart(id)
	p.awaitTold(id)
	p.awaitISR(rest...)
}

// reassign begins to move the partition.
func (p partition) reassign(replicas ...int32) {
	p.t.Helper()
	response := probe.Ask[*kmsg.AlterPartitionAssignmentsResponse](p.conn(p.controller), 0, &kmsg.AlterPartitionAssignmentsRequest{
		TimeoutMillis: probe.TimeoutMillis,
		Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{
			Topic: p.topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: replicas}},
		}},
	})
	probe.Code(p.t, "AlterPartitionAssignments", probe.Only(p.t, probe.Only(p.t, response.Topics).Partitions).ErrorCode, nil)
}

func (p partition) awaitReplicas(replicas ...int32) {
	p.t.Helper()
	probe.Eventually(p.t, fmt.Sprintf("the replicas are %v", replicas), func() bool {
		now := p.assignment()
		return !now.Moving() && slices.Equal(now.Replicas, replicas)
	})
}

func (p partition) move(replicas ...int32) {
	p.t.Helper()
	p.reassign(replicas...)
	p.awaitReplicas(replicas...)
}

// The kinds of ElectLeaders.
const (
	preferred int8 = iota
	unclean
)

func (p partition) requestElection(kind int8) {
	p.t.Helper()
	response := probe.Ask[*kmsg.ElectLeadersResponse](p.conn(p.controller), 2, &kmsg.ElectLeadersRequest{
		ElectionType: kind, TimeoutMillis: probe.TimeoutMillis,
		Topics: []kmsg.ElectLeadersRequestTopic{{Topic: p.topic, Partitions: []int32{0}}},
	})
	probe.Code(p.t, "ElectLeaders", probe.Only(p.t, probe.Only(p.t, response.Topics).Partitions).ErrorCode, nil)
}

// elect makes a member of the ISR the leader, with no other change to the ISR, and returns its epoch.
func (p partition) elect(id int32) int32 {
	p.t.Helper()
	others := slices.DeleteFunc(p.assignment().Replicas, func(replica int32) bool { return replica == id })
	p.move(append([]int32{id}, others...)...)
	p.requestElection(preferred)
	p.awaitLeader(id)
	return p.state().LeaderEpoch
}
