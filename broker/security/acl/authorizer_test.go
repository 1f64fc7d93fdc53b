package acl

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	logtest "github.com/sirupsen/logrus/hooks/test"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/security"
	"gregor/conf"
	"gregor/zkclient"
)

const (
	topic, group            = kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeGroup
	read, write, describe   = kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationDescribe
	allowing, denying       = kmsg.ACLPermissionTypeAllow, kmsg.ACLPermissionTypeDeny
	aliceHost, anotherHost  = "192.0.2.1", "192.0.2.2"
	superUser, anothersName = "User:admin", "User:bob"
)

var alice = security.Client{Principal: "User:alice", Host: aliceHost}

// onTopics parses "allow User:alice * Read orders;...". A name that ends in ... is a prefix.
func onTopics(text string) (bindings []Binding) {
	for line := range strings.SplitSeq(text, ";") {
		if words := strings.Fields(line); len(words) > 0 {
			b := Binding{Resource{Type: topic, Pattern: literal, Name: words[4]}, Entry{Principal: words[1], Host: words[2]}}
			b.Permission, _ = kmsg.ParseACLPermissionType(words[0])
			b.Operation, _ = kmsg.ParseACLOperation(words[3])
			if name, isPrefix := strings.CutSuffix(b.Name, "..."); isPrefix {
				b.Pattern, b.Name = prefixed, name
			}
			bindings = append(bindings, b)
		}
	}
	return bindings
}

// updateOf gives these resources what they have among the bindings, and with none named is complete.
func updateOf(bindings []Binding, resources ...Resource) zkclient.ACLUpdate {
	update := zkclient.ACLUpdate{Resources: resources, Complete: resources == nil}
	update.Found = map[Resource][]Entry{}
	for _, b := range slices.SortedFunc(slices.Values(bindings), compareBindings) {
		if update.Complete && update.Found[b.Resource] == nil {
			update.Resources = append(update.Resources, b.Resource)
		}
		update.Found[b.Resource] = slices.Compact(append(update.Found[b.Resource], b.Entry))
	}
	return update
}

func unloaded(allowUnruled bool) (*Authorizer, *logtest.Hook) {
	logger, logged := logtest.NewNullLogger()
	return NewAuthorizer(conf.Authorizer{Enabled: true, SuperUsers: []string{superUser}, AllowEveryoneIfNoACLFound: allowUnruled}, logger), logged
}

func (s *Store) apply(update zkclient.ACLUpdate) { s.current.Store(s.current.Load().updated(update)) }

func loaded(allowUnruled bool, bindings []Binding) *Authorizer {
	a, _ := unloaded(allowUnruled)
	a.apply(updateOf(bindings))
	return a
}

func TestWhatAliceMayDoWithOrders(t *testing.T) {
	const everything = "Read Write Create Delete Alter Describe DescribeConfigs AlterConfigs"
	for _, test := range []struct{ acls, want, wantIfUnruledIsOpen string }{
		{"", "", everything},
		{"allow User:alice * All order; allow User:alice * All orders2...; allow User:alice * All *...", "", everything},
		{"allow User:bob * Read orders", "", ""},
		{"deny User:bob * Read o...", "", ""},
		{"allow User:bob * Read *", "", ""},
		{"allow User:alice * All *", everything, everything},
		{"allow User:* * Write orders...", "Write Describe", "Write Describe"},
		{"allow Group:* * Read orders; allow User:ali* * Read orders; allow User:Alice * Read orders", "", ""},
		{"allow User:alice 192.0.2.1 Create orders; allow User:alice 192.0.2.2 Read orders", "Create", "Create"},
		{"allow User:alice * AlterConfigs orders", "DescribeConfigs AlterConfigs", "DescribeConfigs AlterConfigs"},
		{"allow User:alice * Read orders; deny User:* 192.0.2.1 Read or...", "Describe", "Describe"},
		{"allow User:alice * Read orders; deny User:alice * Describe *", "Read", "Read"},
		{"allow User:alice * All orders; deny User:alice * All o...", "", ""},
	} {
		for allowUnruled, want := range map[bool]string{false: test.want, true: test.wantIfUnruledIsOpen} {
			a := loaded(allowUnruled, onTopics(test.acls))
			var got []string
			for _, operation := range zkclient.ACLOperations {
				if a.Operations(alice, topic, "orders")&(1<<operation) != 0 {
					got = append(got, zkclient.ACLWord(operation))
				}
			}
			if strings.Join(got, " ") != want {
				t.Errorf("under %q, with allow.everyone.if.no.acl.found=%v, she may %v; want %q", test.acls, allowUnruled, got, want)
			}
		}
	}
}

