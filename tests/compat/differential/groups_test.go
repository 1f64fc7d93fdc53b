//go:build compat

package differential

import (
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
)

var groupScenarios = []scenario{
	{"find", kmsg.FindCoordinator, findCoordinators},
	{"rebalance", kmsg.JoinGroup, rebalance},
	{"vote", kmsg.JoinGroup, chooseProtocol},
	{"static", kmsg.JoinGroup, restartStaticMember},
	{"commit", kmsg.OffsetCommit, commitOffsets},
}

func findCoordinators(s *script) {
	for _, kind := range []int8{0, 1, 9} {
		for _, key := range []string{"key", ""} {
			s.ask(fmt.Sprintf("%q of type %d", key, kind), &kmsg.FindCoordinatorRequest{CoordinatorKey: key, CoordinatorType: kind})
		}
	}
}

func (s *script) member(group string, topics ...string) *probe.Member {
	return probe.Dial(s.t, s.site.open).Member(group, topics...)
}

// beginJoin fetches a member id where the version calls for one, and leaves the answer to the join to endJoin.
func (s *script) beginJoin(m *probe.Member) probe.Call {
	if s.round >= 4 && m.Join.MemberID == "" && m.Join.InstanceID == nil {
		m.Join.MemberID = s.ask("a join without an id", &m.Join).(*kmsg.JoinGroupResponse).MemberID
	}
	return s.send(m.Conn, &m.Join)
}

func (s *script) endJoin(what string, m *probe.Member, call probe.Call) {
	s.receive(what, m.Conn, call)
	response := call.Response.(*kmsg.JoinGroupResponse)
	m.Join.MemberID, m.Generation = response.MemberID, response.Generation
}

// assign is a leader's SyncGroup, which gives each member its position as its assignment.
func assign(leader *probe.Member, members ...*probe.Member) *kmsg.SyncGroupRequest {
	request := leader.SyncRequest()
	for i, m := range members {
		request.GroupAssignment = append(request.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: m.Join.MemberID, MemberAssignment: []byte{byte(i)}})
	}
	return request
}

func leave(m *probe.Member) *kmsg.LeaveGroupRequest {
	return &kmsg.LeaveGroupRequest{Group: m.Join.Group, MemberID: m.Join.MemberID, Members: []kmsg.LeaveGroupRequestMember{{MemberID: m.Join.MemberID, InstanceID: m.Join.InstanceID}}}
}

func deleteOffset(group string, of target) kmsg.Request {
	return &kmsg.OffsetDeleteRequest{Group: group, Topics: []kmsg.OffsetDeleteRequestTopic{{Topic: of.topic, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{Partition: of.partition}}}}}
}

// claim sends what a member sends between joins.
func (s *script) claim(what string, m *probe.Member, topic string) {
	s.ask(what, &kmsg.HeartbeatRequest{Group: m.Join.Group, Generation: m.Generation, MemberID: m.Join.MemberID, InstanceID: m.Join.InstanceID})
	s.ask(what, with(probe.CommitRequest(m.Join.Group, topic, s.Int64N(99)), func(r *kmsg.OffsetCommitRequest) {
		r.Generation, r.MemberID, r.InstanceID = m.Generation, m.Join.MemberID, m.Join.InstanceID
	}))
}

// inspect tries, in one state of a group, everything that leaves it in that state.
func (s *script) inspect(state string, m *probe.Member, topic string) {
	group := m.Join.Group
	s.claim("a member of "+state, m, topic)
	for what, change := range inOrder(map[string]func(*probe.Member){
		"a stranger to ": func(m *probe.Member) { m.Join.MemberID = "stranger" }, "a later generation of ": func(m *probe.Member) { m.Generation += 9 },
		"an outsider to ": func(m *probe.Member) { m.Join.MemberID, m.Generation = "", -1 },
	}) {
		impostor := *m
		change(&impostor)
		s.claim(what+state, &impostor, topic)
		s.ask(what+state, impostor.SyncRequest())
	}
	stranger := s.Member(group)
	stranger.Join.MemberID = "stranger"
	s.ask("a stranger to "+state, &stranger.Join)
	s.ask("a stranger to "+state, leave(stranger))
	s.ask(state, probe.OffsetFetchRequest(group, topic, 0))
	s.ask(state, &kmsg.DescribeGroupsRequest{Groups: []string{group}, IncludeAuthorizedOperations: s.IntN(2) == 0})
	s.list(state, &kmsg.ListGroupsRequest{})
	s.list(state+" by state", &kmsg.ListGroupsRequest{StatesFilter: []string{pick(s, "Stable", "Empty", "PreparingRebalance", "stable", "Unheard")}})
}

