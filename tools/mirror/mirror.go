// Package mirror is kafka-mirror-maker.sh: it copies topics from one cluster to
// another, each partition to the one with its number.
//
// The client library keeps the mirror in its consumer group. Records go through
// requests of the mirror's own, with one write to a partition at a time, so that
// nothing is written past a record that the target has refused, and so that old
// formats and any timestamp come through unchanged.
package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"sync/atomic"

	"github.com/spf13/cobra"

	"gregor/tools/cli"
	"gregor/tools/client"
)

type options struct {
	consumerConfig, producerConfig string
	include, exclude               string
	commitIntervalMs               int32
	abortOnSendFailure             string
}

// Command returns the mirror-maker command.
func Command() *cobra.Command {
	o := options{commitIntervalMs: 1000}
	cmd := &cobra.Command{
		Use:   "mirror-maker --consumer.config FILE --producer.config FILE --include PATTERN",
		Short: "Copy topics from one cluster to another, until stopped",
		Args:  cli.MaxArgs(0),
		RunE:  func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.consumerConfig, "consumer.config", "", "a `file` with the source's bootstrap.servers and a group.id")
	flags.StringVar(&o.producerConfig, "producer.config", "", "a `file` with the target's bootstrap.servers")
	flags.StringVar(&o.include, "include", "", "copy the topics that match this `pattern`")
	flags.StringVar(&o.include, "whitelist", "", "the same as --include `pattern`")
	flags.StringVar(&o.exclude, "exclude", "", "leave out the topics that match this `pattern`")
	flags.StringVar(&o.exclude, "blacklist", "", "the same as --exclude `pattern`")
	cli.IntFlag(cmd, &o.commitIntervalMs, "offset.commit.interval.ms", 1, "how often progress is saved (default 1000)")
	flags.StringVar(&o.abortOnSendFailure, "abort.on.send.failure", "true", "with `false`, report a record that the target refuses and go on")
	cli.IntFlag(cmd, new(int32), "num.streams", 1, "accepted, but has no effect: brokers are read and written side by side")
	flags.Bool("new.consumer", false, "accepted, but has no effect")
	for _, flag := range []string{"message.handler", "message.handler.args", "consumer.rebalance.listener", "rebalance.listener.args"} {
		cli.Refuse(cmd, flag, "Java classes cannot be loaded; remove it")
	}
	return cmd
}

// mirror is what the parts of a running mirror share.
type mirror struct {
	settings
	cmd            *cobra.Command
	source, target *client.Client
	router         *router
	progress       cli.Progress

	// fail stops the mirror. The first cause counts.
	fail context.CancelCauseFunc
	// records counts those that the target has acknowledged.
	records atomic.Int64
	// incomplete is set once a record has been reported as left out.
	incomplete atomic.Bool
}

func (o *options) run(cmd *cobra.Command) error {
	wanted, err := o.selection(cmd)
	if err != nil {
		return err
	}
	s, err := o.readSettings()
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(cmd.Context())
	defer fail(nil)
	m := &mirror{settings: s, cmd: cmd, fail: fail}
	member := &member{mirror: m, ctx: ctx}

	if m.source, err = client.Connect(cmd, s.consumer, append(s.sourceOptions, member.options()...)...); err != nil {
		return fmt.Errorf("the source, in %s: %w", o.consumerConfig, err)
	}
	defer m.source.Close()
	if m.target, err = client.Connect(cmd, s.producer, s.targetOptions...); err != nil {
		return fmt.Errorf("the target, in %s: %w", o.producerConfig, err)
	}
	defer m.target.Close()
	if m.router, err = newRouter(ctx, m, wanted); err != nil {
		return err
	}
	if err := member.noteEnds(ctx); err != nil {
		return err
	}

	m.progress = cli.NewProgress(cmd, "Mirroring", cli.Items, cli.UnknownTotal)
	go member.watch(ctx)
	fail(m.router.run(ctx))
	failure := context.Cause(ctx)
	if errors.Is(failure, context.Cause(cmd.Context())) {
		failure = nil // A signal is how a mirror ends.
	}
	failure = cmp.Or(failure, member.leave())
	m.progress.Close()
	if failure != nil {
		return failure
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "Mirrored %d records.\n", m.records.Load())
	if m.incomplete.Load() {
		return cli.ErrReported
	}
	return err
}

// selection returns whether a topic is to be copied.
func (o *options) selection(cmd *cobra.Command) (func(topic string) bool, error) {
	included, includeErr := optionalPattern(cmd, o.include, "include", "whitelist")
	excluded, excludeErr := optionalPattern(cmd, o.exclude, "exclude", "blacklist")
	if err := cmp.Or(includeErr, excludeErr); err != nil {
		return nil, err
	}
	if included == nil && excluded == nil {
		return nil, errors.New("no topics are named; give --include PATTERN, or '.*' for all")
	}
	return func(topic string) bool {
		return (included == nil || included.MatchString(topic)) && (excluded == nil || !excluded.MatchString(topic))
	}, nil
}

func optionalPattern(cmd *cobra.Command, text string, synonyms ...string) (*regexp.Regexp, error) {
	if len(cli.Given(cmd, synonyms...)) == 0 {
		return nil, nil
	}
	flag, err := cli.OneOf(cmd, synonyms...)
	if err != nil {
		return nil, err
	}
	return cli.TopicPattern(flag, text)
}

// reportLoss names records that the target will never get. The mirror goes on, and fails when it ends.
func (m *mirror) reportLoss(err error) {
	m.incomplete.Store(true)
	cli.Report(m.cmd, err)
}
