package network

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"net"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
)

// Conn is a client's connection. Await and Next read requests; the Writer queues responses, and Flush sends them.
type Conn struct {
	*protocol.Writer
	// Listener is the name of the listener that the client came through.
	Listener string

	server *Server
	// conn is raw, or TLS over it.
	conn, raw net.Conn
	// ctx ends when the server closes, or with the reason for which the connection was cut off.
	ctx    context.Context
	cancel context.CancelCauseFunc
	seat   seat

	stage      Stage
	loginTimer *time.Timer
	// isBroker says that the client has been allowed what only brokers are.
	isBroker atomic.Bool
	// heard says that bytes have come, spoke that a request has been handed out, and used that one other than ApiVersions has.
	heard, spoke, used bool

	buffer     []byte // own, *pooled, or what Park kept
	start, end int    // the bytes that have arrived and that Next has not returned
	pooled     *[]byte
	// filled says that the last read used all the room it had, so a larger buffer would save reads.
	filled bool
	// parks says that the connection is likely to be parked, so it should read little ahead.
	parks bool
	// awaited is the length of the frame that Await has made room for.
	awaited int

	frames, decoded, responses claim
	// roundBytes is what the frames since Await take once decoded.
	roundBytes int
	lastKey    kmsg.Key
	trim       func() bool

	pace               pace
	lastLook, deadline time.Time
	watchdog           watchdog
	hangUp             hangUpWatch
	own                [ownBufferBytes]byte
}

func newConn(server *Server, listener Listener, raw net.Conn) *Conn {
	c := &Conn{Listener: listener.Name, server: server, conn: raw, raw: raw}
	out := raw
	if listener.TLS != nil {
		socket := &batchingSocket{Conn: tapped{raw, &c.heard}}
		c.conn = tls.Server(socket, listener.TLS)
		out = batchingWriter{c.conn, socket}
	}
	if listener.SASL {
		c.stage = Authenticating
	}
	c.Writer, c.buffer, c.watchdog.conn, c.watchdog.hurry = protocol.NewWriter(out), c.own[:], c, make(chan struct{}, 1)
	c.ctx, c.cancel = context.WithCancelCause(server.ctx)
	c.frames.budget, c.decoded.budget, c.responses.budget = server.frames, server.decoded, server.responses
	c.frames.conn, c.decoded.conn, c.responses.conn = c, c, c
	c.seat.host, _, _ = net.SplitHostPort(raw.RemoteAddr().String()) // listeners are TCP's
	return c
}

// ClientHost returns the client's address without its port.
func (c *Conn) ClientHost() string { return c.seat.host }

// Abort ends the connection from any goroutine.
func (c *Conn) Abort() { _ = c.raw.Close() }

// fail cuts the connection off from any goroutine. A reset also frees what the system holds of its responses.
func (c *Conn) fail(reason error) {
	c.cancel(reason)
	if tcp, ok := c.raw.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	c.Abort()
}

// close gives back all that the connection holds, once its handler has returned.
func (c *Conn) close() {
	c.Abort()
	c.cancel(nil)
	c.watchdog.stop()
	c.stopLoginTimer()
	c.end = 0
	c.shrink()
	c.frames.trim(0)
	c.decoded.trim(0)
	c.responses.trim(0)
	c.server.door.leave(c)
}

// Next returns the next whole frame that has arrived and that there is memory to
// handle, or nil. Frames stay valid until Await or Release.
func (c *Conn) Next() []byte {
	c.watchdog.parked.end()
	length := c.awaited
	if c.awaited = 0; length == 0 {
		var bytes int
		var err error
		if length, err = c.nextLength(); err != nil || length == 0 || length > c.end-c.start {
			return nil // Await reports any error, once the requests before it are answered
		}
		frame := c.buffer[c.start : c.start+length]
		if bytes, err = c.weigh(frame); err != nil || c.changesKind(frame) || !c.joinRound(bytes) {
			return nil
		}
	}
	c.start += length
	frame := c.buffer[c.start-length : c.start : c.start]
	if c.spoke = true; c.stage == Authenticated {
		c.lastKey = keyOf(frame)
		c.used = c.used || c.lastKey != kmsg.ApiVersions
		c.frames.regular = c.frames.regular || length > ownBufferBytes
	}
	return frame
}

func keyOf(frame []byte) kmsg.Key {
	return kmsg.Key(binary.BigEndian.Uint16(frame[protocol.SizeBytes:]))
}

// nextLength returns the length of the next frame, or zero if too little of it has arrived to tell.
func (c *Conn) nextLength() (int, error) {
	arrived := c.buffer[c.start:c.end]
	if c.stage != Authenticated {
		return c.unauthenticatedLength(arrived)
	}
	length, interBroker, err := protocol.ParsePrefix(arrived, c.server.limits)
	if c.seat.refusal != nil && length > 0 && !interBroker && !c.isBroker.Load() && keyOf(arrived) != kmsg.ApiVersions {
		return 0, c.seat.refusal
	}
	return length, err
}

// Release gives up the frames that Next has returned, and their memory if others are short of it or a long wait may follow.
// A connection that holds memory through such a wait is told to Hurry if others need it, and then cut off.
func (c *Conn) Release(beforeWait bool) {
	if c.start > 0 {
		c.start, c.end = 0, copy(c.buffer, c.buffer[c.start:c.end])
	}
	if beforeWait || c.pooled == nil || c.frames.scarce() {
		c.shrink()
	}
	if beforeWait {
		c.watchdog.parked.begin()
		c.watchdog.watchIfHolding()
	}
}

// HoldsUpOthers reports whether they wait for memory that the connection holds.
func (c *Conn) HoldsUpOthers() bool { return c.contendedClaim() != nil }

// Hurry receives when that was so during a request's wait, which should then be answered as it stands.
func (c *Conn) Hurry() <-chan struct{} { return c.watchdog.hurry }

// ExpectParking keeps the connection from reading far ahead, so that Park can give back all its memory.
func (c *Conn) ExpectParking() { c.parks = true }

// Park is Release before a wait that the broker imposes. What was read ahead moves out of the budget, if it is little.
func (c *Conn) Park() {
	if c.Release(true); c.pooled != nil && c.end <= parkedBytes {
		c.setAside()
	}
}

// Await blocks until Next has a frame to return.
func (c *Conn) Await() error {
	c.watchdog.parked.end()
	if c.Release(false); c.decoded.scarce() {
		c.TrimDecoded()
	}
	for c.pace = (pace{}); ; {
		length, err := c.nextLength()
		if err != nil {
			return c.explain(err)
		}
		if length > 0 && length <= c.end {
			if c.changesKind(c.buffer) {
				c.TrimDecoded()
			}
			bytes, err := c.weigh(c.buffer[:length])
			if err == nil {
				c.awaited, err = length, c.beginRound(bytes)
			}
			return err
		}
		if err := c.grow(length); err != nil {
			return err
		}
		if err := c.read(c.readLimit(length)); err != nil {
			return err
		}
	}
}
