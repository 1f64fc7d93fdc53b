package certs

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/sirupsen/logrus"

	"gregor/broker/security/securitytest"
)

func (s server) settle() {
	s.Reload()
	s.Reload()
}

func (s server) replaceKeystore(t *testing.T, content []byte) {
	must(t, os.WriteFile(s.keystore.Path, content, 0o600))
}

func (s server) replaceTruststore(t *testing.T, content []byte) {
	must(t, os.WriteFile(s.truststore.Path, content, 0o600))
}

// complaint returns the one error that has been logged since the last call.
func (s server) complaint(t *testing.T) error {
	t.Helper()
	defer s.log.Reset()
	var logged []error
	for _, entry := range s.log.AllEntries() {
		if entry.Level == logrus.ErrorLevel {
			logged = append(logged, errors.New(entry.Message))
		}
	}
	if len(logged) != 1 {
		t.Fatalf("logged %v, want one error", logged)
	}
	return logged[0]
}

func TestRenewalIsTakenUpInEachFormat(t *testing.T) {
	t.Parallel()
	ca := securitytest.NewAuthority(t, "ca")
	s := serve(t, true, ca.Settings("broker"), settings{"ssl.keystore.password": securitytest.Password})
	for _, format := range formats {
		renewed := ca.Issue("broker")
		s.replaceKeystore(t, renewed.Keystore(format))
		s.settle()
		s.shows(t, renewed)
	}
}

// Kubernetes links each file to ..data/file, and swaps the link ..data.
func TestRenewalBehindASwappedLink(t *testing.T) {
	t.Parallel()
	ca, mount := securitytest.NewAuthority(t, "ca"), t.TempDir()
	publish := func() *securitytest.Identity {
		id := ca.Issue("broker")
		must(t, os.Symlink(filepath.Dir(securitytest.File(t, id.Keystore(securitytest.PEM))), filepath.Join(mount, "..new")))
		must(t, os.Rename(filepath.Join(mount, "..new"), filepath.Join(mount, "..data")))
		return id
	}
	publish()
	must(t, os.Symlink("..data/store", filepath.Join(mount, "tls.pem")))
	s := serve(t, false, settings{"ssl.keystore.location": filepath.Join(mount, "tls.pem")})
	renewed := publish()
	s.settle()
	s.shows(t, renewed)
}

func TestBadRenewalKeepsTheOldCertificate(t *testing.T) {
	t.Parallel()
	ca := securitytest.NewAuthority(t, "ca")
	first := ca.Issue("broker")
	s := serve(t, true, trusting(ca), holding(t, first))
	for want, content := range map[string][]byte{
		"it is empty":           nil,
		"cut short":             ca.Issue("broker").Keystore(securitytest.PEM)[:400],
		"belongs to its key":    append(first.KeyPEM(), ca.Issue("broker").ChainPEM()...),
		"valid only from":       expired(ca, "broker").Keystore(securitytest.PEM),
		"does not trust":        securitytest.NewAuthority(t, "other").Issue("broker").Keystore(securitytest.PEM),
		"ssl.allow.dn.changes":  ca.Issue("another").Keystore(securitytest.PEM),
		"ssl.allow.san.changes": ca.Sign(&x509.Certificate{Subject: named("broker"), DNSNames: []string{"localhost"}}).Keystore(securitytest.PEM),
	} {
		s.replaceKeystore(t, content)
		s.settle()
		s.settle()
		wantError(t, s.complaint(t), s.keystore.Path, want)
		s.shows(t, first)
	}
	must(t, os.Remove(s.keystore.Path))
	s.settle()
	wantError(t, s.complaint(t), "no such file")

	renewed := ca.Issue("broker")
	s.replaceKeystore(t, renewed.Keystore(securitytest.PEM))
	s.settle()
	s.shows(t, renewed)
}

func TestNamesMayChangeIfAllowed(t *testing.T) {
	t.Parallel()
	ca := securitytest.NewAuthority(t, "ca")
	s := serve(t, false, ca.Settings("broker"), settings{"ssl.allow.dn.changes": "true", "ssl.allow.san.changes": "true"})
	renamed := ca.Sign(&x509.Certificate{Subject: named("another")})
	s.replaceKeystore(t, renamed.Keystore(securitytest.PEM))
	s.settle()
	s.shows(t, renamed)
}

func TestFileThatIsStillGrowingIsLeftAlone(t *testing.T) {
	t.Parallel()
	ca, other := securitytest.NewAuthority(t, "ca"), securitytest.NewAuthority(t, "other")
	s := serve(t, false, ca.Settings("broker"), mutual)
	s.replaceTruststore(t, other.Truststore(securitytest.PEM))
	s.Reload()
	s.admits(t, mustLoadClient(t, ca.Settings("alice")), "User:CN=alice")
}

func TestNewAuthorityAndItsCertificateArriveTogether(t *testing.T) {
	t.Parallel()
	s := serve(t, true, securitytest.NewAuthority(t, "ca").Settings("broker"), mutual)
	next := securitytest.NewAuthority(t, "next")
	s.replaceKeystore(t, next.Issue("broker").Keystore(securitytest.PEM))
	s.settle()
	wantError(t, s.complaint(t), "does not trust")
	s.replaceTruststore(t, next.Truststore(securitytest.PEM))
	s.settle()
	s.admits(t, mustLoadClient(t, next.Settings("alice")), "User:CN=alice")
}

func TestWithdrawnTrustEndsDespiteSavedSessionsAndABrokenKeystore(t *testing.T) {
	t.Parallel()
	ca, retired := securitytest.NewAuthority(t, "ca"), securitytest.NewAuthority(t, "retired")
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		s := serve(t, true, ca.Settings("broker"), mutual)
		s.replaceTruststore(t, ca.Truststore(securitytest.PEM, retired))
		s.settle()
		config := ca.Client(retired.Issue("alice"))
		config.MaxVersion, config.ClientSessionCache = version, tls.NewLRUClientSessionCache(1)
		visit := func() error {
			conn, err := tls.Dial("tcp", s.addr, config)
			if err != nil {
				return err
			}
			defer conn.Close()
			if conn.ConnectionState().DidResume {
				t.Error("a session was resumed")
			}
			_, err = io.ReadAll(conn)
			return err
		}
		must(t, visit())
		must(t, visit())

		s.replaceKeystore(t, nil)
		s.replaceTruststore(t, ca.Truststore(securitytest.PEM))
		s.settle()
		wantError(t, visit(), "unknown certificate authority")
	}
}
