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
	err = outlastDying(b.life, syscall.EADDRINUSE, func() (err error) {
		b.zooKeeper, err = embedded.Start(embedded.Config{Listen: listen, Dir: dir, Logger: b.logger})
		return err
	})
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("the embedded ZooKeeper cannot start, as %s is taken: to use a ZooKeeper that is already there set zookeeper.connect=%[1]s, or else change zookeeper.embedded.listen", listen)
	} else if err != nil {
		return fmt.Errorf("the embedded ZooKeeper cannot start: %w", err)
	}
	b.settings.ZooKeeper.Connect = b.zooKeeper.Addr()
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
	servers, chroot, err := conf.ParseZooKeeperConnect(b.settings.ZooKeeper.Connect)
	if err != nil {
		return nil, err
	}
	return zkclient.Connect(ctx, zkclient.Config{
		Servers: servers, Chroot: chroot, CreateChroot: !b.hasHistory(),
		SessionTimeout: b.settings.ZooKeeper.SessionTimeout, ConnectionTimeout: b.settings.ZooKeeper.ConnectionTimeout,
		Dial: b.options.Dial, Logger: b.logger,
	})
}

// liveSession returns the broker's session, after replacing it if it has ended.
func (b *Broker) liveSession(ctx context.Context) (*zkclient.Session, error) {
	if current, _ := b.sessions.get(); current != nil && current.Err() == nil {
		return current, nil
	}
	session, err := b.connect(ctx)
	if err != nil {
		return nil, err
	}
	// Once the broker knows its cluster, a new session must find the same one.
	if b.clusterID != "" {
		if _, err := b.checkCluster(ctx, session); err != nil {
			session.Close()
			return nil, err
		}
	}
	b.sessions.set(session)
	return session, nil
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
