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
		if o.json {
			return o.printf("[]\n")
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
		if o.json {
			return o.printf("%s", listJSON(names, marked))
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
		described, err := cluster.describe(ctx, names)
		if err != nil {
			return err
		}
		marked, err := cluster.markedForDeletion(ctx)
		if err != nil {
			return err
		}
		topics := o.narrow(described, wanted)
		if o.json {
			return o.printf("%s", describeJSON(topics, marked))
		}
		var table strings.Builder
		for _, topic := range topics {
			if len(wanted) == 0 {
				writeHeading(&table, topic, slices.Contains(marked, topic.name))
			}
			writePartitions(&table, topic)
		}
		return o.printf("%s", table.String())
	})
}

// shownTopic is a topic with those of its partitions that the flags select.
type shownTopic struct {
	description
	shown []partition
}

// narrow keeps, in order, the partitions with any of the wanted troubles or, if none is wanted, all.
func (o *options) narrow(topics []description, wanted []trouble) (narrowed []shownTopic) {
	slices.SortFunc(topics, func(a, b description) int { return cmp.Compare(a.name, b.name) })
	for _, topic := range topics {
		slices.SortFunc(topic.partitions, func(a, b partition) int { return cmp.Compare(a.id, b.id) })
		shown := slices.DeleteFunc(slices.Clone(topic.partitions), func(p partition) bool {
			return o.withOverrides || len(wanted) > 0 && !slices.ContainsFunc(wanted, func(t trouble) bool { return t.afflicts(p, topic.minISR) })
		})
		if len(shown) > 0 || o.withOverrides && len(topic.overrides) > 0 {
			narrowed = append(narrowed, shownTopic{topic, shown})
		}
	}
	return narrowed
}

func writePartitions(table *strings.Builder, topic shownTopic) {
	for _, p := range topic.shown {
		leader := strconv.Itoa(int(p.leader))
		if p.leader == zkclient.NoLeader {
			leader = "none"
		}
		fmt.Fprintf(table, "\tTopic: %s\tPartition: %d\tLeader: %s\tReplicas: %s\tIsr: %s\n",
			topic.name, p.id, leader, cli.Join(p.replicas, ","), cli.Join(p.isr, ","))
	}
}

func writeHeading(table *strings.Builder, topic shownTopic, marked bool) {
	fmt.Fprintf(table, "Topic: %s", topic.name)
	if !topic.id.IsZero() {
		fmt.Fprintf(table, "\tTopicId: %s", topic.id)
	}
	var overrides []string
	for _, key := range slices.Sorted(maps.Keys(topic.overrides)) {
		overrides = append(overrides, key+"="+topic.overrides[key])
	}
	fmt.Fprintf(table, "\tPartitionCount: %d\tReplicationFactor: %d\tConfigs: %s",
		len(topic.partitions), topic.factor(), strings.Join(overrides, ","))
	if marked {
		table.WriteString("\tMarkedForDeletion: true")
	}
	table.WriteString("\n")
}
