package network

import "gregor/protocol"

// ReserveResponse waits until there is room for a response that will take this much
// memory to build, in place of any earlier reservation. A failure cuts the connection off.
func (c *Conn) ReserveResponse(bytes int) error {
	if bytes <= max(c.responses.held(), protocol.SmallResponseBytes) {
		return nil
	}
	if c.responses.trim(0); c.responses.try(bytes) {
		return nil
	}
	err := c.responses.await(bytes)
	if err != nil {
		c.fail(err)
	}
	return err
}

// TrimResponse gives back what is reserved beyond bytes.
func (c *Conn) TrimResponse(bytes int) {
	c.responses.trim(bytes)
	c.watchdog.watchIfHolding()
}

// Flush sends what is queued. After an error the connection is of no further use.
func (c *Conn) Flush() error {
	if !c.Queued() {
		return nil
	}
	if err := c.reserveQueued(); err != nil {
		c.fail(err)
		return err
	}
	c.watchdog.watch(&c.watchdog.sending)
	err := c.Writer.Flush()
	c.watchdog.sending.end()
	if c.responses.held() > 0 {
		c.responses.regular = true
		c.responses.trim(0)
	}
	return err
}

// reserveQueued accounts for responses that are already built. Those that were
// not reserved for take memory while they wait for room, so only so many may.
func (c *Conn) reserveQueued() error {
	built, more := c.Memory()
	if built+more <= max(c.responses.held(), protocol.SmallResponseBytes) || c.responses.try(built+more) {
		c.responses.trim(built + more)
		return nil
	}
	if built > protocol.SmallResponseBytes {
		backlog := &c.server.unreservedResponses
		defer backlog.Add(-int64(built))
		if all := backlog.Add(int64(built)); all > max(int64(built), c.responses.size/2) {
			return protocol.PastLimit(c.responses.setting, "there is no room for a response of %d bytes", built)
		}
	}
	return c.ReserveResponse(built + more)
}
