package acl

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/semaphore"

	"gregor/zkclient"
)

// tidyInterval is how long a notice stays at least, and how often an unreadable znode is tried again.
// Each change costs every broker a listing of the notices, and one that misses a notice only has to read everything.
const tidyInterval = 30 * time.Second

// Store is a copy of the ACLs in ZooKeeper, and the way to change them. It is safe for concurrent use.
type Store struct {
	logger       logrus.FieldLogger
	tidyInterval time.Duration
	current      atomic.Pointer[index] // nil before the first load

	// turn is held from a read of ZooKeeper until it is published, so that an older one never replaces a newer.
	turn    *semaphore.Weighted
	session *zkclient.Session
	feed    *zkclient.ACLFeed // of that session
	faults  map[Resource]error
}

// NewStore returns a Store that has loaded nothing.
func NewStore(logger logrus.FieldLogger) *Store {
	return &Store{logger: logger, tidyInterval: tidyInterval, turn: semaphore.NewWeighted(1)}
}

// CatchUp applies every change that was made before the call. The first call in each session reads all ACLs.
func (s *Store) CatchUp(ctx context.Context, session *zkclient.Session) error {
	return s.withFeed(ctx, session, func(feed *zkclient.ACLFeed) error { return s.poll(ctx, feed) })
}

// Follow applies changes and purges their notices, until the session or ctx ends.
func (s *Store) Follow(ctx context.Context, session *zkclient.Session) error {
	var changed <-chan struct{}
	var tidy <-chan time.Time
	for purge := false; ; {
		err := s.withFeed(ctx, session, func(feed *zkclient.ACLFeed) error {
			if err := s.poll(ctx, feed); err != nil {
				return err
			}
			if changed = feed.Changed(); tidy == nil && feed.Untidy() {
				tidy = time.After(s.tidyInterval)
			}
			if purge {
				if err := feed.Purge(ctx); err != nil && ctx.Err() == nil {
					s.logger.WithError(err).Warn("Cannot delete old notices of ACL changes")
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		select {
		case <-changed:
			purge = false
		case <-tidy:
			purge, tidy = true, nil
		case <-session.Done():
			return session.Err()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *Store) withFeed(ctx context.Context, session *zkclient.Session, use func(*zkclient.ACLFeed) error) error {
	if err := s.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.turn.Release(1)
	// A request that still holds an ended session must not take the feed from the new one.
	if err := session.Err(); err != nil {
		return err
	}
	if s.session != session {
		s.session, s.feed = session, session.FollowACLs()
	}
	return use(s.feed)
}

func (s *Store) poll(ctx context.Context, feed *zkclient.ACLFeed) error {
	update, err := feed.Poll(ctx)
	if err != nil {
		return err
	}
	s.current.Store(s.current.Load().updated(update))
	for r, fault := range update.Unreadable {
		if s.faults[r] == nil {
			s.logger.WithError(fault).Errorf("The ACLs of %v %v %q cannot be read, so it is closed to all but super users: repair or delete the znode", r.Pattern, r.Type, r.Name)
		}
	}
	s.faults = update.Unreadable
	return nil
}
