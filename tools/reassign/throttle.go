package reassign

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"gregor/conf"
	"gregor/tools/cli"
	"gregor/tools/manage"
	"gregor/zkclient"
)

const (
	// noThrottle is the value of --throttle that Kafka takes for none.
	noThrottle = -1

	leaderReplicas   = "leader.replication.throttled.replicas"
	followerReplicas = "follower.replication.throttled.replicas"
)

func throttleFlag(cmd *cobra.Command, rate *int64) {
	cli.IntFlag(cmd, rate, "throttle", noThrottle, "the most `bytes` a second that each broker is to send, and to fetch, for the moves")
}

// setThrottle limits the plan's moves, and those in progress, on the brokers that send or fetch for them.
func setThrottle(ctx context.Context, cluster manage.Cluster, layout manage.Layout, plan zkclient.Targets, rate int64) error {
	senders, fetchers, brokers := map[string][]string{}, map[string][]string{}, map[int32]bool{}
	for _, name := range layout.Names() {
		move := layout.Partitions[name].Assignment
		if target, planned := plan[name]; planned {
			move = move.Toward(target)
		}
		if len(move.Adding) == 0 {
			continue
		}
		for _, id := range move.Replicas {
			side := senders
			if slices.Contains(move.Adding, id) {
				side = fetchers
			}
			side[name.Topic] = append(side[name.Topic], fmt.Sprintf("%d:%d", name.Partition, id))
			brokers[id] = layout.IsLive(id)
		}
	}
	var changes []manage.Change
	limit := strconv.FormatInt(rate, 10)
	for id, live := range brokers {
		if live {
			changes = append(changes, manage.Change{Resource: manage.Broker(id), Set: map[string]string{conf.LeaderThrottledRate: limit, conf.FollowerThrottledRate: limit}})
		}
	}
	for topic := range fetchers {
		changes = append(changes, manage.Change{Resource: manage.Topic(topic), Set: map[string]string{
			leaderReplicas: strings.Join(senders[topic], ","), followerReplicas: strings.Join(fetchers[topic], ","),
		}})
	}
	return cluster.Alter(ctx, changes...)
}

// liftThrottle clears the live brokers' rates, and the lists of those of the plan's topics that
// still exist. It returns those topics, and whether there was anything to clear.
func liftThrottle(ctx context.Context, cluster manage.Cluster, layout manage.Layout, plan zkclient.Targets) (topics []string, lifted bool, err error) {
	topics = slices.Sorted(maps.Keys(topicsOf(placement(layout, topicsOf(plan)))))
	var resources []manage.Resource
	for _, id := range layout.Live() {
		resources = append(resources, manage.Broker(id))
	}
	for _, topic := range topics {
		resources = append(resources, manage.Topic(topic))
	}
	described, err := cluster.Describe(ctx, resources...)
	if err != nil {
		return nil, false, err
	}
	var changes []manage.Change
	for _, resource := range resources {
		change := manage.Change{Resource: resource}
		for key := range manage.Own(described[resource]) {
			if slices.Contains([]string{conf.LeaderThrottledRate, conf.FollowerThrottledRate, leaderReplicas, followerReplicas}, key) {
				change.Remove = append(change.Remove, key)
			}
		}
		if len(change.Remove) > 0 {
			changes = append(changes, change)
		}
	}
	return topics, len(changes) > 0, cluster.Alter(ctx, changes...)
}
