package conf

import "slices"

var sslSettings = slices.Concat(
	inert("no TLS yet",
		keys{boolean, `ssl.allow.dn.changes=false ssl.allow.san.changes=false`},
		keys{className, `ssl.engine.factory.class`},
		keys{list, `ssl.cipher.suites ssl.enabled.protocols=TLSv1.2,TLSv1.3`},
		keys{oneOf("none", "requested", "required"), `ssl.client.auth=none`},
		keys{password, `ssl.key.password ssl.keystore.certificate.chain ssl.keystore.key ssl.keystore.password
			ssl.truststore.certificates ssl.truststore.password`},
		keys{word, `security.providers ssl.endpoint.identification.algorithm=https ssl.keymanager.algorithm=SunX509 ssl.keystore.location
			ssl.keystore.type=JKS ssl.principal.mapping.rules=DEFAULT ssl.protocol=TLSv1.3 ssl.provider ssl.secure.random.implementation
			ssl.trustmanager.algorithm=PKIX ssl.truststore.location ssl.truststore.type=JKS`},
	),
	refused(&refusal{func(value string) bool { return value != plaintext }, "Gregor serves only PLAINTEXT"},
		keys{securityProtocol, `security.inter.broker.protocol=PLAINTEXT`}),
)

// SSL is the TLS settings of a broker's listeners.
type SSL struct{}

func (*reader) resolveSSL(*Broker) error { return nil }
