package main

import (
	"context"
	"time"
)

// A product is Gregor, or a release of Apache Kafka.
type product interface {
	name() string
	// build says what exactly is running.
	build() string
	// launchBroker starts a broker in dir, and does not wait for it to serve.
	launchBroker(dir string, settings map[string]string) (*process, error)
	usageOf(broker *process) (usage, error)
}

// A contender is a broker, or a cluster, to put under load. All of them stay up side
// by side, so that a JVM keeps its compiled code, and one at a time is under load.
type contender interface {
	name() string
	// start returns once the broker serves.
	start(ctx context.Context) error
	addr() string
	zooKeeperAddr() string
	dataDir(broker int) string
	usage() (usage, error)
	// discard returns once the topic takes no more disk. The address may change.
	discard(ctx context.Context, t topic) error
	// stop ends whatever start began, even if that failed. It reports a process that had ended by itself.
	stop() error
}

// A usage is the CPU time that a broker has had, user and system, on all its threads.
type usage struct {
	cpu time.Duration
	// jit is the part of cpu that went to compiling the broker's code.
	jit time.Duration
}
