// Package election is kafka-leader-election.sh and its forerunner, kafka-preferred-replica-election.sh.
package election

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"gregor/tools/cli"
	"gregor/tools/client"
	"gregor/tools/manage"
	"gregor/zkclient"
)

type options struct {
	cmd    *cobra.Command
	target *client.Target
	file   string
}

func newOptions(use, short string) *options {
	o := &options{cmd: &cobra.Command{Use: use, Short: short, Args: cli.MaxArgs(0)}}
	o.target = client.TargetFlags(o.cmd)
	cli.Alias(o.cmd, "admin.config", "command-config")
	o.cmd.Flags().StringVar(&o.file, "path-to-json-file", "", "a JSON `file` that lists the partitions")
	return o
}

// PreferredCommand returns the preferred-replica-election command.
func PreferredCommand() *cobra.Command {
	o := newOptions("preferred-replica-election (--bootstrap-server HOST:PORT | --zookeeper HOST:PORT) [--path-to-json-file FILE]",
		"Have the first replica lead, of all partitions or of some")
	o.cmd.RunE = func(*cobra.Command, []string) error {
		return o.elect(manage.Preferred, nil, "preferred replica election", "Preferred")
	}
	return o.cmd
}

// Command returns the leader-election command.
func Command() *cobra.Command {
	o := newOptions("leader-election --bootstrap-server HOST:PORT --election-type preferred|unclean (--all-topic-partitions | --topic NAME --partition N | --path-to-json-file FILE)",
		"Hold a preferred or an unclean election")
	var kindName string
	var one zkclient.TopicPartition
	flags := o.cmd.Flags()
	flags.StringVar(&kindName, "election-type", "", "`preferred`, or unclean to give a partition without a leader one that may lack records")
	flags.Bool("all-topic-partitions", false, "elect wherever it is needed")
	flags.StringVar(&one.Topic, "topic", "", "the `name` of the one partition's topic")
	cli.IntFlag(o.cmd, &one.Partition, "partition", 0, "the one partition's number")
	o.cmd.RunE = func(*cobra.Command, []string) error {
		scope, err := cli.OneOf(o.cmd, "all-topic-partitions", "topic", "path-to-json-file")
		var names []zkclient.TopicPartition
		if scope == "topic" {
			names, err = append(names, one), cmp.Or(err, cli.Require(o.cmd, "partition"))
		} else if err == nil {
			err = cli.Exclude(o.cmd, scope, "partition")
		}
		if err = cmp.Or(err, cli.Require(o.cmd, "election-type")); err != nil {
			return err
		}
		upper := strings.ToUpper(kindName)
		switch kind, known := map[string]manage.ElectionKind{"PREFERRED": manage.Preferred, "UNCLEAN": manage.Unclean}[upper]; {
		case !known:
			return fmt.Errorf("--election-type is %q; give preferred or unclean", kindName)
		case kind == manage.Unclean && o.target.IsZooKeeper():
			return errors.New("ZooKeeper has no request for an unclean election; give --bootstrap-server")
		default:
			return o.elect(kind, names, "leader election ("+upper+")", "Valid")
		}
	}
	return o.cmd
}

// elect holds an election for the given partitions and those of the file or, with none, for all.
// The two commands word their lines with a different title and adjective.
func (o *options) elect(kind manage.ElectionKind, names []zkclient.TopicPartition, title, adjective string) error {
	if o.cmd.Flags().Changed("path-to-json-file") {
		entries, err := manage.ReadEntries(o.file)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
	}
	return o.target.Run(func(ctx context.Context, c *client.Client) error {
		election, err := manage.Brokers{Client: c}.Elect(ctx, kind, names)
		if err != nil {
			return err
		}
		var text string
		if len(election.Elected) > 0 {
			text += fmt.Sprintf("Successfully completed %s for partitions %s\n", title, cli.Join(election.Elected, ", "))
		}
		if len(election.Needless) > 0 {
			text += fmt.Sprintf("%s replica already elected for partitions %s\n", adjective, cli.Join(election.Needless, ", "))
		}
		return cmp.Or(election.Failures.Err("the election"), cli.Print(o.cmd, text))
	}, func(ctx context.Context, session *zkclient.Session) error { return o.request(ctx, session, names) })
}

// request leaves the election to the controller, and prints the lines of Kafka 0.11.
func (o *options) request(ctx context.Context, session *zkclient.Session, names []zkclient.TopicPartition) error {
	layout, err := manage.ZooKeeper{Session: session}.Layout(ctx)
	if err = cmp.Or(err, layout.CheckExist(names)); err != nil {
		return err
	}
	if names == nil {
		names = layout.Names()
	}
	data, err := session.RequestPreferredElection(ctx, names)
	switch {
	case errors.Is(err, zkclient.ErrExists):
		return errors.New("the controller has yet to act on an earlier election; check that a broker is running, and try again")
	case errors.Is(err, zkclient.ErrTooLarge):
		return fmt.Errorf("the list of partitions is %w; use --bootstrap-server", err)
	case err != nil:
		return err
	}
	set := make([]string, len(names))
	for i, name := range names {
		set[i] = manage.Bracketed(name)
	}
	return cli.Print(o.cmd, fmt.Sprintf("Created preferred replica election path with %s\nSuccessfully started preferred replica election for partitions Set(%s)\n",
		data, strings.Join(set, ", ")))
}
