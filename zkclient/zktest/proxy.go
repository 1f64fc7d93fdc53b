package zktest

import (
	"net"
	"sync"
	"testing"
)

// Proxy forwards loopback TCP connections to one address, and fails on demand.
// Each of Cut, Stall, StallReplies and Restore replaces the one before it.
type Proxy struct {
	listener net.Listener
	target   string
	running  sync.WaitGroup

	mu      sync.Mutex
	changed *sync.Cond
	fault   fault
	links   map[*link]struct{}
}

type fault struct{ cut, holdRequests, holdReplies bool }

// link is one forwarded connection.
type link struct{ client, server net.Conn }

// NewProxy starts a proxy to target that stops when the test ends.
func NewProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", anyLoopbackPort)
	if err != nil {
		t.Fatalf("start a proxy: %v", err)
	}
	p := &Proxy{listener: listener, target: target, links: map[*link]struct{}{}}
	p.changed = sync.NewCond(&p.mu)
	p.running.Go(p.accept)
	t.Cleanup(func() {
		_ = listener.Close()
		p.Cut()
		p.running.Wait()
	})
	return p
}

// Addr returns the address that clients dial.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Cut closes every connection, dropping the bytes that a stall held back, and
// closes new ones as they arrive.
func (p *Proxy) Cut() { p.set(fault{cut: true}) }

// Stall holds back everything in both directions, a close included. New
// connections are accepted and then hear nothing.
func (p *Proxy) Stall() { p.set(fault{holdRequests: true, holdReplies: true}) }

// StallReplies lets requests through and holds back what the server sends.
// Followed by Cut, it loses the reply to a request that took effect.
func (p *Proxy) StallReplies() { p.set(fault{holdReplies: true}) }

// Restore forwards again, starting with whatever a stall held back.
func (p *Proxy) Restore() { p.set(fault{}) }

func (p *Proxy) set(f fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fault = f
	if f.cut {
		for l := range p.links {
			p.drop(l)
		}
	}
	p.changed.Broadcast()
}

// drop needs p.mu held.
func (p *Proxy) drop(l *link) {
	_ = l.client.Close()
	_ = l.server.Close()
	delete(p.links, l)
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		server, err := net.Dial("tcp", p.target)
		if err != nil {
			_ = client.Close()
			continue
		}
		p.open(&link{client, server})
	}
}

func (p *Proxy) open(l *link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.fault.cut {
		p.drop(l)
		return
	}
	p.links[l] = struct{}{}
	p.running.Go(func() { p.forward(l, l.server, l.client, &p.fault.holdRequests) })
	p.running.Go(func() { p.forward(l, l.client, l.server, &p.fault.holdReplies) })
}

// forward copies one direction of l, pausing while *held.
func (p *Proxy) forward(l *link, to, from net.Conn, held *bool) {
	buf := make([]byte, 32<<10)
	for {
		n, err := from.Read(buf)
		p.awaitRelease(l, held)
		if err != nil {
			break
		}
		if _, err := to.Write(buf[:n]); err != nil {
			break
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.drop(l)
	p.changed.Broadcast()
}

func (p *Proxy) awaitRelease(l *link, held *bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		if _, open := p.links[l]; !open || !*held {
			return
		}
		p.changed.Wait()
	}
}
