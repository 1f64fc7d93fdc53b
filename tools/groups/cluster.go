package groups

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"

	"gregor/protocol"
	"gregor/tools/cli"
	"gregor/tools/client"
	"gregor/tools/zkgroup"
	"gregor/zkclient"
)

// A store holds groups and their offsets.
type store interface {
	// list returns the consumer groups, sorted.
	list(ctx context.Context) ([]listedGroup, error)
	// describe returns a group for each name. One that does not exist is dead.
	describe(ctx context.Context, names []string) ([]group, error)
	committed(ctx context.Context, group string) (offsetMap, error)
	commit(ctx context.Context, group string, offsets offsetMap) error
	delete(ctx context.Context, group string) error
}

type offsetMap = map[protocol.TopicPartition]int64

// Kafka's names for the states of a group.
const (
	stable = "Stable"
	empty  = "Empty"
	dead   = "Dead"
)

type group struct {
	name, state, strategy string
	coordinator           kadm.BrokerDetail
	members               []member
	err                   error // why it could not be described
}

type member struct {
	id, instanceID, host, clientID string
	partitions                     []protocol.TopicPartition
	// streams names, in ZooKeeper, the thread that owns each partition.
	streams map[protocol.TopicPartition]string
}

func (g group) mustExist() error {
	if g.state == dead {
		return missing(g.name)
	}
	return nil
}

func missing(group string) error {
	return fmt.Errorf("group %q does not exist; see --list, with --zookeeper for groups kept there and --bootstrap-server for others", group)
}

func active(group string) error {
	return fmt.Errorf("group %q is active; stop its consumers first (one that was killed counts until its session times out)", group)
}

// cluster connects to brokers only when they are needed, so that groups in
// ZooKeeper can be listed and deleted while none runs.
type cluster struct {
	store   store
	session *zkclient.Session // nil without --zookeeper

	cmd        *cobra.Command
	properties *cli.Properties
	client     *client.Client
}

func runOn(cmd *cobra.Command, flags *client.Flags, zooKeeper string, viaZooKeeper bool, work work) error {
	properties, err := flags.Properties()
	if err != nil {
		return err
	}
	c := &cluster{cmd: cmd, properties: properties}
	defer c.close()
	if viaZooKeeper {
		if c.session, err = client.ConnectZooKeeper(cmd.Context(), zooKeeper); err != nil {
			return err
		}
		c.store = zooKeeperStore{c}
	} else {
		if _, err := c.brokers(cmd.Context()); err != nil {
			return err
		}
		c.store = brokerStore{c.client}
	}
	timeout := properties.Millis("default.api.timeout.ms", client.DefaultTimeout, time.Millisecond, client.Forever)
	ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
	defer cancel()
	return client.Explain(work(ctx, c))
}

func (c *cluster) brokers(ctx context.Context) (_ *client.Client, err error) {
	if c.client != nil {
		return c.client, nil
	}
	if c.session != nil {
		if err := zkgroup.FindBrokers(ctx, c.session, c.properties); err != nil {
			return nil, err
		}
	}
	c.client, err = client.Connect(c.cmd, c.properties)
	return c.client, err
}

func (c *cluster) close() {
	if c.client != nil {
		c.client.Close()
	}
	if c.session != nil {
		c.session.Close()
	}
}
