package probe

import (
	"crypto/rand"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The highest versions of the group APIs that Kafka 2.8's clients send.
const (
	OffsetCommitVersion   = 8
	OffsetFetchVersion    = 7
	JoinGroupVersion      = 7
	HeartbeatVersion      = 4
	LeaveGroupVersion     = 4
	SyncGroupVersion      = 5
	DescribeGroupsVersion = 5
	ListGroupsVersion     = 4
	DeleteGroupsVersion   = 2
)

// GroupName returns a name that no group has yet.
func GroupName() string { return "group-" + rand.Text()[:10] }

// Coordinator waits until a group has a coordinator, and returns its id.
func (c *Conn) Coordinator(group string) int32 {
	c.t.Helper()
	var response *kmsg.FindCoordinatorResponse
	Eventually(c.t, "there is a coordinator", func() bool {
		response = Ask[*kmsg.FindCoordinatorResponse](c, FindCoordinatorVersion, &kmsg.FindCoordinatorRequest{CoordinatorKey: group})
		return response.ErrorCode == 0
	})
	return response.NodeID
}

// AwaitGroup waits until the broker serves a group.
func (c *Conn) AwaitGroup(group string) {
	c.t.Helper()
	c.Coordinator(group)
	Eventually(c.t, "the broker coordinates "+group, func() bool { return c.DescribeGroup(group).ErrorCode == 0 })
}

// DescribeGroup describes one group.
func (c *Conn) DescribeGroup(group string) kmsg.DescribeGroupsResponseGroup {
	c.t.Helper()
	return Only(c.t, Ask[*kmsg.DescribeGroupsResponse](c, DescribeGroupsVersion, &kmsg.DescribeGroupsRequest{Groups: []string{group}}).Groups)
}

// CommitRequest commits, from outside the group, the first offset for partition 0, the next for partition 1, and so on.
func CommitRequest(group, topic string, offsets ...int64) *kmsg.OffsetCommitRequest {
	entry := kmsg.OffsetCommitRequestTopic{Topic: topic}
	for index, offset := range offsets {
		partition := kmsg.NewOffsetCommitRequestTopicPartition()
		partition.Partition, partition.Offset = int32(index), offset
		entry.Partitions = append(entry.Partitions, partition)
	}
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group, request.Topics = group, []kmsg.OffsetCommitRequestTopic{entry}
	return request
}

// Commit sends a request for one topic, and returns the first error code among its partitions.
func (c *Conn) Commit(version int16, request *kmsg.OffsetCommitRequest) int16 {
	c.t.Helper()
	partitions := Only(c.t, Ask[*kmsg.OffsetCommitResponse](c, version, request).Topics).Partitions
	Equal(c.t, "partitions answered", len(partitions), len(request.Topics[0].Partitions))
	for _, partition := range partitions {
		if partition.ErrorCode != 0 {
			return partition.ErrorCode
		}
	}
	return 0
}

// OffsetFetchRequest asks for a group's offsets in some partitions of a topic.
func OffsetFetchRequest(group, topic string, partitions ...int32) *kmsg.OffsetFetchRequest {
	return &kmsg.OffsetFetchRequest{Group: group, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: topic, Partitions: partitions}}}
}

// FetchOffset sends a request for one partition and returns the answer.
func (c *Conn) FetchOffset(version int16, request *kmsg.OffsetFetchRequest) kmsg.OffsetFetchResponseTopicPartition {
	c.t.Helper()
	response := Ask[*kmsg.OffsetFetchResponse](c, version, request)
	Code(c.t, "OffsetFetch", response.ErrorCode, nil)
	return Only(c.t, Only(c.t, response.Topics).Partitions)
}

// Committed returns all of a group's offsets by topic, in the order of their partitions. It waits while they are being loaded.
func (c *Conn) Committed(group string) map[string][]int64 {
	c.t.Helper()
	var response *kmsg.OffsetFetchResponse
	Eventually(c.t, "the offsets are loaded", func() bool {
		response = Ask[*kmsg.OffsetFetchResponse](c, OffsetFetchVersion, &kmsg.OffsetFetchRequest{Group: group})
		return response.ErrorCode != kerr.CoordinatorLoadInProgress.Code
	})
	Code(c.t, "OffsetFetch", response.ErrorCode, nil)
	offsets := map[string][]int64{}
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			Code(c.t, "OffsetFetch", partition.ErrorCode, nil)
			offsets[topic.Topic] = append(offsets[topic.Topic], partition.Offset)
		}
	}
	return offsets
}

