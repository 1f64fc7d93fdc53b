package api

import (
	"cmp"
	"context"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/group"
	"gregor/protocol"
)

// OffsetCommit differs from Kafka's in that the answer waits for the disk,
// unless flush.on.ack is off. Commits that arrive together on a connection are
// appended in order and then awaited, so they share a sync.

// stagedCommit has been appended, or refused, and has yet to be answered.
type stagedCommit struct {
	correlationID int32
	version       int16
	offsets       []group.Offset
	mark          group.Mark
	err           error
}

func (s *session) stageCommit(raw protocol.Request) error {
	request := kmsg.NewOffsetCommitRequest()
	if err := raw.Decode(&request); err != nil {
		return err
	}
	commit := group.Commit{Claim: claim(request.Generation, request.MemberID, request.InstanceID)}
	if retention := request.RetentionTimeMillis; retention != -1 {
		const longest = math.MaxInt64 / int64(time.Millisecond)
		commit.Retention = new(time.Duration(min(max(retention, 0), longest)) * time.Millisecond)
	}
	for _, topic := range request.Topics {
		commit.Offsets = slices.Grow(commit.Offsets, len(topic.Partitions))
		for _, p := range topic.Partitions {
			commit.Offsets = append(commit.Offsets, group.Offset{
				TopicPartition: protocol.TopicPartition{Topic: topic.Topic, Partition: p.Partition},
				Offset:         p.Offset, LeaderEpoch: p.LeaderEpoch, Metadata: orEmpty(p.Metadata), Time: p.Timestamp,
			})
		}
	}
	staged := stagedCommit{correlationID: raw.CorrelationID, version: raw.Version, offsets: commit.Offsets}
	staged.mark, staged.err = s.commit(request.Group, commit, raw.Version)
	s.commits = append(s.commits, staged)
	return nil
}

func (s *session) commit(id string, commit group.Commit, version int16) (group.Mark, error) {
	if err := s.checkCommit(id, commit.Offsets); err != nil {
		return group.Mark{}, err
	}
	if version == 0 {
		return group.Mark{}, s.commitToZooKeeper(id, commit.Offsets)
	}
	return s.Groups.Commit(id, commit)
}

// withCommitTimeout is for waits that follow one another, and so must share the timeout.
func (s *session) withCommitTimeout() (context.Context, context.CancelFunc) {
	return context.WithTimeout(s.ctx, s.Settings.Groups.CommitTimeout)
}

// finishCommits answers the staged commits.
func (s *session) finishCommits() error {
	if len(s.commits) == 0 {
		return nil
	}
	// The wait must not hold up the answers before these.
	err := s.conn.Flush()
	ctx, cancel := s.withCommitTimeout()
	defer cancel()
	for _, c := range s.commits {
		outcome := cmp.Or(c.err, c.mark.Await(ctx))
		response := kmsg.OffsetCommitResponse{Version: c.version}
		for name, offsets := range topicRuns(c.offsets) {
			topic := kmsg.OffsetCommitResponseTopic{Topic: name, Partitions: make([]kmsg.OffsetCommitResponseTopicPartition, len(offsets))}
			for i, o := range offsets {
				topic.Partitions[i].Partition, topic.Partitions[i].ErrorCode = o.Partition, errorCode(cmp.Or(o.Err, outcome))
			}
			response.Topics = append(response.Topics, topic)
		}
		s.respond(c.correlationID, &response)
	}
	s.commits = nil
	return err
}

// topicRuns yields each run of offsets that have one topic.
func topicRuns(offsets []group.Offset) iter.Seq2[string, []group.Offset] {
	return func(yield func(string, []group.Offset) bool) {
		for start, end := 0, 1; start < len(offsets); end++ {
			if end == len(offsets) || offsets[end].Topic != offsets[start].Topic {
				if !yield(offsets[start].Topic, offsets[start:end]) {
					return
				}
				start = end
			}
		}
	}
}

func orEmpty(text *string) string {
	if text == nil {
		return ""
	}
	return *text
}
