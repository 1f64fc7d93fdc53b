package conf

import (
	"crypto/tls"
	"strings"
	"testing"
)

const tlsListeners = "listeners=SSL://:1,SASL_SSL://:2\nsecurity.inter.broker.protocol=SSL\nssl.keystore.location=/keys\n" +
	"sasl.enabled.mechanisms=SCRAM-SHA-256\n"

func TestListenerSettingsBeatTheBrokers(t *testing.T) {
	b := mustLoad(t, tlsListeners+"ssl.keystore.password=a\nlistener.name.sasl_ssl.ssl.keystore.password=b\nssl.truststore.location=/trust\n"+
		"listener.name.ssl.ssl.truststore.certificates=text")
	wantEqual(t, b.SSL["SSL"].Keystore.Password, Password{"ssl.keystore.password", "a"})
	wantEqual(t, b.SSL["SASL_SSL"].Keystore.Password, Password{"listener.name.sasl_ssl.ssl.keystore.password", "b"})
	wantEqual(t, b.SSL["SSL"].Truststore, Store{Setting: "listener.name.ssl.ssl.truststore.certificates", PEM: "text"})
	wantEqual(t, b.SSL["SASL_SSL"].Truststore.Path, "/trust")
	wantNotices(t, b.Notices)
}

func TestVariablesReachAListener(t *testing.T) {
	b, err := Load(Sources{File: writeFile(t, withRequired(tlsListeners+"listener.name.sasl_ssl.ssl.keystore.location=/file")), Environ: []string{
		"KAFKA_LISTENER_NAME_SASL_SSL_SSL_KEYSTORE_LOCATION=/variable", "KAFKA_SSL_ENDPOINT_IDENTIFICATION_ALGORITHM=",
	}})
	if err != nil {
		t.Fatal(err)
	}
	wantEqual(t, b.SSL["SASL_SSL"].Keystore.Path, "/variable")
	wantEqual(t, b.SSL["SSL"].AnyHost, true)
}

func TestClientAuthOnSASLMustBeTheListenersOwn(t *testing.T) {
	const trust = tlsListeners + "ssl.truststore.location=/trust\n"
	b := mustLoad(t, trust+"ssl.client.auth=required")
	wantEqual(t, b.SSL["SSL"].ClientAuth, tls.RequireAndVerifyClientCert)
	wantEqual(t, b.SSL["SASL_SSL"].ClientAuth, tls.NoClientCert)
	wantNotices(t, b.Notices, Notice{true, "set listener.name.sasl_ssl.ssl.client.auth"})

	b = mustLoad(t, trust+"listener.name.sasl_ssl.ssl.client.auth=requested")
	wantEqual(t, b.SSL["SSL"].ClientAuth, tls.NoClientCert)
	wantEqual(t, b.SSL["SASL_SSL"].ClientAuth, tls.VerifyClientCertIfGiven)
}

func TestTLSWarnings(t *testing.T) {
	for line, want := range map[string]string{
		"listener.name.sll.ssl.client.auth=required":                                       "names none of the listeners (SSL, SASL_SSL)",
		"ssl.enabled.protocols=TLSv1.2,TLSv1.1,TLSv1":                                      "stay off",
		"ssl.endpoint.identification.algorithm=":                                           "pose as a broker",
		"ssl.cipher.suites=TLS_AES_256_GCM_SHA384":                                         "all are on",
		"ssl.cipher.suites=TLS_RSA_WITH_RC4_128_SHA,TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384": `"TLS_RSA_WITH_RC4_128_SHA" is left out`,
	} {
		t.Run(line, func(t *testing.T) { wantNotices(t, mustLoad(t, tlsListeners+line).Notices, Notice{true, want}) })
	}
}

