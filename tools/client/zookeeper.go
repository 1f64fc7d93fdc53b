package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"gregor/conf"
	"gregor/zkclient"
)

// zooKeeperTimeout is short, as a broker's port given by mistake stays silent.
const zooKeeperTimeout = 5 * time.Second

// GiveZooKeeperCredentials is the remedy for a tool that lacks them.
const GiveZooKeeperCredentials = "set " + conf.ZooKeeperCredentialsFileVariable + " to a file with the brokers' user:password"

// ConnectZooKeeper opens a session from the value of --zookeeper, with the environment's credentials.
// Unlike a broker, it does not wait for servers to come up: if all refuse, it fails at once.
func ConnectZooKeeper(ctx context.Context, connect string) (*zkclient.Session, error) {
	return ConnectZooKeeperWith(ctx, connect, zkclient.Config{})
}

// ConnectZooKeeperCreating is ConnectZooKeeper that creates the chroot if need be.
func ConnectZooKeeperCreating(ctx context.Context, connect string) (*zkclient.Session, error) {
	return ConnectZooKeeperWith(ctx, connect, zkclient.Config{CreateChroot: true})
}

// NamingZooKeeperAs rewords a failure to connect for a command that has no --zookeeper.
func NamingZooKeeperAs(name string, err error) error {
	return errors.New(strings.ReplaceAll(err.Error(), "--zookeeper", name))
}

// ConnectZooKeeperWith is ConnectZooKeeper with the caller's CreateChroot and timeouts.
// A caller that gives a ConnectionTimeout waits that long for servers to come up.
func ConnectZooKeeperWith(ctx context.Context, connect string, cfg zkclient.Config) (_ *zkclient.Session, err error) {
	if cfg.Credentials, err = conf.ZooKeeperCredentials(os.Getenv); err != nil {
		return nil, err
	}
	cfg.Servers, cfg.Chroot, err = conf.ParseZooKeeperConnect(connect)
	// A host may be called embedded.
	if dir, isStore := strings.CutPrefix(connect, storePrefix); isStore && err != nil {
		err = reachStore(&cfg, dir)
	}
	if err != nil {
		return nil, fmt.Errorf("--zookeeper: %w", err)
	}
	silent := logrus.New()
	silent.SetOutput(io.Discard)
	cfg.Logger, cfg.Ownership = silent, zkclient.OwnIfNew
	if cfg.Remedy = GiveZooKeeperCredentials; len(cfg.Credentials) > 0 {
		cfg.Remedy = "check that " + conf.ZooKeeperCredentialsVariable + "[_FILE] gives the brokers' user:password"
	}
	cfg.Remedy += ", or give " + storePrefix + "LOG_DIR as the address of a broker's embedded ZooKeeper"
	if cfg.ConnectionTimeout > 0 {
		return zkclient.Connect(ctx, cfg)
	}
	return connectAtOnce(ctx, cfg)
}

func connectAtOnce(ctx context.Context, cfg zkclient.Config) (*zkclient.Session, error) {
	servers := slices.Compact(slices.Sorted(slices.Values(cfg.Servers)))
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)

	var mu sync.Mutex
	refusals := map[string]string{}
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		mu.Lock()
		defer mu.Unlock()
		if err == nil || ctx.Err() != nil {
			delete(refusals, address)
			return conn, err
		}
		refusals[address] = fmt.Sprintf("%q (%s)", address, networkCause(err))
		if len(refusals) == len(servers) {
			giveUp(fmt.Errorf("%w at %s; start ZooKeeper or correct --zookeeper",
				zkclient.ErrUnreachable, strings.Join(slices.Sorted(maps.Values(refusals)), ", ")))
		}
		return nil, err
	}
	cfg.Servers, cfg.ConnectionTimeout, cfg.Dial = servers, zooKeeperTimeout, dial
	return zkclient.Connect(ctx, cfg)
}
