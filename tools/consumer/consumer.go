// Package consumer is kafka-console-consumer.sh: it prints records, which it reads
// alone, in a group that a broker coordinates, or in one that is kept in ZooKeeper.
package consumer

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/tools/cli"
	"gregor/tools/client"
	"gregor/tools/offsets"
	"gregor/tools/zkgroup"
	"gregor/zkclient"
)

// maxFetchBytes is the most that the fetch sizes may be set to.
const maxFetchBytes = 128 << 20

type options struct {
	client          *client.Flags
	zooKeeper       string
	deleteOffsets   bool
	skipErrors      bool
	topic           string
	include         string
	partition       int32
	offset          string
	fromBeginning   bool
	maxMessages     int64
	timeoutMs       int64
	formatter       string
	formatterConfig string
	properties      []string
}

// Command returns the console-consumer command.
func Command() *cobra.Command {
	o := options{partition: allPartitions, maxMessages: -1, timeoutMs: -1}
	cmd := &cobra.Command{
		Use:   "console-consumer (--bootstrap-server HOST:PORT | --zookeeper HOST:PORT) --topic TOPIC [--group GROUP]",
		Short: "Print the records of a topic",
		Args:  cli.MaxArgs(0),
		RunE:  func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.topic, "topic", "", "the `topic`, which is waited for if it is missing")
	flags.StringVar(&o.include, "include", "", "read every topic that matches this `pattern`")
	flags.StringVar(&o.include, "whitelist", "", "the same as --include `pattern`")
	flags.StringVar(&o.include, "blacklist", "", "read every topic that does not match this `pattern`")
	cli.IntFlag(cmd, &o.partition, "partition", 0, "read only this partition")
	flags.StringVar(&o.offset, "offset", "", "with --partition, start at this `offset`: earliest, latest or a number")
	flags.BoolVar(&o.fromBeginning, "from-beginning", false, "start at the oldest record rather than the end, where the group has no offset")
	cli.IntFlag(cmd, &o.maxMessages, "max-messages", -1, "exit after so many records")
	cli.IntFlag(cmd, &o.timeoutMs, "timeout-ms", -1, "exit when no record has come for so many milliseconds")
	flags.StringArrayVar(&o.properties, "property", nil, "how records are printed, as `key=value`: print.timestamp, print.partition, print.offset,\n"+
		"print.headers, print.key, print.value, key.separator, line.separator, headers.separator, null.literal")
	flags.StringVar(&o.formatterConfig, "formatter-config", "", "a `file` of such properties")
	flags.StringVar(&o.formatter, "formatter", "DefaultMessageFormatter", "the formatter's `class`: OffsetsMessageFormatter, GroupMetadataMessageFormatter or\n"+
		"TransactionLogMessageFormatter for the internal topics, or NoOpMessageFormatter")
	flags.BoolVar(&o.skipErrors, "skip-message-on-error", false, "pass over records that the formatter cannot decode")
	flags.String("key-deserializer", "", "the same as --property key.deserializer=`class`")
	flags.String("value-deserializer", "", "the same as --property value.deserializer=`class`")
	flags.StringVar(&o.zooKeeper, "zookeeper", "", "find the brokers, and keep the group, in ZooKeeper at `host:port,.../chroot`")
	flags.BoolVar(&o.deleteOffsets, "delete-consumer-offsets", false, "with --zookeeper, delete the group's offsets first")
	flags.Bool("new-consumer", false, "accepted, but has no effect")

	o.client = client.RoleFlags(cmd, "consumer")
	o.client.Shorthand("isolation-level", "isolation.level", "the `level`: read_uncommitted (the default) or read_committed")
	o.client.Shorthand("group", "group.id", "share partitions with the `group`'s other members, and commit what has been printed")
	return cmd
}

func (o *options) run(cmd *cobra.Command) error {
	formatter, err := o.newFormatter(cmd)
	if err != nil {
		return err
	}
	properties, err := o.client.Properties()
	if err != nil {
		return err
	}
	s, err := o.newSubscription(cmd, properties)
	if err != nil {
		return err
	}
	p := &printer{subscription: s, limit: math.MaxInt64, idle: client.Forever, skipErrors: o.skipErrors}
	if o.maxMessages >= 0 {
		p.limit = o.maxMessages
	}
	if o.timeoutMs >= 0 {
		p.idle = time.Duration(min(o.timeoutMs, client.Forever.Milliseconds())) * time.Millisecond
	}
	ledger, readerOptions, err := o.chooseReader(s, properties)
	if err != nil {
		return err
	}
	p.out = newOutput(cmd.OutOrStdout(), formatter, ledger)

	if s.client, err = client.Connect(cmd, properties, append(fetchOptions(s, properties), readerOptions...)...); err != nil {
		return err
	}
	defer s.client.Close()
	if o.deleteOffsets {
		if err := o.deleteGroup(cmd.Context(), properties.String("group.id", "")); err != nil {
			return err
		}
	}
	return p.run()
}

