package embedded

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"time"
)

const (
	// maxFrameBytes is the default of Apache's jute.maxbuffer. As there, a
	// longer request ends the connection.
	maxFrameBytes = 1<<20 - 1
	// maxPathBytes keeps a path within the store's key size. Creating a longer
	// one is answered with BadArguments.
	maxPathBytes = 32_000
	// maxGrants bounds an ACL. A longer one is answered with InvalidACL.
	maxGrants = 64
	// A connection that gives more identities, or a longer one, is answered with AuthFailed.
	maxIdentities      = 16
	maxCredentialBytes = 512

	// maxQueuedBytes is how much output may wait for a client before its
	// requests are no longer read.
	maxQueuedBytes = 4 << 20
	// maxWatchBytes bounds one connection's watches, at about half a million.
	// One more ends the connection.
	maxWatchBytes = 128 << 20
	// maxHeldBytes bounds all connections' watches, output and unfinished
	// frames together. Beyond it, the one that holds most is closed.
	maxHeldBytes = 160 << 20
	// maxStrangerBytes takes the place of maxFrameBytes and maxQueuedBytes for a stranger.
	maxStrangerBytes = 16 << 10

	// maxConnections is how many are served at once; more are closed unread.
	maxConnections = 4096
	// maxStrangers is how many of them may be strangers. One more takes the place of the oldest.
	maxStrangers = 1024
	// maxSessions counts those that await their clients too. One more ends the one of them that would wait longest.
	maxSessions = 2 * maxConnections

	// clientTimeout is how long a connection may take to ask for a session, to
	// finish a frame, or to read its last output once it has no session.
	clientTimeout = 10 * time.Second

	// warningInterval spaces out the warnings about refused clients.
	warningInterval = time.Second
)

// allowance returns limit, or a stranger's.
func (c *conn) allowance(limit int64) int64 {
	if c.isStranger() {
		return maxStrangerBytes
	}
	return limit
}

// account brings up to date the memory that counts as the connection's.
func (c *conn) account() {
	var held int64
	if c.state != closed {
		held = c.frameBytes + int64(c.watchBytes) + c.queued - c.written
	}
	c.server.held += held - c.held
	c.held = held
}

// shed closes connections until what they hold is within bounds.
func (s *Server) shed() {
	for s.held > maxHeldBytes {
		greediest := greatest(maps.Keys(s.conns), func(c *conn) int64 { return c.held })
		greediest.refuse(fmt.Errorf("clients hold over %d bytes, and it holds most", maxHeldBytes))
	}
}

// makeRoomForStranger reports false if the server is full of others.
func (s *Server) makeRoomForStranger() bool {
	if len(s.strangers) >= maxStrangers || len(s.conns) >= maxConnections && len(s.strangers) > 0 {
		oldest := greatest(maps.Keys(s.strangers), func(c *conn) int64 { return -c.number })
		oldest.refuse(errors.New("it has not said who it is, and newer connections need the room"))
	}
	return len(s.conns) < maxConnections
}

func (s *Server) makeRoomForSession() {
	if len(s.sessions) < maxSessions {
		return
	}
	s.endSession(greatest(maps.Values(s.sessions), func(candidate *session) time.Duration {
		if candidate.conn != nil {
			return -longestTimeout
		}
		return time.Until(candidate.deadline)
	}))
}

func greatest[T any, M cmp.Ordered](items iter.Seq[T], measure func(T) M) (found T) {
	var most M
	first := true
	for item := range items {
		if m := measure(item); first || m > most {
			found, most, first = item, m, false
		}
	}
	return found
}
