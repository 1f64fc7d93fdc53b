package replica

import (
	"context"
	"sync"
	"time"
)

// signal wakes one goroutine. Raisings that come together are received once.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// await reports false if ctx ended first.
func (s signal) await(ctx context.Context) bool {
	select {
	case <-s:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// queue gathers work for one goroutine, each piece once.
type queue[T comparable] struct {
	ready signal
	mu    sync.Mutex
	items map[T]struct{}
}

func newQueue[T comparable]() *queue[T] {
	return &queue[T]{ready: newSignal(), items: map[T]struct{}{}}
}

func (q *queue[T]) add(item T) {
	q.mu.Lock()
	q.items[item] = struct{}{}
	q.mu.Unlock()
	q.ready.raise()
}

// take empties the queue onto the end of taken.
func (q *queue[T]) take(taken []T) []T {
	q.mu.Lock()
	defer q.mu.Unlock()
	for item := range q.items {
		taken = append(taken, item)
	}
	if len(q.items) > 8 {
		q.items = map[T]struct{}{} // walking a map costs what its largest size did
	}
	clear(q.items)
	return taken
}
