package replication

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"gregor/tests/internal/probe"
)

// shell changes znodes as an operator would by hand.
type shell struct {
	t    *testing.T
	conn *zk.Conn
	root string
}

func (k *cluster) shell() shell {
	k.t.Helper()
	host, _, _ := strings.Cut(k.ZooKeeper(), "/")
	conn, _, err := zk.Connect([]string{host}, time.Minute, zk.WithLogInfo(false))
	probe.Must(k.t, err)
	k.t.Cleanup(conn.Close)
	return shell{k.t, conn, strings.TrimPrefix(k.ZooKeeper(), host)}
}

func (s shell) get(path string) []byte {
	s.t.Helper()
	data, _, err := s.conn.Get(s.root + path)
	probe.Must(s.t, err)
	return data
}

func (s shell) set(path string, data []byte) {
	s.t.Helper()
	_, err := s.conn.Set(s.root+path, data, -1)
	probe.Must(s.t, err)
}

func (s shell) create(path string, data []byte) {
	s.t.Helper()
	_, err := s.conn.Create(s.root+path, data, 0, zk.WorldACL(zk.PermAll))
	probe.Must(s.t, err)
}

// remove deletes the znodes in one write.
func (s shell) remove(paths ...string) {
	s.t.Helper()
	var ops []any
	for _, path := range paths {
		ops = append(ops, &zk.DeleteRequest{Path: s.root + path, Version: -1})
	}
	_, err := s.conn.Multi(ops...)
	probe.Must(s.t, err)
}

func (p partition) topicPath() string     { return "/brokers/topics/" + p.topic }
func (p partition) partitionPath() string { return p.topicPath() + "/partitions/0" }
func (p partition) statePath() string     { return p.partitionPath() + "/state" }

func TestDeletedStateLetsNoStaleReplicaLead(t *testing.T) {
	k, a, b, _ := start(t, nil)
	p := k.create(nil, a, b)
	p.commit(a, "one")
	k.Stop(a)
	p.awaitLeader(b)
	p.commit(b, "two")
	k.Stop(b)
	p.awaitLeaderless()

	k.shell().remove(p.statePath(), "/controller")
	k.restart(a)
	p.expectNoLeader("state was deleted or set back")
	p.awaitTold(a)
	k.restart(b)
	p.awaitLeader(b)
	p.commit(b, "three")
	p.expectSettled("one", "two", "three")
}

func TestPartitionThatKafkaLeftWithoutAStateGetsALeader(t *testing.T) {
	k, a, b, _ := start(t, nil)
	p, sh := partition{cluster: k, topic: probe.TopicName()}, k.shell()
	create := func(path, data string) *zk.CreateRequest {
		return &zk.CreateRequest{Path: sh.root + path, Data: []byte(data), Acl: zk.WorldACL(zk.PermAll)}
	}
	_, err := sh.conn.Multi(
		create(p.topicPath(), fmt.Sprintf(`{"version":1,"partitions":{"0":[%d,%d]}}`, a, b)),
		create(p.topicPath()+"/partitions", ""), create(p.partitionPath(), ""))
	probe.Must(t, err)
	p.awaitLeader(a)
	p.expectISR(a, b)
}

func TestRunningBrokersOutliveTheirPartitionsZnode(t *testing.T) {
	k, a, b, _ := start(t, nil)
	p := k.create(nil, a, b)
	p.elect(b)
	p.commit(b, "one")
	p.awaitTold(a)

	k.shell().remove(p.statePath(), p.partitionPath(), "/controller")
	p.awaitLeader(b)
	p.commit(b, "two")
	p.expectSettled("one", "two")
}

func TestTopicZnodeIsPutBack(t *testing.T) {
	k, a, b, _ := start(t, nil)
	p, sh := k.create(nil, a, b), k.shell()
	p.commit(a, "one")

	backup := sh.get(p.topicPath())
	sh.remove(p.statePath(), p.partitionPath(), p.topicPath()+"/partitions", p.topicPath())
	probe.Eventually(t, "the leader has stopped", func() bool { return p.endOfEpochIn(a, 0, 0).ErrorCode != 0 })
	sh.create(p.topicPath(), backup)
	p.awaitLeader(a)
	p.commit(a, "two")
	p.expectSettled("one", "two")
}

func TestDeletedControllerEpochIsMadeUpFor(t *testing.T) {
	k, a, b, _ := start(t, nil)
	sh := k.shell()
	sh.set("/controller_epoch", []byte("40"))
	p := k.create(nil, a, b)
	p.commit(a, "one")

	sh.remove("/controller_epoch")
	k.crash(killed, a)
	p.awaitLeader(b)
	p.commit(b, "two")
	p.expectVisible(b, "one", "two")
}

func TestReassignmentWaitsForItsTopicZnodeToBeRepaired(t *testing.T) {
	k, a, b, c := start(t, nil)
	p, sh := k.create(nil, a, b), k.shell()
	p.commit(a, "one")
	k.stall(c)
	p.reassign(a, c)
	backup, epoch := sh.get(p.topicPath()), p.state().LeaderEpoch
	sh.set(p.topicPath(), []byte("{oops"))

	k.Heal()
	probe.Eventually(t, "the controller warns", func() bool { return k.warnings.contain("Cannot complete a reassignment") })
	p.awaitISR(a, b, c)
	k.awaitISRWrites(a) // the controller has then read a later notice than that of b's return
	probe.Equal(t, "leader epoch", p.state().LeaderEpoch, epoch+1)

	sh.set(p.topicPath(), backup)
	p.awaitReplicas(a, c)
}

func TestUncleanElectionOutwaitsASilentReplica(t *testing.T) {
	k, a, b, c := start(t, nil)
	p := k.create(nil, a, b, c)
	p.commit(a, "one")
	p.exclude(b)
	p.exclude(c)
	k.Link(k.controller, c).Cut()
	k.crash(killed, a)
	p.awaitLeaderless()

	p.requestElection(unclean)
	p.awaitLeader(b)
	p.expectVisible(b, "one")
}
