package controller

import (
	"cmp"
	"slices"

	"gregor/zkclient"
)

// topic is the controller's view of a topic.
type topic struct {
	id         zkclient.UUID
	createdAt  int64
	partitions []*partition
}

// partition is the controller's view of a partition.
type partition struct {
	zkclient.TopicPartition
	topicID  zkclient.UUID
	replicas []int32 // preferred leader first

	state         partitionState
	replicaStates map[int32]replicaState
	// stored is the state znode as it was last read or written.
	stored zkclient.PartitionState
	// stuck says that the znode cannot be read or written. The partition is left
	// alone until the brokers or its topic change.
	stuck bool

	// What the current round of work still owes the partition.
	needsRead     bool
	needsAnnounce bool // to all of its replicas
}

// neverLed is the stored state of a partition that has no state znode yet.
var neverLed = zkclient.PartitionState{Leader: zkclient.NoLeader, LeaderEpoch: -1, Version: zkclient.NoVersion}

func compareNames(a, b zkclient.TopicPartition) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
}

// isSteady reports whether a broker has held the partition without a break.
func (p *partition) isSteady(id int32) bool {
	return p.replicaStates[id] == onlineReplica || p.replicaStates[id] == newReplica
}

// filter returns the ids that pass the test, in a new slice.
func filter(ids []int32, keep func(int32) bool) []int32 {
	return slices.DeleteFunc(slices.Clone(ids), func(id int32) bool { return !keep(id) })
}
