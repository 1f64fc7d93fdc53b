//go:build compat

package differential

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
)

var topicScenarios = []scenario{
	{"versions", kmsg.ApiVersions, askForVersions},
	{"metadata", kmsg.Metadata, askForMetadata},
	{"create", kmsg.CreateTopics, createTopics},
	{"grow", kmsg.CreatePartitions, createPartitions},
	{"delete", kmsg.DeleteTopics, deleteTopics},
	{"replicas", kmsg.ElectLeaders, manageReplicas},
}

func askForVersions(s *script) {
	s.ask("a client", &kmsg.ApiVersionsRequest{ClientSoftwareName: "probe", ClientSoftwareVersion: "1.0"})
	if s.round >= 3 {
		s.ask("an illegal client name", &kmsg.ApiVersionsRequest{ClientSoftwareName: "no way", ClientSoftwareVersion: "1.0"})
	}
	s.ask("the cluster", &kmsg.DescribeClusterRequest{EndpointType: 1})
	s.ask("the cluster's operations", &kmsg.DescribeClusterRequest{EndpointType: 1, IncludeClusterAuthorizedOperations: true})
}

func askForMetadata(s *script) {
	topic := s.topic("t", 3)
	for what, names := range inOrder(map[string][]string{
		"a topic": {topic}, "a topic twice": {topic, topic}, "an internal topic": {"__consumer_offsets"},
		"illegal topics": {"no way", "", ".", "..", strings.Repeat("x", 250)},
	}) {
		s.ask(what, probe.MetadataRequest(names...))
	}
	if s.round >= 4 { // Earlier versions always create.
		s.ask("an unknown topic", probe.MetadataRequest(s.name("absent")))
	}
	s.list("all topics", probe.MetadataRequest())
	s.list("an empty list", &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}})
	s.ask("operations", with(probe.MetadataRequest(topic, "no way"), func(r *kmsg.MetadataRequest) {
		r.IncludeClusterAuthorizedOperations, r.IncludeTopicAuthorizedOperations = true, true
	}))
	creating := func(name string) kmsg.Request {
		return with(probe.MetadataRequest(name), func(r *kmsg.MetadataRequest) { r.AllowAutoTopicCreation = true })
	}
	s.ask("creating a topic", creating(s.name("new.topic")))
	s.awaitTopic(s.name("new.topic"))
	s.ask("a created topic", probe.MetadataRequest(s.name("new.topic")))
	s.ask("creating a topic that collides", creating(s.name("new_topic")))
	s.ask("creating an illegal topic", creating("no way"))
	if s.round >= 10 {
		s.ask("a topic by id", &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: s.Metadata(topic).TopicID}, {Topic: &topic}}})
	}
}

func createTopics(s *script) {
	create := func(what string, topics ...kmsg.CreateTopicsRequestTopic) {
		s.ask(what, probe.CreateTopicsRequest(topics...))
	}
	create("a topic", newTopic(s.name("a.b"), 2, 1, "retention.ms=-1", "cleanup.policy=compact"))
	s.ask("a created topic", probe.MetadataRequest(s.name("a.b")))
	create("a topic that exists", newTopic(s.name("a.b"), 1, 1))
	create("a topic that collides", newTopic(s.name("a_b"), 1, 1))
	create("a topic twice", newTopic(s.name("twice"), 1, 1), newTopic(s.name("twice"), 2, 1))
	create("an internal topic", newTopic("__consumer_offsets", 1, 1))
	create("no topics")
	for _, name := range []string{"", ".", "no way", "é", strings.Repeat("x", 250)} {
		create("an illegal topic", newTopic(name, 1, 1))
	}
	// Validation is all that these need, and it leaves nothing behind.
	validate := func(what string, topic kmsg.CreateTopicsRequestTopic) {
		s.ask(what, with(probe.CreateTopicsRequest(topic), func(r *kmsg.CreateTopicsRequest) {
			r.Topics[0].Topic, r.ValidateOnly = s.name(fmt.Sprint("t", len(s.steps))), true
		}))
	}
	for _, shape := range [][2]int16{{0, 1}, {-1, 1}, {-2, 1}, {1, 0}, {1, -1}, {1, -2}, {1, 2}, {0, 0}, {-1, -1}} {
		validate(fmt.Sprintf("%d partitions of %d replicas", shape[0], shape[1]), newTopic("", int32(shape[0]), shape[1]))
	}
	for _, setting := range []string{"no.such.key=1", "retention.ms=soon", "retention.ms", "cleanup.policy=keep", "min.insync.replicas=0"} {
		validate(setting, newTopic("", 1, 1, setting))
	}
	type assignment = []kmsg.CreateTopicsRequestTopicReplicaAssignment
	for what, replicas := range inOrder(map[string]assignment{
		"an assignment": {{Replicas: []int32{0}}, {Partition: 1, Replicas: []int32{0}}}, "a replica twice": {{Replicas: []int32{0, 0}}},
		"a gap in the partitions": {{Partition: 1, Replicas: []int32{0}}},
		"a partition twice":       {{Replicas: []int32{0}}, {Replicas: []int32{0}}}, "uneven replicas": {{Replicas: []int32{0}}, {Partition: 1, Replicas: []int32{0, 1}}},
	}) {
		validate(what, kmsg.CreateTopicsRequestTopic{NumPartitions: -1, ReplicationFactor: -1, ReplicaAssignment: replicas})
	}
	// Version 0 cannot validate, and Kafka would store these and wait for a leader that never comes.
	if s.round >= 1 {
		validate("no replicas", kmsg.CreateTopicsRequestTopic{NumPartitions: -1, ReplicationFactor: -1, ReplicaAssignment: assignment{{Replicas: []int32{}}}})
		validate("an unknown broker", kmsg.CreateTopicsRequestTopic{NumPartitions: -1, ReplicationFactor: -1, ReplicaAssignment: assignment{{Replicas: []int32{7}}}})
	}
	validate("an assignment and a count", kmsg.CreateTopicsRequestTopic{NumPartitions: 1, ReplicationFactor: 1, ReplicaAssignment: assignment{{Replicas: []int32{0}}}})
	s.ask("no time to wait", &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{newTopic(s.name("hasty"), 1, 1)}})
	s.awaitTopic(s.name("hasty"))
}

