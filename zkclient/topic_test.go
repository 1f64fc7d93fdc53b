package zkclient_test

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"gregor/zkclient"
)

func newTopic(name string, partitions int) zkclient.Topic {
	return zkclient.Topic{Name: name, ID: zkclient.NewUUID(), Replicas: slices.Repeat([][]int32{{1}}, partitions)}
}

func firstStates(topic zkclient.Topic) []zkclient.StateWrite {
	var writes []zkclient.StateWrite
	for i, replicas := range topic.Replicas {
		writes = append(writes, zkclient.StateWrite{
			Partition: zkclient.TopicPartition{Topic: topic.Name, Partition: int32(i)},
			TopicID:   topic.ID,
			State:     zkclient.PartitionState{Leader: replicas[0], ISR: replicas, Version: zkclient.NoVersion},
		})
	}
	return writes
}

func (z *tree) topic(session *zkclient.Session, name string) zkclient.Topic {
	z.t.Helper()
	topic, err := session.Topic(z.ctx, name)
	check(z.t, err)
	return topic
}

func (z *tree) writeStates(term *zkclient.Term, writes []zkclient.StateWrite) zkclient.StateResults {
	z.t.Helper()
	results, err := term.WriteStates(z.ctx, writes)
	check(z.t, err)
	return results
}

func topicIsCreatedWithItsConfig(t *testing.T, z *tree) {
	z.put("/config/topics/a", `{"version":1,"config":{"retention.ms":"1"}}`) // of an earlier topic
	session, topic := z.connect(), newTopic("a", 2)
	check(t, session.CreateTopic(z.ctx, topic, map[string]string{"segment.ms": "5"}))
	failsWith(t, session.CreateTopic(z.ctx, newTopic("a", 3), nil), zkclient.ErrExists)
	z.expect("/brokers/topics/a", `{"version":3,"topic_id":"`+topic.ID.String()+`","partitions":{"0":[1],"1":[1]},
		"adding_replicas":{},"removing_replicas":{}}`)
	z.expect("/config/topics/a", `{"version":1,"config":{"segment.ms":"5"}}`)

	z.put("/brokers/topics/a/b", `{"partitions":{"0":[1]}}`)
	for _, name := range []string{"b", "a/b", "", ".."} {
		_, err := session.Topic(z.ctx, name)
		failsWith(t, err, zkclient.ErrNotFound)
	}
}

func lostReplyToATopicWriteIsSuccess(t *testing.T, z *tree) {
	session, wire := z.connectByWire()
	check(t, session.CreateBasePaths(z.ctx))
	wire.repliesToLose.Store(1)
	check(t, session.CreateTopic(z.ctx, newTopic("a", 1), nil))

	topic := z.topic(session, "a")
	topic.Replicas = append(topic.Replicas, []int32{2})
	wire.repliesToLose.Store(1)
	check(t, session.UpdateTopic(z.ctx, topic))
	equal(t, z.topic(session, "a").Replicas, [][]int32{{1}, {2}})
}

func oversizedTopicIsRefusedWhole(t *testing.T, z *tree) {
	session := z.connect()
	failsWith(t, session.CreateTopic(z.ctx, newTopic("a", 100_000), nil), zkclient.ErrTooLarge)
	equal(t, z.exists("/config/topics/a"), false)

	// The largest write that we allow is one that the server takes.
	topic, config := newTopic("a", 1), map[string]string{"k": strings.Repeat("v", 1<<20)}
	for session.CheckTopicSize(topic, config) != nil {
		config["k"] = config["k"][2000:]
	}
	check(t, session.CreateTopic(z.ctx, topic, config))
	stored, err := session.TopicConfig(z.ctx, "a")
	check(t, err)
	equal(t, len(stored["k"]), len(config["k"]))
}

func rewritingATopicKeepsUnknownFields(t *testing.T, z *tree) {
	const rest = `"topic_id":"OZT8s9gTSx63QKArrc0QDA","adding_replicas":{"0":[2]},"removing_replicas":{},"version":4,"later":[1,{"a":null}]}`
	z.put("/brokers/topics/a", `{"partitions":{"0":[1,2]},`+rest)
	session := z.connect()
	topic := z.topic(session, "a")
	topic.Replicas = append(topic.Replicas, []int32{2, 1})
	check(t, session.UpdateTopic(z.ctx, topic))
	z.expect("/brokers/topics/a", `{"partitions":{"0":[1,2],"1":[2,1]},`+rest)
}

