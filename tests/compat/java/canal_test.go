//go:build compat

package java

import (
	"encoding/json"
	"fmt"
	"strconv"
	"testing"

	"gregor/tests/internal/probe"
	"gregor/tools/apache"
)

// Canal promises that the changes to a row are in one partition, in order.
func TestCanalProducer(t *testing.T) {
	var artifacts []apache.Artifact
	for _, name := range []string{"connector.kafka", "connector.core", "canal.protocol"} {
		artifacts = append(artifacts, apache.Artifact{Group: "com.alibaba.otter", Name: name, Version: "1.1.7"})
	}
	canal := fetch(t, artifacts...).with(t, "CanalChanges.java")
	c := startCluster(t, nil)
	c.createTopics(t, "changes")

	settings := propertiesFile(t, probe.Settings{
		"kafka.bootstrap.servers": c.bootstrap(), "kafka.acks": "all", "kafka.max.in.flight.requests.per.connection": "1",
		"canal.mq.flatMessage": "true",
	})
	sameLines(t, "batches", canal.run(t, "CanalChanges", settings, "changes", strconv.Itoa(count)),
		[]string{"commit INSERT", "commit UPDATE", "commit DELETE"})

	histories, homes := map[string][]string{}, map[string]int32{}
	for _, r := range c.read(t, "changes") {
		var message struct {
			Database, Table, Type string
			Data                  []struct{ ID, Item string }
		}
		probe.Must(t, json.Unmarshal(r.Value, &message))
		row := probe.Only(t, message.Data)
		name := fmt.Sprintf("%s.%s %s %s", message.Database, message.Table, row.ID, row.Item)
		if home, known := homes[name]; known && home != r.Partition {
			t.Errorf("%s is in partitions %d and %d", name, home, r.Partition)
		}
		histories[name], homes[name] = append(histories[name], message.Type), r.Partition
	}
	probe.Equal(t, "rows", len(histories), count)
	for id := range count {
		name := fmt.Sprintf("shop.orders %d item %d", id, id)
		probe.Equal(t, name, histories[name], []string{"INSERT", "UPDATE", "DELETE"})
	}
	for partition, end := range c.ends(t, "changes") {
		if end == 0 {
			t.Errorf("partition %d is empty", partition)
		}
	}
}
