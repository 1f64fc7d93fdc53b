package zkgroup

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"gregor/protocol"
	"gregor/zkclient"
)

// Member is a consumer with one stream, for the life of one ZooKeeper session.
// Its claims end with the session, and so does its power to commit.
type Member struct {
	session  *zkclient.Session
	watcher  *zkclient.Watcher
	group    string
	self     zkclient.Consumer
	internal bool
}

// Subscription says what a Member reads.
type Subscription struct {
	// Pattern is zkclient.Static if Topics is one name, and else the kind of list that it is.
	Pattern, Topics string
	// Internal lets the lists of all members match the cluster's own topics.
	Internal bool
}

// Join registers a new member, which takes the session over.
func Join(ctx context.Context, session *zkclient.Session, group string, s Subscription) (*Member, error) {
	host, _ := os.Hostname() // only a hint for people
	var nonce [4]byte
	rand.Read(nonce[:])
	m := &Member{session: session, watcher: session.NewWatcher(), group: group, internal: s.Internal, self: zkclient.Consumer{
		ID:           fmt.Sprintf("%s_%s-%d-%x", group, host, time.Now().UnixMilli(), nonce),
		Subscription: map[string]int{s.Topics: 1},
		Pattern:      s.Pattern,
	}}
	if err := session.RegisterConsumer(ctx, group, m.self); err != nil {
		m.Leave()
		return nil, err
	}
	return m, nil
}

// Leave ends the session, and with it the registration and every claim.
func (m *Member) Leave() { m.session.Close() }

// Changed receives a value when Share or Claim may have another answer.
func (m *Member) Changed() <-chan struct{} { return m.watcher.Changed() }

// Expired is closed when the session has ended.
func (m *Member) Expired() <-chan struct{} { return m.session.Done() }

// Share returns the partitions that the member should own now, sorted.
func (m *Member) Share(ctx context.Context) ([]protocol.TopicPartition, error) {
	m.watcher.Take()
	consumers, err := m.watcher.Consumers(ctx, m.group)
	if err != nil {
		return nil, err
	}
	for _, unreadable := range consumers.Unreadable {
		return nil, fmt.Errorf("%w; stop that consumer, or use another group", unreadable)
	}
	if _, registered := consumers.Found[m.self.ID]; !registered {
		return nil, fmt.Errorf("the registration of consumer %q was deleted from ZooKeeper; start it again", m.self.ID)
	}
	names, err := m.watcher.TopicNames(ctx)
	if err != nil {
		return nil, err
	}
	ranks, err := ranks(m.self, consumers.Found, names, m.internal)
	if err != nil {
		return nil, err
	}
	names = slices.Sorted(maps.Keys(ranks))
	topics, err := m.watcher.Topics(ctx, names)
	if err != nil {
		return nil, err
	}
	var share []protocol.TopicPartition
	for _, name := range names {
		if err := topics.Unreadable[name]; err != nil {
			return nil, err
		}
		for id, end := ranks[name].share(len(topics.Found[name].Replicas)); id < end; id++ {
			share = append(share, protocol.TopicPartition{Topic: name, Partition: int32(id)})
		}
	}
	return share, nil
}

// Claim takes those of the partitions that have no other owner, and returns them
// with the offsets that the group has committed.
func (m *Member) Claim(ctx context.Context, partitions []protocol.TopicPartition) ([]protocol.TopicPartition, Offsets, error) {
	claimed, err := m.watcher.ClaimPartitions(ctx, m.group, m.self.Stream(0), partitions)
	if err != nil {
		return nil, nil, err
	}
	committed, err := Committed(ctx, m.session, m.group, claimed)
	return claimed, committed, err
}

// Commit stores the offsets of partitions that the member owns.
func (m *Member) Commit(ctx context.Context, offsets Offsets) error {
	return Commit(ctx, m.session, m.group, offsets)
}

// Release lets others claim partitions. Their offsets must have been committed.
func (m *Member) Release(ctx context.Context, partitions []protocol.TopicPartition) error {
	return m.session.ReleasePartitions(ctx, m.group, m.self.ID, partitions)
}
