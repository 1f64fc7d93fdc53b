//go:build synctests

package simulation

import (
	"context"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"
)

const (
	// retransmission is how soon TCP tries again, and keepAlive how soon it probes an idle connection.
	retransmission = 200 * time.Millisecond
	keepAlive      = 15 * time.Second
)

type host = netip.Addr

// network is TCP in memory. Its buffers have no bound, so a write never waits.
type network struct {
	// latency is the most that a packet takes when nothing is wrong.
	latency time.Duration

	mu        sync.Mutex
	random    *rand.Rand
	troubles  []*trouble
	listeners map[netip.AddrPort]*listener
	conns     map[*conn]bool
	dark      map[host]bool // has no power
	lastPort  uint16
}

// trouble is what is wrong with the packets from some hosts to others.
type trouble struct {
	covers func(from, to host) bool
	// cut holds packets back until the trouble ends, when TCP sends them again.
	cut bool
	// refuses answers attempts to connect as a closed port does.
	refuses bool
	// delay is the most that is added to a packet's time.
	delay time.Duration
	// losesReply picks requests that arrive, and whose sender then finds its connection reset.
	losesReply func(request []byte, random *rand.Rand) bool

	since time.Time
}

func newNetwork(latency time.Duration, random *rand.Rand) *network {
	return &network{latency: latency, random: random, listeners: map[netip.AddrPort]*listener{}, conns: map[*conn]bool{}, dark: map[host]bool{}}
}

func (n *network) impose(t trouble) (lift func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	t.since = time.Now()
	n.troubles = append(n.troubles, &t)
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.troubles = slices.DeleteFunc(n.troubles, func(other *trouble) bool { return other == &t })
		for c := range n.conns {
			c.wake()
		}
	}
}

// reset breaks connections at both ends, with whatever is on its way.
func (n *network) reset(covers func(from, to host) bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for c := range n.conns {
		if covers(c.local.Addr(), c.peer.local.Addr()) {
			c.fail()
			c.peer.fail()
		}
	}
}

// The next three need n.mu.

func (n *network) troubled(from, to host, is func(*trouble) bool) bool {
	return slices.ContainsFunc(n.troubles, func(t *trouble) bool { return t.covers(from, to) && is(t) })
}

// holds reports whether a packet that is due at that time is held back.
func (n *network) holds(from, to host, due time.Time) bool {
	return n.troubled(from, to, func(t *trouble) bool { return t.cut && !due.Before(t.since) })
}

func (n *network) transit(from, to host) time.Duration {
	most := n.latency
	for _, t := range n.troubles {
		if t.covers(from, to) {
			most += t.delay
		}
	}
	return most/2 + time.Duration(n.random.Int64N(int64(most/2)+1))
}

// sockets are those of one process.
type sockets struct {
	*network
	host  host
	ended bool
}

// open starts a process, and its host if that had no power. Peers then learn that their connections to it are gone.
func (n *network) open(h host) *sockets {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.dark, h)
	for c := range n.conns {
		if c.peer.local.Addr() == h && c.peer.vanished && !c.doomed() {
			wait := keepAlive
			if c.unanswered {
				wait = retransmission
			}
			c.receive(packet{err: syscall.ECONNRESET}, wait)
		}
	}
	return &sockets{network: n, host: h}
}

// end closes a process's sockets as the system would, or without a word if the power has gone.
func (s *sockets) end(powerless bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended, s.dark[s.host] = true, s.dark[s.host] || powerless
	for _, l := range s.listeners {
		if l.owner == s {
			l.shut()
		}
	}
	for c := range s.conns {
		if c.owner == s {
			c.vanished = powerless
			c.shut()
		}
	}
}

func (s *sockets) dial(ctx context.Context, _, address string) (net.Conn, error) {
	to, err := netip.ParseAddrPort(address)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	wait := 2 * s.transit(s.host, to.Addr())
	s.mu.Unlock()
	for ; ; wait = retransmission {
		select {
		case <-ctx.Done():
			return nil, &net.OpError{Op: "dial", Net: "tcp", Err: ctx.Err()}
		case <-time.After(wait):
		}
		if c, err := s.knock(to); err != nil {
			return nil, &net.OpError{Op: "dial", Net: "tcp", Addr: net.TCPAddrFromAddrPort(to), Err: err}
		} else if c != nil {
			return c, nil
		}
	}
}

// knock returns nothing if there is no answer.
func (s *sockets) knock(to netip.AddrPort) (*conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l, now := s.listeners[to], time.Now()
	switch {
	case s.ended:
		return nil, net.ErrClosed
	case s.dark[to.Addr()] || s.holds(s.host, to.Addr(), now) || s.holds(to.Addr(), s.host, now):
		return nil, nil
	case l == nil || len(l.backlog) == cap(l.backlog) || s.troubled(s.host, to.Addr(), func(t *trouble) bool { return t.refuses }):
		return nil, syscall.ECONNREFUSED
	}
	s.lastPort++
	near, far := s.newConn(netip.AddrPortFrom(s.host, s.lastPort)), l.owner.newConn(to)
	near.peer, far.peer, near.dialled = far, near, true
	l.backlog <- far
	return near, nil
}

type listener struct {
	owner   *sockets
	address netip.AddrPort
	backlog chan *conn
}

func (s *sockets) listen(_, address string) (net.Listener, error) {
	at, err := netip.ParseAddrPort(address)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return nil, net.ErrClosed
	} else if s.listeners[at] != nil {
		return nil, syscall.EADDRINUSE
	}
	s.listeners[at] = &listener{owner: s, address: at, backlog: make(chan *conn, 1024)}
	return s.listeners[at], nil
}

func (l *listener) Accept() (net.Conn, error) {
	if c, open := <-l.backlog; open {
		return c, nil
	}
	return nil, net.ErrClosed
}

func (l *listener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.address) }

func (l *listener) Close() error {
	l.owner.mu.Lock()
	defer l.owner.mu.Unlock()
	if l.owner.listeners[l.address] == l {
		l.shut()
		for c := range l.backlog {
			c.shut()
		}
	}
	return nil
}

func (l *listener) shut() {
	delete(l.owner.listeners, l.address)
	close(l.backlog)
}
