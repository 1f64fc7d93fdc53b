package api

// An unknown or Any part in an ACL, or an unknown one in a filter, fails that item with
// INVALID_REQUEST. Kafka closes the connection, or fails the whole request.

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/security/acl"
	"gregor/protocol"
	"gregor/zkclient"
)

const (
	// aclChangePatience leaves time for a request with tens of thousands of ACLs, within a client's usual 30 s.
	aclChangePatience = 25 * time.Second
	// aclCatchUpPatience is how long a description waits to include changes made through other brokers.
	aclCatchUpPatience = time.Second
)

// ACLs is what a Server needs for authorization.
type ACLs struct {
	// Authorizer is nil if the broker has none, and then allows everything.
	Authorizer *acl.Authorizer
}

var aclHandlers = family{
	kmsg.DescribeACLs: plain((*session).describeACLs),
	kmsg.CreateACLs:   plain((*session).createACLs),
	kmsg.DeleteACLs:   plain((*session).deleteACLs),
}

var errNoAuthorizer = protocol.Errorf(protocol.SecurityDisabled, "the broker has no authorizer; set authorizer.class.name to use ACLs")

func (s *session) describeACLs(request *kmsg.DescribeACLsRequest, response *kmsg.DescribeACLsResponse) {
	if s.Authorizer == nil {
		response.ErrorCode, response.ErrorMessage = aclOutcome(errNoAuthorizer)
		return
	}
	// Without ZooKeeper the answer is still the ACLs that this broker applies.
	_ = s.withZooKeeper(aclCatchUpPatience, s.Authorizer.CatchUp)
	listings, err := s.Authorizer.Describe(acl.Filter{
		Type: request.ResourceType, Pattern: request.ResourcePatternType, Name: request.ResourceName,
		Principal: request.Principal, Host: request.Host, Operation: request.Operation, Permission: request.PermissionType,
	})
	response.ErrorCode, response.ErrorMessage = aclOutcome(err)
	for _, listing := range listings {
		resource := kmsg.DescribeACLsResponseResource{ResourceType: listing.Type, ResourcePatternType: listing.Pattern, ResourceName: listing.Name}
		for _, e := range listing.Entries {
			resource.ACLs = append(resource.ACLs,
				kmsg.DescribeACLsResponseResourceACL{Principal: e.Principal, Host: e.Host, Operation: e.Operation, PermissionType: e.Permission})
		}
		if listing.Err == nil {
			response.Resources = append(response.Resources, resource)
		}
	}
}

func (s *session) createACLs(request *kmsg.CreateACLsRequest, response *kmsg.CreateACLsResponse) {
	bindings := make([]acl.Binding, len(request.Creations))
	for i, c := range request.Creations {
		bindings[i].Resource = acl.Resource{Type: c.ResourceType, Pattern: c.ResourcePatternType, Name: c.ResourceName}
		bindings[i].Entry = acl.Entry{Principal: c.Principal, Host: c.Host, Operation: c.Operation, Permission: c.PermissionType}
	}
	outcomes := make([]error, len(bindings))
	err := s.changeACLs(func(ctx context.Context, zk *zkclient.Session) { outcomes = s.Authorizer.Create(ctx, zk, bindings) })
	response.Results = make([]kmsg.CreateACLsResponseResult, len(bindings))
	for i, outcome := range outcomes {
		response.Results[i].ErrorCode, response.Results[i].ErrorMessage = aclOutcome(cmp.Or(err, outcome))
	}
}

func (s *session) deleteACLs(request *kmsg.DeleteACLsRequest, response *kmsg.DeleteACLsResponse) {
	filters := make([]acl.Filter, len(request.Filters))
	for i, f := range request.Filters {
		filters[i] = acl.Filter{
			Type: f.ResourceType, Pattern: f.ResourcePatternType, Name: f.ResourceName,
			Principal: f.Principal, Host: f.Host, Operation: f.Operation, Permission: f.PermissionType,
		}
	}
	deletions := make([]acl.Deletion, len(filters))
	err := s.changeACLs(func(ctx context.Context, zk *zkclient.Session) { deletions = s.Authorizer.Delete(ctx, zk, filters) })
	response.Results = make([]kmsg.DeleteACLsResponseResult, len(filters))
	for i, deletion := range deletions {
		result := &response.Results[i]
		result.ErrorCode, result.ErrorMessage = aclOutcome(cmp.Or(err, deletion.Err))
		for _, m := range deletion.Matches {
			match := kmsg.DeleteACLsResponseResultMatchingACL{
				ResourceType: m.Type, ResourcePatternType: m.Pattern, ResourceName: m.Name,
				Principal: m.Principal, Host: m.Host, Operation: m.Operation, PermissionType: m.Permission,
			}
			match.ErrorCode, match.ErrorMessage = aclOutcome(m.Err)
			result.MatchingACLs = append(result.MatchingACLs, match)
		}
	}
}

// changeACLs fails if it cannot run change at all.
func (s *session) changeACLs(change func(context.Context, *zkclient.Session)) error {
	if s.Authorizer == nil {
		return errNoAuthorizer
	}
	return s.withZooKeeper(aclChangePatience, func(ctx context.Context, zk *zkclient.Session) error {
		change(ctx, zk)
		return nil
	})
}

func aclOutcome(err error) (code int16, message *string) {
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, zkclient.ErrExpired) {
		err = protocol.Errorf(protocol.RequestTimedOut, "ZooKeeper is out of reach, and the change may or may not have been made: %v", err)
	}
	return int16(protocol.CodeOf(err)), protocol.MessageOf(err)
}
