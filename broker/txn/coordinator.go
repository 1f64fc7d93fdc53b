// Package txn is the transaction coordinator, and gives producers their ids.
//
// transaction.go has the rules, and shard.go runs them over __transaction_state.
// The second phase of a commit is send_markers.go at the coordinator and
// write_markers.go at each partition's leader. check.go keeps a late write from
// opening a transaction that nobody would end.
package txn

import (
	"context"
	"errors"
	"net"
	"time"

	"gregor/broker/coordinator"
	"gregor/conf"
	"gregor/controller/admin"
	"gregor/protocol"
	"gregor/protocol/record"
	"gregor/zkclient"
)

// Options are what a Coordinator takes from its broker. All are required.
type Options struct {
	coordinator.Options
	BrokerID int32
	Settings conf.Transactions
	// Listener is the one on which Dial reaches other brokers.
	Listener string
	Dial     func(ctx context.Context, address string) (net.Conn, error)
	// ZooKeeper returns the broker's session, waiting for one if need be.
	ZooKeeper func(context.Context) (*zkclient.Session, error)
	// WriteOffsetsMarker ends a transaction in a partition of __consumer_offsets, whose coordinator must hear of it.
	WriteOffsetsMarker func(partition int32, p coordinator.Producer, m record.Marker) (end int64, err error)
}

// Coordinator serves the transactional ids whose partition of __transaction_state this broker leads.
type Coordinator struct {
	options     Options
	shards      *coordinator.Table[*shard]
	producerIDs *producerIDs
	budget      *coordinator.Budget
	// Markers wait for replicas, so they have connections of their own and cannot hold up a check.
	markerPeers, checkPeers *peers
}

// NewCoordinator returns a coordinator that must be told of each TenureChanged, and closed.
func NewCoordinator(options Options) *Coordinator {
	c := &Coordinator{options: options, budget: coordinator.NewBudget("transaction.coordinator.max.bytes", options.Limits.TransactionBytes, options.Logger)}
	c.markerPeers, c.checkPeers = newPeers(&c.options, "markers"), newPeers(&c.options, "checks")
	c.producerIDs = newProducerIDs(func(ctx context.Context) (zkclient.ProducerIDBlock, error) {
		session, err := options.ZooKeeper(ctx)
		if err != nil {
			return zkclient.ProducerIDBlock{}, err
		}
		return session.AllocateProducerIDs(ctx, options.BrokerID)
	})
	c.shards = coordinator.NewTable(admin.TransactionStateTopic, options.Options, func(j *coordinator.Journal) *shard {
		return &shard{Coordinator: c, journal: j, byID: map[string]*entry{}}
	})
	return c
}

// TenureChanged loads or drops a partition's transactional ids.
func (c *Coordinator) TenureChanged(tp protocol.TopicPartition) { c.shards.TenureChanged(tp) }

// Close leaves what is unfinished to the next coordinator.
func (c *Coordinator) Close() {
	c.shards.Close()
	c.markerPeers.close()
	c.checkPeers.close()
}

func (c *Coordinator) apply(ctx context.Context, id string, decide rule) (*Transaction, error) {
	s, err := c.shardOf(id)
	if err != nil {
		return nil, err
	}
	return s.apply(ctx, id, decide)
}

func (c *Coordinator) shardOf(id string) (*shard, error) {
	if id == "" || len(id) > protocol.MaxStringBytes {
		return nil, protocol.InvalidRequest
	}
	return c.shards.For(id)
}

// NewProducerID returns an id that no producer of the cluster has had.
func (c *Coordinator) NewProducerID(ctx context.Context) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, commitPatience)
	defer cancel()
	id, err := c.producerIDs.next(ctx)
	if err != nil {
		c.options.Logger.WithError(err).Warn("Cannot reserve producer ids")
		return -1, protocol.CoordinatorLoadInProgress
	}
	return id, nil
}

// Initialize makes the caller the id's only producer, after aborting what an earlier one left open.
func (c *Coordinator) Initialize(ctx context.Context, id string, caller Producer, timeoutMillis int32) (Producer, error) {
	if timeoutMillis <= 0 || time.Duration(timeoutMillis)*time.Millisecond > c.options.Settings.MaxTimeout {
		return NoProducer, protocol.InvalidTransactionTimeout
	}
	for unusedID := int64(-1); ; {
		t, err := c.apply(ctx, id, func(t *Transaction, nowMs int64) (*Transaction, error) {
			return t.initialize(caller, timeoutMillis, unusedID, nowMs)
		})
		if err == nil {
			return t.Producer, nil
		}
		if errors.Is(err, errNeedsProducerID) {
			unusedID, err = c.NewProducerID(ctx)
		}
		if err != nil {
			return NoProducer, err
		}
	}
}

// Add brings partitions into the producer's transaction, and opens one if need be.
func (c *Coordinator) Add(ctx context.Context, id string, p Producer, partitions []protocol.TopicPartition) error {
	_, err := c.apply(ctx, id, func(t *Transaction, nowMs int64) (*Transaction, error) { return t.add(p, partitions, nowMs) })
	return err
}

// End returns once the outcome is certain. The markers follow.
func (c *Coordinator) End(ctx context.Context, id string, p Producer, commit bool) error {
	_, err := c.apply(ctx, id, func(t *Transaction, nowMs int64) (*Transaction, error) { return t.end(p, commit, nowMs) })
	return err
}

func unchanged(*Transaction, int64) (*Transaction, error) { return nil, nil }

// Describe returns an id's state.
func (c *Coordinator) Describe(ctx context.Context, id string) (*Transaction, error) {
	t, err := c.apply(ctx, id, unchanged)
	if t == nil && err == nil {
		err = protocol.TransactionalIDNotFound
	}
	return t, err
}

// List returns every id that this broker coordinates.
func (c *Coordinator) List() (map[string]*Transaction, error) {
	shards, err := c.shards.All()
	if err != nil {
		return nil, err
	}
	all := map[string]*Transaction{}
	for _, s := range shards {
		s.mu.Lock()
		for id, e := range s.byID {
			all[id] = e.Transaction
		}
		s.mu.Unlock()
	}
	return all, nil
}
