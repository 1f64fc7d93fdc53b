package groups

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/storage/vfs"
	"gregor/tests/internal/probe"
	"gregor/zkclient"
)

func TestAPartitionWithNoCommitHasOffsetMinusOneAndNoError(t *testing.T) {
	s := start(t, nil)
	s.commit(s.topic, 5)
	for version := int16(1); version <= probe.OffsetFetchVersion; version++ {
		for _, request := range []*kmsg.OffsetFetchRequest{
			probe.OffsetFetchRequest(s.group, s.topic, 1), probe.OffsetFetchRequest(s.group, "no-such-topic", 1), probe.OffsetFetchRequest("no-such-group", s.topic, 1),
		} {
			probe.Equal(t, fmt.Sprint("v", version), s.FetchOffset(version, request),
				kmsg.OffsetFetchResponseTopicPartition{Partition: 1, Offset: -1, LeaderEpoch: -1, Metadata: new("")})
		}
	}
}

func TestNullTopicsFetchAllOffsetsAndNoTopicsNone(t *testing.T) {
	s := start(t, nil)
	other := s.CreateTopic(1, nil)
	s.commit(s.topic, 5, 6)
	s.commit(other, 7)
	probe.Equal(t, "all", s.Committed(s.group), offsets{s.topic: {5, 6}, other: {7}})
	none := probe.Ask[*kmsg.OffsetFetchResponse](s.Conn, 2, &kmsg.OffsetFetchRequest{Group: s.group, Topics: []kmsg.OffsetFetchRequestTopic{}})
	probe.Equal(t, "topics", len(none.Topics), 0)
}

func TestOffsetFetch1PutsAGroupsErrorOnEachPartition(t *testing.T) {
	k := startTrio(t, nil)
	c := k.dial(k.b)
	old := probe.Ask[*kmsg.OffsetFetchResponse](c, 1, probe.OffsetFetchRequest(k.group, k.topic, 0, 1))
	partitions := probe.Only(t, old.Topics).Partitions
	probe.Equal(t, "partitions", len(partitions), 2)
	for _, p := range partitions {
		probe.Code(t, "partition", p.ErrorCode, kerr.NotCoordinator)
		probe.Equal(t, "offset", p.Offset, -1)
	}
	probe.Code(t, "v2", probe.Ask[*kmsg.OffsetFetchResponse](c, 2, probe.OffsetFetchRequest(k.group, k.topic, 0)).ErrorCode, kerr.NotCoordinator)
}

func TestALeaderEpochAndMetadataComeBackInBothFormsOfFetch(t *testing.T) {
	s := start(t, nil)
	commit := probe.CommitRequest(s.group, s.topic, 5)
	commit.Topics[0].Partitions[0].LeaderEpoch, commit.Topics[0].Partitions[0].Metadata = 3, new("naïve\x00")
	probe.Code(t, "OffsetCommit", s.Commit(6, commit), nil)
	for range 2 {
		for _, request := range []*kmsg.OffsetFetchRequest{probe.OffsetFetchRequest(s.group, s.topic, 0), {Group: s.group}} {
			probe.Equal(t, "fetched", s.FetchOffset(5, request), kmsg.OffsetFetchResponseTopicPartition{Offset: 5, LeaderEpoch: 3, Metadata: new("naïve\x00")})
		}
		s.restart()
	}
}

func TestOneBadPartitionDoesNotSpoilACommit(t *testing.T) {
	s := start(t, probe.Settings{"offset.metadata.max.bytes": "3"})
	commit := probe.CommitRequest(s.group, s.topic, 5, 6, 7)
	commit.Topics[0].Partitions[0].Metadata = new("four")
	answers := probe.Only(t, probe.Ask[*kmsg.OffsetCommitResponse](s.Conn, 2, commit).Topics).Partitions
	for i, want := range []*kerr.Error{kerr.OffsetMetadataTooLarge, nil, kerr.UnknownTopicOrPartition} {
		probe.Code(t, fmt.Sprint("partition ", i), answers[i].ErrorCode, want)
	}
	probe.Equal(t, "committed", s.Committed(s.group), offsets{s.topic: {6}})
}

