// Package perf is kafka-producer-perf-test.sh and kafka-consumer-perf-test.sh,
// which put a load on a cluster and print its rate in the lines of Kafka's tools.
package perf

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"

	"gregor/tools/cli"
)

const (
	megabyte = 1 << 20

	defaultReportMs = 5000
	redrawInterval  = 100 * time.Millisecond
)

// tally is an amount of traffic.
type tally struct{ records, bytes int64 }

func (t tally) minus(earlier tally) tally {
	return tally{t.records - earlier.records, t.bytes - earlier.bytes}
}

func (t tally) megabytes() float64 { return float64(t.bytes) / megabyte }

// rates returns records and megabytes a second.
func (t tally) rates(elapsed time.Duration) (records, megabytes float64) {
	seconds := max(elapsed, time.Microsecond).Seconds()
	return float64(t.records) / seconds, t.megabytes() / seconds
}

// meter shows how a load is going.
type meter struct {
	verb     string
	total    int64
	done     func() int64
	interval time.Duration
	// report returns what to print after each interval.
	report func() string
}

// during runs the load, with a progress bar that makes way for the reports.
func (m meter) during(cmd *cobra.Command, load func(context.Context) error) error {
	ctx, stop := context.WithCancel(cmd.Context())
	defer stop()
	ended := make(chan error, 1)
	go func() { ended <- load(ctx) }()

	bar := cli.NewProgress(cmd, m.verb, cli.Items, m.total)
	defer func() { bar.Close() }()
	redraws, reports := time.NewTicker(redrawInterval), time.NewTicker(m.interval)
	defer redraws.Stop()
	defer reports.Stop()
	for {
		select {
		case err := <-ended:
			return err
		case <-redraws.C:
			bar.Set(m.done())
		case <-reports.C:
			bar.Close()
			if err := cli.Print(cmd, m.report()); err != nil {
				stop()
				return cmp.Or(err, <-ended)
			}
			bar = cli.NewProgress(cmd, m.verb, cli.Items, m.total)
		}
	}
}

func millis(n int32) time.Duration { return time.Duration(n) * time.Millisecond }

func warnOfMetrics(cmd *cobra.Command) {
	if len(cli.Given(cmd, "print-metrics")) > 0 {
		cli.Warn(cmd, "--print-metrics has no effect: those are the Java client's")
	}
}
