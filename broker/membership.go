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

const (
	// rejoinPause spaces out attempts to get back into the cluster.
	rejoinPause = 200 * time.Millisecond
	// A broker that was evicted alive is spared for this many session timeouts, twice as many the next time, and so on.
	sparedTimeouts     = 10
	maxSparedDoublings = 6
)

// membership keeps the broker registered, session after session. Partitions go on serving in between.
type membership struct {
	*Broker
	epoch atomic.Int64
	// ownSessions are those in which this process has tried to register since it last succeeded.
	ownSessions map[int64]bool
	// falseAlarms counts the evictions that this process has survived, the last of them at evictedEpoch.
	falseAlarms  int
	evictedEpoch int64
	sparedUntil  time.Time
	done         chan struct{}
}

// join registers the broker for the first time, and keeps it registered until it stops.
func (b *Broker) join(ctx context.Context) (*membership, error) {
	m := &membership{Broker: b, ownSessions: map[int64]bool{}, done: make(chan struct{})}
	err := b.acrossSessions(ctx, func(ctx context.Context, session *zkclient.Session) error {
		// Others may have come during recovery.
		if err := b.awaitVacancy(ctx, session); err != nil {
			return err
		}
		return m.register(ctx, session)
	})
	if err != nil {
		return nil, err
	}
	session, _ := b.sessions.get()
	go m.keep(ctx, session)
	return m, nil
}

// register replaces a registration that one of the broker's own sessions left, and no other.
func (m *membership) register(ctx context.Context, session *zkclient.Session) error {
	m.ownSessions[session.ID()] = true
	self := m.registration()
	self.Spared = time.Now().Before(m.sparedUntil)
	epoch, err := session.Register(ctx, self)
	if conflict, ok := errors.AsType[*zkclient.ConflictError](err); ok && m.ownSessions[conflict.Present.Session] {
		epoch, err = session.ReplaceRegistration(ctx, self, conflict.Present)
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
			err = m.noteFalseAlarm(ctx, session)
		}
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

// noteFalseAlarm starts a back-off if the broker's last registration was evicted.
func (m *membership) noteFalseAlarm(ctx context.Context, session *zkclient.Session) error {
	eviction, err := session.LastEviction(ctx, m.settings.ID)
	if eviction == nil || eviction.Epoch != m.epoch.Load() || eviction.Epoch == m.evictedEpoch {
		return err
	}
	backOff := sparedTimeouts * m.settings.ZooKeeper.SessionTimeout << min(m.falseAlarms, maxSparedDoublings)
	m.falseAlarms, m.evictedEpoch, m.sparedUntil = m.falseAlarms+1, eviction.Epoch, time.Now().Add(backOff)
	m.logger.Warnf("Broker %d took this broker for dead, as its connections to %s were refused: check the network between them. For %v only the session timeout applies",
		eviction.By, m.interBrokerEndpoint().Address(), backOff)
	return nil
}

// endBackOff lets other brokers evict this one again, when the time has come.
func (m *membership) endBackOff(ctx context.Context, session *zkclient.Session) error {
	if m.falseAlarms == 0 || !pause(ctx, time.Until(m.sparedUntil)) {
		return nil
	}
	return session.EndSparing(ctx, m.settings.ID, m.epoch.Load())
}

// serveRegistered does what a registered broker does in ZooKeeper, and returns why it no longer can.
func (m *membership) serveRegistered(ctx context.Context, session *zkclient.Session) error {
	duties, ctx := errgroup.WithContext(ctx)
	duties.Go(func() error { return m.runController(ctx, session) })
	duties.Go(func() error { return m.followConfigs(ctx, session) })
	duties.Go(func() error { return m.followClientConfigs(ctx, session) })
	duties.Go(func() error { return m.followACLs(ctx, session) })
	duties.Go(func() error { return m.detectCrashes(ctx, session) })
	duties.Go(func() error { return m.endBackOff(ctx, session) })
	duties.Go(func() error {
		if err := session.AwaitDeregistration(ctx, m.settings.ID, m.epoch.Load()); err != nil {
			return err
		}
		return fmt.Errorf("the registration of broker %d was removed", m.settings.ID)
	})
	return duties.Wait()
}
