//go:build compat

package differential

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
	"gregor/tests/internal/realkafka"
	"gregor/zkclient/zktest"
)

var seed = flag.Uint64("seed", 1, "fixes the records and the random requests")

// scenario is played on each broker once for every version of lead. Other APIs
// are sent at the same version, or at their highest if that is lower.
type scenario struct {
	name string
	lead kmsg.Key
	play func(*script)
}

var scenarios = slices.Concat(logScenarios, topicScenarios, configScenarios, groupScenarios, transactionScenarios, securityScenarios)

// betweenBrokers are the APIs that only a broker sends, and that Gregor never exchanges with Kafka.
var betweenBrokers = []kmsg.Key{kmsg.LeaderAndISR, kmsg.StopReplica, kmsg.UpdateMetadata, kmsg.ControlledShutdown}

// site is one broker, with a listener that asks for a password and one that does not.
type site struct{ name, open, secured string }

func newSite(t *testing.T, name string) (site, probe.Settings) {
	s := site{name, zktest.FreeAddr(t), zktest.FreeAddr(t)}
	return s, probe.Settings{
		"listeners": "PLAINTEXT://" + s.open + ",SASL_PLAINTEXT://" + s.secured, "sasl.enabled.mechanisms": "PLAIN",
		"listener.name.sasl_plaintext.plain.sasl.jaas.config": `org.apache.kafka.common.security.plain.PlainLoginModule required user_guest="word";`,
		"connection.failed.authentication.delay.ms":           "0",
		"authorizer.class.name":                               "kafka.security.authorizer.AclAuthorizer", "super.users": "User:ANONYMOUS",
		"offsets.topic.num.partitions": "1", "transaction.state.log.num.partitions": "1",
		"group.initial.rebalance.delay.ms": "0", "delete.topic.enable": "true", "log.retention.ms": "-1",
	}
}

func TestGregorAnswersAsKafkaDoes(t *testing.T) {
	gregor, settings := newSite(t, "Gregor")
	probe.Start(t, settings)
	kafka, settings := newSite(t, "Kafka")
	realkafka.Start(t, "../../../build/kafka", kafka.open, settings)
	sites := [2]site{gregor, kafka}
	tally := tally{versions: sharedVersions(t, sites), sent: map[apiVersion]bool{}, excused: make([]int, len(deliberate))}

	played := 0
	for _, sc := range scenarios {
		t.Run(sc.name, func(t *testing.T) {
			played++
			var steps [2][]step
			var both sync.WaitGroup
			for i, site := range sites {
				both.Go(func() { t.Run(site.name, func(t *testing.T) { steps[i] = sc.playAt(t, site, tally.versions) }) })
			}
			both.Wait()
			if !t.Failed() {
				tally.compare(t, steps[0], steps[1])
			}
		})
	}
	if played == len(scenarios) {
		tally.checkComplete(t)
	}
	t.Logf("-seed %d: %d answers at %d versions of %d APIs; %d are the same, and %d kinds of difference are deliberate",
		*seed, tally.answers, len(tally.sent), len(tally.versions), tally.same, len(deliberate))
}

// sharedVersions waits until both brokers are ready, and returns the highest version that both serve of each client API.
func sharedVersions(t *testing.T, sites [2]site) map[kmsg.Key]int16 {
	var served [2]map[kmsg.Key]int16
	for i, site := range sites {
		c := probe.Dial(t, site.open)
		probe.Eventually(t, site.name+" has a controller", func() bool { return c.TryCreate(probe.NewTopic(1, nil)).ErrorCode == 0 })
		c.AwaitGroup("first")
		c.NewTransactor("first", probe.TimeoutMillis)
		served[i] = map[kmsg.Key]int16{}
		for _, api := range probe.Ask[*kmsg.ApiVersionsResponse](c, 0, &kmsg.ApiVersionsRequest{}).ApiKeys {
			if key := kmsg.Key(api.ApiKey); !slices.Contains(betweenBrokers, key) {
				probe.Equal(t, site.name+"'s first version of "+key.Name(), api.MinVersion, 0)
				served[i][key] = api.MaxVersion
			}
		}
	}
	shared := map[kmsg.Key]int16{}
	for key, version := range served[0] {
		if other, ok := served[1][key]; ok {
			shared[key] = min(version, other)
		}
	}
	return shared
}

type apiVersion struct {
	key     kmsg.Key
	version int16
}

// tally is what has been compared so far.
type tally struct {
	versions      map[kmsg.Key]int16
	sent          map[apiVersion]bool
	excused       []int // by entry of deliberate
	answers, same int
}

func (y *tally) compare(t *testing.T, gregor, kafka []step) {
	unexplained := map[string][]int16{}
	for i, ours := range gregor {
		if len(gregor) != len(kafka) || ours.apiVersion != kafka[i].apiVersion || ours.what != kafka[i].what {
			t.Fatalf("the brokers were sent different requests: %d and %d, now at %q", len(gregor), len(kafka), ours.what)
		}
		y.sent[ours.apiVersion] = true
		y.answers++
		differences := diff("", ours.answer, kafka[i].answer)
		if len(differences) == 0 {
			y.same++
		}
		for _, d := range differences {
			if entry := slices.IndexFunc(deliberate, func(e excuse) bool { return e.covers(ours, d) }); entry >= 0 {
				y.excused[entry]++
				continue
			}
			text := fmt.Sprintf("%s, %s: %s", ours.key.Name(), ours.what, d)
			unexplained[text] = append(unexplained[text], ours.version)
		}
	}
	for _, text := range slices.Sorted(maps.Keys(unexplained)) {
		t.Errorf("%s at versions %v", text, slices.Compact(unexplained[text]))
	}
}

func (y *tally) checkComplete(t *testing.T) {
	for key, highest := range y.versions {
		for version := range highest + 1 {
			if !y.sent[apiVersion{key, version}] {
				t.Errorf("%s v%d was never compared", key.Name(), version)
			}
		}
	}
	for i, e := range deliberate {
		if y.excused[i] == 0 {
			t.Errorf("a deliberate difference no longer occurs: %s, %s: %s", e.apis, e.what, e.difference)
		}
	}
}
