package conf

import (
	"slices"
	"strings"
)

// switchedOff is why a key that could stop the start has no effect when it does not.
const switchedOff = "the value asks for nothing"

var tieredStorage = &refusal{isOn, "Gregor has no tiered storage, and could not read the segments that are kept remotely"}

// refusedBrokerSettings stop the start when they ask for something. A broker
// that ignored them would be open to all, or would serve other data than meant.
var refusedBrokerSettings = slices.Concat(
	refused(&refusal{isOn, "Gregor has no authorizer yet, and would let every client do everything"},
		keys{word, `authorizer.class.name`}),
	refused(&refusal{isOn, "Gregor cannot load Java classes, and would not enforce this policy"},
		keys{className, `alter.config.policy.class.name create.topic.policy.class.name`}),
	refused(&refusal{isCustomPrincipalBuilder, "Gregor cannot load Java classes, and would name principals differently"},
		keys{className, `principal.builder.class`}),
	refused(&refusal{namesKerberos, "Gregor has no Kerberos (GSSAPI)"},
		keys{list, `sasl.enabled.mechanisms`}, keys{word, `sasl.mechanism.inter.broker.protocol`}),
	refused(&refusal{isOn, "Gregor has no Kerberos"},
		keys{word, `sasl.kerberos.service.name`}),
	refused(&refusal{func(value string) bool { return value != plaintext }, "Gregor serves only PLAINTEXT"},
		keys{securityProtocol, `security.inter.broker.protocol=PLAINTEXT`}),
	refused(&refusal{isOn, "Gregor has neither SASL nor TLS to ZooKeeper, and would leave its znodes open to all"},
		keys{boolean, `zookeeper.sasl.client zookeeper.set.acl=false zookeeper.ssl.client.enable=false`},
		keys{word, `zookeeper.sasl.clientconfig`}),
	refused(tieredStorage,
		keys{boolean, `remote.log.storage.system.enable=false`}),
	refused(&refusal{isOn, "this is for KRaft, and Gregor keeps its metadata in ZooKeeper; remove the KRaft settings and set zookeeper.connect"},
		keys{list, `controller.quorum.bootstrap.servers controller.quorum.voters process.roles`},
		keys{word, `controller.listener.names`},
		keys{boolean, `zookeeper.metadata.migration.enable=false`}),
)

func refused(r *refusal, groups ...keys) []setting {
	settings := inert(switchedOff, groups...)
	for i := range settings {
		settings[i].refusal = r
	}
	return settings
}

func isOn(value string) bool { return value != "" && !strings.EqualFold(value, "false") }

func namesKerberos(mechanisms string) bool {
	return slices.Contains(SplitList(strings.ToUpper(mechanisms)), "GSSAPI")
}

func isCustomPrincipalBuilder(class string) bool {
	return class != "" &&
		class != "org.apache.kafka.common.security.auth.DefaultPrincipalBuilder" &&
		class != "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder"
}
