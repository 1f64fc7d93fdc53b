package network

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"net"
	"time"

	"gregor/protocol"
)

// Stage is how far a connection has come with SASL.
type Stage uint8

// Until a connection is Authenticated, its frames must be small.
const (
	Authenticated Stage = iota
	Authenticating
	// BareTokens follows version 0 of the handshake: frames have a size and no header.
	BareTokens
)

// Stage returns how the next frame is read.
func (c *Conn) Stage() Stage { return c.stage }

// SetStage changes how the frames that Next has not yet returned are read.
func (c *Conn) SetStage(stage Stage) {
	if c.stage = stage; stage == Authenticated {
		c.stopLoginTimer()
	} else {
		c.startLoginTimer()
	}
}

// TrustAsBroker gives the connection the memory and the room that are kept for other brokers.
func (c *Conn) TrustAsBroker() {
	if !c.isBroker.Load() {
		c.isBroker.Store(true)
		c.server.door.keepAsBroker(c)
	}
}

func (c *Conn) unauthenticatedLength(arrived []byte) (int, error) {
	if len(arrived) < protocol.SizeBytes {
		return 0, nil
	}
	size, most := binary.BigEndian.Uint32(arrived), c.server.maxLoginBytes
	if size > uint32(most) {
		return 0, protocol.PastLimit("sasl.server.max.receive.size", "a frame of %d bytes came before authentication, where the limit is %d", size, most)
	}
	if c.stage == BareTokens {
		return protocol.SizeBytes + int(size), nil
	}
	length, _, err := protocol.ParsePrefix(arrived, c.server.limits)
	return length, err
}

// handshake does TLS's part of authentication, and starts the time that the client has for all of it.
func (c *Conn) handshake() error {
	if secured, ok := c.conn.(*tls.Conn); ok {
		c.startLoginTimer()
		// On a goroutine of its own, so that the deep stack of the handshake does not stay with an idle connection.
		done := make(chan error)
		go func() { done <- secured.Handshake() }()
		if err := <-done; err != nil {
			return c.explainHandshake(err)
		}
	}
	c.SetStage(c.stage)
	return nil
}

func (c *Conn) startLoginTimer() {
	if limit := c.server.limits.MaxAuthenticationTime; c.loginTimer == nil {
		c.loginTimer = time.AfterFunc(limit, func() {
			c.fail(protocol.PastLimit("connections.max.authentication.ms", "it did not finish its handshake and authentication in %v", limit))
		})
	}
}

// tapped notes whether a TLS client has sent anything.
type tapped struct {
	net.Conn
	heard *bool
}

func (t tapped) Read(b []byte) (int, error) {
	n, err := t.Conn.Read(b)
	*t.heard = *t.heard || n > 0
	return n, err
}

func (c *Conn) stopLoginTimer() {
	if c.loginTimer != nil {
		c.loginTimer.Stop()
		c.loginTimer = nil
	}
}

// PeerCertificate returns the verified certificate that the client showed, or nil.
func (c *Conn) PeerCertificate() *x509.Certificate {
	if secured, ok := c.conn.(*tls.Conn); ok {
		if chains := secured.ConnectionState().VerifiedChains; len(chains) > 0 {
			return chains[0][0]
		}
	}
	return nil
}
