package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// A cluster is a contender made of one product's brokers, on an Apache ZooKeeper
// of their own. ZooKeeper's CPU is not counted against them.
type cluster struct {
	product
	size int
	dir  string
	// zooKeeperOf is the release of Kafka whose ZooKeeper is run.
	zooKeeperOf *kafka
	// steadySessions keeps sessions from expiring under a load that takes the whole machine.
	steadySessions bool

	zooKeeper   *process
	zooKeeperAt string
	addrs       []string
	brokers     []*process
}

func (c *cluster) addr() string          { return c.addrs[0] }
func (c *cluster) zooKeeperAddr() string { return c.zooKeeperAt }

func (c *cluster) start(ctx context.Context) error {
	addrs, err := freeAddrs(1 + c.size)
	if err != nil {
		return err
	}
	c.zooKeeperAt = addrs[0].String()
	if c.zooKeeper, err = c.zooKeeperOf.launchZooKeeper(filepath.Join(c.dir, "zookeeper"), addrs[0]); err != nil {
		return err
	}
	err = c.zooKeeper.await(ctx, func(ctx context.Context) error {
		conn, err := dial(ctx, c.zooKeeperAt)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	if err != nil {
		return err
	}
	c.brokers = make([]*process, c.size)
	for id := range c.size {
		c.addrs = append(c.addrs, addrs[1+id].String())
		if err := c.launch(id); err != nil {
			return err
		}
	}
	return c.awaitServing(ctx)
}

func (c *cluster) dataDir(id int) string { return filepath.Join(c.dir, strconv.Itoa(id), "data") }

func (c *cluster) launch(id int) (err error) {
	settings := map[string]string{
		"broker.id":         strconv.Itoa(id),
		"listeners":         "PLAINTEXT://" + c.addrs[id],
		"log.dirs":          c.dataDir(id),
		"zookeeper.connect": c.zooKeeperAt,
		// Several JVMs start at once.
		"zookeeper.connection.timeout.ms": "60000",
		// A run's files go as soon as its topic does.
		"delete.topic.enable":         "true",
		"log.segment.delete.delay.ms": "100",
	}
	if c.steadySessions {
		settings["zookeeper.session.timeout.ms"] = "60000"
	}
	c.brokers[id], err = c.launchBroker(filepath.Dir(c.dataDir(id)), settings)
	return err
}

func (c *cluster) awaitServing(ctx context.Context) error {
	for id, broker := range c.brokers {
		if err := broker.await(ctx, func(ctx context.Context) error { return checkServing(ctx, c.addrs[id], c.size) }); err != nil {
			return fmt.Errorf("broker %d: %w", id, err)
		}
	}
	return nil
}

func (c *cluster) usage() (total usage, err error) {
	for _, broker := range c.brokers {
		u, err := c.usageOf(broker)
		if err != nil {
			return total, err
		}
		total.cpu, total.jit = total.cpu+u.cpu, total.jit+u.jit
	}
	return total, nil
}

func (c *cluster) discard(ctx context.Context, t topic) error {
	if err := t.delete(ctx); err != nil {
		return err
	}
	for id, broker := range c.brokers {
		err := broker.await(ctx, func(context.Context) error {
			entries, err := os.ReadDir(c.dataDir(id))
			if slices.ContainsFunc(entries, func(e os.DirEntry) bool { return strings.HasPrefix(e.Name(), t.name+"-") }) {
				return errors.New("a deleted topic's files are still there")
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *cluster) stop() (err error) {
	for _, broker := range c.brokers {
		err = errors.Join(err, broker.kill())
	}
	return errors.Join(err, c.zooKeeper.kill(), os.RemoveAll(c.dir))
}
