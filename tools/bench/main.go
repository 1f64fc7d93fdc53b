// Command bench measures Gregor beside Apache Kafka, as real processes on this
// machine, and prints the work that each does per second of its own CPU.
//
// A contender (contender.go) is a broker to measure, a trial (load.go) is what is
// asked of it, and a row (rows.go) gives a trial a name, a goal and a setup (setup.go).
// method.go runs each row on each contender, and report.go prints the outcome. A drill
// (drill.go) is a row that times what happens to a cluster of three brokers, and a
// command (commands.go) is one that times a script beside Kafka's own tool.
//
// Run it from the root of the checkout, on Linux, with java and mvn installed:
//
//	make bench
//	go run ./tools/bench -rows produce-16k -peers 3.9.1 -connections 50
//	go run ./tools/bench -rows failover-broker,failover-controller,many-partitions -peers=
//	go run ./tools/bench -rows group,transactions,compaction,command,bulk
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"gregor/tools/apache"
)

const (
	maxConnections = 10_000
	maxPartitions  = 100_000
	// maxRecords keeps the log to compact, and the one to dump, within one segment.
	maxRecords = 2_000_000
	// maxInFlight keeps a window's small frames within a socket's buffers, so that both ends never block in a write.
	maxInFlight = 1000
)

type options struct {
	rows        []row
	drills      []drill
	commands    []command
	peers       []apache.Release
	gregor      string
	scratch     string
	rounds      int
	drillRounds int
	warmUp      time.Duration
	shape       shape
}

func main() {
	// A reader that goes away must not end the program before it has cleaned up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	if err != nil && ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out, progress io.Writer) (err error) {
	o, err := parseOptions(args)
	if err != nil {
		return err
	}
	host, err := inspectMachine()
	if err != nil {
		return err
	}
	o.shape.maxBytes = host.dirtyBytes()

	scratch, err := makeScratch(o.scratch)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	f, err := newField(ctx, o, scratch, progress)
	if err != nil {
		return err
	}

	// What was finished is printed even after an error.
	var results []result
	var drilled []drillResult
	var timed []commandResult
	defer func() {
		if len(results)+len(drilled)+len(timed) > 0 {
			printSetup(out, host, f.products(), o)
			printResults(out, results)
			printDrills(out, f.products(), drilled)
			printCommands(out, timed)
		}
	}()
	m := method{shape: o.shape, rounds: o.rounds, drillRounds: o.drillRounds, warmUp: o.warmUp, scratch: scratch, progress: progress}
	for _, s := range setups {
		if rows := slices.DeleteFunc(slices.Clone(o.rows), func(r row) bool { return r.setup != s }); len(rows) > 0 {
			measured, err := m.measureAll(ctx, rows, f.contenders(s))
			if results = append(results, measured...); err != nil {
				return err
			}
		}
	}
	for _, d := range o.drills {
		result, err := m.runDrill(ctx, d, f)
		if err != nil {
			return err
		}
		drilled = append(drilled, result)
	}
	if len(o.commands) > 0 {
		timed, err = m.timeCommands(ctx, o.commands, f)
	}
	return err
}

func makeScratch(parent string) (string, error) {
	parent, err := filepath.Abs(parent)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return "", err
	}
	return os.MkdirTemp(parent, "bench-")
}

