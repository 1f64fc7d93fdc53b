// Package zkmove moves the embedded ZooKeeper's tree to an ensemble, so that one machine can grow into a cluster.
package zkmove

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"gregor/storage/vfs"
	"gregor/tools/cli"
	"gregor/tools/client"
	"gregor/zkclient"
	"gregor/zkclient/embedded"
)

// movedSuffix retires the store. A broker that ran on it again would go by a tree that has fallen behind its logs.
const movedSuffix = ".moved"

// Command returns the zookeeper-move command.
func Command() *cobra.Command {
	var dir, connect, acl string
	cmd := &cobra.Command{
		Use:   "zookeeper-move --dir DIR --zookeeper HOSTS[/CHROOT]",
		Short: "Copy the embedded ZooKeeper's tree to an ensemble",
		Args:  cli.MaxArgs(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := cli.Require(cmd, "dir", "zookeeper"); err != nil {
				return err
			}
			if acl != "" && acl != "secure" && acl != "unsecure" {
				return fmt.Errorf("--zookeeper.acl is %q; give secure or unsecure", acl)
			}
			return move(cmd, dir, connect, acl)
		},
	}
	cmd.Flags().StringVar(&dir, "dir", "", "the `directory` that has "+embedded.StoreFile+": a log dir of a stopped broker, or a stopped server's dataDir")
	cmd.Flags().StringVar(&connect, "zookeeper", "", "the ensemble's `hosts`, and a chroot if you like, which is created")
	cmd.Flags().StringVar(&acl, "zookeeper.acl", "", "`secure` or unsecure: what becomes of open znodes. The default is secure for a private store")
	return cmd
}

func move(cmd *cobra.Command, dir, connect, acl string) error {
	store, err := cli.FindFile(filepath.Join(dir, embedded.StoreFile))
	if err != nil {
		return err
	}
	// Serving the store locks it, so no broker runs on it meanwhile.
	server, err := embedded.Start(embedded.Config{Listen: "127.0.0.1:0", Dir: filepath.Dir(store), Privacy: embedded.Exclusive})
	if errors.Is(err, embedded.ErrLocked) {
		return fmt.Errorf("%q is in use: stop the broker or the ZooKeeper server first", store)
	} else if err != nil {
		return err
	}
	defer server.Close()
	ctx := cmd.Context()
	source, err := zkclient.Connect(ctx, zkclient.Config{Servers: []string{server.Addr()}, Secret: server.Secret()})
	if err != nil {
		return err
	}
	tree, err := source.ReadTree(ctx)
	if source.Close(); err != nil {
		return fmt.Errorf("cannot copy %q: %w", store, err)
	}

	secret, err := embedded.ReadSecret(filepath.Dir(store))
	if err != nil {
		return err
	}

	target, err := client.ConnectZooKeeperCreating(ctx, connect)
	if err != nil {
		return err
	}
	defer target.Close()
	// What kept strangers from a private store stays behind, so ACLs must take its place.
	if acl == "secure" || acl == "" && secret != "" && tree.ExposesSecrets() {
		if err := tree.Secure(target); err != nil {
			return fmt.Errorf("%w, and the ensemble would show SCRAM credentials to anyone; %s, or give --zookeeper.acl unsecure", err, client.GiveZooKeeperCredentials)
		}
	}
	progress := cli.NewProgress(cmd, "Copying", cli.Items, int64(tree.Len()))
	err = target.WriteTree(ctx, tree, func(znodes int) { progress.Add(int64(znodes)) })
	if progress.Close(); err != nil {
		return fmt.Errorf("cannot copy to %q: %w", connect, err)
	}
	if err := errors.Join(os.Rename(store, store+movedSuffix), vfs.OS{}.SyncDir(filepath.Dir(store))); err != nil {
		return fmt.Errorf("the tree is copied, but %q must not be used again: %w", store, err)
	}
	settings := "zookeeper.connect=" + connect
	if !tree.ExposesSecrets() {
		settings += ", zookeeper.set.acl=true and these credentials in zookeeper.digest.credentials,"
	}
	return cli.Print(cmd, fmt.Sprintf("Copied %d znodes, and renamed the store to %s.\nSet %s and start the broker.\n",
		tree.Len(), store+movedSuffix, settings))
}
