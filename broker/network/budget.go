package network

import (
	"context"
	"sync/atomic"
	"time"

	"gregor/protocol"
)

// budget bounds the memory for one purpose. It is split into pools, so that a
// crowd of one kind of connection, or of large claims, delays only its own kind.
type budget struct {
	setting string
	size    int64
	// regulars have had a claim and seen it through. Newcomers have not.
	regulars, newcomers, large, brokers pool
}

func newBudget(setting string, size int64) *budget {
	b := &budget{setting: setting, size: size}
	b.regulars.size, b.large.size, b.newcomers.size, b.brokers.size = size/2, size/4, size/8, size/8
	return b
}

// OrdinaryClaim returns the most that can be claimed of a budget of this size without counting as large.
func OrdinaryClaim(budgetBytes int64) int64 { return budgetBytes / 16 }

// claim is what one connection holds of a budget. It is taken whole: connections
// that each held a part of what they need could wait for one another for ever.
// One goroutine at a time changes it, and any may look at it.
type claim struct {
	*budget
	conn    *Conn
	regular bool
	pool    atomic.Pointer[pool] // nil when nothing is held
	bytes   atomic.Int64
}

func (c *claim) held() int { return int(c.bytes.Load()) }

func (c *claim) contended() bool {
	p := c.pool.Load()
	return p != nil && p.contended()
}

func (c *claim) scarce() bool {
	p := c.pool.Load()
	return p != nil && p.scarce()
}

// home returns the pool in which the connection waits for this many bytes.
func (c *claim) home(bytes int64) *pool {
	switch {
	case c.conn.isBroker.Load():
		return &c.brokers
	case bytes > OrdinaryClaim(c.size):
		return &c.large
	case c.regular:
		return &c.regulars
	}
	return &c.newcomers
}

// trySpare replaces the claim if memory is plentiful. Anyone may borrow the first half of the regulars' pool.
func (c *claim) trySpare(bytes int) bool {
	return c.tryFrom(&c.regulars, int64(bytes), c.regulars.size/2)
}

// try replaces the claim if that takes no waiting.
func (c *claim) try(bytes int) bool {
	home := c.home(int64(bytes))
	return c.trySpare(bytes) || c.tryFrom(home, int64(bytes), max(home.size, int64(bytes)))
}

func (c *claim) tryFrom(p *pool, bytes, ceiling int64) bool {
	if !p.tryTake(bytes, ceiling) {
		return false
	}
	c.replace(p, bytes)
	return true
}

// await replaces the claim, waiting as long as a request may stall.
func (c *claim) await(bytes int) error {
	patience, began := c.conn.server.limits.MaxRequestStall, time.Now()
	ctx, cancel := context.WithTimeout(c.conn.ctx, patience)
	defer cancel()
	home := c.home(int64(bytes))
	c.conn.watchdog.awaited.Store(home)
	c.conn.watchdog.watch(&c.conn.watchdog.queued)
	err := home.take(ctx, int64(bytes))
	c.conn.watchdog.queued.end()
	switch {
	case err == nil:
		c.replace(home, int64(bytes))
	case c.conn.ctx.Err() == nil:
		err = protocol.PastLimit(c.setting, "no room for %d bytes came free in %v", bytes, time.Since(began).Round(time.Millisecond))
	}
	return err
}

func (c *claim) replace(p *pool, bytes int64) {
	if old, held := c.pool.Swap(p), c.bytes.Swap(bytes); old != nil {
		old.give(held)
	}
}

// trim gives back whatever is held beyond bytes.
func (c *claim) trim(bytes int) {
	switch spare := int64(c.held() - bytes); {
	case spare <= 0:
	case bytes == 0:
		c.replace(nil, 0)
	default:
		c.bytes.Add(-spare)
		c.pool.Load().give(spare)
	}
}
