package brokertest

import (
	"context"
	"time"

	"gregor/conf"
	"gregor/zkclient"
)

const (
	// patience bounds every wait. Nothing should come near it.
	patience     = time.Minute
	pollInterval = 2 * time.Millisecond
)

func (c *Cluster) await(what string, holds func(context.Context) bool) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for !holds(ctx) {
		if time.Sleep(pollInterval); ctx.Err() != nil {
			c.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Session returns a new session with the cluster's ZooKeeper, which has the first broker's
// credentials and which no Link affects. It is closed when the test ends.
func (c *Cluster) Session() *zkclient.Session {
	c.t.Helper()
	settings := c.members[0].last.Settings().ZooKeeper
	servers, chroot, err := conf.ParseZooKeeperConnect(settings.Connect)
	if err != nil {
		c.t.Fatal(err)
	}
	session, err := zkclient.Connect(context.Background(), zkclient.Config{
		Servers: servers, Chroot: chroot, SessionTimeout: patience, Credentials: settings.Credentials, Secret: settings.Secret,
	})
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(session.Close)
	return session
}

// Controller waits until a running broker holds the controller's seat in ZooKeeper, and returns its id.
func (c *Cluster) Controller() (id int32) {
	c.t.Helper()
	session := c.Session()
	defer session.Close()
	c.await("a running broker is controller", func(ctx context.Context) bool {
		controller, err := session.Controller(ctx)
		id = controller.ID
		return err == nil && int(id) < len(c.members) && c.members[id].running != nil
	})
	return id
}

// awaitAcquaintance waits until every broker tells clients of all the others.
func (c *Cluster) awaitAcquaintance() {
	c.t.Helper()
	if len(c.members) == 1 {
		return
	}
	for _, m := range c.members {
		c.await("the brokers know each other", func(context.Context) bool { return len(m.running.LiveBrokers()) >= len(c.members) })
	}
}
