package network

import (
	"context"
	"time"
)

// UntilHangUp runs wait with a context that ends if the client goes away meanwhile. It
// first releases the frames that Next has returned. Requests that arrive are kept for
// later; once they fill the buffer, a hang-up behind them goes unnoticed.
func (c *Conn) UntilHangUp(ctx context.Context, wait func(context.Context)) {
	c.Release(true)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c.setDeadline(time.Time{})
	done := make(chan struct{})
	go func() {
		defer close(done)
		for c.end < len(c.buffer) {
			n, err := c.conn.Read(c.buffer[c.end:])
			if c.end += n; err != nil {
				cancel() // the next read finds the error again
				return
			}
		}
	}()
	wait(ctx)
	c.setDeadline(time.Now())
	<-done
	c.setDeadline(time.Time{})
}
