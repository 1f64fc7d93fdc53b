// Package brokertest runs a cluster of real brokers inside a Go test, on free loopback ports.
//
//	cluster := brokertest.Start(t, brokertest.Options{})
//	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...))
package brokertest

import (
	"context"
	"maps"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/sirupsen/logrus"

	"gregor/broker"
	"gregor/conf"
	"gregor/zkclient/zktest"
)

// Options describe a cluster. The zero value is one broker with default settings.
type Options struct {
	Brokers int
	// Settings apply to every broker.
	Settings map[string]string
	// ZooKeeper is a zookeeper.connect string. If it is empty the cluster gets a server of its own.
	ZooKeeper string
}

// Cluster is brokers with ids from 0. Its methods fail the test rather than return errors.
type Cluster struct {
	t         testing.TB
	zooKeeper string
	members   []*member
}

type member struct {
	settings *conf.Broker
	running  *broker.Broker
	addr     string
}

// Start returns a cluster that is serving, and stops it when the test ends. Brokers log to the test's output.
func Start(t testing.TB, options Options) *Cluster {
	t.Helper()
	c := &Cluster{t: t, zooKeeper: options.ZooKeeper}
	if c.zooKeeper == "" {
		c.zooKeeper = zktest.Embedded(t)
	}
	dir := t.TempDir()
	t.Cleanup(func() {
		for id := range c.members {
			c.Stop(int32(id))
		}
	})
	for id := range max(1, options.Brokers) {
		settings := map[string]string{
			"broker.id": strconv.Itoa(id), "listeners": "PLAINTEXT://127.0.0.1:0",
			"log.dirs": filepath.Join(dir, strconv.Itoa(id)), "zookeeper.connect": c.zooKeeper,
		}
		maps.Copy(settings, options.Settings)
		checked, err := conf.New(settings)
		if err != nil {
			t.Fatal(err)
		}
		c.members = append(c.members, &member{settings: checked})
		c.Restart(int32(id))
	}
	return c
}

// Addrs returns each broker's host:port, by id. A broker keeps its address when it is restarted.
func (c *Cluster) Addrs() []string {
	addrs := make([]string, len(c.members))
	for id, m := range c.members {
		addrs[id] = m.addr
	}
	return addrs
}

// ZooKeeper returns the cluster's zookeeper.connect string.
func (c *Cluster) ZooKeeper() string { return c.zooKeeper }

// LogDirs returns where a broker keeps its logs.
func (c *Cluster) LogDirs(id int32) []string { return c.members[id].settings.LogDirs }

// Stop stops a broker cleanly, if it is running.
func (c *Cluster) Stop(id int32) {
	c.t.Helper()
	if m := c.members[id]; m.running != nil {
		if err := m.running.Close(); err != nil {
			c.t.Errorf("broker %d: %v", id, err)
		}
		m.running = nil
	}
}

// Restart starts a broker, after stopping it if it is running.
func (c *Cluster) Restart(id int32) {
	c.t.Helper()
	c.Stop(id)
	m := c.members[id]
	logger := logrus.New()
	logger.SetOutput(c.t.Output())
	var err error
	// Not the test's context, which has ended by the time that cleanups run.
	if m.running, err = broker.Start(context.WithoutCancel(c.t.Context()), m.settings, broker.Options{Logger: logger}); err != nil {
		c.t.Fatalf("broker %d: %v", id, err)
	}
	m.addr, m.settings = m.running.Addr(), m.running.Settings()
}
