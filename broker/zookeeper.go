package broker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"gregor/conf"
	"gregor/zkclient"
	"gregor/zkclient/embedded"
)

// startZooKeeper starts the embedded server, and points the settings at it.
func (b *Broker) startZooKeeper() error {
	dir, err := b.zooKeeperDir()
	if err != nil {
		return err
	}
	listen := b.settings.ZooKeeper.EmbeddedListen
	cfg := embedded.Config{Listen: listen, Dir: dir, Privacy: embedded.Public, Secrets: b.settings.ZooKeeper.Credentials, Logger: b.logger}
	if b.settings.ZooKeeper.Private {
		cfg.Privacy = embedded.Private
	}
	err = outlastDying(b.life, syscall.EADDRINUSE, func() (err error) {
		b.zooKeeper, err = embedded.Start(cfg)
		return err
	})
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("the embedded ZooKeeper cannot start, as %s is taken: to use a ZooKeeper that is already there set zookeeper.connect=%[1]s, or else change zookeeper.embedded.listen", listen)
	} else if err != nil {
		return fmt.Errorf("the embedded ZooKeeper cannot start: %w", err)
	}
	b.settings.ZooKeeper.Connect, b.settings.ZooKeeper.Secret = b.zooKeeper.Addr(), b.zooKeeper.Secret()
	if b.zooKeeper.Secret() != "" {
		b.logger.Infof("The embedded ZooKeeper is private; tools reach it with --zookeeper embedded:%s", dir)
	}
	go func() {
		<-b.zooKeeper.Done()
		b.end(fmt.Errorf("the embedded ZooKeeper stopped: %w", b.zooKeeper.Err()))
	}()
	return nil
}

// zooKeeperDir returns the log dir that has the embedded server's store, or the first if the broker is new.
func (b *Broker) zooKeeperDir() (string, error) {
	var found []string
	for _, dir := range b.settings.LogDirs {
		if _, err := os.Stat(filepath.Join(dir, embedded.StoreFile)); err == nil {
			found = append(found, dir)
		}
	}
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return "", fmt.Errorf("log dirs %s and %s each have a %s, so they belong to different brokers: remove one from log.dirs", found[0], found[1], embedded.StoreFile)
	case b.hasHistory():
		return "", fmt.Errorf("the log dirs have been used, but none has the embedded ZooKeeper's %s: add the dir that has it to log.dirs, or set zookeeper.connect to the ZooKeeper that they were used with", embedded.StoreFile)
	}
	return b.settings.LogDirs[0], nil
}

func (b *Broker) connect(ctx context.Context) (*zkclient.Session, error) {
	settings := b.settings.ZooKeeper
	servers, chroot, err := conf.ParseZooKeeperConnect(settings.Connect)
	if err != nil {
		return nil, err
	}
	cfg := zkclient.Config{
		Servers: servers, Chroot: chroot, CreateChroot: !b.hasHistory(),
		SessionTimeout: settings.SessionTimeout, ConnectionTimeout: settings.ConnectionTimeout,
		Credentials: settings.Credentials, Secret: settings.Secret,
		Remedy: "set zookeeper.digest.credentials to the user:password of the znodes' owner, or open them with zookeeper-security-migration.sh",
		Dial:   b.options.Dial, Logger: b.logger,
	}
	if settings.SetACL {
		cfg.Ownership = zkclient.Own
	}
	return zkclient.Connect(ctx, cfg)
}

// liveSession returns the broker's session, after replacing it if it has ended.
func (b *Broker) liveSession(ctx context.Context) (_ *zkclient.Session, err error) {
	defer func() {
		if errors.Is(err, zkclient.ErrDenied) {
			err = refusal{err}
		}
	}()
	if current, _ := b.sessions.get(); current != nil && current.Err() == nil {
		return current, current.CheckAccess(ctx)
	}
	session, err := b.connect(ctx)
	if err != nil {
		return nil, err
	}
	if err := b.vet(ctx, session); err != nil {
		session.Close()
		return nil, err
	}
	b.sessions.set(session)
	return session, nil
}

// vet makes sure that a new session has a tree that the broker can work in.
func (b *Broker) vet(ctx context.Context, session *zkclient.Session) error {
	if err := session.CheckAccess(ctx); err != nil {
		return err
	}
	starting := b.clusterID == ""
	if starting && !b.settings.ZooKeeper.SetACL {
		return nil
	}
	// A later session must find the same cluster, and a first one must not lock another's.
	if _, err := b.checkCluster(ctx, session); err != nil || !starting {
		return err
	}
	return b.secureTree(ctx, session)
}

// secureTree makes zookeeper.set.acl hold for the znodes that were there before it was set.
func (b *Broker) secureTree(ctx context.Context, session *zkclient.Session) error {
	done, err := session.Secure(ctx, false)
	if err != nil {
		return fmt.Errorf("zookeeper.set.acl: %w", err)
	}
	if done.Changed > 0 {
		b.logger.Infof("Secured %d znodes, as zookeeper.set.acl is set", done.Changed)
	}
	if done.Neighbour != "" {
		b.logger.Warnf("ZooKeeper's root is not protected, as it also holds %q, so anyone can create and delete znodes such as /controller: "+
			"use a chroot, or lock the root with zookeeper-security-migration.sh", done.Neighbour)
	}
	return nil
}

// acrossSessions runs a step of the start, and again in a new session if it fails for an expiry.
func (b *Broker) acrossSessions(ctx context.Context, step func(context.Context, *zkclient.Session) error) error {
	for {
		session, err := b.liveSession(ctx)
		if err == nil {
			err = step(ctx, session)
		}
		if !errors.Is(err, zkclient.ErrExpired) {
			return err
		}
		b.logger.Warn("The ZooKeeper session expired during the start, which goes on in a new one")
	}
}

// sessions holds the broker's ZooKeeper session, which is replaced when it expires.
type sessions struct {
	mu       sync.Mutex
	current  *zkclient.Session
	replaced chan struct{}
}

// set closes the session that it replaces.
func (s *sessions) set(next *zkclient.Session) {
	s.mu.Lock()
	previous := s.current
	if s.replaced != nil {
		close(s.replaced)
	}
	s.current, s.replaced = next, make(chan struct{})
	s.mu.Unlock()
	if previous != nil {
		previous.Close()
	}
}

func (s *sessions) get() (current *zkclient.Session, replaced <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current, s.replaced
}

// await returns a session that has not ended.
func (s *sessions) await(ctx context.Context) (*zkclient.Session, error) {
	for {
		current, replaced := s.get()
		if current != nil && current.Err() == nil {
			return current, nil
		}
		select {
		case <-replaced:
		case <-ctx.Done():
			return nil, fmt.Errorf("no ZooKeeper session: %w", ctx.Err())
		}
	}
}
