package history

import (
	"context"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// Each of the first two has two members. The third has none, and only holds offsets.
	copiers, members, committers = "copiers", "members", "committers"

	sessionTimeout = 3 * time.Second
)

var followed = []topic{events, ledger, table}

func (l *life) subscribe(reader Reader) error {
	isolation := kgo.ReadUncommitted()
	if reader.ReadCommitted {
		isolation = kgo.ReadCommitted()
	}
	var names []string
	for _, t := range followed {
		names = append(names, t.name)
	}
	return l.connect(kgo.ConsumeTopics(names...), kgo.FetchIsolationLevel(isolation), fromStart)
}

var fromStart = kgo.ConsumeResetOffset(kgo.NewOffset().AtStart())

// follow is a consumer outside any group.
func follow(readCommitted bool) func(*life) error {
	return func(l *life) error {
		reader := Reader{Name: l.name, ReadCommitted: readCommitted}
		if err := l.subscribe(reader); err != nil {
			return err
		}
		return l.repeat(math.MaxInt32/2, func() error {
			if len(l.poll(reader, 0)) > 0 {
				l.succeed()
			}
			return nil
		})
	}
}

func inGroup(name string) []kgo.Opt {
	return []kgo.Opt{
		kgo.ConsumerGroup(name), kgo.ConsumeTopics(events.name), fromStart, kgo.DisableAutoCommit(),
		kgo.SessionTimeout(sessionTimeout), kgo.RebalanceTimeout(sessionTimeout), kgo.HeartbeatInterval(sessionTimeout / 4),
	}
}

// copyEvents copies events to the ledger exactly once, with its offsets in its transactions.
func copyEvents(l *life) error {
	session, err := kgo.NewGroupTransactSession(l.clientOptions(append(inGroup(copiers), l.transactional()...)...)...)
	if err != nil {
		return err
	}
	l.client = session.Client()
	defer l.leave()
	// Taking over the transactional id ends what the last life left open, which would hold the offsets back.
	if _, _, err := l.client.ProducerID(l.ctx); err != nil {
		return err
	}
	return l.repeat(200, func() error {
		var writes []Write
		for _, read := range l.poll(Reader{Name: copiers}, maxPending) {
			w := l.compose(ledger)
			w.CopyOf = read.ID
			writes = append(writes, w)
		}
		if writes == nil {
			return nil
		}
		return l.transaction(writes, func(ctx context.Context, try kgo.TransactionEndTry) error {
			committed, err := session.End(ctx, try)
			if err == nil && try == kgo.TryCommit && !committed {
				return errRebalanced
			}
			return err
		})
	})
}

// leave says goodbye to the group, most of the time.
func (l *life) leave() {
	if l.random.IntN(4) > 0 {
		ctx, cancel := context.WithTimeout(l.ctx, requestTimeout)
		defer cancel()
		_ = l.client.LeaveGroupContext(ctx) // or its session runs out
	}
}

// consumeInGroup commits what it has read.
func consumeInGroup(l *life) error {
	if err := l.connect(inGroup(members)...); err != nil {
		return err
	}
	defer l.leave()
	return l.repeat(100, func() error {
		reads := l.poll(Reader{Name: members}, 0)
		if reads == nil {
			return nil
		}
		last := reads[len(reads)-1]
		offsets := map[string]map[int32]kgo.EpochOffset{events.name: {last.Partition.Partition: {Epoch: -1, Offset: last.Offset + 1}}}
		l.commit(Position{members, last.Partition, last.Offset + 1}, func() (response *kmsg.OffsetCommitResponse) {
			l.client.CommitOffsetsSync(l.ctx, offsets, func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, answer *kmsg.OffsetCommitResponse, err error) {
				if err == nil {
					response = answer
				}
			})
			return response
		})
		return nil
	})
}

// commit records the request that send makes, and reports whether it was acknowledged.
func (l *life) commit(position Position, send func() *kmsg.OffsetCommitResponse) bool {
	commit, unanswered := Commit{Position: position, Span: Span{Begin: l.now()}}, l.unanswered.Load()
	if response := send(); response != nil && len(response.Topics) == 1 && response.Topics[0].Partitions[0].ErrorCode == 0 {
		commit.Outcome = Acknowledged
		l.succeed()
	}
	commit.End, commit.Repeated = l.now(), l.unanswered.Load() > unanswered
	l.record(func(h *History) { h.Commits = append(h.Commits, commit) })
	return commit.Outcome == Acknowledged
}

// commitAndFetch commits one partition's offset and reads all back from the same broker. A deposed
// coordinator may give old offsets, but cannot have a commit acknowledged, so this one must know all earlier ones.
func commitAndFetch(l *life) error {
	if err := l.connect(); err != nil {
		return err
	}
	var coordinator *kgo.Broker
	return l.repeat(math.MaxInt32/2, func() error {
		if coordinator == nil {
			found, err := (&kmsg.FindCoordinatorRequest{CoordinatorKey: committers}).RequestWith(l.ctx, l.client)
			if err != nil || found.ErrorCode != 0 {
				return nil //nolint:nilerr // the next step asks again
			}
			coordinator = l.client.Broker(int(found.NodeID))
		}
		t := followed[l.random.IntN(len(followed))]
		begin := l.now()
		position := Position{committers, t.partition(l.random.Int32N(t.partitions)), begin}
		if !l.commit(position, func() *kmsg.OffsetCommitResponse {
			response, _ := commitRequest(position).RequestWith(l.ctx, coordinator) // nil after an error
			return response
		}) {
			coordinator = nil
		} else if offsets, err := fetchOffsets(l.ctx, coordinator, committers); err == nil {
			l.recordFetches(committers, offsets, begin)
		}
		return nil
	})
}

func commitRequest(position Position) *kmsg.OffsetCommitRequest {
	partition := kmsg.NewOffsetCommitRequestTopicPartition()
	partition.Partition, partition.Offset = position.Partition.Partition, position.Offset
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group = position.Group
	request.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: position.Partition.Topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{partition}}}
	return request
}

// fetchOffsets returns a group's stable offset in each followed partition.
func fetchOffsets(ctx context.Context, from kmsg.Requestor, group string) (map[Partition]int64, error) {
	request := &kmsg.OffsetFetchRequest{Group: group, RequireStable: true}
	for _, t := range followed {
		asked := kmsg.OffsetFetchRequestTopic{Topic: t.name}
		for index := range t.partitions {
			asked.Partitions = append(asked.Partitions, index)
		}
		request.Topics = append(request.Topics, asked)
	}
	response, err := request.RequestWith(ctx, from)
	if err != nil {
		return nil, err
	}
	offsets, code := map[Partition]int64{}, response.ErrorCode
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			offsets[Partition{Topic: t.Topic, Partition: p.Partition}], code = p.Offset, max(code, p.ErrorCode)
		}
	}
	return offsets, kerr.ErrorForCode(code)
}

func (r *Run) recordFetches(group string, offsets map[Partition]int64, begin int64) {
	span := Span{begin, r.now()}
	r.record(func(h *History) {
		for p, offset := range offsets {
			h.Fetches = append(h.Fetches, Fetch{Position{group, p, offset}, span})
		}
	})
}
