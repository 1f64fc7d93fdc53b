//go:build compat

package differential

import (
	"bytes"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
)

var securityScenarios = []scenario{
	{"login", kmsg.SASLAuthenticate, logIn},
	{"acls", kmsg.CreateACLs, manageACLs},
	{"scram", kmsg.AlterUserSCRAMCredentials, manageCredentials},
}

func logIn(s *script) {
	handshake := &kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"}
	login := func(token string) kmsg.Request { return &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte(token)} }
	connect := func() { s.Conn = probe.Dial(s.t, s.site.secured) }
	s.ask("a listener without SASL", handshake)
	s.ask("a listener without SASL", login("\x00guest\x00word"))
	for what, request := range inOrder(map[string]kmsg.Request{
		"a mechanism": handshake, "an unknown mechanism": &kmsg.SASLHandshakeRequest{Mechanism: "GUESS"},
		"before the handshake": login("\x00guest\x00word"), "before the login": probe.MetadataRequest(),
	}) {
		connect()
		s.ask(what, request)
	}
	for _, token := range []string{"\x00guest\x00wrong", "\x00nobody\x00word", "other\x00guest\x00word", "guest", "\x00guest\x00", "guest\x00guest\x00word", "\x00guest\x00word"} {
		connect()
		s.Handshake(1, "PLAIN")
		s.ask(fmt.Sprintf("token %q", token), login(token))
	}
	s.ask("a user without ACLs", probe.MetadataRequest("__consumer_offsets", s.name("absent")))
	s.ask("a second login", login("\x00guest\x00word"))
}

func manageACLs(s *script) {
	type acl = kmsg.CreateACLsRequestCreation
	const literal, prefixed = kmsg.ACLResourcePatternTypeLiteral, kmsg.ACLResourcePatternTypePrefixed
	patterns, filterPatterns := []kmsg.ACLResourcePatternType{literal}, []kmsg.ACLResourcePatternType{literal}
	if s.round >= 1 {
		patterns = append(patterns, prefixed)
		filterPatterns = append(filterPatterns, prefixed, kmsg.ACLResourcePatternTypeAny, kmsg.ACLResourcePatternTypeMatch)
	}
	random := func() acl {
		return acl{
			ResourceType: pick(s, kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeGroup), ResourceName: pick(s, "a", "ab", "*"), ResourcePatternType: pick(s, patterns...),
			Principal: pick(s, "User:ann", "User:*"), Host: pick(s, "*", "127.0.0.1"),
			Operation: pick(s, kmsg.ACLOperationRead, kmsg.ACLOperationAll), PermissionType: pick(s, kmsg.ACLPermissionTypeAllow, kmsg.ACLPermissionTypeDeny),
		}
	}
	all := kmsg.DeleteACLsRequestFilter{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny, Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
	filter := func() kmsg.DeleteACLsRequestFilter {
		like := random()
		return kmsg.DeleteACLsRequestFilter{
			ResourceType: pick(s, all.ResourceType, like.ResourceType), ResourceName: pick(s, nil, &like.ResourceName), ResourcePatternType: pick(s, filterPatterns...),
			Principal: pick(s, nil, &like.Principal), Host: pick(s, nil, &like.Host),
			Operation: pick(s, all.Operation, like.Operation), PermissionType: pick(s, all.PermissionType, like.PermissionType),
		}
	}
	describe := func(what string, f kmsg.DeleteACLsRequestFilter) {
		s.ask(what, &kmsg.DescribeACLsRequest{
			ResourceType: f.ResourceType, ResourceName: f.ResourceName, ResourcePatternType: f.ResourcePatternType,
			Principal: f.Principal, Host: f.Host, Operation: f.Operation, PermissionType: f.PermissionType,
		})
	}
	remove := func(what string, f kmsg.DeleteACLsRequestFilter) {
		s.ask(what, &kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{f}})
	}
	for range 15 {
		s.ask("two ACLs", &kmsg.CreateACLsRequest{Creations: []acl{random(), random()}})
		describe("a filter", filter())
		remove("a filter", filter())
	}
	remove("everything", all)
	for what, change := range inOrder(map[string]func(*acl){
		"an empty name": func(a *acl) { a.ResourceName = "" }, "another cluster": func(a *acl) { a.ResourceType = kmsg.ACLResourceTypeCluster },
		"a principal without a type": func(a *acl) { a.Principal = "ann" }, "any resource": func(a *acl) { a.ResourceType = kmsg.ACLResourceTypeAny },
		"any operation": func(a *acl) { a.Operation = kmsg.ACLOperationAny }, "an unknown operation": func(a *acl) { a.Operation = kmsg.ACLOperationUnknown },
	}) {
		a := random()
		change(&a)
		s.ask(what, &kmsg.CreateACLsRequest{Creations: []acl{a}})
	}
	unknown := all
	unknown.Operation = kmsg.ACLOperationUnknown
	describe("an unknown operation", unknown)
	remove("an unknown operation", unknown)
	describe("what was refused", all)
}

func manageCredentials(s *script) {
	type upsertion = kmsg.AlterUserSCRAMCredentialsRequestUpsertion
	type deletion = kmsg.AlterUserSCRAMCredentialsRequestDeletion
	credential := func(user string, mechanism int8, iterations int32) upsertion {
		return upsertion{Name: user, Mechanism: mechanism, Iterations: iterations, Salt: []byte("salt"), SaltedPassword: bytes.Repeat([]byte{1}, 32*int(mechanism))}
	}
	alter := func(what string, deletions []deletion, upsertions ...upsertion) {
		s.ask(what, &kmsg.AlterUserSCRAMCredentialsRequest{Deletions: deletions, Upsertions: upsertions})
	}
	describe := func(what string, users ...string) {
		request := &kmsg.DescribeUserSCRAMCredentialsRequest{Users: []kmsg.DescribeUserSCRAMCredentialsRequestUser{}}
		for _, user := range users {
			request.Users = append(request.Users, kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: user})
		}
		s.ask(what, request)
	}
	for range 30 {
		user, mechanism := pick(s, "bob", "cy/é *"), pick[int8](s, 1, 2)
		if s.IntN(2) == 0 {
			alter("a credential", nil, credential(user, mechanism, 4096+s.Int32N(9)))
		} else {
			alter("a deletion", []deletion{{Name: user, Mechanism: mechanism}})
		}
		describe("users", pick(s, nil, []string{user}, []string{"bob", "nobody"})...)
	}
	describe("a user twice", "bob", "bob")
	describe("a nameless user", "")
	alter("a nameless user", nil, credential("", 1, 4096))
	alter("an unknown mechanism", nil, credential("di", 3, 4096))
	alter("too few iterations", nil, credential("di", 1, 4095))
	alter("too many iterations", nil, credential("di", 1, 16385))
	alter("a credential twice", nil, credential("di", 1, 4096), credential("di", 1, 4096))
	alter("both mechanisms", nil, credential("di", 1, 4096), credential("di", 2, 4096))
	alter("a deletion and a credential", []deletion{{Name: "di", Mechanism: 1}}, credential("di", 2, 4096))
	short := credential("ed", 1, 4096)
	short.SaltedPassword = []byte{1}
	alter("too short a salted password", nil, short)
}
