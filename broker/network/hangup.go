package network

import (
	"context"
	"errors"
	"os"
	"time"
)

// hangUpDelay is how long a request waits before its connection is watched. Watching costs more than most such requests do.
const hangUpDelay = 50 * time.Millisecond

// hangUpWatch is made when a connection first needs it, and is reused.
type hangUpWatch struct {
	ctx    context.Context
	cancel context.CancelFunc
	timer  *time.Timer
	// watching receives once the watcher has cleared the read deadline, and again when it has ended.
	watching chan struct{}
}

// UntilHangUp runs wait with a context that ends if the client goes away meanwhile, or the server closes. It
// first releases the frames that Next has returned. Requests that arrive are kept for
// later; once they fill the buffer, a hang-up behind them goes unnoticed.
func (c *Conn) UntilHangUp(wait func(context.Context)) {
	c.Release(true)
	w := &c.hangUp
	if w.timer == nil {
		w.ctx, w.cancel = context.WithCancel(c.ctx)
		w.watching = make(chan struct{}, 2)
		w.timer = time.AfterFunc(hangUpDelay, c.watchForHangUp)
	} else {
		w.timer.Reset(hangUpDelay)
	}
	if wait(w.ctx); !w.timer.Stop() {
		<-w.watching
		c.setDeadline(time.Now())
		<-w.watching
		c.setDeadline(time.Time{})
	}
}

func (c *Conn) watchForHangUp() {
	w := &c.hangUp
	c.setDeadline(time.Time{})
	w.watching <- struct{}{}
	for c.end < len(c.buffer) {
		n, err := c.conn.Read(c.buffer[c.end:])
		if c.end += n; err != nil {
			if !errors.Is(err, os.ErrDeadlineExceeded) {
				w.cancel() // the next read finds the error again
			}
			break
		}
	}
	w.watching <- struct{}{}
}
