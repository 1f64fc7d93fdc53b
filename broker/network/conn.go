package network

import (
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/conf"
	"gregor/protocol"
)

const (
	// ownBufferBytes is all that a quiet connection holds. Most requests but Produce fit in it.
	ownBufferBytes = 2 << 10
	// readAheadBytes bounds a read that may hold many requests, so that they stay in the processor's cache.
	readAheadBytes = 256 << 10
	// largeFrameBytes is where reading ahead costs more, in moving the next frame's start, than it saves.
	largeFrameBytes = 48 << 10
	// growthFactor keeps a buffer within a few times the bytes that have really arrived.
	growthFactor = 4
	// bufferLinger is how long a connection keeps a pooled buffer that it is not using.
	bufferLinger = time.Second
)

// Conn is a client's connection. Await and Next read requests; the Writer sends responses.
type Conn struct {
	*protocol.Writer
	// Listener is the name of the listener that the client came through.
	Listener string

	server *Server
	conn   net.Conn
	host   string
	stage  Stage
	// isBroker says that the client has been allowed what only brokers are.
	isBroker bool

	buffer     []byte // own, or *pooled
	start, end int    // the bytes that have arrived and that Next has not returned
	pooled     *[]byte
	reserve    reserve
	// filled says that the last read used all the room it had, so a larger buffer would save reads.
	filled bool
	// used says that a request other than ApiVersions has been handed out.
	used   bool
	hangUp hangUpWatch

	lastActive, deadline time.Time
	own                  [ownBufferBytes]byte
}

func newConn(server *Server, listener Listener, conn net.Conn) *Conn {
	if listener.TLS != nil {
		conn = tls.Server(conn, listener.TLS)
	}
	c := &Conn{Writer: protocol.NewWriter(conn), Listener: listener.Name, server: server, conn: conn}
	if listener.SASL {
		c.stage = Authenticating
	}
	c.buffer = c.own[:]
	return c
}

// ClientHost returns the client's address without its port.
func (c *Conn) ClientHost() string {
	if c.host == "" {
		c.host, _, _ = net.SplitHostPort(c.conn.RemoteAddr().String()) // listeners are TCP's
	}
	return c.host
}

// Abort ends the connection from any goroutine.
func (c *Conn) Abort() { _ = c.conn.Close() }

// Next returns the next whole frame that has arrived, or nil. Frames stay valid until Await or Release.
func (c *Conn) Next() []byte {
	length, _, err := c.nextLength()
	if err != nil || length == 0 || length > c.end-c.start {
		return nil // Await reports any error, once the requests before it are answered
	}
	c.start += length
	frame := c.buffer[c.start-length : c.start : c.start]
	c.used = c.used || c.stage == Authenticated && kmsg.Key(binary.BigEndian.Uint16(frame[protocol.SizeBytes:])) != kmsg.ApiVersions
	return frame
}

// nextLength returns the length of the next frame, or zero if too little of it has arrived to tell.
func (c *Conn) nextLength() (length int, interBroker bool, err error) {
	if c.stage != Authenticated {
		length, err = c.unauthenticatedLength()
		return length, false, err
	}
	return protocol.ParsePrefix(c.buffer[c.start:c.end], int(c.server.settings.MaxRequestBytes))
}

// Release gives up the frames that Next has returned, and their memory if others are short of it or a long wait may follow.
func (c *Conn) Release(beforeWait bool) {
	if c.start > 0 {
		c.start, c.end = 0, copy(c.buffer, c.buffer[c.start:c.end])
	}
	if c.end <= ownBufferBytes && (beforeWait || c.reserve != nil || c.server.budget.scarce()) {
		c.shrink()
	}
}

// Await blocks until Next has a frame to return.
func (c *Conn) Await() error {
	c.Release(false)
	for {
		length, interBroker, err := c.nextLength()
		if err != nil {
			return err
		}
		if length > 0 && length <= c.end {
			return nil
		}
		if err := c.grow(length, interBroker); err != nil {
			return err
		}
		if err := c.read(c.readLimit(length)); err != nil {
			return err
		}
	}
}

// readLimit returns how far to fill the buffer, given the length of the frame at its start if that is known.
func (c *Conn) readLimit(length int) int {
	if length >= largeFrameBytes || c.reserve != nil || c.server.budget.scarce() {
		return length + ownBufferBytes
	}
	return readAheadBytes
}

// grow enlarges the buffer if the frame needs that, or if it would help and the budget has room.
func (c *Conn) grow(length int, interBroker bool) (err error) {
	budget, size := c.server.budget, len(c.buffer)
	switch {
	case c.end == size:
		size = 1 << sizeClass(min(size*growthFactor, length+ownBufferBytes))
		switch {
		case c.reserve != nil:
			budget.overdraw(size)
		case interBroker:
			c.reserve, err = budget.take(c.server.ctx, size, budget.brokerReserve)
		default:
			c.reserve, err = budget.take(c.server.ctx, size, budget.clientReserve)
		}
		if err != nil {
			return err
		}
	case c.filled && size < readAheadBytes && !budget.scarce() && budget.tryTake(2*size):
		size *= 2
	default:
		return nil
	}
	larger := getBuffer(sizeClass(size))
	c.moveTo(*larger)
	c.pooled = larger
	return nil
}

// shrink returns to the connection's own buffer.
func (c *Conn) shrink() {
	if c.pooled != nil {
		c.moveTo(c.own[:])
	}
	if c.reserve != nil {
		<-c.reserve
		c.reserve = nil
	}
}

func (c *Conn) moveTo(buffer []byte) {
	copy(buffer, c.buffer[:c.end])
	if c.pooled != nil {
		c.server.budget.give(len(*c.pooled))
		putBuffer(c.pooled)
	}
	c.buffer, c.pooled, c.filled = buffer, nil, false
}

// read waits for more bytes. Moving a deadline is costly, so one that is too
// early is left to fire, and only then set to what it should be.
func (c *Conn) read(limit int) error {
	c.lastActive = time.Now()
	for {
		due := c.due()
		if !due.IsZero() && (c.deadline.IsZero() || due.Before(c.deadline)) {
			c.setDeadline(due)
		}
		// After setting any deadline, so as not to undo the one that closing the server sets.
		if err := c.server.ctx.Err(); err != nil {
			return err
		}
		n, err := c.conn.Read(c.buffer[c.end:min(limit, len(c.buffer))])
		c.end += n
		c.filled = c.end == len(c.buffer)
		switch {
		case n > 0:
			return nil
		case err == nil:
		case !errors.Is(err, os.ErrDeadlineExceeded):
			return err
		case due.IsZero() || time.Now().Before(due):
			c.setDeadline(due)
		case c.end > 0:
			return fmt.Errorf("a request stopped after %d bytes, and nothing more came for %v", c.end, conf.MaxRequestStall)
		case c.pooled != nil:
			c.shrink()
		default:
			return err
		}
	}
}

// due returns when waiting for bytes has gone on too long, or zero for never.
func (c *Conn) due() time.Time {
	switch idle := c.server.settings.ConnectionsMaxIdle; {
	case c.end > 0:
		return c.lastActive.Add(conf.MaxRequestStall)
	case c.pooled != nil:
		return c.lastActive.Add(bufferLinger)
	case idle > 0:
		return c.lastActive.Add(idle)
	}
	return time.Time{}
}

func (c *Conn) setDeadline(deadline time.Time) {
	c.deadline = deadline
	_ = c.conn.SetReadDeadline(deadline) // it fails only on a closed connection, as the read then will
}
