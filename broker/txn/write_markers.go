package txn

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/coordinator"
	"gregor/broker/replica"
	"gregor/controller/admin"
	"gregor/protocol"
	"gregor/protocol/record"
	"gregor/storage"
)

// markerCommitPatience is below peerPatience, so that one slow partition does not cost the others their answer.
const markerCommitPatience = 2 * time.Second

// target is a partition, and the leader epoch in which its marker may be written.
type target struct {
	protocol.TopicPartition
	leaderEpoch int32
}

// WriteMarkers answers another broker's coordinator, or an operator who aborts a transaction.
func (c *Coordinator) WriteMarkers(ctx context.Context, wanted *kmsg.WriteTxnMarkersRequestMarker) map[protocol.TopicPartition]error {
	guard := protocol.MarkerGuardOf(wanted)
	var targets []target
	for _, topic := range wanted.Topics {
		for _, partition := range topic.Partitions {
			t := target{protocol.TopicPartition{Topic: topic.Topic, Partition: partition}, replica.AnyEpoch}
			if len(targets) < len(guard.LeaderEpochs) {
				t.leaderEpoch = guard.LeaderEpochs[len(targets)]
			}
			targets = append(targets, t)
		}
	}
	outcomes := map[protocol.TopicPartition]error{}
	m := marker{Producer{wanted.ProducerID, wanted.ProducerEpoch}, record.Marker{Commit: wanted.Committed, CoordinatorEpoch: wanted.CoordinatorEpoch}, guard.Decision}
	c.writeMarkers(ctx, m, targets, func(tp protocol.TopicPartition, err error) { outcomes[tp] = err })
	return outcomes
}

// writeMarkers appends them all before it waits for any, and gives each outcome to settle.
func (c *Coordinator) writeMarkers(ctx context.Context, m marker, targets []target, settle func(protocol.TopicPartition, error)) {
	type appended struct {
		protocol.TopicPartition
		leader replica.Leader
		end    int64
	}
	var waiting []appended
	for _, t := range targets {
		if leader, end, err := c.appendMarker(m, t); err != nil {
			settle(t.TopicPartition, err)
		} else if leader.Committed(end) {
			settle(t.TopicPartition, nil)
		} else {
			waiting = append(waiting, appended{t.TopicPartition, leader, end})
		}
	}
	if len(waiting) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, markerCommitPatience)
	defer cancel()
	for _, a := range waiting {
		settle(a.TopicPartition, a.leader.AwaitCommit(ctx, a.end))
	}
}

func (c *Coordinator) appendMarker(m marker, t target) (leader replica.Leader, end int64, err error) {
	if m.producer.ID < 0 || m.producer.Epoch < 0 {
		return leader, 0, protocol.InvalidRequest
	}
	p := c.options.Replicas.Partition(t.TopicPartition)
	if p == nil {
		return leader, 0, protocol.NotLeaderOrFollower
	}
	if leader, err = p.Leader(t.leaderEpoch); err != nil {
		return leader, 0, err
	}
	if t.Topic == admin.OffsetsTopic {
		end, err = c.options.WriteOffsetsMarker(t.Partition, coordinator.Producer{ID: m.producer.ID, Epoch: m.producer.Epoch, Decision: m.decision}, m.Marker)
	} else {
		end, err = leader.Append(storage.Append{Batches: record.BuildMarker(m.producer.ID, m.producer.Epoch, m.Marker, time.Now().UnixMilli()), Decision: m.decision})
	}
	switch {
	case errors.Is(err, protocol.NotCoordinator), errors.Is(err, protocol.CoordinatorLoadInProgress), errors.Is(err, protocol.CoordinatorNotAvailable):
		err = protocol.Errorf(protocol.NotLeaderOrFollower, "%v", err)
	case errors.Is(err, storage.ErrRepeatedMarker):
		end, err = leader.Log().Offsets().End, nil
	}
	return leader, end, err
}
