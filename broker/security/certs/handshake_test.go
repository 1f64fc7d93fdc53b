package certs

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"testing"
	"time"

	"gregor/broker/security/securitytest"
)

func named(name string) pkix.Name { return pkix.Name{CommonName: name} }

func expired(ca *securitytest.Authority, name string) *securitytest.Identity {
	return ca.Sign(&x509.Certificate{Subject: named(name), NotBefore: time.Now().Add(-2 * time.Hour), NotAfter: time.Now().Add(-time.Hour)})
}

var anyHost = settings{"ssl.endpoint.identification.algorithm": ""}

func TestServerMustNameItsHost(t *testing.T) {
	t.Parallel()
	ca := securitytest.NewAuthority(t, "ca")
	strict, lax := mustLoadClient(t, trusting(ca)), mustLoadClient(t, merged(trusting(ca), anyHost))
	for _, c := range []struct {
		commonName string
		dnsNames   []string
		host       string
		want       bool
	}{
		{"x", []string{"a.example", "b.example"}, "B.example", true},
		{"x", []string{"*.example"}, "b.example", true},
		{"x", []string{"*.example"}, "a.b.example", false},
		{"b.example", nil, "b.example", true},
		{"b.example", nil, "a.example", false},
		{"b.example", []string{"a.example"}, "b.example", false},
		{"10.0.0.1", nil, "10.0.0.1", false},
	} {
		s := serve(t, false, holding(t, ca.Sign(&x509.Certificate{Subject: named(c.commonName), DNSNames: c.dnsNames})))
		if _, err := s.visit(t, strict, c.host); c.want {
			must(t, err)
		} else {
			wantError(t, err, c.host, "subjectAltName")
		}
		s.admits(t, lax, "User:ANONYMOUS")
	}
}

func TestChainIsCheckedEvenIfTheHostIsNot(t *testing.T) {
	t.Parallel()
	ca := securitytest.NewAuthority(t, "ca")
	client := mustLoadClient(t, merged(trusting(ca), anyHost))
	serve(t, false, securitytest.NewAuthority(t, "other").Settings("broker")).refuses(t, client, `issued by "CN=other"`, "ssl.truststore.certificates")
	serve(t, false, securitytest.NewAuthority(t, "ca").Settings("broker")).refuses(t, client, "does not trust")
	serve(t, false, holding(t, expired(ca, "broker"))).refuses(t, client, "expired")
	onlyClient := ca.Sign(&x509.Certificate{Subject: named("alice"), ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
	serve(t, false, holding(t, onlyClient)).refuses(t, client, "serverAuth")
	serve(t, false, ca.Settings("broker")).refuses(t, mustLoadClient(t, anyHost), "set ssl.truststore.location")
}

func TestClientCertificates(t *testing.T) {
	t.Parallel()
	ca := securitytest.NewAuthority(t, "ca")
	client := func(id *securitytest.Identity) *Credentials {
		return mustLoadClient(t, merged(trusting(ca), holding(t, id)))
	}
	alice, nobody := client(ca.Issue("alice")), mustLoadClient(t, trusting(ca))
	forger := client(securitytest.NewAuthority(t, "ca").Issue("alice"))

	none := serve(t, false, ca.Settings("broker"))
	none.admits(t, alice, "User:ANONYMOUS")

	requested := serve(t, false, ca.Settings("broker"), settings{"ssl.client.auth": "requested"})
	requested.admits(t, alice, "User:CN=alice")
	requested.admits(t, nobody, "User:ANONYMOUS")
	requested.refuses(t, forger, "does not accept")

	required := serve(t, false, ca.Settings("broker"), mutual, settings{"ssl.principal.mapping.rules": "RULE:^CN=(a.*)$/$1/U"})
	required.admits(t, alice, "User:ALICE")
	required.refuses(t, nobody, "set ssl.keystore.location")
	required.refuses(t, forger, "does not accept")
	required.refuses(t, client(expired(ca, "alice")), "expired")
	required.refuses(t, client(ca.Issue("bob")), `"CN=bob"`)
}

func TestVersionsAndSuitesAreEnforced(t *testing.T) {
	t.Parallel()
	ca := securitytest.NewAuthority(t, "ca")
	client := func(key, value string) *Credentials {
		return mustLoadClient(t, merged(trusting(ca), settings{key: value}))
	}
	newest := serve(t, false, ca.Settings("broker"), settings{"ssl.enabled.protocols": "TLSv1.3"})
	newest.admits(t, client("ssl.enabled.protocols", "TLSv1.3"), "User:ANONYMOUS")
	newest.refuses(t, client("ssl.enabled.protocols", "TLSv1.2"), "ssl.enabled.protocols")

	const suite = "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384"
	picky := serve(t, false, ca.Settings("broker"), settings{"ssl.cipher.suites": suite})
	picky.admits(t, client("ssl.cipher.suites", suite), "User:ANONYMOUS")
	picky.refuses(t, client("ssl.cipher.suites", "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"), "ssl.cipher.suites")
	picky.refuses(t, client("ssl.enabled.protocols", "TLSv1.3"), "ssl.enabled.protocols")
}

func TestInterBrokerListenerMustAcceptItself(t *testing.T) {
	t.Parallel()
	ca := securitytest.NewAuthority(t, "ca")
	onlyServer := holding(t, ca.Sign(&x509.Certificate{Subject: named("broker"), ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}))
	for want, given := range map[string]settings{
		"does not trust": merged(trusting(ca), holding(t, securitytest.NewAuthority(t, "other").Issue("broker"))),
		"expired":        merged(trusting(ca), holding(t, expired(ca, "broker"))),
		"clientAuth":     merged(trusting(ca), onlyServer, mutual),
		"no rule":        merged(ca.Settings("broker"), mutual, settings{"ssl.principal.mapping.rules": "RULE:^OU=(.*)$/$1/"}),
	} {
		_, _, err := newListener(t, true, given)
		wantError(t, err, "ssl.keystore.location", "brokers could not reach each other", want)
		_, _, err = newListener(t, false, given)
		must(t, err)
	}
	serve(t, true, trusting(ca), onlyServer)
}
