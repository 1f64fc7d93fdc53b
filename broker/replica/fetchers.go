package replica

import (
	"context"
	"hash/crc32"
	"sync"
)

// source is where one fetcher copies from.
type source struct {
	brokerID int32
	address  string
	// lane tells apart the num.replica.fetchers for one leader.
	lane int
}

func laneOf(key Key, lanes int) int {
	return int((crc32.ChecksumIEEE(key.TopicID[:]) + uint32(key.Partition)) % uint32(lanes))
}

// fetchers has a fetcher for each source that some replica follows.
type fetchers struct {
	mu       sync.Mutex
	bySource map[source]*fetcher
	stopped  bool
	running  sync.WaitGroup
}

func (m *Manager) attach(f *following) {
	all := &m.fetchers
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.stopped {
		return
	}
	if f.fetcher = all.bySource[f.source]; f.fetcher == nil {
		if all.bySource == nil {
			all.bySource = map[source]*fetcher{}
		}
		f.fetcher = newFetcher(m, f.source)
		all.bySource[f.source] = f.fetcher
		var ctx context.Context
		ctx, f.fetcher.cancel = context.WithCancel(m.ctx)
		all.running.Go(func() { f.fetcher.fetch(ctx) })
		all.running.Go(func() { f.fetcher.report(ctx) })
	}
	f.fetcher.add(f)
}

func (m *Manager) detach(f *following) {
	all := &m.fetchers
	all.mu.Lock()
	defer all.mu.Unlock()
	if f.fetcher.remove(f) == 0 {
		f.fetcher.cancel()
		delete(all.bySource, f.source)
	}
}

// StopFollowing ends all copying from other brokers for good, so that a broker which is stopping rejoins no ISR.
func (m *Manager) StopFollowing() {
	all := &m.fetchers
	all.mu.Lock()
	all.stopped = true
	for _, f := range all.bySource {
		f.cancel()
	}
	all.mu.Unlock()
	all.running.Wait()
}
