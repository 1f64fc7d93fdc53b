package history

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

// Reassign asks for a few partitions, internal ones too, to be moved to brokers that seed picks. It does
// not wait for the moves. Like the other operations, it may well fail during a fault, which is no violation.
func (r *Run) Reassign(ctx context.Context, seed uint64) error {
	random, admin := rand.New(rand.NewPCG(seed, 0)), kadm.NewClient(r.admin)
	cluster, err := admin.Metadata(ctx)
	if err != nil {
		return err
	}
	brokers := cluster.Brokers.NodeIDs()
	if len(brokers) < replicationFactor {
		return errors.New("too few brokers are live")
	}
	var moves kadm.AlterPartitionAssignmentsReq
	for _, t := range cluster.Topics.Sorted() {
		for _, p := range t.Partitions.Sorted() {
			var target []int32
			for _, i := range random.Perm(len(brokers))[:replicationFactor] {
				target = append(target, brokers[i])
			}
			if choice := random.IntN(8); choice == 0 {
				moves.CancelAssign(t.Topic, p.Partition)
			} else if choice <= 3 {
				moves.Assign(t.Topic, p.Partition, target)
			}
		}
	}
	_, err = admin.AlterPartitionAssignments(ctx, moves)
	return err
}

// ElectPreferred asks for every partition to be led by its first replica.
func (r *Run) ElectPreferred(ctx context.Context) error {
	_, err := kadm.NewClient(r.admin).ElectLeaders(ctx, kadm.ElectPreferredReplica, nil)
	return err
}

// ElectUnclean gives a partition without a leader the best log that is left. Check excuses no record that this loses.
func (r *Run) ElectUnclean(ctx context.Context, p Partition) error {
	_, err := kadm.NewClient(r.admin).ElectLeaders(ctx, kadm.ElectLiveReplica, kadm.TopicsSet{p.Topic: {p.Partition: {}}})
	return err
}

// ReplaceTopic deletes a topic that has transactions under way, and creates another with its name.
func (r *Run) ReplaceTopic(ctx context.Context) error {
	asked := time.Now()
	if _, err := kadm.NewClient(r.admin).DeleteTopic(ctx, scratch.name); err == nil {
		r.record(func(h *History) { h.Deleted[scratch.name] = asked })
	}
	return r.create(ctx, scratch)
}
