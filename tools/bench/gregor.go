package main

import (
	"context"
	"debug/buildinfo"
	"fmt"
	"os"
	"path/filepath"
)

// syncingGregor names Gregor on its default durability, in rows that compare it on Kafka's.
const syncingGregor = "Gregor, syncing"

// gregor is the product, and as a contender one broker on its defaults and its embedded ZooKeeper.
type gregor struct {
	label   string
	binary  string
	version string
	dir     string
	// settings are given to every broker.
	settings map[string]string

	address, zooKeeperAt string
	broker               *process
}

func newGregor(binary, dir string) (*gregor, error) {
	binary, err := filepath.Abs(binary)
	if err != nil {
		return nil, err
	}
	info, err := buildinfo.ReadFile(binary)
	if err != nil {
		return nil, fmt.Errorf("%w; run make bench, or name Gregor's binary with -gregor", err)
	}
	return &gregor{label: "Gregor", binary: binary, version: info.Main.Version + ", " + info.GoVersion, dir: dir}, nil
}

// with returns a Gregor whose brokers have these settings.
func (g *gregor) with(label string, settings map[string]string) *gregor {
	other := *g
	other.label, other.settings, other.broker = label, settings, nil
	return &other
}

func (g *gregor) name() string          { return g.label }
func (g *gregor) zooKeeperAddr() string { return g.zooKeeperAt }
func (g *gregor) dataDir(int) string    { return filepath.Join(g.dir, "data") }
func (g *gregor) build() string         { return g.version }
func (g *gregor) addr() string          { return g.address }
func (g *gregor) stop() error           { return g.broker.kill() }

func (g *gregor) start(ctx context.Context) error {
	addrs, err := freeAddrs(2)
	if err != nil {
		return err
	}
	g.address, g.zooKeeperAt = addrs[0].String(), addrs[1].String()
	g.broker, err = g.launchBroker(g.dir, map[string]string{
		"listeners":                 "PLAINTEXT://" + g.address,
		"log.dirs":                  g.dataDir(0),
		"zookeeper.connect":         "embedded",
		"zookeeper.embedded.listen": g.zooKeeperAt,
	})
	if err != nil {
		return err
	}
	return g.broker.await(ctx, func(ctx context.Context) error { return checkServing(ctx, g.address, 1) })
}

func (g *gregor) launchBroker(dir string, settings map[string]string) (*process, error) {
	file := filepath.Join(dir, "server.properties")
	if err := writeProperties(file, merge(g.settings, settings)); err != nil {
		return nil, err
	}
	return launch(g.name(), dir, g.binary, "server-start", file)
}

func (g *gregor) usage() (usage, error) { return g.usageOf(g.broker) }

func (*gregor) usageOf(broker *process) (usage, error) {
	cpu, err := processCPU(broker.pid())
	return usage{cpu: cpu}, err
}

// discard starts again on an empty directory: the defaults allow no topic to be
// deleted, and there is no compiled code to lose.
func (g *gregor) discard(ctx context.Context, _ topic) error {
	if err := g.stop(); err != nil {
		return err
	}
	if err := os.RemoveAll(g.dir); err != nil {
		return err
	}
	return g.start(ctx)
}
