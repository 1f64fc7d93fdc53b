package replica

import (
	"time"

	"gregor/storage"
	"gregor/zkclient"
)

// reopenPause spaces out attempts to open logs that have failed, or lacked space or descriptors.
const reopenPause = time.Second

// watchDisks takes the replicas of a failed dir offline, and brings back those that may return.
func (m *Manager) watchDisks() {
	retry := time.NewTicker(reopenPause)
	defer retry.Stop()
	for {
		select {
		case <-m.options.DirFailed:
			for _, p := range m.hosted() {
				p.checkDir()
			}
		case <-retry.C:
			if m.someMayReturn.Swap(false) {
				m.reopen()
			}
		case <-m.ctx.Done():
			return
		}
	}
}

func (p *Partition) checkDir() {
	p.appendMu.Lock()
	defer p.appendMu.Unlock()
	if log := p.role.Load().log; log != nil && log.Failure() != nil {
		p.fail(log.Failure())
	}
}

func (r *role) mayReturn() bool {
	return r.resting || r.failure != nil && storage.IsShortage(r.failure)
}

// reopen only opens logs. Their roles must come from the controller, which has moved on since.
func (m *Manager) reopen() {
	if m.control.Acquire(m.ctx, 1) != nil {
		return
	}
	defer m.control.Release(1)
	for _, p := range m.hosted() {
		p.appendMu.Lock()
		if r := p.role.Load(); r.electable {
			// Recovery may cut committed records, so it waits for the controller's word.
			m.someMayReturn.Store(true)
			m.offlineChanged.raise()
		} else if r.mayReturn() {
			log, err := m.options.Logs.Open(p.id, storage.Topic{ID: p.topicID, Config: p.config, IsNew: r.IsNew})
			p.change(func(r *role) { r.log, r.failure, r.resting = log, err, false })
			if !storage.IsShortage(err) {
				m.offlineChanged.raise()
			}
		}
		p.appendMu.Unlock()
	}
}

// reportOffline has the controller ask which replicas are offline whenever that changes.
func (m *Manager) reportOffline() {
	for m.offlineChanged.await(m.ctx) {
		m.persist("tell the controller which replicas are offline", func(session *zkclient.Session) error {
			return session.ReportLogDirEvent(m.ctx, m.options.BrokerID)
		})
	}
}
