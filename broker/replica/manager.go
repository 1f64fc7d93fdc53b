// Package replica runs the partitions that a broker hosts. It takes the roles
// that the controller gives. As leader it appends, decides when a write is
// committed and keeps the ISR; as follower it copies the leader's log.
//
// Locks are taken in this order: Manager.control, Partition.appendMu,
// Partition.mu, and then any other.
package replica

import (
	"context"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/semaphore"

	"gregor/conf"
	"gregor/protocol"
	"gregor/storage"
	"gregor/zkclient"
)

// zooKeeperPause spaces out attempts at a write to ZooKeeper.
const zooKeeperPause = 100 * time.Millisecond

// Options are what a Manager takes from its broker. All are required.
type Options struct {
	BrokerID int32
	// BrokerEpoch returns the epoch of the broker's latest registration.
	BrokerEpoch func() int64
	Replication conf.Replication
	Logs        *storage.Manager
	// DirFailed receives after a log dir has failed.
	DirFailed <-chan struct{}
	// TopicConfigs reads the present settings of these topics.
	TopicConfigs func(ctx context.Context, topics []string) (map[string]conf.Topic, error)
	// ZooKeeper returns the broker's session, waiting for one if need be.
	ZooKeeper func(context.Context) (*zkclient.Session, error)
	// Dial connects to another broker's inter-broker listener.
	Dial func(ctx context.Context, address string) (net.Conn, error)
	// TenureChanged says that the broker has begun or ceased to lead a partition. It is called under locks, and must not block.
	TenureChanged func(protocol.TopicPartition)
	Logger        logrus.FieldLogger
}

// Manager holds a broker's partitions.
type Manager struct {
	options Options

	// control makes changes of role and of settings take turns, so neither applies settings that the other outdated.
	// It is held across calls to ZooKeeper, and so is a lock that can be waited for under a context.
	control *semaphore.Weighted

	mu         sync.RWMutex
	partitions map[protocol.TopicPartition]*Partition
	byID       map[Key]*Partition

	fetchers                         fetchers
	followerFetches                  followerFetches
	proposals                        *queue[*Partition]
	someMayReturn                    atomic.Bool
	offlineChanged                   signal
	leaderThrottle, followerThrottle throttle

	ctx        context.Context
	cancel     context.CancelFunc
	background sync.WaitGroup
}

// Key names a partition by its topic's id, as followers do.
type Key struct {
	TopicID   protocol.TopicID
	Partition int32
}

// NewManager returns a Manager that hosts nothing until the controller says so. It must be closed.
func NewManager(options Options) *Manager {
	m := &Manager{
		options: options, partitions: map[protocol.TopicPartition]*Partition{}, byID: map[Key]*Partition{},
		control: semaphore.NewWeighted(1), proposals: newQueue[*Partition](), offlineChanged: newSignal(),
	}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	m.background.Go(m.writeProposals)
	m.background.Go(m.watchLag)
	m.background.Go(m.watchDisks)
	m.background.Go(m.reportOffline)
	return m
}

// Close ends all work in the background. The logs stay open.
func (m *Manager) Close() {
	m.StopFollowing()
	m.cancel()
	m.background.Wait()
}

// Partition returns a partition that this broker hosts, or nil.
func (m *Manager) Partition(tp protocol.TopicPartition) *Partition {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.partitions[tp]
}

// PartitionByID is Partition for a follower.
func (m *Manager) PartitionByID(key Key) *Partition {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.byID[key]
}

func (m *Manager) hosted() []*Partition {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.Collect(maps.Values(m.partitions))
}

// SetRates sets the limits for throttled replicas.
func (m *Manager) SetRates(rates conf.ReplicationRates) {
	m.leaderThrottle.setRate(rates.Leader)
	m.followerThrottle.setRate(rates.Follower)
}

// Usage returns what each log dir holds.
func (m *Manager) Usage() []storage.DirUsage { return m.options.Logs.Usage() }

// Checkpoint makes the start offsets of all logs durable.
func (m *Manager) Checkpoint() error { return m.options.Logs.Checkpoint() }

// persist calls write until it succeeds or the manager closes, and reports which.
func (m *Manager) persist(what string, write func(*zkclient.Session) error) bool {
	for warned := false; ; warned = true {
		session, err := m.options.ZooKeeper(m.ctx)
		if err == nil {
			err = write(session)
		}
		if err == nil || !sleep(m.ctx, zooKeeperPause) {
			return err == nil
		}
		if !warned {
			m.options.Logger.WithError(err).Warnf("Cannot %s yet", what)
		}
	}
}
