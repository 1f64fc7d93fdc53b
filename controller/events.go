package controller

import "gregor/zkclient"

// An event is something that the machine is told.
type event interface{ applyTo(m *machine) }

// Events that start work. None may arrive while an action awaits its answer.
type (
	// tookOver is the first event of a term.
	tookOver struct {
		brokers []zkclient.Broker
		topics  []zkclient.Topic
	}
	// brokersChanged lists all live brokers.
	brokersChanged struct{ brokers []zkclient.Broker }
	// topicsChanged has the topics that are new or rewritten, and those that are
	// gone. It also answers adoptTopics.
	topicsChanged struct {
		topics []zkclient.Topic
		gone   []string
	}
	// configsChanged says that some topic may now allow an unclean election.
	configsChanged struct{}
)

// Events that answer an action.
type (
	statesRead struct {
		asked  []zkclient.TopicPartition
		states zkclient.Batch[zkclient.TopicPartition, zkclient.PartitionState]
	}
	policiesRead  struct{ unclean map[string]bool }
	statesWritten struct {
		asked   []zkclient.StateWrite
		results zkclient.StateResults
	}
)

// An action is something that the machine wants done.
type action interface{ isAction() }

// Actions on ZooKeeper. A step returns at most one, and the next event answers it.
type (
	// adoptTopics gives ids to topics that lack them.
	adoptTopics struct{ topics []zkclient.Topic }
	readStates  struct{ partitions []zkclient.TopicPartition }
	// readPolicies finds out which of the topics allow an unclean election.
	readPolicies struct{ topics []string }
	writeStates  struct{ writes []zkclient.StateWrite }
)

// Actions that need no answer.
type (
	// connect starts a queue to one life of a broker, and disconnect drops it.
	connect    struct{ broker zkclient.Broker }
	disconnect struct{ brokerID int32 }
	// send queues a LeaderAndIsr, if there are replicas, and an UpdateMetadata.
	send struct {
		brokerID int32
		replicas []partitionInfo
		metadata []partitionInfo
		live     []zkclient.Broker
	}
	// warn tells the operator of something that concerns a partition.
	warn struct {
		partition zkclient.TopicPartition
		message   string
		err       error
	}
)

func (adoptTopics) isAction()  {}
func (readStates) isAction()   {}
func (readPolicies) isAction() {}
func (writeStates) isAction()  {}
func (connect) isAction()      {}
func (disconnect) isAction()   {}
func (send) isAction()         {}
func (warn) isAction()         {}

// partitionInfo is what brokers are told of a partition. Its slices are shared
// and never written.
type partitionInfo struct {
	zkclient.TopicPartition
	zkclient.PartitionState
	topicID  zkclient.UUID
	replicas []int32
	offline  []int32
	isNew    bool
}
