// Package securitytest makes certificates, keystores and truststores for tests.
//
//	ca := securitytest.NewAuthority(t, "ca")
//	cluster := brokertest.Start(t, brokertest.Options{Listeners: []string{"SSL"}, Settings: ca.Settings("broker")})
//	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...), kgo.DialTLSConfig(ca.Client(ca.Issue("alice"))))
package securitytest

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"slices"
	"testing"
	"time"
)

// Identity is a key with its certificate.
type Identity struct {
	t   testing.TB
	Key crypto.Signer
	// Chain starts with the key's own certificate, and ends with the root's.
	Chain []*x509.Certificate
}

// Authority is an identity that signs others.
type Authority struct{ Identity }

// NewAuthority returns a root with this common name.
func NewAuthority(t testing.TB, name string) *Authority {
	t.Helper()
	return (&Authority{Identity{t: t}}).Intermediate(name)
}

// Intermediate returns an authority that a has signed.
func (a *Authority) Intermediate(name string) *Authority {
	return &Authority{*a.Sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})}
}

// Issue returns the identity "CN=name", good for clients and for servers on loopback.
func (a *Authority) Issue(name string) *Identity {
	return a.Sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
	})
}

// Sign returns a new key with a certificate made from template. That is valid for a day unless it says otherwise.
func (a *Authority) Sign(template *x509.Certificate) *Identity {
	a.t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(a.t, err)
	if template.NotAfter.IsZero() {
		template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	}
	issuer, signer := template, crypto.Signer(key)
	if a.Key != nil {
		issuer, signer = a.Certificate(), a.Key
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer, key.Public(), signer)
	must(a.t, err)
	certificate, err := x509.ParseCertificate(der)
	must(a.t, err)
	return &Identity{t: a.t, Key: key, Chain: slices.Concat([]*x509.Certificate{certificate}, a.Chain)}
}

// Certificate returns the identity's own.
func (id *Identity) Certificate() *x509.Certificate { return id.Chain[0] }

// Client returns the configuration of a client that trusts a. Unless id is nil it shows that, whoever the server trusts.
func (a *Authority) Client(id *Identity) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AddCert(a.Certificate())
	if id != nil {
		shown := &tls.Certificate{PrivateKey: id.Key}
		for _, certificate := range id.Chain {
			shown.Certificate = append(shown.Certificate, certificate.Raw)
		}
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return shown, nil }
	}
	return config
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
