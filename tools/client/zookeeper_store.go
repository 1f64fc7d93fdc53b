package client

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"gregor/tools/cli"
	"gregor/zkclient"
	"gregor/zkclient/embedded"
)

// storePrefix, before a directory, names the embedded ZooKeeper whose store is there.
const storePrefix = "embedded:"

// reachStore points cfg at the server that is running on a store, or else at one that lasts as long as the session.
// Whoever may open the store's files needs no other credentials.
func reachStore(cfg *zkclient.Config, name string) error {
	dir, err := cli.FindFile(name)
	if name == "" || err != nil {
		return fmt.Errorf("there is no directory %q; name the broker's first log dir, and create it if the broker has yet to run", name)
	}
	if err := checkStoreDir(dir); err != nil {
		return err
	}
	server, err := embedded.Start(embedded.Config{Listen: "127.0.0.1:0", Dir: dir, Privacy: embedded.Exclusive})
	if err == nil {
		cfg.Servers, cfg.Secret, cfg.Release = []string{server.Addr()}, server.Secret(), func() { _ = server.Close() }
		return nil
	} else if !errors.Is(err, embedded.ErrLocked) {
		return err
	}
	address, addressErr := embedded.ReadAddress(dir)
	if addressErr != nil || address == "" {
		return err
	}
	cfg.Servers = []string{address}
	cfg.Secret, err = embedded.ReadSecret(dir)
	return err
}

// checkStoreDir lets a store be begun only in an empty directory. In any other, no broker would look for it.
func checkStoreDir(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil || slices.ContainsFunc(entries, func(entry os.DirEntry) bool { return entry.Name() == embedded.StoreFile }) {
		return err
	}
	for _, entry := range entries {
		if name := entry.Name(); name[0] != '.' && name != "lost+found" && name != embedded.StoreFile+".new" {
			return fmt.Errorf("%q has no %s and is not empty; name the log dir that has it, or give ZooKeeper's address", dir, embedded.StoreFile)
		}
	}
	return nil
}
