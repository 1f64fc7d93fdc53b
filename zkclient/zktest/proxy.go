package zktest

import (
	"net"
	"testing"
)

// Proxy is a Relay from a port to one address.
type Proxy struct {
	*Relay
	listener net.Listener
	target   string
}

// NewProxy starts a proxy to target that stops when the test ends.
func NewProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	return NewProxyAt(t, anyLoopbackPort, target)
}

// NewProxyAt is NewProxy on an address of the caller's choice.
func NewProxyAt(t testing.TB, listen, target string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		t.Fatalf("start a proxy: %v", err)
	}
	p := &Proxy{Relay: NewRelay(t), listener: listener, target: target}
	p.running.Go(p.accept)
	t.Cleanup(func() { _ = listener.Close() })
	return p
}

// Addr returns the address that clients dial.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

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
