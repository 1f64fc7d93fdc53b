// Package transactions is kafka-transactions.sh: it shows transactions and
// producers, and finds and aborts a transaction that nobody will end.
package transactions

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gregor/protocol"
	"gregor/tools/cli"
	"gregor/tools/client"
	"gregor/tools/listing"
)

type options struct {
	cmd    *cobra.Command
	flags  *client.Flags
	client *client.Client

	transactionalID string
	durationFilter  int64
	partition       protocol.TopicPartition
	broker          int32
	maxMinutes      int32

	startOffset      int64
	producerID       int64
	producerEpoch    int16
	coordinatorEpoch int32
}

type action struct {
	usage        string
	run          func(*options, context.Context) error
	needs, takes []string
	// check refuses, before anything is dialled, what needs and takes cannot express.
	check func(*options) error
}

var actions = map[string]action{
	"list": {
		usage: "list transactional ids",
		run:   (*options).list, takes: []string{"duration-filter", "json"},
	},
	"describe": {
		usage: "show a transactional id and its open transaction",
		run:   (*options).describe, needs: []string{"transactional-id"}, takes: []string{"json"},
	},
	"describe-producers": {
		usage: "show the producers that a partition knows",
		run:   (*options).describeProducers, needs: []string{"topic", "partition"}, takes: []string{"broker-id", "json"},
	},
	"find-hanging": {
		usage: "find open transactions that no coordinator will end",
		run:   (*options).findHanging, takes: []string{"topic", "partition", "broker-id", "max-transaction-timeout", "json"},
		check: (*options).checkSearch,
	},
	"abort": {
		usage: "abort a hanging transaction in one partition",
		run:   (*options).abort, needs: []string{"topic", "partition"}, takes: append([]string{"start-offset"}, producerFlags...),
		check: (*options).checkAbort,
	},
}

// Command returns the transactions command.
func Command() *cobra.Command {
	o := &options{durationFilter: -1, maxMinutes: 15}
	o.cmd = &cobra.Command{
		Use:   "transactions --bootstrap-server HOST:PORT ACTION",
		Short: "Show transactions, and find and abort hanging ones",
		Long:  "Actions:",
		Args:  cli.MaxArgs(1),
		RunE:  func(_ *cobra.Command, args []string) error { return o.run(strings.Join(args, "")) },
	}
	o.cmd.ValidArgs = slices.Sorted(maps.Keys(actions))
	for _, name := range o.cmd.ValidArgs {
		o.cmd.Long += fmt.Sprintf("\n  %-20s%s", name, actions[name].usage)
	}
	o.flags = client.AdminFlags(o.cmd)
	listing.Flag(o.cmd)
	o.cmd.Flags().StringVar(&o.transactionalID, "transactional-id", "", "the transactional `id` to describe")
	o.cmd.Flags().StringVar(&o.partition.Topic, "topic", "", "the `topic`")
	cli.IntFlag(o.cmd, &o.partition.Partition, "partition", 0, "the partition of that topic")
	cli.IntFlag(o.cmd, &o.broker, "broker-id", 0, "ask this broker's replicas rather than the leaders")
	cli.IntFlag(o.cmd, &o.durationFilter, "duration-filter", math.MinInt64, "list only transactions open for more than so many milliseconds")
	cli.IntFlag(o.cmd, &o.maxMinutes, "max-transaction-timeout", 0, "find only transactions silent for more than so many minutes (default 15)")
	cli.IntFlag(o.cmd, &o.startOffset, "start-offset", 0, "abort the transaction that starts at this offset")
	cli.IntFlag(o.cmd, &o.producerID, "producer-id", 0, "abort the transaction of this producer")
	cli.IntFlag(o.cmd, &o.producerEpoch, "producer-epoch", 0, "with --producer-id, its epoch")
	cli.IntFlag(o.cmd, &o.coordinatorEpoch, "coordinator-epoch", -1, "with --producer-id, its last coordinator's epoch")
	return o.cmd
}

func (o *options) run(name string) error {
	if err := o.checkFlags(name); err != nil {
		return err
	}
	return o.flags.Run(func(ctx context.Context, c *client.Client) error {
		o.client = c
		return actions[name].run(o, ctx)
	})
}

func (o *options) checkFlags(name string) error {
	action, known := actions[name]
	if !known {
		return fmt.Errorf("the action is %q; give one of %s", name, strings.Join(o.cmd.ValidArgs, ", "))
	}
	for _, other := range actions {
		for _, flag := range cli.Given(o.cmd, slices.Concat(other.needs, other.takes)...) {
			if !slices.Contains(action.needs, flag) && !slices.Contains(action.takes, flag) {
				return fmt.Errorf("--%s cannot be used with %s; leave it out", flag, name)
			}
		}
	}
	if err := cli.Require(o.cmd, action.needs...); err != nil || action.check == nil {
		return err
	}
	return action.check(o)
}

func (o *options) given(flag string) bool { return len(cli.Given(o.cmd, flag)) > 0 }

// column is a column of Kafka's tables for transactions, which fit their cells.
func column[Row any](title string, cell func(Row) string) listing.Column[Row] {
	return listing.Growing(title, 0, cell)
}

func printTable[Row any](cmd *cobra.Command, rows []Row, columns ...listing.Column[Row]) error {
	return listing.Print(cmd, rows, func(rows []Row) string { return listing.Table(rows, "\t", "\t\n", columns...) })
}

// none is the cell for what only an open transaction has.
const none = "None"
