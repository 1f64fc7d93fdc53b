package zkclient

import (
	"context"
	"slices"
)

// NoLeader is the leader of a partition that has none.
const NoLeader int32 = -1

// TopicPartition names a partition.
type TopicPartition struct {
	Topic     string
	Partition int32
}

// String returns Kafka's form, which also names the partition's directory.
func (p TopicPartition) String() string { return p.Topic + "-" + decimal(p.Partition) }

// PartitionState is a partition's leader and in-sync replicas.
type PartitionState struct {
	Leader          int32
	LeaderEpoch     int32
	ISR             []int32
	ControllerEpoch int32
	// BrokerEpochs gives, for members of the ISR, the registration under which each is known to be in sync.
	// A member that is registered under another, or is not listed, may have lost records since. Kafka lists none.
	BrokerEpochs map[int32]int64
	// Eligible lists replicas that left the ISR while it was below min.insync.replicas.
	// The high watermark stands still while there are any, so they hold every committed record.
	Eligible []int32

	// Version is the znode's version, on which a write is conditional.
	Version int32
}

type stateJSON struct {
	ControllerEpoch int32   `json:"controller_epoch"`
	Leader          *int32  `json:"leader"`
	Version         int     `json:"version"`
	LeaderEpoch     *int32  `json:"leader_epoch"`
	ISR             []int32 `json:"isr"`

	BrokerEpochs map[int32]int64 `json:"gregor_broker_epochs,omitempty"`
	Eligible     []int32         `json:"gregor_eligible,omitempty"`
}

func encodeState(state PartitionState) []byte {
	return encode(stateJSON{
		ControllerEpoch: state.ControllerEpoch, Leader: &state.Leader, Version: 1,
		LeaderEpoch: &state.LeaderEpoch, ISR: append([]int32{}, state.ISR...),
		BrokerEpochs: state.BrokerEpochs, Eligible: state.Eligible,
	})
}

func decodeState(n node) (PartitionState, error) {
	var stored stateJSON
	if err := n.decode(&stored); err != nil {
		return PartitionState{}, err
	}
	if stored.Leader == nil || stored.LeaderEpoch == nil || stored.ISR == nil {
		return PartitionState{}, n.malformed("it lacks leader, leader_epoch or isr")
	}
	return PartitionState{
		Leader: *stored.Leader, LeaderEpoch: *stored.LeaderEpoch, ISR: stored.ISR,
		BrokerEpochs: stored.BrokerEpochs, Eligible: stored.Eligible,
		ControllerEpoch: stored.ControllerEpoch, Version: n.stat.Version,
	}, nil
}

// PartitionStates reads the states of the given partitions. One that has never
// had a leader has none.
func (s *Session) PartitionStates(ctx context.Context, partitions []TopicPartition) (Batch[TopicPartition, PartitionState], error) {
	return readEach(ctx, partitions, func(ctx context.Context, p TopicPartition) (PartitionState, error) {
		n, err := s.get(ctx, statePath(p))
		if err != nil {
			return PartitionState{}, err
		}
		return decodeState(n)
	})
}

// Begun returns those of the partitions that have a znode of their own. It is
// created with the first state or, by Kafka, just before.
func (s *Session) Begun(ctx context.Context, partitions []TopicPartition) (map[TopicPartition]bool, error) {
	begun, err := readEach(ctx, partitions, func(ctx context.Context, p TopicPartition) (bool, error) {
		version, err := s.version(ctx, partitionPath(p))
		return version != NoVersion, err
	})
	for p := range begun.Unreadable {
		begun.Found[p] = true
	}
	return begun.Found, err
}

// StateWrite replaces version State.Version of a partition's state, or with
// NoVersion creates it.
type StateWrite struct {
	Partition TopicPartition
	TopicID   UUID
	State     PartitionState
}

// StateResults says what became of some StateWrites. A partition in neither map
// met a conflict, or shared a write with one that failed: read it and decide again.
type StateResults struct {
	Written map[TopicPartition]PartitionState
	// Refused holds those for which trying again is no use.
	Refused map[TopicPartition]error
}

// WriteStates writes partition states in batches, under the term's epoch.
func (t *Term) WriteStates(ctx context.Context, writes []StateWrite) (StateResults, error) {
	writes = slices.Clone(writes)
	for i := range writes {
		writes[i].State.ControllerEpoch = t.Epoch
	}
	changes, err := t.session.stateOps(ctx, writes)
	if err != nil {
		return StateResults{}, err
	}
	outcomes, err := t.commitEach(ctx, changes)
	if err != nil {
		return StateResults{}, err
	}

	results := StateResults{Written: map[TopicPartition]PartitionState{}, Refused: map[TopicPartition]error{}}
	// What stops one partition, an ACL or a topic that is gone, stops its siblings.
	// A missing parent counts only in a topic's first failure: later writes may
	// just lack what the first would have created.
	refusedTopics := map[string]error{}
	unwritten := map[string]bool{}
	for i, outcome := range outcomes {
		p, state := writes[i].Partition, writes[i].State
		if outcome.applied {
			state.Version = 0
			if outcome.stat != nil {
				state.Version = outcome.stat.Version
			}
			results.Written[p] = state
			continue
		}
		if outcome.err != nil && !isConflict(outcome.err) && (!isOrphan(outcome.err) || !unwritten[p.Topic]) {
			refusedTopics[p.Topic] = outcome.err
		}
		unwritten[p.Topic] = true
		if err := refusedTopics[p.Topic]; err != nil {
			results.Refused[p] = err
		}
	}
	return results, nil
}

// stateOps returns the operations of each write, with any parents that it lacks.
func (s *Session) stateOps(ctx context.Context, writes []StateWrite) ([][]op, error) {
	var growing []string
	for _, write := range writes {
		if write.State.Version == NoVersion {
			growing = append(growing, write.Partition.Topic)
		}
	}
	slices.Sort(growing)
	parents, err := readEach(ctx, slices.Compact(growing), func(ctx context.Context, topic string) ([]string, error) {
		n, err := s.get(ctx, partitionsPath(topic))
		if err != nil || n.stat.NumChildren == 0 {
			return nil, err
		}
		return s.children(ctx, n.path)
	})
	if err != nil {
		return nil, err
	}

	changes := make([][]op, len(writes))
	for i, write := range writes {
		p := write.Partition
		if write.State.Version == NoVersion {
			siblings, found := parents.Found[p.Topic]
			if !found && parents.Unreadable[p.Topic] == nil {
				changes[i] = append(changes[i], createOp(partitionsPath(p.Topic), encode(topicIDCopy{write.TopicID})))
				parents.Found[p.Topic] = nil
			}
			if _, found := slices.BinarySearch(siblings, decimal(p.Partition)); !found {
				changes[i] = append(changes[i], createOp(partitionPath(p), nil))
			}
		}
		changes[i] = append(changes[i], putOp(statePath(p), encodeState(write.State), write.State.Version))
	}
	return changes, nil
}
