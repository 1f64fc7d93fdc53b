package client

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/tools/cli"
	"gregor/zkclient"
)

// Connect is the package's Connect, for a command that has no properties of its own.
func (f *Flags) Connect(options ...kgo.Opt) (*Client, error) {
	properties, err := f.Properties()
	if err != nil {
		return nil, err
	}
	return Connect(f.cmd, properties, options...)
}

// Run connects to the brokers, gives work the time of one operation, and explains its failure.
func (f *Flags) Run(work func(context.Context, *Client) error, options ...kgo.Opt) error {
	c, err := f.Connect(options...)
	if err != nil {
		return err
	}
	defer c.Close()
	ctx, cancel := context.WithTimeout(f.cmd.Context(), c.Timeout)
	defer cancel()
	return Explain(work(ctx, c))
}

// Target is the flags of a command that works through either brokers or ZooKeeper.
type Target struct {
	brokers   *Flags
	zooKeeper string
}

// TargetFlags defines --zookeeper, --bootstrap-server and --command-config.
func TargetFlags(cmd *cobra.Command) *Target {
	t := &Target{brokers: AdminFlags(cmd)}
	cmd.Flags().StringVar(&t.zooKeeper, "zookeeper", "", "work on ZooKeeper directly, at `host:port,.../chroot`")
	return t
}

// IsZooKeeper reports whether --zookeeper was given.
func (t *Target) IsZooKeeper() bool { return t.brokers.cmd.Flags().Changed("zookeeper") }

// Run is Flags.Run for whichever of the two ways the flags name.
func (t *Target) Run(byBrokers func(context.Context, *Client) error, byZooKeeper func(context.Context, *zkclient.Session) error) error {
	cmd := t.brokers.cmd
	if !t.IsZooKeeper() {
		if len(cli.Given(cmd, "bootstrap-server", "command-config")) == 0 {
			return errors.New("no cluster is named; give --bootstrap-server or --zookeeper, with host:port")
		}
		return t.brokers.Run(byBrokers)
	}
	if err := cli.Exclude(cmd, "zookeeper", "bootstrap-server", "command-config"); err != nil {
		return err
	}
	session, err := ConnectZooKeeper(cmd.Context(), t.zooKeeper)
	if err != nil {
		return err
	}
	defer session.Close()
	ctx, cancel := context.WithTimeout(cmd.Context(), DefaultTimeout)
	defer cancel()
	return Explain(byZooKeeper(ctx, session))
}
