package zkclient

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// ACLResource is what one of Kafka's ACL znodes is about: a name, or all names with a prefix.
type ACLResource struct {
	Type    kmsg.ACLResourceType
	Pattern kmsg.ACLResourcePatternType
	Name    string
}

// Compare orders by type, pattern and name.
func (r ACLResource) Compare(other ACLResource) int {
	return cmp.Or(cmp.Compare(r.Type, other.Type), cmp.Compare(r.Pattern, other.Pattern), strings.Compare(r.Name, other.Name))
}

// ACLEntry allows or denies one operation to a principal at a host.
type ACLEntry struct {
	Principal, Host string
	Operation       kmsg.ACLOperation
	Permission      kmsg.ACLPermissionType
}

// Compare orders by principal and host first.
func (e ACLEntry) Compare(other ACLEntry) int {
	return cmp.Or(strings.Compare(e.Principal, other.Principal), strings.Compare(e.Host, other.Host),
		cmp.Compare(e.Permission, other.Permission), cmp.Compare(e.Operation, other.Operation))
}

// The values that can be stored, without those that only filters have.
var (
	ACLResourceTypes = span(kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeUser)
	ACLPatterns      = span(kmsg.ACLResourcePatternTypeLiteral, kmsg.ACLResourcePatternTypePrefixed)
	ACLOperations    = span(kmsg.ACLOperationAll, kmsg.ACLOperationDescribeTokens)
	ACLPermissions   = span(kmsg.ACLPermissionTypeDeny, kmsg.ACLPermissionTypeAllow)
)

func span[T ~int8](first, last T) (values []T) {
	for value := first; value <= last; value++ {
		values = append(values, value)
	}
	return values
}

// ACLWord spells a resource type, an operation or a permission as znodes do: CLUSTER_ACTION is ClusterAction.
func ACLWord(value fmt.Stringer) (word string) {
	for part := range strings.SplitSeq(value.String(), "_") {
		word += part[:1] + strings.ToLower(part[1:])
	}
	return word
}

// Literal and prefixed ACLs each have a tree and notices of their own, as brokers before Kafka 2.0 know only the first.
const (
	literalACLsPath        = "/kafka-acl"
	literalACLNoticesPath  = "/kafka-acl-changes"
	extendedACLsPath       = "/kafka-acl-extended"
	prefixedACLsPath       = extendedACLsPath + "/prefixed"
	prefixedACLNoticesPath = "/kafka-acl-extended-changes"
	aclNoticePrefix        = "acl_changes_"
)

func (r ACLResource) parentPath() string {
	if r.Pattern == kmsg.ACLResourcePatternTypePrefixed {
		return prefixedACLsPath + "/" + ACLWord(r.Type)
	}
	return literalACLsPath + "/" + ACLWord(r.Type)
}

// path has the name unescaped, as Kafka does, so the name must come from ZooKeeper or have passed Check.
func (r ACLResource) path() string { return r.parentPath() + "/" + r.Name }

func aclNoticesPath(pattern kmsg.ACLResourcePatternType) string {
	if pattern == kmsg.ACLResourcePatternTypePrefixed {
		return prefixedACLNoticesPath
	}
	return literalACLNoticesPath
}

// Check fails unless the resource has a znode of its own.
func (r ACLResource) Check() error {
	switch {
	case !slices.Contains(ACLResourceTypes, r.Type):
		return fmt.Errorf("an ACL cannot have the resource type %v", r.Type)
	case !slices.Contains(ACLPatterns, r.Pattern):
		return fmt.Errorf("an ACL cannot have the pattern type %v; give LITERAL or PREFIXED", r.Pattern)
	}
	if err := CheckName(r.Name); err != nil {
		return fmt.Errorf("%w, so it cannot have ACLs of its own; put them on a prefix of it", err)
	}
	return nil
}

// aclKinds returns a nameless resource of each type and pattern.
func aclKinds() (kinds []ACLResource) {
	for _, resourceType := range ACLResourceTypes {
		for _, pattern := range ACLPatterns {
			kinds = append(kinds, ACLResource{Type: resourceType, Pattern: pattern})
		}
	}
	return kinds
}

// CreateACLPaths creates those of the fixed znodes for ACLs that are missing.
func (s *Session) CreateACLPaths(ctx context.Context) error {
	paths := []string{literalACLsPath, literalACLNoticesPath, extendedACLsPath, prefixedACLsPath, prefixedACLNoticesPath}
	for _, kind := range aclKinds() {
		paths = append(paths, kind.parentPath())
	}
	return s.createMissing(ctx, paths)
}

type aclsJSON struct {
	Version int            `json:"version"`
	ACLs    []aclEntryJSON `json:"acls"`
}

type aclEntryJSON struct {
	Principal  string  `json:"principal"`
	Permission string  `json:"permissionType"`
	Operation  string  `json:"operation"`
	Host       *string `json:"host"`
}

func encodeACLs(entries []ACLEntry) []byte {
	stored := aclsJSON{Version: 1, ACLs: make([]aclEntryJSON, len(entries))}
	for i, e := range entries {
		stored.ACLs[i] = aclEntryJSON{e.Principal, ACLWord(e.Permission), ACLWord(e.Operation), &e.Host}
	}
	return encode(stored)
}

// decodeACLs returns a set of entries in order. One that makes no sense spoils them all, since it may be a denial.
func decodeACLs(n node) ([]ACLEntry, error) {
	if len(n.data) == 0 {
		return nil, nil
	}
	var stored aclsJSON
	if err := n.decode(&stored); err != nil {
		return nil, err
	}
	if stored.Version != 1 || stored.ACLs == nil {
		return nil, n.malformed("it is not a list of ACLs in version 1")
	}
	entries := make([]ACLEntry, len(stored.ACLs))
	for i, e := range stored.ACLs {
		// Both are Unknown after an error.
		operation, _ := kmsg.ParseACLOperation(e.Operation)
		permission, _ := kmsg.ParseACLPermissionType(e.Permission)
		if !slices.Contains(ACLOperations, operation) || !slices.Contains(ACLPermissions, permission) || !strings.Contains(e.Principal, ":") || e.Host == nil {
			return nil, n.malformed("ACL %d lacks a valid principal, host, operation or permissionType", i+1)
		}
		entries[i] = ACLEntry{e.Principal, *e.Host, operation, permission}
	}
	return sortedSet(entries), nil
}

func sortedSet(entries []ACLEntry) []ACLEntry {
	slices.SortFunc(entries, ACLEntry.Compare)
	return slices.Compact(entries)
}

func (s *Session) readACLs(ctx context.Context, r ACLResource) ([]ACLEntry, error) {
	n, err := s.get(ctx, r.path())
	if err != nil {
		return nil, err
	}
	return decodeACLs(n)
}

// aclResources lists the resources that have a znode.
func (s *Session) aclResources(ctx context.Context) (resources []ACLResource, err error) {
	for _, r := range aclKinds() {
		names, err := s.children(ctx, r.parentPath())
		if err != nil {
			return nil, err
		}
		for _, r.Name = range names {
			resources = append(resources, r)
		}
	}
	return resources, nil
}
