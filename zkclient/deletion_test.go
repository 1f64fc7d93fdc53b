package zkclient_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/go-zookeeper/zk"

	"gregor/zkclient"
)

func (z *tree) deleteMarked(session *zkclient.Session, term *zkclient.Term, enabled bool, names ...string) zkclient.Deletions {
	z.t.Helper()
	for _, name := range names {
		check(z.t, session.MarkForDeletion(z.ctx, name))
	}
	marked, err := session.DeletionMarks(z.ctx)
	check(z.t, err)
	deletions, err := term.DeleteTopics(z.ctx, marked, enabled)
	check(z.t, err)
	return deletions
}

func (z *tree) expectGone(name string) {
	z.t.Helper()
	for _, parent := range []string{"/brokers/topics/", "/config/topics/", "/admin/delete_topics/"} {
		equal(z.t, z.exists(parent+name), false)
	}
}

func deletionLeavesOnlyItsRecord(t *testing.T, z *tree) {
	session := z.connect()
	term := z.elect(session)
	a, b := z.ledTopic(session, term, "a"), z.ledTopic(session, term, "b")
	z.put("/brokers/topics/a/partitions/7/extra", "")
	z.put("/brokers/topics/b", "nonsense")
	failsWith(t, session.MarkForDeletion(z.ctx, "c"), zkclient.ErrNotFound)

	equal(t, z.deleteMarked(session, term, true, "a", "a", "b").Deleted, map[string]zkclient.UUID{"a": a.ID, "b": b.ID})
	z.expectGone("a")
	z.expectGone("b")
	recorded, err := session.DeletedTopics(z.ctx, []zkclient.UUID{a.ID, b.ID, zkclient.NewUUID()})
	check(t, err)
	equal(t, recorded, map[zkclient.UUID]bool{a.ID: true, b.ID: true})
}

func deletionSurvivesALostReply(t *testing.T, z *tree) {
	session, wire := z.connectByWire()
	term := z.elect(session)
	topic := z.ledTopic(session, term, "a")
	check(t, session.MarkForDeletion(z.ctx, "a"))
	wire.repliesToLose.Store(1)
	equal(t, z.deleteMarked(session, term, true).Deleted, map[string]zkclient.UUID{"a": topic.ID})
	z.expectGone("a")
}

func disabledDeletionOnlyFinishesWhatHasBegun(t *testing.T, z *tree) {
	session := z.connect()
	term := z.elect(session)
	begun, kept := z.ledTopic(session, term, "begun"), z.ledTopic(session, term, "kept")
	z.put("/gregor/deleted_topics/"+begun.ID.String(), "")
	z.put("/admin/delete_topics/stray", "")

	equal(t, z.deleteMarked(session, term, false, "begun", "kept").Kept, []string{"kept"})
	z.expectGone("begun")
	z.expectGone("stray")
	equal(t, z.exists("/admin/delete_topics/kept") && z.exists("/brokers/topics/kept/partitions/0/state"), true)
	equal(t, z.exists("/gregor/deleted_topics/"+kept.ID.String()), false)
}

func protectedTopicStopsNoOtherDeletion(t *testing.T, z *tree) {
	session := z.connect()
	term := z.elect(session)
	z.ledTopic(session, term, "a")
	z.ledTopic(session, term, "b")
	_, err := z.raw.SetACL(z.chroot+"/brokers/topics/a/partitions/0", zk.WorldACL(zk.PermRead), -1)
	check(t, err)

	deletions := z.deleteMarked(session, term, true, "a", "b")
	failsWith(t, deletions.Refused["a"], zk.ErrNoAuth)
	equal(t, slices.Collect(maps.Keys(deletions.Deleted)), []string{"b"})
	z.expectGone("b")
}

func recordOfDeletionsIsBounded(t *testing.T, z *tree) {
	for _, name := range []string{"d", "a", "c", "b"} {
		z.put("/gregor/deleted_topics/"+name, "")
	}
	check(t, z.elect(z.connect()).ForgetDeletions(z.ctx, 2))
	left, _, err := z.raw.Children(z.chroot + "/gregor/deleted_topics")
	check(t, err)
	equal(t, slices.Sorted(slices.Values(left)), []string{"b", "c"})
}
