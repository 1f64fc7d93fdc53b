package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// A release is one of Apache Kafka, as Maven knows it.
type release struct {
	artifact, version string
	// extra is what it needs and does not declare.
	extra dependency
}

var releases = []release{
	// The logger that its distribution has.
	{"kafka_2.13", "3.9.1", dependency{"org.slf4j", "slf4j-reload4j", "1.7.36"}},
	// Part of Java when it was released.
	{"kafka_2.11", "0.11.0.2", dependency{"javax.xml.bind", "jaxb-api", "2.3.1"}},
}

var brokerJVM = []string{
	// The collector that takes the least CPU, on a heap whose pages are all there before the first run.
	"-XX:+UseParallelGC", "-Xms1g", "-Xmx1g", "-Xmn600m", "-XX:+AlwaysPreTouch", "-XX:+UseTransparentHugePages",
	// As in Kafka's own start script.
	"-XX:MaxInlineLevel=15",
	// A compiler thread that exits takes its CPU time out of sight.
	"-XX:-UseDynamicNumberOfCompilerThreads",
}

// kafka runs one release of Apache Kafka on the Apache ZooKeeper that comes with it.
// ZooKeeper's CPU is not counted against it.
type kafka struct {
	release           release
	jars, java        string
	dir               string
	address           string
	zookeeper, broker *process
}

func newKafka(ctx context.Context, r release, dir string, progress io.Writer) (*kafka, error) {
	version, err := exec.CommandContext(ctx, "java", "--version").Output()
	if err != nil {
		return nil, fmt.Errorf("running Apache Kafka takes Java 11 or later: %w; install it, or pass -peers= for Gregor alone", err)
	}
	jars, err := fetchJars(ctx, r, progress)
	if err != nil {
		return nil, err
	}
	java, _, _ := strings.Cut(string(version), "\n")
	return &kafka{release: r, jars: jars, java: java, dir: dir}, nil
}

func (k *kafka) name() string  { return "Kafka " + k.release.version }
func (k *kafka) build() string { return k.release.artifact + ", " + k.java }
func (k *kafka) addr() string  { return k.address }
func (k *kafka) stop() error   { return errors.Join(k.broker.kill(), k.zookeeper.kill()) }

func (k *kafka) start(ctx context.Context) error {
	addrs, err := freeAddrs(2)
	if err != nil {
		return err
	}
	k.address = addrs[0].String()
	if err := k.writeSettings(addrs[1]); err != nil {
		return err
	}
	k.zookeeper, err = k.launchJVM("ZooKeeper of "+k.name(), "-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1",
		"org.apache.zookeeper.server.ZooKeeperServerMain", "zookeeper.properties")
	if err != nil {
		return err
	}
	err = k.zookeeper.await(ctx, func(ctx context.Context) error {
		conn, err := dial(ctx, addrs[1].String())
		if err != nil {
			return err
		}
		return conn.Close()
	})
	if err != nil {
		return err
	}
	if k.broker, err = k.launchJVM(k.name(), slices.Concat(brokerJVM, []string{"kafka.Kafka", "server.properties"})...); err != nil {
		return err
	}
	return k.broker.await(ctx, func(ctx context.Context) error { return checkServing(ctx, k.address) })
}

func (k *kafka) launchJVM(name string, args ...string) (*process, error) {
	// Without these two a killed JVM leaves files outside its directory.
	common := []string{"-XX:-UsePerfData", "-Djava.io.tmpdir=.",
		"-Dlog4j.configuration=file:log4j.properties", "-cp", filepath.Join(k.jars, "*")}
	return launch(name, k.dir, "java", append(common, args...)...)
}

func (k *kafka) writeSettings(zookeeper netip.AddrPort) error {
	cores := strconv.Itoa(runtime.NumCPU())
	return errors.Join(
		writeProperties(filepath.Join(k.dir, "server.properties"), map[string]string{
			"broker.id":                    "0",
			"listeners":                    "PLAINTEXT://" + k.address,
			"log.dirs":                     "data",
			"zookeeper.connect":            zookeeper.String(),
			"zookeeper.session.timeout.ms": "60000",
			"num.network.threads":          cores,
			"num.io.threads":               cores,
			// The kernel sizes the buffers.
			"socket.send.buffer.bytes":    "-1",
			"socket.receive.buffer.bytes": "-1",
			"log.cleaner.enable":          "false",
			// A run's files go as soon as its topic does.
			"delete.topic.enable":         "true",
			"log.segment.delete.delay.ms": "100",
			"log.initial.task.delay.ms":   "100",
		}),
		writeProperties(filepath.Join(k.dir, "zookeeper.properties"), map[string]string{
			"dataDir":            "zookeeper",
			"clientPortAddress":  zookeeper.Addr().String(),
			"clientPort":         strconv.Itoa(int(zookeeper.Port())),
			"admin.enableServer": "false",
			"forceSync":          "no",
			"preAllocSize":       "1024",
		}),
		// Nothing is logged but the reason for a failure.
		writeProperties(filepath.Join(k.dir, "log4j.properties"), map[string]string{
			"log4j.rootLogger":          "ERROR, out",
			"log4j.appender.out":        "org.apache.log4j.ConsoleAppender",
			"log4j.appender.out.layout": "org.apache.log4j.SimpleLayout",
		}),
	)
}

func (k *kafka) usage() (usage, error) {
	jit, err := threadCPU(k.broker.pid(), "C1 Compiler", "C2 Compiler")
	if err != nil {
		return usage{}, err
	}
	cpu, err := processCPU(k.broker.pid())
	return usage{cpu: cpu, jit: jit}, err
}

func (k *kafka) discard(ctx context.Context, t topic) error {
	if err := t.delete(ctx); err != nil {
		return err
	}
	return k.broker.await(ctx, func(context.Context) error {
		entries, err := os.ReadDir(filepath.Join(k.dir, "data"))
		if slices.ContainsFunc(entries, os.DirEntry.IsDir) {
			return errors.New("a deleted topic's files are still there")
		}
		return err
	})
}
