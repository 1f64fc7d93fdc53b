package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const (
	orderPartitions = 6
	ordersEach      = 100
	planFile        = "plan.json"
	outputFile      = "stdout"
)

// toolJVM is what Kafka's scripts ask for, with the largest heap that any of them does. It leaves out
// their JMX agent, which would listen on every interface and only slow the start.
var toolJVM = []string{"-Xmx512M", "-server", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35",
	"-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15", "-Djava.awt.headless=true"}

// A workshop is where tools are timed. All of them work on the same broker of Gregor's, so that only the tools differ.
type workshop struct {
	dir    string
	source contender
	// target is the cluster that is mirrored to.
	target contender
	// records is how many the bulk rows move. lines has their values, once a row has needed them.
	records int
	lines   []byte
	mirrors int
}

// A tool is a command line, and the product that it is from.
type tool struct {
	maker       string
	commandLine []string
}

func newWorkshop(f field, records int) *workshop {
	g := f.gregor.with(f.gregor.name(), merge(oneCoordinator, pageCacheOnly))
	g.dir = filepath.Join(f.scratch, "mirror")
	source := f.cluster(g, 1)
	source.steadySessions = true
	return &workshop{dir: filepath.Join(f.scratch, "tools"), source: source, target: g, records: records}
}

func (w *workshop) close() error { return errors.Join(w.source.stop(), w.target.stop()) }

// open starts the brokers, and gives the short commands a topic, a group and a plan to report on.
func (w *workshop) open(ctx context.Context) error {
	if err := errors.Join(os.MkdirAll(w.dir, 0o755), w.source.start(ctx), w.target.start(ctx)); err != nil {
		return err
	}
	orders := topic{addr: w.source.addr(), name: "orders", partitions: orderPartitions, replicas: 1, configs: map[string]string{"retention.ms": "86400000"}}
	if err := orders.create(ctx); err != nil {
		return err
	}
	if err := fill(ctx, orders, newLedgers(batchSpec{valueBytes: 100}, orders.partitions), ordersEach); err != nil {
		return err
	}
	billing := position{group: "billing", topic: orders.name, partitions: orders.partitions}
	coordinator, err := awaitGroup(ctx, orders.addr, billing.group)
	if err != nil {
		return err
	}
	const plan = `{"version":1,"partitions":[{"topic":"orders","partition":0,"replicas":[0]}]}`
	return errors.Join(commitAll(ctx, coordinator, billing), os.WriteFile(filepath.Join(w.dir, planFile), []byte(plan), 0o644))
}

// script returns one from the bin/ of the installation that Gregor's binary is in.
func (w *workshop) script(g *gregor, name string, f form) tool {
	return tool{g.name(), append([]string{filepath.Join(filepath.Dir(g.binary), "..", "bin", name)}, w.expand(f.args)...)}
}

func (w *workshop) class(k *kafka, f form) (tool, error) {
	class, more, _ := strings.Cut(f.class, " ")
	java, err := k.commandLine(w.dir, toolJVM, class)
	return tool{k.name(), append(java, w.expand(more+" "+f.args)...)}, err
}

func (w *workshop) expand(args string) []string {
	variables := strings.NewReplacer(
		"$BROKER", w.source.addr(),
		"$ZOOKEEPER", w.source.zooKeeperAddr(),
		"$RECORDS", strconv.Itoa(w.records),
		"$SEGMENT", firstSegment(w.source, topic{name: linesTopic}))
	words := strings.Fields(args)
	for i, word := range words {
		words[i] = variables.Replace(word)
	}
	return words
}

// runToEnd times a tool from its start to its exit, and returns what it printed, which goes to a file meanwhile.
func (w *workshop) runToEnd(ctx context.Context, t tool, input io.Reader) (s sample, output []byte, err error) {
	file, err := os.Create(filepath.Join(w.dir, outputFile))
	if err != nil {
		return s, nil, err
	}
	defer func() { err = errors.Join(err, file.Close(), os.Remove(file.Name())) }()
	cmd := exec.Command(t.commandLine[0], t.commandLine[1:]...)
	cmd.Stdin, cmd.Stdout = input, file
	began := time.Now()
	p, err := start(t.maker, w.dir, cmd)
	if err != nil {
		return s, nil, err
	}
	if err := p.wait(ctx); err != nil {
		return s, nil, errors.Join(err, p.kill())
	}
	s = sample{elapsed: time.Since(began), broker: usage{cpu: cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()}}
	output, err = os.ReadFile(file.Name())
	if !cmd.ProcessState.Success() {
		// Kafka's tools print some of their failures there.
		err = fmt.Errorf("%w\n%s", p.lastWords(), tail(output))
	}
	return s, output, err
}