func rebalance(s *script) {
	topic, other, group := s.topic("t", 1), s.topic("other", 1), s.name("g")
	first, second := s.member(group, topic), s.member(group, topic)
	s.inspect("an unknown group", s.Member(s.name("absent")), topic)
	for what, change := range inOrder(map[string]func(*kmsg.JoinGroupRequest){
		"a nameless group": func(r *kmsg.JoinGroupRequest) { r.Group = "" }, "no protocol type": func(r *kmsg.JoinGroupRequest) { r.ProtocolType = "" },
		"too short a session": func(r *kmsg.JoinGroupRequest) { r.SessionTimeoutMillis = 1 }, "no protocols": func(r *kmsg.JoinGroupRequest) { r.Protocols = nil },
		"too long a session": func(r *kmsg.JoinGroupRequest) { r.SessionTimeoutMillis = 1 << 30 },
	}) {
		s.ask(what, with(&s.Member("refused").Join, change))
	}
	nameless := s.Member("")
	s.claim("a nameless group", nameless, topic)
	s.ask("a nameless group", nameless.SyncRequest())
	s.ask("a nameless group", leave(nameless))

	s.endJoin("the first join", first, s.beginJoin(first))
	s.inspect("a group that awaits its assignment", first, topic)
	s.ask("the first assignment", assign(first, first))
	s.inspect("a stable group", first, topic)
	s.ask("a second sync", first.SyncRequest())
	s.ask("another protocol", with(first.SyncRequest(), func(r *kmsg.SyncGroupRequest) { r.Protocol = new("other") }))
	s.ask("another protocol type", with(&s.Member(group).Join, func(r *kmsg.JoinGroupRequest) { r.ProtocolType = "connect" }))
	s.ask("another protocol", with(&s.Member(group).Join, func(r *kmsg.JoinGroupRequest) { r.Protocols[0].Name = "other" }))
	s.ask("a group with members", &kmsg.DeleteGroupsRequest{Groups: []string{group}})
	s.ask("a subscribed topic", deleteOffset(group, target{topic: topic}))
	s.ask("another topic", deleteOffset(group, target{topic: other}))

	waiting := s.beginJoin(second)
	probe.Eventually(s.t, "the join has arrived", func() bool { return s.DescribeGroup(group).State == "PreparingRebalance" })
	s.inspect("a rebalancing group", first, topic)
	s.ask("a rebalancing group", first.SyncRequest())
	s.endJoin("the leader's join", first, s.beginJoin(first))
	s.endJoin("the follower's join", second, waiting)
	s.ask("an assignment that omits the leader", assign(first, second))
	s.ask("the follower's sync", second.SyncRequest())
	s.endJoin("the follower's unchanged join", second, s.beginJoin(second))
	s.inspect("a group of two", second, topic)

	s.ask("the leader", leave(first))
	s.claim("a member that has left", first, topic)
	s.endJoin("the survivor's join", second, s.beginJoin(second))
	s.ask("the last member", leave(second))
	s.inspect("an empty group", second, topic)
	s.ask("an empty group", &kmsg.DeleteGroupsRequest{Groups: []string{group, s.name("never")}})
	s.ask("a deleted group", &kmsg.DescribeGroupsRequest{Groups: []string{group}})
	s.ask("a deleted group", probe.OffsetFetchRequest(group, topic, 0))
}

