package security

import (
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/brokertest"
	"gregor/broker/security/scram"
	"gregor/conf"
	"gregor/tests/internal/probe"
	"gregor/zkclient"
)

func TestSCRAMCredentialsThatKafkaStored(t *testing.T) {
	t.Parallel()
	c := startSASL(t, brokertest.Options{})
	// Kafka 0.11.0.2's kafka-configs.sh made these of the password below.
	c.store("alice", map[string]string{
		conf.ScramSHA256: "salt=MTAyMTZwYzExYzMzZjQ2NjlvM3psZnJ6Yjg=,stored_key=VKUsj4Xn3cTxSN+kaJhMEshW87KAg87PkNhVuumoXNA=," +
			"server_key=EWL3vDeqmdwjQ42oNPFOPU4y+7OfFRaMNf5LU3aMFM0=,iterations=4096",
		conf.ScramSHA512: "salt=MWVhejI1OXNncWM3NGI4M2NxdHMybnZvbnc=," +
			"stored_key=fzKibFLfm6yOj3wdyFnD+W/DAYt/IBg7nDFkDvBq8j8xqBCi38zQgJKZpHFH7dxus9E+7AA7Lc6NZgXkYqFe/g==," +
			"server_key=ypYvcjUUXef7QA/oAFxWJQPvS1m6DcP2Wz1NZK8ktQ7Ve8m6UfE1u9J2g75h5WzfXG3D44klTQSTL0O2Xfm5qg==,iterations=8192",
	})
	c.Restart()
	for _, m := range scram.Mechanisms {
		probe.Equal(t, m.Name, c.admits(m.Name, "alice", "open-sesame-11"), true)
	}
	probe.Equal(t, "credentials", c.describe(), []string{"alice: 1/4096 2/8192"})
}

// describe returns a line for each result: the mechanisms and their iterations, or the error.
func (c saslCluster) describe(users ...string) (lines []string) {
	c.t.Helper()
	request := new(kmsg.DescribeUserSCRAMCredentialsRequest)
	for _, user := range users {
		request.Users = append(request.Users, kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: user})
	}
	response := probe.Ask[*kmsg.DescribeUserSCRAMCredentialsResponse](c.admin(), 0, request)
	probe.Code(c.t, "DescribeUserScramCredentials", response.ErrorCode, nil)
	for _, result := range response.Results {
		line := result.User + ":"
		for _, info := range result.CredentialInfos {
			line += fmt.Sprintf(" %d/%d", info.Mechanism, info.Iterations)
		}
		if err := kerr.TypedErrorForCode(result.ErrorCode); err != nil {
			line += " " + err.Message
		}
		lines = append(lines, line)
	}
	return lines
}

type laggingConn struct {
	net.Conn
	slow *atomic.Bool
}

func (c laggingConn) Write(data []byte) (int, error) {
	if c.slow.Load() {
		time.Sleep(20 * time.Millisecond)
	}
	return c.Conn.Write(data)
}

func TestAChangedCredentialAppliesAtOnce(t *testing.T) {
	t.Parallel()
	var slow atomic.Bool
	c := startSASL(t, brokertest.Options{Brokers: 2, Wrap: func(_, _ int32, conn net.Conn) net.Conn { return laggingConn{conn, &slow} }})
	other := saslCluster{probe.Broker{Cluster: c.Cluster, ID: 1}, t}
	client, ctx := c.franz(saslLogin(conf.Plain, "admin", "admin-secret"))
	const user = "CN=bob, O=a/b *%"
	altered, err := kadm.NewClient(client).AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{{User: user, Mechanism: kadm.ScramSha256, Iterations: 4096, Password: "0"}})
	probe.Must(t, err)
	probe.Must(t, altered.Error())
	probe.Eventually(t, "the user is known", func() bool { return c.admits(conf.ScramSHA256, user, "0") })
	probe.Equal(t, "another mechanism", c.admits(conf.ScramSHA512, user, "0") || c.admits(conf.Plain, user, "0"), false)

	// A slow line to ZooKeeper would show an answer that comes before the change.
	slow.Store(true)
	defer slow.Store(false)
	c.mustAlter(nil, scramUpsertion(t, user, scram.SHA256, "1"))
	probe.Equal(t, "old password", c.admits(conf.ScramSHA256, user, "0"), false)
	probe.Equal(t, "new password", c.admits(conf.ScramSHA256, user, "1"), true)
	probe.Eventually(t, "the other broker has the change", func() bool { return other.admits(conf.ScramSHA256, user, "1") })

	c.mustAlter([]scramDelete{{Name: user, Mechanism: scram.SHA256.Code}})
	probe.Equal(t, "deleted password", c.admits(conf.ScramSHA256, user, "1"), false)
	probe.Eventually(t, "the other broker has the deletion", func() bool { return !other.admits(conf.ScramSHA256, user, "1") })
}

