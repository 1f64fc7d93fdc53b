package security

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-zookeeper/zk"
	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"gregor/broker"
	"gregor/broker/brokertest"
	"gregor/broker/security/securitytest"
	"gregor/conf"
	"gregor/tests/internal/probe"
	"gregor/tools/acls"
	"gregor/tools/cli/clitest"
	"gregor/tools/client"
	"gregor/tools/configs"
	"gregor/tools/consumer"
	"gregor/tools/topics"
	"gregor/tools/zkmove"
	"gregor/tools/zksecurity"
	"gregor/tools/zkshell"
	"gregor/zkclient/embedded"
	"gregor/zkclient/zktest"
)

// Tools take their credentials from the environment, so the tests that give them some run one at a time.

const (
	zooKeeperLogin   = "kafka:zk-password"
	adminLoginModule = `org.apache.kafka.common.security.scram.ScramLoginModule required username="admin" password="admin-password";`
)

var (
	settingACLs = map[string]string{"zookeeper.set.acl": "true", "zookeeper.digest.credentials": zooKeeperLogin}

	// scramToItself is a broker that cannot even reach itself before its first user exists.
	scramToItself = map[string]string{
		"listeners": "SASL_PLAINTEXT://127.0.0.1:0", "security.inter.broker.protocol": "SASL_PLAINTEXT",
		"sasl.enabled.mechanisms": "SCRAM-SHA-256", "sasl.mechanism.inter.broker.protocol": "SCRAM-SHA-256",
		"listener.name.sasl_plaintext.scram-sha-256.sasl.jaas.config": adminLoginModule,
		"authorizer.class.name": "kafka.security.authorizer.AclAuthorizer", "super.users": "User:admin",
	}
)

// startAlone starts one broker, by default with PLAINTEXT and the embedded ZooKeeper.
func startAlone(t *testing.T, dir string, layers ...map[string]string) (*broker.Broker, error) {
	t.Helper()
	given := map[string]string{"log.dirs": dir, "listeners": "PLAINTEXT://127.0.0.1:0", "zookeeper.connect": "embedded", "zookeeper.embedded.listen": "127.0.0.1:0"}
	for _, layer := range layers {
		maps.Copy(given, layer)
	}
	settings, err := conf.New(given)
	probe.Must(t, err)
	logger := logrus.New()
	logger.SetOutput(t.Output())
	b, err := broker.Start(t.Context(), settings, broker.Options{Logger: logger})
	if err == nil {
		t.Cleanup(func() { _ = b.Close() })
	}
	return b, err
}

func mustStartAlone(t *testing.T, dir string, layers ...map[string]string) *broker.Broker {
	t.Helper()
	b, err := startAlone(t, dir, layers...)
	probe.Must(t, err)
	return b
}

func onZooKeeper(connect string) map[string]string {
	return map[string]string{"zookeeper.connect": connect}
}

func addUserByZooKeeper(t *testing.T, connect, name string) clitest.Result {
	return clitest.Run(t, configs.Command(), "", "--zookeeper", connect, "--alter", "--entity-type", "users", "--entity-name", name,
		"--add-config", "SCRAM-SHA-256=[password="+name+"-password]")
}

func inZooKeeperShell(t *testing.T, connect, command string) clitest.Result {
	return clitest.Run(t, zkshell.Command(), command, connect)
}

func migrateZooKeeper(t *testing.T, connect, acl string) clitest.Result {
	return clitest.Run(t, zksecurity.Command(), "", "--zookeeper.acl", acl, "--zookeeper.connect", connect)
}

// createsTopic waits until a client can create a topic, and write to it.
func createsTopic(t *testing.T, addr, topic string, options ...kgo.Opt) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), probe.Patience)
	defer cancel()
	c, err := kgo.NewClient(append(options, kgo.SeedBrokers(addr), kgo.DisableIdempotentWrite())...)
	probe.Must(t, err)
	defer c.Close()
	clitest.Eventually(t, "the creation of "+topic, func() bool {
		_, err := kadm.NewClient(c).CreateTopic(ctx, 1, 1, nil, topic)
		return err == nil
	})
	probe.Must(t, c.ProduceSync(ctx, &kgo.Record{Topic: topic}).FirstErr())
}

func asSCRAMUser(name string) kgo.Opt {
	return kgo.SASL(scram.Auth{User: name, Pass: name + "-password"}.AsSha256Mechanism())
}

func wantTreeClosed(t *testing.T, connect string) {
	t.Helper()
	for _, command := range []string{"get /config/users/admin", "ls /config/users", "create /config/users/x", "set /config/topics x", "create /x", "delete /controller_epoch"} {
		inZooKeeperShell(t, connect, command).Fails(t, "forbids")
	}
	clitest.Run(t, configs.Command(), "", "--zookeeper", connect, "--describe", "--entity-type", "users").Fails(t, "NoAuth", conf.ZooKeeperCredentialsFileVariable)
	addUserByZooKeeper(t, connect, "mallory").Fails(t, "NoAuth", conf.ZooKeeperCredentialsFileVariable)
}

