package broker

import (
	"gregor/broker/coordinator"
	"gregor/broker/group"
	"gregor/broker/txn"
	"gregor/protocol"
)

// coordinators is what a broker asks of each of its coordinators.
type coordinators []interface {
	TenureChanged(protocol.TopicPartition)
	Close()
}

func (b *Broker) coordinatorOptions() coordinator.Options {
	return coordinator.Options{Replicas: b.replicas, Metadata: b.metadata, Limits: b.settings.Limits, Logger: b.logger}
}

// startCoordinators comes before the broker serves, and so before it leads anything.
func (b *Broker) startCoordinators() {
	b.groups = group.New(group.Options{Options: b.coordinatorOptions(), Settings: &b.settings.Groups, ZooKeeper: b.sessions.await})
	b.transactions = txn.NewCoordinator(txn.Options{
		Options: b.coordinatorOptions(), BrokerID: b.settings.ID, Settings: b.settings.Transactions,
		Listener: b.settings.InterBrokerListener, Dial: b.dialAddress, ZooKeeper: b.sessions.await, WriteOffsetsMarker: b.groups.WriteMarker,
	})
	b.coordinators = coordinators{b.transactions, b.groups}
}

func (b *Broker) tenureChanged(tp protocol.TopicPartition) {
	for _, c := range b.coordinators {
		c.TenureChanged(tp)
	}
}
