package client

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net"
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

// ConnectZooKeeper opens a session from the value of --zookeeper. Unlike a
// broker, it does not wait for servers to come up: if all refuse, it fails at once.
func ConnectZooKeeper(ctx context.Context, connect string) (*zkclient.Session, error) {
	return connectZooKeeper(ctx, connect, false)
}

// ConnectZooKeeperCreating is ConnectZooKeeper that creates the chroot if need be.
func ConnectZooKeeperCreating(ctx context.Context, connect string) (*zkclient.Session, error) {
	return connectZooKeeper(ctx, connect, true)
}

func connectZooKeeper(ctx context.Context, connect string, createChroot bool) (*zkclient.Session, error) {
	servers, chroot, err := conf.ParseZooKeeperConnect(connect)
	if err != nil {
		return nil, fmt.Errorf("--zookeeper: %w", err)
	}
	servers = slices.Compact(slices.Sorted(slices.Values(servers)))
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

	silent := logrus.New()
	silent.SetOutput(io.Discard)
	return zkclient.Connect(ctx, zkclient.Config{
		Servers:           servers,
		Chroot:            chroot,
		CreateChroot:      createChroot,
		ConnectionTimeout: zooKeeperTimeout,
		Dial:              dial,
		Logger:            silent,
	})
}
