// Package zksecurity is zookeeper-security-migration.sh: it closes a cluster's znodes to strangers, or opens them again.
package zksecurity

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"gregor/conf"
	"gregor/tools/cli"
	"gregor/tools/client"
	"gregor/zkclient"
)

type options struct {
	acl, connect string
	checkPath    bool
}

// Command returns the zookeeper-security-migration command.
func Command() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "zookeeper-security-migration --zookeeper.acl secure|unsecure --zookeeper.connect HOSTS[/CHROOT]",
		Short: "Give the cluster's znodes to the brokers' credentials, or open them to all",
		Long:  "Takes the brokers' credentials from " + conf.ZooKeeperCredentialsFileVariable + " or " + conf.ZooKeeperCredentialsVariable + ".",
		Args:  cli.MaxArgs(0),
		RunE:  func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.acl, "zookeeper.acl", "", "`secure` or unsecure")
	flags.StringVar(&o.connect, "zookeeper.connect", "localhost:2181", "ZooKeeper, at `host:port,.../chroot`")
	flags.BoolVar(&o.checkPath, "enable.path.check", false, "leave ZooKeeper's root open if other programs have znodes in it")
	flags.Int("zookeeper.connection.timeout", 0, "has no effect")
	flags.Int("zookeeper.session.timeout", 0, "has no effect")
	cli.Refuse(cmd, "zk-tls-config-file", "the tools do not speak TLS to ZooKeeper; use its plain port")
	return cmd
}

func (o *options) run(cmd *cobra.Command) error {
	if err := cli.Require(cmd, "zookeeper.acl"); err != nil {
		return err
	}
	if o.acl != "secure" && o.acl != "unsecure" {
		return fmt.Errorf("--zookeeper.acl is %q; give secure or unsecure", o.acl)
	}
	ctx := cmd.Context()
	session, err := client.ConnectZooKeeper(ctx, o.connect)
	if err != nil {
		return client.NamingZooKeeperAs("--zookeeper.connect", err)
	}
	defer session.Close()
	if o.acl == "unsecure" {
		changed, err := session.Unsecure(ctx)
		if err != nil {
			return err
		}
		return cli.Print(cmd, fmt.Sprintf("Opened %d znodes. Anyone who can reach ZooKeeper can now change the cluster and read its credentials.\n", changed))
	}

	// A forgotten chroot would otherwise lock the root and leave the cluster open.
	if found, err := session.HoldsCluster(ctx); err != nil {
		return err
	} else if !found {
		return fmt.Errorf("there is no cluster at %q; give the brokers' zookeeper.connect, with its chroot", o.connect)
	}
	done, err := session.Secure(ctx, !o.checkPath)
	if errors.Is(err, zkclient.ErrNoCredentials) {
		return fmt.Errorf("%w; %s", err, client.GiveZooKeeperCredentials)
	} else if err != nil {
		return err
	}
	if done.Neighbour != "" {
		cli.Warn(cmd, "ZooKeeper's root is left open, as it also holds %q; anyone can still create and delete znodes there", done.Neighbour)
	}
	return cli.Print(cmd, fmt.Sprintf("Secured %d znodes.\n", done.Changed))
}
