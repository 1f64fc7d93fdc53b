package main

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"gregor/tools/apache"
)

var zooKeeperJVM = []string{"-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"}

var brokerJVM = []string{
	// The collector that takes the least CPU, on a heap whose pages are all there before the first run.
	"-XX:+UseParallelGC", "-XX:+AlwaysPreTouch", "-XX:+UseTransparentHugePages",
	// As in Kafka's own start script.
	"-XX:MaxInlineLevel=15",
	// A compiler thread that exits takes its CPU time out of sight.
	"-XX:-UseDynamicNumberOfCompilerThreads",
}

var (
	usualHeap = []string{"-Xms1g", "-Xmx1g", "-Xmn600m"}
	// largeHeap has room for a million offsets, or the cleaner's map, without full collections.
	largeHeap = []string{"-Xms2g", "-Xmx2g", "-Xmn1g"}
)

// kafka is one release of Apache Kafka, and the Apache ZooKeeper that comes with it.
type kafka struct {
	release    apache.Release
	jars, java string
	heap       []string
	// settings are given to every broker.
	settings map[string]string
}

func newKafka(ctx context.Context, r apache.Release, progress io.Writer) (*kafka, error) {
	version, err := exec.CommandContext(ctx, "java", "--version").Output()
	if err != nil {
		return nil, fmt.Errorf("running Apache Kafka takes Java 11 or later: %w", err)
	}
	jars, err := r.Jars(ctx, "build/kafka", progress)
	if err != nil {
		return nil, err
	}
	java, _, _ := strings.Cut(string(version), "\n")
	return &kafka{release: r, jars: jars, java: java, heap: usualHeap}, nil
}

// with returns the same release, whose brokers have these settings and a larger heap.
func (k *kafka) with(settings map[string]string) *kafka {
	other := *k
	other.settings, other.heap = settings, largeHeap
	return &other
}

func (k *kafka) name() string  { return "Kafka " + k.release.Version }
func (k *kafka) build() string { return k.release.Artifact + ", " + k.java }

func (k *kafka) launchZooKeeper(dir string, addr netip.AddrPort) (*process, error) {
	return k.launchJVM("ZooKeeper of "+k.name(), dir, zooKeeperJVM, "org.apache.zookeeper.server.ZooKeeperServerMain", map[string]string{
		"dataDir":            "data",
		"clientPortAddress":  addr.Addr().String(),
		"clientPort":         strconv.Itoa(int(addr.Port())),
		"admin.enableServer": "false",
	})
}

func (k *kafka) launchBroker(dir string, settings map[string]string) (*process, error) {
	cores := strconv.Itoa(runtime.NumCPU())
	tuned := map[string]string{
		"num.network.threads": cores,
		"num.io.threads":      cores,
		// The kernel sizes the buffers.
		"socket.send.buffer.bytes":    "-1",
		"socket.receive.buffer.bytes": "-1",
		"log.cleaner.enable":          "false",
		"log.initial.task.delay.ms":   "100",
	}
	return k.launchJVM(k.name(), dir, slices.Concat(brokerJVM, k.heap), "kafka.Kafka", merge(tuned, k.settings, settings))
}

func (k *kafka) launchJVM(name, dir string, flags []string, class string, settings map[string]string) (*process, error) {
	if err := writeProperties(filepath.Join(dir, "server.properties"), settings); err != nil {
		return nil, err
	}
	java, err := k.commandLine(dir, flags, class)
	if err != nil {
		return nil, err
	}
	return launch(name, dir, append(java, "server.properties")...)
}

// commandLine returns what runs a class in dir, and leaves the logger's settings there.
func (k *kafka) commandLine(dir string, flags []string, class string) ([]string, error) {
	// Nothing is logged but the reason for a failure.
	err := writeProperties(filepath.Join(dir, "log4j.properties"), map[string]string{
		"log4j.rootLogger":          "ERROR, out",
		"log4j.appender.out":        "org.apache.log4j.ConsoleAppender",
		"log4j.appender.out.target": "System.err",
		"log4j.appender.out.layout": "org.apache.log4j.SimpleLayout",
	})
	// Without the first two flags a killed JVM leaves files outside its directory.
	common := []string{"java", "-XX:-UsePerfData", "-Djava.io.tmpdir=.",
		"-Dlog4j.configuration=file:log4j.properties", "-cp", filepath.Join(k.jars, "*")}
	return slices.Concat(common, flags, []string{class}), err
}

func (*kafka) usageOf(broker *process) (usage, error) {
	jit, err := threadCPU(broker.pid(), "C1 Compiler", "C2 Compiler")
	if err != nil {
		return usage{}, err
	}
	cpu, err := processCPU(broker.pid())
	return usage{cpu: cpu, jit: jit}, err
}