func createPartitions(s *script) {
	topic := s.topic("t", 2)
	growth := func(topic string, count int32, replicas ...[]int32) *kmsg.CreatePartitionsRequest {
		entry := kmsg.CreatePartitionsRequestTopic{Topic: topic, Count: count}
		for _, r := range replicas {
			entry.Assignment = append(entry.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: r})
		}
		return &kmsg.CreatePartitionsRequest{TimeoutMillis: probe.TimeoutMillis, Topics: []kmsg.CreatePartitionsRequestTopic{entry}}
	}
	for _, count := range []int32{-1, 0, 1, 2, 3} {
		s.ask(fmt.Sprint(count, " partitions"), growth(topic, count))
	}
	s.ask("an unknown topic", growth(s.name("absent"), 2))
	s.ask("an illegal topic", growth("no way", 2))
	s.ask("a topic twice", with(growth(topic, 9), func(r *kmsg.CreatePartitionsRequest) { r.Topics = append(r.Topics, r.Topics...) }))
	s.ask("validation", with(growth(topic, 9), func(r *kmsg.CreatePartitionsRequest) { r.ValidateOnly = true }))
	s.ask("too short an assignment", growth(topic, 5, []int32{0}))
	s.ask("an unknown broker", growth(topic, 4, []int32{7}))
	s.ask("a replica twice", growth(topic, 4, []int32{0, 0}))
	s.ask("no replicas", growth(topic, 4, []int32{}))
	s.ask("an assignment", growth(topic, 4, []int32{0}))
	s.ask("a grown topic", probe.MetadataRequest(topic))
}

func deleteTopics(s *script) {
	remove := func(what string, names ...string) {
		request := &kmsg.DeleteTopicsRequest{TimeoutMillis: probe.TimeoutMillis, TopicNames: names}
		for _, name := range names {
			request.Topics = append(request.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
		}
		s.ask(what, request)
	}
	if s.round >= 6 {
		id := s.Metadata(s.topic("by id", 1)).TopicID
		for what, entry := range inOrder(map[string]kmsg.DeleteTopicsRequestTopic{
			"a name and an id": {Topic: new(s.name("by id")), TopicID: id}, "an id": {TopicID: id}, "an unknown id": {TopicID: [16]byte{7}}, "no name or id": {},
		}) {
			s.ask(what, &kmsg.DeleteTopicsRequest{TimeoutMillis: probe.TimeoutMillis, Topics: []kmsg.DeleteTopicsRequestTopic{entry}})
		}
	}
	topic := s.topic("t", 2)
	s.fill(topic, probe.Uncompressed)
	remove("a topic", topic)
	remove("a deleted topic", topic)
	remove("an illegal topic", "no way", "")
	remove("no topics")
	s.readBack("a deleted topic", topic)
	s.readBack("a topic created again", s.topic("t", 1))
	remove("a topic twice", topic, topic)
}

func manageReplicas(s *script) {
	topic := s.topic("t", 1)
	s.fill(topic, probe.Uncompressed)
	dir := s.ask("no topics", &kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{}}).(*kmsg.DescribeLogDirsResponse).Dirs[0].Dir
	s.list("all topics", &kmsg.DescribeLogDirsRequest{})
	move := func(what, dir string, of target) {
		s.ask(what, &kmsg.AlterReplicaLogDirsRequest{Dirs: []kmsg.AlterReplicaLogDirsRequestDir{
			{Dir: dir, Topics: []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: of.topic, Partitions: []int32{of.partition}}}},
		}})
	}
	reassign := func(what string, of target, replicas []int32) {
		s.ask(what, &kmsg.AlterPartitionAssignmentsRequest{TimeoutMillis: probe.TimeoutMillis, Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{
			{Topic: of.topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: of.partition, Replicas: replicas}}},
		}})
	}
	elect := func(what string, kind int8, of target) {
		s.ask(what, &kmsg.ElectLeadersRequest{ElectionType: kind, TimeoutMillis: probe.TimeoutMillis, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: of.topic, Partitions: []int32{of.partition}}}})
	}
	for _, of := range s.targets(topic) {
		s.ask(of.what, &kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{{Topic: of.topic, Partitions: []int32{of.partition}}}})
		move(of.what, dir, of)
		elect(of.what, 0, of)
		elect(of.what+", uncleanly", int8(min(s.round, 1)), of)
		s.ask(of.what, &kmsg.ListPartitionReassignmentsRequest{Topics: []kmsg.ListPartitionReassignmentsRequestTopic{{Topic: of.topic, Partitions: []int32{of.partition}}}})
		reassign("cancelling for "+of.what, of, nil)
		reassign(of.what, of, []int32{0})
	}
	first := target{topic: topic}
	move("an unknown dir", dir+"-absent", first)
	elect("an unknown kind of election", 2, first)
	s.list("all topics", &kmsg.ElectLeadersRequest{TimeoutMillis: probe.TimeoutMillis})
	for _, replicas := range [][]int32{{}, {0, 0}, {-1}, {7}} {
		reassign(fmt.Sprint("replicas ", replicas), first, replicas)
	}
	s.list("all topics", kmsg.NewPtrListPartitionReassignmentsRequest())
}
