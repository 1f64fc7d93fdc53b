// Package embedded is a single-node server that speaks ZooKeeper's protocol,
// so that a broker on one machine needs no Java.
//
// The whole tree lives in memory. Each connection applies its requests to it
// under one lock and queues the replies and watch events that follow. One
// goroutine writes what has changed to the Store and only then releases what
// was queued, so no client learns of a change that a crash could undo, and
// all requests that arrive during one commit share the next.
//
// It differs from Apache ZooKeeper in these ways:
//   - It never replicates.
//   - ACLs have the schemes world, auth, digest and ip, and no others.
//   - It can be private: a client that has given one of its secrets may do
//     anything, and any other nothing.
//   - Container and TTL nodes, persistent watches, removing watches, read-only
//     multis, reconfiguration and SASL are answered with Unimplemented.
//   - /zookeeper has no children, and quotas do not exist.
//   - A request that changes nothing uses up no zxid.
//   - Paths, ACLs, watches and sessions are bounded; see limits.go.
package embedded

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/sirupsen/logrus"
)

// StoreFile names the file in Config.Dir that holds all of the server's state.
// It is a plain file, which Kafka tolerates in a log dir.
const StoreFile = "zookeeper.db"

const (
	// The protocol carries a session timeout as 32 bits of milliseconds.
	shortestTimeout = time.Millisecond
	longestTimeout  = math.MaxInt32 * time.Millisecond
)

// Config is a server's settings.
type Config struct {
	// Listen is the host:port to serve on. Port 0 picks a free one.
	Listen string
	// Dir holds StoreFile. It is created if missing.
	Dir string
	// MinSessionTimeout and MaxSessionTimeout bound the timeout that a client
	// is granted. Zero leaves that side unbounded.
	MinSessionTimeout, MaxSessionTimeout time.Duration
	// Privacy decides whether the server is private.
	Privacy Privacy
	// Secrets are the user:password pairs that a private server admits, besides its own.
	Secrets []string
	// Logger receives warnings about refused clients. Nil discards them.
	Logger logrus.FieldLogger
}

func (c Config) withDefaults() (Config, error) {
	c.MinSessionTimeout = cmp.Or(c.MinSessionTimeout, shortestTimeout)
	c.MaxSessionTimeout = min(cmp.Or(c.MaxSessionTimeout, longestTimeout), longestTimeout)
	if c.MinSessionTimeout < shortestTimeout || c.MinSessionTimeout > c.MaxSessionTimeout {
		return c, fmt.Errorf("the minimum session timeout (%v) must lie between %v and the maximum (%v)",
			c.MinSessionTimeout, shortestTimeout, c.MaxSessionTimeout)
	}
	if c.Logger == nil {
		discard := logrus.New()
		discard.SetOutput(io.Discard)
		c.Logger = discard
	}
	return c, nil
}

// Start serves the store in cfg.Dir, creating it if there is none. If the port
// is taken, the error wraps syscall.EADDRINUSE and nothing has been created.
func Start(cfg Config) (*Server, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, err
	}
	if cfg.Listen == "" || cfg.Dir == "" {
		return nil, errors.New("the embedded ZooKeeper needs both an address to listen on and a data directory")
	}
	if _, err := os.Stat(filepath.Join(cfg.Dir, "version-2")); err == nil {
		return nil, fmt.Errorf("%q holds Apache ZooKeeper's data (version-2), which the embedded ZooKeeper cannot read: "+
			"run Apache ZooKeeper on it, or choose another directory", cfg.Dir)
	}
	listener, err := net.Listen("tcp", cfg.Listen)
	if err != nil {
		return nil, fmt.Errorf("embedded ZooKeeper: %w", err)
	}
	store, err := openFileStore(filepath.Join(cfg.Dir, StoreFile), cfg.Logger)
	if err != nil {
		_ = listener.Close()
		return nil, err
	}
	secret, err := settleSecret(cfg)
	if err != nil {
		_, _ = listener.Close(), store.Close()
		return nil, err
	}
	if cfg.Secrets = append([]string{secret}, cfg.Secrets...); secret == "" {
		cfg.Secrets = nil
	}
	if cfg.Privacy == Exclusive {
		_ = os.Remove(filepath.Join(cfg.Dir, addressFile)) // A crash may have left it.
		return Serve(listener, store, cfg)
	}
	return Serve(listener, announce(store, cfg.Dir, listener.Addr().String()), cfg)
}
