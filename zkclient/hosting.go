package zkclient

import (
	"context"
	"slices"
)

// What a broker reads and writes about the replicas that it hosts.

// ISRChange is the ISR that a partition's leader wants.
type ISRChange struct {
	Partition           TopicPartition
	TopicID             UUID
	Leader, LeaderEpoch int32
	ISR, Eligible       []int32
	// Joining gives the broker epoch under which each new member caught up.
	Joining map[int32]int64
}

// partitionJSON names a partition in Kafka's notices and /admin znodes.
type partitionJSON struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
}

type partitionListJSON struct {
	Version    int             `json:"version"`
	Partitions []partitionJSON `json:"partitions"`
}

// ChangeISRs makes the changes whose topic, leader and leader epoch still hold,
// and returns the states that it wrote. The rest are superseded. The controller
// is told to look at both kinds. After an error, any change may have been made.
//
// Each state is read and then written, even if it is already as wanted: only a
// write keeps an earlier attempt, whose reply was lost, from landing later.
func (s *Session) ChangeISRs(ctx context.Context, changes []ISRChange) (map[TopicPartition]PartitionState, error) {
	written := map[TopicPartition]PartitionState{}
	// A change and its notice land together, so a batch must fit one write.
	for batch := range slices.Chunk(changes, 500) {
		err := s.changeISRs(ctx, batch, written)
		for isConflict(err) {
			err = s.changeISRs(ctx, batch, written)
		}
		if err != nil {
			return nil, err
		}
	}
	return written, nil
}

func (s *Session) changeISRs(ctx context.Context, changes []ISRChange, written map[TopicPartition]PartitionState) error {
	var partitions []TopicPartition
	notice := partitionListJSON{Version: 1}
	for _, c := range changes {
		partitions = append(partitions, c.Partition)
		notice.Partitions = append(notice.Partitions, partitionJSON(c.Partition))
	}
	states, topics, err := s.Placements(ctx, partitions)
	if err != nil {
		return err
	}

	var ops []op
	var wanted []StateWrite
	for _, c := range changes {
		state, found := states.Found[c.Partition]
		id := topics.Found[c.Partition.Topic].ID
		if found && state.Leader == c.Leader && state.LeaderEpoch == c.LeaderEpoch && (id == c.TopicID || id.IsZero()) {
			state = c.appliedTo(state)
			ops = append(ops, setOp(statePath(c.Partition), encodeState(state), state.Version))
			wanted = append(wanted, StateWrite{Partition: c.Partition, State: state})
		}
	}
	results, err := s.commitUnderBase(ctx, append(ops, sequentialOp(isrNoticesPath+"/isr_change_", encode(notice)))...)
	if err != nil {
		return err
	}
	for i, write := range wanted {
		write.State.Version = results[i].Stat.Version
		written[write.Partition] = write.State
	}
	return nil
}

// Placements reads the states of partitions and their topics. It sees every write that came before.
func (s *Session) Placements(ctx context.Context, partitions []TopicPartition) (states Batch[TopicPartition, PartitionState], topics Batch[string, Topic], err error) {
	if err = s.catchUp(ctx); err == nil {
		states, err = s.PartitionStates(ctx, partitions)
	}
	if err != nil {
		return states, topics, err
	}
	// Read second, so that a state of a newer topic never passes for an older one's.
	names := make([]string, len(partitions))
	for i, p := range partitions {
		names[i] = p.Topic
	}
	slices.Sort(names)
	topics, err = s.Topics(ctx, slices.Compact(names))
	return states, topics, err
}

func (c ISRChange) appliedTo(state PartitionState) PartitionState {
	epochs := map[int32]int64{}
	for _, id := range c.ISR {
		if epoch, joins := c.Joining[id]; joins {
			epochs[id] = epoch
		} else if epoch, known := state.BrokerEpochs[id]; known {
			epochs[id] = epoch
		}
	}
	state.ISR, state.Eligible, state.BrokerEpochs = c.ISR, c.Eligible, epochs
	return state
}

type logDirNoticeJSON struct {
	Version int   `json:"version"`
	Broker  int32 `json:"broker"`
	Event   int   `json:"event"`
}

// ReportLogDirEvent has the controller ask a broker again which of its replicas are offline.
func (s *Session) ReportLogDirEvent(ctx context.Context, brokerID int32) error {
	_, err := s.commitUnderBase(ctx, sequentialOp(logDirNoticesPath+"/log_dir_event_", encode(logDirNoticeJSON{Version: 1, Broker: brokerID, Event: 1})))
	return err
}

// DeletedTopics reports which of these topics have their deletion on record.
func (s *Session) DeletedTopics(ctx context.Context, ids []UUID) (map[UUID]bool, error) {
	batch, err := readEach(ctx, ids, func(ctx context.Context, id UUID) (bool, error) {
		_, err := s.get(ctx, deletedTopicPath(id))
		return err == nil, err
	})
	return batch.Found, err
}

// PreviousDiskIDs returns the disks with which a broker last registered, if it ever has.
func (s *Session) PreviousDiskIDs(ctx context.Context, brokerID int32) ([]UUID, error) {
	n, err := s.get(ctx, knownBrokerPath(brokerID))
	if isAbsent(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	previous, err := decodeBroker(brokerID, n)
	return previous.DiskIDs, err
}
