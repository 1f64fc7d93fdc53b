// Package coordinator is what the group and transaction coordinators share: state
// that lives in the partitions of an internal topic, and moves with their leaders.
//
// A shard's memory mirrors the end of its log. Under its own lock a shard
// decides, appends to its Journal, and only then changes its memory. It answers,
// reads too, once the Journal has committed all that the answer rests on. No
// append is taken back while the broker leads, and a later tenure gets a new
// shard, so nothing is ever pending or undone.
package coordinator

import (
	"context"
	"math"
	"runtime"
	"sync"
	"unicode/utf16"

	"github.com/sirupsen/logrus"

	"gregor/broker/metadata"
	"gregor/broker/replica"
	"gregor/conf"
	"gregor/protocol"
	"gregor/protocol/record"
)

// A Shard is the state kept in one partition, for one tenure as its leader.
type Shard interface {
	// Replay takes each entry of the log in order, markers too. It must copy what it keeps.
	Replay(h record.Header, entry []byte) error
	// Start follows the last Replay, once all that was replayed is committed.
	Start()
	// Stop follows Start when the tenure ends.
	Stop()
}

// Options are what a Table takes from its broker. All are required.
type Options struct {
	Replicas *replica.Manager
	Metadata *metadata.Cache
	Logger   logrus.FieldLogger
	Limits   conf.Limits
}

// Table holds a shard for each partition of a topic that this broker leads.
type Table[S Shard] struct {
	topic    string
	options  Options
	newShard func(*Journal) S
	// loaders bounds the logs that are being read at once.
	loaders chan struct{}

	ctx        context.Context
	cancel     context.CancelFunc
	background sync.WaitGroup

	mu    sync.RWMutex
	slots map[int32]*slot[S]
}

type slot[S Shard] struct {
	journal *Journal
	loaded  bool
	shard   S
}

// NewTable returns a table that must be told of each TenureChanged, and closed.
func NewTable[S Shard](topic string, options Options, newShard func(*Journal) S) *Table[S] {
	t := &Table[S]{
		topic: topic, options: options, newShard: newShard,
		loaders: make(chan struct{}, runtime.GOMAXPROCS(0)), slots: map[int32]*slot[S]{},
	}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	return t
}

// Close stops every shard.
func (t *Table[S]) Close() {
	t.mu.Lock()
	t.cancel()
	clear(t.slots)
	t.mu.Unlock()
	t.background.Wait()
}

// TenureChanged brings a partition's shard in line with its replica's present role, so the order of calls does not matter.
func (t *Table[S]) TenureChanged(tp protocol.TopicPartition) {
	if tp.Topic != t.topic {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if old := t.slots[tp.Partition]; old != nil {
		if old.journal.leader.Current() {
			return
		}
		old.journal.cancel()
		delete(t.slots, tp.Partition)
	}
	p := t.options.Replicas.Partition(tp)
	if p == nil || t.ctx.Err() != nil {
		return
	}
	if leader, err := p.Leader(replica.AnyEpoch); err == nil {
		s := &slot[S]{journal: newJournal(t.ctx, tp, leader, t.options.Logger)}
		t.slots[tp.Partition] = s
		t.background.Go(func() { t.load(s) })
	}
}

// For returns the shard of a group or a transactional id.
func (t *Table[S]) For(key string) (shard S, err error) {
	topic := t.options.Metadata.Topic(t.topic)
	if topic == nil || len(topic.Partitions) == 0 {
		return shard, protocol.NotCoordinator
	}
	return t.At(PartitionOf(key, len(topic.Partitions)))
}

// At returns the shard of a partition.
func (t *Table[S]) At(partition int32) (shard S, err error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	switch s := t.slots[partition]; {
	case s == nil || !s.journal.leader.Current():
		return shard, protocol.NotCoordinator
	case !s.loaded:
		return shard, protocol.CoordinatorLoadInProgress
	default:
		return s.shard, nil
	}
}

// All returns the shards that are loaded, and an error if others are not yet.
func (t *Table[S]) All() (shards []S, err error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, s := range t.slots {
		if s.loaded {
			shards = append(shards, s.shard)
		} else {
			err = protocol.CoordinatorLoadInProgress
		}
	}
	return shards, err
}

// PartitionOf is Kafka's choice: Java's string hash, made non-negative, over the partition count.
func PartitionOf(key string, partitions int) int32 {
	var hash int32
	var units [2]uint16
	for _, r := range key {
		for _, unit := range utf16.AppendRune(units[:0], r) {
			hash = 31*hash + int32(unit)
		}
	}
	if hash == math.MinInt32 {
		return 0
	}
	return max(hash, -hash) % int32(partitions)
}
