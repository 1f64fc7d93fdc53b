// Package health is gregor health: it says what is wrong with a cluster, and what to do about it.
package health

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gregor/tools/cli"
	"gregor/tools/client"
)

// namesShown is how many partitions or topics a finding names outside JSON.
const namesShown = 50

type options struct {
	flags      *client.Flags
	json       bool
	strict     bool
	maxMinutes int32
	timeoutMs  int32
}

// Command returns the health command.
func Command() *cobra.Command {
	o := options{maxMinutes: 15, timeoutMs: 5000}
	cmd := &cobra.Command{
		Use:   "health --bootstrap-server HOST:PORT",
		Short: "Say what is wrong with a cluster and what to do; exit 0 only if it is healthy",
		Args:  cli.MaxArgs(0),
		RunE:  func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	o.flags = client.AdminFlags(cmd)
	cmd.Flags().BoolVar(&o.json, "json", false, "print a JSON object")
	cmd.Flags().BoolVar(&o.strict, "strict", false, "count warnings as problems")
	cli.IntFlag(cmd, &o.maxMinutes, "max-transaction-timeout", 0, "minutes of silence after which a transaction may be stuck (default 15)")
	cli.IntFlag(cmd, &o.timeoutMs, "timeout-ms", 1, "how long a broker is given to answer each question (default 5000)")
	return cmd
}

type severity string

const (
	problem severity = "problem"
	warning severity = "warning"
)

type finding struct {
	Check    string   `json:"check"`
	Severity severity `json:"severity"`
	Summary  string   `json:"summary"`
	// Names are the partitions or topics concerned.
	Names  []string `json:"names,omitempty"`
	Remedy string   `json:"remedy"`
}

type report struct {
	Healthy    bool      `json:"healthy"`
	Brokers    int       `json:"brokers"`
	Controller int32     `json:"controller"`
	Topics     int       `json:"topics"`
	Partitions int       `json:"partitions"`
	Findings   []finding `json:"findings"`
}

func (o *options) run(cmd *cobra.Command) error {
	var s *survey
	err := o.flags.Run(func(ctx context.Context, c *client.Client) (err error) {
		s, err = o.survey(ctx, c)
		return err
	})
	if err != nil {
		if o.json && cmd.Context().Err() == nil {
			cause, remedy, _ := strings.Cut(err.Error(), "; ")
			_ = cli.Print(cmd, cli.JSON(report{Controller: -1, Findings: []finding{{noConnection, problem, cause, nil, remedy}}}))
		}
		return err
	}
	if err := cmd.Context().Err(); err != nil {
		return err
	}

	r := report{Brokers: len(s.brokers), Controller: s.controller, Topics: len(s.topics), Partitions: len(s.partitions), Findings: append([]finding{}, s.diagnose()...)}
	var failed []string
	for _, f := range r.Findings {
		if f.Severity == problem || o.strict {
			failed = append(failed, f.Check)
		}
	}
	r.Healthy = len(failed) == 0
	text := r.String()
	if o.json {
		text = cli.JSON(r)
	}
	// The verdict stands even if nobody reads the rest.
	if err := cli.Print(cmd, text); r.Healthy {
		return err
	}
	return fmt.Errorf("the cluster is not healthy: %s", strings.Join(slices.Compact(failed), ", "))
}

func (r report) String() string {
	var text strings.Builder
	for _, f := range r.Findings {
		fmt.Fprintf(&text, "%s %s: %s", strings.ToUpper(string(f.Severity)), f.Check, f.Summary)
		if len(f.Names) > 0 {
			fmt.Fprintf(&text, ": %s", strings.Join(f.Names[:min(len(f.Names), namesShown)], ", "))
		}
		if more := len(f.Names) - namesShown; more > 0 {
			fmt.Fprintf(&text, " and %d more, which --json names", more)
		}
		fmt.Fprintf(&text, "\n  Remedy: %s.\n", f.Remedy)
	}
	verdict := "Healthy"
	if !r.Healthy {
		verdict = "Not healthy"
	}
	fmt.Fprintf(&text, "%s: %s, %s, %s.\n", verdict, count(r.Brokers, "live broker"), count(r.Topics, "topic"), count(r.Partitions, "partition"))
	return text.String()
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
