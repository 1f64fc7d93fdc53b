package security

import (
	"context"
	"maps"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	kgosasl "github.com/twmb/franz-go/pkg/sasl"

	"gregor/broker/brokertest"
	"gregor/broker/security/sasl"
	"gregor/broker/security/scram"
	"gregor/conf"
	"gregor/tests/internal/probe"
	"gregor/zkclient"
)

const (
	// saslPassword is alice's, for every mechanism.
	saslPassword = "open sesame,=ü"
	saslJAASKey  = "listener.name.sasl_plaintext.plain.sasl.jaas.config"
)

var saslMechanisms = []string{conf.Plain, conf.ScramSHA256, conf.ScramSHA512}

// saslCluster has only a SASL_PLAINTEXT listener. Its methods speak to the first broker.
type saslCluster struct {
	probe.Broker
	t *testing.T
}

func startSASL(t *testing.T, options brokertest.Options) saslCluster {
	t.Helper()
	settings := probe.Settings{
		"sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512", "sasl.mechanism.inter.broker.protocol": "PLAIN",
		"connection.failed.authentication.delay.ms": "0",
		saslJAASKey: `org.apache.kafka.common.security.plain.PlainLoginModule required username="admin" password="admin-secret"
			user_admin="admin-secret" user_alice="` + saslPassword + `" user_nopassword="";`,
	}
	maps.Copy(settings, options.Settings)
	options.Settings, options.Listeners = settings, []string{"SASL_PLAINTEXT"}
	c := saslCluster{probe.Broker{Cluster: brokertest.Start(t, options)}, t}
	c.mustAlter(nil, scramUpsertion(t, "alice", scram.SHA256, saslPassword), scramUpsertion(t, "alice", scram.SHA512, saslPassword))
	return c
}

func saslLogin(mechanism, user, password string) kgosasl.Mechanism {
	return sasl.Mechanism(conf.Login{Mechanism: mechanism, Username: user, Password: password})
}

func (c saslCluster) admin() *probe.Conn {
	c.t.Helper()
	conn := c.Dial(c.t)
	probe.Code(c.t, "login", conn.TryLogIn(1, saslLogin(conf.Plain, "admin", "admin-secret")).ErrorCode, nil)
	return conn
}

func (c saslCluster) admits(mechanism, user, password string) bool {
	c.t.Helper()
	code := c.Dial(c.t).TryLogIn(1, saslLogin(mechanism, user, password)).ErrorCode
	if code != 0 {
		probe.Code(c.t, "refusal", code, kerr.SaslAuthenticationFailed)
	}
	return code == 0
}

func (c saslCluster) franz(login kgosasl.Mechanism, options ...kgo.Opt) (*kgo.Client, context.Context) {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(c.Addr()), kgo.SASL(login))...)
	probe.Must(c.t, err)
	c.t.Cleanup(client.Close)
	ctx, cancel := context.WithTimeout(c.t.Context(), probe.Patience)
	c.t.Cleanup(cancel)
	return client, ctx
}

type (
	scramUpsert = kmsg.AlterUserSCRAMCredentialsRequestUpsertion
	scramDelete = kmsg.AlterUserSCRAMCredentialsRequestDeletion
)

func scramUpsertion(t *testing.T, user string, m *scram.Mechanism, password string) scramUpsert {
	salt, salted, err := m.SaltPassword(password, scram.DefaultIterations)
	probe.Must(t, err)
	return scramUpsert{Name: user, Mechanism: m.Code, Iterations: scram.DefaultIterations, Salt: salt, SaltedPassword: salted}
}

// alter returns each user's error.
func (c saslCluster) alter(deletions []scramDelete, upsertions ...scramUpsert) map[string]*kerr.Error {
	c.t.Helper()
	request := &kmsg.AlterUserSCRAMCredentialsRequest{Deletions: deletions, Upsertions: upsertions}
	results := probe.Ask[*kmsg.AlterUserSCRAMCredentialsResponse](c.admin(), 0, request).Results
	outcomes := map[string]*kerr.Error{}
	for _, result := range results {
		outcomes[result.User] = kerr.TypedErrorForCode(result.ErrorCode)
	}
	probe.Equal(c.t, "number of results", len(results), len(outcomes))
	return outcomes
}

func (c saslCluster) mustAlter(deletions []scramDelete, upsertions ...scramUpsert) {
	c.t.Helper()
	for user, err := range c.alter(deletions, upsertions...) {
		if err != nil {
			c.t.Fatalf("%s: %v", user, err)
		}
	}
}

// store replaces a user's config in ZooKeeper, as kafka-configs.sh --zookeeper would.
func (c saslCluster) store(user string, config map[string]string) {
	c.t.Helper()
	probe.Must(c.t, c.Cluster.Session().UpdateClientConfig(c.t.Context(), zkclient.UserEntity(user), func(stored map[string]string) error {
		clear(stored)
		maps.Copy(stored, config)
		return nil
	}))
}
