package txn

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/metadata"
	"gregor/protocol"
	"gregor/protocol/record"
)

const (
	writeMarkersVersion = 1
	// Markers that were not written are sent again after pauses that double between these.
	firstMarkerPause, lastMarkerPause = 5 * time.Millisecond, 500 * time.Millisecond
	// slowMarkers is longer than any failover, and so deserves a warning.
	slowMarkers = 30 * time.Second
)

// marker is the outcome of one transaction.
type marker struct {
	producer Producer
	record.Marker
	// decision is the end of the record that decided it, in the transaction log.
	decision int64
}

// sendMarkers tries until every partition has the marker, and reports false if ctx ended first.
func (c *Coordinator) sendMarkers(ctx context.Context, m marker, partitions []protocol.TopicPartition, logger logrus.FieldLogger) bool {
	warnAt := time.Now().Add(slowMarkers)
	for pause := firstMarkerPause; ; pause = min(2*pause, lastMarkerPause) {
		failures := c.tryMarkers(ctx, m, partitions)
		if len(failures) == 0 {
			return true
		}
		partitions = slices.DeleteFunc(slices.Clone(partitions), func(tp protocol.TopicPartition) bool { return failures[tp] == nil })
		if time.Now().After(warnAt) {
			warnAt = time.Now().Add(10 * slowMarkers)
			logger.WithError(failures[partitions[0]]).Warnf("A transaction of producer %d cannot end until %v takes its marker", m.producer.ID, partitions[0])
		}
		if !sleep(ctx, pause) {
			return false
		}
	}
}

// tryMarkers asks each leader once, side by side, and returns why any partition still lacks its marker.
func (c *Coordinator) tryMarkers(ctx context.Context, m marker, partitions []protocol.TopicPartition) map[protocol.TopicPartition]error {
	failures := map[protocol.TopicPartition]error{}
	byLeader := map[int32][]target{}
	var unknown []protocol.TopicPartition
	for _, tp := range partitions {
		failures[tp] = protocol.LeaderNotAvailable
		if p := c.options.Metadata.Topic(tp.Topic).Partition(tp.Partition); p == nil {
			unknown = append(unknown, tp)
		} else if p.Leader != metadata.NoLeader {
			byLeader[p.Leader] = append(byLeader[p.Leader], target{tp, p.LeaderEpoch})
		}
	}
	var mu sync.Mutex
	settle := func(tp protocol.TopicPartition, err error) {
		mu.Lock()
		defer mu.Unlock()
		// A partition that knows a later epoch of the producer has no transaction of this one open.
		if failures[tp] = err; err == nil || errors.Is(err, protocol.InvalidProducerEpoch) {
			delete(failures, tp)
		}
	}
	var remote sync.WaitGroup
	for leader, targets := range byLeader {
		if leader != c.options.BrokerID {
			remote.Go(func() { c.sendTo(ctx, leader, m, targets, settle) })
		}
	}
	c.writeMarkers(ctx, m, byLeader[c.options.BrokerID], settle)
	for _, tp := range c.deleted(ctx, unknown) {
		settle(tp, nil)
	}
	remote.Wait()
	return failures
}

func (c *Coordinator) sendTo(ctx context.Context, leader int32, m marker, targets []target, settle func(protocol.TopicPartition, error)) {
	answer, err := c.markerPeers.ask(ctx, leader, writeMarkersVersion, markersRequest(m, targets))
	if err != nil {
		for _, t := range targets {
			settle(t.TopicPartition, err)
		}
		return
	}
	for _, written := range answer.(*kmsg.WriteTxnMarkersResponse).Markers {
		for _, topic := range written.Topics {
			for _, p := range topic.Partitions {
				settle(protocol.TopicPartition{Topic: topic.Topic, Partition: p.Partition}, protocol.ErrorFor(p.ErrorCode))
			}
		}
	}
}

func markersRequest(m marker, targets []target) *kmsg.WriteTxnMarkersRequest {
	wanted := kmsg.WriteTxnMarkersRequestMarker{ProducerID: m.producer.ID, ProducerEpoch: m.producer.Epoch, Committed: m.Commit, CoordinatorEpoch: m.CoordinatorEpoch}
	guard := protocol.MarkerGuard{Decision: m.decision}
	partitions := make([]protocol.TopicPartition, len(targets))
	for i, t := range targets {
		partitions[i], guard.LeaderEpochs = t.TopicPartition, append(guard.LeaderEpochs, t.leaderEpoch)
	}
	for topic, numbers := range protocol.ByTopic(partitions) {
		wanted.Topics = append(wanted.Topics, kmsg.WriteTxnMarkersRequestMarkerTopic{Topic: topic, Partitions: numbers})
	}
	protocol.SetMarkerGuard(&wanted, guard)
	return &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{wanted}}
}

// deleted returns those of the partitions that ZooKeeper does not have. This broker's metadata may only be late.
func (c *Coordinator) deleted(ctx context.Context, partitions []protocol.TopicPartition) (gone []protocol.TopicPartition) {
	if len(partitions) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, peerPatience)
	defer cancel()
	session, err := c.options.ZooKeeper(ctx)
	if err != nil {
		return nil
	}
	_, topics, err := session.Placements(ctx, partitions)
	for _, tp := range partitions {
		if err == nil && topics.Unreadable[tp.Topic] == nil && int(tp.Partition) >= len(topics.Found[tp.Topic].Replicas) {
			gone = append(gone, tp)
		}
	}
	return gone
}
