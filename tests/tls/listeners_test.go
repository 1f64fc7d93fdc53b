package tls_test

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sirupsen/logrus/hooks/test"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"golang.org/x/sync/errgroup"

	"gregor/broker/brokertest"
	"gregor/broker/security/securitytest"
	"gregor/tests/internal/probe"
	"gregor/tools/acls"
	"gregor/tools/configs"
	"gregor/tools/zkshell"
)

func TestEachListenerTellsOfItsOwnEndpoints(t *testing.T) {
	t.Parallel()
	inner, outer := securitytest.NewAuthority(t, "inner"), securitytest.NewAuthority(t, "outer")
	const users = `org.apache.kafka.common.security.plain.PlainLoginModule required user_alice="pass";`
	cluster := brokertest.Start(t, brokertest.Options{
		Brokers: 2, Listeners: []string{"SASL_SSL", "SSL", "PLAINTEXT", "SASL_PLAINTEXT"},
		Settings: merged(inner.Settings("broker"), probe.Settings{
			"security.inter.broker.protocol": "SSL", "sasl.enabled.mechanisms": "PLAIN",
			"listener.name.sasl_ssl.plain.sasl.jaas.config": users, "listener.name.sasl_plaintext.plain.sasl.jaas.config": users,
			"listener.name.sasl_ssl.ssl.keystore.location": securitytest.File(t, outer.Issue("broker").Keystore(securitytest.PKCS12)),
			"listener.name.sasl_ssl.ssl.keystore.password": securitytest.Password,
		}),
	})
	login := kgo.SASL(plain.Auth{User: "alice", Pass: "pass"}.AsMechanism())
	for listener, options := range map[string][]kgo.Opt{
		"PLAINTEXT": nil, "SASL_PLAINTEXT": {login}, "SSL": {kgo.DialTLSConfig(inner.Client(nil))}, "SASL_SSL": {login, kgo.DialTLSConfig(outer.Client(nil))},
	} {
		response, err := probe.MetadataRequest().RequestWith(patient(t), newClient(t, cluster.AddrsOf(listener), options...))
		probe.Must(t, err)
		var told []string
		for _, broker := range response.Brokers {
			told = append(told, net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port))))
		}
		probe.Equal(t, "the brokers on "+listener, told, cluster.AddrsOf(listener))
	}
}

func TestRegistrationWithoutPlaintextHasNoHost(t *testing.T) {
	t.Parallel()
	s := startSecured(t, 1)
	var got map[string]json.RawMessage
	_, fields, _ := strings.Cut(run(t, zkshell.Command(), s.ZooKeeper()+" get /brokers/ids/0").OK(t), "{")
	probe.Must(t, json.NewDecoder(strings.NewReader("{"+fields)).Decode(&got))
	for field, want := range map[string]string{
		"host": "null", "port": "-1", "listener_security_protocol_map": `{"BROKER":"SASL_SSL","CLIENT":"SASL_SSL"}`,
		"endpoints": fmt.Sprintf(`["CLIENT://%s","BROKER://%s"]`, s.AddrsOf("CLIENT")[0], s.AddrsOf("BROKER")[0]),
	} {
		probe.Equal(t, field, string(got[field]), want)
	}
}

var mutualWithACLs = probe.Settings{
	"ssl.client.auth": "required", "ssl.principal.mapping.rules": "RULE:^CN=([^,]+).*$/$1/L",
	"authorizer.class.name": "kafka.security.authorizer.AclAuthorizer", "super.users": "User:broker",
}

func TestCertificateNamesTheUser(t *testing.T) {
	t.Parallel()
	ca := securitytest.NewAuthority(t, "ca")
	cluster := brokertest.Start(t, brokertest.Options{Brokers: 2, Listeners: []string{"SSL"}, Settings: merged(quick, ca.Settings("broker"), mutualWithACLs)})
	as := func(id *securitytest.Identity) *kgo.Client {
		return newClient(t, cluster.Addrs(), kgo.DialTLSConfig(ca.Client(id)), kgo.DefaultProduceTopic("orders"))
	}
	createTopics(t, as(ca.Issue("broker")), 2, "orders")
	run(t, acls.Command(), "--zookeeper "+cluster.ZooKeeper()+" --add --allow-principal User:alice --producer --topic orders").OK(t)
	probe.Eventually(t, "alice may write", func() bool { return as(ca.Issue("Alice")).ProduceSync(patient(t), new(kgo.Record)).FirstErr() == nil })

	if err := as(ca.Issue("bob")).ProduceSync(patient(t), new(kgo.Record)).FirstErr(); !errors.Is(err, kerr.TopicAuthorizationFailed) {
		t.Errorf("bob got %v", err)
	}
	for name, id := range map[string]*securitytest.Identity{"no certificate": nil, "another authority's": securitytest.NewAuthority(t, "ca").Issue("broker")} {
		if as(id).Ping(patient(t)) == nil {
			t.Errorf("a client with %s was served", name)
		}
	}
}

