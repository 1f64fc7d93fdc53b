package acl

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/zkclient"
)

const (
	// ClusterName is the name of the one resource of type Cluster.
	ClusterName = "kafka-cluster"
	// Wildcard is every host and, as a literal name, every resource of a type.
	Wildcard = "*"
	// Everyone is every principal.
	Everyone = "User:*"
)

const (
	literal  = kmsg.ACLResourcePatternTypeLiteral
	prefixed = kmsg.ACLResourcePatternTypePrefixed
)

type (
	// Resource is a name, or all names with a prefix.
	Resource = zkclient.ACLResource
	// Entry allows or denies one operation to a principal at a host.
	Entry = zkclient.ACLEntry
)

// Binding is one ACL.
type Binding struct {
	Resource
	Entry
}

// Check fails unless the binding can be stored.
func (b Binding) Check() error {
	switch {
	case b.Name == "":
		return errors.New("the resource's name is empty; give one, or * for all")
	case b.Type == kmsg.ACLResourceTypeCluster && b.Name != ClusterName:
		return fmt.Errorf("the cluster's name in an ACL is always %s, not %.100q", ClusterName, b.Name)
	case !slices.Contains(zkclient.ACLOperations, b.Operation):
		return fmt.Errorf("an ACL cannot have the operation %v", b.Operation)
	case !slices.Contains(zkclient.ACLPermissions, b.Permission):
		return fmt.Errorf("an ACL cannot have the permission type %v; give ALLOW or DENY", b.Permission)
	case !utf8.ValidString(b.Principal) || !utf8.ValidString(b.Host):
		return fmt.Errorf("the principal %.100q or the host %.100q is not UTF-8", b.Principal, b.Host)
	}
	if err := CheckPrincipal(b.Principal); err != nil {
		return err
	}
	return b.Resource.Check()
}

// CheckPrincipal fails for a principal without a type.
func CheckPrincipal(principal string) error {
	if !strings.Contains(principal, ":") {
		return fmt.Errorf("the principal %.100q has no type; write it as User:NAME", principal)
	}
	return nil
}

// Filter selects ACLs. Nil and Any match everything; a wildcard matches only a wildcard.
type Filter struct {
	Type kmsg.ACLResourceType
	// Pattern may be Match, for all ACLs that bear on the name.
	Pattern               kmsg.ACLResourcePatternType
	Name, Principal, Host *string
	Operation             kmsg.ACLOperation
	Permission            kmsg.ACLPermissionType
}

// Everything matches every ACL.
var Everything = Filter{
	Type: kmsg.ACLResourceTypeAny, Pattern: kmsg.ACLResourcePatternTypeAny,
	Operation: kmsg.ACLOperationAny, Permission: kmsg.ACLPermissionTypeAny,
}

func (f Filter) check() error {
	if !within(f.Type, kmsg.ACLResourceTypeAny, zkclient.ACLResourceTypes) || !within(f.Pattern, kmsg.ACLResourcePatternTypeAny, zkclient.ACLPatterns) ||
		!within(f.Operation, kmsg.ACLOperationAny, zkclient.ACLOperations) || !within(f.Permission, kmsg.ACLPermissionTypeAny, zkclient.ACLPermissions) {
		return fmt.Errorf("a filter cannot have an unknown part: the resource type is %v, the pattern type %v, the operation %v and the permission type %v",
			f.Type, f.Pattern, f.Operation, f.Permission)
	}
	return nil
}

// within relies on the wire's numbering: Unknown, those that only filters have, and then the stored values.
func within[T ~int8](value, lowest T, stored []T) bool {
	return lowest <= value && value <= slices.Max(stored)
}

func (f Filter) matches(e Entry) bool {
	return (f.Principal == nil || *f.Principal == e.Principal) && (f.Host == nil || *f.Host == e.Host) &&
		(f.Operation == kmsg.ACLOperationAny || f.Operation == e.Operation) &&
		(f.Permission == kmsg.ACLPermissionTypeAny || f.Permission == e.Permission)
}
