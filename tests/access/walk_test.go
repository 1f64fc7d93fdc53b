package access

import (
	"bytes"
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
	"gregor/tests/internal/probe"
)

var attempts = slices.Concat(logAttempts, topicAttempts, groupAttempts, transactionAttempts, clusterAttempts, controllerAttempts,
	configAttempts("of a topic", kmsg.ConfigResourceTypeTopic, topic, topicOf, "retention.ms"),
	configAttempts("of brokers", kmsg.ConfigResourceTypeBroker, cluster, func(*scene) string { return "" }, "log.retention.ms"))

var refusals = map[kmsg.ACLResourceType]*kerr.Error{
	topic: kerr.TopicAuthorizationFailed, group: kerr.GroupAuthorizationFailed,
	cluster: kerr.ClusterAuthorizationFailed, transaction: kerr.TransactionalIDAuthorizationFailed,
}

var everything = []need{{kmsg.ACLOperationAll, topic}, {kmsg.ACLOperationAll, group}, {kmsg.ACLOperationAll, cluster}, {kmsg.ACLOperationAll, transaction}}

func lastVersion(key kmsg.Key) int16 { return protocol.LookupAPI(key).MaxVersion }

func (a attempt) String() string { return strings.TrimSpace(a.key.Name() + " " + a.name) }

func (a attempt) servedVersions() []int16 {
	if api := protocol.LookupAPI(a.key); a.versions == nil {
		return from(api.MinVersion, api.MaxVersion)
	}
	return a.versions
}

func TestTheWalkLeavesOutNoAPIOrVersion(t *testing.T) {
	for api := range protocol.APIs() {
		untried := from(api.MinVersion, api.MaxVersion)
		if api.BrokerVersion != 0 {
			untried = append(untried, api.BrokerVersion)
		}
		for _, a := range attempts {
			untried = slices.DeleteFunc(untried, func(version int16) bool { return a.key == api.Key && slices.Contains(a.servedVersions(), version) })
		}
		if len(untried) > 0 && !slices.Contains(openToAll, api.Key) {
			t.Errorf("no attempt sends %s at versions %v", api.Key.Name(), untried)
		}
	}
}

func TestEveryRequestNeedsWhatKafkaAsksOfIt(t *testing.T) {
	t.Parallel()
	walk(t, startGregor(t))
}

func walk(t *testing.T, s site) {
	for _, a := range attempts {
		t.Run(a.String(), func(t *testing.T) {
			sc := s.newScene(t, a)
			before := sc.state()
			a.expectRefusal(sc, "an anonymous client", probe.Dial(t, s.open), a.needs[0])
			visitor := s.login(t, guest)
			a.expectRefusal(sc, "a user with no ACL", visitor, a.needs[0])
			for _, missing := range a.needs {
				denied := []need{missing}
				if a.instead != (need{}) {
					denied = append(denied, a.instead)
				}
				sc.setACLs(everything, denied)
				a.expectRefusal(sc, fmt.Sprint("a user with all but ", denied), visitor, missing)
			}
			probe.Equal(t, "the state after the refusals", sc.state(), before)

			a.expectAdmission(sc, visitor, a.needs)
			if a.instead != (need{}) {
				a.expectAdmission(s.newScene(t, a), visitor, append(slices.Clone(a.needs[:len(a.needs)-1]), a.instead))
			}
		})
	}
}

func (a attempt) expectRefusal(sc *scene, who string, c *probe.Conn, missing need) {
	sc.t.Helper()
	for _, version := range a.servedVersions() {
		request := a.request(sc, version)
		response := c.Receive(c.Send(version, request))
		codes, want := errorCodes(response), []error{cmp.Or(a.refusal, refusals[missing.resource])}
		// What a client says itself may come back. Nothing else may.
		unknown := []string{confidential, sc.topic, string(sc.topicID[:]), sc.member.Join.MemberID}
		if missing.operation != describe && missing.resource == topic {
			unknown = unknown[:1]
		}
		if a.hides != nil && missing == a.needs[len(a.needs)-1] {
			want, unknown = nil, append(unknown, a.hides(sc))
		}
		if !slices.Equal(codes, want) {
			sc.t.Errorf("v%d from %s: got errors %v, want %v", version, who, codes, want)
		}
		for _, text := range unknown {
			if bytes.Contains(response.AppendTo(nil), []byte(text)) && !bytes.Contains(request.AppendTo(nil), []byte(text)) {
				sc.t.Errorf("v%d from %s: the answer gives away %q: %+v", version, who, text, response)
			}
		}
	}
}

// expectAdmission shows that no more is needed, and that the request was one whose effect would have been seen.
func (a attempt) expectAdmission(sc *scene, c *probe.Conn, allowed []need) {
	sc.t.Helper()
	sc.setACLs(allowed, nil)
	before, version := sc.state(), slices.Max(a.servedVersions())
	request := a.request(sc, version)
	if a.fromBroker {
		request = reflect.New(reflect.TypeOf(request).Elem()).Interface().(kmsg.Request)
	}
	response := c.Receive(c.Send(version, request))
	for _, refusal := range refusals {
		if slices.Contains(errorCodes(response), error(refusal)) {
			sc.t.Fatalf("with %v: %v", allowed, refusal)
		}
	}
	if a.hides != nil && !bytes.Contains(response.AppendTo(nil), []byte(a.hides(sc))) {
		sc.t.Errorf("with %v, the answer lacks %q", allowed, a.hides(sc))
	}
	if a.changes {
		probe.Eventually(sc.t, "the request has its effect", func() bool { return sc.state() != before })
	}
}

// errorCodes returns each error that any ErrorCode in the response has, once.
func errorCodes(response kmsg.Response) (codes []error) {
	var visit func(reflect.Value)
	visit = func(v reflect.Value) {
		switch v.Kind() {
		case reflect.Slice:
			for i := range v.Len() {
				visit(v.Index(i))
			}
		case reflect.Struct:
			if code := v.FieldByName("ErrorCode"); code.IsValid() && code.Int() != 0 && !slices.Contains(codes, kerr.ErrorForCode(int16(code.Int()))) {
				codes = append(codes, kerr.ErrorForCode(int16(code.Int())))
			}
			for _, field := range v.Fields() {
				visit(field)
			}
		default:
		}
	}
	visit(reflect.ValueOf(response).Elem())
	return codes
}

// The guest, whose password is guessed, could do everything.
func TestNoRequestIsServedWithoutThePassword(t *testing.T) {
	t.Parallel()
	s := startGregor(t)
	for _, a := range append(slices.Clone(attempts), attempt{key: kmsg.DescribeCluster, request: func(*scene, int16) kmsg.Request { return &kmsg.DescribeClusterRequest{} }}) {
		t.Run(a.String(), func(t *testing.T) {
			sc := s.newScene(t, a)
			sc.setACLs(everything, nil)
			before := sc.state()
			for _, version := range a.servedVersions() {
				silent := probe.Dial(t, s.secured)
				silent.Send(version, a.request(sc, version))
				silent.ExpectHangUp()

				// The request is already on its way when the password is found wrong.
				wrong, login := s.beginLogin(t, guest, "a guess")
				wrong.Write(append(login.Frame, wrong.Prepare(version, a.request(sc, version)).Frame...))
				probe.Code(t, "SaslAuthenticate", wrong.Receive(login).(*kmsg.SASLAuthenticateResponse).ErrorCode, kerr.SaslAuthenticationFailed)
				wrong.ExpectHangUp()
			}
			probe.Equal(t, "the state after the refusals", sc.state(), before)
		})
	}
}
