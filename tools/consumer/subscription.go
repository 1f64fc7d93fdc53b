package consumer

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tools/cli"
	"gregor/tools/client"
)

const (
	allPartitions = -1

	// Kafka's names for the two ends of a log, which kgo.Offset.At knows too.
	latest   = -1
	earliest = -2

	// How often to look for new partitions: quickly at first, as the topic may be
	// only a moment away.
	firstLookAfter = 25 * time.Millisecond
	lookEvery      = time.Second
)

// subscription keeps the client reading every partition that was asked for,
// including those that appear later.
type subscription struct {
	cmd    *cobra.Command
	client *client.Client

	topic     string
	pattern   *regexp.Regexp // nil if there is one topic
	partition int32
	create    bool
	// start applies to the partitions that are there at the first look. All that a
	// later one holds is new, so it is read from its beginning.
	start int64

	assigned map[string]int32 // how many partitions of each topic have been seen
	looked   bool
}

// follow looks for partitions until ctx ends, or the cluster has been out of
// reach for the client's timeout.
func (s *subscription) follow(ctx context.Context) error {
	heard := time.Now()
	for pause := firstLookAfter; ; pause = min(2*pause, lookEvery) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil
		}
		attempt, cancel := context.WithTimeout(ctx, min(s.client.Timeout, 5*lookEvery))
		topics, err := s.metadata(attempt)
		cancel()
		if err == nil {
			heard = time.Now()
			if err := s.assign(ctx, topics); err != nil {
				return err
			}
		} else if time.Since(heard) >= s.client.Timeout {
			return fmt.Errorf("no broker has answered for %v; check that they are running, or raise default.api.timeout.ms", s.client.Timeout)
		}
	}
}

// begin assigns the partitions that are there now.
func (s *subscription) begin(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.client.Timeout)
	defer cancel()
	topics, err := s.metadata(ctx)
	if err != nil {
		return client.Explain(err)
	}
	if err := s.assign(ctx, topics); err != nil {
		return err
	}
	s.looked = true
	switch {
	case len(s.assigned) > 0:
	case s.pattern != nil:
		cli.Warn(s.cmd, "no topic matches yet; waiting for one")
	default:
		cli.Warn(s.cmd, "topic %q does not exist yet; waiting for it", s.topic)
	}
	return nil
}

func (s *subscription) metadata(ctx context.Context) ([]kmsg.MetadataResponseTopic, error) {
	if s.pattern != nil {
		return s.client.Topics(ctx, nil, false)
	}
	return s.client.Topics(ctx, []string{s.topic}, s.create)
}

func (s *subscription) assign(ctx context.Context, topics []kmsg.MetadataResponseTopic) error {
	added := map[string]map[int32]kgo.Offset{}
	for _, topic := range topics {
		name, count := *topic.Topic, int32(len(topic.Partitions))
		if s.pattern != nil && (topic.IsInternal || !s.pattern.MatchString(name)) {
			continue
		}
		if err := kerr.ErrorForCode(topic.ErrorCode); err != nil && !kerr.IsRetriable(err) {
			return fmt.Errorf("cannot read topic %q: %w", name, client.Explain(err))
		}
		if count <= s.assigned[name] {
			continue
		}
		if s.partition >= count {
			return fmt.Errorf("topic %q has no partition %d; give --partition from 0 to %d", name, s.partition, count-1)
		}
		for partition := s.assigned[name]; partition < count; partition++ {
			if s.partition != allPartitions && s.partition != partition {
				continue
			}
			offset, err := s.startOffset(ctx)
			if err != nil {
				return err
			}
			if added[name] == nil {
				added[name] = map[int32]kgo.Offset{}
			}
			added[name][partition] = kgo.NewOffset().At(offset)
		}
		s.assigned[name] = count
	}
	if len(added) > 0 {
		s.client.AddConsumePartitions(added)
	}
	return nil
}

// startOffset keeps --offset from passing the end, where the client would go
// back to the beginning.
func (s *subscription) startOffset(ctx context.Context) (int64, error) {
	if !s.looked && s.start == latest {
		return latest, nil
	}
	if s.start < 0 {
		return earliest, nil
	}
	ends, err := kadm.NewClient(s.client.Client).ListEndOffsets(ctx, s.topic)
	end, found := ends.Lookup(s.topic, s.partition)
	if !found || end.Err != nil {
		return 0, fmt.Errorf("cannot find the end of partition %d: %w", s.partition,
			client.Explain(cmp.Or[error](end.Err, err, kerr.LeaderNotAvailable)))
	}
	if s.start > end.Offset {
		cli.Warn(s.cmd, "partition %d ends at offset %d; starting there", s.partition, end.Offset)
	}
	return min(s.start, end.Offset), nil
}
