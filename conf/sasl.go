package conf

import (
	"slices"
	"strings"
)

var saslSettings = slices.Concat(
	inert("no SASL yet",
		keys{anyDouble, `sasl.kerberos.ticket.renew.jitter sasl.kerberos.ticket.renew.window.factor sasl.login.refresh.window.factor
			sasl.login.refresh.window.jitter`},
		keys{anyInt, `sasl.login.connect.timeout.ms sasl.login.read.timeout.ms sasl.oauthbearer.clock.skew.seconds sasl.server.max.receive.size=524288`},
		keys{anyLong, `connections.max.reauth.ms=0 sasl.kerberos.min.time.before.relogin sasl.login.retry.backoff.max.ms
			sasl.login.retry.backoff.ms sasl.oauthbearer.jwks.endpoint.refresh.ms sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms
			sasl.oauthbearer.jwks.endpoint.retry.backoff.ms`},
		keys{anyShort, `sasl.login.refresh.buffer.seconds sasl.login.refresh.min.period.seconds`},
		keys{className, `sasl.client.callback.handler.class sasl.login.callback.handler.class sasl.login.class sasl.server.callback.handler.class`},
		keys{intFrom(0), `connection.failed.authentication.delay.ms=100`},
		keys{list, `sasl.kerberos.principal.to.local.rules sasl.oauthbearer.expected.audience`},
		keys{longFrom(1), `delegation.token.expiry.check.interval.ms delegation.token.expiry.time.ms delegation.token.max.lifetime.ms`},
		keys{password, `delegation.token.master.key delegation.token.secret.key sasl.jaas.config`},
		keys{word, `sasl.kerberos.kinit.cmd sasl.oauthbearer.expected.issuer sasl.oauthbearer.jwks.endpoint.url
			sasl.oauthbearer.scope.claim.name sasl.oauthbearer.sub.claim.name sasl.oauthbearer.token.endpoint.url`},
	),
	refused(&refusal{namesKerberos, "Gregor has no Kerberos (GSSAPI)"},
		keys{list, `sasl.enabled.mechanisms`}, keys{word, `sasl.mechanism.inter.broker.protocol`}),
	refused(&refusal{isOn, "Gregor has no Kerberos"},
		keys{word, `sasl.kerberos.service.name`}),
)

func namesKerberos(mechanisms string) bool {
	return slices.Contains(SplitList(strings.ToUpper(mechanisms)), "GSSAPI")
}

// SASL is who may log in on a broker's listeners, and how the broker itself does.
type SASL struct{}

func (*reader) resolveSASL(*Broker) error { return nil }
