package consumer

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
	"gregor/tools/cli"
	"gregor/tools/client"
	"gregor/tools/offsets"
)

const (
	allPartitions = -1

	// How often to look for new partitions: quickly at first, as the topic may be
	// only a moment away.
	firstLookAfter = 25 * time.Millisecond
	lookEvery      = time.Second
)

// subscription tells a reader of every partition that was asked for, including
// those that appear later.
type subscription struct {
	cmd    *cobra.Command
	client *client.Client
	reader reader

	topic         string
	pattern       *regexp.Regexp // nil if there is one topic
	exclude       bool           // the pattern says which topics not to read
	internal      bool           // it applies to the cluster's own topics too
	partition     int32
	create        bool
	readCommitted bool
	start         int64 // an offset, or one end of the log

	seen, atFirst map[string]int32 // how many partitions each topic has, and had at the first look
	anyFound      atomic.Bool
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
			if err := s.report(ctx, topics); err != nil {
				return err
			}
		} else if time.Since(heard) >= s.client.Timeout {
			return fmt.Errorf("no broker has answered for %v; check that they are running, or raise default.api.timeout.ms", s.client.Timeout)
		}
	}
}

// begin reports the partitions that are there now.
func (s *subscription) begin(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.client.Timeout)
	defer cancel()
	topics, err := s.metadata(ctx)
	if err != nil {
		return client.Explain(err)
	}
	if err := s.report(ctx, topics); err != nil {
		return err
	}
	switch {
	case len(s.seen) > 0:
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

func (s *subscription) matches(topic kmsg.MetadataResponseTopic) bool {
	return s.pattern == nil || (s.internal || !topic.IsInternal) && s.pattern.MatchString(*topic.Topic) != s.exclude
}

// report tells the reader of the partitions that have not been seen before.
func (s *subscription) report(ctx context.Context, topics []kmsg.MetadataResponseTopic) error {
	var added []protocol.TopicPartition
	for _, topic := range topics {
		name, count := *topic.Topic, int32(len(topic.Partitions))
		if !s.matches(topic) {
			continue
		}
		if err := kerr.ErrorForCode(topic.ErrorCode); err != nil && !kerr.IsRetriable(err) {
			return fmt.Errorf("cannot read topic %q: %w", name, client.Explain(err))
		}
		if count <= s.seen[name] {
			continue
		}
		if s.partition >= count {
			return fmt.Errorf("topic %q has no partition %d; give --partition from 0 to %d", name, s.partition, count-1)
		}
		for partition := s.seen[name]; partition < count; partition++ {
			if s.partition == allPartitions || s.partition == partition {
				added = append(added, protocol.TopicPartition{Topic: name, Partition: partition})
			}
		}
		s.seen[name] = count
	}
	if s.atFirst == nil {
		s.atFirst = maps.Clone(s.seen)
	}
	if len(added) == 0 {
		return nil
	}
	s.anyFound.Store(true)
	return s.reader.found(ctx, added)
}

// startOf returns the end of its log at which a partition is read, failing an offset.
// All that a partition holds is new if it appeared after the first look.
func (s *subscription) startOf(p protocol.TopicPartition) int64 {
	if s.start == offsets.Latest && p.Partition < s.atFirst[p.Topic] {
		return offsets.Latest
	}
	return offsets.Earliest
}
