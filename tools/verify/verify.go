// Package verify is kafka-replica-verification.sh: it reads every replica of
// some partitions, and fails at the first committed record on which they differ.
package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"gregor/protocol"
	"gregor/tools/cli"
	"gregor/tools/client"
	"gregor/tools/offsets"
)

const (
	timeLayout = "2006-01-02 15:04:05,000"
	// oncePatience is how long a replica may be unreadable under --once.
	oncePatience = 2 * time.Second
)

type options struct {
	flags      *client.Flags
	include    string
	time       int64
	fetchBytes int32
	waitMs     int32
	reportMs   int32
	once       bool
}

// Command returns the replica-verification command.
func Command() *cobra.Command {
	o := options{time: offsets.Latest, fetchBytes: 1 << 20, waitMs: 1000, reportMs: 30_000}
	cmd := &cobra.Command{
		Use:   "replica-verification --broker-list HOST:PORT [--topics-include PATTERN] [--time -2] [--once]",
		Short: "Check that the replicas of each partition hold the same records",
		Args:  cli.MaxArgs(0),
		RunE:  func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	o.flags = client.AdminFlags(cmd)
	cli.Alias(cmd, "broker-list", "bootstrap-server")
	cmd.Flags().StringVar(&o.include, "topics-include", ".*", "check the topics that match this `pattern`")
	cli.Alias(cmd, "topic-white-list", "topics-include")
	cli.IntFlag(cmd, &o.time, "time", offsets.Earliest, "start at this time in milliseconds, -1 for the end (the default) or -2 for the beginning")
	cli.IntFlag(cmd, &o.fetchBytes, "fetch-size", 1, "the most bytes of a partition in one fetch (default 1048576)")
	cli.IntFlag(cmd, &o.waitMs, "max-wait-ms", 1, "the pause when there is nothing new (default 1000)")
	cli.IntFlag(cmd, &o.reportMs, "report-interval-ms", 1, "milliseconds between reports of the lag (default 30000)")
	cmd.Flags().BoolVar(&o.once, "once", false, "check what is there now, from the beginning unless --time says otherwise, and exit")
	return cmd
}

// partition is how far one has been verified.
type partition struct {
	protocol.TopicPartition
	replicas  []int32
	compacted bool
	// offset is the next to compare, and goal the end as it was at the start.
	offset, goal int64
	// lag is between the highest and the lowest of the replicas' high watermarks.
	lag int64
	// unreadableSince is zero while every replica can be read.
	unreadableSince time.Time
}

type verifier struct {
	*options
	cmd        *cobra.Command
	client     *client.Client
	partitions []*partition
	compared   int64
}

func (o *options) run(cmd *cobra.Command) error {
	pattern, err := cli.TopicPattern("topics-include", o.include)
	if err != nil {
		return err
	}
	if o.once && !cmd.Flags().Changed("time") {
		o.time = offsets.Earliest
	}
	// Later fetches name topics by id.
	c, err := o.flags.Connect(kgo.MaxVersions(kversion.V2_8_0()))
	if err != nil {
		return err
	}
	defer c.Close()
	v := &verifier{options: o, cmd: cmd, client: c}
	if err := v.choose(cmd.Context(), pattern); err != nil {
		return client.Explain(err)
	}
	if err := v.say("verification process is started."); err != nil {
		return err
	}
	if err = v.verify(cmd.Context()); !o.once && cmd.Context().Err() != nil {
		return nil
	}
	if err != nil {
		return err
	}
	return v.say("the replicas agree on %d records in %d partitions", v.compared, len(v.partitions))
}

func (v *verifier) say(format string, args ...any) error {
	return cli.Print(v.cmd, time.Now().Format(timeLayout)+": "+fmt.Sprintf(format, args...)+"\n")
}

func (v *verifier) choose(ctx context.Context, pattern *regexp.Regexp) error {
	ctx, cancel := context.WithTimeout(ctx, v.client.Timeout)
	defer cancel()
	layout, err := offsets.Look(ctx, v.client, nil)
	if err != nil {
		return err
	}
	names := slices.DeleteFunc(layout.Partitions(), func(p protocol.TopicPartition) bool { return !pattern.MatchString(p.Topic) })
	if len(names) == 0 {
		return fmt.Errorf("no topic matches %q; see kafka-topics.sh --list", v.include)
	}
	starts, startErr := offsets.List(ctx, v.client, names, offsets.Query{Time: v.time})
	ends, endErr := offsets.List(ctx, v.client, names, offsets.Query{Time: offsets.Latest})
	configs, err := v.client.TopicConfigs(ctx, offsets.Topics(names)...)
	if err := cmp.Or(startErr, endErr, err); err != nil {
		return err
	}
	for _, name := range names {
		p := &partition{TopicPartition: name, replicas: layout[name].Replicas, offset: starts[name], goal: ends[name]}
		if p.offset < 0 { // No record is that late.
			p.offset = p.goal
		}
		p.compacted = slices.ContainsFunc(configs[name.Topic], func(c kmsg.DescribeConfigsResponseResourceConfig) bool {
			return c.Name == "cleanup.policy" && c.Value != nil && strings.Contains(*c.Value, "compact")
		})
		v.partitions = append(v.partitions, p)
	}
	return nil
}

// left returns how many offsets lie before the goals.
func (v *verifier) left() (offsets int64) {
	for _, p := range v.partitions {
		offsets += max(p.goal-p.offset, 0)
	}
	return offsets
}

func (v *verifier) verify(ctx context.Context) error {
	var progress cli.Progress
	total := v.left()
	if v.once {
		progress = cli.NewProgress(v.cmd, "Verifying", cli.Items, total)
		defer progress.Close()
	}
	for reported, advanced := time.Now(), time.Now(); !v.once || v.left() > 0; {
		moved, err := v.round(ctx)
		if err == nil && !v.once && time.Since(reported) >= time.Duration(v.reportMs)*time.Millisecond {
			reported, err = time.Now(), v.reportLag()
		}
		if err != nil {
			return err
		}
		if progress.Set(total - v.left()); moved {
			advanced = time.Now()
			continue
		}
		pause := time.Duration(v.waitMs) * time.Millisecond
		if v.once {
			if pause = min(pause, 50*time.Millisecond); time.Since(advanced) > v.client.Timeout {
				behind := v.partitions[slices.IndexFunc(v.partitions, func(p *partition) bool { return p.offset < p.goal })]
				return fmt.Errorf("a replica of %s has not come past offset %d of %d; see gregor health", behind.TopicPartition, behind.offset, behind.goal)
			}
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// round compares one fetch from every replica, and reports whether any partition got further.
func (v *verifier) round(ctx context.Context) (moved bool, err error) {
	copies := v.fetchAll(ctx)
	if ctx.Err() != nil {
		return false, ctx.Err()
	}
	var unreadable bool
	for _, p := range v.partitions {
		if i := slices.IndexFunc(copies[p], func(c *replicaCopy) bool { return c.err != nil }); i >= 0 {
			if err := v.tolerate(p, copies[p][i]); err != nil {
				return false, err
			}
			unreadable = true
			continue
		}
		before := p.offset
		compared, err := p.compare(copies[p])
		if err != nil {
			return false, fmt.Errorf("%s: partition %s: %w; compare the segments with kafka-dump-log.sh", time.Now().Format(timeLayout), p.TopicPartition, err)
		}
		p.unreadableSince, v.compared, moved = time.Time{}, v.compared+compared, moved || p.offset > before
	}
	if unreadable {
		v.followReassignments(ctx)
	}
	return moved, nil
}

// tolerate lets a replica be unreadable for a while, as during a restart.
func (v *verifier) tolerate(p *partition, c *replicaCopy) error {
	err := fmt.Errorf("cannot read replica %d of %s at offset %d: %w", c.broker, p.TopicPartition, p.offset, client.Explain(c.err))
	patience := v.client.Timeout
	if v.once {
		patience = min(patience, oncePatience)
	}
	switch {
	case errors.Is(c.err, errDamaged):
		return err
	case p.unreadableSince.IsZero():
		p.unreadableSince = time.Now()
		cli.Warn(v.cmd, "%v; retrying", err)
	case time.Since(p.unreadableSince) > patience:
		return err
	}
	return nil
}

func (v *verifier) followReassignments(ctx context.Context) {
	if layout, err := offsets.Look(ctx, v.client, nil); err == nil {
		for _, p := range v.partitions {
			if now, exists := layout[p.TopicPartition]; exists {
				p.replicas = now.Replicas
			}
		}
	}
}

// reportLag counts only the partitions that are being verified.
func (v *verifier) reportLag() error {
	worst, readable := &partition{lag: math.MinInt64}, 0
	for _, p := range v.partitions {
		if p.unreadableSince.IsZero() {
			if readable++; p.lag > worst.lag {
				worst = p
			}
		}
	}
	if readable == 0 {
		return nil
	}
	return v.say("max lag is %d for partition [%s,%d] at offset %d among %d partitions", worst.lag, worst.Topic, worst.Partition, worst.offset, readable)
}
