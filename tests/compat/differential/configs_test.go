//go:build compat

package differential

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
)

var configScenarios = []scenario{
	{"describe", kmsg.DescribeConfigs, describeConfigs},
	{"alter", kmsg.AlterConfigs, alterConfigs},
	{"amend", kmsg.IncrementalAlterConfigs, amendConfigs},
	{"quotas", kmsg.AlterClientQuotas, alterQuotas},
}

const topicConfig, brokerConfig = kmsg.ConfigResourceTypeTopic, kmsg.ConfigResourceTypeBroker

type resource struct {
	kind kmsg.ConfigResourceType
	name string
}

func (s *script) missingResources() map[string]resource {
	return map[string]resource{
		"an unknown topic": {topicConfig, s.name("absent")}, "an illegal topic": {topicConfig, "no way"}, "a nameless topic": {topicConfig, ""},
		"another broker": {brokerConfig, "7"}, "a broker that is no number": {brokerConfig, "x"}, "an unknown kind of resource": {99, "x"},
	}
}

func describeConfigs(s *script) {
	topic := s.topic("t", 1, "retention.ms=-1", "cleanup.policy=compact,delete", "min.cleanable.dirty.ratio=0.25")
	s.ask("a topic", probe.DescribeConfigsRequest(topicConfig, topic))
	s.ask("some keys", probe.DescribeConfigsRequest(topicConfig, topic, "retention.ms", "no.such.key"))
	s.ask("an empty list of keys", probe.DescribeConfigsRequest(topicConfig, topic, []string{}...))
	s.ask("synonyms", with(probe.DescribeConfigsRequest(topicConfig, topic, "retention.ms", "cleanup.policy", "segment.bytes"), func(r *kmsg.DescribeConfigsRequest) { r.IncludeSynonyms = true }))
	s.ask("an internal topic", probe.DescribeConfigsRequest(topicConfig, "__consumer_offsets", "cleanup.policy", "segment.bytes", "compression.type"))
	s.ask("a broker", probe.DescribeConfigsRequest(brokerConfig, "0", "broker.id", "num.partitions", "delete.topic.enable", "message.max.bytes", "log.retention.ms", "ssl.key.password"))
	s.ask("all brokers", probe.DescribeConfigsRequest(brokerConfig, "", "num.partitions"))
	for what, r := range inOrder(s.missingResources()) {
		s.ask(what, probe.DescribeConfigsRequest(r.kind, r.name, "num.partitions"))
	}
}

// topicSettings are sound and unsound ones.
var topicSettings = []string{
	"retention.ms=1000", "retention.ms= 1000 ", "retention.ms=-2", "retention.ms=soon", "retention.ms=", "retention.ms", "no.such.key=1",
	"segment.bytes=1", "segment.bytes=2147483648", "segment.ms=0", "cleanup.policy=compact, delete", "cleanup.policy=keep", "cleanup.policy=",
	"compression.type=zstd", "compression.type=GZIP", "min.cleanable.dirty.ratio=0.1", "min.cleanable.dirty.ratio=2", "min.insync.replicas=0",
	"unclean.leader.election.enable=TRUE", "unclean.leader.election.enable=yes", "message.timestamp.type=Now", "max.message.bytes=-1",
	"leader.replication.throttled.replicas=0:0,1:0", "leader.replication.throttled.replicas=*", "leader.replication.throttled.replicas=0",
}

func alterConfigs(s *script) {
	alter := func(r resource, settings ...string) *kmsg.AlterConfigsRequest {
		entry := kmsg.AlterConfigsRequestResource{ResourceType: r.kind, ResourceName: r.name}
		for _, setting := range settings {
			name, value := splitSetting(setting)
			entry.Configs = append(entry.Configs, kmsg.AlterConfigsRequestResourceConfig{Name: name, Value: value})
		}
		return &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{entry}}
	}
	validating := func(r *kmsg.AlterConfigsRequest) { r.ValidateOnly = true }
	topic := resource{topicConfig, s.topic("t", 1, "segment.ms=99999")}
	for _, setting := range topicSettings {
		s.ask(setting, with(alter(topic, setting), validating))
	}
	s.ask("lags that cross", alter(topic, "min.compaction.lag.ms=9", "max.compaction.lag.ms=1"))
	s.ask("a key twice", with(alter(topic, "retention.ms=1", "retention.ms=2"), validating))
	// A topic that is named twice is left out: Kafka neither answers nor hangs up.
	s.ask("a change", alter(topic, "retention.ms=5000"))
	s.ask("a changed topic", probe.DescribeConfigsRequest(topicConfig, topic.name, "retention.ms", "segment.ms"))
	for what, r := range inOrder(s.missingResources()) {
		s.ask(what, with(alter(r), validating))
	}
	for _, setting := range []string{"log.retention.bytes=1000", "log.retention.bytes=much", "broker.id=3", "no.such.key=1"} {
		s.ask("a broker's "+setting, with(alter(resource{brokerConfig, "0"}, setting), validating))
		s.ask("every broker's "+setting, with(alter(resource{brokerConfig, ""}, setting), validating))
	}
}

