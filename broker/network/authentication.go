package network

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"fmt"

	"gregor/conf"
	"gregor/protocol"
)

const maxUnauthenticatedBytes = 16 << 10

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
func (c *Conn) SetStage(stage Stage) { c.stage = stage }

// TrustAsBroker gives the connection what is kept in reserve for other brokers.
func (c *Conn) TrustAsBroker() { c.isBroker = true }

func (c *Conn) unauthenticatedLength() (int, error) {
	arrived := c.buffer[c.start:c.end]
	if len(arrived) < protocol.SizeBytes {
		return 0, nil
	}
	size := binary.BigEndian.Uint32(arrived)
	if size > maxUnauthenticatedBytes {
		return 0, fmt.Errorf("a frame of %d bytes came before authentication, where the limit is %d", size, maxUnauthenticatedBytes)
	}
	if c.stage == BareTokens {
		return protocol.SizeBytes + int(size), nil
	}
	length, _, err := protocol.ParsePrefix(arrived, maxUnauthenticatedBytes)
	return length, err
}

func (c *Conn) handshake() error {
	secured, ok := c.conn.(*tls.Conn)
	if !ok {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.server.ctx, conf.MaxRequestStall)
	defer cancel()
	return secured.HandshakeContext(ctx)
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
