// Package brokertest runs a cluster of real brokers inside a Go test, on free loopback ports.
//
//	cluster := brokertest.Start(t, brokertest.Options{Brokers: 3})
//	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...))
//	...
//	id := cluster.Controller()
//	cluster.Crash(id)
//	cluster.Restart(id)
package brokertest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/sirupsen/logrus"

	"gregor/broker"
	"gregor/conf"
	"gregor/storage/vfs"
	"gregor/zkclient/zktest"
)

// Options describe a cluster. The zero value is one broker with default settings.
type Options struct {
	Brokers int
	// Listeners names each broker's listeners, which get free ports. It defaults to PLAINTEXT. Unless
	// Settings say otherwise, brokers reach each other on the first. Package securitytest has keys for TLS.
	Listeners []string
	// Settings apply to every broker, and BrokerSettings on top of them to single ones.
	Settings       map[string]string
	BrokerSettings map[int32]map[string]string
	// ZooKeeper is a zookeeper.connect string. If it is empty the cluster gets a server of its own.
	ZooKeeper string
	// FS returns the file system that a broker first starts on. It defaults to the real one.
	FS func(id int32) vfs.FS
	// Wrap, if set, is given each connection that a broker makes to a broker or to ZooKeeper. See also Link.
	Wrap func(from, to int32, conn net.Conn) net.Conn
	// LogHook, if set, sees what every broker logs.
	LogHook logrus.Hook
}

// Cluster is brokers with ids from 0. Its methods are for the test's own
// goroutine, and fail the test rather than return errors.
type Cluster struct {
	t       testing.TB
	options Options
	network *network
	members []*member
	// processes counts the lives that have not ended, crashed ones too.
	processes sync.WaitGroup
}

// member is what a broker keeps from life to life.
type member struct {
	settings map[string]string
	fs       vfs.FS
	// last is the latest life, and running is that until it is stopped or crashed.
	last, running *process
}

// Start returns a cluster whose brokers all serve and know each other, and
// stops it when the test ends. Brokers log to the test's output.
func Start(t testing.TB, options Options) *Cluster {
	t.Helper()
	options.Brokers = max(1, options.Brokers)
	if options.ZooKeeper == "" {
		options.ZooKeeper = zktest.Embedded(t)
	}
	dir := t.TempDir()
	c := &Cluster{t: t, options: options, network: newNetwork(t, options)}
	for id := range int32(options.Brokers) {
		m := &member{settings: map[string]string{
			"broker.id": strconv.Itoa(int(id)), "listeners": freeListeners(t, options.Listeners),
			"log.dirs": filepath.Join(dir, strconv.Itoa(int(id))), "zookeeper.connect": options.ZooKeeper,
		}}
		maps.Copy(m.settings, options.Settings)
		maps.Copy(m.settings, options.BrokerSettings[id])
		if len(options.Listeners) > 0 && m.settings["inter.broker.listener.name"]+m.settings["security.inter.broker.protocol"] == "" {
			m.settings["inter.broker.listener.name"] = options.Listeners[0]
		}
		if options.FS != nil {
			m.fs = options.FS(id)
		}
		c.members = append(c.members, m)
	}
	t.Cleanup(func() {
		c.Heal()
		c.Stop(c.IDs()...)
		c.processes.Wait()
	})
	c.Restart(c.IDs()...)
	c.awaitAcquaintance()
	return c
}

func freeListeners(t testing.TB, names []string) string {
	if len(names) == 0 {
		names = []string{"PLAINTEXT"}
	}
	var listeners []string
	for _, name := range names {
		listeners = append(listeners, name+"://"+zktest.FreeAddr(t))
	}
	return strings.Join(listeners, ",")
}

// IDs returns the id of every broker, running or not.
func (c *Cluster) IDs() []int32 {
	ids := make([]int32, len(c.members))
	for id := range ids {
		ids[id] = int32(id)
	}
	return ids
}

// Addrs returns the host:port of each broker's first listener, by id. A broker keeps its address when it is restarted.
func (c *Cluster) Addrs() []string {
	addrs := make([]string, len(c.members))
	for id, m := range c.members {
		addrs[id] = m.last.Addr()
	}
	return addrs
}

