package acl

import (
	"iter"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/security"
	"gregor/zkclient"
)

// rules are the ACLs of one resource.
type rules struct {
	Resource
	entries []Entry // in order
	// fault says why the znode cannot be read. Then it counts as denying everything.
	fault error
}

// verdict is what some rules say about one client.
type verdict struct {
	allowed, denied operations
	// ruled says that there are ACLs, be they for others.
	ruled bool
}

// subjects returns the ways in which an entry can mean this client.
func subjects(client security.Client) [4]subject {
	principal := string(client.Principal)
	return [...]subject{{principal, client.Host}, {principal, Wildcard}, {Everyone, client.Host}, {Everyone, Wildcard}}
}

type subject struct{ principal, host string }

func (s subject) compare(e *Entry) int {
	if order := strings.Compare(s.principal, e.Principal); order != 0 {
		return order
	}
	return strings.Compare(s.host, e.Host)
}

// add takes in rules, which may be nil.
func (v *verdict) add(r *rules, client security.Client) {
	if r == nil {
		return
	}
	if v.ruled = true; r.fault != nil {
		v.denied = everyOperation
	}
	for _, s := range subjects(client) {
		i, found := sort.Find(len(r.entries), func(i int) int { return s.compare(&r.entries[i]) })
		for ; found && i < len(r.entries) && s.compare(&r.entries[i]) == 0; i++ {
			if e := &r.entries[i]; e.Permission == kmsg.ACLPermissionTypeAllow {
				v.allowed |= covered(e.Operation)
			} else {
				v.denied |= covered(e.Operation)
			}
		}
	}
}

// index is all ACLs at one moment. Once published it never changes.
type index struct {
	draft           draft
	names, prefixes [kmsg.ACLResourceTypeUser + 1]*trie[rules]
	// grants has the resource of each Allow entry, under its grantKey and the resource's pattern and name.
	grants *trie[Resource]
}

// grantKey is the start of no other grantKey.
func grantKey(s subject, operation kmsg.ACLOperation, resource kmsg.ACLResourceType) string {
	return string([]byte{byte(resource), byte(operation)}) + strconv.Quote(s.principal) + strconv.Quote(s.host)
}

func (x *index) rulesOf(r Resource) **trie[rules] {
	if r.Pattern == prefixed {
		return &x.prefixes[r.Type]
	}
	return &x.names[r.Type]
}

// updated returns the next index. x may be nil for a complete update.
func (x *index) updated(update zkclient.ACLUpdate) *index {
	var next index
	if !update.Complete {
		next = *x
	}
	next.draft++
	for _, r := range update.Resources {
		next.put(&rules{r, update.Found[r], update.Unreadable[r]})
	}
	return &next
}

func (x *index) put(r *rules) {
	root := x.rulesOf(r.Resource)
	var before []Entry
	if old := (*root).get(r.Name); old != nil {
		before = old.entries
	}
	x.setGrants(r.Resource, before, r.entries, nil)
	x.setGrants(r.Resource, r.entries, before, new(r.Resource))
	if len(r.entries) == 0 && r.fault == nil {
		*root = (*root).with(x.draft, r.Name, nil)
	} else {
		*root = (*root).with(x.draft, r.Name, r)
	}
}

// setGrants gives a value to the Allow entries that are not among except.
func (x *index) setGrants(r Resource, entries, except []Entry, value *Resource) {
	for _, e := range entries {
		if _, found := slices.BinarySearchFunc(except, e, Entry.Compare); !found && e.Permission == kmsg.ACLPermissionTypeAllow {
			key := grantKey(subject{e.Principal, e.Host}, e.Operation, r.Type) + string(rune(r.Pattern)) + r.Name
			x.grants = x.grants.with(x.draft, key, value)
		}
	}
}

// judge returns what the rules that bear on every name in a resource say about a client.
func (x *index) judge(client security.Client, r Resource) (v verdict) {
	v.add(x.names[r.Type].get(Wildcard), client)
	if r.Pattern == literal {
		v.add(x.names[r.Type].get(r.Name), client)
	}
	for rules := range x.prefixes[r.Type].prefixesOf(r.Name) {
		v.add(rules, client)
	}
	return v
}

// grantsAny reports whether an entry allows an operation on a resource that is not wholly denied.
func (x *index) grantsAny(client security.Client, operation kmsg.ACLOperation, resource kmsg.ACLResourceType) bool {
	for _, s := range subjects(client) {
		for _, granted := range []kmsg.ACLOperation{operation, kmsg.ACLOperationAll} {
			for r := range x.grants.under(grantKey(s, granted, resource)) {
				// No prefix covers the wildcard, not even the prefix *.
				if r.Pattern == literal && r.Name == Wildcard || !x.judge(client, *r).denied.has(operation) {
					return true
				}
			}
		}
	}
	return false
}

// selected returns the rules of the resources that a valid filter matches.
func (x *index) selected(f Filter) (selected []*rules) {
	for _, resource := range zkclient.ACLResourceTypes {
		for _, pattern := range zkclient.ACLPatterns {
			if (f.Type == resource || f.Type == kmsg.ACLResourceTypeAny) && (f.Pattern == pattern || !slices.Contains(zkclient.ACLPatterns, f.Pattern)) {
				selected = slices.AppendSeq(selected, named(*x.rulesOf(Resource{Type: resource, Pattern: pattern}), pattern, f))
			}
		}
	}
	return slices.DeleteFunc(selected, func(r *rules) bool { return r == nil })
}

// named yields those of one pattern's rules that a filter's name matches, and nil for a name without any.
func named(all *trie[rules], pattern kmsg.ACLResourcePatternType, f Filter) iter.Seq[*rules] {
	switch matching := f.Pattern == kmsg.ACLResourcePatternTypeMatch; {
	case f.Name == nil:
		return all.under("")
	case matching && pattern == prefixed:
		return all.prefixesOf(*f.Name)
	case matching && *f.Name != Wildcard:
		return slices.Values([]*rules{all.get(Wildcard), all.get(*f.Name)})
	}
	return slices.Values([]*rules{all.get(*f.Name)})
}
