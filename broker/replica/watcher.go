package replica

import "slices"

// Watcher lets one request at a time wait for any of several partitions to commit, sync or change role.
type Watcher struct {
	// C receives after a change. Changes that come together are received once.
	C       chan struct{}
	watched []*Partition
}

// NewWatcher returns a Watcher that watches nothing.
func NewWatcher() *Watcher { return &Watcher{C: make(chan struct{}, 1)} }

// Watch adds p. A caller looks at the partition after this, or it could miss a change.
func (w *Watcher) Watch(p *Partition) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if n := len(p.watchers); n == 0 || p.watchers[n-1] != w {
		p.watchers, w.watched = append(p.watchers, w), append(w.watched, p)
	}
}

// Reset stops watching.
func (w *Watcher) Reset() {
	for _, p := range w.watched {
		p.mu.Lock()
		i, last := slices.Index(p.watchers, w), len(p.watchers)-1
		p.watchers[i], p.watchers[last] = p.watchers[last], nil
		p.watchers = p.watchers[:last]
		p.mu.Unlock()
	}
	clear(w.watched)
	w.watched = w.watched[:0]
	select {
	case <-w.C:
	default:
	}
}

// wake needs p.mu.
func (p *Partition) wake() {
	for _, w := range p.watchers {
		select {
		case w.C <- struct{}{}:
		default:
		}
	}
}
