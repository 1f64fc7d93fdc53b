package conf

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

const home = "/opt/gregor"

// required is what every broker needs, as the weakest source that tests use.
const required = "log.dirs=/data\nzookeeper.connect=zk\n"

func writeFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "server.properties")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// withRequired appends the required settings that lines lacks, so its line numbers hold.
func withRequired(lines string) string {
	for line := range strings.Lines(required) {
		if key, _, _ := strings.Cut(line, "="); !strings.Contains(lines, strings.TrimSuffix(key, "s")) {
			lines += "\n" + line
		}
	}
	return lines
}

func mustLoad(t *testing.T, lines string, environ ...string) *Broker {
	t.Helper()
	b, err := Load(Sources{File: writeFile(t, withRequired(lines)), Environ: environ, Home: home})
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("error %q lacks %q", err, part)
		}
	}
	if strings.Contains(err.Error(), "\n") {
		t.Errorf("error %q is not one line", err)
	}
}

func wantEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

// wantNotices checks that each notice has the wanted severity and holds the wanted text.
func wantNotices(t *testing.T, got []Notice, want ...Notice) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(g, w Notice) bool { return g.Warning == w.Warning && strings.Contains(g.Text, w.Text) }) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

// withoutAreas drops the parts that have tests of their own.
func withoutAreas(b Broker) Broker {
	var none Broker
	b.given, b.NetworkLimits, b.Limits, b.Quotas = nil, none.NetworkLimits, none.Limits, none.Quotas
	b.SSL, b.SASL = none.SSL, none.SASL
	return b
}

func TestDefaults(t *testing.T) {
	b, err := New(map[string]string{"log.dirs": "/data", "zookeeper.connect": "zk"})
	if err != nil {
		t.Fatal(err)
	}
	everywhere := []Listener{{"PLAINTEXT", "PLAINTEXT", "", 9092}}
	wantEqual(t, withoutAreas(*b), Broker{
		ID: -1, IDGeneration: true, ReservedMaxID: 1000, LogDirs: []string{"/data"},
		Listeners: everywhere, AdvertisedListeners: everywhere, InterBrokerListener: "PLAINTEXT",
		ZooKeeper: ZooKeeper{
			EmbeddedListen: "127.0.0.1:2181", Connect: "zk:2181", SessionTimeout: 6 * time.Second, ConnectionTimeout: 6 * time.Second,
		},
		AutoCreateTopics: true, NumPartitions: 1,
		OffsetsTopic: InternalTopic{50, 0, 100 << 20}, TransactionTopic: InternalTopic{50, 0, 100 << 20},
		RetentionCheckInterval: 5 * time.Minute, CheckpointInterval: 5 * time.Second, ProducerIDExpiration: 24 * time.Hour,
		Replication:  Replication{10 * time.Second, 1, 500 * time.Millisecond, 1 << 20, 10 << 20, time.Second, 30 * time.Second},
		Groups:       Groups{6 * time.Second, 30 * time.Minute, 3 * time.Second, 10_000, 4096, 5 * time.Second, 168 * time.Hour, 10 * time.Minute},
		Transactions: Transactions{15 * time.Minute, 168 * time.Hour, time.Hour}, Cleaner: Cleaner{1, 15 * time.Second, 128 << 20, math.MaxFloat64},
		ControlledShutdown: true, AutoLeaderRebalance: true, LeaderImbalanceCheckInterval: 5 * time.Minute,
	})
}

