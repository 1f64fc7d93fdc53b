package tls_test

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/broker/brokertest"
	"gregor/broker/security/securitytest"
	"gregor/tests/internal/probe"
	"gregor/tools/acls"
	"gregor/tools/brokers"
	"gregor/tools/cli/clitest"
	"gregor/tools/configs"
	"gregor/tools/consumer"
	"gregor/tools/election"
	"gregor/tools/groups"
	"gregor/tools/health"
	"gregor/tools/mirror"
	"gregor/tools/perf"
	"gregor/tools/producer"
	"gregor/tools/reassign"
	"gregor/tools/records"
	"gregor/tools/topics"
	"gregor/tools/transactions"
	"gregor/tools/verify"
)

// toolRun is a command line that ends in the flag for a file of client properties.
type toolRun struct {
	command    func() *cobra.Command
	args, want string
}

func (r toolRun) with(t *testing.T, properties probe.Settings) clitest.Result {
	t.Helper()
	return clitest.Run(t, r.command(), "hello\n", append(strings.Fields(r.args), propertiesFile(t, properties))...)
}

var (
	listTopics    = toolRun{topics.Command, "--list --command-config", "app"}
	describeTopic = toolRun{topics.Command, "--describe --topic app --command-config", "Leader"}
	produce       = toolRun{producer.Command, "--topic app --producer.config", ""}
	consume       = toolRun{consumer.Command, "--topic app --group app --from-beginning --max-messages 1 --consumer.config", "hello"}
)

func everyTool(t *testing.T, s secured) []toolRun {
	deletion := securitytest.File(t, []byte(`{"version":1,"partitions":[{"topic":"app","partition":0,"offset":0}]}`))
	plan := securitytest.File(t, []byte(`{"version":1,"partitions":[{"topic":"app","partition":0,"replicas":[1,0]}]}`))
	return []toolRun{
		{topics.Command, "--create --topic another --command-config", "Created"},
		describeTopic,
		produce,
		consume,
		{perf.ProducerCommand, "--topic app --num-records 10 --record-size 10 --throughput -1 --transactional-id perf --producer.config", "10 records sent"},
		{perf.ConsumerCommand, "--topic app --messages 10 --consumer.config", "data.consumed"},
		{groups.Command, "--describe --group app --command-config", "LAG"},
		{groups.CheckerCommand, "--bootstrap-server " + s.Addrs()[0] + " --group app --command-config", "Lag"},
		{configs.Command, "--alter --topic app --add-config retention.ms=100000 --command-config", "app"},
		{acls.Command, "--list --command-config", "User:alice"},
		{records.OffsetsCommand, "--topic app --command-config", "app:0:"},
		{records.DeleteCommand, "--offset-json-file " + deletion + " --command-config", "low_watermark"},
		{brokers.LogDirsCommand, "--describe --command-config", "app-0"},
		{brokers.VersionsCommand, "--command-config", "SaslHandshake"},
		{transactions.Command, "list --command-config", "perf"},
		{verify.Command, "--once --topics-include app --command-config", "the replicas agree"},
		{health.Command, "--command-config", ""},
		{reassign.Command, "--execute --reassignment-json-file " + plan + " --command-config", "app-0"},
		{election.Command, "--election-type preferred --all-topic-partitions --admin.config", ""},
		{election.PreferredCommand, "--admin.config", ""},
		{reassign.RebalanceCommand, "--execute --command-config", ""},
		{reassign.DrainCommand, "1 --reduce-replication-factor --execute --command-config", "1"},
	}
}

func TestEveryToolTakesTheSecurityProperties(t *testing.T) {
	t.Parallel()
	s := startSecured(t, 2)
	createTopics(t, s.client(t, "admin"), 2, "app")
	for _, tool := range everyTool(t, s) {
		t.Run(tool.command().Name(), func(t *testing.T) {
			tool.with(t, merged(s.properties("admin"), probe.Settings{"sasl.jaas.config": jaas("admin", "wrong")})).Fails(t, `refused the login of "admin"`)
			result := tool.with(t, s.properties("admin"))
			if out := result.OK(t); !strings.Contains(out, tool.want) || strings.Contains(result.Err, "no effect") {
				t.Errorf("got %+v, want output with %q", result, tool.want)
			}
		})
	}
}

