package conf

import "testing"

func TestProtectionThatNoListenerGetsIsPointedOut(t *testing.T) {
	const listeners = `listeners=PLAINTEXT://:9092,SASL_SSL://:9093,CLIENTS://:9094
		listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CLIENTS:PLAINTEXT
		sasl.enabled.mechanisms=SCRAM-SHA-512
		ssl.keystore.location=key.pem
		ssl.truststore.location=ca.pem
		`
	for line, want := range map[string]string{
		"listener.name.clients.ssl.client.auth=required":                     "CLIENTS is PLAINTEXT",
		"listener.name.clients.sasl.enabled.mechanisms=PLAIN":                "CLIENTS is PLAINTEXT",
		"listener.name.clients.connections.max.reauth.ms=1":                  "CLIENTS is PLAINTEXT",
		"listener.name.sasl.ssl.client.auth=required":                        "write listener.name.sasl_ssl.ssl.client.auth",
		"listener.name.sasl_ssl.scram-sha-512.ssl.client.auth=required":      "write listener.name.sasl_ssl.ssl.client.auth",
		"listener.name.sasl_ssl.scram-sha-256.connections.max.reauth.ms=1":   "write listener.name.sasl_ssl.connections.max.reauth.ms",
		"listener.name.clients.v2.max.connections=1":                         "write listener.name.clients.max.connections",
		"listener.name.sasl.ssl.ssl.client.auth=required":                    "",
		"listener.name.sasl.ssl.scram.sha.512.connections.max.reauth.ms=100": "",
		"listener.name.clients.max.connections=1":                            "",
	} {
		t.Run(line, func(t *testing.T) {
			if notices := mustLoad(t, listeners+line).Notices; want == "" {
				wantNotices(t, notices)
			} else {
				wantNotices(t, notices, Notice{true, want})
			}
		})
	}
	wantNotices(t, mustLoad(t, "ssl.client.auth=required\nsasl.enabled.mechanisms=PLAIN").Notices,
		Notice{true, "no listener uses TLS"}, Notice{true, "no listener uses SASL"})
}

func TestSuperUsersAreCheckedOnlyForAnAuthorizer(t *testing.T) {
	wantNotices(t, mustLoad(t, "super.users=admin").Notices, Notice{true, "without authorizer.class.name"})
}
