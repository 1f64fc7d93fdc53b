package record

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// mappingLife is how long a mapping is kept unused. Touching its pages afresh costs more than decompressing into them.
const mappingLife = time.Second

// space is the memory of a room.
type space struct {
	whole  []byte
	mapped bool
}

// heapSpaces serves small rooms.
type heapSpaces struct{ pool sync.Pool }

func (h *heapSpaces) get(size int) *space {
	if s, ok := h.pool.Get().(*space); ok {
		return s
	}
	return &space{whole: make([]byte, size)}
}

func (h *heapSpaces) put(s *space) { h.pool.Put(s) }

// mappedSpaces serves large rooms from outside the heap, which the collector would let grow by as much again.
// A mapping costs only the pages that have been used.
type mappedSpaces struct {
	mu     sync.Mutex
	idle   []*space
	expiry *time.Timer
}

func (m *mappedSpaces) get(size int) *space {
	m.mu.Lock()
	defer m.mu.Unlock()
	if last := len(m.idle) - 1; last >= 0 {
		s := m.idle[last]
		m.idle = m.idle[:last]
		return s
	}
	if whole, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE); err == nil {
		return &space{whole, true}
	}
	return &space{whole: make([]byte, size)}
}

func (m *mappedSpaces) put(s *space) {
	if !s.mapped {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.idle = append(m.idle, s); m.expiry != nil {
		m.expiry.Stop()
	}
	m.expiry = time.AfterFunc(mappingLife, m.unmapIdle)
}

func (m *mappedSpaces) unmapIdle() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, s := range m.idle {
		_ = unix.Munmap(s.whole) // It fails only for what was never mapped.
	}
	m.idle = nil
}
