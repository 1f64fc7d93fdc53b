package zktest

import (
	"net"
	"sync"
	"syscall"
	"testing"
)

// Relay carries connections, and fails on demand. Each of Cut, Refuse, Stall,
// StallReplies and Restore replaces the one before it.
type Relay struct {
	running sync.WaitGroup

	mu      sync.Mutex
	changed *sync.Cond
	fault   fault
	links   map[*link]struct{}
}

type fault struct{ cut, refuse, holdRequests, holdReplies bool }

// link is one forwarded connection.
type link struct{ client, server net.Conn }

// NewRelay returns a relay that stops when the test ends.
func NewRelay(t testing.TB) *Relay {
	r := &Relay{links: map[*link]struct{}{}}
	r.changed = sync.NewCond(&r.mu)
	t.Cleanup(func() {
		r.Cut()
		r.running.Wait()
	})
	return r
}

// Dial returns a connection that leads through the relay to the one that dial makes.
func (r *Relay) Dial(dial func() (net.Conn, error)) (net.Conn, error) {
	r.mu.Lock()
	fault := r.fault
	r.mu.Unlock()
	if fault.refuse {
		return nil, syscall.ECONNREFUSED
	} else if fault.cut {
		return nil, syscall.EHOSTUNREACH
	}
	server, err := dial()
	if err != nil {
		return nil, err
	}
	near, far := net.Pipe()
	r.open(&link{far, server})
	return near, nil
}

// Cut closes every connection, dropping the bytes that a stall held back, and
// closes new ones as they arrive.
func (r *Relay) Cut() { r.set(fault{cut: true}) }

// Refuse is Cut, but Dial fails as if nothing were listening.
func (r *Relay) Refuse() { r.set(fault{cut: true, refuse: true}) }

// Stall holds back everything in both directions, a close included. New
// connections are accepted and then hear nothing.
func (r *Relay) Stall() { r.set(fault{holdRequests: true, holdReplies: true}) }

// StallReplies lets requests through and holds back what the server sends.
// Followed by Cut, it loses the reply to a request that took effect.
func (r *Relay) StallReplies() { r.set(fault{holdReplies: true}) }

// Restore forwards again, starting with whatever a stall held back.
func (r *Relay) Restore() { r.set(fault{}) }

func (r *Relay) set(f fault) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fault = f
	if f.cut {
		for l := range r.links {
			r.drop(l)
		}
	}
	r.changed.Broadcast()
}

// drop needs r.mu held.
func (r *Relay) drop(l *link) {
	_ = l.client.Close()
	_ = l.server.Close()
	delete(r.links, l)
}

func (r *Relay) open(l *link) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.fault.cut {
		r.drop(l)
		return
	}
	r.links[l] = struct{}{}
	r.running.Go(func() { r.forward(l, l.server, l.client, &r.fault.holdRequests) })
	r.running.Go(func() { r.forward(l, l.client, l.server, &r.fault.holdReplies) })
}

// forward copies one direction of l, pausing while *held.
func (r *Relay) forward(l *link, to, from net.Conn, held *bool) {
	buf := make([]byte, 32<<10)
	for {
		n, err := from.Read(buf)
		r.awaitRelease(l, held)
		if err != nil {
			break
		}
		if _, err := to.Write(buf[:n]); err != nil {
			break
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.drop(l)
	r.changed.Broadcast()
}

func (r *Relay) awaitRelease(l *link, held *bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for {
		if _, open := r.links[l]; !open || !*held {
			return
		}
		r.changed.Wait()
	}
}
