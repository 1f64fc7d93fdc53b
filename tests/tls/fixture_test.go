package tls_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus/hooks/test"
	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"gregor/broker/brokertest"
	"gregor/broker/security/securitytest"
	"gregor/tests/internal/probe"
	"gregor/tools/acls"
	"gregor/tools/cli/clitest"
	"gregor/tools/configs"
	"gregor/zkclient/zktest"
)

const (
	mechanism  = "SCRAM-SHA-512"
	partitions = 3
	// fetchWait is short, as closing a consumer waits for its last fetch.
	fetchWait = 50 * time.Millisecond
)

var quick = probe.Settings{
	"offsets.topic.num.partitions": "3", "transaction.state.log.num.partitions": "3",
	"group.initial.rebalance.delay.ms": "0", "replica.fetch.backoff.ms": "20", "connection.failed.authentication.delay.ms": "0",
	// So that only the failure detector can move a crashed broker's leaders.
	"zookeeper.session.timeout.ms": "600000",
}

func merged(layers ...probe.Settings) probe.Settings {
	all := probe.Settings{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}

func passwordOf(user string) string { return user + "-secret" }

func jaas(user, password string) string {
	return fmt.Sprintf("org.apache.kafka.common.security.scram.ScramLoginModule required username=%q password=%q;", user, password)
}

func run(t *testing.T, cmd *cobra.Command, args string) clitest.Result {
	t.Helper()
	return clitest.Run(t, cmd, "", strings.Fields(args)...)
}

func propertiesFile(t *testing.T, properties probe.Settings) string {
	var lines strings.Builder
	for key, value := range properties {
		fmt.Fprintf(&lines, "%s=%s\n", key, value)
	}
	return securitytest.File(t, []byte(lines.String()))
}

// secured is a cluster with ACLs whose listeners are SASL_SSL, CLIENT for clients and BROKER for the brokers. Its users
// are broker and admin, who may do anything; alice, who may use the names that start with app; and nobody.
type secured struct {
	*brokertest.Cluster
	ca         *securitytest.Authority
	truststore string
	log        *test.Hook
}

func startSecured(t *testing.T, brokers int) secured {
	t.Helper()
	s := secured{ca: securitytest.NewAuthority(t, "ca"), log: new(test.Hook)}
	s.truststore = securitytest.File(t, s.ca.Truststore(securitytest.PEM))
	zooKeeper := zktest.Embedded(t)
	for _, user := range []string{"broker", "admin", "alice", "nobody"} {
		setPassword(t, zooKeeper, user, passwordOf(user))
	}
	run(t, acls.Command(), "--zookeeper "+zooKeeper+" --add --allow-principal User:alice --producer --consumer"+
		" --resource-pattern-type prefixed --topic app --group app --transactional-id app").OK(t)
	s.Cluster = brokertest.Start(t, brokertest.Options{
		Brokers: brokers, ZooKeeper: zooKeeper, Listeners: []string{"CLIENT", "BROKER"}, LogHook: s.log,
		Settings: merged(quick, s.ca.Settings("broker"), probe.Settings{
			"listener.security.protocol.map": "CLIENT:SASL_SSL,BROKER:SASL_SSL", "inter.broker.listener.name": "BROKER",
			"sasl.enabled.mechanisms": mechanism, "sasl.mechanism.inter.broker.protocol": mechanism,
			"listener.name.broker.scram-sha-512.sasl.jaas.config": jaas("broker", passwordOf("broker")),
			"listener.name.broker.ssl.client.auth":                "required",
			"authorizer.class.name":                               "kafka.security.authorizer.AclAuthorizer", "super.users": "User:broker;User:admin",
		}),
	})
	return s
}

func setPassword(t *testing.T, zooKeeper, user, password string) {
	t.Helper()
	run(t, configs.Command(), fmt.Sprintf("--zookeeper %s --alter --user %s --add-config %s=[password=%s]", zooKeeper, user, mechanism, password)).OK(t)
}

// properties returns what a tool needs to connect as user.
func (s secured) properties(user string) probe.Settings {
	return probe.Settings{
		"bootstrap.servers": strings.Join(s.Addrs(), ","), "security.protocol": "SASL_SSL", "ssl.truststore.location": s.truststore,
		"sasl.mechanism": mechanism, "sasl.jaas.config": jaas(user, passwordOf(user)),
	}
}

func (s secured) client(t *testing.T, user string, options ...kgo.Opt) *kgo.Client {
	return newClient(t, s.Addrs(), append(options,
		kgo.DialTLSConfig(s.ca.Client(nil)), kgo.SASL(scram.Auth{User: user, Pass: passwordOf(user)}.AsSha512Mechanism()))...)
}

func newClient(t *testing.T, addrs []string, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	c, err := kgo.NewClient(append(options, kgo.SeedBrokers(addrs...), kgo.MetadataMinAge(10*time.Millisecond))...)
	probe.Must(t, err)
	t.Cleanup(c.Close)
	return c
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), probe.Patience)
	t.Cleanup(cancel)
	return ctx
}

// createTopics puts every partition on every broker, and waits until all know that.
func createTopics(t *testing.T, c *kgo.Client, brokers int, names ...string) {
	t.Helper()
	for _, name := range names {
		_, err := kadm.NewClient(c).CreateTopic(patient(t), partitions, int16(brokers), nil, name)
		probe.Must(t, err)
	}
	awaitInSync(t, c, brokers, names...)
}

// awaitInSync waits until that many brokers are live, and each says that all of them are in sync.
func awaitInSync(t *testing.T, c *kgo.Client, brokers int, topics ...string) {
	t.Helper()
	probe.Eventually(t, "the replicas are in sync", func() bool {
		cluster, err := probe.MetadataRequest(topics...).RequestWith(t.Context(), c)
		if err != nil || len(cluster.Brokers) != brokers {
			return false
		}
		for _, broker := range cluster.Brokers {
			view, err := probe.MetadataRequest(topics...).RequestWith(t.Context(), c.Broker(int(broker.NodeID)))
			if err != nil {
				return false
			}
			for _, topic := range view.Topics {
				for _, p := range topic.Partitions {
					if len(p.ISR) != brokers || p.Leader < 0 {
						return false
					}
				}
				if topic.ErrorCode != 0 {
					return false
				}
			}
		}
		return true
	})
}

// logged returns the lines that hold all of the words.
func logged(log *test.Hook, words ...string) (lines []string) {
	for _, entry := range log.AllEntries() {
		line := fmt.Sprint(entry.Message, " ", entry.Data)
		if !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(line, word) }) {
			lines = append(lines, line)
		}
	}
	return lines
}

func awaitLogged(t *testing.T, log *test.Hook, words ...string) {
	t.Helper()
	probe.Eventually(t, fmt.Sprintf("a broker logs %q", words), func() bool { return len(logged(log, words...)) > 0 })
}
