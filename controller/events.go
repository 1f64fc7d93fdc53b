package controller

import (
	"gregor/protocol"
	"gregor/zkclient"
)

// An event is something that the machine is told.
type event interface{ applyTo(m *machine) }

// Events that start a round. None may arrive while an action awaits its answer.
type (
	// tookOver is the first event of a term.
	tookOver struct {
		brokers []zkclient.Broker
		topics  []zkclient.Topic
	}
	// brokersChanged lists all live brokers.
	brokersChanged struct{ brokers []zkclient.Broker }
	// topicsChanged has the topics that are new or rewritten, and those that have
	// gone without being deleted. It also answers adoptTopics.
	topicsChanged struct {
		topics []zkclient.Topic
		gone   []string
	}
	// topicsDeleted has the topics whose deletion is on record, by name.
	topicsDeleted struct{ ids map[string]zkclient.UUID }
	// configsChanged says that any topic's policy may have.
	configsChanged struct{}
	// isrsChanged has the partitions whose leaders have written their states, or failed to.
	isrsChanged struct{ partitions []zkclient.TopicPartition }
	// logDirsChanged has the brokers whose replicas may have gone offline, or come back.
	logDirsChanged struct{ brokerIDs []int32 }
	// brokersReplied has replies to LeaderAndIsr, oldest first.
	brokersReplied struct{ replies []reply }
	// rebalanceDue gives every partition its preferred leader, where that is possible.
	rebalanceDue struct{}
	// ticked says that the time of a scheduleTick has come.
	ticked struct{}
	// reassignmentsListed has what /admin/reassign_partitions holds.
	reassignmentsListed struct{ targets zkclient.Targets }
)

// Events that start a round which ends with a respond.
type (
	shutdownRequested struct {
		brokerID int32
		epoch    int64
	}
	// electionRequested with nil partitions is for all that need one.
	electionRequested struct {
		kind       Election
		partitions []zkclient.TopicPartition
	}
	// reassignmentRequested cancels where a target is nil.
	reassignmentRequested struct{ targets zkclient.Targets }
)

// Events that answer an action.
type (
	statesRead struct {
		asked  []zkclient.TopicPartition
		states zkclient.Batch[zkclient.TopicPartition, zkclient.PartitionState]
		// begun holds the partitions that have no state, but have had one.
		begun map[zkclient.TopicPartition]bool
	}
	policiesRead  struct{ policies map[string]policy }
	statesWritten struct {
		asked   []zkclient.StateWrite
		results zkclient.StateResults
	}
	assignmentsWritten struct {
		asked   map[string]zkclient.TopicAssignments
		refused map[string]error
	}
)

// An action is something that the machine wants done.
type action interface{ isAction() }

// Actions that the next event answers. A step returns at most one, as its last.
type (
	// adoptTopics gives ids to topics that lack them.
	adoptTopics      struct{ topics []zkclient.Topic }
	readStates       struct{ partitions []zkclient.TopicPartition }
	readPolicies     struct{ topics []string }
	writeStates      struct{ writes []zkclient.StateWrite }
	writeAssignments struct {
		topics map[string]zkclient.TopicAssignments
	}
)

// Actions that need no answer.
type (
	// connect starts a queue to one life of a broker, and disconnect drops it.
	connect    struct{ broker zkclient.Broker }
	disconnect struct{ brokerID int32 }
	// send queues a StopReplica, a LeaderAndIsr and an UpdateMetadata, in that order.
	// The first two are left out if they would be empty.
	send struct {
		brokerID int32
		stops    []stop
		replicas []partitionInfo
		metadata []partitionInfo
		live     []zkclient.Broker
	}
	// strike takes entries out of /admin/reassign_partitions.
	strike struct{ done zkclient.Targets }
	// scheduleRebalance asks for a rebalanceDue soon.
	scheduleRebalance struct{}
	// scheduleTick asks for a ticked, unless one is on its way.
	scheduleTick struct{}
	// respond gives the outcome of a request: err for the whole, or else one for each partition.
	respond struct {
		outcomes Outcomes
		err      error
	}
	// warn tells the operator of something that concerns a partition.
	warn struct {
		partition zkclient.TopicPartition
		message   string
		err       error
	}
)

func (adoptTopics) isAction()       {}
func (readStates) isAction()        {}
func (readPolicies) isAction()      {}
func (writeStates) isAction()       {}
func (writeAssignments) isAction()  {}
func (connect) isAction()           {}
func (disconnect) isAction()        {}
func (send) isAction()              {}
func (strike) isAction()            {}
func (scheduleRebalance) isAction() {}
func (scheduleTick) isAction()      {}
func (respond) isAction()           {}
func (warn) isAction()              {}

// partitionID tells a partition from that of an earlier topic of the same name.
type partitionID struct {
	zkclient.TopicPartition
	topicID zkclient.UUID
}

// partitionInfo is what brokers are told of a partition. Its slices are shared
// and never written.
type partitionInfo struct {
	partitionID
	zkclient.PartitionState
	zkclient.Assignment
	offline []int32
	isNew   bool
}

// stop has a broker neither lead nor follow a partition.
type stop struct {
	partitionID
	leaderEpoch int32
	deleteLog   bool
}

// reply is what one life of a broker made of a partition in a LeaderAndIsr.
type reply struct {
	partitionID
	brokerID    int32
	brokerEpoch int64
	leaderEpoch int32 // as it was told
	offline     bool
	ahead       bool // the broker knows a later leader epoch, and took no notice
	report      *protocol.LogReport
}
