//go:build compat

package differential

import (
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
)

// step is one answer of one broker.
type step struct {
	apiVersion
	what   string
	answer node
}

// script is one round of a scenario on one broker. What goes through ask is compared. What goes
// straight to the connection only sets the scene, or waits for something that Kafka does later.
// Which requests it asks must depend on the seed alone.
type script struct {
	*probe.Conn
	*rand.Rand
	t        *testing.T
	site     site
	versions map[kmsg.Key]int16
	round    int16
	prefix   string
	digester digester
	steps    []step
}

func (sc scenario) playAt(t *testing.T, site site, versions map[kmsg.Key]int16) (steps []step) {
	s := &script{}
	defer func() {
		if t.Failed() && len(s.steps) > 0 {
			t.Logf("-seed %d: stopped in round %d, after %q", *seed, s.round, s.steps[len(s.steps)-1].what)
		}
	}()
	for round := range versions[sc.lead] + 1 {
		s = &script{
			Conn: probe.Dial(t, site.open), Rand: rand.New(rand.NewPCG(*seed, uint64(round))), t: t, site: site, versions: versions,
			round: round, prefix: fmt.Sprintf("%s-%d-", sc.name, round),
		}
		s.digester = digester{t: t, prefix: s.prefix, aliases: map[string]string{}}
		sc.play(s)
		steps = append(steps, s.steps...)
	}
	return steps
}

// name returns a name that is this round's own, and the same on both brokers.
func (s *script) name(of string) string { return s.prefix + strings.ReplaceAll(of, " ", "-") }

func (s *script) version(key kmsg.Key) int16 { return min(s.round, s.versions[key]) }

func (s *script) send(c *probe.Conn, request kmsg.Request) probe.Call {
	return c.Send(s.version(kmsg.Key(request.Key())), request)
}

// receive notes the answer to a call, or that the broker hung up, and reports which.
func (s *script) receive(what string, c *probe.Conn, call probe.Call) bool {
	answer := node{values: map[string]string{outcome: "hangs up"}}
	answered := c.Answered(call)
	if answered {
		answer = s.digester.digest(call.Response)
		answer.values[outcome] = "answers"
	}
	s.note(what, kmsg.Key(call.Response.Key()), answer)
	return answered
}

func (s *script) note(what string, key kmsg.Key, answer node) {
	s.steps = append(s.steps, step{apiVersion{key, s.version(key)}, what, answer})
}

// ask sends a request and notes the answer. The response is empty if the broker hung up.
func (s *script) ask(what string, request kmsg.Request) kmsg.Response {
	call := s.send(s.Conn, request)
	if !s.receive(what, s.Conn, call) {
		s.Conn = probe.Dial(s.t, s.site.open)
	}
	return call.Response
}

// list is ask for a request whose answer also names what other rounds have left behind.
func (s *script) list(what string, request kmsg.Request) {
	s.digester.onlyOwn = true
	s.ask(what, request)
	s.digester.onlyOwn = false
}

// topic creates a topic, with settings as "name=value", and waits until every partition is served.
func (s *script) topic(name string, partitions int32, settings ...string) string {
	topic := newTopic(s.name(name), partitions, 1, settings...)
	// Kafka frees the name of a deleted topic a moment after it answers.
	probe.Eventually(s.t, topic.Topic+" is created", func() bool { return s.TryCreate(topic).ErrorCode == 0 })
	s.awaitTopic(topic.Topic)
	return topic.Topic
}

func (s *script) awaitTopic(topic string) {
	s.AwaitLeader(topic)
	probe.Eventually(s.t, "Metadata has "+topic, func() bool { return s.Metadata(topic).ErrorCode == 0 })
}

func newTopic(name string, partitions int32, replicas int16, settings ...string) kmsg.CreateTopicsRequestTopic {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: replicas}
	for _, setting := range settings {
		name, value := splitSetting(setting)
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: value})
	}
	return topic
}

// splitSetting gives a null value to a setting without "=".
func splitSetting(setting string) (string, *string) {
	if name, value, ok := strings.Cut(setting, "="); ok {
		return name, &value
	}
	return setting, nil
}

// target is a partition, which need not exist.
type target struct {
	what, topic string
	partition   int32
}

// targets are the first partition of a topic, and each way in which a partition can be missing.
func (s *script) targets(topic string) []target {
	return []target{
		{"a partition", topic, 0}, {"an unknown partition", topic, 9}, {"a negative partition", topic, -1},
		{"an unknown topic", s.name("absent"), 0}, {"an illegal topic", "no way", 0}, {"a nameless topic", "", 0},
	}
}

func pick[T any](s *script, choices ...T) T { return choices[s.IntN(len(choices))] }

// with returns a request after a change to it.
func with[R kmsg.Request](request R, change func(R)) R {
	change(request)
	return request
}

// inOrder yields cases in the same order on both brokers.
func inOrder[T any](cases map[string]T) iter.Seq2[string, T] {
	return func(yield func(string, T) bool) {
		for _, what := range slices.Sorted(maps.Keys(cases)) {
			if !yield(what, cases[what]) {
				return
			}
		}
	}
}
