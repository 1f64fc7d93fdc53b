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
	"gregor/zkclient/embedded"
)

// movedSuffix retires the store. A broker that ran on it again would go by a tree that has fallen behind its logs.
const movedSuffix = ".moved"

// Command returns the zookeeper-move command.
func Command() *cobra.Command {
	var dir, connect string
	cmd := &cobra.Command{
		Use:   "zookeeper-move --dir DIR --zookeeper HOSTS[/CHROOT]",
		Short: "Copy the embedded ZooKeeper's tree to an ensemble",
		Args:  cli.MaxArgs(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := cli.Require(cmd, "dir", "zookeeper"); err != nil {
				return err
			}
			return move(cmd, dir, connect)
		},
	}
	cmd.Flags().StringVar(&dir, "dir", "", "the `directory` that has "+embedded.StoreFile+": a log dir of a stopped broker, or a stopped server's dataDir")
	cmd.Flags().StringVar(&connect, "zookeeper", "", "the ensemble's `hosts`, and a chroot if you like, which is created")
	return cmd
}

func move(cmd *cobra.Command, dir, connect string) error {
	store, err := cli.FindFile(filepath.Join(dir, embedded.StoreFile))
	if err != nil {
		return err
	}
	// Serving the store locks it, so no broker runs on it meanwhile.
	server, err := embedded.Start(embedded.Config{Listen: "127.0.0.1:0", Dir: filepath.Dir(store)})
	if errors.Is(err, embedded.ErrLocked) {
		return fmt.Errorf("%q is in use: stop the broker or the ZooKeeper server first", store)
	} else if err != nil {
		return err
	}
	defer server.Close()
	ctx := cmd.Context()
	source, err := client.ConnectZooKeeper(ctx, server.Addr())
	if err != nil {
		return err
	}
	tree, err := source.ReadTree(ctx)
	if source.Close(); err != nil {
		return fmt.Errorf("cannot copy %q: %w", store, err)
	}

	target, err := client.ConnectZooKeeperCreating(ctx, connect)
	if err != nil {
		return err
	}
	defer target.Close()
	progress := cli.NewProgress(cmd, "Copying", cli.Items, int64(tree.Len()))
	err = target.WriteTree(ctx, tree, func(znodes int) { progress.Add(int64(znodes)) })
	if progress.Close(); err != nil {
		return fmt.Errorf("cannot copy to %q: %w", connect, err)
	}
	if err := errors.Join(os.Rename(store, store+movedSuffix), vfs.OS{}.SyncDir(filepath.Dir(store))); err != nil {
		return fmt.Errorf("the tree is copied, but %q must not be used again: %w", store, err)
	}
	return cli.Print(cmd, fmt.Sprintf("Copied %d znodes, and renamed the store to %s.\nSet zookeeper.connect=%s and start the broker.\n",
		tree.Len(), store+movedSuffix, connect))
}
