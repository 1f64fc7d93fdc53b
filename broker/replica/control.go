package replica

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"gregor/conf"
	"gregor/protocol"
	"gregor/storage"
	"gregor/zkclient"
)

// maxParallelOpens bounds the logs that are being created at once.
const maxParallelOpens = 8

// Assignment is what the controller says of one partition.
type Assignment struct {
	protocol.TopicPartition
	TopicID                 protocol.TopicID
	Leader, LeaderEpoch     int32
	LeaderAddress           string
	Replicas, ISR, Eligible []int32
	// Adding counts the replicas that a reassignment is bringing in.
	Adding int
	IsNew  bool
}

// seats reports whether a broker can be elected.
func (a *Assignment) seats(id int32) bool {
	return slices.Contains(a.ISR, id) || slices.Contains(a.Eligible, id)
}

// Outcome is what became of an Assignment.
type Outcome struct {
	Err error
	// Report is given for a partition without a leader.
	Report *protocol.LogReport
}

// Apply takes up assignments, each of a different partition, and returns the
// outcome of each. With an error, none was applied and the controller should try again.
func (m *Manager) Apply(ctx context.Context, assignments []Assignment) ([]Outcome, error) {
	if err := m.control.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer m.control.Release(1)
	// Reconfigure keeps the others' settings current, so a failover does not wait for ZooKeeper here.
	var unknown []string
	for _, a := range assignments {
		if p := m.Partition(a.TopicPartition); p == nil || p.topicID != a.TopicID {
			unknown = append(unknown, a.Topic)
		}
	}
	configs, err := m.readConfigs(ctx, unknown)
	if err != nil {
		return nil, err
	}
	outcomes := make([]Outcome, len(assignments))
	var opening errgroup.Group
	opening.SetLimit(maxParallelOpens)
	for i, a := range assignments {
		p := m.host(a, configs[a.Topic])
		if p.role.Load().log != nil {
			outcomes[i] = p.assign(a)
			continue
		}
		opening.Go(func() error {
			outcomes[i] = p.assign(a)
			return nil
		})
	}
	return outcomes, opening.Wait()
}

func (m *Manager) readConfigs(ctx context.Context, topics []string) (map[string]conf.Topic, error) {
	if len(topics) == 0 {
		return nil, nil
	}
	slices.Sort(topics)
	return m.options.TopicConfigs(ctx, slices.Compact(topics))
}

// host returns an assignment's partition. A new one gets config, and displaces that of an earlier topic.
func (m *Manager) host(a Assignment, config conf.Topic) *Partition {
	p := m.Partition(a.TopicPartition)
	if p != nil && p.topicID == a.TopicID {
		return p
	}
	m.unhost(a.TopicPartition)
	p = newPartition(m, a.TopicPartition, a.TopicID, config)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.partitions[p.id], m.byID[p.key()] = p, p
	return p
}

func (m *Manager) unhost(tp protocol.TopicPartition) {
	if p := m.Partition(tp); p != nil {
		p.stop(p.role.Load().LeaderEpoch)
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.partitions, tp)
		delete(m.byID, p.key())
	}
}

// Reconfigure reads the settings of the topics that changed again.
func (m *Manager) Reconfigure(ctx context.Context, changed func(topic string) bool) error {
	if err := m.control.Acquire(ctx, 1); err != nil {
		return err
	}
	defer m.control.Release(1)
	partitions := slices.DeleteFunc(m.hosted(), func(p *Partition) bool { return !changed(p.id.Topic) })
	topics := make([]string, len(partitions))
	for i, p := range partitions {
		topics[i] = p.id.Topic
	}
	configs, err := m.readConfigs(ctx, topics)
	if err != nil {
		return err
	}
	for _, p := range partitions {
		p.reconfigure(configs[p.id.Topic])
	}
	return nil
}

// Stop is the controller's order to give up a replica.
type Stop struct {
	protocol.TopicPartition
	TopicID protocol.TopicID
	// LeaderEpoch is protocol.Deleted if the topic is.
	LeaderEpoch int32
	Delete      bool
}

