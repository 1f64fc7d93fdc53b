package broker

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/time/rate"

	"gregor/zkclient"
)

const (
	// watchedPeers is how many brokers each one watches, and so how many watch it.
	watchedPeers = 2
	// A dying process may accept a last connection or two, so the first redials are not paced.
	redialBurst      = 4
	redialsPerSecond = 5
)

// detector evicts crashed brokers without waiting for their sessions to expire. See docs/failure-detection.md.
type detector struct {
	*Broker
	session *zkclient.Session
	// reachedAny says that some peer has accepted a connection, so refusals are not this host's own doing.
	reachedAny atomic.Bool
}

// detectCrashes watches this broker's successors until the session or ctx ends.
func (b *Broker) detectCrashes(ctx context.Context, session *zkclient.Session) error {
	d := &detector{Broker: b, session: session}
	registrations := session.NewWatcher()
	defer registrations.Close()
	var watches sync.WaitGroup
	defer watches.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	var before []zkclient.Broker
	watching := map[int64]context.CancelFunc{} // by broker epoch
	for {
		live, err := registrations.Brokers(ctx)
		if err != nil {
			return err
		}
		peers := successors(live, b.settings.ID)
		for epoch, stop := range watching {
			if !hasEpoch(peers, epoch) {
				stop()
				delete(watching, epoch)
			}
		}
		for _, peer := range peers {
			if watching[peer.Epoch] == nil {
				// One that moves up to a vanished peer's place may have died with all who watched it.
				inherited := hasEpoch(before, peer.Epoch) && d.reachedAny.Load()
				ctx, stop := context.WithCancel(ctx)
				watching[peer.Epoch] = stop
				watches.Go(func() { d.watch(ctx, peer, inherited) })
			}
		}
		before = live
		select {
		case <-registrations.Changed():
		case <-session.Done():
			return session.Err()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// successors returns the brokers that follow self in the ring of rising ids.
func successors(live []zkclient.Broker, self int32) []zkclient.Broker {
	var above, below []zkclient.Broker
	for _, other := range live {
		if other.ID > self {
			above = append(above, other)
		} else if other.ID < self {
			below = append(below, other)
		}
	}
	ring := slices.Concat(above, below)
	return ring[:min(len(ring), watchedPeers)]
}

func hasEpoch(brokers []zkclient.Broker, epoch int64) bool {
	return slices.ContainsFunc(brokers, func(b zkclient.Broker) bool { return b.Epoch == epoch })
}

// watch holds an idle connection to peer, and evicts it if it stops listening.
// A port that has never been open is no news, so a wrong address raises no alarm.
func (d *detector) watch(ctx context.Context, peer zkclient.Broker, wasListening bool) {
	for redials := rate.NewLimiter(redialsPerSecond, redialBurst); redials.Wait(ctx) == nil; {
		dialing, cancel := context.WithTimeout(ctx, probeTimeout)
		conn, err := d.knock(dialing, peer)
		cancel()
		switch {
		case err == nil:
			wasListening = true
			d.reachedAny.Store(true)
			keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
			_, _ = io.Copy(io.Discard, conn) // however it ends, the redial tells why
			keep()
			_ = conn.Close()
		case wasListening && errors.Is(err, syscall.ECONNREFUSED):
			wasListening = d.evict(ctx, peer) != nil
		}
	}
}

// knock connects without TLS or SASL: only the port is in question, and so no failed handshake can pass for a crash.
func (d *detector) knock(ctx context.Context, peer zkclient.Broker) (net.Conn, error) {
	address, err := d.interBrokerAddress(peer)
	if err != nil {
		return nil, err
	}
	return d.options.Dial(ctx, "tcp", address)
}

func (d *detector) evict(ctx context.Context, peer zkclient.Broker) error {
	// The eviction itself ends ctx, which must not hide its outcome.
	evicted, err := d.session.Evict(d.life, peer, d.settings.ID)
	if evicted {
		d.logger.Warnf("Evicted broker %d, as it has stopped listening at %s", peer.ID, addressOf(peer))
	} else if err != nil && ctx.Err() == nil {
		d.logger.WithError(err).Debugf("Cannot evict broker %d yet", peer.ID)
	}
	return err
}
