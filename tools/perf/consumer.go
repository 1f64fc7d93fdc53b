package perf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/tools/cli"
	"gregor/tools/client"
)

const maxFetchBytes = 128 << 20

type consumerOptions struct {
	client     *client.Flags
	topic      string
	include    string
	group      string
	records    int64
	fromLatest bool
	hideHeader bool
	detailed   bool
	dateFormat string
	timeoutMs  int32
	reportMs   int32
}

// ConsumerCommand returns the consumer-perf-test command.
func ConsumerCommand() *cobra.Command {
	o := consumerOptions{timeoutMs: 10_000, reportMs: defaultReportMs}
	cmd := &cobra.Command{
		Use:   "consumer-perf-test --bootstrap-server HOST:PORT --topic TOPIC --messages N",
		Short: "Measure how fast records are read",
		Args:  cli.MaxArgs(0),
		RunE:  func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.topic, "topic", "", "the `topic` to read")
	flags.StringVar(&o.include, "include", "", "read every topic that matches this `pattern`")
	cli.IntFlag(cmd, &o.records, "messages", 1, "how many records to read")
	cli.IntFlag(cmd, &o.records, "num-records", 1, "the same as --messages")
	flags.StringVar(&o.group, "group", "", "the consumer `group` (default a new one)")
	flags.BoolVar(&o.fromLatest, "from-latest", false, "where the group has no offset, start at the end")
	flags.BoolVar(&o.hideHeader, "hide-header", false, "leave out the columns' names")
	flags.BoolVar(&o.detailed, "show-detailed-stats", false, "print a row for each interval rather than one for all")
	cli.IntFlag(cmd, &o.reportMs, "reporting-interval", 1, "milliseconds between those rows (default 5000)")
	flags.StringVar(&o.dateFormat, "date-format", "yyyy-MM-dd HH:mm:ss:SSS", "the `pattern` for times, in Java's letters y, M, d, H, m, s and S")
	cli.IntFlag(cmd, &o.timeoutMs, "timeout", 1, "fail when no record has come for so many milliseconds (default 10000)")
	for _, flag := range []string{"threads", "num-fetch-threads", "socket-buffer-size", "batch-size", "message-size", "compression-codec"} {
		cli.IntFlag(cmd, new(int32), flag, -1, "accepted, but has no effect")
	}
	flags.Bool("new-consumer", false, "accepted, but has no effect")
	flags.Bool("print-metrics", false, "accepted, but has no effect")
	o.client = client.RoleFlags(cmd, "consumer")
	o.client.Shorthand("broker-list", "bootstrap.servers", "as --bootstrap-server `host:port,...`, with the columns of Kafka 0.11")
	o.client.Shorthand("fetch-size", "max.partition.fetch.bytes", "the most `bytes` of a partition in one fetch")
	cli.Refuse(cmd, "zookeeper", "records are read from brokers; give --broker-list, usually with port 9092")
	return cmd
}

func (o *consumerOptions) run(cmd *cobra.Command) error {
	_, countErr := cli.OneOf(cmd, "messages", "num-records")
	subscription, topicErr := o.subscription(cmd)
	formatTime, formatErr := parseDateFormat(o.dateFormat)
	properties, err := o.client.Properties()
	if err := cmp.Or(countErr, topicErr, formatErr, cli.Exclude(cmd, "broker-list", "bootstrap-server"), err); err != nil {
		return err
	}
	table := &consumption{formatTime: formatTime, withRebalance: !cmd.Flags().Changed("broker-list"), start: time.Now()}
	c, err := client.Connect(cmd, properties, append(o.clientOptions(properties), kgo.ConsumeRegex(), kgo.ConsumeTopics(subscription),
		kgo.OnPartitionsAssigned(func(context.Context, *kgo.Client, map[string][]int32) { table.joined(time.Now()) }))...)
	if err != nil {
		return err
	}
	defer c.Close()
	if err := o.requireTopic(cmd.Context(), c); err != nil {
		return err
	}
	warnOfMetrics(cmd)

	if !o.hideHeader {
		if err := cli.Print(cmd, table.header(o.detailed)); err != nil {
			return err
		}
	}
	m := meter{"Reading", o.records, table.count, client.Forever, func() string { return table.interval(time.Now()) }}
	last := table.summary
	if o.detailed {
		m.interval, last = millis(o.reportMs), m.report
	}
	err = m.during(cmd, func(ctx context.Context) error { return o.read(ctx, c, table) })
	return cmp.Or(client.Explain(err), cli.Print(cmd, last()))
}

