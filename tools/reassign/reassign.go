// Package reassign moves replicas between brokers: kafka-reassign-partitions.sh, and the
// rebalance and drain commands that plan, start and finish such moves in one step.
package reassign

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"

	"gregor/tools/cli"
	"gregor/tools/client"
	"gregor/tools/listing"
	"gregor/tools/manage"
)

const oneDirOnly = "Gregor does not move replicas between the log dirs of a broker"

type options struct {
	cmd    *cobra.Command
	target *client.Target
	words  wording

	planFile, topicsFile, brokerList           string
	throttle                                   int64
	additional, preserveThrottles, ignoreRacks bool
}

// An action reads its files before anything is dialled, and returns the work to do.
type action struct {
	usage           string
	prepare         func(*options) (work, error)
	requires, takes []string
}

type work = func(context.Context, manage.Cluster) error

const planFlag = "reassignment-json-file"

var (
	actions = map[string]action{
		"generate": {"propose a plan that puts topics on certain brokers", (*options).generate,
			[]string{"topics-to-move-json-file", "broker-list"}, []string{"disable-rack-aware", "json"}},
		"execute": {"start the moves of a plan", (*options).execute, []string{planFlag}, []string{"throttle", "additional"}},
		"verify":  {"say whether a plan is complete, and then lift its throttle", (*options).verify, []string{planFlag}, []string{"preserve-throttles"}},
		"cancel":  {"stop the moves of a plan, and lift its throttle", (*options).cancel, []string{planFlag}, []string{"preserve-throttles"}},
		"list":    {"list the moves in progress", (*options).list, nil, []string{"json"}},
	}
	actionFlags = []string{planFlag, "topics-to-move-json-file", "broker-list", "disable-rack-aware", "json", "throttle", "additional", "preserve-throttles"}
)

// Command returns the reassign-partitions command.
func Command() *cobra.Command {
	o := &options{throttle: noThrottle}
	o.cmd = &cobra.Command{
		Use:   "reassign-partitions (--bootstrap-server HOST:PORT | --zookeeper HOST:PORT) (--generate | --execute | --verify | --cancel | --list)",
		Short: "Move partitions between brokers by a plan in JSON",
		Args:  cli.MaxArgs(0),
		RunE:  func(*cobra.Command, []string) error { return o.run() },
	}
	o.target = client.TargetFlags(o.cmd)
	flags := o.cmd.Flags()
	for name, action := range actions {
		flags.Bool(name, false, action.usage)
	}
	flags.StringVar(&o.planFile, planFlag, "", "the plan's `file`")
	flags.StringVar(&o.topicsFile, "topics-to-move-json-file", "", "a JSON `file` that lists the topics to plan for")
	flags.StringVar(&o.brokerList, "broker-list", "", "the `ids` of the brokers to plan for, such as 0,1,2")
	flags.BoolVar(&o.ignoreRacks, "disable-rack-aware", false, "plan as if no broker had a rack")
	throttleFlag(o.cmd, &o.throttle)
	flags.BoolVar(&o.additional, "additional", false, "start even though other moves are in progress")
	flags.BoolVar(&o.preserveThrottles, "preserve-throttles", false, "leave the throttle in place")
	flags.String("timeout", "", "accepted, but has no effect")
	listing.Flag(o.cmd)
	flags.Lookup("json").Usage = "print only the proposed plan, or the list as JSON"
	cli.Refuse(o.cmd, "replica-alter-log-dirs-throttle", oneDirOnly)
	return o.cmd
}

func (o *options) run() error {
	name, err := cli.OneOf(o.cmd, "generate", "execute", "verify", "cancel", "list")
	if err != nil {
		return err
	}
	action := actions[name]
	others := slices.DeleteFunc(slices.Clone(actionFlags), func(flag string) bool {
		return slices.Contains(action.requires, flag) || slices.Contains(action.takes, flag)
	})
	if err := cmp.Or(cli.Require(o.cmd, action.requires...), cli.Exclude(o.cmd, name, others...)); err != nil {
		return err
	}
	if o.words = newWording; o.target.IsZooKeeper() {
		o.words = oldWording
	}
	work, err := action.prepare(o)
	if err != nil {
		return err
	}
	return manage.Run(o.target, work)
}