func TestAUserDeletedWhileTheBrokerWasCutOffCannotLogIn(t *testing.T) {
	t.Parallel()
	c := startSASL(t, brokertest.Options{Settings: probe.Settings{"zookeeper.session.timeout.ms": "1000"}})
	session := c.Cluster.Session()
	c.Cluster.Isolate(0)
	probe.Eventually(t, "the broker's session has expired", func() bool {
		ids, err := session.Brokers(t.Context())
		return err == nil && len(ids) == 0
	})
	c.store("alice", nil)
	c.Cluster.Heal()
	probe.Eventually(t, "alice is refused", func() bool { return !c.admits(conf.ScramSHA256, "alice", saslPassword) })
}

func TestAlteringAndDescribingCredentials(t *testing.T) {
	t.Parallel()
	c := startSASL(t, brokertest.Options{})
	quota := map[string]string{"producer_byte_rate": "1000000"}
	c.store("limited", quota)
	good := scramUpsertion(t, "", scram.SHA256, "x")
	upsert := func(user string, edit func(*scramUpsert)) scramUpsert {
		u := good
		if u.Name = user; edit != nil {
			edit(&u)
		}
		return u
	}
	long := strings.Repeat("/", 1<<20)
	outcomes := c.alter(
		[]scramDelete{{Name: "alice", Mechanism: 2}, {Name: "absent", Mechanism: 1}, {Name: "partly", Mechanism: 2}, {Name: "both", Mechanism: 1}, {Name: "zero"}},
		upsert("alice", func(u *scramUpsert) { u.Iterations = 16384 }), upsert("<default>", nil), upsert("limited", nil),
		upsert("partly", nil), upsert("both", nil), upsert("twice", nil), upsert("twice", nil), upsert("", nil), upsert(long, nil),
		upsert("few", nil), upsert("few", nil), upsert("few", func(u *scramUpsert) { u.Iterations = 4095 }),
		upsert("many", func(u *scramUpsert) { u.Iterations = 16385 }),
		upsert("three", func(u *scramUpsert) { u.Mechanism = 3 }),
		upsert("short", func(u *scramUpsert) { u.Mechanism = 2 }),
		upsert("unsalted", func(u *scramUpsert) { u.Salt = nil }),
	)
	probe.Equal(t, "a long name", outcomes[long], kerr.UnacceptableCredential)
	delete(outcomes, long)
	probe.Equal(t, "outcomes", outcomes, map[string]*kerr.Error{
		"alice": nil, "<default>": nil, "limited": nil,
		"absent": kerr.ResourceNotFound, "partly": kerr.ResourceNotFound, "both": kerr.DuplicateResource, "twice": kerr.DuplicateResource,
		"zero": kerr.UnsupportedSaslMechanism, "three": kerr.UnsupportedSaslMechanism,
		"": kerr.UnacceptableCredential, "few": kerr.UnacceptableCredential, "many": kerr.UnacceptableCredential,
		"short": kerr.UnacceptableCredential, "unsalted": kerr.UnacceptableCredential,
	})
	probe.Equal(t, "the user named <default> is no default", c.admits(conf.ScramSHA256, "anyone", "x"), false)

	c.mustAlter([]scramDelete{{Name: "limited", Mechanism: 1}})
	kept, err := c.Cluster.Session().ClientConfig(t.Context(), zkclient.UserEntity("limited"))
	probe.Must(t, err)
	probe.Equal(t, "the quota", kept, quota)

	probe.Equal(t, "all users", c.describe(), []string{"<default>: 1/4096", "alice: 1/16384"})
	probe.Equal(t, "named users", c.describe("alice", "limited", "", "<default>", "<default>"),
		[]string{": RESOURCE_NOT_FOUND", "<default>: DUPLICATE_RESOURCE", "alice: 1/16384", "limited: RESOURCE_NOT_FOUND"})
}
