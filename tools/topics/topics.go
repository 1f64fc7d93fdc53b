// Package topics is kafka-topics.sh. Its actions are written once, over a
// cluster that is reached through either brokers or ZooKeeper.
package topics

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"gregor/controller/admin"
	"gregor/tools/cli"
	"gregor/tools/client"
	"gregor/tools/manage"
	"gregor/zkclient"
)

// cluster is what the actions need of a cluster.
type cluster interface {
	names(ctx context.Context) ([]string, error)
	// describe leaves out topics that have gone meanwhile.
	describe(ctx context.Context, names []string) ([]description, error)
	create(ctx context.Context, topic admin.NewTopic) error
	// addPartitions takes the replicas of the new partitions only, or none.
	addPartitions(ctx context.Context, name string, total int32, assignment [][]int32) error
	alterConfig(ctx context.Context, change manage.Change) error
	// delete returns what to tell the user.
	delete(ctx context.Context, name string) (string, error)
	// markedForDeletion returns the topics that are to go but still can be seen.
	markedForDeletion(ctx context.Context) ([]string, error)
}

type description struct {
	name       string
	id         zkclient.UUID
	overrides  map[string]string
	minISR     int // known only to brokers
	partitions []partition
}

func (d description) factor() int {
	if len(d.partitions) == 0 {
		return 0
	}
	return d.partitions[0].factor()
}

type partition struct {
	id, leader    int32
	replicas, isr []int32
	// adding counts the replicas that a reassignment is bringing in.
	adding int
}

// factor is the number of copies that the partition should have now.
func (p partition) factor() int { return len(p.replicas) - p.adding }

// unset is the wire's value for a partition count or replication factor that the cluster chooses.
const unset = -1

type options struct {
	cmd    *cobra.Command
	target *client.Target

	topic             string
	partitions        int32
	replicationFactor int16
	assignment        string
	config            []string
	deleteConfig      []string

	ifExists, ifNotExists, excludeInternal, withOverrides, json bool
}

// An action checks its flags before anything is dialled, and returns the work to do.
type action struct {
	usage   string
	prepare func(*options) (work, error)
	refuses []string
}

type work func(context.Context, cluster) error

var (
	shapeFlags   = []string{"partitions", "replication-factor", "replica-assignment", "config", "delete-config", "if-not-exists"}
	troubleFlags = slices.Sorted(maps.Keys(troubles))
	filterFlags  = append([]string{"topics-with-overrides"}, troubleFlags...)

	actions = map[string]action{
		"create":   {"create a topic", (*options).create, append([]string{"delete-config", "if-exists", "json"}, filterFlags...)},
		"list":     {"list topics", (*options).list, slices.Concat(shapeFlags, filterFlags)},
		"delete":   {"delete topics and their records", (*options).delete, slices.Concat(shapeFlags, filterFlags, []string{"json"})},
		"describe": {"show topics' overrides and partitions", (*options).describe, shapeFlags},
		"alter":    {"add partitions or change overrides", (*options).alter, append([]string{"replication-factor", "if-not-exists", "json"}, filterFlags...)},
	}
)

// Command returns the topics command.
func Command() *cobra.Command {
	o := &options{partitions: unset, replicationFactor: unset}
	o.cmd = &cobra.Command{
		Use:   "topics (--bootstrap-server HOST:PORT | --zookeeper HOST:PORT) (--create | --list | --describe | --alter | --delete)",
		Short: "Create, list, describe, alter and delete topics",
		Args:  cli.MaxArgs(0),
		RunE:  func(*cobra.Command, []string) error { return o.run() },
	}
	o.target = client.TargetFlags(o.cmd)
	flags := o.cmd.Flags()
	for name, action := range actions {
		flags.Bool(name, false, action.usage)
	}
	flags.StringVar(&o.topic, "topic", "", "the topic's `name` or, except with --create, a regular expression")
	cli.IntFlag(o.cmd, &o.partitions, "partitions", 1, "how many partitions the topic is to have")
	cli.IntFlag(o.cmd, &o.replicationFactor, "replication-factor", 1, "how many brokers hold each partition")
	flags.StringVar(&o.assignment, "replica-assignment", "", "the `brokers` of every partition, such as 0:1,1:2,2:0")
	flags.StringArrayVar(&o.config, "config", nil, "an override of a setting, as `key=value`; repeatable")
	flags.StringArrayVar(&o.deleteConfig, "delete-config", nil, "remove the override of this `key`; repeatable")
	flags.BoolVar(&o.ifExists, "if-exists", false, "succeed if no topic matches")
	flags.BoolVar(&o.ifNotExists, "if-not-exists", false, "succeed if the topic is there already")
	flags.BoolVar(&o.excludeInternal, "exclude-internal", false, "leave out the cluster's own topics")
	flags.BoolVar(&o.withOverrides, "topics-with-overrides", false, "describe only topics with overrides, without their partitions")
	for name, trouble := range troubles {
		flags.Bool(name, false, "describe only partitions "+trouble.usage)
	}
	flags.BoolVar(&o.json, "json", false, "print the list or the descriptions as JSON")
	flags.Bool("force", false, "accepted, but has no effect")
	return o.cmd
}

func (o *options) run() error {
	name, err := cli.OneOf(o.cmd, "create", "list", "describe", "alter", "delete")
	if err != nil {
		return err
	}
	if err := cli.Exclude(o.cmd, name, actions[name].refuses...); err != nil {
		return err
	}
	work, err := actions[name].prepare(o)
	if err != nil {
		return err
	}

	return o.target.Run(
		func(ctx context.Context, c *client.Client) error { return work(ctx, brokerCluster{c}) },
		func(ctx context.Context, session *zkclient.Session) error {
			return work(ctx, zooKeeperCluster{session})
		})
}

func (o *options) given(flags ...string) bool { return len(cli.Given(o.cmd, flags...)) > 0 }

func (o *options) printf(format string, args ...any) error {
	_, err := fmt.Fprintf(o.cmd.OutOrStdout(), format, args...)
	return err
}
