package api

import (
	"cmp"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/group"
	"gregor/protocol"
)

// distinctGroups keeps a request from multiplying its answer, or its work, by repeating a name.
func distinctGroups(ids []string) []string {
	ids, _ = distinct(ids, func(id string) string { return id })
	return ids
}

func (s *session) describeGroups(request *kmsg.DescribeGroupsRequest, response *kmsg.DescribeGroupsResponse) {
	ctx, cancel := s.withCommitTimeout()
	defer cancel()
	for _, id := range distinctGroups(request.Groups) {
		var d group.Description
		err := s.checkGroup(id)
		if err == nil {
			d, err = s.Groups.Describe(ctx, id)
		}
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
			answer.AuthorizedOperations = s.Authorizer.Operations(s.client, kmsg.ACLResourceTypeGroup, id)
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
		if (len(wanted) == 0 || wanted[strings.ToLower(string(g.State))]) && s.shows(kmsg.ACLResourceTypeGroup, g.ID) {
			response.Groups = append(response.Groups, kmsg.ListGroupsResponseGroup{Group: g.ID, ProtocolType: g.ProtocolType, GroupState: string(g.State)})
		}
	}
}

// deleteGroups appends for all the groups before it waits for any, so that they share syncs.
func (s *session) deleteGroups(request *kmsg.DeleteGroupsRequest, response *kmsg.DeleteGroupsResponse) {
	ids := distinctGroups(request.Groups)
	marks, outcomes := make([]group.Mark, len(ids)), make([]error, len(ids))
	for i, id := range ids {
		if outcomes[i] = s.checkGroup(id); outcomes[i] == nil {
			marks[i], outcomes[i] = s.Groups.Delete(id)
		}
	}
	ctx, cancel := s.withCommitTimeout()
	defer cancel()
	for i, id := range ids {
		response.Groups = append(response.Groups, kmsg.DeleteGroupsResponseGroup{Group: id, ErrorCode: errorCode(cmp.Or(marks[i].Await(ctx), outcomes[i]))})
	}
}

func (s *session) offsetDelete(request *kmsg.OffsetDeleteRequest, response *kmsg.OffsetDeleteResponse) {
	if response.ErrorCode = errorCode(s.checkGroup(request.Group)); response.ErrorCode != 0 {
		return
	}
	var partitions []protocol.TopicPartition
	denials := make([]error, len(request.Topics))
	for i, topic := range request.Topics {
		if denials[i] = s.checkTopic(topic.Topic); denials[i] != nil {
			continue
		}
		for _, p := range topic.Partitions {
			partitions = append(partitions, protocol.TopicPartition{Topic: topic.Topic, Partition: p.Partition})
		}
	}
	outcomes, err := s.Groups.DeleteOffsets(s.ctx, request.Group, partitions)
	if response.ErrorCode = errorCode(err); err != nil {
		return
	}
	for i, topic := range request.Topics {
		answer := kmsg.OffsetDeleteResponseTopic{Topic: topic.Topic}
		for _, p := range topic.Partitions {
			outcome := denials[i]
			if outcome == nil {
				outcome, outcomes = outcomes[0], outcomes[1:]
			}
			answer.Partitions = append(answer.Partitions, kmsg.OffsetDeleteResponseTopicPartition{Partition: p.Partition, ErrorCode: errorCode(outcome)})
		}
		response.Topics = append(response.Topics, answer)
	}
}