func parseOptions(args []string) (o options, err error) {
	var names []string
	for _, r := range rows {
		names = append(names, r.name)
	}
	for _, d := range drills {
		names = append(names, d.name)
	}
	for _, c := range commands {
		names = append(names, c.name)
	}
	releaseName := func(r apache.Release) string { return r.Version }
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	rowList := flags.String("rows", strings.Join(names, ","), "the rows to run; the part of a name before a dash stands for all that share it")
	peerList := flags.String("peers", join(apache.Releases, releaseName), "the releases of Apache Kafka to run; empty for Gregor alone")
	flags.StringVar(&o.gregor, "gregor", "build/gregor", "Gregor's binary")
	flags.StringVar(&o.scratch, "scratch", "build", "where the brokers' data goes, in a directory that is removed at the end")
	flags.IntVar(&o.rounds, "rounds", 5, "measured runs of each row on each contender")
	flags.IntVar(&o.drillRounds, "drill-rounds", 1, "runs of each failover row, and of many-partitions, on each contender")
	flags.IntVar(&o.shape.manyPartitions, "partitions", 3000, "partitions of the topic in many-partitions; the goals are for the default")
	flags.IntVar(&o.shape.records, "records", 1_000_000, "offsets in group-load, keys and kB in compaction, and records in the bulk rows; the goals are for the default")
	flags.DurationVar(&o.warmUp, "warm-up", time.Minute, "how long a JVM's compiler gets to settle on each row, at most")
	flags.DurationVar(&o.shape.duration, "duration", 2*time.Second, "the length of a run; producers stop sooner if the kernel would begin writeback")
	flags.IntVar(&o.shape.connections, "connections", 6, "connections, each with its own partition")
	flags.IntVar(&o.shape.inFlight, "in-flight", 5, "requests in flight on each connection")
	if err := flags.Parse(args); err != nil {
		return o, err
	}

	if names, err = pick("-rows", *rowList, names, func(name string) string { return name }); err != nil {
		return o, err
	}
	o.rows = slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return !slices.Contains(names, r.name) })
	o.drills = slices.DeleteFunc(slices.Clone(drills), func(d drill) bool { return !slices.Contains(names, d.name) })
	o.commands = slices.DeleteFunc(slices.Clone(commands), func(c command) bool { return !slices.Contains(names, c.name) })
	if o.peers, err = pick("-peers", *peerList, apache.Releases, releaseName); err != nil {
		return o, err
	}
	switch {
	case flags.NArg() > 0:
		err = fmt.Errorf("unexpected argument %q: choose rows with -rows", flags.Arg(0))
	case len(names) == 0:
		err = errors.New("-rows names no row")
	case o.rounds < 1 || o.drillRounds < 1:
		err = errors.New("-rounds and -drill-rounds must be at least 1")
	case o.shape.manyPartitions < clusterSize || o.shape.manyPartitions > maxPartitions:
		err = fmt.Errorf("-partitions must be from %d to %d", clusterSize, maxPartitions)
	case o.shape.records < offsetsPerGroup || o.shape.records > maxRecords:
		err = fmt.Errorf("-records must be from %d to %d", offsetsPerGroup, maxRecords)
	case o.shape.duration <= 0:
		err = errors.New("-duration must be positive")
	case o.shape.connections < 1 || o.shape.connections > maxConnections:
		err = fmt.Errorf("-connections must be from 1 to %d", maxConnections)
	case o.shape.inFlight < 1 || o.shape.inFlight > maxInFlight:
		err = fmt.Errorf("-in-flight must be from 1 to %d", maxInFlight)
	}
	return o, err
}

// pick returns the choices that a flag's list names, each once and in their own order.
func pick[T any](flagName, list string, choices []T, name func(T) string) ([]T, error) {
	wanted := strings.Fields(strings.ReplaceAll(list, ",", " "))
	names := func(w string, c T) bool { return strings.HasPrefix(name(c)+"-", w+"-") }
	for _, w := range wanted {
		if !slices.ContainsFunc(choices, func(c T) bool { return names(w, c) }) {
			return nil, fmt.Errorf("%s has no %q: choose from %s", flagName, w, join(choices, name))
		}
	}
	return slices.DeleteFunc(slices.Clone(choices), func(c T) bool {
		return !slices.ContainsFunc(wanted, func(w string) bool { return names(w, c) })
	}), nil
}

func join[T any](items []T, name func(T) string) string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = name(item)
	}
	return strings.Join(names, ",")
}