func amendConfigs(s *script) {
	const set, remove, add, subtract = 0, 1, 2, 3
	amend := func(r resource, op kmsg.IncrementalAlterConfigOp, settings ...string) *kmsg.IncrementalAlterConfigsRequest {
		entry := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: r.kind, ResourceName: r.name}
		for _, setting := range settings {
			name, value := splitSetting(setting)
			entry.Configs = append(entry.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Op: op, Value: value})
		}
		return &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{entry}}
	}
	validating := func(r *kmsg.IncrementalAlterConfigsRequest) { r.ValidateOnly = true }
	topic := resource{topicConfig, s.topic("t", 1)}
	for _, setting := range topicSettings {
		s.ask(setting, with(amend(topic, set, setting), validating))
	}
	s.ask("a key twice", amend(topic, set, "retention.ms=1", "retention.ms=2"))
	s.ask("appending to a number", amend(topic, add, "retention.ms=1"))
	s.ask("appending to an unknown key", amend(topic, add, "no.such.key=1"))
	s.ask("deleting an unknown key", amend(topic, remove, "no.such.key"))
	s.ask("an unknown operation", amend(topic, 9, "retention.ms=1"))
	for what, r := range inOrder(s.missingResources()) {
		s.ask(what, with(amend(r, set), validating))
	}
	const throttled = "follower.replication.throttled.replicas"
	for range 20 {
		s.ask("a change", pick(s,
			amend(topic, pick[kmsg.IncrementalAlterConfigOp](s, set, remove), fmt.Sprint("retention.ms=", s.Int32())),
			amend(topic, pick[kmsg.IncrementalAlterConfigOp](s, set, remove, add, add, subtract), fmt.Sprintf("%s=%d:0", throttled, s.IntN(3)))))
		s.ask("a changed topic", probe.DescribeConfigsRequest(topicConfig, topic.name, "retention.ms", throttled))
	}
}

func alterQuotas(s *script) {
	type entity = []kmsg.AlterClientQuotasRequestEntryEntity
	type op = kmsg.AlterClientQuotasRequestEntryOp
	type component = kmsg.DescribeClientQuotasRequestComponent
	alter := func(of entity, ops ...op) *kmsg.AlterClientQuotasRequest {
		return &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{Entity: of, Ops: ops}}}
	}
	validating := func(r *kmsg.AlterClientQuotasRequest) { r.ValidateOnly = true }
	ann, app := new("ann/é *"), new("app")
	user, rate := entity{{Type: "user", Name: ann}}, op{Key: "producer_byte_rate", Value: 1e9}
	for what, of := range inOrder(map[string]entity{
		"no entity": {}, "an unknown entity": {{Type: "planet", Name: ann}}, "an empty name": {{Type: "user", Name: new("")}},
		"a user twice": {{Type: "user", Name: ann}, {Type: "user", Name: app}}, "a user and an ip": {{Type: "user", Name: ann}, {Type: "ip"}},
	}) {
		s.ask(what, with(alter(of, rate), validating))
	}
	for _, o := range []op{{Key: "no_such_rate", Value: 1}, {Key: rate.Key, Value: 1.5}, {Key: rate.Key}, {Key: rate.Key, Value: -1}, {Key: "controller_mutation_rate", Value: 1}} {
		s.ask(fmt.Sprint(o.Key, "=", o.Value), with(alter(user, o), validating))
	}
	s.ask("a key twice", with(alter(user, rate, rate), validating))
	s.ask("an ip", with(alter(entity{{Type: "ip", Name: new("127.0.0.1")}}, op{Key: "connection_creation_rate", Value: 9}), validating))

	entities := []entity{user, {{Type: "user"}}, {{Type: "client-id", Name: app}}, {{Type: "user", Name: ann}, {Type: "client-id", Name: app}}, {{Type: "user", Name: ann}, {Type: "client-id"}}}
	keys := []string{rate.Key, "consumer_byte_rate", "request_percentage"}
	for range 30 {
		s.ask("a change", alter(pick(s, entities...), op{Key: pick(s, keys...), Value: float64(1e9 + s.IntN(9)), Remove: s.IntN(4) == 0}))
		var filter []component
		for kind, name := range inOrder(map[string]*string{"user": ann, "client-id": app}) {
			filter = append(filter, pick(s, nil, []component{{EntityType: kind, Match: name}}, []component{{EntityType: kind, MatchType: 1}}, []component{{EntityType: kind, MatchType: 2}})...)
		}
		s.ask("a filter", &kmsg.DescribeClientQuotasRequest{Components: filter, Strict: s.IntN(2) == 0})
	}
	for what, filter := range inOrder(map[string][]component{
		"an unknown entity": {{EntityType: "planet", MatchType: 2}}, "an unknown match": {{EntityType: "user", MatchType: 9}}, "ips": {{EntityType: "ip", MatchType: 2}},
		"a user twice": {{EntityType: "user", MatchType: 2}, {EntityType: "user", MatchType: 1}}, "a user and an ip": {{EntityType: "user", MatchType: 2}, {EntityType: "ip", MatchType: 2}},
	}) {
		s.ask(what, &kmsg.DescribeClientQuotasRequest{Components: filter})
	}
	for _, of := range entities {
		s.ask("a removal", alter(of, op{Key: keys[0], Remove: true}, op{Key: keys[1], Remove: true}, op{Key: keys[2], Remove: true}))
	}
	s.ask("after the removals", &kmsg.DescribeClientQuotasRequest{})
}
