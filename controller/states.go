package controller

import "slices"

// partitionState is where a partition is in its life, under Kafka's names.
type partitionState string

const (
	// nonExistentPartition is assigned, but its state znode has not been read.
	nonExistentPartition partitionState = "NonExistentPartition"
	// newPartition has never had a leader.
	newPartition partitionState = "NewPartition"
	// onlinePartition has a live leader.
	onlinePartition partitionState = "OnlinePartition"
	// offlinePartition has had a leader, and has none now.
	offlinePartition partitionState = "OfflinePartition"
)

// replicaState is where a replica is in its life, under Kafka's names.
type replicaState string

const (
	// nonExistentReplica belongs to a nonExistentPartition.
	nonExistentReplica replicaState = "NonExistentReplica"
	// newReplica belongs to a new partition, or has just been added to one; its
	// broker has not been told of it.
	newReplica replicaState = "NewReplica"
	// onlineReplica has been within reach ever since it was told of the partition.
	onlineReplica replicaState = "OnlineReplica"
	// offlineReplica is out of reach, or has been. It comes online only after the
	// partition's state has taken that into account.
	offlineReplica replicaState = "OfflineReplica"
)

// transitions lists the states that may follow each state.
type transitions[S ~string] map[S][]S

// A controller that takes over finds partitions and replicas in mid-life, so they
// may skip the new state.
var (
	partitionTransitions = transitions[partitionState]{
		nonExistentPartition: {newPartition, onlinePartition, offlinePartition},
		newPartition:         {onlinePartition, offlinePartition},
		onlinePartition:      {offlinePartition},
		offlinePartition:     {onlinePartition},
	}
	replicaTransitions = transitions[replicaState]{
		nonExistentReplica: {newReplica, onlineReplica, offlineReplica},
		newReplica:         {onlineReplica, offlineReplica},
		onlineReplica:      {offlineReplica},
		offlineReplica:     {onlineReplica},
	}
)

func (t transitions[S]) allow(from, to S) bool { return from == to || slices.Contains(t[from], to) }
