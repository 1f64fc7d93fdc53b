package controller

import (
	"slices"

	"gregor/protocol"
	"gregor/zkclient"
)

// topic is the controller's view of a topic.
type topic struct {
	id         zkclient.UUID
	createdAt  int64
	grows      bool
	policy     *policy // nil until it is needed
	partitions []*partition
}

// policy is the part of a topic's config that bears on elections.
type policy struct {
	minISR  int
	unclean bool
}

// partition is the controller's view of a partition.
type partition struct {
	partitionID
	zkclient.Assignment
	replicas map[int32]*replica

	state partitionState
	// stored is the state znode as it was last read or written.
	stored zkclient.PartitionState
	// announced is what all brokers were last told, and instructed what its replicas were.
	announced, instructed partitionInfo
	// stuck says that the znode cannot be read or written. The partition is left
	// alone until the brokers or its topic change.
	stuck bool
	// needsEpoch says that a replica has gone since the last write. A new leader
	// epoch voids whatever the leader may be about to propose for it.
	needsEpoch bool
	// begun says that the partition has had a state, whether or not it was read.
	begun bool
	// setBack says that the znode is gone or older than what brokers know, so that
	// its ISR and its epoch count for nothing. It holds until the next write.
	setBack bool
	// pinned says that the assignment cannot be written. A move is not completed
	// until the topic's znode changes or there is a new request.
	pinned bool
	// awaits is what the operator was last told that an election is waiting for.
	awaits string
	// listed is the partition's target in /admin/reassign_partitions, if it has one.
	listed []int32

	work
}

// work is what the current round owes a partition.
type work struct {
	needsRead bool
	election  *Election
	// requested is to replace the assignment.
	requested *zkclient.Assignment
	// written says that the state has been written with the next assignment in view.
	written bool
	// unclean says that the write in flight elects a leader that may lack committed records.
	unclean bool
}

// replica is the controller's view of one broker's copy of a partition.
type replica struct {
	state replicaState
	// failed says that the broker has answered with a storage error, and probed
	// that this round is to ask it again all the same.
	failed, probed bool
	// report is of this life of the broker, since the partition lost its leader.
	report *protocol.LogReport
	// silence counts the ticks for which that report has been awaited.
	silence int
}

// neverLed is the stored state of a partition that has no state znode yet.
var neverLed = zkclient.PartitionState{Leader: zkclient.NoLeader, LeaderEpoch: -1, Version: zkclient.NoVersion}

// isISRKnown is false once a state has been lost. Kafka, too, may leave an ISR empty.
func (p *partition) isISRKnown() bool { return len(p.stored.ISR)+len(p.stored.Eligible) > 0 }

// isCandidate reports whether a replica may have committed records that no other has.
func (p *partition) isCandidate(id int32) bool {
	return slices.Contains(p.stored.ISR, id) || slices.Contains(p.stored.Eligible, id) || !p.isISRKnown() && p.state != newPartition
}

// isUp reports whether a broker is live and has a replica that has not failed.
func (m *machine) isUp(p *partition, id int32) bool {
	r := p.replicas[id]
	return r != nil && !r.failed && m.isLive(id)
}

// canServe reports whether a replica may be given a role.
func (m *machine) canServe(p *partition, id int32) bool { return m.isUp(p, id) && !m.stopping[id] }

// isReachable reports whether a replica will hear of this round's outcome.
func (m *machine) isReachable(p *partition, id int32) bool {
	r := p.replicas[id]
	return r != nil && (!r.failed || r.probed) && m.isLive(id) && !m.stopping[id]
}

// isSteady reports whether a replica has been in the ISR without a break, and so
// holds every committed record. One that has restarted may have lost some.
func (m *machine) isSteady(p *partition, id int32) bool {
	return m.isUp(p, id) && slices.Contains(p.stored.ISR, id) && p.stored.BrokerEpochs[id] == m.brokers[id].Epoch
}

// canSucceed reports whether a replica could lead at once.
func (m *machine) canSucceed(p *partition, id int32) bool {
	return m.isSteady(p, id) && !m.stopping[id]
}

// filter returns the ids that pass the test, in a new slice.
func filter(ids []int32, keep func(int32) bool) (kept []int32) {
	for _, id := range ids {
		if keep(id) {
			kept = append(kept, id)
		}
	}
	return kept
}

func in(ids []int32) func(int32) bool {
	return func(id int32) bool { return slices.Contains(ids, id) }
}

func notIn(ids []int32) func(int32) bool {
	return func(id int32) bool { return !slices.Contains(ids, id) }
}
