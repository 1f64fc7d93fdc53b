package api

import (
	"cmp"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/group"
	"gregor/protocol"
)

// With no authorizer, a client may do everything that applies to a group.
var groupOperations = operationSet(kmsg.ACLOperationRead, kmsg.ACLOperationDelete, kmsg.ACLOperationDescribe)

// distinctGroups keeps a request from multiplying its answer, or its work, by repeating a name.
func distinctGroups(ids []string) []string {
	ids, _ = distinct(ids, func(id string) string { return id })
	return ids
}

func (s *session) describeGroups(request *kmsg.DescribeGroupsRequest, response *kmsg.DescribeGroupsResponse) {
	ctx, cancel := s.withCommitTimeout()
	defer cancel()
	for _, id := range distinctGroups(request.Groups) {
		d, err := s.Groups.Describe(ctx, id)
		answer := kmsg.NewDescribeGroupsResponseGroup()
		answer.Group, answer.ErrorCode = id, errorCode(err)
		answer.State, answer.ProtocolType, answer.Protocol = string(d.State), d.ProtocolType, d.Protocol
		for _, m := range d.Members {
			answer.Members = append(answer.Members, kmsg.DescribeGroupsResponseGroupMember{
				MemberID: m.MemberID, InstanceID: m.InstanceID, ClientID: m.ClientID, ClientHost: m.ClientHost,
				ProtocolMetadata: m.Metadata, MemberAssignment: m.Assignment,
			})
		}
		if err == nil && request.IncludeAuthorizedOperations {
			answer.AuthorizedOperations = groupOperations
		}
		response.Groups = append(response.Groups, answer)
	}
}

func (s *session) listGroups(request *kmsg.ListGroupsRequest, response *kmsg.ListGroupsResponse) {
	groups, err := s.Groups.List(s.ctx)
	response.ErrorCode = errorCode(err)
	wanted := map[string]bool{}
	for _, state := range request.StatesFilter {
		wanted[strings.ToLower(strings.TrimSpace(state))] = true
	}
	for _, g := range groups {
		if len(wanted) == 0 || wanted[strings.ToLower(string(g.State))] {
			response.Groups = append(response.Groups, kmsg.ListGroupsResponseGroup{Group: g.ID, ProtocolType: g.ProtocolType, GroupState: string(g.State)})
		}
	}
}

// deleteGroups appends for all the groups before it waits for any, so that they share syncs.
func (s *session) deleteGroups(request *kmsg.DeleteGroupsRequest, response *kmsg.DeleteGroupsResponse) {
	ids := distinctGroups(request.Groups)
	marks, outcomes := make([]group.Mark, len(ids)), make([]error, len(ids))
	for i, id := range ids {
		marks[i], outcomes[i] = s.Groups.Delete(id)
	}
	ctx, cancel := s.withCommitTimeout()
	defer cancel()
	for i, id := range ids {
		response.Groups = append(response.Groups, kmsg.DeleteGroupsResponseGroup{Group: id, ErrorCode: errorCode(cmp.Or(marks[i].Await(ctx), outcomes[i]))})
	}
}

func (s *session) offsetDelete(request *kmsg.OffsetDeleteRequest, response *kmsg.OffsetDeleteResponse) {
	var partitions []protocol.TopicPartition
	for _, topic := range request.Topics {
		for _, p := range topic.Partitions {
			partitions = append(partitions, protocol.TopicPartition{Topic: topic.Topic, Partition: p.Partition})
		}
	}
	outcomes, err := s.Groups.DeleteOffsets(s.ctx, request.Group, partitions)
	if response.ErrorCode = errorCode(err); err != nil {
		return
	}
	for _, topic := range request.Topics {
		answer := kmsg.OffsetDeleteResponseTopic{Topic: topic.Topic}
		for i, p := range topic.Partitions {
			answer.Partitions = append(answer.Partitions, kmsg.OffsetDeleteResponseTopicPartition{Partition: p.Partition, ErrorCode: errorCode(outcomes[i])})
		}
		response.Topics, outcomes = append(response.Topics, answer), outcomes[len(topic.Partitions):]
	}
}
