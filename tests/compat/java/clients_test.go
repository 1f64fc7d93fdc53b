//go:build compat

package java

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/broker/security/securitytest"
	"gregor/tests/internal/probe"
	"gregor/tools/apache"
)

// An era is the releases of the Java client that have the same calls. Its name is a directory of testdata/eras.
type era struct {
	name     string
	magic    int8
	programs []string
}

var (
	allPrograms = []string{"Produce", "Group", "Transact", "Administer"}

	current  = era{"current", 2, allPrograms}
	releases = []struct {
		version string
		era
	}{
		{newest, current},
		{lastOf3, current},
		{"0.11.0.2", era{"0.11", 2, allPrograms}},
		{"0.10.2.2", era{"0.10", 1, allPrograms[:2]}},
		{"0.9.0.1", era{"0.9", 0, allPrograms[:2]}},
		{"0.8.2.0", era{"0.8", 0, allPrograms[:1]}},
	}
)

func TestClients(t *testing.T) {
	for _, release := range releases {
		t.Run(release.version, func(t *testing.T) {
			c := startCluster(t, permissiveAuthorizer)
			tryClient(t, c, release.version, release.era, probe.Settings{"bootstrap.servers": c.bootstrap()})
		})
	}
}

func TestClientOverSASLAndTLS(t *testing.T) {
	ca := securitytest.NewAuthority(t, "ca")
	settings := ca.Settings("broker")
	maps.Copy(settings, permissiveAuthorizer)
	settings["sasl.enabled.mechanisms"] = "SCRAM-SHA-512"
	c := startCluster(t, settings, "SASL_SSL")
	altered, err := c.admin.AlterUserSCRAMs(patiently(t), nil,
		[]kadm.UpsertSCRAM{{User: "alice", Mechanism: kadm.ScramSha512, Iterations: 4096, Password: "secret"}})
	probe.Must(t, err)
	probe.Must(t, altered.Error())

	tryClient(t, c, newest, current, probe.Settings{
		"bootstrap.servers": strings.Join(c.AddrsOf("SASL_SSL"), ","), "security.protocol": "SASL_SSL",
		"ssl.truststore.type": "PEM", "ssl.truststore.location": securitytest.File(t, ca.Truststore(securitytest.PEM)),
		"sasl.mechanism":   "SCRAM-SHA-512",
		"sasl.jaas.config": `org.apache.kafka.common.security.scram.ScramLoginModule required username="alice" password="secret";`,
	})
}

// clientTrial is one release of the client before one cluster.
type clientTrial struct {
	cluster
	era      era
	client   software
	settings string
}

const count = 300

func tryClient(t *testing.T, c cluster, version string, era era, settings probe.Settings) {
	sources := []string{"clients/Driver.java", "eras/" + era.name + "/Era.java"}
	for _, program := range era.programs {
		sources = append(sources, "clients/"+program+".java")
	}
	trial := clientTrial{c, era, fetch(t, apache.Kafka("kafka-clients", version)).with(t, sources...), propertiesFile(t, settings)}
	checks := map[string]func(*testing.T){
		"Produce": trial.produce, "Group": trial.group, "Transact": trial.transact, "Administer": trial.administer,
	}
	for _, program := range era.programs {
		t.Run(program, checks[program])
	}
}

// visible returns what the era's record format has of a record.
func (e era) visible(r *kgo.Record) string {
	return [...]func(*kgo.Record) string{placed, stamped, whole}[e.magic](r)
}

func (c clientTrial) produce(t *testing.T) {
	c.createTopics(t, "produced")
	codecs := []string{"none", "gzip", "snappy", "lz4"}
	if c.era.name == current.name {
		codecs = append(codecs, "zstd")
	}
	acknowledged := c.client.run(t, "Produce", append([]string{c.settings, "produced", strconv.Itoa(count)}, codecs...)...)
	probe.Equal(t, "acknowledgements", len(acknowledged), len(codecs)*count)

	var want []string
	for i, place := range acknowledged {
		codec, n := i/count, i%count
		key, value := fmt.Sprintf("%s %d", codecs[codec], n), strings.Repeat("v", n%50)
		if n%7 == 0 {
			key = "null"
		}
		if n%11 == 0 {
			value = "null"
		}
		extras := []string{strconv.Itoa(1_700_000_000_000 + n), fmt.Sprintf("n=%d", n)}[:c.era.magic]
		want = append(want, strings.Join(append([]string{codecs[codec], place, key, value}, extras...), "|"))
	}
	sameInAnyOrder(t, "the log", each(c.read(t, "produced"), func(r *kgo.Record) string {
		return codecs[r.Attrs.CompressionType()] + "|" + c.era.visible(r)
	}), want)
}

func (c clientTrial) group(t *testing.T) {
	const topic = "consumed"
	c.createTopics(t, topic)
	c.write(t, topic, numbered("earlier", 0, count))

	var seen []string
	shares := map[string]int{}
	for _, line := range c.client.run(t, "Group", c.settings, topic, strconv.Itoa(count)) {
		member, record, _ := strings.Cut(line, " ")
		seen = append(seen, record)
		shares[member]++
	}
	// Stable, so that each partition's records must have come in order.
	slices.SortStableFunc(seen, func(a, b string) int { return strings.Compare(a[:1], b[:1]) })
	sameLines(t, "what the members got", seen, each(c.read(t, topic), c.era.visible))
	probe.Equal(t, "records", len(seen), 3*count)
	if shares["first"] <= count || shares["second"] <= count {
		t.Errorf("the members did not share the topic while both were there: %v", shares)
	}
	probe.Equal(t, "committed offsets", c.committed(t, topic, topic), c.ends(t, topic))
}

func (c clientTrial) transact(t *testing.T) {
	c.createTopics(t, "originals", "copies")
	c.write(t, "originals", numbered("original", 0, count))

	printed := c.client.run(t, "Transact", c.settings, "originals", "copies", strconv.Itoa(count))
	probe.Equal(t, "the replaced producer's commit", printed[0], "ProducerFencedException")
	copies := c.read(t, "copies")
	sameLines(t, "the copies", each(copies, value), each(c.read(t, "originals"), value))
	sameInAnyOrder(t, "what Java read", printed[1:], each(copies, whole))
	await(t, "the offsets are committed", func() bool {
		return maps.Equal(c.committed(t, "originals", "originals"), c.ends(t, "originals"))
	})

	written := map[string]int{}
	for _, r := range c.readTo(t, "copies", c.ends(t, "copies"), kgo.ReadUncommitted()) {
		written[value(r)]++
	}
	probe.Equal(t, "aborted and fenced records in the log", []int{written["aborted"], written["fenced"]}, []int{count, 1})
}

func (c clientTrial) administer(t *testing.T) {
	c.createTopics(t, "old")
	described, err := c.admin.BrokerMetadata(patiently(t))
	probe.Must(t, err)

	sameLines(t, "what the admin client was told", c.client.run(t, "Administer", c.settings, "new", "old"), []string{
		fmt.Sprintf("cluster %s controller %d", described.Cluster, c.Controller()),
		"brokers [0, 1, 2]",
		"TopicExistsException",
		"InvalidReplicationFactorException",
		"partition 0 leader 2 replicas [2, 0]",
		"partition 1 leader 1 replicas [1, 2]",
		"retention.ms=1000000",
		"cleanup.policy=delete by default",
		"delete.topic.enable=true",
		"deleted User:bob READ",
	})
	await(t, "the topic has its new setting", func() bool { return c.setting(t, "new", "retention.ms") == "2000000" })
	await(t, "the old topic is gone", func() bool { return !c.topics(t).Has("old") })
}