func TestToolsNameAFailureOfAuthorization(t *testing.T) {
	t.Parallel()
	s := startSecured(t, 2)
	createTopics(t, s.client(t, "admin"), 2, "app")
	// These ask only for what anybody may, or list what the user may see, which for this one is nothing.
	undenied := []string{"broker-api-versions", "get-offsets", "replica-verification", "transactions"}
	for _, tool := range everyTool(t, s) {
		if name := tool.command().Name(); !slices.Contains(undenied, name) && name != "health" && tool.args != describeTopic.args {
			t.Run(name, func(t *testing.T) { tool.with(t, s.properties("nobody")).Fails(t, "not authorized", "ask for an ACL") })
		}
	}
}

// Either would otherwise vouch for a cluster of which it has seen only a part.
func TestDrainAndHealthNoticeTopicsThatAreHiddenFromThem(t *testing.T) {
	t.Parallel()
	s := startSecured(t, 2)
	createTopics(t, s.client(t, "admin"), 2, "app", "payroll")
	admin, alice := s.properties("admin"), s.properties("alice")
	check, drain := toolRun{health.Command, "--command-config", ""}, toolRun{reassign.DrainCommand, "1 --reduce-replication-factor --execute --command-config", ""}
	if result := check.with(t, s.properties("nobody")); !strings.Contains(result.Out, "not authorized") || !strings.Contains(result.Out, "Not healthy") {
		t.Errorf("got %+v, want a problem with authorization", result)
	}

	grant := func(resources string) {
		toolRun{acls.Command, "--add --allow-principal User:alice " + resources + " --command-config", ""}.with(t, admin).OK(t)
	}
	grant("--cluster --topic app")
	probe.Eventually(t, "both brokers have the ACLs", func() bool { return strings.Contains(check.with(t, alice).Out, `"payroll" is hidden`) })
	drain.with(t, alice).Fails(t, `"payroll" is hidden`)

	grant("--topic *")
	probe.Eventually(t, "the cluster is healthy", func() bool { return strings.Contains(check.with(t, alice).Out, "Healthy: 2 live brokers, 2 topics") })
	drain.with(t, alice).OK(t)
}

func TestMirrorHasASecurityForEachSide(t *testing.T) {
	t.Parallel()
	source, ca := startSecured(t, 1), securitytest.NewAuthority(t, "target")
	target := brokertest.Start(t, brokertest.Options{Listeners: []string{"SSL"}, Settings: merged(ca.Settings("broker"), probe.Settings{"ssl.client.auth": "required"})})
	createTopics(t, source.client(t, "admin"), 1, "app")
	produce.with(t, source.properties("alice")).OK(t)

	running := clitest.Start(t, mirror.Command(), nil, "--include", "app",
		"--consumer.config", propertiesFile(t, merged(source.properties("alice"), probe.Settings{"group.id": "app-mirror"})),
		"--producer.config", propertiesFile(t, merged(ca.Settings("mirror"), probe.Settings{"bootstrap.servers": target.Addrs()[0], "security.protocol": "SSL"})))
	copied := newClient(t, target.Addrs(), kgo.DialTLSConfig(ca.Client(ca.Issue("reader"))), kgo.ConsumeTopics("app"))
	probe.Equal(t, "records", poll(t, copied, 1), []string{"hello"})
	running.Interrupt()
	running.Wait(t).OK(t)
}

func TestToolTakesItsLoginFromTheJAASFile(t *testing.T) {
	s := startSecured(t, 1)
	properties := s.properties("admin")
	file := securitytest.File(t, fmt.Appendf(nil, "KafkaClient {\n%s\n};\n", properties["sasl.jaas.config"]))
	delete(properties, "sasl.jaas.config")
	t.Setenv("KAFKA_OPTS", "")
	listTopics.with(t, properties).Fails(t, "sasl.jaas.config", "KAFKA_OPTS")
	t.Setenv("KAFKA_OPTS", "-Djava.security.auth.login.config="+file)
	listTopics.with(t, properties).OK(t)
}