func rewritingAChangedTopicFails(t *testing.T, z *tree) {
	const theirs = `{"version":1,"partitions":{"0":[7]}}`
	session, wire := z.connectByWire()
	check(t, session.CreateTopic(z.ctx, newTopic("a", 1), nil))
	topic := z.topic(session, "a")
	z.remove("/brokers/topics/a")
	failsWith(t, session.UpdateTopic(z.ctx, topic), zkclient.ErrChanged)
	z.put("/brokers/topics/a", theirs) // at the same version
	failsWith(t, session.UpdateTopic(z.ctx, topic), zkclient.ErrChanged)

	topic = z.topic(session, "a")
	wire.beforeWrite.Store(new(func() { z.put("/brokers/topics/a", theirs) }))
	failsWith(t, session.UpdateTopic(z.ctx, topic), zkclient.ErrChanged)
	z.expect("/brokers/topics/a", theirs)
}

func malformedTopicsDoNotHideOthers(t *testing.T, z *tree) {
	bad := map[string]string{
		"empty": ``, "null": `null`, "text": `hello`, "none": `{"partitions":{}}`, "gap": `{"partitions":{"0":[1],"2":[1]}}`,
		"twice": `{"partitions":{"0":[1,1]}}`, "negative": `{"partitions":{"0":[-1]}}`, "id": `{"topic_id":"x","partitions":{"0":[1]}}`,
	}
	for name, data := range bad {
		z.put("/brokers/topics/"+name, data)
	}
	z.put("/brokers/topics/good", `{"version":1,"partitions":{"2":[1,2,0],"1":[0,1,2],"0":[2,0,1]}}`)
	session := z.connect()
	names, err := session.TopicNames(z.ctx)
	check(t, err)
	topics, err := session.Topics(z.ctx, append(names, "absent"))
	check(t, err)
	equal(t, slices.Sorted(maps.Keys(topics.Unreadable)), slices.Sorted(maps.Keys(bad)))
	equal(t, len(topics.Found), 1)
	equal(t, topics.Found["good"].Replicas, [][]int32{{2, 0, 1}, {0, 1, 2}, {1, 2, 0}})
}

func droppedTopicIDIsRestored(t *testing.T, z *tree) {
	const old = `{"version":1,"partitions":{"0":[1]}}`
	session := z.connect()
	term := z.elect(session)
	adopt := func(name string) zkclient.UUID {
		z.put("/brokers/topics/"+name, old)
		refused, err := term.AdoptTopics(z.ctx, []zkclient.Topic{z.topic(session, name)})
		check(t, err)
		equal(t, len(refused), 0)
		return z.topic(session, name).ID
	}

	ours := newTopic("ours", 1)
	check(t, session.CreateTopic(z.ctx, ours, nil))
	z.writeStates(term, firstStates(ours))
	equal(t, adopt("ours"), ours.ID)

	z.put("/brokers/topics/kafkas/partitions/0", "")
	id := adopt("kafkas")
	equal(t, id.IsZero(), false)
	equal(t, adopt("kafkas"), id)
}

func statesBeyondOneRequestAreWritten(t *testing.T, z *tree) {
	session, topic := z.connect(), newTopic(strings.Repeat("n", 249), 1800)
	check(t, session.CreateTopic(z.ctx, topic, nil))
	term, writes := z.elect(session), firstStates(topic)
	equal(t, len(z.writeStates(term, writes).Written), len(writes))
	z.expect("/brokers/topics/"+topic.Name+"/partitions/1799/state", `{"controller_epoch":1,"leader":1,"version":1,"leader_epoch":0,"isr":[1]}`)

	var partitions []zkclient.TopicPartition
	for i := range writes {
		writes[i].State = zkclient.PartitionState{Leader: zkclient.NoLeader, LeaderEpoch: int32(i), ISR: []int32{1}}
		partitions = append(partitions, writes[i].Partition)
	}
	written := z.writeStates(term, writes).Written
	read, err := session.PartitionStates(z.ctx, partitions)
	check(t, err)
	equal(t, read.Found, written)
	equal(t, written[partitions[1799]].LeaderEpoch, 1799)
}

