package tls_test

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/sirupsen/logrus"
	"github.com/sirupsen/logrus/hooks/test"

	"gregor/broker"
	"gregor/broker/brokertest"
	"gregor/broker/security/securitytest"
	"gregor/conf"
	"gregor/tests/internal/probe"
	"gregor/tools/acls"
	"gregor/zkclient"
	"gregor/zkclient/zktest"
)

// launch starts a broker without waiting, as one that is refused does not hear from a controller. The channel gets Start's error.
func launch(t *testing.T, settings probe.Settings) (*test.Hook, <-chan error) {
	t.Helper()
	checked, err := conf.New(merged(probe.Settings{"broker.id": "1", "log.dirs": t.TempDir()}, settings))
	probe.Must(t, err)
	logger := logrus.New()
	logger.SetOutput(t.Output())
	log, started, stopped := test.NewLocal(logger), make(chan error, 1), make(chan struct{})
	go func() {
		defer close(stopped)
		b, err := broker.Start(t.Context(), checked, broker.Options{Logger: logger})
		if started <- err; err == nil {
			<-t.Context().Done()
			b.Abort()
			<-b.Done()
		}
	}()
	t.Cleanup(func() { <-stopped })
	return log, started
}

func TestRefusedBrokerIsExplainedOnceAndNotTakenForDead(t *testing.T) {
	t.Parallel()
	ca, other := securitytest.NewAuthority(t, "ca"), securitytest.NewAuthority(t, "other")
	plainUsers := func(password string) probe.Settings {
		return probe.Settings{
			"listener.security.protocol.map": "IN:SASL_SSL", "sasl.enabled.mechanisms": "PLAIN", "sasl.mechanism.inter.broker.protocol": "PLAIN",
			"listener.name.in.plain.sasl.jaas.config": fmt.Sprintf(
				`org.apache.kafka.common.security.plain.PlainLoginModule required username=broker password=%q user_broker=%[1]q;`, password),
		}
	}
	elsewhere := ca.Sign(&x509.Certificate{Subject: pkix.Name{CommonName: "broker"}, DNSNames: []string{"elsewhere.example"}})
	for name, c := range map[string]struct {
		controller, newcomer probe.Settings
		want                 []string
	}{
		"its authority": {nil, other.Settings("broker"), []string{`issued by "CN=other"`, "ssl.truststore.location"}},
		"its host name": {nil, probe.Settings{"ssl.keystore.location": securitytest.File(t, elsewhere.Keystore(securitytest.PEM))}, []string{"elsewhere.example", "subjectAltName"}},
		"our certificate": {
			probe.Settings{"ssl.truststore.location": securitytest.File(t, ca.Truststore(securitytest.PEM, other))},
			merged(other.Settings("broker"), probe.Settings{"ssl.client.auth": "required"}), []string{"does not accept the certificate", "truststore"},
		},
		"our password":  {plainUsers("one-secret"), plainUsers("two-secret"), []string{`"broker" with PLAIN`, "JAAS"}},
		"our principal": {mutualWithACLs, merged(mutualWithACLs, probe.Settings{"super.users": "User:another"}), []string{"User:broker", "super.users"}},
		"its protocol":  {nil, probe.Settings{"listener.security.protocol.map": "IN:PLAINTEXT"}, []string{"listener.security.protocol.map"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			shared, log := merged(ca.Settings("broker"), probe.Settings{"listener.security.protocol.map": "IN:SSL", "inter.broker.listener.name": "IN"}), new(test.Hook)
			cluster := brokertest.Start(t, brokertest.Options{Listeners: []string{"IN"}, Settings: merged(shared, c.controller), LogHook: log})
			addr := zktest.FreeAddr(t)
			launch(t, merged(shared, c.newcomer, probe.Settings{"listeners": "IN://" + addr, "zookeeper.connect": cluster.ZooKeeper()}))

			awaitLogged(t, log, "not taking the controller's requests") // which comes after many attempts
			line := probe.Only(t, logged(log, "Cannot work with the broker at "+addr))
			for _, word := range c.want {
				if !strings.Contains(line, word) {
					t.Errorf("%q lacks %q", line, word)
				}
			}
			probe.Equal(t, "evictions", logged(log, "Evicted"), nil)
			probe.Equal(t, "passwords in the log", logged(log, "-secret"), nil)
		})
	}
}

