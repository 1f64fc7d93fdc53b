package replica

import "slices"

// An Observer hears of changes to partitions.
type Observer interface {
	// Changed says that a partition may now give another answer, and whether that is worth waking for.
	// It is called under the partition's lock, and must not block.
	Changed(wake bool)
}

type observation struct {
	observer Observer
	audience audience
}

type audience uint8

const (
	// clients wait for commits and syncs.
	clients audience = 1 << iota
	// followers wait for appends. They learn of commits with the next answer that they get anyway.
	followers
	everyone = clients | followers
)

// Observe adds an observer. A caller looks at the partition after this, or it could miss a change.
func (p *Partition) Observe(observer Observer, follower bool) {
	o := observation{observer, clients}
	if follower {
		o.audience = followers
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.observers = append(p.observers, o)
}

// Forget undoes one Observe.
func (p *Partition) Forget(observer Observer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	i, last := slices.IndexFunc(p.observers, func(o observation) bool { return o.observer == observer }), len(p.observers)-1
	p.observers[i], p.observers[last] = p.observers[last], observation{}
	p.observers = p.observers[:last]
}

// notify needs p.mu.
func (p *Partition) notify(wake audience) {
	for _, o := range p.observers {
		if woken := o.audience&wake != 0; woken || o.audience == followers {
			o.observer.Changed(woken)
		}
	}
}

// Watcher is an Observer for a goroutine that waits for one partition at a time.
type Watcher chan struct{}

// NewWatcher returns a channel that receives after a change. Changes that come together are received once.
func NewWatcher() Watcher { return make(Watcher, 1) }

// Changed implements Observer.
func (w Watcher) Changed(wake bool) {
	if wake {
		signal(w).raise()
	}
}
