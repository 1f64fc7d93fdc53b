package api

import (
	"bytes"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/group"
	"gregor/protocol"
)

// Unlike Kafka, the broker notices a client that hangs up while its JoinGroup or SyncGroup
// waits, and a static member that restarts is not turned away from a group at group.max.size.

func claim(generation int32, memberID string, instanceID *string) group.Claim {
	return group.Claim{Identity: group.Identity{MemberID: memberID, InstanceID: instanceID}, Generation: generation}
}

func errorCode(err error) int16 { return int16(protocol.CodeOf(err)) }

func (s *session) joinGroup(request *kmsg.JoinGroupRequest, response *kmsg.JoinGroupResponse) error {
	join := group.Join{
		Identity: group.Identity{MemberID: request.MemberID, InstanceID: request.InstanceID},
		Profile: group.Profile{
			ClientID: string(s.clientID), ClientHost: "/" + s.client.Host, // as Java prints an address
			SessionTimeout: millis(request.SessionTimeoutMillis), RebalanceTimeout: millis(request.RebalanceTimeoutMillis),
		},
		ProtocolType: request.ProtocolType, TakesMemberID: request.Version >= 4,
	}
	for _, p := range request.Protocols {
		join.Protocols = append(join.Protocols, group.Protocol{Name: p.Name, Metadata: bytes.Clone(p.Metadata)})
	}
	answer := group.Answer{Err: s.checkGroup(request.Group)}
	if answer.Err == nil {
		s.conn.UntilHangUp(func(ctx context.Context) { answer = s.Groups.Join(ctx, request.Group, join) })
	}
	if response.MemberID = answer.MemberID; answer.Err != nil {
		response.ErrorCode, response.Generation = errorCode(answer.Err), -1
		return nil //nolint:nilerr // the response carries it
	}
	response.Generation, response.LeaderID = answer.Generation, answer.Leader
	response.ProtocolType, response.Protocol = &answer.ProtocolType, &answer.Protocol
	size := 0
	for _, m := range answer.Members {
		size += len(m.MemberID) + len(m.Metadata)
		response.Members = append(response.Members, kmsg.JoinGroupResponseMember{MemberID: m.MemberID, InstanceID: m.InstanceID, ProtocolMetadata: m.Metadata})
	}
	if size >= minListingBytes {
		return s.beginListing()
	}
	return nil
}

func (s *session) syncGroup(request *kmsg.SyncGroupRequest, response *kmsg.SyncGroupResponse) {
	if request.Version >= 5 && (request.ProtocolType == nil || request.Protocol == nil) {
		response.ErrorCode = int16(protocol.InconsistentGroupProtocol)
		return
	}
	sync := group.Sync{
		Claim:        claim(request.Generation, request.MemberID, request.InstanceID),
		ProtocolType: request.ProtocolType, Protocol: request.Protocol, Assignments: map[string][]byte{},
	}
	for _, a := range request.GroupAssignment {
		sync.Assignments[a.MemberID] = bytes.Clone(a.MemberAssignment)
	}
	answer := group.Answer{Err: s.checkGroup(request.Group)}
	if answer.Err == nil {
		s.conn.UntilHangUp(func(ctx context.Context) { answer = s.Groups.Sync(ctx, request.Group, sync) })
	}
	if response.ErrorCode = errorCode(answer.Err); answer.Err == nil {
		response.ProtocolType, response.Protocol, response.MemberAssignment = &answer.ProtocolType, &answer.Protocol, answer.Assignment
	}
}

func (s *session) heartbeat(request *kmsg.HeartbeatRequest, response *kmsg.HeartbeatResponse) {
	err := s.checkGroup(request.Group)
	if err == nil {
		err = s.Groups.Heartbeat(request.Group, claim(request.Generation, request.MemberID, request.InstanceID))
	}
	response.ErrorCode = errorCode(err)
}

func (s *session) leaveGroup(request *kmsg.LeaveGroupRequest, response *kmsg.LeaveGroupResponse) {
	if response.ErrorCode = errorCode(s.checkGroup(request.Group)); response.ErrorCode != 0 {
		return
	}
	var members []group.Identity
	if request.Version < 3 {
		members = append(members, group.Identity{MemberID: request.MemberID})
	}
	for _, m := range request.Members {
		members = append(members, group.Identity{MemberID: m.MemberID, InstanceID: m.InstanceID})
	}
	outcomes, err := s.Groups.Leave(request.Group, members)
	if err == nil && request.Version < 3 {
		err = outcomes[0]
	}
	response.ErrorCode = errorCode(err)
	for i, outcome := range outcomes {
		response.Members = append(response.Members, kmsg.LeaveGroupResponseMember{
			MemberID: members[i].MemberID, InstanceID: members[i].InstanceID, ErrorCode: errorCode(outcome),
		})
	}
}