func wantOneLine(t *testing.T, err error, words ...string) {
	t.Helper()
	if err == nil || strings.Contains(err.Error(), "\n") || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(err.Error(), word) }) {
		t.Fatalf("got %v, want one line with %q", err, words)
	}
}

func TestSetACLClosesATreeThatWasOpen(t *testing.T) {
	zktest.Each(t, func(t *testing.T, addr string) {
		connect := addr + "/kafka"
		cluster := brokertest.Start(t, brokertest.Options{Brokers: 2, ZooKeeper: connect, Settings: map[string]string{"zookeeper.digest.credentials": zooKeeperLogin}})
		addUserByZooKeeper(t, connect, "admin").OK(t)
		for _, id := range cluster.IDs() {
			cluster.Configure(id, settingACLs)
			cluster.Restart(id)
			wantTreeClosed(t, connect)
		}
		createsTopic(t, cluster.Addrs()[0], "after")
		clitest.Run(t, topics.Command(), "", "--zookeeper", connect, "--describe", "--topic", "after").OK(t)
		clitest.Run(t, topics.Command(), "", "--zookeeper", connect, "--delete", "--topic", "after").Fails(t, "NoAuth", conf.ZooKeeperCredentialsFileVariable)
		inZooKeeperShell(t, connect, "create /consumers/old").OK(t)
		inZooKeeperShell(t, connect, "addauth digest "+zooKeeperLogin+"\nget /config/users/admin\ncreate /config/users/carol").OK(t)
		migrateZooKeeper(t, connect, "unsecure").Fails(t, `"digest:kafka"`)
		_, err := startAlone(t, t.TempDir(), onZooKeeper(connect), map[string]string{"zookeeper.digest.credentials": "kafka:wrong"})
		wantOneLine(t, err, "NoAuth", `"digest:kafka"`, "zookeeper.digest.credentials")

		t.Setenv(conf.ZooKeeperCredentialsFileVariable, securitytest.File(t, []byte(zooKeeperLogin+"\n")))
		addUserByZooKeeper(t, connect, "alice").OK(t)
		inZooKeeperShell(t, connect, "create /config/users/bob").OK(t)
		migrateZooKeeper(t, addr, "secure").Fails(t, "no cluster", "chroot")
		probe.Equal(t, "the tools left nothing to secure", migrateZooKeeper(t, connect, "secure").OK(t), "Secured 0 znodes.\n")
		cluster.Stop(cluster.IDs()...)
		migrateZooKeeper(t, connect, "unsecure").OK(t)

		t.Setenv(conf.ZooKeeperCredentialsFileVariable, "")
		inZooKeeperShell(t, connect, "get /config/users/alice").OK(t)
		migrateZooKeeper(t, connect, "secure").Fails(t, "without credentials", conf.ZooKeeperCredentialsFileVariable)
		mustStartAlone(t, t.TempDir(), onZooKeeper(connect))
	})
}

func TestBrokerThatIsLockedOutStopsRatherThanRejoinForEver(t *testing.T) {
	addr := zktest.Embedded(t)
	b := mustStartAlone(t, t.TempDir(), onZooKeeper(addr))
	t.Setenv(conf.ZooKeeperCredentialsVariable, zooKeeperLogin)
	migrateZooKeeper(t, addr, "secure").OK(t)
	inZooKeeperShell(t, addr, fmt.Sprint("delete /brokers/ids/", b.Settings().ID)).OK(t)
	clitest.Eventually(t, "the broker's stop", func() bool { return b.Err() != nil })
	wantOneLine(t, b.Err(), "NoAuth", "zookeeper.digest.credentials")
}

func TestTreeThatKafkaLockedWithSASLIsNamed(t *testing.T) {
	t.Parallel()
	addr := zktest.Apache(t)
	session, err := client.ConnectZooKeeper(t.Context(), addr)
	probe.Must(t, err)
	defer session.Close()
	_, err = session.Raw().Create(t.Context(), "/brokers", nil, 0, append(zk.WorldACL(zk.PermRead), zk.ACL{Perms: zk.PermAll, Scheme: "sasl", ID: "kafka"}))
	probe.Must(t, err)
	for _, settings := range []map[string]string{nil, settingACLs} {
		_, err = startAlone(t, t.TempDir(), onZooKeeper(addr), settings)
		wantOneLine(t, err, `"sasl:kafka"`, "--zookeeper.acl unsecure")
	}
}

func TestEveryKindOfSecurityMakesTheEmbeddedTreePrivate(t *testing.T) {
	t.Parallel()
	mutualTLS := securitytest.NewAuthority(t, "ca").Settings("broker")
	maps.Copy(mutualTLS, map[string]string{"listeners": "PLAINTEXT://127.0.0.1:0,SSL://127.0.0.1:0", "listener.name.ssl.ssl.client.auth": "required"})
	for name, settings := range map[string]map[string]string{
		"authorizer": {"authorizer.class.name": "kafka.security.authorizer.AclAuthorizer", "super.users": "User:ANONYMOUS"},
		"SASL":       {"listeners": "PLAINTEXT://127.0.0.1:0,SASL_PLAINTEXT://127.0.0.1:0", "sasl.enabled.mechanisms": "SCRAM-SHA-256"},
		"mutual TLS": mutualTLS,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			b := mustStartAlone(t, dir)
			addUserByZooKeeper(t, b.Settings().ZooKeeper.Connect, "admin").OK(t)
			probe.Must(t, b.Close())

			b = mustStartAlone(t, dir, settings)
			wantTreeClosed(t, b.Settings().ZooKeeper.Connect)
			inZooKeeperShell(t, b.Settings().ZooKeeper.Connect, "create /consumers/g").Fails(t, "forbids")
			probe.Must(t, b.Close())

			b = mustStartAlone(t, dir)
			addUserByZooKeeper(t, b.Settings().ZooKeeper.Connect, "admin").OK(t)
		})
	}
}