func TestACommitTooLargeForOneBatchIsRefusedWhole(t *testing.T) {
	s := start(t, probe.Settings{"message.max.bytes": "5000"})
	s.commit(s.topic, 1, 1)
	commit := probe.CommitRequest(s.group, s.topic, 2, 2)
	for i := range 2 {
		commit.Topics[0].Partitions[i].Metadata = new(strings.Repeat("x", 3000))
	}
	probe.Code(t, "OffsetCommit", s.Commit(2, commit), kerr.InvalidCommitOffsetSize)
	probe.Equal(t, "committed", s.Committed(s.group), offsets{s.topic: {1, 1}})
	s.commit(s.topic, 3, 3)
}

func TestPipelinedCommitsShareASyncAndKeepTheirOrder(t *testing.T) {
	k := startTrio(t, nil)
	c := k.at(k.a)
	var syncs atomic.Int32
	k.disks[k.a].SetFault(func(op vfs.Op, path string) error {
		if op == vfs.OpSync && strings.HasSuffix(path, ".log") {
			syncs.Add(1)
			time.Sleep(20 * time.Millisecond) // as a slow disk would
		}
		return nil
	})
	const commits = 100
	var calls []probe.Call
	var frames []byte
	for i := range int64(commits) {
		calls = append(calls, c.Prepare(probe.OffsetCommitVersion, probe.CommitRequest(k.group, k.topic, i+1)))
		frames = append(frames, calls[i].Frame...)
	}
	fetch := c.Prepare(1, probe.OffsetFetchRequest(k.group, k.topic, 0))
	c.Write(append(frames, fetch.Frame...))
	for _, call := range calls {
		probe.Code(t, "OffsetCommit", c.Receive(call).(*kmsg.OffsetCommitResponse).Topics[0].Partitions[0].ErrorCode, nil)
	}
	probe.Equal(t, "offset", c.Receive(fetch).(*kmsg.OffsetFetchResponse).Topics[0].Partitions[0].Offset, commits)
	if n := syncs.Load(); n == 0 || n > commits/2 {
		t.Errorf("%d syncs for %d commits", n, commits)
	}
}

func TestVersion0KeepsOffsetsInZooKeeper(t *testing.T) {
	k := startTrio(t, nil)
	k.at(k.a)
	c := k.dial(k.controller) // no coordinator
	probe.Code(t, "OffsetCommit", c.Commit(0, probe.CommitRequest(k.group, k.topic, 5)), nil)
	stored, err := k.zk.AllConsumerOffsets(t.Context(), k.group)
	probe.Must(t, err)
	probe.Equal(t, "in ZooKeeper", stored.Found, map[zkclient.TopicPartition]int64{{Topic: k.topic}: 5})
	probe.Equal(t, "in the log", k.at(k.a).Committed(k.group), offsets{})

	probe.Equal(t, "fetched", c.FetchOffset(0, probe.OffsetFetchRequest(k.group, k.topic, 0)).Offset, 5)
	absent := c.FetchOffset(0, probe.OffsetFetchRequest(k.group, k.topic, 1))
	probe.Code(t, "no commit", absent.ErrorCode, kerr.UnknownTopicOrPartition)
	probe.Equal(t, "no commit", absent.Offset, -1)
	probe.Code(t, "unknown topic", c.Commit(0, probe.CommitRequest(k.group, "no-such-topic", 5)), kerr.UnknownTopicOrPartition)
	probe.Code(t, "a name that is a path", c.Commit(0, probe.CommitRequest("../brokers", k.topic, 5)), kerr.InvalidGroupID)
}