func TestToolsExplainWhyTheyCannotConnect(t *testing.T) {
	t.Parallel()
	ca := securitytest.NewAuthority(t, "ca")
	elsewhere := ca.Sign(&x509.Certificate{Subject: pkix.Name{CommonName: "broker"}, DNSNames: []string{"elsewhere.example"}})
	cluster := brokertest.Start(t, brokertest.Options{
		Listeners: []string{"PLAINTEXT", "SSL", "SASL_SSL", "SASL_PLAINTEXT", "MUTUAL", "MISNAMED"},
		Settings: merged(quick, ca.Settings("broker"), probe.Settings{
			"listener.security.protocol.map":               "PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,MUTUAL:SSL,MISNAMED:SSL",
			"sasl.enabled.mechanisms":                      mechanism,
			"listener.name.mutual.ssl.client.auth":         "required",
			"listener.name.misnamed.ssl.keystore.location": securitytest.File(t, elsewhere.Keystore(securitytest.PEM)),
		}),
	})
	trust := probe.Settings{"ssl.truststore.location": securitytest.File(t, ca.Truststore(securitytest.JKS))}
	login := merged(trust, probe.Settings{"sasl.mechanism": mechanism, "sasl.jaas.config": jaas("alice", "hunter2")})
	stranger := securitytest.NewAuthority(t, "other").Settings("alice")
	for _, c := range []struct {
		listener, protocol string
		properties         probe.Settings
		want               string
	}{
		{"SSL", "PLAINTEXT", nil, "it speaks TLS"},
		{"SASL_SSL", "SASL_PLAINTEXT", login, "it speaks TLS"},
		{"PLAINTEXT", "SSL", trust, "it does not speak TLS"},
		{"SASL_PLAINTEXT", "SASL_SSL", login, "it does not speak TLS"},
		{"SASL_PLAINTEXT", "PLAINTEXT", nil, "set security.protocol to SASL_PLAINTEXT"},
		{"SASL_SSL", "SSL", trust, `sasl.mechanism to one of ["SCRAM-SHA-512"]`},
		{"SSL", "SASL_SSL", login, "takes no SASL login"},
		{"SASL_SSL", "SASL_SSL", login, "correct the user name and password"},
		{"SASL_SSL", "SASL_SSL", merged(login, probe.Settings{"sasl.mechanism": "SCRAM-SHA-256"}), "does not offer SCRAM-SHA-256"},
		{"SSL", "SSL", nil, "set ssl.truststore.location"},
		{"SSL", "SSL", stranger, "does not trust"},
		{"MISNAMED", "SSL", trust, `is for ["elsewhere.example"] and not for "127.0.0.1"`},
		{"MUTUAL", "SSL", trust, "asks for a client certificate"},
		{"MUTUAL", "SSL", merged(stranger, trust), `does not accept the certificate "CN=alice"`},
		{"SSL", "SSL", merged(trust, probe.Settings{"ssl.truststore.password": "hunter2"}), "does not open with ssl.truststore.password"},
		{"SSL", "SSL", probe.Settings{"ssl.truststore.loction": "file"}, "did you mean ssl.truststore.location"},
	} {
		t.Run(c.protocol+" on "+c.listener, func(t *testing.T) {
			t.Parallel()
			// A tool that went on trying would outlast the test's patience.
			result := listTopics.with(t, merged(c.properties, probe.Settings{
				"bootstrap.servers": cluster.AddrsOf(c.listener)[0], "security.protocol": c.protocol,
				"default.api.timeout.ms": "600000", "socket.connection.setup.timeout.ms": "600000",
			}))
			if result.Fails(t, c.want); strings.Contains(result.Err, "hunter2") {
				t.Errorf("a password was printed: %q", result.Err)
			}
		})
	}
}

func TestToolsExplainOneBrokerWithAWrongCertificate(t *testing.T) {
	t.Parallel()
	ca := securitytest.NewAuthority(t, "ca")
	cluster := brokertest.Start(t, brokertest.Options{
		Brokers: 2, Listeners: []string{"PLAINTEXT", "SSL"}, Settings: merged(quick, ca.Settings("broker")),
		BrokerSettings: map[int32]probe.Settings{1: securitytest.NewAuthority(t, "other").Settings("broker")},
	})
	run(t, topics.Command(), "--bootstrap-server "+cluster.Addrs()[0]+" --create --topic app --replica-assignment 1").OK(t)
	properties := merged(ca.Settings("alice"), probe.Settings{"bootstrap.servers": cluster.AddrsOf("SSL")[0], "security.protocol": "SSL"})
	for _, tool := range []toolRun{
		produce, consume, {records.OffsetsCommand, "--topic app --command-config", ""}, {brokers.VersionsCommand, "--command-config", ""},
		{perf.ProducerCommand, "--topic app --num-records 10 --record-size 10 --throughput -1 --producer.config", ""},
	} {
		t.Run(tool.command().Name(), func(t *testing.T) {
			t.Parallel()
			tool.with(t, merged(properties, probe.Settings{"default.api.timeout.ms": "600000"})).Fails(t, `issued by "CN=other"`)
		})
	}
}
