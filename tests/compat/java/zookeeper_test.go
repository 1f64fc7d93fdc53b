//go:build compat

package java

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"gregor/tests/internal/probe"
	"gregor/tools/apache"
)

// Before the Java client there were Scala ones, whose consumer keeps its group and offsets in ZooKeeper.
func TestScalaClients(t *testing.T) {
	// The log4j that it declares depends on jars that Maven Central lacks.
	scala := fetch(t, apache.Kafka("kafka_2.10", "0.8.0"), apache.Artifact{Group: "log4j", Name: "log4j", Version: "1.2.17"})
	c := startCluster(t, nil)
	c.createTopics(t, "old")
	c.write(t, "old", numbered("from go", 0, count))

	typed := numbered("from scala", 0, count)
	scala.feed(t, text(typed), "kafka.producer.ConsoleProducer", "--broker-list", c.bootstrap(), "--topic", "old",
		"--sync", "--compress", "--request-required-acks", "-1")
	stored := each(c.read(t, "old"), value)
	sameInAnyOrder(t, "the topic", stored, append(typed, numbered("from go", 0, count)...))

	sameInAnyOrder(t, "what the consumer printed", scala.run(t, "kafka.consumer.ConsoleConsumer", "--zookeeper", c.ZooKeeper(),
		"--topic", "old", "--group", "elders", "--from-beginning", "--max-messages", strconv.Itoa(len(stored))), stored)
	committed, err := c.Session().AllConsumerOffsets(patiently(t), "elders")
	probe.Must(t, err)
	byPartition := map[int32]int64{}
	for partition, offset := range committed.Found {
		byPartition[partition.Partition] = offset
	}
	probe.Equal(t, "offsets in ZooKeeper", byPartition, c.ends(t, "old"))
}

// The tools of 0.11 ask no broker: they write znodes, which the controller must act on.
func TestApacheToolsThroughZooKeeper(t *testing.T) {
	tools, c := fetch(t, apache.Kafka("kafka_2.11", "0.11.0.2")), startCluster(t, nil)
	tool := func(class, args string, files ...string) []string {
		t.Helper()
		return tools.run(t, "kafka.admin."+class, slices.Concat([]string{"--zookeeper", c.ZooKeeper()}, strings.Fields(args), files)...)
	}

	tool("TopicCommand", "--create --topic made --replica-assignment 0:1,0:1,0:1")
	await(t, "the topic is there", func() bool { return c.topics(t).Has("made") })
	c.write(t, "made", numbered("record", 0, count))
	want := each(c.read(t, "made"), whole)

	tool("ConfigCommand", "--alter --entity-type topics --entity-name made --add-config retention.ms=1000000")
	await(t, "the topic has the setting", func() bool { return c.setting(t, "made", "retention.ms") == "1000000" })

	tool("ReassignPartitionsCommand", "--execute --reassignment-json-file",
		writeFile(t, `{"version":1,"partitions":[{"topic":"made","partition":0,"replicas":[2,0]}]}`))
	await(t, "the partition has moved", func() bool { return slices.Equal(c.topics(t)["made"].Partitions[0].Replicas, []int32{2, 0}) })
	tool("PreferredReplicaLeaderElectionCommand", "")
	await(t, "the new replica leads", func() bool { return c.topics(t)["made"].Partitions[0].Leader == 2 })
	shows(t, tool("TopicCommand", "--describe --topic made"), "Configs:retention.ms=1000000", "Partition: 0 Leader: 2 Replicas: 2,0")
	sameLines(t, "the records", each(c.read(t, "made"), whole), want)

	tool("TopicCommand", "--delete --topic made")
	await(t, "the topic is gone", func() bool { return !c.topics(t).Has("made") })
}
