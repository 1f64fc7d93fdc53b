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
	refused(&refusal{isOn, "Gregor cannot load Java classes, and would not enforce this policy"},
		keys{className, `alter.config.policy.class.name create.topic.policy.class.name`}),
	refused(&refusal{isCustomPrincipalBuilder, "Gregor cannot load Java classes, and would name principals differently"},
		keys{className, `principal.builder.class`}),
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

func isCustomPrincipalBuilder(class string) bool {
	return class != "" &&
		class != "org.apache.kafka.common.security.auth.DefaultPrincipalBuilder" &&
		class != "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder"
}
