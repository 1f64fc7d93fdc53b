package producer

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tools/client"
)

const (
	// unknownTopicGrace lets news of a topic that was just created reach the broker we ask.
	unknownTopicGrace = 2 * time.Second

	// defaultMessageBytes is assumed of a topic whose settings may not be read.
	defaultMessageBytes = 1_000_012
)

// prepareTopic has the topic created if it is missing, waits until it has
// partitions, and lowers the limit to what it accepts. A batch over that
// would take good lines down with it.
func prepareTopic(ctx context.Context, c *client.Client, topic string, s *settings) error {
	ctx, cancel := context.WithTimeout(ctx, s.maxBlock)
	defer cancel()
	start := time.Now()
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		err := requestTopic(ctx, c, topic)
		if err == nil {
			err = learnLimit(ctx, c, topic, &s.limit)
		}
		if err == nil {
			return nil
		}
		if errors.Is(err, kerr.UnknownTopicOrPartition) && time.Since(start) > unknownTopicGrace {
			return fmt.Errorf("topic %q does not exist and the cluster did not create it; create it with kafka-topics.sh --create", topic)
		}
		if kerr.IsRetriable(err) {
			select {
			case <-time.After(pause):
				continue
			case <-ctx.Done():
			}
		}
		return fmt.Errorf("cannot write to topic %q: %w", topic, client.Explain(err))
	}
}

func requestTopic(ctx context.Context, c *client.Client, topic string) error {
	topics, err := c.Topics(ctx, []string{topic}, true)
	switch {
	case err != nil:
		return err
	case len(topics) == 0:
		return kerr.UnknownTopicOrPartition
	}
	return kerr.ErrorForCode(topics[0].ErrorCode)
}

func learnLimit(ctx context.Context, c *client.Client, topic string, limit *sizeLimit) error {
	configs, err := c.TopicConfigs(ctx, topic)
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		limit.lower(defaultMessageBytes, "the default max.message.bytes")
		return nil
	}
	if err != nil {
		return err
	}
	if _, known := configs[topic]; !known {
		return kerr.UnknownTopicOrPartition
	}
	for _, config := range configs[topic] {
		if bytes, ok := sizeOf(config); ok && (config.Name == "max.message.bytes" || config.Name == "segment.bytes") {
			limit.lower(bytes, "the topic's "+config.Name)
		}
	}
	return nil
}

func sizeOf(config kmsg.DescribeConfigsResponseResourceConfig) (int64, bool) {
	if config.Value == nil {
		return 0, false
	}
	bytes, err := strconv.ParseInt(*config.Value, 10, 64)
	return bytes, err == nil
}
