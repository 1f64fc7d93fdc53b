// Package replica runs the partitions that a broker hosts: it takes the roles
// that the controller gives, appends and reads as leader, and decides when a
// write is committed.
package replica

import (
	"context"
	"sync"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"

	"gregor/conf"
	"gregor/protocol"
	"gregor/storage"
)

// maxParallelOpens bounds the logs that are being created at once.
const maxParallelOpens = 8

// Options are what a Manager takes from its broker.
type Options struct {
	BrokerID int32
	Logs     *storage.Manager
	// TopicConfigs reads the present settings of these topics.
	TopicConfigs func(ctx context.Context, topics []string) (map[string]conf.Topic, error)
	Logger       logrus.FieldLogger
}

// Manager holds a broker's partitions.
type Manager struct {
	options Options

	// controlMu makes changes of role and of settings take turns, so neither applies settings that the other outdated.
	controlMu sync.Mutex

	mu         sync.RWMutex
	partitions map[protocol.TopicPartition]*Partition
}

// NewManager returns a Manager that hosts nothing until the controller says so.
func NewManager(options Options) *Manager {
	return &Manager{options: options, partitions: map[protocol.TopicPartition]*Partition{}}
}

// Partition returns a partition that this broker hosts, or nil.
func (m *Manager) Partition(tp protocol.TopicPartition) *Partition {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.partitions[tp]
}

// Assignment is what the controller says of one partition.
type Assignment struct {
	protocol.TopicPartition
	TopicID     protocol.TopicID
	Leader      int32
	LeaderEpoch int32
	ISR         []int32
}

// Apply takes up assignments, each of a different partition, and returns the
// outcome of each. With an error, none was applied and the controller should try again.
func (m *Manager) Apply(ctx context.Context, assignments []Assignment) ([]error, error) {
	m.controlMu.Lock()
	defer m.controlMu.Unlock()
	return m.apply(ctx, assignments)
}

func (m *Manager) apply(ctx context.Context, assignments []Assignment) ([]error, error) {
	var topics []string
	seen := map[string]bool{}
	for _, a := range assignments {
		if !seen[a.Topic] {
			seen[a.Topic], topics = true, append(topics, a.Topic)
		}
	}
	configs, err := m.options.TopicConfigs(ctx, topics)
	if err != nil {
		return nil, err
	}
	outcomes := make([]error, len(assignments))
	var applying errgroup.Group
	applying.SetLimit(maxParallelOpens)
	for i, a := range assignments {
		p := m.host(a.TopicPartition)
		applying.Go(func() error {
			outcomes[i] = p.assign(a, configs[a.Topic])
			return nil
		})
	}
	return outcomes, applying.Wait()
}

func (m *Manager) host(tp protocol.TopicPartition) *Partition {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.partitions[tp] == nil {
		m.partitions[tp] = newPartition(m, tp)
	}
	return m.partitions[tp]
}

// Reconfigure reads the settings of the topics that changed again, and gives a log that would not open another try.
func (m *Manager) Reconfigure(ctx context.Context, changed func(topic string) bool) error {
	m.controlMu.Lock()
	defer m.controlMu.Unlock()
	var assignments []Assignment
	m.mu.RLock()
	for tp, p := range m.partitions {
		if changed(tp.Topic) {
			assignments = append(assignments, p.role.Load().Assignment)
		}
	}
	m.mu.RUnlock()
	_, err := m.apply(ctx, assignments)
	return err
}
