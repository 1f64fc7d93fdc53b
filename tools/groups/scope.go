package groups

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"gregor/protocol"
	"gregor/tools/cli"
	"gregor/tools/offsets"
)

// wholeTopic stands for every partition.
const wholeTopic = -1

// scope is the partitions that --topic names.
type scope []protocol.TopicPartition

func parseScope(topics []string) (s scope, _ error) {
	for _, text := range topics {
		topic, list, narrowed := strings.Cut(text, ":")
		if topic == "" || strings.Contains(topic, ",") {
			return nil, fmt.Errorf("--topic %q is not one topic; give the flag once for each", text)
		}
		if !narrowed {
			s = append(s, protocol.TopicPartition{Topic: topic, Partition: wholeTopic})
			continue
		}
		ids, err := cli.ParseIDs(fmt.Sprintf("--topic %q", text), list)
		if err != nil {
			return nil, err
		}
		s = append(s, offsets.Flatten(map[string][]int32{topic: ids})...)
	}
	return s, nil
}

func (s scope) contains(p protocol.TopicPartition) bool {
	return slices.Contains(s, p) || slices.Contains(s, protocol.TopicPartition{Topic: p.Topic, Partition: wholeTopic})
}

// partitions returns the partitions, sorted, and fails unless all that are named exist.
func (s scope) partitions(ctx context.Context, c *cluster) ([]protocol.TopicPartition, error) {
	layout, err := c.layout(ctx, offsets.Topics(s))
	if err != nil {
		return nil, err
	}
	for _, p := range s {
		if err := layout.Require(protocol.TopicPartition{Topic: p.Topic, Partition: max(p.Partition, 0)}); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(layout.Partitions(), func(p protocol.TopicPartition) bool { return !s.contains(p) }), nil
}

func (c *cluster) layout(ctx context.Context, topics []string) (offsets.Layout, error) {
	brokers, err := c.brokers(ctx)
	if err != nil {
		return nil, err
	}
	return offsets.Look(ctx, brokers, topics)
}
