package admin

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"gregor/conf"
	"gregor/protocol"
	"gregor/zkclient"
)

// DefaultReplicationFactor as a NewTopic's factor leaves the choice to the cluster.
const DefaultReplicationFactor = -1

// maxWritesInFlight lets ZooKeeper share its syncs among the topics of a request.
const maxWritesInFlight = 32

// NewTopic describes a topic to create.
type NewTopic struct {
	Name       string
	Partitions int32
	// ReplicationFactor may be DefaultReplicationFactor.
	ReplicationFactor int16
	// Assignment, if not empty, gives each partition's brokers, preferred leader
	// first. Partitions and ReplicationFactor are then ignored.
	Assignment [][]int32
	Config     map[string]string
}

// Created is the outcome of one NewTopic.
type Created struct {
	// Topic and Config are as stored. A topic that was only validated has no id.
	Topic  zkclient.Topic
	Config map[string]string
	Err    error
}

// CreateTopic is CreateTopics for one topic.
func CreateTopic(ctx context.Context, session *zkclient.Session, topic NewTopic, validateOnly bool) (zkclient.Topic, error) {
	created := CreateTopics(ctx, session, []NewTopic{topic}, validateOnly)[0]
	return created.Topic, created.Err
}

// CreateTopics creates each topic whole or not at all, and returns their outcomes
// in order. It does not wait for the controller to give them leaders.
func CreateTopics(ctx context.Context, session *zkclient.Session, topics []NewTopic, validateOnly bool) []Created {
	return NewAllowance(conf.MaxPartitionsPerRequest, nil).CreateTopics(ctx, session, topics, validateOnly)
}

// CreateTopics is the function of that name, within the allowance.
func (a *Allowance) CreateTopics(ctx context.Context, session *zkclient.Session, topics []NewTopic, validateOnly bool) []Created {
	results := make([]Created, len(topics))
	planner, readErr := newPlanner(ctx, session, topics, a)
	var writes errgroup.Group
	writes.SetLimit(maxWritesInFlight)
	for i, request := range topics {
		result := &results[i]
		if readErr != nil {
			result.Err = storeError(request.Name, readErr)
			continue
		}
		result.Topic, result.Config, result.Err = planner.plan(request)
		if validateOnly || result.Err != nil {
			result.Topic.ID = zkclient.UUID{}
			continue
		}
		writes.Go(func() error {
			if err := session.CreateTopic(ctx, result.Topic, result.Config); err != nil {
				*result = Created{Err: storeError(request.Name, err)}
			}
			return nil
		})
	}
	_ = writes.Wait() // each topic has its own error
	return results
}

// planner checks and places the topics of one request.
type planner struct {
	session   *zkclient.Session
	cluster   cluster
	taken     map[string]string // topic names by their collisionKey
	allowance *Allowance
}

func newPlanner(ctx context.Context, session *zkclient.Session, topics []NewTopic, allowance *Allowance) (*planner, error) {
	cluster, err := readCluster(ctx, session)
	if err != nil {
		return nil, err
	}
	rivals, err := readRivals(ctx, session, topics)
	if err != nil {
		return nil, err
	}
	p := &planner{session: session, cluster: cluster, taken: map[string]string{}, allowance: allowance}
	for _, name := range rivals {
		p.taken[collisionKey(name)] = name
	}
	return p, nil
}

// readRivals returns the names of at least those topics that could stand in the
// way of the given ones. It lists all only if it has to.
func readRivals(ctx context.Context, session *zkclient.Session, topics []NewTopic) ([]string, error) {
	if len(topics) != 1 || canCollide(topics[0].Name) {
		return session.TopicNames(ctx)
	}
	if CheckTopicName(topics[0].Name) != nil {
		return nil, nil //nolint:nilerr // plan reports it; no topic has such a name
	}
	names := []string{topics[0].Name}
	present, err := session.Topics(ctx, names)
	if len(present.Found)+len(present.Unreadable) == 0 {
		return nil, err
	}
	return names, nil
}

func (p *planner) plan(request NewTopic) (zkclient.Topic, map[string]string, error) {
	if err := p.checkName(request.Name); err != nil {
		return zkclient.Topic{}, nil, err
	}
	if err := checkConfig(request.Name, request.Config, request.Config); err != nil {
		return zkclient.Topic{}, nil, err
	}
	topic := zkclient.Topic{Name: request.Name, ID: zkclient.NewUUID()}
	topic.Grows = IsInternal(topic.Name) && len(request.Assignment) == 0 && request.ReplicationFactor == DefaultReplicationFactor
	config := WithRequiredConfig(request.Name, request.Config)
	if err := p.session.CheckTopicSize(topic, config); err != nil {
		return zkclient.Topic{}, nil, configTooLarge(topic.Name, err)
	}
	var err error
	if topic.Replicas, err = p.assign(request); err != nil {
		return zkclient.Topic{}, nil, err
	}
	p.allowance.left -= len(topic.Replicas) // the work is spent even if the topic is too large
	if err := p.session.CheckTopicSize(topic, config); err != nil {
		return zkclient.Topic{}, nil, storeError(topic.Name, err)
	}
	if err := p.allowance.admit(topic, 0); err != nil {
		return zkclient.Topic{}, nil, err
	}
	p.taken[collisionKey(topic.Name)] = topic.Name
	return topic, config, nil
}

func (p *planner) checkName(name string) error {
	if err := CheckTopicName(name); err != nil {
		return err
	}
	switch rival := p.taken[collisionKey(name)]; rival {
	case "":
		return nil
	case name:
		return alreadyExists(name)
	default:
		return protocol.Errorf(protocol.InvalidTopic,
			"topic %q collides with topic %q, because metric names do not tell '.' from '_'", name, rival)
	}
}

func (p *planner) assign(request NewTopic) ([][]int32, error) {
	if manual := request.Assignment; len(manual) > 0 {
		if err := p.allowance.check(len(manual)); err != nil {
			return nil, err
		}
		return slices.Clone(manual), p.cluster.checkAssignment(manual, 0, len(manual[0]))
	}
	if request.Partitions < 1 {
		return nil, protocol.Errorf(protocol.InvalidPartitions, "a topic needs at least 1 partition, not %d", request.Partitions)
	}
	if err := p.allowance.check(int(request.Partitions)); err != nil {
		return nil, err
	}
	factor := int(request.ReplicationFactor)
	if factor == DefaultReplicationFactor {
		factor = p.cluster.defaultReplicationFactor()
	}
	return p.cluster.place(nil, int(request.Partitions), factor)
}
