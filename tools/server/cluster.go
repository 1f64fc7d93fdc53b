package server

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gregor/tools/cli"
	"gregor/tools/daemon"
)

// clusterDir holds a local cluster's settings, logs and data, under the installation.
const clusterDir = "cluster-data"

const (
	generatedNote = "# Written anew at each start of the local cluster.\n"

	zooKeeperSettings = generatedNote + `dataDir=` + clusterDir + `/zookeeper
clientPortAddress=127.0.0.1
clientPort=%d
`
	brokerSettings = generatedNote + `broker.id=%[1]d
listeners=PLAINTEXT://127.0.0.1:%[2]d
log.dirs=` + clusterDir + `/broker-%[1]d
zookeeper.connect=127.0.0.1:%[3]d
delete.topic.enable=true
`
	clusterBanner = `The cluster is up. Ctrl-C stops it.

  --bootstrap-server %[1]s
  --zookeeper 127.0.0.1:%[2]d

Settings, logs and data are in %[3]s. To take a broker out and bring it back:

  bin/kafka-server-stop.sh %[4]s/server-0.properties
  bin/kafka-server-start.sh -daemon %[4]s/server-0.properties
`
)

// A localCluster runs each server as a daemon, so that the scripts can stop and
// start one of them, and kill -9 means what it says.
type localCluster struct {
	brokerPorts   []int
	zooKeeperPort int

	home string
}

// member is one server of a local cluster.
type member struct {
	kind
	file, settings string
}

// ClusterCommand returns the cluster command.
func ClusterCommand() *cobra.Command {
	var c localCluster
	cmd := &cobra.Command{
		Use:   "cluster",
		Short: "Run ZooKeeper and three brokers on this machine, until Ctrl-C",
		Args:  cli.MaxArgs(0),
		RunE:  func(cmd *cobra.Command, _ []string) error { return c.run(cmd) },
	}
	cmd.Flags().IntSliceVar(&c.brokerPorts, "ports", []int{9092, 9093, 9094}, "the brokers' `ports`, one for each")
	cmd.Flags().IntVar(&c.zooKeeperPort, "zookeeper-port", 2181, "ZooKeeper's `port`")
	return cmd
}

func (c *localCluster) run(cmd *cobra.Command) (err error) {
	ctx := cmd.Context()
	for _, port := range append([]int{c.zooKeeperPort}, c.brokerPorts...) {
		if port < 1 || port > math.MaxUint16 {
			return fmt.Errorf("%d is not a port; give one from 1 to %d", port, math.MaxUint16)
		}
	}
	if c.home, err = cli.Home(); err != nil {
		return err
	}
	if err := os.MkdirAll(c.dir(), 0o755); err != nil {
		return fmt.Errorf("%w; run this as the owner of the installation", err)
	}
	members := c.members()
	for _, m := range members {
		err := c.withRunning(ctx, m, func(servers []*daemon.Process) error {
			return fmt.Errorf("the local cluster's %s is running already, with pid %d; stop the cluster with Ctrl-C, or else with the stop scripts", m.title, servers[0].Pid)
		})
		if err != nil {
			return err
		}
	}

	defer func() { err = errors.Join(err, c.stop(context.WithoutCancel(ctx), members)) }()
	for _, m := range members {
		if err := c.start(ctx, m); err != nil {
			return err
		}
	}
	addrs := make([]string, len(c.brokerPorts))
	for id, port := range c.brokerPorts {
		addrs[id] = fmt.Sprint("127.0.0.1:", port)
	}
	fmt.Fprintf(cmd.OutOrStdout(), clusterBanner, strings.Join(addrs, ","), c.zooKeeperPort, c.dir(), clusterDir)
	<-ctx.Done()
	fmt.Fprintln(cmd.OutOrStdout(), "\nStopping the cluster.")
	return nil
}

func (c *localCluster) dir() string { return filepath.Join(c.home, clusterDir) }

// members returns the servers in the order in which they start.
func (c *localCluster) members() []member {
	members := []member{{zooKeeperKind, filepath.Join(c.dir(), "zookeeper.properties"), fmt.Sprintf(zooKeeperSettings, c.zooKeeperPort)}}
	for id, port := range c.brokerPorts {
		file := filepath.Join(c.dir(), fmt.Sprintf("server-%d.properties", id))
		members = append(members, member{brokerKind, file, fmt.Sprintf(brokerSettings, id, port, c.zooKeeperPort)})
	}
	return members
}

func (c *localCluster) start(ctx context.Context, m member) error {
	err := os.WriteFile(m.file, []byte(m.settings), 0o644)
	if err == nil {
		err = m.startDaemon(ctx, c.home, c.dir(), m.file, nil)
	}
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("a %s did not start: %w (the cluster's ports are set by --ports and --zookeeper-port)", m.title, err)
	}
	return err
}

// stop takes one server at a time, so that each broker hands its partitions to
// the rest while ZooKeeper is there to record it. It goes by settings file, and
// so also finds a broker that was started again by hand.
func (c *localCluster) stop(ctx context.Context, members []member) error {
	var failures []error
	for _, m := range slices.Backward(members) {
		failures = append(failures, c.withRunning(ctx, m, func(servers []*daemon.Process) error {
			return terminate(ctx, m.kind, servers, defaultStopTimeout)
		}))
	}
	return errors.Join(failures...)
}

// withRunning calls do with the processes that serve a member's file, if there are any.
func (c *localCluster) withRunning(ctx context.Context, m member, do func([]*daemon.Process) error) error {
	servers := daemon.Registry{Home: c.home, Kind: m.name}.Running(ctx)
	for _, server := range servers {
		defer server.Close()
	}
	if matching := serving(servers, m.file); len(matching) > 0 {
		return do(matching)
	}
	return nil
}
