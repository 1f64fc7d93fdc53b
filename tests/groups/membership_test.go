package groups

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
)

func TestResponsesKeepTheirOrderBehindAWaitingJoin(t *testing.T) {
	s := start(t, nil)
	leader, joiner := s.member().Enter(), s.member()
	before, join := joiner.Prepare(0, probe.MetadataRequest(s.topic)), joiner.Prepare(3, &joiner.Join)
	joiner.Write(slices.Concat(before.Frame, join.Frame))
	joiner.Receive(before)
	s.await("PreparingRebalance", 2)
	var behind []probe.Call
	for range 200 { // more than the connection's own buffer holds
		behind = append(behind, joiner.Send(0, probe.MetadataRequest(s.topic)))
	}
	joiner.ExpectSilence()
	leader.Enter()
	joiner.Joined(join)
	for _, call := range behind {
		joiner.Receive(call)
	}
}

func TestOnlyADynamicMemberFromJoinGroup4IsToldToComeBackWithAnID(t *testing.T) {
	s := start(t, nil)
	for version := range int16(probe.JoinGroupVersion + 1) {
		for _, instanceID := range []*string{nil, new("static")} {
			m := s.Member(probe.GroupName(), s.topic)
			m.Join.InstanceID = instanceID
			var want *kerr.Error
			if version == 4 || version > 4 && instanceID == nil {
				want = kerr.MemberIDRequired
			}
			response := probe.Ask[*kmsg.JoinGroupResponse](s.Conn, version, &m.Join)
			probe.Code(t, fmt.Sprint("JoinGroup v", version), response.ErrorCode, want)
			probe.Equal(t, "has an id", response.MemberID != "", true)
		}
	}
}

func TestMetadataAndAssignmentsAreOpaque(t *testing.T) {
	s := start(t, nil)
	worker := s.member()
	metadata, assignment := bytes.Repeat([]byte{0xff, 0, 0x80}, 5000), bytes.Repeat([]byte{0x7f, 0xff}, 5000)
	worker.Join.ProtocolType, worker.Join.Protocols = "connect", []kmsg.JoinGroupRequestProtocol{{Name: "sessioned", Metadata: metadata}}
	joined := worker.Joined(worker.SendJoin(probe.JoinGroupVersion))
	probe.Equal(t, "metadata", probe.Only(t, joined.Members).ProtocolMetadata, metadata)
	sync := worker.SyncRequest(joined.Members...)
	sync.GroupAssignment[0].MemberAssignment = assignment
	probe.Equal(t, "assignment", probe.Ask[*kmsg.SyncGroupResponse](worker.Conn, probe.SyncGroupVersion, sync).MemberAssignment, assignment)
	worker.DescribeGroup(strings.Repeat("takes the place of those requests in the buffer", 400))

	want := kmsg.DescribeGroupsResponseGroupMember{
		MemberID: joined.MemberID, ClientID: "probe", ClientHost: "/127.0.0.1", ProtocolMetadata: metadata, MemberAssignment: assignment,
	}
	for range 2 {
		described := s.DescribeGroup(s.group)
		probe.Equal(t, "protocol", described.ProtocolType+" "+described.Protocol, "connect sessioned")
		probe.Equal(t, "member", probe.Only(t, described.Members), want)
		s.restart()
	}
}

func TestAGroupIsDescribedInEachOfItsStates(t *testing.T) {
	s := start(t, nil)
	expect := func(want string) {
		t.Helper()
		described := s.DescribeGroup(s.group)
		probe.Code(t, "DescribeGroups", described.ErrorCode, nil)
		probe.Equal(t, "description", fmt.Sprintf("%s,%s,%s,%d", described.State, described.ProtocolType, described.Protocol, len(described.Members)), want)
	}
	expect("Dead,,,0")
	a, b := s.member(), s.member()
	joined := a.Joined(a.SendJoin(probe.JoinGroupVersion))
	expect("CompletingRebalance,consumer,,1")
	probe.Ask[*kmsg.SyncGroupResponse](a.Conn, probe.SyncGroupVersion, a.SyncRequest(joined.Members...))
	expect("Stable,consumer,range,1")
	s.add(a, b)
	probe.Code(t, "LeaveGroup", a.Leave(0), nil)
	expect("PreparingRebalance,consumer,,1")
	probe.Code(t, "LeaveGroup", b.Leave(probe.LeaveGroupVersion), nil)
	expect("Empty,consumer,,0")
	s.restart()
	expect("Empty,consumer,,0")
}

func listGroups(t *testing.T, c *probe.Conn, states ...string) (groups []string) {
	t.Helper()
	response := probe.Ask[*kmsg.ListGroupsResponse](c, probe.ListGroupsVersion, &kmsg.ListGroupsRequest{StatesFilter: states})
	probe.Code(t, "ListGroups", response.ErrorCode, nil)
	for _, g := range response.Groups {
		groups = append(groups, g.Group+","+g.GroupState+","+g.ProtocolType)
	}
	return groups
}

func TestABrokerListsOnlyTheGroupsThatItCoordinates(t *testing.T) {
	k := startTrio(t, nil)
	a := k.at(k.a)
	a.Member("busy", k.topic).Enter()
	mustCommit(t, a, "idle", k.topic, 1)
	probe.Code(t, "Heartbeat", a.Member("never-joined").Heartbeat(0), kerr.UnknownMemberID)
	probe.Equal(t, "groups", listGroups(t, a), []string{"busy,Stable,consumer", "idle,Empty,"})
	probe.Equal(t, "empty groups", listGroups(t, a, "empty", "Dead"), []string{"idle,Empty,"})
	probe.Equal(t, "groups of the follower", listGroups(t, k.dial(k.b)), nil)

	k.moveTo(k.b, k.a)
	probe.Equal(t, "groups after the move", listGroups(t, k.at(k.b)), []string{"busy,Stable,consumer", "idle,Empty,"})
	k.awaitCode(a, kerr.NotCoordinator)
	probe.Equal(t, "groups of the former coordinator", listGroups(t, a), nil)
}

