// Package metadata is a broker's picture of the cluster, as the controller last described it.
package metadata

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
)

// NoLeader stands for an absent leader or controller.
const NoLeader = -1

// Broker is a live broker.
type Broker = kmsg.UpdateMetadataRequestLiveBroker

// Partition is a partition's leader and replicas.
type Partition = kmsg.UpdateMetadataRequestTopicPartition

// Topic is never changed once the cache has handed it out.
type Topic struct {
	Name       string
	ID         protocol.TopicID
	Partitions []Partition // by rising number
}

// Partition returns the partition with this number, or nil.
func (t *Topic) Partition(number int32) *Partition {
	if t == nil {
		return nil
	}
	if i, ok := slices.BinarySearchFunc(t.Partitions, number, func(p Partition, n int32) int { return cmp.Compare(p.Partition, n) }); ok {
		return &t.Partitions[i]
	}
	return nil
}

// Cluster is the live brokers and their controller. It is never changed once the cache has handed it out.
type Cluster struct {
	ControllerID int32
	Brokers      []Broker // by rising id
}

// Endpoint returns where clients of a listener reach a broker, or nil if it is not live there.
func (c *Cluster) Endpoint(id int32, listener string) *kmsg.UpdateMetadataRequestLiveBrokerEndpoint {
	i, ok := slices.BinarySearchFunc(c.Brokers, id, func(b Broker, id int32) int { return cmp.Compare(b.ID, id) })
	if !ok {
		return nil
	}
	for j := range c.Brokers[i].Endpoints {
		if endpoint := &c.Brokers[i].Endpoints[j]; endpoint.ListenerName == listener {
			return endpoint
		}
	}
	return nil
}

// Cache is safe for concurrent use.
type Cache struct {
	mu      sync.RWMutex
	cluster *Cluster
	topics  map[string]*Topic
	changed chan struct{} // closed and replaced by each update
}

// NewCache returns a cache that knows of no broker.
func NewCache() *Cache {
	return &Cache{cluster: &Cluster{ControllerID: NoLeader}, topics: map[string]*Topic{}, changed: make(chan struct{})}
}

// Update takes the request's brokers as all there are. Its partitions are too if whole is set, and otherwise those that changed.
func (c *Cache) Update(request *kmsg.UpdateMetadataRequest, whole bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	brokers := slices.SortedFunc(slices.Values(request.LiveBrokers), func(a, b Broker) int { return cmp.Compare(a.ID, b.ID) })
	c.cluster = &Cluster{ControllerID: request.ControllerID, Brokers: brokers}
	if whole {
		clear(c.topics)
	}
	for _, update := range request.TopicStates {
		if slices.ContainsFunc(update.PartitionStates, func(p Partition) bool { return p.Leader == protocol.Deleted }) {
			if old := c.topics[update.Topic]; old != nil && old.ID == update.TopicID {
				delete(c.topics, update.Topic)
			}
			continue
		}
		var partitions []Partition
		if old := c.topics[update.Topic]; old != nil && (old.ID == update.TopicID || old.ID.IsZero()) {
			partitions = old.Partitions
		}
		// A stable sort with the updates in front lets compacting keep them.
		partitions = slices.Concat(update.PartitionStates, partitions)
		slices.SortStableFunc(partitions, func(a, b Partition) int { return cmp.Compare(a.Partition, b.Partition) })
		partitions = slices.CompactFunc(partitions, func(a, b Partition) bool { return a.Partition == b.Partition })
		c.topics[update.Topic] = &Topic{Name: update.Topic, ID: update.TopicID, Partitions: partitions}
	}
	close(c.changed)
	c.changed = make(chan struct{})
}

// Cluster returns the live brokers.
func (c *Cache) Cluster() *Cluster {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.cluster
}

// Topic returns the topic of this name, or nil.
func (c *Cache) Topic(name string) *Topic {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.topics[name]
}

// Topics returns every topic, by name.
func (c *Cache) Topics() []*Topic {
	c.mu.RLock()
	topics := slices.Collect(maps.Values(c.topics))
	c.mu.RUnlock()
	slices.SortFunc(topics, func(a, b *Topic) int { return cmp.Compare(a.Name, b.Name) })
	return topics
}

// Await blocks until done returns true, calling it again after each update.
func (c *Cache) Await(ctx context.Context, done func() bool) error {
	for {
		c.mu.RLock()
		changed := c.changed
		c.mu.RUnlock()
		if done() {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
