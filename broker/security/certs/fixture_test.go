package certs

import (
	"crypto/tls"
	"io"
	"maps"
	"net"
	"strings"
	"testing"

	"github.com/sirupsen/logrus/hooks/test"

	"gregor/broker/security/securitytest"
	"gregor/conf"
)

type settings = map[string]string

func merged(layers ...settings) settings {
	all := settings{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, words ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("got no error, want one with %q", words)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("the error %q lacks %q", err, word)
		}
	}
	if text := err.Error(); strings.Contains(text, securitytest.Password) || strings.Contains(text, wrong) || strings.Contains(text, "-----") {
		t.Errorf("the error %q shows a secret", err)
	}
}

const wrong = "hunter2"

func loadClient(t *testing.T, given settings) (*Credentials, error) {
	t.Helper()
	parsed, _, err := conf.ClientTLS(given)
	must(t, err)
	return Load(parsed)
}

func mustLoadClient(t *testing.T, given settings) *Credentials {
	t.Helper()
	c, err := loadClient(t, given)
	must(t, err)
	return c
}

func trusting(ca *securitytest.Authority) settings {
	return settings{"ssl.truststore.certificates": string(ca.Truststore(securitytest.PEM))}
}

func holding(t *testing.T, id *securitytest.Identity) settings {
	return settings{"ssl.keystore.location": securitytest.File(t, id.Keystore(securitytest.PEM))}
}

// server is a Listener on a loopback port. It tells each client its principal.
type server struct {
	*Listener
	addr string
	log  *test.Hook
}

func newListener(t *testing.T, interBroker bool, given settings) (*Listener, *test.Hook, error) {
	t.Helper()
	broker, err := conf.New(merged(given, settings{
		"log.dirs": "/data", "zookeeper.connect": "zk:2181", "listeners": "SSL://:0", "security.inter.broker.protocol": "SSL",
	}))
	must(t, err)
	logger, log := test.NewNullLogger()
	l, err := NewListener(broker.SSL["SSL"], interBroker, logger)
	return l, log, err
}

func serve(t *testing.T, interBroker bool, given ...settings) server {
	t.Helper()
	l, log, err := newListener(t, interBroker, merged(given...))
	must(t, err)
	port, err := tls.Listen("tcp", "127.0.0.1:0", l.ServerConfig())
	must(t, err)
	t.Cleanup(func() { port.Close() })
	go func() {
		for raw, err := port.Accept(); err == nil; raw, err = port.Accept() {
			if conn := raw.(*tls.Conn); conn.Handshake() == nil {
				principal, _ := l.Principal(append(conn.ConnectionState().PeerCertificates, nil)[0])
				_, _ = io.WriteString(conn, string(principal))
			}
			raw.Close()
		}
	}()
	return server{l, port.Addr().String(), log}
}

// visit returns the client's principal, or the refusal.
func (s server) visit(t *testing.T, c *Credentials, host string) (string, error) {
	t.Helper()
	raw, err := net.Dial("tcp", s.addr)
	must(t, err)
	defer raw.Close()
	conn, err := c.Client(t.Context(), raw, host)
	var principal []byte
	if err == nil {
		principal, err = io.ReadAll(conn)
	}
	if err != nil && c.Refusal(err) == nil {
		t.Fatalf("%v is not taken for a refusal", err)
	}
	return string(principal), c.Refusal(err)
}

func (s server) admits(t *testing.T, c *Credentials, want string) {
	t.Helper()
	if got, err := s.visit(t, c, "localhost"); got != want || err != nil {
		t.Fatalf("got %q, %v; want %q", got, err, want)
	}
}

func (s server) refuses(t *testing.T, c *Credentials, words ...string) {
	t.Helper()
	_, err := s.visit(t, c, "localhost")
	wantError(t, err, words...)
}

// shows fails unless a new connection sees this identity.
func (s server) shows(t *testing.T, id *securitytest.Identity) {
	t.Helper()
	conn, err := tls.Dial("tcp", s.addr, &tls.Config{InsecureSkipVerify: true})
	must(t, err)
	defer conn.Close()
	if shown := conn.ConnectionState().PeerCertificates[0]; !shown.Equal(id.Certificate()) {
		t.Fatalf("the server shows %v with serial %v, want serial %v", shown.Subject, shown.SerialNumber, id.Certificate().SerialNumber)
	}
}
