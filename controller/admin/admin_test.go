package admin

import (
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"gregor/protocol"
	"gregor/zkclient"
	"gregor/zkclient/zktest"
)

func connect(t *testing.T, addr string, brokerIDs ...int32) *zkclient.Session {
	t.Helper()
	session, err := zkclient.Connect(t.Context(), zkclient.Config{Servers: []string{addr}})
	check(t, err)
	t.Cleanup(session.Close)
	for _, id := range brokerIDs {
		_, err := session.Register(t.Context(), zkclient.Broker{ID: id, Endpoints: []zkclient.Endpoint{{Listener: "PLAINTEXT", Host: "h", Port: 1}}})
		check(t, err)
	}
	return session
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func refused(t *testing.T, err error, code protocol.Code, mentions string) {
	t.Helper()
	if got, ok := errors.AsType[*protocol.Error](err); !ok || got.Code != code || !strings.Contains(got.Message, mentions) {
		t.Errorf("got %v (%v), want %v mentioning %q", protocol.CodeOf(err), err, code, mentions)
	}
}

func plain(name string, partitions int32) NewTopic {
	return NewTopic{Name: name, Partitions: partitions, ReplicationFactor: DefaultReplicationFactor}
}

func create(t *testing.T, session *zkclient.Session, request NewTopic) zkclient.Topic {
	t.Helper()
	topic, err := CreateTopic(t.Context(), session, request, false)
	check(t, err)
	return topic
}

func configOf(t *testing.T, session *zkclient.Session, topic string) map[string]string {
	t.Helper()
	config, err := session.TopicConfig(t.Context(), topic)
	check(t, err)
	return config
}

func TestCreateTopic(t *testing.T) {
	session := connect(t, zktest.Embedded(t), 1, 2, 3)
	request := plain("a", 3)
	request.Config = map[string]string{"retention.ms": "5"}
	validated, err := CreateTopic(t.Context(), session, request, true)
	check(t, err)
	equal(t, len(validated.Replicas), 3)

	created := create(t, session, request) // so validating stored nothing
	stored, err := session.Topic(t.Context(), "a")
	check(t, err)
	equal(t, stored.ID.IsZero(), false)
	equal(t, stored.ID, created.ID)
	equal(t, slices.Sorted(slices.Values(slices.Concat(stored.Replicas...))), []int32{1, 1, 1, 2, 2, 2, 3, 3, 3})
	equal(t, configOf(t, session, "a"), request.Config)
}

func TestBadTopicsAreRefusedAndLeaveNothing(t *testing.T) {
	session := connect(t, zktest.Embedded(t), 1, 2)
	create(t, session, plain("taken", 1))
	create(t, session, plain("a.b", 1))
	with := func(name, key, value string) NewTopic {
		return NewTopic{Name: name, Partitions: 1, ReplicationFactor: 1, Config: map[string]string{key: value}}
	}
	for _, test := range []struct {
		request  NewTopic
		code     protocol.Code
		mentions string
	}{
		{plain("", 1), protocol.InvalidTopic, "cannot be named"},
		{plain("..", 1), protocol.InvalidTopic, "cannot be named"},
		{plain("a/b", 1), protocol.InvalidTopic, "'/'"},
		{plain("主题", 1), protocol.InvalidTopic, "ASCII"},
		{plain(strings.Repeat("n", 250), 1), protocol.InvalidTopic, "249"},
		{plain("a_b", 1), protocol.InvalidTopic, `collides with topic "a.b"`},
		{plain("a.b", 1), protocol.TopicAlreadyExists, "exists"},
		{plain("taken", 0), protocol.TopicAlreadyExists, "exists"},
		{plain("x", 0), protocol.InvalidPartitions, "at least 1"},
		{plain("x", math.MaxInt32), protocol.InvalidPartitions, "too many"},
		{plain("x", 100_000), protocol.InvalidPartitions, "too large for ZooKeeper"},
		{NewTopic{Name: "x", Partitions: 1}, protocol.InvalidReplicationFactor, "at least 1"},
		{NewTopic{Name: "x", Partitions: 1, ReplicationFactor: 3}, protocol.InvalidReplicationFactor, "live brokers, 2"},
		{NewTopic{Name: "x", Assignment: [][]int32{{1, 1}}}, protocol.InvalidReplicaAssignment, "twice"},
		{NewTopic{Name: "x", Assignment: [][]int32{{1}, {}}}, protocol.InvalidReplicaAssignment, "partition 1 has no replicas"},
		{NewTopic{Name: "x", Assignment: [][]int32{{1}, {1, 2}}}, protocol.InvalidReplicaAssignment, "same number"},
		{NewTopic{Name: "x", Assignment: [][]int32{{9}}}, protocol.InvalidReplicaAssignment, "broker 9"},
		{with("x", "retention.ms", "soon"), protocol.InvalidConfig, "retention.ms"},
		{with("x", "leader.replication.throttled.replicas", strings.Repeat("0:1,", 1<<18)+"0:1"), protocol.InvalidConfig, "too large"},
		{with(OffsetsTopic, "cleanup.policy", "delete"), protocol.InvalidConfig, "must be compact"},
	} {
		for _, validateOnly := range []bool{true, false} {
			_, err := CreateTopic(t.Context(), session, test.request, validateOnly)
			refused(t, err, test.code, test.mentions)
		}
	}
	configs, err := session.AllTopicConfigs(t.Context())
	check(t, err)
	equal(t, len(configs.Found), 2)
}

func TestTopicsOfOneRequestSeeEachOther(t *testing.T) {
	session := connect(t, zktest.Embedded(t), 1)
	var codes []protocol.Code
	requests := []NewTopic{plain("a.b", 60_000), plain("a_b", 1), plain("a.b", 1), plain("big", 60_000), plain("c", 1)}
	for _, created := range CreateTopics(t.Context(), session, requests, false) {
		codes = append(codes, protocol.CodeOf(created.Err))
	}
	equal(t, codes, []protocol.Code{protocol.None, protocol.InvalidTopic, protocol.TopicAlreadyExists, protocol.InvalidPartitions, protocol.None})
	names, err := session.TopicNames(t.Context())
	check(t, err)
	equal(t, names, []string{"a.b", "c"})
}

func TestOneOfRacingCreatorsWins(t *testing.T) {
	session := connect(t, zktest.Embedded(t), 1)
	errs := make([]error, 8)
	var group sync.WaitGroup
	for i := range errs {
		group.Go(func() {
			request := plain("a", int32(i+1))
			request.Config = map[string]string{"retention.ms": fmt.Sprint(i + 1)}
			_, errs[i] = CreateTopic(t.Context(), session, request, false)
		})
	}
	group.Wait()
	topic, err := session.Topic(t.Context(), "a")
	check(t, err)
	equal(t, configOf(t, session, "a")["retention.ms"], fmt.Sprint(len(topic.Replicas)))
	for i, err := range errs {
		if i+1 == len(topic.Replicas) {
			check(t, err)
		} else {
			refused(t, err, protocol.TopicAlreadyExists, "exists")
		}
	}
}

func TestCreatingWithNoLiveBroker(t *testing.T) {
	addr := zktest.Embedded(t)
	session := connect(t, addr)
	_, err := CreateTopic(t.Context(), session, plain("placed", 1), false)
	refused(t, err, protocol.InvalidReplicationFactor, "live brokers, 0")
	create(t, session, NewTopic{Name: "before", Assignment: [][]int32{{4}}})

	connect(t, addr, 4).Close()
	create(t, session, NewTopic{Name: "while-down", Assignment: [][]int32{{4}}})
}

func TestAddPartitions(t *testing.T) {
	session := connect(t, zktest.Embedded(t), 1, 2, 3)
	created := create(t, session, NewTopic{Name: "a", Assignment: [][]int32{{1}, {3}}})
	grow := func(name string, total int32, assignment ...[]int32) error {
		_, err := AddPartitions(t.Context(), session, name, total, assignment, false)
		return err
	}
	refused(t, grow("absent", 3), protocol.UnknownTopicOrPartition, "does not exist")
	for _, name := range []string{OffsetsTopic, TransactionStateTopic} {
		create(t, session, NewTopic{Name: name, Assignment: [][]int32{{1}}})
		refused(t, grow(name, 2), protocol.InvalidTopic, "would lose their state")
	}
	refused(t, grow("a", 2), protocol.InvalidPartitions, "already has 2")
	refused(t, grow("a", math.MaxInt32), protocol.InvalidPartitions, "too many")
	refused(t, grow("a", 100_000), protocol.InvalidPartitions, "too large")
	refused(t, grow("a", 4, []int32{1}), protocol.InvalidReplicaAssignment, "gain 2")
	refused(t, grow("a", 3, []int32{1, 2}), protocol.InvalidReplicaAssignment, "partition 2 has 2 replicas")
	_, err := AddPartitions(t.Context(), session, "a", 9, nil, true)
	check(t, err)

	check(t, grow("a", 3))
	check(t, grow("a", 4, []int32{3}))
	stored, err := session.Topic(t.Context(), "a")
	check(t, err)
	equal(t, stored.Replicas, [][]int32{{1}, {3}, {2}, {3}})
	equal(t, stored.ID, created.ID)
}

func TestAlterTopicConfig(t *testing.T) {
	session := connect(t, zktest.Embedded(t), 1)
	request := plain("a", 1)
	request.Config = map[string]string{"retention.ms": "5", "segment.ms": "6"}
	create(t, session, request)
	feed, err := session.FollowConfigChanges(t.Context())
	check(t, err)
	defer feed.Close()

	refused(t, AlterTopicConfig(t.Context(), session, "a", map[string]string{"retension.ms": "1"}, nil), protocol.InvalidConfig, "retention.ms")
	refused(t, AlterTopicConfig(t.Context(), session, "absent", nil, nil), protocol.UnknownTopicOrPartition, "absent")
	check(t, AlterTopicConfig(t.Context(), session, "a", map[string]string{"flush.ms": "7"}, []string{"retention.ms"}))
	equal(t, configOf(t, session, "a"), map[string]string{"segment.ms": "6", "flush.ms": "7"})
	changes, err := feed.Next(t.Context())
	check(t, err)
	equal(t, changes, []zkclient.ConfigChange{{EntityType: zkclient.EntityTopics, Name: "a"}})
}

func TestInternalTopicsStayCompacted(t *testing.T) {
	session := connect(t, zktest.Embedded(t), 1)
	for _, name := range []string{OffsetsTopic, TransactionStateTopic} {
		create(t, session, plain(name, 1))
		equal(t, configOf(t, session, name), map[string]string{"cleanup.policy": "compact"})
		err := AlterTopicConfig(t.Context(), session, name, map[string]string{"cleanup.policy": "compact,delete"}, nil)
		refused(t, err, protocol.InvalidConfig, "must be compact")
		check(t, AlterTopicConfig(t.Context(), session, name, nil, []string{"cleanup.policy"}))
		equal(t, configOf(t, session, name), map[string]string{"cleanup.policy": "compact"})
	}
}

func TestLostZooKeeperIsATimeout(t *testing.T) {
	session := connect(t, zktest.Embedded(t), 1)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := CreateTopic(ctx, session, plain("a", 1), false)
	refused(t, err, protocol.RequestTimedOut, "may or may not")
	session.Close()
	refused(t, AlterTopicConfig(t.Context(), session, "a", nil, nil), protocol.RequestTimedOut, "closed")
}