func TestEveryFieldFollowsItsKey(t *testing.T) {
	b := mustLoad(t, `
		broker.id=2001
		broker.id.generation.enable=false
		reserved.broker.max.id=2
		broker.rack=r1
		log.dirs=/a/, b ,/c/../d,
		listeners=in://10.0.0.1:1
		advertised.listeners=IN://kafka:2
		listener.security.protocol.map=in:plaintext
		inter.broker.listener.name=in
		zookeeper.connect=a:1, b/kafka/
		zookeeper.embedded.listen=localhost:0
		zookeeper.session.timeout.ms=3
		zookeeper.connection.timeout.ms=4
		auto.create.topics.enable=false
		delete.topic.enable=true
		num.partitions=5
		default.replication.factor=6
		offsets.topic.num.partitions=7
		offsets.topic.replication.factor=8
		offsets.topic.segment.bytes=90
		transaction.state.log.num.partitions=10
		transaction.state.log.replication.factor=11
		transaction.state.log.segment.bytes=120
		transaction.state.log.min.isr=13
		log.retention.check.interval.ms=14
		log.flush.offset.checkpoint.interval.ms=15
		producer.id.expiration.ms=16
		num.recovery.threads.per.data.dir=17
		connections.max.idle.ms=-1
		socket.request.max.bytes=19
		queued.max.request.bytes=20
		fetch.max.bytes=2100
		socket.send.buffer.bytes=22
		socket.receive.buffer.bytes=23
		replica.lag.time.max.ms=24
		num.replica.fetchers=25
		replica.fetch.wait.max.ms=26
		replica.fetch.max.bytes=27
		replica.fetch.response.max.bytes=28
		replica.fetch.backoff.ms=29
		replica.socket.timeout.ms=30
		controlled.shutdown.enable=false
		auto.leader.rebalance.enable=false
		leader.imbalance.check.interval.seconds=31
		group.min.session.timeout.ms=32
		group.max.session.timeout.ms=33
		group.initial.rebalance.delay.ms=34
		group.max.size=35
		offset.metadata.max.bytes=36
		offsets.commit.timeout.ms=37
		offsets.retention.minutes=38
		offsets.retention.check.interval.ms=39
		transaction.max.timeout.ms=40
		transactional.id.expiration.ms=41
		transaction.remove.expired.transaction.cleanup.interval.ms=42
		log.cleaner.threads=43
		log.cleaner.backoff.ms=44
		log.cleaner.dedupe.buffer.size=45
		log.cleaner.io.max.bytes.per.second=4.6e1`)
	const ms = time.Millisecond
	wantEqual(t, withoutAreas(*b), Broker{
		Replication: Replication{24 * ms, 25, 26 * ms, 27, 28, 29 * ms, 30 * ms}, LeaderImbalanceCheckInterval: 31 * time.Second,
		Groups:       Groups{32 * ms, 33 * ms, 34 * ms, 35, 36, 37 * ms, 38 * time.Minute, 39 * ms},
		Transactions: Transactions{40 * ms, 41 * ms, 42 * ms}, Cleaner: Cleaner{43, 44 * ms, 45, 46},
		ID: 2001, ReservedMaxID: 2, Rack: "r1", LogDirs: []string{"/a", home + "/b", "/d"},
		Listeners:           []Listener{{"IN", "PLAINTEXT", "10.0.0.1", 1}},
		AdvertisedListeners: []Listener{{"IN", "PLAINTEXT", "kafka", 2}}, InterBrokerListener: "IN",
		ZooKeeper:    ZooKeeper{EmbeddedListen: "localhost:0", Connect: "a:1,b:2181/kafka", SessionTimeout: 3 * ms, ConnectionTimeout: 4 * ms},
		DeleteTopics: true, NumPartitions: 5, DefaultReplicationFactor: 6,
		OffsetsTopic: InternalTopic{7, 8, 90}, TransactionTopic: InternalTopic{10, 11, 120}, TransactionMinISR: 13,
		RetentionCheckInterval: 14 * ms, CheckpointInterval: 15 * ms, ProducerIDExpiration: 16 * ms, RecoveryThreadsPerDir: 17,
	})
}

func TestShippedFilesLoadWithoutNotices(t *testing.T) {
	b, err := Load(Sources{File: "../config/server.properties", Home: home})
	if err != nil {
		t.Fatal(err)
	}
	wantNotices(t, b.Notices)
	wantEqual(t, fmt.Sprint(b.ID, b.Listeners, b.LogDirs, b.ZooKeeper.Embedded, b.DeleteTopics), "0 [PLAINTEXT://localhost:9092] [/opt/gregor/data] true true")

	z, err := LoadZooKeeperServer("zookeeper.properties", home)
	if err != nil {
		t.Fatal(err)
	}
	wantEqual(t, *z, ZooKeeperServer{home + "/zookeeper-data", "127.0.0.1:2181", 3 * time.Second, 6 * time.Second, time.Minute, nil})
}