func TestAuthorityIsReplacedUnderLoad(t *testing.T) {
	t.Parallel()
	old, next := securitytest.NewAuthority(t, "old"), securitytest.NewAuthority(t, "next")
	settings, log := merged(quick, old.Settings("broker"), mutualWithACLs), new(test.Hook)
	const brokers = 3
	cluster := brokertest.Start(t, brokertest.Options{Brokers: brokers, Listeners: []string{"SSL"}, Settings: settings, LogHook: log})
	dialAs := func(ca *securitytest.Authority) kgo.Opt {
		config := ca.Client(ca.Issue("broker"))
		config.RootCAs.AddCert(old.Certificate())
		config.RootCAs.AddCert(next.Certificate())
		return kgo.DialTLSConfig(config)
	}
	replace := func(key string, content []byte) {
		log.Reset()
		probe.Must(t, os.WriteFile(settings[key], content, 0o600))
		probe.Eventually(t, "every broker has reloaded", func() bool { return len(logged(log, "Reloaded "+key)) == brokers })
	}

	producer := newClient(t, cluster.Addrs(), dialAs(old), kgo.DefaultProduceTopic("orders"))
	createTopics(t, producer, brokers, "orders")
	var sent []string
	var load errgroup.Group
	loading, stop := context.WithCancel(t.Context())
	defer stop()
	ctx := patient(t)
	load.Go(func() error {
		for ; loading.Err() == nil; sent = append(sent, strconv.Itoa(len(sent))) {
			if err := producer.ProduceSync(ctx, kgo.StringRecord(strconv.Itoa(len(sent)))).FirstErr(); err != nil {
				return err
			}
		}
		return nil
	})

	replace("ssl.truststore.location", old.Truststore(securitytest.PEM, next))
	renewed := next.Issue("broker")
	probe.Must(t, os.WriteFile(settings["ssl.keystore.location"], renewed.Keystore(securitytest.PEM)[:500], 0o600))
	awaitLogged(t, log, "Keeping the earlier", settings["ssl.keystore.location"], "cut short")
	replace("ssl.keystore.location", renewed.Keystore(securitytest.PEM))
	stop()
	probe.Must(t, load.Wait())
	replace("ssl.truststore.location", next.Truststore(securitytest.PEM))

	for _, addr := range cluster.Addrs() {
		conn, err := tls.Dial("tcp", addr, next.Client(renewed))
		probe.Must(t, err)
		probe.Equal(t, "the certificate is the new one", conn.ConnectionState().PeerCertificates[0].Equal(renewed.Certificate()), true)
		conn.Close()
	}
	if newClient(t, cluster.Addrs(), dialAs(old)).Ping(patient(t)) == nil {
		t.Error("the old authority is still trusted")
	}
	// The others dial the restarted broker with what they have reloaded.
	cluster.Restart(0)
	consumer := newClient(t, cluster.Addrs(), dialAs(next), kgo.ConsumeTopics("orders"))
	awaitInSync(t, consumer, brokers, "orders")
	probe.Equal(t, "records", slices.Sorted(slices.Values(poll(t, consumer, len(sent)))), slices.Sorted(slices.Values(sent)))
}

func TestKafkasWayToAskForAReloadIsAccepted(t *testing.T) {
	t.Parallel()
	ca := securitytest.NewAuthority(t, "ca")
	settings := ca.Settings("broker")
	cluster := brokertest.Start(t, brokertest.Options{Listeners: []string{"PLAINTEXT", "SSL"}, Settings: settings})
	alter := "--bootstrap-server " + cluster.Addrs()[0] + " --alter --broker 0 --add-config listener.name.ssl.ssl.keystore.location="
	for range 2 {
		run(t, configs.Command(), alter+settings["ssl.keystore.location"]).OK(t)
	}
	run(t, configs.Command(), alter+"/elsewhere").Fails(t, "cannot move", settings["ssl.keystore.location"])
}
