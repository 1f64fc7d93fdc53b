package history

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Settle is called once the faults have stopped and every broker runs. It waits for the cluster to
// recover, ends the workloads, reads everything once more, and returns the history, which still needs Inspect.
func (r *Run) Settle(ctx context.Context) *History {
	err := r.awaitRecovery(ctx)
	r.stop()
	r.running.Wait()
	err = errors.Join(err, r.conclude(ctx))
	r.Close()

	r.mu.Lock()
	defer r.mu.Unlock()
	h := r.history
	h.Writes = slices.Clone(h.Writes) // a closed client may still report on one
	if err != nil {
		h.Unsettled = append(h.Unsettled, err.Error())
	}
	return &h
}

func (r *Run) awaitRecovery(ctx context.Context) error {
	// A deletion that was held up may take effect at any time.
	recreating, stop := context.WithCancel(ctx)
	defer stop()
	r.running.Go(func() {
		for again := true; again; again = sleep(recreating, requestTimeout) {
			_ = r.create(recreating, scratch) // its workload says if this never works
		}
	})
	if err := r.awaitProgress(ctx); err != nil {
		return err
	}
	for _, group := range []string{copiers, members} {
		if err := r.await(ctx, func(ctx context.Context) error { return r.checkStable(ctx, group) }); err != nil {
			return err
		}
	}
	return nil
}

func (r *Run) checkStable(ctx context.Context, group string) error {
	described, err := kadm.NewClient(r.admin).DescribeGroups(ctx, group)
	if g := described[group]; err == nil && (g.State != "Stable" || len(g.Members) != 2) {
		err = fmt.Errorf("group %s is %s with %d members (%v)", group, g.State, len(g.Members), g.Err) //nolint:errorlint // it may be nil
	}
	return err
}

// conclude needs the workloads to have ended.
func (r *Run) conclude(ctx context.Context) error {
	ends, err := r.writeEnds(ctx)
	if err != nil {
		return fmt.Errorf("a last write: %w", err)
	}
	var final map[Partition]*Final
	var copied map[Partition]int64
	if err := r.await(ctx, func(ctx context.Context) (err error) {
		final, err = r.survey(ctx)
		return err
	}); err != nil {
		return err
	}
	if err := r.await(ctx, func(ctx context.Context) (err error) {
		for _, group := range []string{members, committers} {
			begin := r.now()
			offsets, err := fetchOffsets(ctx, r.admin, group)
			if err != nil {
				return err
			}
			r.recordFetches(group, offsets, begin)
		}
		copied, err = fetchOffsets(ctx, r.admin, copiers)
		return err
	}); err != nil {
		return fmt.Errorf("the groups' offsets: %w", err)
	}
	r.record(func(h *History) { h.Final, h.Copied = final, copied })
	return r.readUpTo(ctx, ends)
}

// once gives a task a client of its own, and the cluster's time to recover.
func (r *Run) once(ctx context.Context, name string, task func(*life) error) error {
	l := r.newLife(ctx, &workload{name: name, live: task}, 1, rand.New(rand.NewPCG(r.options.Seed, 0)))
	defer time.AfterFunc(r.options.Patience, l.kill).Stop()
	return l.run()
}

// writeEnds writes a record to each followed partition, by which a reader knows that it has read all. It returns their IDs.
func (r *Run) writeEnds(ctx context.Context) (ids []string, err error) {
	err = r.once(ctx, "last-producer", func(l *life) error {
		if err := l.connect(); err != nil {
			return err
		}
		var writes []Write
		for _, t := range followed {
			for index := range t.partitions {
				id := l.nextID()
				ids, writes = append(ids, id), append(writes, Write{Record: Record{id, id, id}, Partition: t.partition(index), Producer: l.name})
			}
		}
		return l.sendAll(writes)
	})
	return ids, err
}

func (r *Run) readUpTo(ctx context.Context, ends []string) error {
	return r.once(ctx, "last-reader", func(l *life) error {
		reader := Reader{Name: l.name, ReadCommitted: true, Last: true}
		if err := l.subscribe(reader); err != nil {
			return err
		}
		for len(ends) > 0 {
			if l.ctx.Err() != nil {
				return fmt.Errorf("a new consumer does not get as far as %v", ends)
			}
			for _, read := range l.poll(reader, 0) {
				ends = slices.DeleteFunc(ends, func(id string) bool { return id == read.ID })
			}
		}
		return nil
	})
}