func chooseProtocol(s *script) {
	group := s.name("g")
	var members []*probe.Member
	// Two of the three agree, since Kafka breaks a tie by hash.
	majority, minority := []string{"a", "b"}, []string{"c", "b", "a"}
	if s.IntN(2) == 0 {
		majority, minority = minority, majority
	}
	for _, names := range [][]string{majority, majority, minority} {
		m := s.member(group)
		m.Join.ProtocolType, m.Join.Protocols = "connect", nil
		for _, name := range names {
			m.Join.Protocols = append(m.Join.Protocols, kmsg.JoinGroupRequestProtocol{Name: name, Metadata: s.field()})
		}
		calls := map[*probe.Member]probe.Call{m: s.beginJoin(m)}
		probe.Eventually(s.t, "the join has arrived", func() bool { return len(s.DescribeGroup(group).Members) > len(members) })
		for _, earlier := range members {
			calls[earlier] = s.beginJoin(earlier)
		}
		members = append(members, m)
		// The newcomer goes first, so that its id is known by the time that the leader lists it.
		for _, joiner := range slices.Backward(members) {
			s.endJoin("a vote", joiner, calls[joiner])
		}
	}
	s.ask("an assignment", assign(members[0], members...))
	s.ask("a group that is not of consumers", &kmsg.DescribeGroupsRequest{Groups: []string{group}})
	s.ask("a group that is not of consumers", deleteOffset(group, target{topic: "__consumer_offsets"}))
	if s.round >= 4 {
		pending := s.Member(group)
		pending.Join.ProtocolType, pending.Join.Protocols = "connect", members[0].Join.Protocols
		pending.Join.MemberID = s.ask("a join without an id", &pending.Join).(*kmsg.JoinGroupResponse).MemberID
		s.claim("a member that has only an id", pending, "__consumer_offsets")
		s.ask("a member that has only an id", leave(pending))
		s.ask("a member that gave its id up", &pending.Join)
	}
}

func restartStaticMember(s *script) {
	if s.round < 5 {
		return
	}
	topic, group := s.topic("t", 1), s.name("g")
	old, restarted := s.member(group, topic), s.member(group, topic)
	old.Join.InstanceID, restarted.Join.InstanceID = new("instance"), new("instance")
	s.endJoin("a static member", old, s.beginJoin(old))
	s.ask("a static member", assign(old, old))
	s.endJoin("a restart", restarted, s.beginJoin(restarted))
	s.ask("a restart", restarted.SyncRequest())
	s.inspect("a static group", restarted, topic)
	s.claim("a replaced member", old, topic)
	for _, request := range []kmsg.Request{&old.Join, old.SyncRequest(), leave(old)} {
		s.ask("a replaced member", request)
	}
	s.ask("instances", &kmsg.LeaveGroupRequest{Group: group, Members: []kmsg.LeaveGroupRequestMember{{InstanceID: new("unknown")}, {InstanceID: new("instance")}}})
	s.inspect("a static group that has emptied", restarted, topic)
}

func commitOffsets(s *script) {
	topic, group := s.topic("t", 3), s.name("g")
	commit := func(what string, to target, offset int64, metadata *string) {
		s.ask(what, with(probe.CommitRequest(group, to.topic, offset), func(r *kmsg.OffsetCommitRequest) {
			p := &r.Topics[0].Partitions[0]
			p.Partition, p.Metadata, p.LeaderEpoch = to.partition, metadata, s.Int32N(4)-1
		}))
		s.ask(what, probe.OffsetFetchRequest(group, to.topic, to.partition))
	}
	s.ask("an unknown group", deleteOffset(group, target{topic: topic}))
	for range 10 {
		commit("an offset", target{topic: topic, partition: s.Int32N(3)}, s.Int64N(1<<40)-9, pick(s, nil, new(""), new("é")))
	}
	commit("a negative offset", target{topic: topic}, -5, nil)
	commit("the longest metadata", target{topic: topic}, 1, new(strings.Repeat("m", 4096)))
	commit("too long a metadata", target{topic: topic}, 2, new(strings.Repeat("m", 4097)))
	for _, to := range s.targets(topic) {
		commit(to.what, to, 3, nil)
		s.ask(to.what, deleteOffset(group, to))
	}
	s.ask("one partition too many", probe.CommitRequest(group, topic, 4, 5, 6, 7))
	s.ask("no topics", &kmsg.OffsetCommitRequest{Group: group, Generation: -1, RetentionTimeMillis: -1})
	s.ask("no topics", &kmsg.OffsetFetchRequest{Group: group, Topics: []kmsg.OffsetFetchRequestTopic{}})
	s.ask("all topics", &kmsg.OffsetFetchRequest{Group: group})
	s.ask("a partition twice", probe.OffsetFetchRequest(group, topic, 1, 1))
	s.ask("a group without members", &kmsg.DescribeGroupsRequest{Groups: []string{group}})
	s.ask("a group twice", &kmsg.DescribeGroupsRequest{Groups: []string{group, group}})
	s.ask("a group twice", &kmsg.DeleteGroupsRequest{Groups: []string{group, group}})
}
