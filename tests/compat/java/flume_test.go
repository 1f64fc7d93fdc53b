//go:build compat

package java

import (
	"maps"
	"os"
	"path/filepath"
	"testing"

	"gregor/tests/internal/probe"
	"gregor/tools/apache"
	"gregor/zkclient/zktest"
)

const flumeVersion = "1.11.0"

// One agent takes files into a topic, and another takes the topic into a file.
func TestFlumePipeline(t *testing.T) {
	flume := fetch(t,
		apache.Artifact{Group: "org.apache.flume", Name: "flume-ng-node", Version: flumeVersion},
		apache.Artifact{Group: "org.apache.flume.flume-ng-sinks", Name: "flume-ng-kafka-sink", Version: flumeVersion},
		apache.Artifact{Group: "org.apache.flume.flume-ng-sources", Name: "flume-kafka-source", Version: flumeVersion})
	startAgent := func(settings probe.Settings) *zktest.JVM {
		return flume.start(t, "org.apache.flume.node.Application", "--name", "a", "--no-reload-conf", "--conf-file", propertiesFile(t, settings, probe.Settings{
			"a.sources": "in", "a.channels": "queue", "a.sinks": "out", "a.sources.in.channels": "queue", "a.sinks.out.channel": "queue",
			"a.channels.queue.type": "memory", "a.channels.queue.capacity": "10000", "a.channels.queue.transactionCapacity": "1000",
		}))
	}
	c, spool, rolled := startCluster(t, nil), t.TempDir(), t.TempDir()
	c.createTopics(t, "events")
	events := numbered("event", 0, 5000)
	probe.Must(t, os.WriteFile(filepath.Join(spool, "events.log"), []byte(text(events)), 0o600))

	collector := startAgent(probe.Settings{
		"a.sources.in.type": "spooldir", "a.sources.in.spoolDir": spool,
		"a.sinks.out.type": "org.apache.flume.sink.kafka.KafkaSink", "a.sinks.out.kafka.bootstrap.servers": c.bootstrap(),
		"a.sinks.out.kafka.topic": "events", "a.sinks.out.kafka.producer.acks": "all", "a.sinks.out.kafka.producer.compression.type": "snappy",
	})
	archiver := startAgent(probe.Settings{
		"a.sources.in.type": "org.apache.flume.source.kafka.KafkaSource", "a.sources.in.kafka.bootstrap.servers": c.bootstrap(),
		"a.sources.in.kafka.topics": "events", "a.sources.in.kafka.consumer.auto.offset.reset": "earliest",
		"a.sinks.out.type": "file_roll", "a.sinks.out.sink.directory": rolled, "a.sinks.out.sink.rollInterval": "0",
	})
	archived := func() (all []string) {
		files, err := os.ReadDir(rolled)
		probe.Must(t, err)
		for _, file := range files {
			all = append(all, linesOf(t, filepath.Join(rolled, file.Name()))...)
		}
		return all
	}
	await(t, "every event is archived", func() bool { return len(archived()) >= len(events) }, collector, archiver)
	await(t, "the source has committed", func() bool { return maps.Equal(c.committed(t, "flume", "events"), c.ends(t, "events")) }, archiver)
	sameInAnyOrder(t, "the topic", each(c.read(t, "events"), value), events)
	sameInAnyOrder(t, "the archive", archived(), events)
}