// These are the keys that Kafka's own server.properties sets, in 0.11 and 3.9 together.
func TestKafkasStockSettingsLoad(t *testing.T) {
	b := mustLoad(t, strings.Join(strings.Fields(`broker.id=0 num.network.threads=3 num.io.threads=8
		socket.send.buffer.bytes=102400 socket.receive.buffer.bytes=102400 socket.request.max.bytes=104857600
		log.dirs=/tmp/kafka-logs num.partitions=1 num.recovery.threads.per.data.dir=1 offsets.topic.replication.factor=1
		transaction.state.log.replication.factor=1 transaction.state.log.min.isr=1 log.retention.hours=168
		log.segment.bytes=1073741824 log.retention.check.interval.ms=300000 zookeeper.connect=localhost:2181
		zookeeper.connection.timeout.ms=18000 group.initial.rebalance.delay.ms=0`), "\n"))
	wantNotices(t, b.Notices, Notice{false, "num.network.threads, num.io.threads"})
}

func TestBadSettingsStopTheStart(t *testing.T) {
	for lines, parts := range map[string][]string{
		"#\n\nlog.segment.bytes=1073741824(1g)":               {"server.properties:3: ", `log.segment.bytes="1073741824(1g)"`, "whole number"},
		"a=\\\n b\nlog.segment.bytes=2147483648":              {":3: ", "to 2147483647"},
		"broker.id=1.9":                                       {`broker.id="1.9"`},
		"broker.id=0x10":                                      {`broker.id="0x10"`},
		"broker.id=":                                          {`broker.id=""`},
		"broker.id=1001":                                      {"reserved.broker.max.id"},
		"broker.id=1\nnode.id=2":                              {":2: ", "broker.id is 1"},
		"broker.id.generation.enable=false":                   {":1: ", "broker.id must"},
		"auto.create.topics.enable=yes":                       {"true or false"},
		"num.io.threads=many":                                 {`num.io.threads="many"`},
		"log.retention.hours=0":                               {"-1 for no limit"},
		"log.cleanup.policy=delete;compact":                   {"delete or compact"},
		"compression.type=none":                               {"uncompressed"},
		"default.replication.factor=40000":                    {"32767"},
		"queued.max.request.bytes=1000":                       {"socket.request.max.bytes"},
		"zookeeper.connect=a:2181、b:2181":                     {":1: ", "zookeeper.connect", "、"},
		"listener.name.x.connections.max.reauth.ms=soon":      {"whole number"},
		`log.dirs=C:\users\kafka`:                             {":1: ", `\\`},
		`log.dirs=D:\data`:                                    {"Windows"},
		`log.dirs=/data\tmp`:                                  {"invisible"},
		`log.dirs="/data"`:                                    {"quotes"},
		"log.dirs=~/data":                                     {"not expanded"},
		"log.dirs=${DATA}/kafka":                              {"not expanded"},
		"log.dirs=/a，/b":                                      {"commas"},
		"log.dirs=/a /b":                                      {"commas"},
		"log.dirs==/a":                                        {"separator"},
		"log.dirs=/caf\xe9":                                   {"UTF-8"},
		"log.dirs=/a,/a/":                                     {"twice"},
		"log.dirs=/a/b,/a":                                    {"inside"},
		"log.dirs= # to do":                                   {"expected a directory"},
		"#log.dirs=/a":                                        {"log.dirs is not set"},
		"#zookeeper.connect=zk":                               {"zookeeper.connect is not set", "embedded"},
		"a\x00=\x001\x00":                                     {"UTF-8"},
		"log.retention.huors=1":                               {":1: ", `"log.retention.huors"`, "log.retention.hours?"},
		"log.retention.hour=1":                                {"log.retention.hours?"},
		"log.retention.hoursz=1":                              {"log.retention.hours?"},
		"log.retention,hours=1":                               {"log.retention.hours?"},
		"log_retention_hours=1":                               {"log.retention.hours?"},
		"log.retention.hours＝1":                               {"log.retention.hours?"},
		"log.retention.hours\u200b=1":                         {`\u200b`, "log.retention.hours?"},
		"listener=PLAINTEXT://:9092":                          {"listeners?"},
		"listener.name.x.ssl.keystore.locaton=/k":             {"ssl.keystore.location?"},
		"authorizer.class.name=kafka.security.auth.Simple":    {"authorizer"},
		"create.topic.policy.class.name=com.example.Policy":   {"policy"},
		"listener.name.x.principal.builder.class=com.example": {"principals"},
		"sasl.enabled.mechanisms=PLAIN, GSSAPI":               {"Kerberos"},
		"sasl.kerberos.service.name=kafka":                    {"Kerberos"},
		"security.inter.broker.protocol=SSL":                  {"not advertised"},
		"zookeeper.set.acl=True":                              {"znodes"},
		"zookeeper.ssl.client.enable=true":                    {"TLS"},
		"remote.log.storage.system.enable=true":               {"tiered"},
		"process.roles=broker,controller\n#zookeeper.connect": {"KRaft"},
	} {
		t.Run(lines, func(t *testing.T) {
			_, err := Load(Sources{File: writeFile(t, withRequired(lines))})
			wantError(t, err, parts...)
		})
	}
}

