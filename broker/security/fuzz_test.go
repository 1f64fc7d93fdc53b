package security_test

import (
	"bytes"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"gregor/broker/security/certs"
	"gregor/broker/security/sasl"
	"gregor/broker/security/scram"
	"gregor/broker/security/securitytest"
	"gregor/conf"
)

const user, password = "al,ice", "open sesame"

// FuzzCredentials covers what a client sends to prove who it is, and the forms in which a broker keeps the proofs.
func FuzzCredentials(f *testing.F) {
	credential, err := scram.SHA256.FromPassword(password, scram.MinIterations)
	store := scram.NewStore()
	if err != nil || store.Set(user, map[string]string{conf.ScramSHA256: credential.Encode()}) != nil {
		f.Fatal("the user has no credential", err)
	}
	listener := conf.SASLListener{Mechanisms: []string{conf.Plain, conf.ScramSHA256}, PlainPasswords: map[string]string{user: password}}
	identity := securitytest.NewAuthority(f, "authority").Issue("broker")
	parsers := []struct {
		first, second string
		check         func(t *testing.T, first, second []byte)
	}{
		{"\x00" + user + "\x00" + password, "", func(t *testing.T, token, _ []byte) {
			exchange := sasl.Begin(conf.Plain, listener, store, "decoy")
			_, done, err := exchange.Step(token)
			if right := strings.TrimPrefix(string(token), user) == "\x00"+user+"\x00"+password; done != right || done == (err != nil) || done && exchange.User() != user {
				t.Fatalf("%q gave %q, %v and %v", token, exchange.User(), done, err)
			}
		}},
		{"n,a=al=2Cice,n=al=2Cice,r=nonce,x=y", "c=biws,r=NONCE,p=" + strings.Repeat("A", 43) + "=", func(t *testing.T, first, final []byte) {
			checkSCRAM(t, sasl.Begin(conf.ScramSHA256, listener, store, "decoy"), first, final)
		}},
		{credential.Encode(), "", func(t *testing.T, stored, _ []byte) {
			if c, err := scram.SHA256.Decode(string(stored)); err == nil {
				if again, err := scram.SHA256.Decode(c.Encode()); err != nil || !reflect.DeepEqual(again, c) {
					t.Fatalf("%+v came back as %+v, with %v", c, again, err)
				}
			}
		}},
		{` a,OU=b\ `, string(identity.Certificate().RawSubject), checkSubject},
		{string(identity.KeyPEM()), string(identity.ChainPEM()), checkPEM},
	}
	for i, parser := range parsers {
		f.Add(uint8(i), []byte(parser.first), []byte(parser.second))
	}
	f.Fuzz(func(t *testing.T, parser uint8, first, second []byte) {
		parsers[int(parser)%len(parsers)].check(t, first, second)
	})
}

var challengeSyntax = regexp.MustCompile(`^r=([!-+\--~]+),s=[A-Za-z0-9+/=]+,i=4096$`)

// checkSCRAM puts the exchange's own nonce in the final message, so that only the proof is left to be wrong.
func checkSCRAM(t *testing.T, exchange sasl.Exchange, first, final []byte) {
	challenge, done, err := exchange.Step(first)
	if err != nil {
		return
	}
	match := challengeSyntax.FindSubmatch(challenge)
	if done || match == nil || exchange.User() == "" {
		t.Fatalf("%q was answered with %q, for %q", first, challenge, exchange.User())
	}
	if answer, done, err := exchange.Step(bytes.ReplaceAll(final, []byte("NONCE"), match[1])); done || err == nil || answer != nil {
		t.Fatalf("%q logged in without the password", exchange.User())
	}
}

var (
	oneAttribute = regexp.MustCompile(`(?s)^CN=([^,+=\\]|\\.)*$`)
	escape       = regexp.MustCompile(`(?s)\\(00|.)`)
)

// checkSubject checks that no common name passes for further attributes, or for another name.
func checkSubject(t *testing.T, name, rawSubject []byte) {
	certs.Subject(&x509.Certificate{RawSubject: rawSubject})
	raw, err := asn1.Marshal(pkix.Name{CommonName: string(name)}.ToRDNSequence())
	if err != nil || len(name) == 0 || !utf8.Valid(name) {
		return
	}
	subject := certs.Subject(&x509.Certificate{RawSubject: raw})
	unescaped := escape.ReplaceAllStringFunc(subject, func(e string) string { return strings.Replace(e[1:], "00", "\x00", 1) })
	if !oneAttribute.MatchString(subject) || unescaped != "CN="+string(name) {
		t.Fatalf("the common name %q gives the subject %q", name, subject)
	}
}

// checkPEM checks that a store's error names its setting. The other formats are read by libraries.
func checkPEM(t *testing.T, key, chain []byte) {
	store := conf.Store{Setting: "ssl.keystore.key", PEM: "text\n" + string(key) + string(chain)}
	for _, settings := range []conf.TLS{{Keystore: store}, {Truststore: store}} {
		if _, err := certs.Load(settings); err != nil && !strings.HasPrefix(err.Error(), store.String()) {
			t.Fatalf("the error does not say which store: %v", err)
		}
	}
}
