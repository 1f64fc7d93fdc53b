//go:build compat

package java

import (
	"cmp"
	"maps"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/tests/internal/probe"
)

func TestMirrorMaker2(t *testing.T) {
	const topic, remote = "orders", "east.orders"
	mirrorMaker := fetchConnect(t)
	east, west := startCluster(t, nil), startCluster(t, nil)
	east.createTopics(t, topic)
	east.write(t, topic, numbered("early", 0, count))

	jvm := mirrorMaker.start(t, "org.apache.kafka.connect.mirror.MirrorMaker", propertiesFile(t, probe.Settings{
		"clusters": "east, west", "east.bootstrap.servers": east.bootstrap(), "west.bootstrap.servers": west.bootstrap(),
		"east->west.enabled": "true", "east->west.topics": topic, "west->east.emit.heartbeats.enabled": "false",
		"replication.factor": "3", "offset.storage.partitions": "3", "west.plugin.discovery": "service_load",
		"sync.group.offsets.enabled": "true", "offset.lag.max": "0", "west.offset.flush.interval.ms": "500",
		"refresh.topics.interval.seconds": "1", "refresh.groups.interval.seconds": "1", "sync.topic.configs.interval.seconds": "1",
		"emit.checkpoints.interval.seconds": "1", "sync.group.offsets.interval.seconds": "1",
	}))
	awaitCopy := func() {
		t.Helper()
		want := each(east.read(t, topic), whole)
		await(t, "the topic is mirrored", func() bool { return west.topics(t).Has(remote) && len(west.read(t, remote)) >= len(want) }, jvm)
		sameLines(t, "the mirror", each(west.read(t, remote), whole), want)
	}
	awaitCopy()
	east.write(t, topic, numbered("late", 0, count))
	awaitCopy()

	ends, err := east.admin.ListEndOffsets(patiently(t), topic)
	probe.Must(t, err)
	probe.Must(t, east.admin.CommitAllOffsets(patiently(t), "readers", ends.Offsets()))
	await(t, "the group's offsets are translated", func() bool {
		return maps.Equal(west.committed(t, "readers", remote), west.ends(t, remote))
	}, jvm)

	_, err = east.admin.AlterTopicConfigs(patiently(t), []kadm.AlterConfig{{Name: "retention.ms", Value: new("123456789")}}, topic)
	probe.Must(t, err)
	await(t, "the topic's setting is mirrored", func() bool { return west.setting(t, remote, "retention.ms") == "123456789" }, jvm)

	added, err := east.admin.CreatePartitions(patiently(t), 1, topic)
	probe.Must(t, cmp.Or(err, added.Error()))
	await(t, "the new partition is mirrored", func() bool { return len(west.topics(t)[remote].Partitions) == partitions+1 }, jvm)
	producer := east.connect(t, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	probe.Must(t, producer.ProduceSync(patiently(t), &kgo.Record{Topic: topic, Partition: partitions, Value: []byte("last")}).FirstErr())
	await(t, "its record is mirrored", func() bool { return west.ends(t, remote)[partitions] == 1 }, jvm)

	await(t, "heartbeats arrive", func() bool { return west.topics(t).Has("heartbeats") && len(west.read(t, "heartbeats")) > 0 }, jvm)
}