func TestALeaderThatHeartbeatsButNeverSyncsIsRemoved(t *testing.T) {
	s := start(t, nil)
	leader := s.member()
	leader.Join.RebalanceTimeoutMillis = 100
	leader.Joined(leader.SendJoin(probe.JoinGroupVersion))
	probe.Eventually(t, "the leader is removed", func() bool { return leader.Heartbeat(probe.HeartbeatVersion) == kerr.UnknownMemberID.Code })
	s.member().Enter()
}

func TestRetriedFirstJoinsLeaveNoPhantoms(t *testing.T) {
	s := start(t, nil)
	leader := s.member().Enter()
	for range 3 {
		lost := s.member()
		lost.Join.SessionTimeoutMillis = 50
		probe.Code(t, "first JoinGroup", joinCode(lost, lost.Send(probe.JoinGroupVersion, &lost.Join)), kerr.MemberIDRequired)
	}
	probe.Code(t, "Heartbeat", leader.Heartbeat(probe.HeartbeatVersion), nil)

	// An older client is admitted at once, and retries on a new connection.
	for range 3 {
		impatient := s.member()
		impatient.SendJoin(3)
		s.await("PreparingRebalance", 2)
		impatient.HangUp()
		s.await("PreparingRebalance", 1)
	}
	probe.Equal(t, "members", len(leader.Joined(leader.SendJoin(probe.JoinGroupVersion)).Members), 1)
}

func TestAStaticMemberRestartsWithoutARebalance(t *testing.T) {
	s := start(t, nil)
	leader, first, second := s.member().Enter(), s.member(), s.member()
	first.Join.InstanceID, second.Join.InstanceID = new("pod-0"), new("pod-0")
	s.add(leader, first)
	probe.Equal(t, "inherited assignment", second.Settle(second.SendJoin(probe.JoinGroupVersion)), first.Join.MemberID)

	s.restart()
	leader.Conn, first.Conn, second.Conn = s.Conn, s.Conn, s.Conn
	probe.Code(t, "the leader's heartbeat", leader.Heartbeat(probe.HeartbeatVersion), nil)
	probe.Code(t, "the former life's commit", first.CommitOffsets(s.topic, 1), kerr.FencedInstanceID)
	probe.Code(t, "the new life's commit", second.CommitOffsets(s.topic, 1), nil)
}

func TestAWaitingJoinEndsWhenTheBrokerStops(t *testing.T) {
	s := start(t, nil)
	s.member().Enter()
	joiner := s.member()
	join := joiner.SendJoin(probe.JoinGroupVersion)
	s.await("PreparingRebalance", 2)
	s.Cluster.Stop(s.ID)
	probe.Code(t, "JoinGroup", joinCode(joiner, join), kerr.NotCoordinator)
}

func TestAGroupTooLargeForItsRecordRecoversWhenItShrinks(t *testing.T) {
	s := start(t, probe.Settings{"message.max.bytes": "5000"})
	m := s.member()
	joined := m.Joined(m.SendJoin(probe.JoinGroupVersion))
	sync := m.SyncRequest(joined.Members...)
	sync.GroupAssignment[0].MemberAssignment = make([]byte, 5000)
	probe.Code(t, "SyncGroup", probe.Ask[*kmsg.SyncGroupResponse](m.Conn, probe.SyncGroupVersion, sync).ErrorCode, kerr.UnknownServerError)
	probe.Code(t, "Heartbeat", m.Heartbeat(probe.HeartbeatVersion), kerr.RebalanceInProgress)
	probe.Code(t, "OffsetCommit", m.Enter().CommitOffsets(s.topic, 1), nil)
}

func TestJoinsThatCannotBeHonouredAreRefused(t *testing.T) {
	s := start(t, probe.Settings{"group.max.size": "1"})
	s.member().Enter()
	tooLong := strings.Repeat("x", 1<<15)
	for want, spoilers := range map[*kerr.Error][]func(*kmsg.JoinGroupRequest){
		kerr.InvalidGroupID:            {func(j *kmsg.JoinGroupRequest) { j.Group = "" }, func(j *kmsg.JoinGroupRequest) { j.Group = tooLong }},
		kerr.InvalidRequest:            {func(j *kmsg.JoinGroupRequest) { j.InstanceID = &tooLong }},
		kerr.InvalidSessionTimeout:     {func(j *kmsg.JoinGroupRequest) { j.SessionTimeoutMillis = 1 << 30 }},
		kerr.InconsistentGroupProtocol: {func(j *kmsg.JoinGroupRequest) { j.Group, j.Protocols = "new", nil }},
		kerr.UnknownMemberID:           {func(j *kmsg.JoinGroupRequest) { j.Group, j.MemberID = "new", "made-up" }},
		kerr.GroupMaxSizeReached:       {func(*kmsg.JoinGroupRequest) {}},
	} {
		for _, spoil := range spoilers {
			m := s.member()
			spoil(&m.Join)
			probe.Code(t, "JoinGroup", joinCode(m, m.Send(probe.JoinGroupVersion, &m.Join)), want)
		}
	}
	probe.Equal(t, "groups", listGroups(t, s.Conn), []string{s.group + ",Stable,consumer"})
}
