//go:build compat

package scripted

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/broker/brokertest"
	"gregor/broker/security/securitytest"
	"gregor/tests/internal/probe"
)

const (
	user     = "gregor"
	password = "samsa"
)

// site is a client with three brokers to itself.
type site struct {
	client
	installed string
	cluster   *brokertest.Cluster
	admin     *kadm.Client
	authority string
}

func newSite(t *testing.T, c client) site {
	s := site{client: c, installed: c.install(t)}
	ca := securitytest.NewAuthority(t, "ca")
	s.authority = securitytest.File(t, ca.Truststore(securitytest.PEM))
	settings := ca.Settings("broker")
	settings["group.initial.rebalance.delay.ms"] = "0"
	settings["sasl.enabled.mechanisms"] = "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512"
	settings["listener.name.sasl_ssl.plain.sasl.jaas.config"] = `org.apache.kafka.common.security.plain.PlainLoginModule required user_` + user + `="` + password + `";`
	s.cluster = brokertest.Start(t, brokertest.Options{Brokers: 3, Listeners: []string{"PLAINTEXT", "SASL_SSL"}, Settings: settings})

	franz, err := kgo.NewClient(kgo.SeedBrokers(s.cluster.Addrs()...))
	probe.Must(t, err)
	t.Cleanup(franz.Close)
	s.admin = kadm.NewClient(franz)
	for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
		altered, err := s.admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: user, Password: password, Mechanism: mechanism, Iterations: 4096}})
		probe.Must(t, err)
		probe.Must(t, altered.Error())
	}
	return s
}

// newJob returns a job with a new group, and a new topic that every broker knows.
func (s site) newJob(t *testing.T) job {
	j := job{Brokers: s.cluster.Addrs(), Topic: probe.TopicName(), Group: probe.GroupName()}
	_, err := s.admin.CreateTopic(t.Context(), partitions, 3, nil, j.Topic)
	probe.Must(t, err)
	for _, addr := range j.Brokers {
		conn := probe.Dial(t, addr)
		probe.Eventually(t, "the topic is known", func() bool { return conn.Metadata(j.Topic).ErrorCode == 0 })
	}
	return j
}

func (s site) secured(j job, mechanism, password string) job {
	j.Brokers, j.login = s.cluster.AddrsOf("SASL_SSL"), login{s.authority, mechanism, user, password}
	return j
}

func (s site) run(t *testing.T, command string, j job) *driver {
	t.Helper()
	j.Command = command
	return s.start(t, s.installed, j)
}

func (s site) startProducer(t *testing.T, j job, codec probe.Codec, records []record) *driver {
	t.Helper()
	j.Codec = strings.Replace(codec.String(), "uncompressed", "none", 1)
	producer := s.run(t, "produce", j)
	// A driver that has failed takes no input, and its exit tells more than the broken pipe.
	_ = json.NewEncoder(producer.input).Encode(records)
	producer.input.Close()
	return producer
}

// produce sends a round of records, which must get offsets from first, and returns them.
func (s site) produce(t *testing.T, j job, codec probe.Codec, first int) []record {
	t.Helper()
	records := newRound(int64(first))
	sameRecords(t, "acknowledged records", s.startProducer(t, j, codec, records).finish(), records)
	return records
}

// consume returns what a lone member has read once it has committed up to an offset.
func (s site) consume(t *testing.T, j job, offset int) []record {
	t.Helper()
	member := s.run(t, "consume", j)
	s.awaitCommits(t, j, offset)
	return member.finish()
}

// awaitCommits waits until the group is at an offset in every partition.
func (s site) awaitCommits(t *testing.T, j job, offset int) {
	t.Helper()
	probe.Eventually(t, "the group has committed", func() bool {
		committed, err := s.admin.FetchOffsets(kadm.RequireStable(t.Context()), j.Group)
		return err == nil && allAt(committed.Offsets(), offset)
	})
}

func allAt(offsets kadm.Offsets, want int) bool {
	reached := 0
	offsets.Each(func(o kadm.Offset) {
		if o.At == int64(want) {
			reached++
		}
	})
	return reached == partitions
}