// Stop carries out orders, and returns the outcome of each. With an error, none was carried out.
func (m *Manager) Stop(ctx context.Context, orders []Stop) ([]error, error) {
	if err := m.control.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer m.control.Release(1)
	outcomes := make([]error, len(orders))
	var doomed []protocol.TopicPartition
	for i, order := range orders {
		p, id := m.Partition(order.TopicPartition), m.options.Logs.TopicID(order.TopicPartition)
		if p != nil {
			id = p.topicID
		}
		switch {
		case id != order.TopicID && !id.IsZero():
			// The replica that was meant is gone already.
		case p != nil && order.LeaderEpoch != protocol.Deleted && order.LeaderEpoch < p.role.Load().LeaderEpoch:
			outcomes[i] = protocol.FencedLeaderEpoch
		case order.Delete:
			doomed = append(doomed, order.TopicPartition)
		case p != nil:
			p.stop(order.LeaderEpoch)
		}
	}
	if err := m.discard(doomed, func(protocol.TopicPartition, protocol.TopicID) bool { return true }); err != nil {
		for i, order := range orders {
			if order.Delete && outcomes[i] == nil {
				outcomes[i] = err
			}
		}
	}
	return outcomes, nil
}

func (m *Manager) discard(partitions []protocol.TopicPartition, unwanted storage.Unwanted) error {
	for _, tp := range partitions {
		m.unhost(tp)
	}
	return m.options.Logs.Discard(partitions, "ZooKeeper no longer has its topic or partition", unwanted)
}

// Sweep gets rid of logs whose Stop this broker missed. It suspects those that assigned
// does not know, and acts on what ZooKeeper says of them.
func (m *Manager) Sweep(ctx context.Context, assigned func(protocol.TopicPartition, protocol.TopicID) bool) error {
	if err := m.control.Acquire(ctx, 1); err != nil {
		return err
	}
	defer m.control.Release(1)
	var suspects []zkclient.TopicPartition
	for _, tp := range m.options.Logs.Partitions() {
		if !assigned(tp, m.options.Logs.TopicID(tp)) {
			suspects = append(suspects, tp)
		}
	}
	if len(suspects) == 0 {
		return nil
	}
	session, err := m.options.ZooKeeper(ctx)
	if err != nil {
		return err
	}
	states, topics, err := session.Placements(ctx, suspects)
	if err != nil {
		return err
	}
	var strays []protocol.TopicPartition
	movedAway := map[protocol.TopicPartition]bool{}
	for _, tp := range suspects {
		topic := topics.Found[tp.Topic]
		id := m.options.Logs.TopicID(tp)
		state, led := states.Found[tp]
		switch {
		case topics.Unreadable[tp.Topic] != nil:
		case int(tp.Partition) >= len(topic.Replicas) || id != topic.ID && !id.IsZero() && !topic.ID.IsZero():
			strays = append(strays, tp)
		case led && state.Leader != zkclient.NoLeader && !slices.Contains(slices.Concat(topic.Replicas[tp.Partition], state.ISR, state.Eligible), m.options.BrokerID):
			strays, movedAway[tp] = append(strays, tp), true
		}
	}
	return m.discard(strays, func(tp protocol.TopicPartition, _ protocol.TopicID) bool { return movedAway[tp] })
}

// report describes the log of a replica that neither leads nor follows.
func (r *role) report() *protocol.LogReport {
	if loss, ok := errors.AsType[*storage.LossError](r.failure); ok {
		return &protocol.LogReport{Condition: protocol.LogLost, LastEpoch: -1, End: loss.WholeUpTo}
	}
	if r.log == nil {
		return nil
	}
	report := &protocol.LogReport{Condition: protocol.LogIntact, LastEpoch: r.log.LastEpoch(), End: r.log.Offsets().End}
	if r.log.Doubted() {
		report.Condition = protocol.LogUnclean
	}
	return report
}