// subscription returns a regular expression for the topics.
func (o *consumerOptions) subscription(cmd *cobra.Command) (string, error) {
	if source, err := cli.OneOf(cmd, "topic", "include"); err != nil || source == "topic" {
		return "^" + regexp.QuoteMeta(o.topic) + "$", err
	}
	pattern, err := cli.TopicPattern("include", o.include)
	if err != nil {
		return "", err
	}
	return pattern.String(), nil
}

func (o *consumerOptions) requireTopic(ctx context.Context, c *client.Client) error {
	if o.include != "" {
		return nil
	}
	topics, err := c.Topics(ctx, []string{o.topic}, false)
	if err == nil && len(topics) > 0 {
		err = kerr.ErrorForCode(topics[0].ErrorCode)
	}
	if err != nil && !errors.Is(err, kerr.LeaderNotAvailable) {
		return fmt.Errorf("cannot read topic %q: %w", o.topic, client.Explain(err))
	}
	return nil
}

func (o *consumerOptions) clientOptions(p *cli.Properties) []kgo.Opt {
	start, isolation := kgo.NewOffset().AtStart(), kgo.ReadUncommitted()
	if o.fromLatest {
		start = start.AtEnd()
	}
	if p.Choice("isolation.level", "read_uncommitted", "read_uncommitted", "read_committed") == "read_committed" {
		isolation = kgo.ReadCommitted()
	}
	size := func(key string, fallback int64) int32 {
		return int32(min(p.Int(key, fallback, 1, math.MaxInt32), maxFetchBytes))
	}
	return []kgo.Opt{
		kgo.ConsumerGroup(cmp.Or(o.group, strings.TrimSpace(p.String("group.id", "")), fmt.Sprint("perf-consumer-", rand.Uint32()))),
		kgo.Balancers(kgo.RangeBalancer()),
		kgo.ConsumeResetOffset(start),
		kgo.FetchIsolationLevel(isolation),
		kgo.FetchMinBytes(size("fetch.min.bytes", 1)),
		kgo.FetchMaxBytes(size("fetch.max.bytes", 50<<20)),
		kgo.FetchMaxPartitionBytes(size("max.partition.fetch.bytes", 1<<20)),
		kgo.FetchMaxWait(p.Millis("fetch.max.wait.ms", 500*time.Millisecond, 10*time.Millisecond, time.Minute)),
	}
}

func (o *consumerOptions) read(ctx context.Context, c *client.Client, table *consumption) error {
	for left := o.records; left > 0; left = o.records - table.count() {
		patient, cancel := context.WithTimeout(ctx, millis(o.timeoutMs))
		fetches := c.PollRecords(patient, int(min(left, math.MaxInt32)))
		cancel()
		var read tally
		for r := range fetches.RecordsAll() {
			read.records++
			read.bytes += int64(len(r.Key) + len(r.Value))
		}
		table.add(read, time.Now())
		if err := fetches.Err(); errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("only %d of %d records came, and then none for %d ms; lower --messages or raise --timeout", table.count(), o.records, o.timeoutMs)
		} else if err != nil && !kerr.IsRetriable(err) && !client.IsNetworkError(err) {
			return err
		}
	}
	return c.CommitUncommittedOffsets(ctx)
}
