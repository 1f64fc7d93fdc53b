package tls_test

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/tests/internal/probe"
	"gregor/zkclient/zktest"
)

// application is a client that works as alice. It uses one name for its topic, its group and its transactional id.
type application struct {
	name string
	// write commits a transaction, once every replica in sync has it.
	write func(t *testing.T, s secured, name string, values []string)
	// read takes so many committed records as a member of the group, and commits its offsets.
	read func(t *testing.T, s secured, name string, count int) []string
}

var applications = []application{
	{"app-franz-go", franzWrite, franzRead},
	{"app-shopify", shopifyWrite, shopifyRead},
	{"app-ibm", ibmWrite, ibmRead},
	{"app-kcat", kcatWrite, kcatRead},
}

func TestSecuredClusterServesEveryClientAcrossACrash(t *testing.T) {
	t.Parallel()
	s := startSecured(t, 3)
	admin := s.client(t, "admin")
	var topics []string
	for _, app := range applications {
		topics = append(topics, app.name)
	}
	createTopics(t, admin, 3, topics...)
	round := func(title string) {
		for _, app := range applications {
			t.Run(title+"/"+app.name, func(t *testing.T) {
				var values []string
				for i := range 30 {
					values = append(values, fmt.Sprintf("%s-%02d", title, i))
				}
				app.write(t, s, app.name, values)
				// Had the group lost its offsets, this would hold records of an earlier round.
				probe.Equal(t, "records", slices.Sorted(slices.Values(app.read(t, s, app.name, len(values)))), values)
			})
		}
	}
	round("before")

	// The controller also leads a partition of every topic, the internal ones too.
	victim := s.Controller()
	s.Crash(victim)
	topics = append(topics, "__consumer_offsets", "__transaction_state")
	awaitInSync(t, admin, 2, topics...)
	awaitLogged(t, s.log, fmt.Sprint("Evicted broker ", victim))
	round("after")

	s.Restart(victim)
	awaitInSync(t, admin, 3, topics...)
	s.Stop(victim)
	probe.Equal(t, "failed handovers", logged(s.log, "without a controlled shutdown"), nil)
	probe.Equal(t, "refusals", logged(s.log, "Cannot work with"), nil)
	probe.Equal(t, "passwords in the log", logged(s.log, "-secret"), nil)

	denied := s.client(t, "nobody").ProduceSync(patient(t), &kgo.Record{Topic: topics[0]}).FirstErr()
	if !errors.Is(denied, kerr.TopicAuthorizationFailed) {
		t.Errorf("a user without ACLs got %v", denied)
	}
}

func franzWrite(t *testing.T, s secured, name string, values []string) {
	c := s.client(t, "alice", kgo.TransactionalID(name), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
	probe.Must(t, c.BeginTransaction())
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Topic: name, Value: []byte(value)})
	}
	probe.Must(t, c.ProduceSync(patient(t), records...).FirstErr())
	probe.Must(t, c.EndTransaction(patient(t), kgo.TryCommit))
}

func franzRead(t *testing.T, s secured, name string, count int) []string {
	c := s.client(t, "alice", kgo.ConsumerGroup(name), kgo.ConsumeTopics(name), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(fetchWait))
	values := poll(t, c, count)
	probe.Must(t, c.CommitUncommittedOffsets(patient(t)))
	return values
}

func poll(t *testing.T, c *kgo.Client, count int) (values []string) {
	t.Helper()
	for ctx := patient(t); len(values) < count; {
		fetches := c.PollFetches(ctx)
		probe.Must(t, fetches.Err())
		for record := range fetches.RecordsAll() {
			values = append(values, string(record.Value))
		}
	}
	return values
}

func kcat(t *testing.T, s secured, input string, args ...string) string {
	t.Helper()
	if _, err := exec.LookPath("kcat"); err != nil {
		zktest.Missing(t, "kcat")
	}
	cmd := exec.CommandContext(patient(t), "kcat", slices.Concat([]string{
		"-b", strings.Join(s.Addrs(), ","), "-X", "security.protocol=SASL_SSL", "-X", "ssl.ca.location=" + s.truststore,
		"-X", "sasl.mechanism=" + mechanism, "-X", "sasl.username=alice", "-X", "sasl.password=" + passwordOf("alice"),
	}, args)...)
	var complaints strings.Builder
	cmd.Env = []string{"HOME=" + t.TempDir()} // keeps the user's kcat.conf out
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &complaints
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("kcat: %v: %s", err, &complaints)
	}
	return string(out)
}

func kcatWrite(t *testing.T, s secured, name string, values []string) {
	kcat(t, s, strings.Join(values, "\n")+"\n", "-P", "-t", name, "-X", "transactional.id="+name, "-X", "sticky.partitioning.linger.ms=0")
}

func kcatRead(t *testing.T, s secured, name string, count int) []string {
	return strings.Fields(kcat(t, s, "", "-G", name, "-c", strconv.Itoa(count), "-X", "auto.offset.reset=earliest", "-X", "fetch.wait.max.ms=50", name))
}