func TestFirstUserOfAnEmbeddedBroker(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	addUserByZooKeeper(t, "embedded:"+dir+"/mistyped", "admin").Fails(t, "no directory")
	addUserByZooKeeper(t, "embedded:"+filepath.Dir(dir), "admin").Fails(t, "is not empty")
	addUserByZooKeeper(t, "embedded:"+dir, "admin").OK(t)
	b := mustStartAlone(t, dir, scramToItself)
	createsTopic(t, b.Addr(), "first", asSCRAMUser("admin"))

	addUserByZooKeeper(t, "embedded:"+dir, "alice").OK(t)
	clitest.Run(t, acls.Command(), "", "--authorizer-properties", "zookeeper.connect=embedded:"+dir, "--add", "--allow-principal", "User:alice", "--producer", "--topic", "second").OK(t)
	createsTopic(t, b.Addr(), "second", asSCRAMUser("alice"))

	consume := []string{"--zookeeper", "embedded:" + dir, "--topic", "second", "--from-beginning", "--max-messages", "1"}
	clitest.Run(t, consumer.Command(), "", consume...).Fails(t, "security.protocol")
	login := securitytest.File(t, []byte("security.protocol=SASL_PLAINTEXT\nsasl.mechanism=SCRAM-SHA-256\nsasl.jaas.config="+adminLoginModule))
	probe.Equal(t, "consumed", clitest.Run(t, consumer.Command(), "", append(consume, "--consumer.config", login)...).OK(t), "null\n")
}

func TestPrivateStoreStaysClosedWhereverItGoes(t *testing.T) {
	dir := t.TempDir()
	addUserByZooKeeper(t, "embedded:"+dir, "admin").OK(t)
	probe.Must(t, mustStartAlone(t, dir, scramToItself).Close())
	secretFile := filepath.Join(dir, embedded.SecretFile)

	// As zookeeper-server-start.sh runs it.
	server, err := embedded.Start(embedded.Config{Listen: "127.0.0.1:0", Dir: dir})
	probe.Must(t, err)
	defer server.Close()
	wantTreeClosed(t, server.Addr())
	b := mustStartAlone(t, dir, scramToItself, onZooKeeper(server.Addr()), map[string]string{"zookeeper.digest.credentials.file": secretFile})
	createsTopic(t, b.Addr(), "apart", asSCRAMUser("admin"))
	probe.Must(t, b.Close())
	probe.Must(t, server.Close())

	ensemble := zktest.Apache(t) + "/kafka"
	clitest.Run(t, zkmove.Command(), "", "--dir", dir, "--zookeeper", ensemble).Fails(t, "SCRAM credentials", "--zookeeper.acl unsecure")
	t.Setenv(conf.ZooKeeperCredentialsVariable, zooKeeperLogin)
	clitest.Run(t, zkmove.Command(), "", "--dir", dir, "--zookeeper", ensemble).OK(t)
	t.Setenv(conf.ZooKeeperCredentialsVariable, "")
	wantTreeClosed(t, ensemble)
	b = mustStartAlone(t, dir, scramToItself, onZooKeeper(ensemble), settingACLs)
	createsTopic(t, b.Addr(), "moved", asSCRAMUser("admin"))
}

func TestMoveCarriesACLsOver(t *testing.T) {
	dir, ensemble := t.TempDir(), zktest.Embedded(t)+"/kafka"
	b := mustStartAlone(t, dir, settingACLs)
	addUserByZooKeeper(t, "embedded:"+dir, "admin").Fails(t, "NoAuth")
	probe.Must(t, b.Close())
	addUserByZooKeeper(t, "embedded:"+dir, "admin").OK(t)

	clitest.Run(t, zkmove.Command(), "", "--dir", dir, "--zookeeper", ensemble).Fails(t, `"digest:kafka"`, conf.ZooKeeperCredentialsFileVariable)
	t.Setenv(conf.ZooKeeperCredentialsVariable, zooKeeperLogin)
	clitest.Run(t, zkmove.Command(), "", "--dir", dir, "--zookeeper", ensemble).OK(t)
	probe.Equal(t, "nothing is left to secure", migrateZooKeeper(t, ensemble, "secure").OK(t), "Secured 0 znodes.\n")
	if _, err := os.Stat(filepath.Join(dir, embedded.StoreFile)); err == nil {
		t.Error("the store was not retired")
	}
}
