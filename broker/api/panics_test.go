package api

import (
	"crypto/x509"
	"errors"
	"net"
	"strings"
	"testing"

	"github.com/sirupsen/logrus/hooks/test"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/network"
	"gregor/broker/quota"
	"gregor/broker/security"
	"gregor/broker/security/scram"
	"gregor/conf"
	"gregor/protocol"
)

// bareServer has none of a broker's parts, so a request that needs one panics inside it.
type bareServer struct {
	t       *testing.T
	address string
	halted  chan error
	log     *test.Hook
	close   func()
}

func startBareServer(t *testing.T) bareServer {
	settings, err := conf.New(map[string]string{"log.dirs": t.TempDir(), "zookeeper.connect": "embedded"})
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	logger, log := test.NewNullLogger()
	b := bareServer{t, listener.Addr().String(), make(chan error, 1), log, nil}
	server := &Server{
		Settings: settings, Logger: logger, Halt: func(cause error) { b.halted <- cause },
		ClientQuotas:         ClientQuotas{Quotas: quota.NewManager(settings.Quotas)},
		CertificatePrincipal: func(string, *x509.Certificate) (security.Principal, error) { return security.Anonymous, nil },
	}
	served := network.NewServer(settings, server.Serve, logger)
	served.Serve(network.Listener{Listener: listener, Name: "PLAINTEXT"})
	b.close = served.Close
	t.Cleanup(b.close)
	return b
}

func (b bareServer) dial() (ask func(kmsg.Request) error) {
	socket, err := net.Dial("tcp", b.address)
	if err != nil {
		b.t.Fatal(err)
	}
	b.t.Cleanup(func() { _ = socket.Close() })
	conn := protocol.NewConn(socket, "test")
	return func(request kmsg.Request) error {
		_, err := conn.Request(b.t.Context(), request)
		return err
	}
}

func apiVersionsRequest() kmsg.Request {
	return &kmsg.ApiVersionsRequest{ClientSoftwareName: "test", ClientSoftwareVersion: "1"}
}

// replace changes an entry of a table until the test ends.
func replace[T any](t *testing.T, entry *T, value T) {
	original := *entry
	*entry = value
	t.Cleanup(func() { *entry = original })
}

func TestAPanicInAHandlerCostsOnlyItsConnection(t *testing.T) {
	replace(t, &handlers[kmsg.ListGroups], plain(func(_ *session, request *kmsg.ListGroupsRequest, _ *kmsg.ListGroupsResponse) {
		_ = request.StatesFilter[0]
	}))
	b := startBareServer(t)
	bystander := b.dial()
	if err := bystander(apiVersionsRequest()); err != nil {
		t.Fatal(err)
	}
	if b.dial()(&kmsg.ListGroupsRequest{}) == nil {
		t.Fatal("the request was answered")
	}
	if err := errors.Join(bystander(apiVersionsRequest()), b.dial()(apiVersionsRequest())); err != nil || len(b.halted) > 0 {
		t.Errorf("others got %v, and the broker halted %d times", err, len(b.halted))
	}
	b.wantLogged("index out of range")
}

func (b bareServer) wantLogged(cause string) {
	b.t.Helper()
	b.close() // for the line to be logged
	var logged string
	for _, entry := range b.log.AllEntries() {
		line, _ := entry.String()
		logged += line
	}
	if !strings.Contains(logged, cause) || !strings.Contains(logged, "panics_test.go") {
		b.t.Errorf("the log lacks the panic or its place: %s", logged)
	}
}

type explosiveError struct{}

func (explosiveError) Error() string { panic("while answering") }

func TestAPanicWhileAnsweringProducesIsLogged(t *testing.T) {
	replace(t, &handlers[kmsg.ListGroups], func(s *session, _ protocol.Request) error {
		p := s.produces.newProduce(1)
		p.writes[0].Err = explosiveError{}
		s.handOver([]*produce{p})
		return nil
	})
	b := startBareServer(t)
	if b.dial()(&kmsg.ListGroupsRequest{}) == nil || len(b.halted) > 0 {
		t.Fatal("the request was answered, or the broker halted")
	}
	b.wantLogged("while answering")
}

func TestAPanicHaltsByWhatItInterruptsAndNotByPackageAlone(t *testing.T) {
	for name, test := range map[string]struct {
		fault func()
		halts bool
	}{
		"one client's login":    {func() { _, _, _ = new(scram.Exchange).Step([]byte("n,,n=alice,r=nonce")) }, false},
		"the count of replicas": {func() { (*replicaLedger)(nil).fulfil("orders") }, true},
	} {
		t.Run(name, func(t *testing.T) {
			replace(t, &handlers[kmsg.ListGroups], func(*session, protocol.Request) error { test.fault(); return nil })
			b := startBareServer(t)
			if err := b.dial()(&kmsg.ListGroupsRequest{}); err == nil || (len(b.halted) > 0) != test.halts {
				t.Errorf("the client got %v, and the broker halted %d times", err, len(b.halted))
			}
		})
	}
}

func TestAPanicInsideSharedStateHaltsTheBroker(t *testing.T) {
	b := startBareServer(t)
	if b.dial()(&kmsg.ListGroupsRequest{}) == nil || len(b.halted) == 0 {
		t.Fatal("the broker went on")
	}
	if cause := <-b.halted; !strings.Contains(cause.Error(), "gregor/broker/group") {
		t.Errorf("the cause does not say where: %v", cause)
	}
}

func TestAnAPIWithoutARuleIsServedToNobody(t *testing.T) {
	for api := range protocol.APIs() {
		if rules[api.Key] == nil || handlers[api.Key] == nil && api.Key != kmsg.Produce {
			t.Errorf("%s lacks a rule or a handler", api.Key.Name())
		}
	}
	replace(t, &rules[kmsg.ApiVersions], nil)
	if startBareServer(t).dial()(apiVersionsRequest()) == nil {
		t.Error("the request was answered")
	}
}