func TestNotices(t *testing.T) {
	b := mustLoad(t, `num.io.threads=8
		sort these out later
		=========
		confluent.support.customer.id=anonymous
		retention.ms=-1
		num.network.threads=3
		num.partitions=1
		num.partitions=2
		zookeeper.ssl.client.enable=false
		broker.rack=a # first row
		listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=x
		log.cleanup.policy=
		log.dir=/old
		log.dirs=/new`)
	wantNotices(t, b.Notices,
		Notice{true, ":3: this line is not key=value"},
		Notice{true, `:7: this "num.partitions" is ignored`},
		Notice{true, ":2: this line is not key=value"},
		Notice{true, `:4: unknown setting "confluent.support.customer.id"`},
		Notice{true, "the default for all topics is log.retention.ms"},
		Notice{true, "the comment is part of the value"},
		Notice{false, "(JVM tuning): num.io.threads, num.network.threads"},
		Notice{false, "zookeeper.ssl.client.enable"},
		Notice{true, `log.dir="/old": ignored, because log.dirs is set`},
		Notice{true, "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config is ignored, because it names none of the listeners"},
		Notice{true, "retention deletes nothing"},
	)
	wantEqual(t, b.NumPartitions, 2)
	wantEqual(t, b.LogDirs, []string{"/new"})
}

func TestSecretsAreNeverShown(t *testing.T) {
	const secret = "hunter2"
	b := mustLoad(t, "ssl.key.password=old"+secret+"\nssl.key.password="+secret+" # note\nmy.own.token="+secret+"\n"+secret,
		"KAFKA_SSL_KEYSTORE_PASSWORD="+secret, "KAFKA_CLIENT_PASSWORDS="+secret, "KAFKA_LISTENER_NAME_X_PLAIN_SASL_JAAS_CONFIG="+secret)
	_, err := Load(Sources{Overrides: []string{"ssl.key.pasword=" + secret}})
	wantError(t, err, "--override: ", "ssl.key.password?")

	shown := fmt.Sprint(b.Notices, err)
	for _, e := range b.Describe() {
		shown += describeEntry(e)
	}
	if strings.Contains(shown, secret) {
		t.Errorf("the secret is in %s", shown)
	}
}

func TestOverridesBeatEnvironmentBeatsFile(t *testing.T) {
	b, err := Load(Sources{
		File:      writeFile(t, required+"broker.id=1\nnum.partitions=bad\nbroker.rack=file\nbroker.id.generation.enable=false"),
		Environ:   []string{"KAFKA_BROKER_ID=2", "KAFKA_NUM_PARTITIONS=2", "KAFKA_BROKER_RACK=", "KAFKA_PORT=9093", "PORT=1"},
		Overrides: []string{"broker.id=4", "broker.id = 3", "log.dirs=/disk #1"},
	})
	if err != nil {
		t.Fatal(err)
	}
	wantEqual(t, fmt.Sprintln(b.ID, b.NumPartitions, b.Rack, b.IDGeneration, b.Listeners[0].Port, b.LogDirs), "3 2 file false 9093 [/disk #1]\n")
	wantNotices(t, b.Notices, Notice{false, "KAFKA_BROKER_ID: sets broker.id"}, Notice{false, "num.partitions"}, Notice{false, "port"})
}