// AddrsOf is Addrs for the listener with this name.
func (c *Cluster) AddrsOf(listener string) (addrs []string) {
	for _, m := range c.members {
		for _, l := range m.last.Settings().AdvertisedListeners {
			if l.Name == listener {
				addrs = append(addrs, l.Address())
			}
		}
	}
	return addrs
}

// ZooKeeper returns the cluster's zookeeper.connect string.
func (c *Cluster) ZooKeeper() string { return c.options.ZooKeeper }

// LogDirs returns where a broker keeps its logs.
func (c *Cluster) LogDirs(id int32) []string { return c.members[id].last.Settings().LogDirs }

// Configure changes settings, other than the listeners, for a broker's next start.
func (c *Cluster) Configure(id int32, settings map[string]string) {
	maps.Copy(c.members[id].settings, settings)
}

// SetFS gives a broker another file system for its next start, such as what vfs.Mem's AfterPowerCut returns.
func (c *Cluster) SetFS(id int32, fsys vfs.FS) { c.members[id].fs = fsys }

// Stop stops those of the brokers that are running, cleanly and one after another.
func (c *Cluster) Stop(ids ...int32) {
	c.t.Helper()
	for _, id := range ids {
		if m := c.members[id]; m.running != nil {
			if err := m.running.Close(); err != nil {
				c.t.Errorf("broker %d: %v", id, err)
			}
			m.running = nil
		}
	}
}

// Crash ends brokers at one moment, as kill -9 would. Their connections are
// reset, their ports refuse, their disks get no further call, and their ZooKeeper
// sessions linger. It does not wait for a call that a test's file system is holding up.
func (c *Cluster) Crash(ids ...int32) {
	var victims []*process
	for _, id := range ids {
		if m := c.members[id]; m.running != nil {
			victims, m.running = append(victims, m.running), nil
		}
	}
	// None may live to tell of another's death.
	for _, p := range victims {
		p.silence()
	}
	for _, p := range victims {
		p.kill()
	}
	for _, p := range victims {
		if p.fs == nil {
			<-p.Done()
		}
	}
}

// AwaitFault waits until a running broker stops by itself, and returns why it did.
func (c *Cluster) AwaitFault(id int32) error {
	c.t.Helper()
	m := c.members[id]
	c.await(fmt.Sprintf("broker %d stops", id), func(context.Context) bool { return m.running.Err() != nil })
	m.running = nil
	return m.last.Err()
}

// Restart starts brokers side by side, after stopping those that are running.
func (c *Cluster) Restart(ids ...int32) {
	c.t.Helper()
	c.Stop(ids...)
	errs := make([]error, len(ids))
	var starting sync.WaitGroup
	for i, id := range ids {
		starting.Go(func() {
			if err := c.start(id); err != nil {
				errs[i] = fmt.Errorf("broker %d: %w", id, err)
			}
		})
	}
	starting.Wait()
	if err := errors.Join(errs...); err != nil {
		c.t.Fatal(err)
	}
}

func (c *Cluster) start(id int32) error {
	m := c.members[id]
	settings, err := conf.New(m.settings)
	if err != nil {
		return err
	}
	if m.last != nil {
		settings.Listeners, settings.AdvertisedListeners = m.last.Settings().Listeners, m.last.Settings().AdvertisedListeners
		if m.last.fs == m.fs {
			<-m.last.Done() // for its locks
		}
	}
	p := &process{id: id, network: c.network, fs: m.fs, logger: logrus.New()}
	p.logger.SetOutput(c.t.Output())
	if c.options.LogHook != nil {
		p.logger.AddHook(c.options.LogHook)
	}
	// Not the test's context, which has ended by the time that cleanups run.
	p.Broker, err = broker.Start(context.WithoutCancel(c.t.Context()), settings,
		broker.Options{Logger: p.logger, FS: p.disk(), Dial: p.dial, Listen: p.listen})
	if err != nil {
		return err
	}
	c.processes.Go(func() { <-p.Done() })
	m.last, m.running = p, p
	return nil
}
