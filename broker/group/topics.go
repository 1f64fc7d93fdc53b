package group

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"gregor/broker/metadata"
	"gregor/protocol"
)

// auditRetryDelay follows an audit that ZooKeeper or a log let down.
const auditRetryDelay = time.Second

// topic is one life of a topic's name. The id is zero for offsets that Kafka wrote.
type topic struct {
	name string
	id   protocol.TopicID
}

func (t *topic) differsFrom(known *metadata.Topic) bool {
	return known != nil && differ(t.id, known.ID)
}

// differ takes an absent id to be any.
func differ(a, b protocol.TopicID) bool { return a != b && !a.IsZero() && !b.IsZero() }

func (s *shard) addTopic(t topic) *topic {
	s.topics[t] = &t
	s.owner.auditor.wake() // it may have been deleted just now
	return &t
}

// auditor removes the offsets of deleted topics. It compares what the shards hold with
// the metadata whenever either changes, so it does not matter who was coordinator at the
// time. Metadata can be late, so it only raises doubts, and ZooKeeper settles them.
type auditor struct {
	options Options
	work    chan struct{}
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	shards map[*shard]bool
}

func startAuditor(options Options) *auditor {
	ctx, cancel := context.WithCancel(context.Background())
	a := &auditor{options: options, work: make(chan struct{}, 1), cancel: cancel, shards: map[*shard]bool{}}
	a.running.Go(func() { a.run(ctx) })
	a.running.Go(func() {
		_ = options.Metadata.Await(ctx, func() bool { a.wake(); return false }) // until ctx ends
	})
	return a
}

func (a *auditor) close() {
	a.cancel()
	a.running.Wait()
}

func (a *auditor) wake() {
	select {
	case a.work <- struct{}{}:
	default:
	}
}

func (a *auditor) add(s *shard) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.shards[s] = true
	a.wake()
}

func (a *auditor) remove(s *shard) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.shards, s)
}

func (a *auditor) run(ctx context.Context) {
	var retry <-chan time.Time
	for {
		select {
		case <-a.work:
		case <-retry:
		case <-ctx.Done():
			return
		}
		a.mu.Lock()
		shards := slices.Collect(maps.Keys(a.shards))
		a.mu.Unlock()
		retry = nil
		for _, s := range shards {
			if err := a.audit(ctx, s); err != nil && ctx.Err() == nil {
				s.journal.Logger.WithError(err).Debug("Cannot yet remove the offsets of deleted topics")
				retry = time.After(auditRetryDelay)
			}
		}
	}
}

func (a *auditor) audit(ctx context.Context, s *shard) error {
	doubted := s.doubtedTopics()
	if len(doubted) == 0 {
		return nil
	}
	var names []string
	for _, t := range doubted {
		names = append(names, t.name)
	}
	zk, err := a.options.ZooKeeper(ctx)
	if err != nil {
		return err
	}
	present, err := zk.LiveTopicIDs(ctx, names)
	if err != nil {
		return err
	}
	gone := map[*topic]bool{}
	for _, t := range doubted {
		if id, found := present.Found[t.name]; differ(id, t.id) || !found && present.Unreadable[t.name] == nil {
			gone[t] = true
		}
	}
	return s.dropTopics(gone)
}

// doubtedTopics returns those that the metadata lacks, or knows under another id. Those without an id take the metadata's.
func (s *shard) doubtedTopics() (doubted []*topic) {
	if !s.lock() {
		return nil
	}
	defer s.mu.Unlock()
	for _, t := range s.topics {
		if known := s.owner.metadata.Topic(t.name); known == nil || t.differsFrom(known) {
			doubted = append(doubted, t)
		} else if t.id.IsZero() {
			t.id = known.ID
		}
	}
	return doubted
}

func (s *shard) dropTopics(gone map[*topic]bool) (unfinished error) {
	if len(gone) == 0 || !s.lock() {
		return nil
	}
	defer s.mu.Unlock()
	for _, g := range s.groups {
		var doomed []protocol.TopicPartition
		for _, tp := range g.partitions(true) {
			if stale, all := g.countAt(tp, gone); stale == all {
				doomed = append(doomed, tp)
			} else if stale > 0 {
				unfinished = errors.New("a tombstone would also take an offset of the topic's successor, until a transaction ends")
			}
		}
		if err := s.deleteOffsets(g, doomed); err != nil {
			return err
		}
		if len(doomed) > 0 {
			s.journal.Logger.Infof("Group %q: %d of its offsets went with their topics", g.id, len(doomed))
			s.forgetIfUnused(g)
		}
	}
	if unfinished == nil {
		maps.DeleteFunc(s.topics, func(_ topic, t *topic) bool { return gone[t] })
		s.recent = nil
	}
	return unfinished
}

// countAt counts a partition's offsets, committed and pending, and those of them that belong to these topics.
func (g *group) countAt(tp protocol.TopicPartition, topics map[*topic]bool) (among, all int) {
	count := func(o offset) {
		if all++; topics[o.topic] {
			among++
		}
	}
	if o, found := g.offsets.get(tp); found {
		count(o)
	}
	for _, p := range g.pending[tp] {
		count(p.offset)
	}
	return among, all
}