func TestWhetherAliceMayWriteToAnyTopic(t *testing.T) {
	for acls, want := range map[string]bool{
		"":                              false,
		"allow User:alice * Read t":     false,
		"allow User:alice2 * Write t":   false,
		"allow User:* 192.0.2.1 All t":  true,
		"allow User:* 192.0.2.11 All t": false,
		"allow User:alice * Write t; deny User:alice * Write t":          false,
		"allow User:alice * Write t...; deny User:alice * Write t":       true,
		"allow User:alice * Write tt...; deny User:* * All t...":         false,
		"allow User:alice * Write t...; deny User:alice * Write tt...":   true,
		"allow User:alice * Write *; deny User:alice * Write *...":       true,
		"allow User:alice * Write t; deny User:alice 192.0.2.1 Write * ": false,
	} {
		if got := loaded(false, onTopics(acls)).AllowsAny(alice, write, topic); got != want {
			t.Errorf("under %q: got %v", acls, got)
		}
	}
	if !loaded(true, nil).AllowsAny(alice, write, topic) || loaded(true, onTopics("deny User:* * All *")).AllowsAny(alice, write, topic) {
		t.Error("with allow.everyone.if.no.acl.found, only a denial of every topic should count")
	}
}

func TestDoubtClosesAResourceToAllButSuperUsers(t *testing.T) {
	notLoaded, _ := unloaded(true)
	authorizers := map[string]*Authorizer{"before the load": notLoaded}
	for _, b := range onTopics("allow User:* * All orders; allow User:* * All o...; allow User:* * All *") {
		a := loaded(true, onTopics("allow User:* * All or..."))
		update := updateOf(nil, b.Resource)
		update.Unreadable = map[Resource]error{b.Resource: errors.New("damaged")}
		a.apply(update)
		authorizers[fmt.Sprint("with an unreadable ", b.Resource)] = a
	}
	for when, a := range authorizers {
		if a.Operations(alice, topic, "orders") != 0 || !a.Allows(security.Client{Principal: superUser}, read, topic, "orders") {
			t.Errorf("%s, the topic is not for super users alone", when)
		}
	}
	if notLoaded.AllowsAny(alice, write, topic) || loaded(true, nil).Allows(alice, read, kmsg.ACLResourceType(99), "orders") {
		t.Error("a question without an answer was allowed")
	}
}

func TestWithoutAnAuthorizerAllIsAllowed(t *testing.T) {
	var none *Authorizer
	if !none.Authorize(alice, read, topic, "t") || !none.AllowsAny(alice, write, topic) || none.Operations(alice, group, "g") != 1<<3|1<<6|1<<8 {
		t.Error("a nil Authorizer denied something")
	}
}

func TestDenialsAreLoggedAsTextAndNotWithoutLimit(t *testing.T) {
	a, logged := unloaded(false)
	a.Allows(alice, write, topic, "quiet")
	const denials = 20_000
	for range denials {
		a.Authorize(alice, read, group, "a\nb")
	}
	lines := logged.AllEntries()
	if want := `"User:alice" at 192.0.2.1 is denied READ on GROUP "a\nb"`; lines[0].Message != want || len(lines) > denials/10 {
		t.Errorf("%d lines, the first %q; want few, like %q", len(lines), lines[0].Message, want)
	}
}