// The monitors that read this topic expect the versions that Kafka 2.8 writes.
func TestTheOffsetsTopicHasKafkasRecords(t *testing.T) {
	s := start(t, nil)
	m := s.member().Enter()
	probe.Code(t, "OffsetCommit", m.CommitOffsets(s.topic, 5), nil)
	probe.Code(t, "LeaveGroup", m.Leave(0), nil)
	probe.Code(t, "DeleteGroups", deleteGroup(t, s.Conn, s.group), nil)

	records := probe.Records(s.Consume(probe.FetchVersion, offsetsTopic, 0))
	groupKey := (&kmsg.GroupMetadataKey{Version: 2, Group: s.group}).AppendTo(nil)
	offsetKey := (&kmsg.OffsetCommitKey{Version: 1, Group: s.group, Topic: s.topic}).AppendTo(nil)
	if len(records) != 5 {
		t.Fatalf("got %v, want the group, the offset, the empty group and two tombstones", records)
	}
	for i, key := range [][]byte{groupKey, offsetKey, groupKey, offsetKey, groupKey} {
		probe.Equal(t, "key", records[i].Key, key)
		probe.Equal(t, "tombstone", records[i].Value == nil, i >= 3)
	}
	var stable, empty kmsg.GroupMetadataValue
	var offset kmsg.OffsetCommitValue
	probe.Must(t, stable.ReadFrom(records[0].Value))
	probe.Must(t, offset.ReadFrom(records[1].Value))
	probe.Must(t, empty.ReadFrom(records[2].Value))
	for _, stamp := range []int64{stable.CurrentStateTimestamp, offset.CommitTimestamp, empty.CurrentStateTimestamp} {
		probe.Equal(t, "a recent time", time.Since(time.UnixMilli(stamp)).Abs() < probe.Patience, true)
	}
	id := m.Join.MemberID
	probe.Equal(t, "stable group", stable, kmsg.GroupMetadataValue{
		Version: 3, ProtocolType: "consumer", Generation: 1, Protocol: new("range"), Leader: &id, CurrentStateTimestamp: stable.CurrentStateTimestamp,
		Members: []kmsg.GroupMetadataValueMember{{
			MemberID: id, ClientID: "probe", ClientHost: "/127.0.0.1", RebalanceTimeoutMillis: m.Join.RebalanceTimeoutMillis,
			SessionTimeoutMillis: m.Join.SessionTimeoutMillis, Subscription: m.Join.Protocols[0].Metadata, Assignment: []byte(id),
		}},
	})
	probe.Equal(t, "offset", offset, kmsg.OffsetCommitValue{Version: 3, Offset: 5, LeaderEpoch: -1, CommitTimestamp: offset.CommitTimestamp, ExpireTimestamp: offset.ExpireTimestamp})
	probe.Equal(t, "empty group", empty, kmsg.GroupMetadataValue{Version: 3, ProtocolType: "consumer", Generation: 2, CurrentStateTimestamp: empty.CurrentStateTimestamp})
}

func deleteGroup(t *testing.T, c *probe.Conn, group string) int16 {
	t.Helper()
	return probe.Only(t, probe.Ask[*kmsg.DeleteGroupsResponse](c, probe.DeleteGroupsVersion, &kmsg.DeleteGroupsRequest{Groups: []string{group}}).Groups).ErrorCode
}

func TestOnlyAnEmptyGroupIsDeletedHoweverManyOffsetsItHas(t *testing.T) {
	s := start(t, probe.Settings{"message.max.bytes": "1000"})
	probe.Code(t, "unknown group", deleteGroup(t, s.Conn, s.group), kerr.GroupIDNotFound)
	for range 6 { // more tombstones than fit in a batch
		s.commit(s.CreateTopic(4, nil), slices.Repeat([]int64{1}, 4)...)
	}
	m := s.member().Enter()
	probe.Code(t, "group with a member", deleteGroup(t, s.Conn, s.group), kerr.NonEmptyGroup)
	probe.Code(t, "LeaveGroup", m.Leave(0), nil)
	probe.Code(t, "empty group", deleteGroup(t, s.Conn, s.group), nil)
	for range 2 {
		probe.Equal(t, "groups", listGroups(t, s.Conn), nil)
		probe.Equal(t, "offsets", s.Committed(s.group), offsets{})
		s.restart()
	}
}

