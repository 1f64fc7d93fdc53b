package network

import (
	"errors"
	"os"
	"time"

	"gregor/protocol"
)

const (
	// ownBufferBytes is all that a quiet connection holds. Most requests but Produce fit in it.
	ownBufferBytes = 2 << 10
	// readAheadBytes bounds a read that may hold many requests, so that they stay in the processor's cache.
	readAheadBytes = 256 << 10
	// largeFrameBytes is where reading ahead costs more, in moving the next frame's start, than it saves.
	largeFrameBytes = 48 << 10
	// parkedBytes bounds that for a connection that is likely to be parked.
	parkedBytes = 16 << 10
	// maxBytesAside bounds what all the connections that wait for a larger buffer keep outside the budget.
	maxBytesAside = 16 << 20
	// growthFactor keeps the buffer of a huge frame within a few times the bytes that have really arrived.
	growthFactor = 4
	// linger is how long a connection keeps memory that it is not using.
	linger = time.Second
)

// readLimit returns how far to fill the buffer, given the length of the frame at its start if that is known.
func (c *Conn) readLimit(length int) int {
	switch {
	case length > len(c.buffer) && c.end < ownBufferBytes:
		return ownBufferBytes // a wait for a larger buffer may follow, and should hold none
	case length >= largeFrameBytes || c.frames.scarce():
		return length + ownBufferBytes
	case c.parks:
		return length + parkedBytes
	}
	return readAheadBytes
}

// grow enlarges the buffer if the frame needs that, or if it would help and memory is plentiful.
// A frame that is only announced gets nothing: it must first fill the connection's own buffer.
func (c *Conn) grow(length int) error {
	size := len(c.buffer)
	switch {
	case length > size && c.end >= ownBufferBytes && length > c.frames.held():
		if err := c.claimFrame(protocol.BufferSize(length + ownBufferBytes)); err != nil {
			return err
		}
		fallthrough
	case c.end == size:
		size = c.frames.held()
		for size > protocol.MaxPooledBufferBytes && protocol.BufferSize(size/growthFactor) > c.end+ownBufferBytes {
			size /= growthFactor
		}
	case c.filled && size < readAheadBytes && c.frames.held() <= size && !c.parks && c.stage == Authenticated && c.frames.trySpare(protocol.BufferSize(size+1)):
		size++
	default:
		return nil
	}
	larger := protocol.GetBuffer(size)
	c.moveTo(*larger)
	c.pooled = larger
	return nil
}

func (c *Conn) claimFrame(bytes int) error {
	if c.frames.try(bytes) {
		return nil
	}
	c.TrimDecoded()
	// Waiters that kept their buffers could be all that others wait for, so what was read ahead is set aside, within reason.
	if c.shrink(); c.pooled != nil {
		aside := int64(c.end)
		defer c.server.bytesAside.Add(-aside)
		if c.server.bytesAside.Add(aside) <= maxBytesAside {
			c.setAside()
		}
	}
	c.pace = pace{} // the wait is not the client's doing
	return c.frames.await(bytes)
}

// shrink returns to the connection's own buffer, if what has arrived fits in it.
func (c *Conn) shrink() {
	if len(c.buffer) > ownBufferBytes && c.end <= ownBufferBytes {
		c.moveTo(c.own[:])
		c.frames.trim(0)
	}
}

// setAside moves what has arrived to a buffer of its own size, outside the budget.
func (c *Conn) setAside() {
	c.moveTo(make([]byte, c.end))
	c.frames.trim(0)
}

func (c *Conn) moveTo(buffer []byte) {
	copy(buffer, c.buffer[:c.end])
	if c.pooled != nil {
		protocol.PutBuffer(c.pooled)
	}
	c.buffer, c.pooled, c.filled = buffer, nil, false
}

// read waits for more bytes. Moving a deadline is costly, so one that is too
// early is left to fire, and only then set to what it should be.
func (c *Conn) read(limit int) error {
	now := time.Now()
	if c.end == 0 {
		c.pace, c.lastLook = pace{}, now
	} else if c.pace.observe(now, int64(c.end), c.frames.held()) {
		c.lastLook = now
	}
	for began := now; ; {
		due := c.due(began)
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
			c.heard = true
			return nil
		case err == nil:
			continue
		case !errors.Is(err, os.ErrDeadlineExceeded):
			return err
		case due.IsZero() || time.Now().Before(due):
		case c.end == 0 && !c.lingers():
			return err // idle
		default:
			if err := c.lookAtSilence(); err != nil {
				return err
			}
		}
		c.setDeadline(c.due(began))
	}
}

func (c *Conn) lingers() bool { return c.pooled != nil || c.decoded.held() > 0 }

// due returns when a read that began then has next to be looked at, or zero for never.
func (c *Conn) due(began time.Time) time.Time {
	switch limits := c.server.limits; {
	case c.end > 0 && c.lingers():
		return c.lastLook.Add(min(c.server.lookInterval(), limits.MaxRequestStall))
	case c.end > 0:
		return c.pace.since.Add(limits.MaxRequestStall)
	case c.lingers():
		return c.lastLook.Add(linger)
	case limits.ConnectionsMaxIdle > 0:
		return began.Add(limits.ConnectionsMaxIdle)
	}
	return time.Time{}
}

// lookAtSilence gives back what a quiet connection can spare, and returns an error if it has stalled for too long.
func (c *Conn) lookAtSilence() error {
	c.lastLook = time.Now()
	if c.TrimDecoded(); c.end < ownBufferBytes {
		c.shrink()
	}
	switch limit := c.server.limits.MaxRequestStall; {
	case c.end == 0:
		return nil
	case c.lastLook.Sub(c.pace.since) >= limit:
		return protocol.PastLimit("connections.max.request.stall.ms", "a request stalled for %v after %d bytes", limit, c.end)
	}
	return c.checkContention(&c.pace, "in sending a request")
}

func (c *Conn) setDeadline(deadline time.Time) {
	c.deadline = deadline
	_ = c.conn.SetReadDeadline(deadline) // it fails only on a closed connection, as the read then will
}
