package broker

import (
	"context"
	"slices"
	"time"

	"gregor/broker/metadata"
	"gregor/broker/replica"
	"gregor/protocol"
)

// electionPatience is how long Start waits for partitions whose election needs no other broker.
const electionPatience = 2 * time.Second

func (b *Broker) newReplicas() *replica.Manager {
	return replica.NewManager(replica.Options{
		BrokerID: b.settings.ID, BrokerEpoch: func() int64 { return b.member.epoch.Load() }, Replication: b.settings.Replication,
		Logs: b.logs, DirFailed: b.dirFailed, TopicConfigs: b.topicConfigs, ZooKeeper: b.sessions.await, Logger: b.logger,
		TenureChanged: b.tenureChanged,
		Dial:          b.dialAddress,
	})
}

// awaitOwnElections waits for the partitions of which this broker has the only replica, so that a lone broker serves once it has started.
func (b *Broker) awaitOwnElections(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, electionPatience)
	defer cancel()
	_ = b.metadata.Await(ctx, func() bool { // the controller says what any others are waiting for
		for _, topic := range b.metadata.Topics() {
			for _, p := range topic.Partitions {
				if p.Leader == metadata.NoLeader && slices.Equal(p.Replicas, []int32{b.settings.ID}) &&
					b.replicas.Partition(protocol.TopicPartition{Topic: topic.Name, Partition: p.Partition}).MayLead() {
					return false
				}
			}
		}
		return true
	})
}