func TestBadTLSSettings(t *testing.T) {
	for lines, want := range map[string]string{
		"ssl.client.auth=required":                          "set ssl.truststore.location",
		"ssl.client.auth=requested":                         "set ssl.truststore.location",
		"ssl.enabled.protocols=TLSv1.1":                     "enable TLSv1.2",
		"ssl.cipher.suites=ECDHE-RSA-AES256-GCM-SHA384":     "none of these",
		"ssl.endpoint.identification.algorithm=off":         "expected https",
		"ssl.keystore.key=k":                                "remove one",
		"listener.name.ssl.ssl.keystore.key=k":              "ssl.keystore.certificate.chain must be set",
		"ssl.engine.factory.class=com.example.Factory":      "Java classes",
		"ssl.principal.mapping.rules=RULE:^CN=(.*)$/$1":     "is not DEFAULT or RULE",
		"ssl.principal.mapping.rules=RULE:(.*)/$1/l":        "is not DEFAULT or RULE",
		"ssl.principal.mapping.rules=RULE:(?!a).*/x/":       "lookarounds",
		"ssl.principal.mapping.rules=DEFAULT,RULE:.*/${n}/": "rule 2",
	} {
		t.Run(lines, func(t *testing.T) {
			_, err := Load(Sources{File: writeFile(t, withRequired(lines+"\n"+tlsListeners))})
			wantError(t, err, want)
		})
	}
}

// The names are what Kafka 3.9's SslPrincipalMapper gave.
func TestPrincipalRules(t *testing.T) {
	for _, c := range []struct{ rules, subject, want string }{
		{"DEFAULT,", "CN=a", "CN=a"},
		{"RULE:^CN=(.*?),OU=(.*?)$/$1@$2/U", "CN=a,OU=b", "A@B"},
		{`RULE:^CN=([a-z]{1,3}),O=a\/b$/$1,x/L , DEFAULT`, "CN=a,O=a/b", "a,x"},
		{`RULE:^CN=(.*)$/$1_x$2\/$10/`, "CN=a", "a_x$2/a0"},
		{`RULE:^CN=(?<n>.*)$/${n}\$/`, "CN=a", "a$"},
		{"RULE:^CN=(.*)$/$0/", "CN=a", "CN=a"},
		{"RULE:CN=(.*?)/$1/", "CN=abc", "abc"},
		{"RULE:CN=a/part/,RULE:^.*$/anon/", "CN=ab", "anon"},
		{"RULE:.*/anon/", "CN=a", "anonanon"},
	} {
		rules, err := ParsePrincipalRules(c.rules)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := rules.Name(c.subject); got != c.want || err != nil {
			t.Errorf("%s makes %q of %q (%v), want %q", c.rules, got, c.subject, err, c.want)
		}
	}
}

func FuzzPrincipalRules(f *testing.F) {
	f.Add(`RULE:^CN=(?<n>.*?),OU=(.*)$/$1@${n}\$/L, DEFAULT`, "CN=a,OU=b")
	f.Add("RULE:(.*)/$1$0/", "CN=\xff")
	f.Fuzz(func(t *testing.T, text, subject string) {
		if _, err := ParsePrincipalRules(text); err != nil {
			return
		}
		rules, err := ParsePrincipalRules(strings.TrimSuffix(strings.TrimSpace(text), ",") + ",DEFAULT")
		if err == nil {
			_, err = rules.Name(subject)
		}
		if err != nil {
			t.Errorf("with DEFAULT at their end: %v", err)
		}
	})
}

func TestSettingAStoreToItsOwnPathIsAccepted(t *testing.T) {
	const key = "listener.name.ssl.ssl.keystore.location"
	b := mustLoad(t, tlsListeners)
	if err := ValidateDynamic(map[string]string{key: "/keys"}, false); err != nil {
		t.Error(err)
	}
	wantNotices(t, b.With(Dynamic{Own: map[string]string{key: "/keys"}}).Notices)
	wantNotices(t, b.With(Dynamic{Own: map[string]string{key: "/other"}}).Notices, Notice{true, `replace "/keys"`})
	wantError(t, b.CheckStoreLocation("listener.name.ssl.ssl.truststore.location", "/keys"), "no such")
	wantError(t, ValidateDynamic(map[string]string{"listener.name.ssl.ssl.keystore.password": "x"}, false), "replace the store's file")
}