func TestErrorsNameTheirSource(t *testing.T) {
	_, err := Load(Sources{Environ: []string{"KAFKA_BROKER_ID=one"}})
	wantError(t, err, `KAFKA_BROKER_ID: broker.id="one"`)
	_, err = Load(Sources{Environ: []string{"KAFKA_LOG_RETENTION_HOUR=1"}})
	wantError(t, err, "KAFKA_LOG_RETENTION_HOUR: ", "log.retention.hours?")
	_, err = Load(Sources{Overrides: []string{"broker.id=1 # one"}})
	wantError(t, err, `--override: broker.id="1 # one"`)
	_, err = Load(Sources{Overrides: []string{"broker.id"}})
	wantError(t, err, `--override "broker.id"`, "key=value")
	_, err = Load(Sources{File: filepath.Join(t.TempDir(), "absent")})
	wantError(t, err, "absent", "no such file")
	_, err = Load(Sources{File: writeFile(t, strings.Repeat("#", MaxPropertiesFileBytes+1))})
	wantError(t, err, "server.properties", "4 MiB")
}

func TestVariablesThatAreNotSettings(t *testing.T) {
	b := mustLoad(t, "", "KAFKA_HOME=/opt/kafka", "KAFKA_OPTS=-Dx=y", "KAFKA_HEAP_OPTS=-Xmx1G", "KAFKA_VERSION=3.9.1",
		"KAFKA_JVM_PERFORMANCE_OPTS=-server", "KAFKA_LOG4J_OPTS=x", "KAFKA_HOSTNAME=k", "KAFKA_SERVICE_HOST=10.0.0.1",
		"KAFKA_SERVICE_PORT=9092", "KAFKA_SERVICE_PORT_CLIENT=9092", "KAFKA_PORT=tcp://10.0.0.1:9092", "KAFKA_PORT_9092_TCP_PORT=9092",
		"KAFKA_PORT_9092_TCP=tcp://10.0.0.1:9092", "KAFKA_ZOOKEEPER_PORT=tcp://10.0.0.2:2181", "KAFKA_ZOOKEEPER_SERVICE_HOST=10.0.0.2")
	wantNotices(t, b.Notices)
	wantEqual(t, b.Listeners[0].Port, 9092)

	b = mustLoad(t, "", "KAFKA_CREATE_TOPICS=a:1:1", "KAFKA_OPTS=-Djava.security.auth.login.config=/jaas")
	wantNotices(t, b.Notices, Notice{true, "KAFKA_CREATE_TOPICS: unknown"}, Notice{true, "the JAAS file in KAFKA_OPTS: cannot read"})
}

func TestCommentedPathThatKafkaCreated(t *testing.T) {
	dir := t.TempDir()
	sources := Sources{File: writeFile(t, "zookeeper.connect=zk\nlog.dirs=a,b # disk 1, fast"), Home: dir}
	b, err := Load(sources)
	if err != nil {
		t.Fatal(err)
	}
	wantEqual(t, b.LogDirs, []string{dir + "/a", dir + "/b"})

	if err := os.Mkdir(dir+"/b # disk 1", 0o700); err != nil {
		t.Fatal(err)
	}
	_, err = Load(sources)
	wantError(t, err, ":2: ", dir+`/b"`, dir+`/b # disk 1"`)
}

func TestHugeValuesDoNotOverflow(t *testing.T) {
	b := mustLoad(t, "connections.max.idle.ms="+never+"\nsocket.request.max.bytes=2147483647")
	if year := 365 * 24 * time.Hour; 2*b.ConnectionsMaxIdle < 100*year {
		t.Errorf("never became %v", b.ConnectionsMaxIdle)
	}
	wantEqual(t, b.MaxRequestBytes, 2147483647)
}
