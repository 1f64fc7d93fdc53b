// Package consumer is kafka-console-consumer.sh: it reads partitions directly,
// without a group, and prints their records.
package consumer

import (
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
)

const (
	noGroups = "this tool reads partitions directly, without a group; remove it"

	// maxFetchBytes is the most that the fetch sizes may be set to.
	maxFetchBytes = 128 << 20
)

type options struct {
	client          *client.Flags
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
		Use:   "console-consumer --bootstrap-server HOST:PORT --topic TOPIC",
		Short: "Print the records of a topic",
		Args:  cli.MaxArgs(0),
		RunE:  func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.topic, "topic", "", "the `topic`, which is waited for if it is missing")
	flags.StringVar(&o.include, "include", "", "read every topic that matches this `pattern`")
	flags.StringVar(&o.include, "whitelist", "", "the same as --include `pattern`")
	cli.IntFlag(cmd, &o.partition, "partition", 0, "read only this partition")
	flags.StringVar(&o.offset, "offset", "", "with --partition, start at this `offset`: earliest, latest or a number")
	flags.BoolVar(&o.fromBeginning, "from-beginning", false, "start at the oldest record rather than the end")
	cli.IntFlag(cmd, &o.maxMessages, "max-messages", -1, "exit after so many records")
	cli.IntFlag(cmd, &o.timeoutMs, "timeout-ms", -1, "exit when no record has come for so many milliseconds")
	flags.StringArrayVar(&o.properties, "property", nil, "how records are printed, as `key=value`: print.timestamp, print.partition, print.offset,\n"+
		"print.headers, print.key, print.value, key.separator, line.separator, headers.separator, null.literal")
	flags.StringVar(&o.formatterConfig, "formatter-config", "", "a `file` of such properties")
	flags.StringVar(&o.formatter, "formatter", "DefaultMessageFormatter", "the formatter's `class`; there is only the one")
	flags.Bool("new-consumer", false, "accepted, but has no effect")

	o.client = client.RoleFlags(cmd, "consumer")
	o.client.Shorthand("isolation-level", "isolation.level", "the `level`: read_uncommitted (the default) or read_committed")
	cli.Refuse(cmd, "group", noGroups)
	cli.Refuse(cmd, "zookeeper", "records are read from brokers; give --bootstrap-server, usually with port 9092")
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
	subscription, err := o.newSubscription(cmd, properties)
	if err != nil {
		return err
	}
	c, err := client.Connect(cmd, properties, fetchOptions(properties)...)
	if err != nil {
		return err
	}
	defer c.Close()
	subscription.client = c

	p := &printer{cmd: cmd, client: c, formatter: formatter, limit: math.MaxInt64, idle: client.Forever}
	if o.maxMessages >= 0 {
		p.limit = o.maxMessages
	}
	if o.timeoutMs >= 0 {
		p.idle = time.Duration(min(o.timeoutMs, client.Forever.Milliseconds())) * time.Millisecond
	}
	return p.run(subscription)
}

func (o *options) newFormatter(cmd *cobra.Command) (*formatter, error) {
	if !strings.HasSuffix("."+o.formatter, ".DefaultMessageFormatter") {
		return nil, fmt.Errorf("--formatter %q is not supported: Java classes cannot be loaded; shape the lines with --property", o.formatter)
	}
	properties, err := cli.LoadProperties(o.formatterConfig, "property", o.properties)
	if err != nil {
		return nil, err
	}
	formatter := newFormatter(properties)
	return formatter, properties.Check(cmd)
}

func (o *options) newSubscription(cmd *cobra.Command, properties *cli.Properties) (*subscription, error) {
	source, err := cli.OneOf(cmd, "topic", "include", "whitelist")
	if err != nil {
		return nil, err
	}
	s := &subscription{
		cmd:       cmd,
		topic:     o.topic,
		partition: o.partition,
		create:    properties.Bool("allow.auto.create.topics", false),
		assigned:  map[string]int32{},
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
	position := properties.Choice("auto.offset.reset", "latest", "earliest", "latest")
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
	case "earliest":
		return earliest, nil
	case "latest":
		return latest, nil
	}
	offset, err := strconv.ParseInt(position, 10, 64)
	if err != nil || offset < 0 {
		return 0, fmt.Errorf("--offset is %q; use earliest, latest or a number, 0 or more", position)
	}
	return offset, nil
}

func fetchOptions(properties *cli.Properties) []kgo.Opt {
	properties.Refuse("group.id", noGroups)
	isolation := kgo.ReadUncommitted()
	if properties.Choice("isolation.level", "read_uncommitted", "read_uncommitted", "read_committed") == "read_committed" {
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
