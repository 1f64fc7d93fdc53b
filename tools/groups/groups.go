// Package groups is kafka-consumer-groups.sh and kafka-consumer-offset-checker.sh.
// Their actions are written once, over a store of groups: the brokers' or ZooKeeper's.
package groups

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"gregor/tools/cli"
	"gregor/tools/client"
	"gregor/tools/listing"
)

type options struct {
	cmd       *cobra.Command
	client    *client.Flags
	zooKeeper string

	groups, topics []string
	states, types  string
	toOffset       int64
	shiftBy        int64
}

// An action checks its flags before anything is dialled, and returns the work to do.
type action struct {
	usage   string
	prepare func(*options) (work, error)
	takes   []string
}

type work func(context.Context, *cluster) error

var actions = map[string]action{
	"list":           {"list groups", (*options).list, []string{"state", "type", "json", "all-groups"}},
	"describe":       {"show groups' offsets and lag", (*options).describe, []string{"group", "all-groups", "offsets", "members", "state", "verbose", "json"}},
	"delete":         {"delete groups that have no members", (*options).delete, []string{"group", "all-groups", "topic"}},
	"delete-offsets": {"delete a group's offsets in topics that it no longer reads", (*options).deleteOffsets, []string{"group", "topic", "json"}},
	"reset-offsets": {"move the offsets of groups that have no members", (*options).reset,
		append([]string{"group", "all-groups", "topic", "all-topics", "execute", "dry-run", "export", "json"}, targetFlags...)},
}

// anyValue is what --state and --type hold when they are given alone.
const anyValue = "any"

// Command returns the consumer-groups command.
func Command() *cobra.Command {
	o := &options{}
	o.cmd = &cobra.Command{
		Use:   "consumer-groups (--bootstrap-server HOST:PORT | --zookeeper HOST:PORT) (--list | --describe | --delete | --delete-offsets | --reset-offsets)",
		Short: "List, describe and delete consumer groups, and reset their offsets",
		Args:  cli.MaxArgs(0),
		RunE:  func(*cobra.Command, []string) error { return o.run() },
	}
	o.client = client.AdminFlags(o.cmd)
	o.client.Shorthand("timeout", "default.api.timeout.ms", "give up after so many `milliseconds`")
	listing.Flag(o.cmd)
	flags := o.cmd.Flags()
	for name, action := range actions {
		flags.Bool(name, false, action.usage)
	}
	flags.StringVar(&o.zooKeeper, "zookeeper", "", "work on the groups that are kept in ZooKeeper, at `host:port,.../chroot`")
	flags.StringArrayVar(&o.groups, "group", nil, "the group's `name`; repeatable")
	flags.Bool("all-groups", false, "every group")
	flags.StringArrayVar(&o.topics, "topic", nil, "a `topic`, or some of its partitions as in orders:0,2; repeatable")
	flags.Bool("all-topics", false, "every partition in which the group has an offset")

	flags.Bool("offsets", false, "describe each partition, with a column for the group")
	flags.Bool("members", false, "describe each member")
	flags.Bool("verbose", false, "with --members, show their partitions")
	flags.StringVar(&o.states, "state", "", "describe the group's state; with --list, show it, and keep only these `states`")
	flags.StringVar(&o.types, "type", "", "with --list, show the group's type, and keep only these `types`")
	flags.Lookup("state").NoOptDefVal, flags.Lookup("type").NoOptDefVal = anyValue, anyValue

	o.targetFlags()
	flags.Bool("execute", false, "make the reset; without it, the new offsets are only shown")
	flags.Bool("dry-run", false, "only show the new offsets")
	flags.Bool("export", false, "print the new offsets as CSV, for --from-file")
	flags.Bool("new-consumer", false, "accepted, but has no effect")
	return o.cmd
}

func (o *options) run() error {
	name, err := cli.OneOf(o.cmd, "list", "describe", "delete", "delete-offsets", "reset-offsets")
	if err != nil {
		return err
	}
	for _, other := range actions {
		foreign := slices.DeleteFunc(slices.Clone(other.takes), func(flag string) bool { return slices.Contains(actions[name].takes, flag) })
		if err := cli.Exclude(o.cmd, name, foreign...); err != nil {
			return err
		}
	}
	if err := cli.Exclude(o.cmd, "zookeeper", "bootstrap-server", "new-consumer", "members", "state", "type", "delete-offsets"); err != nil {
		return err
	}
	if slices.Contains(o.groups, "") {
		return errors.New("--group is empty; name a group")
	}
	work, err := actions[name].prepare(o)
	if err != nil {
		return err
	}
	if !o.given("bootstrap-server", "command-config", "zookeeper") {
		return errors.New("no cluster is named; give --bootstrap-server or --zookeeper, with host:port")
	}
	return runOn(o.cmd, o.client, o.zooKeeper, o.given("zookeeper"), work)
}

// eachGroup does something for each group that was asked for. A failure is
// reported, and fails the command once the other groups have had their turn.
func (o *options) eachGroup(ctx context.Context, c *cluster, names []string, do func(group) error) error {
	groups, err := c.store.describe(ctx, names)
	if err != nil {
		return err
	}
	var outcome error
	for _, g := range groups {
		if g.err == nil {
			g.err = do(g)
		}
		if g.err != nil {
			if errors.Is(ctx.Err(), context.Canceled) {
				return ctx.Err()
			}
			cli.Report(o.cmd, client.Explain(g.err))
			outcome = cli.ErrReported
		}
	}
	return outcome
}

// groupNames returns the groups that --group or --all-groups name, sorted.
func (o *options) groupNames(ctx context.Context, c *cluster) ([]string, error) {
	if o.given("group") {
		return slices.Compact(slices.Sorted(slices.Values(o.groups))), nil
	}
	listed, err := c.store.list(ctx)
	names := make([]string, len(listed))
	for i, g := range listed {
		names[i] = g.Group
	}
	return names, err
}

// several reports whether the flags can name more than one group, which Kafka 0.11's could not.
func (o *options) several() bool { return len(o.groups) != 1 }

func (o *options) given(flags ...string) bool { return len(cli.Given(o.cmd, flags...)) > 0 }

// finish prints what was found even if some groups failed, but not if all did.
func finish[Row any](cmd *cobra.Command, rows []Row, outcome error, text func([]Row) string) error {
	if outcome != nil && (len(rows) == 0 || !errors.Is(outcome, cli.ErrReported)) {
		return outcome
	}
	if err := listing.Print(cmd, rows, text); err != nil && (outcome == nil || !errors.Is(err, cli.ErrOutputClosed)) {
		return err
	}
	return outcome
}
