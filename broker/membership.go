package broker

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"gregor/zkclient"
)

// rejoinPause spaces out attempts to get back into the cluster.
const rejoinPause = 200 * time.Millisecond

// membership keeps the broker registered, session after session. Partitions go on serving in between.
type membership struct {
	*Broker
	epoch atomic.Int64
	// ownSessions are those in which this process has tried to register since it last succeeded.
	ownSessions map[int64]bool
	done        chan struct{}
}

// join registers the broker for the first time, and keeps it registered until it stops.
func (b *Broker) join(ctx context.Context) (*membership, error) {
	m := &membership{Broker: b, ownSessions: map[int64]bool{}, done: make(chan struct{})}
	// Recovery can outlast a session.
	session, err := m.liveSession(ctx)
	if err != nil {
		return nil, err
	}
	previous, err := b.awaitVacancy(ctx, session)
	if err != nil {
		return nil, err
	}
	if previous != nil {
		m.ownSessions[previous.Session] = true
	}
	if err := m.register(ctx, session); err != nil {
		return nil, err
	}
	go m.keep(ctx, session)
	return m, nil
}

func (m *membership) liveSession(ctx context.Context) (*zkclient.Session, error) {
	if current, _ := m.sessions.get(); current.Err() == nil {
		return current, nil
	}
	session, err := m.connect(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := m.checkCluster(ctx, session); err != nil {
		session.Close()
		return nil, err
	}
	m.sessions.set(session)
	return session, nil
}

// register replaces a registration that one of the broker's own sessions left, and no other.
func (m *membership) register(ctx context.Context, session *zkclient.Session) error {
	m.ownSessions[session.ID()] = true
	epoch, err := session.Register(ctx, m.registration())
	if conflict, ok := errors.AsType[*zkclient.ConflictError](err); ok && m.ownSessions[conflict.Present.Session] {
		epoch, err = session.ReplaceRegistration(ctx, m.registration(), conflict.Present)
	}
	if conflict, ok := errors.AsType[*zkclient.ConflictError](err); ok {
		return refusal{idInUse(conflict.Present)}
	} else if err != nil {
		return err
	}
	m.epoch.Store(epoch)
	m.ownSessions = map[int64]bool{session.ID(): true}
	return nil
}

func (m *membership) keep(ctx context.Context, session *zkclient.Session) {
	defer close(m.done)
	for session != nil {
		err := m.serveRegistered(ctx, session)
		if ctx.Err() != nil {
			return
		}
		m.logger.WithError(err).Warn("The broker is out of the cluster, and is trying to rejoin")
		session = m.rejoin(ctx)
	}
}

// rejoin never gives up, unless the broker is stopping or must stop. Then it returns nil.
func (m *membership) rejoin(ctx context.Context) *zkclient.Session {
	for logged := ""; pause(ctx, rejoinPause); {
		session, err := m.liveSession(ctx)
		if err == nil {
			err = m.register(ctx, session)
		}
		if _, refused := errors.AsType[refusal](err); refused {
			m.end(err)
		} else if err == nil {
			m.logger.Info("Rejoined the cluster")
			return session
		} else if err.Error() != logged && ctx.Err() == nil {
			logged = err.Error()
			m.logger.WithError(err).Warn("Cannot rejoin the cluster yet")
		}
	}
	return nil
}

// serveRegistered does what a registered broker does in ZooKeeper, and returns why it no longer can.
func (m *membership) serveRegistered(ctx context.Context, session *zkclient.Session) error {
	duties, ctx := errgroup.WithContext(ctx)
	duties.Go(func() error { return m.runController(ctx, session) })
	duties.Go(func() error { return m.followTopicConfigs(ctx, session) })
	duties.Go(func() error {
		if err := session.AwaitDeregistration(ctx, m.settings.ID, m.epoch.Load()); err != nil {
			return err
		}
		return fmt.Errorf("the registration of broker %d was removed", m.settings.ID)
	})
	return duties.Wait()
}
