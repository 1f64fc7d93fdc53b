package embedded

import (
	"crypto/rand"
	"crypto/subtle"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"time"
)

// session is a client's lease on its ephemeral nodes. It outlives connections
// and restarts of the server.
type session struct {
	id       int64
	password []byte
	timeout  time.Duration

	admitted bool  // one of its connections has been more than a stranger
	conn     *conn // nil while the client is away
	deadline time.Time
	timer    *time.Timer
}

// encode writes what the store and a connect response both hold.
func (s *session) encode(e *encoder) {
	e.int32(int32(s.timeout.Milliseconds()))
	e.int64(s.id)
	e.bytes(s.password)
}

// decodeSession reads a stored session, or the one a connect request asks for.
func decodeSession(d *decoder) *session {
	return &session{timeout: time.Duration(d.int32()) * time.Millisecond, id: d.int64(), password: d.bytes()}
}

// connect answers a connection's first frame, which opens or resumes a
// session. An error ends the connection without a reply.
func (c *conn) connect(d *decoder) error {
	s := c.server
	_, seen, asked := d.int32(), d.int64(), decodeSession(d)
	if d.err != nil {
		return fmt.Errorf("its first message is not a connect request: %w", d.err)
	}
	if seen > s.tree.zxid {
		return fmt.Errorf("it has seen zxid %#x and this server's latest is %#x, so it knew another "+
			"or a newer store; restart the client, or restore that store", seen, s.tree.zxid)
	}

	granted := s.grant(asked)
	var reply encoder
	reply.int32(protocolVersion)
	if granted != nil {
		granted.encode(&reply)
	} else {
		// A timeout and an id of zero say that the session has expired.
		(&session{password: make([]byte, passwordBytes)}).encode(&reply)
	}
	if knowsReadOnly := len(d.buf) > 0; knowsReadOnly {
		reply.bool(false)
	}
	c.send(reply.buf)
	if granted == nil {
		c.finish()
		return nil
	}

	if previous := granted.conn; previous != nil {
		previous.session = nil
		previous.abort()
	}
	granted.conn, c.session = c, granted
	s.touch(granted)
	if !s.private() {
		c.admit()
	}
	return nil
}

// grant returns the session asked for, or nil if it is gone or the password
// is wrong.
func (s *Server) grant(asked *session) *session {
	granted := s.sessions[asked.id]
	if asked.id == 0 {
		granted = s.openSession()
	} else if granted == nil || subtle.ConstantTimeCompare(granted.password, asked.password) == 0 {
		return nil
	}
	timeout := min(max(asked.timeout, s.cfg.MinSessionTimeout), s.cfg.MaxSessionTimeout)
	if granted.timeout != timeout {
		granted.timeout = timeout
		s.pending.sessions[granted.id] = struct{}{}
	}
	return granted
}

func (s *Server) openSession() *session {
	s.makeRoomForSession()
	opened := &session{password: randomBytes(passwordBytes)}
	// Ids are random so that a replaced store does not repeat them, and positive
	// because clients take a negative owner for a container or TTL node.
	for opened.id == 0 || s.sessions[opened.id] != nil {
		opened.id = int64(binary.BigEndian.Uint64(randomBytes(8)) >> 1)
	}
	s.sessions[opened.id] = opened
	s.pending.sessions[opened.id] = struct{}{}
	s.publish(s.tree.begin())
	return opened
}

func randomBytes(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b) // It cannot fail.
	return b
}

// touch starts a session's timeout afresh.
func (s *Server) touch(live *session) {
	live.deadline = time.Now().Add(live.timeout)
	if live.timer == nil {
		live.timer = time.AfterFunc(live.timeout, func() { s.expire(live) })
	} else {
		live.timer.Reset(live.timeout)
	}
}

func (s *Server) expire(silent *session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Any of these may have happened while the timer waited for the lock.
	if s.stopped || s.sessions[silent.id] != silent || time.Now().Before(silent.deadline) {
		return
	}
	s.cfg.Logger.WithField("session", fmt.Sprintf("%#x", silent.id)).WithField("timeout", silent.timeout).
		Info("A session of the embedded ZooKeeper expired")
	if silent.conn != nil {
		silent.conn.abort()
	}
	s.endSession(silent)
}

// endSession removes a session and its ephemeral nodes under one zxid.
func (s *Server) endSession(ended *session) {
	if s.sessions[ended.id] != ended {
		return
	}
	ended.timer.Stop()
	delete(s.sessions, ended.id)
	s.pending.sessions[ended.id] = struct{}{}
	x := s.tree.begin()
	for _, path := range slices.Sorted(maps.Keys(s.tree.ephemerals[ended.id])) {
		x.remove(path)
	}
	s.publish(x)
}
