package zkclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/sirupsen/logrus"
)

const (
	defaultSessionTimeout = 6 * time.Second

	// maxReplyBytes bounds one reply. The largest is the list of topics, and this
	// holds a quarter of a million of the longest names.
	maxReplyBytes = 64 << 20
)

// Config says where ZooKeeper is and how long to wait for it.
type Config struct {
	// Servers are host:port pairs. Names are resolved on each dial.
	Servers []string
	// Chroot is the path under which the cluster lives; empty for the root.
	Chroot string
	// CreateChroot creates a missing chroot. Brokers set it; tools do not, so
	// that a mistyped path is an error.
	CreateChroot bool
	// SessionTimeout is asked of the server, which may adjust it. Zero means 6 s.
	SessionTimeout time.Duration
	// ConnectionTimeout bounds Connect. Zero means SessionTimeout.
	ConnectionTimeout time.Duration
	// Credentials are user:password pairs for ZooKeeper's digest scheme.
	Credentials []string
	// Secret is one more, which admits to a private embedded server and never owns a znode.
	Secret string
	// Ownership chooses the ACLs of new znodes.
	Ownership Ownership
	// Remedy ends the text of ErrDenied, and says where credentials are given.
	Remedy string
	// Release, if set, is called once the session has let go of its connection, also when Connect fails.
	Release func()
	// Dial replaces plain TCP if it is set.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Logger defaults to logrus's standard logger.
	Logger logrus.FieldLogger
}

func (c Config) withDefaults() Config {
	if c.SessionTimeout <= 0 {
		c.SessionTimeout = defaultSessionTimeout
	}
	if c.ConnectionTimeout <= 0 {
		c.ConnectionTimeout = c.SessionTimeout
	}
	if c.Dial == nil {
		c.Dial = new(net.Dialer).DialContext
	}
	if c.Logger == nil {
		c.Logger = logrus.StandardLogger()
	}
	if c.Release == nil {
		c.Release = func() {}
	}
	c.Chroot = strings.TrimSuffix(c.Chroot, "/")
	c.Remedy = cmp.Or(c.Remedy, "connect with the credentials of its owner")
	return c
}

func (c Config) identities() []string {
	if c.Secret == "" {
		return c.Credentials
	}
	return append(slices.Clip(c.Credentials), c.Secret)
}

// Session is one ZooKeeper session. It is safe for concurrent use.
type Session struct {
	id      int64
	chroot  string
	log     logrus.FieldLogger
	conn    *zk.Conn
	dialer  *dialer
	watches *watchTable

	self      owners // by its Credentials
	ownership Ownership
	denied    denial

	life context.Context // ends with the session, for the reason that Err returns
	end  context.CancelCauseFunc

	established chan int64 // receives the session's id
	released    chan struct{}
}

// Connect opens a session; ctx bounds only the connecting. It fails with
// ErrUnreachable, ErrNotZooKeeper, ErrNoChroot or ErrDenied, in one line that says what to do.
func Connect(ctx context.Context, cfg Config) (*Session, error) {
	cfg = cfg.withDefaults()
	if cfg.Chroot != "" && cfg.Chroot[0] != '/' {
		cfg.Release()
		return nil, fmt.Errorf("the ZooKeeper chroot %q must start with a slash", cfg.Chroot)
	}
	s := &Session{
		log:         cfg.Logger,
		watches:     newWatchTable(),
		self:        ownersFor(cfg.Credentials),
		ownership:   cfg.Ownership,
		denied:      denial(cfg.Remedy),
		established: make(chan int64, 1),
		released:    make(chan struct{}),
	}
	s.life, s.end = context.WithCancelCause(context.Background())
	s.dialer = &dialer{session: s, cfg: cfg, failures: map[string]error{}, parked: make(chan struct{}, 1)}

	conn, events, err := zk.Connect(cfg.Servers, cfg.SessionTimeout,
		zk.WithHostProvider(s.dialer), zk.WithDialer(s.dialer.dial), zk.WithEventCallback(s.watches.dispatch),
		zk.WithLogger(debugLogger{cfg.Logger}), zk.WithLogInfo(false), zk.WithMaxBufferSize(maxReplyBytes))
	if err != nil {
		s.end(err)
		cfg.Release()
		return nil, fmt.Errorf("connect to ZooKeeper: %w", err)
	}
	s.conn = conn
	go s.releaseAtEnd(events)

	if err := s.establish(ctx, cfg); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Session) establish(ctx context.Context, cfg Config) error {
	select {
	case s.id = <-s.established:
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-s.Done():
		return s.Err()
	case <-time.After(cfg.ConnectionTimeout):
		s.end(s.dialer.diagnose())
		return s.Err()
	}
	if cfg.Chroot == "" {
		return nil
	}
	err := s.enterChroot(ctx, cfg.Chroot, cfg.CreateChroot)
	if errors.Is(err, ErrNotFound) {
		return fmt.Errorf("%w: %q; use the path in the brokers' zookeeper.connect, or start a broker, which creates it",
			ErrNoChroot, cfg.Chroot)
	}
	return err
}

// releaseAtEnd stops the library's goroutines once the session has ended.
func (s *Session) releaseAtEnd(events <-chan zk.Event) {
	defer close(s.released)
	defer s.dialer.cfg.Release()
	<-s.Done()
	// A clean close removes our ephemeral nodes at once, but needs the connection.
	if !errors.Is(s.Err(), ErrClosed) {
		s.dialer.hangUp()
		<-s.dialer.parked // anywhere else the library takes a second to close
	}
	s.conn.Close()
	s.dialer.hangUp()
	for open := true; open; {
		_, open = <-events // closed by the library's last goroutine
	}
}

// rooted puts the chroot before a path. What is no path stays so, for the library to refuse.
func (s *Session) rooted(path string) string {
	switch {
	case s.chroot == "" || !strings.HasPrefix(path, "/"):
		return path
	case path == "/":
		return s.chroot
	}
	return s.chroot + path
}

// ID returns the id that ZooKeeper records as the owner of ephemeral nodes.
func (s *Session) ID() int64 { return s.id }

// Done is closed when the session has been closed or has expired. A session
// that hears nothing from ZooKeeper for its whole timeout counts as expired,
// though its ephemeral nodes may linger.
func (s *Session) Done() <-chan struct{} { return s.life.Done() }

// Err returns nil until Done is closed, and then ErrExpired or ErrClosed.
func (s *Session) Err() error { return context.Cause(s.life) }

// Close ends the session, which removes its ephemeral nodes if ZooKeeper is
// within reach. It may be called more than once.
func (s *Session) Close() {
	s.end(ErrClosed)
	<-s.released
}

// debugLogger demotes the library's chatter; failures reach callers as errors.
type debugLogger struct{ log logrus.FieldLogger }

func (l debugLogger) Printf(format string, args ...any) { l.log.Debugf("zookeeper: "+format, args...) }
