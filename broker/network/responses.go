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
	// Records are better sent through a small buffer than kept waiting for a large one.
	c.Fit()
	built, through := c.Memory()
	if through <= protocol.SmallResponseBytes || built+through > c.responses.held() && !c.responses.trySpare(built+through) {
		through = protocol.SmallResponseBytes
		if err := c.ReserveQueued(); err != nil {
			return err
		}
	}
	c.watchdog.watch(&c.watchdog.sending)
	err := c.FlushThrough(through)
	c.watchdog.sending.end()
	if c.responses.held() > 0 {
		c.responses.regular = true
		c.responses.trim(0)
	}
	return err
}

// ReserveQueued accounts for responses that are already built. Those that were not reserved
// for take memory while they wait for room, so only so many may. A failure cuts the connection off.
func (c *Conn) ReserveQueued() error {
	bytes, _ := c.Memory()
	if bytes <= max(c.responses.held(), protocol.SmallResponseBytes) || c.responses.try(bytes) {
		c.responses.trim(bytes)
		return nil
	}
	backlog := &c.server.unreservedResponses
	defer backlog.Add(-int64(bytes))
	if backlog.Add(int64(bytes)) > max(int64(bytes), c.responses.size/2) {
		err := protocol.PastLimit(c.responses.setting, "there is no room for a response of %d bytes", bytes)
		c.fail(err)
		return err
	}
	return c.ReserveResponse(bytes)
}
