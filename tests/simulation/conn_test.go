//go:build synctests

package simulation

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"syscall"
	"time"
)

// packet is data, or the end of a connection.
type packet struct {
	data []byte
	err  error
	due  time.Time
}

// conn is one end of a connection. The network's lock guards it, and its unexported methods need that held.
type conn struct {
	owner   *sockets
	local   netip.AddrPort
	peer    *conn
	dialled bool

	inbox    []packet
	changed  chan struct{}
	deadline time.Time // for reads
	// err is what every call gets once this end is closed or reset.
	err error
	// vanished says that this end lost power, and unanswered that this one has written to such a peer.
	vanished, unanswered bool
}

func (s *sockets) newConn(local netip.AddrPort) *conn {
	c := &conn{owner: s, local: local, changed: make(chan struct{}, 1)}
	s.conns[c] = true
	return c
}

func (c *conn) wake() {
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

func (c *conn) doomed() bool { return len(c.inbox) > 0 && c.inbox[len(c.inbox)-1].err != nil }

func (c *conn) receive(p packet, after time.Duration) {
	if c.err != nil || c.doomed() {
		return
	}
	p.due = time.Now().Add(after)
	if c.inbox = append(c.inbox, p); len(c.inbox) == 1 {
		c.wake()
	}
}

func (c *conn) send(p packet) {
	c.peer.receive(p, c.owner.transit(c.local.Addr(), c.peer.local.Addr()))
}

func (c *conn) fail() {
	if c.err == nil {
		c.err, c.inbox = syscall.ECONNRESET, nil
		c.wake()
	}
}

func (c *conn) shut() {
	if c.vanished {
		// Nobody is left to send again what has not got through.
		c.peer.inbox = slices.DeleteFunc(c.peer.inbox, func(p packet) bool { return c.owner.holds(c.local.Addr(), c.peer.local.Addr(), p.due) })
	} else {
		c.send(packet{err: io.EOF})
	}
	c.err, c.inbox = net.ErrClosed, nil
	delete(c.owner.conns, c)
	c.wake()
}

func (c *conn) Close() error {
	c.owner.mu.Lock()
	defer c.owner.mu.Unlock()
	if c.owner.conns[c] {
		c.shut()
	}
	return nil
}

func (c *conn) Write(data []byte) (int, error) {
	n := c.owner.network
	n.mu.Lock()
	defer n.mu.Unlock()
	if c.err != nil {
		return 0, &net.OpError{Op: "write", Net: "tcp", Err: c.err}
	}
	if c.unanswered = c.peer.vanished; c.unanswered && c.doomed() {
		// Its host is back, and says at once that it knows no such connection.
		c.inbox[len(c.inbox)-1].due = time.Now()
		c.wake()
	}
	if len(data) > 0 {
		c.send(packet{data: slices.Clone(data)})
	}
	if c.dialled && n.troubled(c.local.Addr(), c.peer.local.Addr(), func(t *trouble) bool { return t.losesReply != nil && t.losesReply(data, n.random) }) {
		c.fail()
	}
	return len(data), nil
}

func (c *conn) Read(b []byte) (int, error) {
	for {
		c.owner.mu.Lock()
		n, until, err := c.take(b)
		c.owner.mu.Unlock()
		if n > 0 || len(b) == 0 || errors.Is(err, io.EOF) {
			return n, err
		} else if err != nil {
			return 0, &net.OpError{Op: "read", Net: "tcp", Err: err}
		}
		var timeout <-chan time.Time
		if !until.IsZero() {
			timeout = time.After(time.Until(until))
		}
		select {
		case <-c.changed:
		case <-timeout:
		}
	}
}

// take moves what has arrived into b. If there is nothing, it says when to look again, if ever.
func (c *conn) take(b []byte) (n int, until time.Time, err error) {
	now := time.Now()
	if c.err != nil {
		return 0, until, c.err
	} else if until = c.deadline; !until.IsZero() && !now.Before(until) {
		return 0, until, os.ErrDeadlineExceeded
	}
	for n < len(b) && len(c.inbox) > 0 && !c.owner.holds(c.peer.local.Addr(), c.local.Addr(), c.inbox[0].due) {
		switch p := &c.inbox[0]; {
		case p.due.After(now):
			if until.IsZero() || p.due.Before(until) {
				until = p.due
			}
			return n, until, nil
		case p.err != nil && n > 0:
			return n, until, nil
		case p.err != nil:
			return 0, until, p.err
		default:
			copied := copy(b[n:], p.data)
			if n, p.data = n+copied, p.data[copied:]; len(p.data) == 0 {
				c.inbox = c.inbox[1:]
			}
		}
	}
	return n, until, nil
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.owner.mu.Lock()
	defer c.owner.mu.Unlock()
	c.deadline = t
	c.wake()
	return nil
}

func (c *conn) SetDeadline(t time.Time) error    { return c.SetReadDeadline(t) }
func (c *conn) SetWriteDeadline(time.Time) error { return nil }
func (c *conn) LocalAddr() net.Addr              { return net.TCPAddrFromAddrPort(c.local) }
func (c *conn) RemoteAddr() net.Addr             { return net.TCPAddrFromAddrPort(c.peer.local) }
