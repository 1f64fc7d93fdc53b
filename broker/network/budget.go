package network

import (
	"context"
	"math/bits"
	"sync"
	"sync/atomic"
)

// pools holds buffers whose size is two to the power of the index.
var pools [32]sync.Pool

func sizeClass(size int) int { return bits.Len(uint(size - 1)) }

func getBuffer(class int) *[]byte {
	if b, ok := pools[class].Get().(*[]byte); ok {
		return b
	}
	return new(make([]byte, 1<<class))
}

func putBuffer(b *[]byte) { pools[sizeClass(len(*b))].Put(b) }

// budget bounds the bytes in request buffers. Connections that each hold part
// of a frame could wait for one another for ever, so a reserve lets one at a
// time overdraw until its frame is whole. Other brokers have their own reserve.
type budget struct {
	free    atomic.Int64
	waiting atomic.Int32
	freed   chan struct{}

	clientReserve, brokerReserve reserve
}

// reserve holds a token while a connection is using it.
type reserve chan struct{}

func newBudget(bytes int64) *budget {
	b := &budget{freed: make(chan struct{}, 1), clientReserve: make(reserve, 1), brokerReserve: make(reserve, 1)}
	b.free.Store(bytes)
	return b
}

// scarce reports that buffers should go back as soon as they can.
func (b *budget) scarce() bool { return b.waiting.Load() > 0 || b.free.Load() < 0 }

func (b *budget) tryTake(bytes int) bool {
	for free := b.free.Load(); free >= int64(bytes); free = b.free.Load() {
		if b.free.CompareAndSwap(free, free-int64(bytes)) {
			return true
		}
	}
	return false
}

func (b *budget) overdraw(bytes int) { b.free.Add(-int64(bytes)) }

// take waits for bytes, or for fallback. It returns fallback if it took that, for the caller to release.
func (b *budget) take(ctx context.Context, bytes int, fallback reserve) (reserve, error) {
	if !b.scarce() && b.tryTake(bytes) {
		return nil, nil
	}
	b.waiting.Add(1)
	defer b.waiting.Add(-1)
	for !b.tryTake(bytes) {
		select {
		case <-b.freed:
		case fallback <- struct{}{}:
			b.overdraw(bytes)
			return fallback, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	b.wakeOne() // there may be enough for the next in line too
	return nil, nil
}

func (b *budget) give(bytes int) {
	b.free.Add(int64(bytes))
	if b.waiting.Load() > 0 {
		b.wakeOne()
	}
}

func (b *budget) wakeOne() {
	select {
	case b.freed <- struct{}{}:
	default:
	}
}
