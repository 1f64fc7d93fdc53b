// Package controller elects one broker to give partitions their leaders and to
// tell every broker the state of the cluster.
//
// A machine decides: it takes events and returns actions, and does no I/O. A runner
// owns it for one term, turns ZooKeeper's watches into its events and carries out
// its actions. Each live broker has an outbox that delivers requests in order.
package controller

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"gregor/conf"
	"gregor/zkclient"
)

const (
	// reelectionPause follows a term that failed, so that a fault which persists
	// cannot spin the controller epoch, and another broker gets its chance.
	reelectionPause = time.Second

	// resignTimeout bounds giving up the seat when ZooKeeper is out of reach; the
	// end of the session then does it.
	resignTimeout = time.Second

	// noticeLifetime is the least time for which a config change notice is kept.
	noticeLifetime = 15 * time.Minute

	// rebalanceDelay lets a broker that has returned catch up on all of its
	// partitions, so that it gets its leaders back in one election.
	rebalanceDelay = 5 * time.Second

	// tickInterval is the unit of reportPatience.
	tickInterval = time.Second

	// epochLeap is added to an epoch that ZooKeeper has lost track of, as often as
	// it takes to pass the one that the brokers know.
	epochLeap = 1000
)

// Config is what a controller needs from its broker. All of it is required.
type Config struct {
	// Settings must have the broker's id filled in.
	Settings *conf.Broker
	// Dial connects to a broker's inter-broker listener, and authenticates.
	Dial   func(ctx context.Context, to zkclient.Broker) (net.Conn, error)
	Logger logrus.FieldLogger
}

// Controller is one broker's candidacy, from session to session. It is safe for concurrent use.
type Controller struct {
	cfg                            Config
	noticeLifetime, rebalanceDelay time.Duration

	serving atomic.Pointer[runner] // nil between terms
}

// New returns a Controller that refuses every request until Run has won an election.
func New(cfg Config) *Controller {
	return &Controller{cfg: cfg, noticeLifetime: noticeLifetime, rebalanceDelay: rebalanceDelay}
}

// Run stands for election and serves while elected, again and again. Register the
// broker first, or a controller elected here finds it dead.
//
// It returns nil when ctx ends, the session's error when that ends, and otherwise
// only if no election can be held. It leaves no goroutine, and gives up the seat.
func (c *Controller) Run(ctx context.Context, session *zkclient.Session) error {
	cfg := c.cfg
	defer resign(ctx, session, cfg.Logger)
	for {
		term, err := session.Elect(ctx, cfg.Settings.ID)
		if err == nil {
			log := cfg.Logger.WithField("controller_epoch", term.Epoch)
			log.Info("Elected controller")
			r := newRunner(c, session, term, log)
			c.serving.Store(r)
			err = r.serve(ctx)
			c.serving.Store(nil)
		}
		switch {
		case ctx.Err() != nil:
			return nil
		case session.Err() != nil:
			return session.Err()
		case errors.Is(err, zkclient.ErrFenced):
			cfg.Logger.Info("No longer the controller")
			continue
		case term == nil && !errors.Is(err, zkclient.ErrConnectionLost):
			return err
		}
		cfg.Logger.WithError(err).Error("The controller failed and will stand for election again")
		resign(ctx, session, cfg.Logger)
		select {
		case <-time.After(reelectionPause):
		case <-ctx.Done():
		case <-session.Done():
		}
	}
}

func resign(ctx context.Context, session *zkclient.Session, log logrus.FieldLogger) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), resignTimeout)
	defer cancel()
	if err := session.Resign(ctx); err != nil {
		log.WithError(err).Debug("Could not give up the controller's seat")
	}
}
