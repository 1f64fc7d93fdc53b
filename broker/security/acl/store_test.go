package acl

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	logtest "github.com/sirupsen/logrus/hooks/test"

	"gregor/tools/cli/clitest"
	"gregor/zkclient"
	"gregor/zkclient/zktest"
)

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := cmp.Or(errs...); err != nil {
		t.Fatal(err)
	}
}

func connect(t testing.TB, addr string) *zkclient.Session {
	t.Helper()
	logger, _ := logtest.NewNullLogger()
	session, err := zkclient.Connect(t.Context(), zkclient.Config{Servers: []string{addr}, SessionTimeout: clitest.Patience, Logger: logger})
	must(t, err)
	t.Cleanup(session.Close)
	return session
}

func TestFollowerPurgesNoticesAndSeesARepair(t *testing.T) {
	addr := zktest.Embedded(t)
	raw, _, err := zk.Connect([]string{addr}, clitest.Patience, zk.WithLogger(log.New(io.Discard, "", 0)))
	must(t, err)
	defer raw.Close()
	session := connect(t, addr)
	writer, _ := unloaded(false)
	must(t, writer.Create(t.Context(), session, onTopics("allow User:alice * Read a; allow User:alice * Read b; allow User:alice * Read c"))...)
	whole, _, err := raw.Get("/kafka-acl/Topic/a")
	must(t, err)
	_, err = raw.Set("/kafka-acl/Topic/a", whole[:20], -1)
	must(t, err)

	a, logged := unloaded(true)
	a.tidyInterval = 10 * time.Millisecond
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- a.Follow(ctx, session) }()
	clitest.Eventually(t, "only the newest notice is left", func() bool {
		notices, _, err := raw.Children("/kafka-acl-changes")
		return err == nil && len(notices) == 1
	})
	if a.Allows(alice, read, topic, "a") || !a.Allows(alice, read, topic, "b") {
		t.Error("the damaged znode should close its own topic, and no other")
	}
	_, err = raw.Set("/kafka-acl/Topic/a", whole, -1)
	must(t, err)
	clitest.Eventually(t, "the repair applies", func() bool { return a.Allows(alice, read, topic, "a") })
	stop()
	if err := <-ended; !errors.Is(err, context.Canceled) || len(logged.AllEntries()) != 1 {
		t.Errorf("ended with %v after %d lines of log; want one for the damage", err, len(logged.AllEntries()))
	}
}

func TestChangesApplyOnReturnWithoutAFollower(t *testing.T) {
	addr := zktest.Embedded(t)
	here, _ := unloaded(false)
	there, _ := unloaded(false)
	session := connect(t, addr)
	must(t, here.Create(t.Context(), session, onTopics("allow User:alice * Read mine"))...)
	if !here.Allows(alice, read, topic, "mine") {
		t.Error("a created ACL does not apply yet")
	}
	must(t, there.Create(t.Context(), connect(t, addr), onTopics("allow User:alice * Read theirs"))...)
	deletion := here.Delete(t.Context(), session, []Filter{Everything})[0]
	if deletion.Err != nil || len(deletion.Matches) != 2 || here.Allows(alice, read, topic, "mine") {
		t.Errorf("deleted %v; want the ACLs made through either store, at once", deletion)
	}
}