func TestWatcherThatIsCutOffForItsSilenceEvictsOnlyTheDead(t *testing.T) {
	t.Parallel()
	var dials atomic.Int32
	log := new(test.Hook)
	cluster := brokertest.Start(t, brokertest.Options{
		Brokers: 2, Listeners: []string{"SSL"}, LogHook: log,
		Settings: merged(quick, securitytest.NewAuthority(t, "ca").Settings("broker"), probe.Settings{"connections.max.authentication.ms": "1000"}),
		Wrap: func(_, _ int32, conn net.Conn) net.Conn {
			dials.Add(1)
			return conn
		},
	})
	settled := dials.Load()
	probe.Eventually(t, "both watchers have been cut off and have dialled again", func() bool { return dials.Load() >= settled+4 })
	probe.Equal(t, "evictions", logged(log, "Evicted"), nil)
	cluster.Crash(1)
	awaitLogged(t, log, "Evicted broker 1")
}

func TestBrokerRecoversOnceItHasAPasswordAndAnACL(t *testing.T) {
	t.Parallel()
	zooKeeper := zktest.Embedded(t)
	settings := merged(quick, securitytest.NewAuthority(t, "ca").Settings("broker"), probe.Settings{
		"listeners": "SASL_SSL://127.0.0.1:0", "security.inter.broker.protocol": "SASL_SSL", "zookeeper.connect": zooKeeper,
		"sasl.enabled.mechanisms": mechanism, "sasl.mechanism.inter.broker.protocol": mechanism,
		"listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": jaas("broker", "right"),
		"authorizer.class.name":                                 "kafka.security.authorizer.AclAuthorizer",
	})
	setPassword(t, zooKeeper, "broker", "wrong")
	log, started := launch(t, settings)
	awaitLogged(t, log, "Cannot work with", "kafka-configs.sh --zookeeper")
	setPassword(t, zooKeeper, "broker", "right")
	awaitLogged(t, log, "Cannot work with", "ClusterAction to User:broker")
	run(t, acls.Command(), "--zookeeper "+zooKeeper+" --add --allow-principal User:broker --operation ClusterAction --cluster").OK(t)
	probe.Must(t, <-started)
	probe.Equal(t, "starts without a controller", logged(log, "has not reached this broker"), nil)
}

func TestLiveKafkaIsRecognizedBehindTLS(t *testing.T) {
	t.Parallel()
	live := brokertest.Start(t, brokertest.Options{Listeners: []string{"SSL"}, Settings: securitytest.NewAuthority(t, "ca").Settings("kafka")})
	zooKeeper := zktest.Embedded(t)
	session, err := zkclient.Connect(t.Context(), zkclient.Config{Servers: []string{zooKeeper}})
	probe.Must(t, err)
	defer session.Close()
	probe.Must(t, session.CreateBasePaths(t.Context()))
	kafka, _, err := zk.Connect([]string{zooKeeper}, time.Minute, zk.WithLogInfo(false))
	probe.Must(t, err)
	defer kafka.Close()
	_, err = kafka.Create("/brokers/ids/5", []byte(`{"version":4,"endpoints":["SSL://`+live.Addrs()[0]+`"]}`), zk.FlagEphemeral, zk.WorldACL(zk.PermAll))
	probe.Must(t, err)

	log, started := launch(t, probe.Settings{"listeners": "PLAINTEXT://127.0.0.1:0", "zookeeper.connect": zooKeeper})
	if err := <-started; err == nil || !strings.Contains(err.Error(), "is Apache Kafka") {
		t.Errorf("got %v", err)
	}
	probe.Only(t, logged(log, "Waiting up to 1s")) // and not for its session to expire
}