func stateConflictWritesNothing(t *testing.T, z *tree) {
	const theirs = `{"controller_epoch":1,"leader":2,"version":1,"leader_epoch":4,"isr":[2]}`
	session, topic := z.connect(), newTopic("a", 2)
	check(t, session.CreateTopic(z.ctx, topic, nil))
	z.put("/brokers/topics/a/partitions/0", "") // a controller died before the state
	term, writes := z.elect(session), firstStates(topic)
	equal(t, len(z.writeStates(term, writes).Written), 2)

	z.put("/brokers/topics/a/partitions/1/state", theirs)
	for _, version := range []int32{zkclient.NoVersion, 0} {
		writes[0].State.Version, writes[1].State.Version = 0, version
		results := z.writeStates(term, writes)
		equal(t, len(results.Written)+len(results.Refused), 0)
		z.expect("/brokers/topics/a/partitions/1/state", theirs)
	}
}

func statesOfAVanishedTopicAreRefused(t *testing.T, z *tree) {
	session, kept := z.connect(), newTopic("kept", 2)
	check(t, session.CreateTopic(z.ctx, kept, nil))
	results := z.writeStates(z.elect(session), append(firstStates(kept), firstStates(newTopic("gone", 3))...))
	equal(t, len(results.Refused), 3)
	for partition := range results.Refused {
		equal(t, partition.Topic, "gone")
	}
}

func configChangesAreFollowed(t *testing.T, z *tree) {
	const notice = "/config/changes/config_change_"
	session := z.connect()
	check(t, session.CreateTopic(z.ctx, newTopic("a", 1), nil))
	set := func(config map[string]string) error {
		config["k"] += "v"
		return nil
	}
	check(t, session.UpdateTopicConfig(z.ctx, "a", set))
	failsWith(t, session.UpdateTopicConfig(z.ctx, "absent", set), zkclient.ErrNotFound)
	z.expect(notice+"0000000000", `{"version":2,"entity_path":"topics/a"}`)

	feed, err := session.FollowConfigChanges(z.ctx)
	check(t, err)
	defer feed.Close()
	z.put(notice+"1", `{"version":1,"entity_type":"topics","entity_name":"old"}`)
	z.put(notice+"2", `nonsense`)
	z.put(notice+"3", `{"version":2,"entity_path":"users/alice/clients/<default>"}`)
	z.put(notice+"4", `{"version":2,"entity_path":"topics/old"}`)
	changes, err := feed.Next(z.ctx)
	check(t, err)
	equal(t, changes, []zkclient.ConfigChange{{EntityType: "topics", Name: "old"}, {EntityType: "users", Name: "alice/clients/<default>"}})

	updated := make(chan error)
	go func() { updated <- session.UpdateTopicConfig(z.ctx, "a", set) }()
	changes, err = feed.Next(z.ctx)
	check(t, err)
	check(t, <-updated)
	equal(t, changes, []zkclient.ConfigChange{{EntityType: zkclient.EntityTopics, Name: "a"}})

	z.put("/config/topics/bad", `{"config":7}`)
	configs, err := session.AllTopicConfigs(z.ctx)
	check(t, err)
	equal(t, configs.Found, map[string]map[string]string{"a": {"k": "vv"}})
	equal(t, slices.Collect(maps.Keys(configs.Unreadable)), []string{"bad"})
}

func concurrentConfigEditsAreAllKept(t *testing.T, z *tree) {
	z.put("/brokers/topics/a", `{"partitions":{"0":[1]}}`)
	session := z.connect()
	var group errgroup.Group
	for i := range 8 {
		group.Go(func() error {
			return session.UpdateTopicConfig(z.ctx, "a", func(config map[string]string) error {
				config[strconv.Itoa(i)] = "set"
				return nil
			})
		})
	}
	check(t, group.Wait())
	config, err := session.TopicConfig(z.ctx, "a")
	check(t, err)
	equal(t, fmt.Sprint(slices.Sorted(maps.Keys(config))), "[0 1 2 3 4 5 6 7]")
}