func TestACheckAllocatesNothing(t *testing.T) {
	a := loaded(false, onTopics("allow User:alice * Read orders; allow User:* * Write o...; deny User:bob * All *"))
	if allocations := testing.AllocsPerRun(100, func() { a.Authorize(alice, read, topic, "orders") }); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

// bearsOn and modelAllows restate the rules, without an index.
func bearsOn(r Resource, name string) bool {
	if r.Pattern == prefixed {
		return strings.HasPrefix(name, r.Name)
	}
	return r.Name == name || r.Name == Wildcard
}

func modelAllows(all []Binding, operation kmsg.ACLOperation, name string) bool {
	exists := func(permission kmsg.ACLPermissionType, operations ...kmsg.ACLOperation) bool {
		return slices.ContainsFunc(all, func(b Binding) bool {
			return bearsOn(b.Resource, name) && b.Permission == permission && b.Principal != anothersName && b.Host != anotherHost &&
				(b.Operation == kmsg.ACLOperationAll || slices.Contains(operations, b.Operation))
		})
	}
	return !exists(denying, operation) && (exists(allowing, operation) || operation == describe && exists(allowing, read, write))
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func TestIndexAgreesWithAPlainListThroughRandomChanges(t *testing.T) {
	names := []string{"*", "a", "b", "aa", "ab", "aaa", "aab", "aba", "abab", "ababa", "bb", "é", "è"}
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		a := loaded(false, nil)
		var all []Binding
		for range 40 {
			before, earlier, beforeAll := a.current.Load(), loaded(false, nil), slices.Clone(all)
			var changed []Resource
			for range 1 + random.IntN(3) {
				r := Resource{Type: topic, Pattern: pick(random, literal, prefixed), Name: pick(random, names...)}
				if changed = append(changed, r); random.IntN(2) == 0 {
					all = slices.DeleteFunc(all, func(b Binding) bool { return b.Resource == r })
					continue
				}
				all = append(all, Binding{r, Entry{
					Principal: pick(random, string(alice.Principal), anothersName, Everyone), Host: pick(random, aliceHost, anotherHost, Wildcard),
					Operation: pick(random, read, write, describe, kmsg.ACLOperationAll), Permission: pick(random, allowing, allowing, denying),
				}})
			}
			a.apply(updateOf(all, changed...))
			// Whoever is still reading the index before must not see it change.
			earlier.current.Store(before)
			expectAgreement(t, seed, a, all, names)
			expectAgreement(t, seed, earlier, beforeAll, names)
		}
	}
}

func expectAgreement(t *testing.T, seed uint64, a *Authorizer, all []Binding, names []string) {
	t.Helper()
	for _, operation := range []kmsg.ACLOperation{read, describe} {
		for _, name := range names {
			if got := a.Allows(alice, operation, topic, name); got != modelAllows(all, operation, name) {
				t.Fatalf("seed %d: %v on %q is %v under %v", seed, operation, name, got, all)
			}
		}
	}
	// No ACL has a z, so a name that ends in one stands for all that are not listed.
	open := slices.ContainsFunc(names, func(name string) bool { return modelAllows(all, write, name) || modelAllows(all, write, name+"z") })
	if got := a.AllowsAny(alice, write, topic); got != (open || modelAllows(all, write, "z")) {
		t.Fatalf("seed %d: AllowsAny is %v under %v", seed, got, all)
	}
	listings, err := a.Describe(Everything)
	want := updateOf(all)
	if err != nil || !slices.EqualFunc(listings, want.Resources, func(l Listing, r Resource) bool { return l.Resource == r && slices.Equal(l.Entries, want.Found[r]) }) {
		t.Fatalf("seed %d: described %v, %v; want %v", seed, listings, err, all)
	}
}
