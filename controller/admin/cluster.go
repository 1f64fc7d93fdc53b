package admin

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"gregor/protocol"
	"gregor/zkclient"
)

// preferredReplicationFactor is the default in a cluster that is large enough.
const preferredReplicationFactor = 3

// cluster is the brokers on which replicas can be placed.
type cluster struct {
	// live leaves out those that were drained.
	live []zkclient.Broker
	// members holds the sorted ids of the live brokers and of all that ever registered.
	members []int32
	// drained is those of the members that are being removed, or have been.
	drained []int32
}

func readCluster(ctx context.Context, session *zkclient.Session) (cluster, error) {
	live, err := session.Brokers(ctx)
	if err != nil {
		return cluster{}, err
	}
	members, err := session.KnownBrokerIDs(ctx)
	if err != nil {
		return cluster{}, err
	}
	for _, broker := range live {
		members = append(members, broker.ID)
	}
	slices.Sort(members)
	c := cluster{members: slices.Compact(members)}
	c.drained, err = drainedAmong(ctx, session, c.members)
	c.live = slices.DeleteFunc(live, func(b zkclient.Broker) bool { return slices.Contains(c.drained, b.ID) })
	return c, err
}

// has reports whether a broker is a member. Before any has registered, every id is taken on trust.
func (c cluster) has(id int32) bool { return len(c.members) == 0 || slices.Contains(c.members, id) }

// defaultReplicationFactor counts brokers that are down too, so that a topic made
// during an outage fails rather than quietly getting fewer copies.
func (c cluster) defaultReplicationFactor() int {
	return min(preferredReplicationFactor, max(len(c.members)-len(c.drained), 1))
}

// place returns replicas for count partitions to follow those that exist.
func (c cluster) place(existing [][]int32, count, factor int) ([][]int32, error) {
	if factor < 1 {
		return nil, protocol.Errorf(protocol.InvalidReplicationFactor, "the replication factor must be at least 1, not %d", factor)
	}
	if factor > len(c.live) {
		aside := ""
		if len(c.drained) > 0 {
			aside = fmt.Sprintf(", without the drained %v", c.drained)
		}
		return nil, protocol.Errorf(protocol.InvalidReplicationFactor,
			"replication factor %d is larger than the number of live brokers, %d%s", factor, len(c.live), aside)
	}
	// A random start spreads the leaders of small topics over the cluster.
	return placeReplicas(c.live, existing, count, factor, rand.IntN(len(c.live))), nil
}

// checkAssignment checks replicas that a user chose for the partitions from first on.
func (c cluster) checkAssignment(assignment [][]int32, first, factor int) error {
	for i, replicas := range assignment {
		if err := zkclient.CheckReplicas(replicas); err != nil {
			return protocol.Errorf(protocol.InvalidReplicaAssignment, "partition %d %v", first+i, err)
		}
		if len(replicas) != factor {
			return protocol.Errorf(protocol.InvalidReplicaAssignment,
				"partition %d has %d replicas but partition 0 has %d; all must have the same number", first+i, len(replicas), factor)
		}
		for _, id := range replicas {
			if !c.has(id) {
				return protocol.Errorf(protocol.InvalidReplicaAssignment,
					"partition %d names broker %d, which has never joined this cluster", first+i, id)
			}
		}
	}
	return nil
}