// chooseReader gives the subscription its reader, and returns a group's ledger and client options.
func (o *options) chooseReader(s *subscription, properties *cli.Properties) (*ledger, []kgo.Opt, error) {
	group, viaZooKeeper := properties.String("group.id", ""), s.cmd.Flags().Changed("zookeeper")
	switch {
	case group == "" && s.cmd.Flags().Changed("group"):
		return nil, nil, errors.New("--group is empty; name a group")
	case o.deleteOffsets && (!viaZooKeeper || group == ""):
		return nil, nil, errors.New("--delete-consumer-offsets needs --zookeeper and --group; for other groups see kafka-consumer-groups.sh --delete")
	case group == "" && !viaZooKeeper:
		s.reader = loner{s}
		return nil, nil, nil
	case o.partition != allPartitions:
		return nil, nil, errors.New("a group shares the partitions out itself; leave out --partition, or else --group, group.id and --zookeeper")
	}
	m := newMembership(s, group, properties)
	if !viaZooKeeper {
		reader, options := newGroupReader(m, properties)
		s.reader = reader
		return m.ledger, options, nil
	}

	err := cli.Exclude(s.cmd, "zookeeper", "bootstrap-server", "new-consumer")
	if err != nil {
		return nil, nil, err
	}
	if s.reader, err = newZooKeeperReader(m, o.zooKeeper, properties); err != nil {
		return nil, nil, err
	}
	return m.ledger, m.fetchOptions(), o.inZooKeeper(s.cmd.Context(), func(ctx context.Context, session *zkclient.Session) error {
		return zkgroup.FindBrokers(ctx, session, properties)
	})
}

func (o *options) deleteGroup(ctx context.Context, group string) error {
	err := o.inZooKeeper(ctx, func(ctx context.Context, session *zkclient.Session) error {
		return session.DeleteConsumerGroup(ctx, group)
	})
	switch {
	case errors.Is(err, zkclient.ErrNotFound):
		return nil
	case errors.Is(err, zkclient.ErrGroupActive):
		return fmt.Errorf("%w; stop them, or leave out --delete-consumer-offsets", err)
	}
	return err
}

// inZooKeeper runs a step of the start, at which a wrong address fails at once.
func (o *options) inZooKeeper(ctx context.Context, step func(context.Context, *zkclient.Session) error) error {
	session, err := client.ConnectZooKeeper(ctx, o.zooKeeper)
	if err != nil {
		return err
	}
	defer session.Close()
	return step(ctx, session)
}

func (o *options) newFormatter(cmd *cobra.Command) (formatter, error) {
	properties, err := cli.LoadProperties(o.formatterConfig, "property", o.properties)
	if err != nil {
		return nil, err
	}
	for _, flag := range cli.Given(cmd, "key-deserializer", "value-deserializer") {
		properties.Set(strings.ReplaceAll(flag, "-", "."), cmd.Flag(flag).Value.String())
	}
	formatter, err := newFormatter(o.formatter, properties)
	if err != nil {
		return nil, err
	}
	return formatter, properties.Check(cmd)
}

func (o *options) newSubscription(cmd *cobra.Command, properties *cli.Properties) (*subscription, error) {
	source, err := cli.OneOf(cmd, "topic", "include", "whitelist", "blacklist")
	if err != nil {
		return nil, err
	}
	s := &subscription{
		cmd:           cmd,
		topic:         o.topic,
		exclude:       source == "blacklist",
		internal:      !properties.Bool("exclude.internal.topics", true),
		partition:     o.partition,
		create:        properties.Bool("allow.auto.create.topics", false),
		readCommitted: properties.Choice("isolation.level", "read_uncommitted", "read_uncommitted", "read_committed") == "read_committed",
		seen:          map[string]int32{},
	}
	if source != "topic" {
		if err := cli.Exclude(cmd, source, "partition"); err != nil {
			return nil, err
		}
		if s.pattern, err = cli.TopicPattern(source, o.include); err != nil {
			return nil, err
		}
	} else if o.topic == "" {
		return nil, errors.New("--topic is empty; name a topic")
	}
	s.start, err = o.startOffset(cmd, properties)
	return s, err
}

func (o *options) startOffset(cmd *cobra.Command, properties *cli.Properties) (int64, error) {
	position := properties.Choice("auto.offset.reset", "latest", "earliest", "latest", "smallest", "largest")
	switch {
	case cmd.Flags().Changed("offset"):
		if o.partition == allPartitions {
			return 0, errors.New("--offset belongs to one partition; add --partition")
		}
		if err := cli.Exclude(cmd, "offset", "from-beginning"); err != nil {
			return 0, err
		}
		position = o.offset
	case o.fromBeginning:
		position = "earliest"
	}
	switch strings.ToLower(position) {
	case "earliest", "smallest":
		return offsets.Earliest, nil
	case "latest", "largest":
		return offsets.Latest, nil
	}
	offset, err := strconv.ParseInt(position, 10, 64)
	if err != nil || offset < 0 {
		return 0, fmt.Errorf("--offset is %q; use earliest, latest or a number, 0 or more", position)
	}
	return offset, nil
}

func fetchOptions(s *subscription, properties *cli.Properties) []kgo.Opt {
	isolation := kgo.ReadUncommitted()
	if s.readCommitted {
		isolation = kgo.ReadCommitted()
	}
	size := func(key string, fallback int64) int32 {
		return int32(min(properties.Int(key, fallback, 1, math.MaxInt32), maxFetchBytes))
	}
	return []kgo.Opt{
		kgo.FetchIsolationLevel(isolation),
		kgo.FetchMinBytes(size("fetch.min.bytes", 1)),
		kgo.FetchMaxBytes(size("fetch.max.bytes", 4<<20)),
		kgo.FetchMaxPartitionBytes(size("max.partition.fetch.bytes", 1<<20)),
		kgo.FetchMaxWait(properties.Millis("fetch.max.wait.ms", 500*time.Millisecond, 10*time.Millisecond, time.Minute)),
		kgo.Rack(properties.String("client.rack", "")),
	}
}
