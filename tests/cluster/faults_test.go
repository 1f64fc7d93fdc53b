package cluster_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"gregor/zkclient"
	"gregor/zkclient/zktest"
)

const (
	// endlessSession outlasts the tests' patience, so only an eviction can end a killed broker's registration.
	endlessSession = time.Minute
	shortSession   = 2 * time.Second
)

// cluster is three processes on loopback, under traffic.
type cluster struct {
	*traffic
	zooKeeper *zkclient.Session
	homes     []installation
	running   [brokers]*exec.Cmd
}

func startCluster(t *testing.T, sessionTimeout time.Duration, minISR string) *cluster {
	zooKeeper := zktest.Apache(t)
	c := &cluster{traffic: &traffic{t: t}}
	var err error
	c.zooKeeper, err = zkclient.Connect(t.Context(), zkclient.Config{Servers: []string{zooKeeper}, SessionTimeout: endlessSession})
	must(t, err)
	t.Cleanup(c.zooKeeper.Close)
	var addrs []string
	for id := range brokers {
		addrs = append(addrs, zktest.FreeAddr(t))
		c.homes = append(c.homes, install(t, id, "listeners=PLAINTEXT://"+addrs[id], "zookeeper.connect="+zooKeeper,
			fmt.Sprint("zookeeper.session.timeout.ms=", sessionTimeout.Milliseconds()),
			fmt.Sprint("zookeeper.connection.timeout.ms=", patience.Milliseconds())))
		c.start(int32(id))
	}
	c.traffic = startTraffic(t, addrs, minISR)
	return c
}

// start returns once the broker has registered anew.
func (c *cluster) start(id int32) {
	c.t.Helper()
	before, _ := c.zooKeeper.Broker(c.t.Context(), id)
	home := c.homes[id]
	log, err := os.OpenFile(home.path(logFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	must(c.t, err)
	defer log.Close()
	cmd := exec.Command(home.path("bin/kafka-server-start.sh"), home.path(settingsFile))
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{}, log, log
	must(c.t, cmd.Start())
	c.running[id] = cmd
	c.t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have ended
		_ = cmd.Wait()
	})
	eventually(c.t, func() error {
		if now, err := c.zooKeeper.Broker(c.t.Context(), id); err != nil || now.Epoch == before.Epoch {
			return fmt.Errorf("broker %d has not registered", id)
		}
		return nil
	})
}

func (c *cluster) signal(signal syscall.Signal, ids ...int32) {
	c.t.Helper()
	for _, id := range ids {
		must(c.t, c.running[id].Process.Signal(signal))
	}
}

func (c *cluster) kill(ids ...int32) {
	c.t.Helper()
	c.signal(syscall.SIGKILL, ids...)
	for _, id := range ids {
		_ = c.running[id].Wait() // which says that it was killed
	}
}

func (c *cluster) controller() (id int32) {
	c.t.Helper()
	eventually(c.t, func() error {
		controller, err := c.zooKeeper.Controller(c.t.Context())
		id = controller.ID
		return err
	})
	return id
}

// plainLeader returns a broker that leads a partition and is not the controller.
func (c *cluster) plainLeader() (id int32) {
	c.t.Helper()
	eventually(c.t, func() error {
		controller := c.controller()
		details, err := c.describe(c.seeds[controller])
		i := slices.IndexFunc(details, func(d kadm.PartitionDetail) bool { return d.Leader >= 0 && d.Leader != controller })
		if i < 0 {
			return fmt.Errorf("only the controller leads: %+v, %w", details, err)
		}
		id = details[i].Leader
		return nil
	})
	return id
}

var victims = map[string]func(*cluster) int32{"leader": (*cluster).plainLeader, "controller": (*cluster).controller}

func TestKilledBrokerLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	for name, choose := range victims {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, endlessSession, "2")
			id := choose(c)
			c.kill(id)
			c.awaitProgress()
			c.start(id)
			c.awaitInSync()

			// This time it is back at once, as under a supervisor.
			id = choose(c)
			c.kill(id)
			c.start(id)
			c.audit(c.homes)
		})
	}
}

func TestBrokerPausedPastItsSessionLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	for name, choose := range victims {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, shortSession, "2")
			id := choose(c)
			c.signal(syscall.SIGSTOP, id)
			eventually(t, func() error {
				if _, err := c.zooKeeper.Broker(t.Context(), id); err == nil {
					return fmt.Errorf("broker %d is still registered", id)
				}
				return nil
			})
			c.awaitProgress()
			c.signal(syscall.SIGCONT, id)
			c.audit(c.homes)
		})
	}
}

func TestRollingRestartLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	c := startCluster(t, endlessSession, "2")
	ctx, cancel := context.WithTimeout(t.Context(), brokers*patience)
	defer cancel()
	for id := range int32(brokers) {
		if out, err := exec.CommandContext(ctx, c.homes[id].path("bin/kafka-server-stop.sh")).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		must(t, c.running[id].Wait())
		c.awaitProgress()
		c.start(id)
		c.awaitInSync()
	}
	c.audit(c.homes)
}

func TestSurvivorOfAnyTwoDeathsHasEverythingAndServes(t *testing.T) {
	t.Parallel()
	c := startCluster(t, endlessSession, "1")
	// The first survivor is the controller, and the others are not.
	first := c.controller()
	for turn := range int32(brokers) {
		a, b := (first+turn+1)%brokers, (first+turn+2)%brokers
		c.kill(a, b)
		c.awaitProgress()
		c.readBack()
		c.start(a)
		c.start(b)
		c.awaitInSync()
	}
	c.audit(c.homes)
}
