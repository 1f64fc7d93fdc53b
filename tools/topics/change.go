package topics

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"gregor/controller/admin"
	"gregor/tools/cli"
	"gregor/tools/client"
	"gregor/tools/manage"
)

var errNoTopic = errors.New("no topic is named; give --topic")

func (o *options) create() (work, error) {
	if !o.given("topic") {
		return nil, errNoTopic
	}
	if err := cli.Exclude(o.cmd, "replica-assignment", "partitions", "replication-factor"); err != nil {
		return nil, err
	}
	if o.given("zookeeper") && !o.given("partitions", "replica-assignment") {
		return nil, errors.New("ZooKeeper does not know the brokers' num.partitions; give --partitions or --replica-assignment")
	}
	topic := admin.NewTopic{Name: o.topic, Partitions: o.partitions, ReplicationFactor: o.replicationFactor}
	var err error
	if topic.Assignment, topic.Config, err = o.assignmentAndConfig(); err != nil {
		return nil, err
	}
	return func(ctx context.Context, cluster cluster) error {
		switch err := cluster.create(ctx, topic); {
		case err == nil:
			return o.printf("Created topic %s.\n", topic.Name)
		case !errors.Is(err, kerr.TopicAlreadyExists):
			return err
		case o.ifNotExists:
			return nil
		}
		return fmt.Errorf("topic %q already exists; choose another name, or add --if-not-exists", topic.Name)
	}, nil
}

func (o *options) alter() (work, error) {
	changesConfig := o.given("config", "delete-config")
	switch {
	case !o.given("topic"):
		return nil, errNoTopic
	case o.given("replica-assignment") && !o.given("partitions"):
		return nil, errors.New("--replica-assignment places new partitions; add --partitions with the new total")
	case !changesConfig && !o.given("partitions"):
		return nil, errors.New("nothing to alter; give --partitions, --config or --delete-config")
	}
	assignment, config, err := o.assignmentAndConfig()
	if err != nil {
		return nil, err
	}
	if assignment != nil && len(assignment) != int(o.partitions) {
		return nil, fmt.Errorf("--replica-assignment lists %d partitions; list all %d, the existing ones first", len(assignment), o.partitions)
	}
	for _, key := range o.deleteConfig {
		if strings.ContainsAny(key, "=,") {
			return nil, fmt.Errorf("--delete-config %q is not one key; give the flag once for each, without a value", key)
		}
	}
	return o.onMatching(true, func(ctx context.Context, cluster cluster, names []string) error {
		topics, err := cluster.describe(ctx, names)
		if err != nil {
			return err
		}
		// Partitions cannot be taken back, so no topic changes unless all can grow.
		for _, topic := range topics {
			if count := len(topic.partitions); o.given("partitions") && int(o.partitions) <= count {
				return fmt.Errorf("topic %q has %d partitions, and they can only be increased; give --partitions above %d", topic.name, count, count)
			}
		}
		for _, topic := range topics {
			if err := o.alterTopic(ctx, cluster, topic, assignment, config); err != nil {
				return err
			}
		}
		return nil
	})
}

// alterTopic finishes its changes even if nobody reads the output, and so drops write errors.
func (o *options) alterTopic(ctx context.Context, cluster cluster, topic description, assignment [][]int32, config map[string]string) error {
	if o.given("config", "delete-config") {
		if err := cluster.alterConfig(ctx, manage.Change{Resource: manage.Topic(topic.name), Set: config, Remove: o.deleteConfig}); err != nil {
			return err
		}
		fmt.Fprintf(o.cmd.OutOrStdout(), "Updated config for topic %q.\n", topic.name)
	}
	if o.given("partitions") {
		added := assignment[min(len(topic.partitions), len(assignment)):]
		if err := cluster.addPartitions(ctx, topic.name, o.partitions, added); err != nil {
			return err
		}
		fmt.Fprintln(o.cmd.OutOrStdout(), "Adding partitions succeeded!")
	}
	return nil
}

func (o *options) delete() (work, error) {
	if !o.given("topic") {
		return nil, errNoTopic
	}
	return o.onMatching(true, func(ctx context.Context, cluster cluster, names []string) error {
		// Whoever names "a.b" does not mean to lose "a-b" too.
		if slices.Contains(names, o.topic) {
			names = []string{o.topic}
		}
		if i := slices.IndexFunc(names, admin.IsInternal); i >= 0 {
			return fmt.Errorf("topic %q is internal and cannot be deleted, so none was; add --exclude-internal to delete the others", names[i])
		}
		for _, name := range names {
			switch outcome, err := cluster.delete(ctx, name); {
			case err == nil:
				fmt.Fprintln(o.cmd.OutOrStdout(), outcome) // as in alterTopic, unread output stops nothing
			case !o.ifExists || !errors.Is(err, kerr.UnknownTopicOrPartition):
				return fmt.Errorf("cannot delete topic %q: %w", name, client.Explain(err))
			}
		}
		return nil
	})
}

func (o *options) assignmentAndConfig() (assignment [][]int32, config map[string]string, err error) {
	if o.given("replica-assignment") {
		if assignment, err = parseAssignment(o.assignment); err != nil {
			return nil, nil, err
		}
	}
	config, err = cli.KeyValues("config", o.config)
	for key, value := range config {
		config[key] = strings.TrimSpace(value)
	}
	return assignment, config, err
}

// parseAssignment reads "0:1,1:2". The cluster judges whether it makes sense.
func parseAssignment(text string) ([][]int32, error) {
	var assignment [][]int32
	for partition := range strings.SplitSeq(text, ",") {
		var replicas []int32
		for broker := range strings.SplitSeq(partition, ":") {
			id, err := strconv.ParseUint(strings.TrimSpace(broker), 10, 31)
			if err != nil {
				return nil, fmt.Errorf("%q in --replica-assignment is not a broker id; put colons between brokers and commas between partitions, as in 0:1,1:2", broker)
			}
			replicas = append(replicas, int32(id))
		}
		assignment = append(assignment, replicas)
	}
	return assignment, nil
}
