package client

import (
	"errors"

	"gregor/tools/cli"
	"gregor/zkclient"
)

// CreatingChroot calls run, and again after creating the chroot if it failed for the lack of that.
// It is for what a broker needs before its first start, which would otherwise make the chroot.
func (t *Target) CreatingChroot(run func() error) error {
	if err := run(); !errors.Is(err, zkclient.ErrNoChroot) {
		return err
	}
	cmd := t.brokers.cmd
	session, err := ConnectZooKeeperCreating(cmd.Context(), t.zooKeeper)
	if err != nil {
		return err
	}
	session.Close()
	cli.Warn(cmd, "created the chroot of %s; this applies only to brokers with that zookeeper.connect", t.zooKeeper)
	return run()
}