// Member is a consumer that takes each step of the group protocol only when told to. It has a connection of its own.
type Member struct {
	*Conn
	// Join is what it sends to join. It comes to hold the member's id.
	Join       kmsg.JoinGroupRequest
	Generation int32
}

// Member returns a consumer of these topics, whose timeouts are ample.
func (c *Conn) Member(group string, topics ...string) *Member {
	subscription := kmsg.ConsumerMemberMetadata{Topics: topics}
	return &Member{Conn: c, Join: kmsg.JoinGroupRequest{
		Group: group, SessionTimeoutMillis: 2 * TimeoutMillis, RebalanceTimeoutMillis: 2 * TimeoutMillis,
		ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription.AppendTo(nil)}},
	}}
}

// SendJoin gets a member id if it needs one, and leaves the answer to the join itself to Joined.
func (m *Member) SendJoin(version int16) Call {
	m.t.Helper()
	if version >= 4 && m.Join.MemberID == "" && m.Join.InstanceID == nil {
		response := Ask[*kmsg.JoinGroupResponse](m.Conn, version, &m.Join)
		Code(m.t, "first JoinGroup", response.ErrorCode, kerr.MemberIDRequired)
		m.Join.MemberID = response.MemberID
	}
	return m.Send(version, &m.Join)
}

// Joined receives the answer to a join, which must be a success.
func (m *Member) Joined(call Call) *kmsg.JoinGroupResponse {
	m.t.Helper()
	response := m.Receive(call).(*kmsg.JoinGroupResponse)
	Code(m.t, "JoinGroup", response.ErrorCode, nil)
	m.Join.MemberID, m.Generation = response.MemberID, response.Generation
	return response
}

// SyncRequest asks for the member's assignment. A leader gives each of these members its own id as one.
func (m *Member) SyncRequest(members ...kmsg.JoinGroupResponseMember) *kmsg.SyncGroupRequest {
	request := &kmsg.SyncGroupRequest{
		Group: m.Join.Group, Generation: m.Generation, MemberID: m.Join.MemberID, InstanceID: m.Join.InstanceID,
		ProtocolType: &m.Join.ProtocolType, Protocol: &m.Join.Protocols[0].Name,
	}
	for _, member := range members {
		request.GroupAssignment = append(request.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: member.MemberID, MemberAssignment: []byte(member.MemberID)})
	}
	return request
}

// Settle receives the answer to a join and syncs, and returns the member's assignment.
func (m *Member) Settle(join Call) string {
	m.t.Helper()
	response := Ask[*kmsg.SyncGroupResponse](m.Conn, SyncGroupVersion, m.SyncRequest(m.Joined(join).Members...))
	Code(m.t, "SyncGroup", response.ErrorCode, nil)
	return string(response.MemberAssignment)
}

// Enter joins and syncs where nobody else has to act, and returns m.
func (m *Member) Enter() *Member {
	m.t.Helper()
	m.Settle(m.SendJoin(JoinGroupVersion))
	return m
}

// Heartbeat sends one and returns the error code.
func (m *Member) Heartbeat(version int16) int16 {
	m.t.Helper()
	request := &kmsg.HeartbeatRequest{Group: m.Join.Group, Generation: m.Generation, MemberID: m.Join.MemberID, InstanceID: m.Join.InstanceID}
	return Ask[*kmsg.HeartbeatResponse](m.Conn, version, request).ErrorCode
}

// Leave leaves the group and returns the error code.
func (m *Member) Leave(version int16) int16 {
	m.t.Helper()
	response := Ask[*kmsg.LeaveGroupResponse](m.Conn, version, &kmsg.LeaveGroupRequest{
		Group: m.Join.Group, MemberID: m.Join.MemberID, Members: []kmsg.LeaveGroupRequestMember{{MemberID: m.Join.MemberID, InstanceID: m.Join.InstanceID}},
	})
	if response.ErrorCode != 0 || version < 3 {
		return response.ErrorCode
	}
	return Only(m.t, response.Members).ErrorCode
}

// CommitOffsets commits as the member, in the manner of CommitRequest, and returns the first error code.
func (m *Member) CommitOffsets(topic string, offsets ...int64) int16 {
	m.t.Helper()
	request := CommitRequest(m.Join.Group, topic, offsets...)
	request.Generation, request.MemberID, request.InstanceID = m.Generation, m.Join.MemberID, m.Join.InstanceID
	return m.Commit(OffsetCommitVersion, request)
}

// HangUp closes the connection.
func (c *Conn) HangUp() { _ = c.socket.Close() }
