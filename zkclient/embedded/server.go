package embedded

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"
)

// acceptRetryDelay is the pause after a failed accept, as when the process is
// out of file descriptors.
const acceptRetryDelay = 100 * time.Millisecond

// Server is a running ZooKeeper server.
type Server struct {
	cfg      Config
	listener net.Listener
	store    Store
	running  sync.WaitGroup
	done     chan struct{}

	// mu guards everything below, and all sessions and connections. It is not
	// held while waiting for the store or a client.
	mu        sync.Mutex
	tree      *tree
	sessions  map[int64]*session
	conns     map[*conn]struct{}
	strangers map[*conn]struct{} // among conns
	accepted  int64              // connections so far
	held      int64              // bytes, by all connections
	warned    time.Time          // when a refusal was last logged
	watchers  index[watch, *conn]
	pending   batch
	work      *sync.Cond // pending has grown, or the server has stopped
	stopped   bool
	err       error
}

// Serve is Start on a listener and a store of the caller's making, such as a
// simulation's. It ignores cfg.Listen, cfg.Dir and cfg.Privacy, and is private
// if there are cfg.Secrets. It closes both when the server stops or fails to start.
func Serve(listener net.Listener, store Store, cfg Config) (*Server, error) {
	cfg, err := cfg.withDefaults()
	s := &Server{
		cfg: cfg, listener: listener, store: store, done: make(chan struct{}),
		tree: newTree(), sessions: map[int64]*session{}, conns: map[*conn]struct{}{},
		strangers: map[*conn]struct{}{}, watchers: index[watch, *conn]{}, pending: newBatch(),
	}
	s.work = sync.NewCond(&s.mu)
	if err == nil {
		err = store.Load(s.restore)
	}
	if err != nil {
		_ = listener.Close()
		_ = store.Close()
		return nil, err
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	for _, session := range s.sessions {
		s.touch(session)
		// It may be from when anyone could open one, and its ephemeral nodes would stay.
		if s.private() {
			s.endSession(session)
		}
	}
	s.running.Go(s.accept)
	go s.run()
	return s, nil
}

// Addr returns the host:port that the server listens on.
func (s *Server) Addr() string { return s.listener.Addr().String() }

// Secret returns what admits a client to a private server, and is empty for any other.
func (s *Server) Secret() string {
	if !s.private() {
		return ""
	}
	return s.cfg.Secrets[0]
}

// Close stops the server, waits for Done and returns Err. Sessions stay in the
// store for the next start. It may be called more than once.
func (s *Server) Close() error {
	s.stop(nil)
	<-s.done
	return s.Err()
}

// Done is closed once the server has stopped and let go of its port and store,
// because of Close or because the store failed.
func (s *Server) Done() <-chan struct{} { return s.done }

// Err returns the failure that stopped the server, if one did.
func (s *Server) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

func (s *Server) run() {
	defer close(s.done)
	if err := s.commitUntilStopped(); err != nil {
		s.stop(fmt.Errorf("the embedded ZooKeeper stopped: %w", err))
	}
	s.running.Wait()
	s.stop(s.store.Close())
}

// stop ends all service, and keeps the first cause that is not nil.
func (s *Server) stop(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = cmp.Or(s.err, cause)
	if s.stopped {
		return
	}
	s.stopped = true
	_ = s.listener.Close()
	for c := range s.conns {
		c.abort()
	}
	for _, session := range s.sessions {
		session.timer.Stop()
	}
	s.work.Signal()
}

func (s *Server) accept() {
	for {
		socket, err := s.listener.Accept()
		switch {
		case err == nil:
			s.serve(socket)
		case errors.Is(err, net.ErrClosed):
			return
		default:
			s.cfg.Logger.WithError(err).Warn("The embedded ZooKeeper cannot accept a connection")
			time.Sleep(acceptRetryDelay)
		}
	}
}

func (s *Server) serve(socket net.Conn) {
	c := newConn(s, socket)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.stopped:
		c.abort()
	case !s.makeRoomForStranger():
		c.refuse(fmt.Errorf("%d connections are open already", maxConnections))
	default:
		s.accepted++
		s.conns[c], s.strangers[c], c.number = struct{}{}, struct{}{}, s.accepted
		s.running.Go(c.read)
		s.running.Go(c.write)
	}
}