// survey describes the partitions of a cluster at rest, or says why it is not at rest.
func (r *Run) survey(ctx context.Context) (map[Partition]*Final, error) {
	cluster, err := r.agreedMetadata(ctx)
	if err != nil {
		return nil, err
	}
	final := map[Partition]*Final{}
	for _, t := range cluster.Topics {
		for _, described := range t.Partitions {
			p := Partition{Topic: *t.Topic, Partition: described.Partition}
			if described.Leader < 0 || len(described.ISR) != len(described.Replicas) {
				return nil, fmt.Errorf("%v has leader %d and ISR %v of %v", p, described.Leader, described.ISR, described.Replicas)
			}
			f := &Final{Policy: policyOf(p.Topic), Leader: described.Leader, Replicas: map[int32]Log{}}
			for _, id := range described.Replicas {
				f.Replicas[id] = Log{}
			}
			if f.HighWatermark, err = r.restingEnd(ctx, p, described); err != nil {
				return nil, fmt.Errorf("%v on broker %d: %w", p, f.Leader, err)
			}
			final[p] = f
		}
	}
	return final, nil
}

// agreedMetadata returns what every broker says, if all say the same, one acts as controller, and no replica is being moved.
func (r *Run) agreedMetadata(ctx context.Context) (*kmsg.MetadataResponse, error) {
	cluster, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, r.admin)
	if err != nil {
		return nil, err
	}
	if len(cluster.Brokers) != len(r.options.Addrs) {
		return nil, fmt.Errorf("%d of %d brokers are live", len(cluster.Brokers), len(r.options.Addrs))
	}
	for _, b := range cluster.Brokers {
		broker := r.admin.Broker(int(b.NodeID))
		own, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, broker)
		if err != nil {
			return nil, fmt.Errorf("broker %d: %w", b.NodeID, err)
		}
		if mine, theirs := outline(own), outline(cluster); !slices.Equal(mine, theirs) {
			return nil, fmt.Errorf("broker %d says %q, and another %q", b.NodeID, mine, theirs)
		}
		moves, err := kmsg.NewPtrListPartitionReassignmentsRequest().RequestWith(ctx, broker)
		switch {
		case err != nil:
			return nil, fmt.Errorf("broker %d: %w", b.NodeID, err)
		case (moves.ErrorCode == 0) != (b.NodeID == cluster.ControllerID) || cluster.ControllerID < 0:
			return nil, fmt.Errorf("the controller is %d, and broker %d answers as one with code %d", cluster.ControllerID, b.NodeID, moves.ErrorCode)
		case len(moves.Topics) > 0:
			return nil, fmt.Errorf("%s is being reassigned: %+v", moves.Topics[0].Topic, moves.Topics[0].Partitions)
		}
	}
	return cluster, nil
}

func outline(cluster *kmsg.MetadataResponse) []string {
	lines := []string{fmt.Sprintf("%d brokers under %d", len(cluster.Brokers), cluster.ControllerID)}
	for _, t := range cluster.Topics {
		for _, p := range t.Partitions {
			lines = append(lines, fmt.Sprintf("%s-%d: %d leads %v of %v in epoch %d", *t.Topic, p.Partition, p.Leader, slices.Sorted(slices.Values(p.ISR)), p.Replicas, p.LeaderEpoch))
		}
	}
	slices.Sort(lines)
	return lines
}

// restingEnd returns the end of a leader's log, if its high watermark and last stable offset are there too.
func (r *Run) restingEnd(ctx context.Context, p Partition, described kmsg.MetadataResponseTopicPartition) (int64, error) {
	leader, epoch := r.admin.Broker(int(described.Leader)), described.LeaderEpoch
	var latest [2]int64 // by isolation level
	for isolation := range latest {
		listed, err := (&kmsg.ListOffsetsRequest{ReplicaID: -1, IsolationLevel: int8(isolation), Topics: []kmsg.ListOffsetsRequestTopic{{
			Topic: p.Topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: p.Partition, CurrentLeaderEpoch: epoch, Timestamp: -1}},
		}}}).RequestWith(ctx, leader)
		if err == nil {
			err = kerr.ErrorForCode(listed.Topics[0].Partitions[0].ErrorCode)
		}
		if err != nil {
			return 0, err
		}
		latest[isolation] = listed.Topics[0].Partitions[0].Offset
	}
	ends, err := (&kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
		Topic: p.Topic, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{Partition: p.Partition, CurrentLeaderEpoch: epoch, LeaderEpoch: epoch}},
	}}}).RequestWith(ctx, leader)
	if err == nil {
		err = kerr.ErrorForCode(ends.Topics[0].Partitions[0].ErrorCode)
	}
	if err != nil {
		return 0, err
	}
	end := ends.Topics[0].Partitions[0].EndOffset
	if latest != [2]int64{end, end} {
		return 0, fmt.Errorf("the last stable offset is %d, the high watermark %d and the log end %d", latest[1], latest[0], end)
	}
	return end, nil
}
