package client

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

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
	if exists(dir, "meta.properties") && !exists(dir, embedded.StoreFile) {
		return fmt.Errorf("%q is a broker's log dir, but has no %s; name the one that has, or give ZooKeeper's address", name, embedded.StoreFile)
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

func exists(dir, name string) bool {
	_, err := os.Stat(filepath.Join(dir, name))
	return err == nil
}
