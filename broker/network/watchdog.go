package network

import (
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"gregor/protocol"
)

const (
	// looksPerStall is how often a stalled connection is looked at before it is closed for holding contended
	// memory. Looks are counted, not time, so that a pause of the broker's own is not held against its clients.
	looksPerStall = 4
	// Progress is a part of the memory that is held, so that a trickle of bytes is none. A request that
	// arrives within the 30 seconds that clients allow makes enough, even in a buffer of twice its size.
	progressParts    = 64
	minProgressBytes = 16 << 10
)

// pace follows a transfer, to tell one that has stalled.
type pace struct {
	since time.Time // of the last progress; zero before the transfer
	bytes int64
	looks int
}

// observe notes that the transfer has reached bytes, and reports whether that is progress.
func (p *pace) observe(now time.Time, bytes int64, held int) bool {
	if !p.since.IsZero() && bytes-p.bytes < int64(max(held/progressParts, minProgressBytes)) {
		return false
	}
	*p = pace{since: now, bytes: bytes}
	return true
}

// held returns the memory that the connection has claimed.
func (c *Conn) held() int { return c.frames.held() + c.decoded.held() + c.responses.held() }

// checkContention counts a look at a stalled connection, and returns an error if it must make way for others.
func (c *Conn) checkContention(p *pace, doing string) error {
	if p.looks++; p.looks < looksPerStall {
		return nil
	}
	if claim := c.contendedClaim(); claim != nil {
		return protocol.PastLimit(claim.setting, "it stalled %s for connections.max.contended.stall.ms, with %d bytes that others wait for", doing, claim.held())
	}
	return nil
}

// contendedClaim returns a claim of the connection's that others wait for, or nil.
func (c *Conn) contendedClaim() *claim {
	for _, claim := range []*claim{&c.frames, &c.decoded, &c.responses} {
		if claim.contended() {
			return claim
		}
	}
	return nil
}

func (s *Server) lookInterval() time.Duration { return s.limits.MaxContendedStall / looksPerStall }

// spell numbers the times that a connection is in some state. It is odd during one.
type spell struct{ atomic.Uint32 }

func (s *spell) active() bool { return s.Load()%2 == 1 }

func (s *spell) begin() {
	if n := s.Load(); n%2 == 0 {
		s.CompareAndSwap(n, n+1)
	}
}

func (s *spell) end() {
	if n := s.Load(); n%2 == 1 {
		s.CompareAndSwap(n, n+1)
	}
}

// watchdog closes a connection that stalls anywhere but in a read. Reads have deadlines,
// but a TLS connection does not survive one on a write. Its timer runs only while there is a spell to watch.
type watchdog struct {
	conn *Conn
	// The connection is sending, is in a request that waits, or is waiting for memory.
	sending, parked, queued spell
	awaited                 atomic.Pointer[pool]
	armed                   atomic.Bool
	hurry                   chan struct{}

	mu    sync.Mutex
	timer *time.Timer
	seen  [3]uint32
	turns uint32 // of awaited, at the last look
	pace  pace
}

// watch begins a spell, or goes on with it, and sees that the timer runs.
func (w *watchdog) watch(s *spell) {
	s.begin()
	if !w.armed.Load() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.arm()
	}
}

// watchIfHolding spares the timer to the many requests that wait and hold nothing.
func (w *watchdog) watchIfHolding() {
	if w.parked.active() && w.conn.held() > 0 {
		w.watch(&w.parked)
	}
}

func (w *watchdog) arm() {
	w.armed.Store(true)
	if interval := w.conn.server.lookInterval(); w.timer == nil {
		w.timer = time.AfterFunc(interval, w.look)
	} else {
		w.timer.Reset(interval)
	}
}

func (w *watchdog) look() {
	w.mu.Lock()
	defer w.mu.Unlock()
	c, now := w.conn, time.Now()
	w.armed.Store(false) // first, so that a spell which begins after the loads below arms it again
	if spells := [...]uint32{w.sending.Load(), w.parked.Load(), w.queued.Load()}; spells != w.seen {
		w.seen, w.pace = spells, pace{}
	}
	sending, queued := w.sending.active(), w.queued.active()
	if !sending && !queued && (!w.parked.active() || c.held() == 0) {
		return
	}
	if !sending && !queued && c.HoldsUpOthers() {
		select {
		case w.hurry <- struct{}{}:
			w.pace.looks = min(w.pace.looks, 1) // it needs time to respond
		default:
		}
	}
	var err error
	switch limit := c.server.limits.MaxResponseStall; {
	case !sending && wasReset(c.raw):
		err = syscall.ECONNRESET
	case w.pace.observe(now, c.Sent(), c.held()):
		w.pace.looks++ // the spell is up to one interval old
	case queued && w.queueMoved(): // the broker is busy, and this is no stall
	case !sending:
		err = c.checkContention(&w.pace, "in a request that waits")
	case now.Sub(w.pace.since) >= limit:
		err = protocol.PastLimit("connections.max.response.stall.ms", "it read next to nothing of its response for %v", limit)
	default:
		err = c.checkContention(&w.pace, "in reading its response")
	}
	if err != nil {
		c.fail(err)
	} else if c.ctx.Err() == nil {
		w.arm()
	}
}

func (w *watchdog) queueMoved() bool {
	before := w.turns
	w.turns = w.awaited.Load().turns.Load()
	return w.turns != before
}

func (w *watchdog) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer != nil {
		w.timer.Stop()
	}
}
