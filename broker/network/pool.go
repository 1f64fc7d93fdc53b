package network

import (
	"container/list"
	"context"
	"sync"
	"sync/atomic"
)

// pool hands out a number of bytes. One that is not in use grants any amount,
// so whatever the other limits allow can be served, if only one at a time.
type pool struct {
	size    int64
	used    atomic.Int64
	waiting atomic.Int32
	// turns counts the waiters that have been served.
	turns atomic.Uint32

	mu    sync.Mutex
	queue list.List // of *waiter, oldest first
}

type waiter struct {
	bytes   int64
	granted chan struct{}
}

func (p *pool) contended() bool { return p.waiting.Load() > 0 }

// scarce reports that memory should not be held merely because it may come in useful.
func (p *pool) scarce() bool { return p.contended() || p.used.Load() > p.size/2 }

// tryTake takes bytes if nobody is waiting, and no more than ceiling would then be in use.
func (p *pool) tryTake(bytes, ceiling int64) bool { return !p.contended() && p.add(bytes, ceiling) }

func (p *pool) add(bytes, ceiling int64) bool {
	for used := p.used.Load(); used+bytes <= ceiling; used = p.used.Load() {
		if p.used.CompareAndSwap(used, used+bytes) {
			return true
		}
	}
	return false
}

// take waits for bytes until ctx ends.
func (p *pool) take(ctx context.Context, bytes int64) error {
	w := &waiter{bytes: bytes, granted: make(chan struct{})}
	p.mu.Lock()
	place := p.queue.PushBack(w)
	p.waiting.Add(1)
	p.grant()
	p.mu.Unlock()
	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case <-w.granted:
		return nil
	default:
		p.leave(place)
		p.grant()
		return context.Cause(ctx)
	}
}

func (p *pool) give(bytes int64) {
	if p.used.Add(-bytes); p.contended() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.grant()
	}
}

// grant serves the oldest and the newest waiter alternately. Nobody starves,
// and nobody has to sit out a whole crowd that arrived first and stalls.
func (p *pool) grant() {
	for p.queue.Len() > 0 {
		next := p.queue.Front()
		if p.turns.Load()%2 == 1 {
			next = p.queue.Back()
		}
		w := next.Value.(*waiter)
		if !p.add(w.bytes, max(p.size, w.bytes)) {
			return
		}
		p.leave(next)
		p.turns.Add(1)
		close(w.granted)
	}
}

func (p *pool) leave(place *list.Element) {
	p.queue.Remove(place)
	p.waiting.Add(-1)
}