func TestOffsetsOfASubscribedTopicCannotBeDeleted(t *testing.T) {
	s := start(t, nil)
	former := s.CreateTopic(2, nil)
	request := &kmsg.OffsetDeleteRequest{Group: s.group}
	for _, topic := range []string{s.topic, former, "no-such-topic"} {
		request.Topics = append(request.Topics, kmsg.OffsetDeleteRequestTopic{Topic: topic, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{Partition: 0}}})
	}
	probe.Code(t, "unknown group", probe.Ask[*kmsg.OffsetDeleteResponse](s.Conn, 0, request).ErrorCode, kerr.GroupIDNotFound)
	s.commit(s.topic, 1, 2)
	s.commit(former, 3, 4)
	s.member().Enter()
	response := probe.Ask[*kmsg.OffsetDeleteResponse](s.Conn, 0, request)
	for i, want := range []*kerr.Error{kerr.GroupSubscribedToTopic, nil, kerr.UnknownTopicOrPartition} {
		probe.Code(t, request.Topics[i].Topic, probe.Only(t, response.Topics[i].Partitions).ErrorCode, want)
	}
	s.restart()
	probe.Equal(t, "offsets", s.Committed(s.group), offsets{s.topic: {1, 2}, former: {4}})
}

func TestAnIdlePartitionKeepsItsOffsetUntilItsGroupHasLongBeenEmpty(t *testing.T) {
	s := start(t, probe.Settings{"offsets.retention.check.interval.ms": "10"})
	commitLongAgo := func(group string) {
		commit := probe.CommitRequest(group, s.topic, 5)
		commit.Topics[0].Partitions[0].Timestamp = 1
		probe.Code(t, "OffsetCommit", s.Commit(1, commit), nil)
	}
	// Another group's offset of the same age goes, which shows that the check has run.
	expectKept := func(when string) {
		commitLongAgo("canary")
		awaitGroup(t, s.Conn, "canary", "Dead", 0)
		probe.Equal(t, "offsets "+when, s.Committed(s.group), offsets{s.topic: {5}})
	}
	m := s.member().Enter()
	commit := probe.CommitRequest(s.group, s.topic, 5)
	commit.Generation, commit.MemberID, commit.Topics[0].Partitions[0].Timestamp = m.Generation, m.Join.MemberID, 1
	probe.Code(t, "OffsetCommit", s.Commit(1, commit), nil)
	expectKept("of a live group")
	m.Joined(m.SendJoin(probe.JoinGroupVersion))
	expectKept("in a rebalance")
	probe.Code(t, "LeaveGroup", m.Leave(0), nil)
	expectKept("of a group that has just emptied")
	s.restart()
	expectKept("after a restart")

	commit = probe.CommitRequest(s.group, s.topic, 6)
	commit.RetentionTimeMillis = 1
	probe.Code(t, "OffsetCommit with its own retention", s.Commit(2, commit), nil)
	s.await("Dead", 0)
	s.restart()
	probe.Equal(t, "groups", listGroups(t, s.Conn), nil)
}

func TestOffsetsGoWithTheirTopic(t *testing.T) {
	s := start(t, nil)
	kept := s.CreateTopic(1, nil)
	s.commit(s.topic, 1, 2)
	s.commit(kept, 3)
	deleteTopic(t, s.Conn, s.topic)
	probe.Eventually(t, "the offsets are gone", func() bool { return len(s.Committed(s.group)) == 1 })
	s.restart()
	probe.Equal(t, "offsets", s.Committed(s.group), offsets{kept: {3}})
}

func TestATopicThatWasReplacedWhileTheCoordinatorWasAwayHasNoOffsets(t *testing.T) {
	k := startTrio(t, nil)
	controller := k.dial(k.controller)
	kept := place(t, controller, probe.TopicName(), k.controller)
	k.moveTo(k.a)
	mustCommit(t, k.at(k.a), k.group, k.topic, 1, 2)
	mustCommit(t, k.at(k.a), k.group, kept, 3)
	k.Stop(k.a)
	deleteTopic(t, controller, k.topic)
	place(t, controller, k.topic, k.controller)
	k.Restart(k.a)
	probe.Equal(t, "the first answer", k.at(k.a).Committed(k.group), offsets{kept: {3}})
}
