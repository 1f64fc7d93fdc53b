// Command bench measures Gregor beside Apache Kafka, as real processes on this
// machine, and prints the work that each does per second of its own CPU.
//
// A contender (contender.go) is a broker to measure, a load (load.go) is what is
// asked of it, and a row (rows.go) gives a load a name and a goal. method.go runs
// each row on each contender, and report.go prints the outcome.
//
// Run it from the root of the checkout, on Linux, with java and mvn installed:
//
//	make bench
//	go run ./tools/bench -rows produce-16k -peers 3.9.1 -connections 50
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
)

const (
	maxConnections = 10_000
	// maxInFlight keeps a window's small frames within a socket's buffers, so that both ends never block in a write.
	maxInFlight = 1000
)

type options struct {
	rows    []row
	peers   []release
	gregor  string
	scratch string
	rounds  int
	warmUp  time.Duration
	shape   shape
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
	contenders, err := enter(ctx, o, scratch, progress)
	if err != nil {
		return err
	}
	for _, c := range contenders {
		defer func() { err = errors.Join(err, c.stop()) }()
		fmt.Fprintf(progress, "starting %s\n", c.name())
		if err := c.start(ctx); err != nil {
			return fmt.Errorf("starting %s: %w", c.name(), err)
		}
	}

	m := method{shape: o.shape, rounds: o.rounds, warmUp: o.warmUp, scratch: scratch, progress: progress}
	results, err := m.measureAll(ctx, o.rows, contenders)
	if len(results) > 0 {
		printSetup(out, host, contenders, o)
		printResults(out, results)
	}
	return err
}

// enter returns the chosen contenders, ready to start.
func enter(ctx context.Context, o options, scratch string, progress io.Writer) ([]contender, error) {
	g, err := newGregor(o.gregor, filepath.Join(scratch, "gregor"))
	if err != nil {
		return nil, err
	}
	contenders := []contender{g}
	for _, r := range o.peers {
		k, err := newKafka(ctx, r, filepath.Join(scratch, "kafka-"+r.version), progress)
		if err != nil {
			return nil, err
		}
		contenders = append(contenders, k)
	}
	return contenders, nil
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
	rowName := func(r row) string { return r.name }
	releaseName := func(r release) string { return r.version }
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	rowList := flags.String("rows", join(rows, rowName), "the rows to run")
	peerList := flags.String("peers", join(releases, releaseName), "the releases of Apache Kafka to run; empty for Gregor alone")
	flags.StringVar(&o.gregor, "gregor", "build/gregor", "Gregor's binary")
	flags.StringVar(&o.scratch, "scratch", "build", "where the brokers' data goes, in a directory that is removed at the end")
	flags.IntVar(&o.rounds, "rounds", 5, "measured runs of each row on each contender")
	flags.DurationVar(&o.warmUp, "warm-up", time.Minute, "how long a JVM's compiler gets to settle on each row, at most")
	flags.DurationVar(&o.shape.duration, "duration", 2*time.Second, "the length of a run; producers stop sooner if the kernel would begin writeback")
	flags.IntVar(&o.shape.connections, "connections", 6, "connections, each with its own partition")
	flags.IntVar(&o.shape.inFlight, "in-flight", 5, "requests in flight on each connection")
	if err := flags.Parse(args); err != nil {
		return o, err
	}

	if o.rows, err = pick("-rows", *rowList, rows, rowName); err != nil {
		return o, err
	}
	if o.peers, err = pick("-peers", *peerList, releases, releaseName); err != nil {
		return o, err
	}
	switch {
	case flags.NArg() > 0:
		err = fmt.Errorf("unexpected argument %q: choose rows with -rows", flags.Arg(0))
	case len(o.rows) == 0:
		err = errors.New("-rows names no row")
	case o.rounds < 1:
		err = errors.New("-rounds must be at least 1")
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
	for _, w := range wanted {
		if !slices.ContainsFunc(choices, func(c T) bool { return name(c) == w }) {
			return nil, fmt.Errorf("%s has no %q: choose from %s", flagName, w, join(choices, name))
		}
	}
	return slices.DeleteFunc(slices.Clone(choices), func(c T) bool { return !slices.Contains(wanted, name(c)) }), nil
}

func join[T any](items []T, name func(T) string) string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = name(item)
	}
	return strings.Join(names, ",")
}
