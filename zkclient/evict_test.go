package zkclient_test

import (
	"testing"

	"gregor/zkclient"
)

func (z *tree) evict(session *zkclient.Session, suspect zkclient.Broker, by int32) bool {
	z.t.Helper()
	evicted, err := session.Evict(z.ctx, suspect, by)
	check(z.t, err)
	return evicted
}

func (z *tree) lastEviction(session *zkclient.Session, id int32) *zkclient.Eviction {
	z.t.Helper()
	eviction, err := session.LastEviction(z.ctx, id)
	check(z.t, err)
	return eviction
}

func evictionDeposesAndIsRecorded(t *testing.T, z *tree) {
	dead, watcher := z.connect(), z.connect()
	suspect := z.register(dead, gregor(1))
	z.elect(dead)
	controller, err := watcher.Controller(z.ctx)
	check(t, err)
	equal(t, controller, suspect)

	equal(t, z.evict(watcher, suspect, 2), true)
	equal(t, z.exists("/brokers/ids/1") || z.exists("/controller"), false)
	equal(t, z.lastEviction(dead, 1), &zkclient.Eviction{Epoch: suspect.Epoch, By: 2})
	disks, err := watcher.PreviousDiskIDs(z.ctx, 1)
	check(t, err)
	equal(t, disks, suspect.DiskIDs)
	equal(t, z.evict(watcher, suspect, 3), false)

	z.register(dead, gregor(1))
	equal(t, z.lastEviction(dead, 1), nil)
}

func evictionMissesALaterLife(t *testing.T, z *tree) {
	dead, next := z.connect(), z.connect()
	suspect := z.register(dead, gregor(1))
	watcher, wire := z.connectByWire()
	wire.beforeWrite.Store(new(func() {
		dead.Close()
		_, _ = next.Register(z.ctx, gregor(1))
	}))
	equal(t, z.evict(watcher, suspect, 2), false)
	equal(t, z.exists("/brokers/ids/1"), true)
}

func sparedBrokerIsEvictedOnlyByItsNextLife(t *testing.T, z *tree) {
	session, watcher := z.connect(), z.connect()
	spared := gregor(1)
	spared.Spared = true
	suspect := z.register(session, spared)
	equal(t, z.evict(watcher, suspect, 2), false)
	equal(t, z.evict(watcher, suspect, 1), true)

	suspect = z.register(session, spared)
	check(t, session.EndSparing(z.ctx, 1, suspect.Epoch))
	equal(t, z.evict(watcher, suspect, 2), true)
}
