package topics

import (
	"slices"

	"gregor/tools/cli"
	"gregor/zkclient"
)

type nameJSON struct {
	Topic             string `json:"topic"`
	MarkedForDeletion bool   `json:"markedForDeletion,omitempty"`
}

type topicJSON struct {
	nameJSON
	ID                zkclient.UUID     `json:"topicId,omitzero"`
	PartitionCount    int               `json:"partitionCount"`
	ReplicationFactor int               `json:"replicationFactor"`
	Configs           map[string]string `json:"configs"`
	Partitions        []partitionJSON   `json:"partitions,omitempty"`
}

type partitionJSON struct {
	Partition int32   `json:"partition"`
	Leader    int32   `json:"leader"`
	Replicas  []int32 `json:"replicas"`
	ISR       []int32 `json:"isr"`
}

func listJSON(names, marked []string) string {
	list := make([]nameJSON, len(names))
	for i, name := range names {
		list[i] = nameJSON{name, slices.Contains(marked, name)}
	}
	return cli.JSON(list)
}

func describeJSON(topics []shownTopic, marked []string) string {
	list := make([]topicJSON, len(topics))
	for i, topic := range topics {
		list[i] = topicJSON{
			nameJSON: nameJSON{topic.name, slices.Contains(marked, topic.name)}, ID: topic.id,
			PartitionCount: len(topic.partitions), ReplicationFactor: topic.factor(), Configs: topic.overrides,
		}
		for _, p := range topic.shown {
			list[i].Partitions = append(list[i].Partitions, partitionJSON{p.id, p.leader, p.replicas, append([]int32{}, p.isr...)})
		}
	}
	return cli.JSON(list)
}
