package topics

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gregor/controller/admin"
	"gregor/tools/cli"
	"gregor/zkclient"
)

// onMatching returns work on the sorted names that --topic selects.
func (o *options) onMatching(mustMatch bool, do func(context.Context, cluster, []string) error) (work, error) {
	text := ".*"
	if o.given("topic") {
		text = o.topic
	}
	pattern, err := cli.TopicPattern("topic", text)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, cluster cluster) error {
		names, err := cluster.names(ctx)
		if err != nil {
			return err
		}
		names = slices.DeleteFunc(names, func(name string) bool {
			return !pattern.MatchString(name) || o.excludeInternal && admin.IsInternal(name)
		})
		if len(names) > 0 {
			slices.Sort(names)
			return do(ctx, cluster, names)
		}
		if mustMatch && !o.ifExists {
			return fmt.Errorf("topic %q does not exist; see --list for those that do, or add --if-exists", o.topic)
		}
		return nil
	}, nil
}

func (o *options) list() (work, error) {
	return o.onMatching(false, func(ctx context.Context, cluster cluster, names []string) error {
		marked, err := cluster.markedForDeletion(ctx)
		if err != nil {
			return err
		}
		for i, name := range names {
			if slices.Contains(marked, name) {
				names[i] += " - marked for deletion"
			}
		}
		return o.printf("%s\n", strings.Join(names, "\n"))
	})
}

// describe prints Kafka 2.8's layout, which scripts split at tabs.
func (o *options) describe() (work, error) {
	if err := cli.Exclude(o.cmd, "topics-with-overrides", troubleFlags...); err != nil {
		return nil, err
	}
	var wanted []trouble
	for _, flag := range cli.Given(o.cmd, troubleFlags...) {
		if troubles[flag].needsMinISR && o.given("zookeeper") {
			return nil, fmt.Errorf("ZooKeeper does not know the brokers' min.insync.replicas; give --bootstrap-server with --%s", flag)
		}
		wanted = append(wanted, troubles[flag])
	}
	return o.onMatching(o.given("topic"), func(ctx context.Context, cluster cluster, names []string) error {
		topics, err := cluster.describe(ctx, names)
		if err != nil {
			return err
		}
		marked, err := cluster.markedForDeletion(ctx)
		if err != nil {
			return err
		}
		slices.SortFunc(topics, func(a, b description) int { return cmp.Compare(a.name, b.name) })
		var table strings.Builder
		for _, topic := range topics {
			if len(wanted) == 0 && (!o.withOverrides || len(topic.overrides) > 0) {
				writeHeading(&table, topic, slices.Contains(marked, topic.name))
			}
			if !o.withOverrides {
				writePartitions(&table, topic, wanted)
			}
		}
		return o.printf("%s", table.String())
	})
}

// writePartitions writes those with any of the wanted troubles or, if none is wanted, all.
func writePartitions(table *strings.Builder, topic description, wanted []trouble) {
	slices.SortFunc(topic.partitions, func(a, b partition) int { return cmp.Compare(a.id, b.id) })
	for _, p := range topic.partitions {
		leader := strconv.Itoa(int(p.leader))
		if p.leader == zkclient.NoLeader {
			leader = "none"
		}
		if len(wanted) == 0 || slices.ContainsFunc(wanted, func(t trouble) bool { return t.afflicts(p, topic.minISR) }) {
			fmt.Fprintf(table, "\tTopic: %s\tPartition: %d\tLeader: %s\tReplicas: %s\tIsr: %s\n",
				topic.name, p.id, leader, joinIDs(p.replicas), joinIDs(p.isr))
		}
	}
}

func writeHeading(table *strings.Builder, topic description, marked bool) {
	fmt.Fprintf(table, "Topic: %s", topic.name)
	if !topic.id.IsZero() {
		fmt.Fprintf(table, "\tTopicId: %s", topic.id)
	}
	factor := 0
	if len(topic.partitions) > 0 {
		factor = topic.partitions[0].factor()
	}
	var overrides []string
	for _, key := range slices.Sorted(maps.Keys(topic.overrides)) {
		overrides = append(overrides, key+"="+topic.overrides[key])
	}
	fmt.Fprintf(table, "\tPartitionCount: %d\tReplicationFactor: %d\tConfigs: %s",
		len(topic.partitions), factor, strings.Join(overrides, ","))
	if marked {
		table.WriteString("\tMarkedForDeletion: true")
	}
	table.WriteString("\n")
}

func joinIDs(ids []int32) string {
	texts := make([]string, len(ids))
	for i, id := range ids {
		texts[i] = strconv.Itoa(int(id))
	}
	return strings.Join(texts, ",")
}
