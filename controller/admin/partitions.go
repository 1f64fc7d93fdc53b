package admin

import (
	"context"
	"errors"

	"gregor/conf"
	"gregor/protocol"
	"gregor/zkclient"
)

// AddPartitions grows a topic to total partitions and returns it. An assignment,
// if not empty, gives the brokers of the new partitions only. It does not wait
// for the controller to give them leaders.
func AddPartitions(ctx context.Context, session *zkclient.Session, name string, total int32, assignment [][]int32, validateOnly bool) (zkclient.Topic, error) {
	return NewAllowance(conf.MaxPartitionsPerRequest, nil).AddPartitions(ctx, session, name, total, assignment, validateOnly)
}

// AddPartitions is the function of that name, within the allowance.
func (a *Allowance) AddPartitions(ctx context.Context, session *zkclient.Session, name string, total int32, assignment [][]int32, validateOnly bool) (zkclient.Topic, error) {
	if err := CheckTopicName(name); err != nil {
		return zkclient.Topic{}, err
	}
	if IsInternal(name) {
		return zkclient.Topic{}, protocol.Errorf(protocol.InvalidTopic,
			"topic %q cannot gain partitions: groups and transactional ids are placed by their number, and would lose their state", name)
	}
	for left := a.left; ; a.left = left {
		topic, err := a.planGrowth(ctx, session, name, int(total), assignment)
		if err == nil && !validateOnly {
			err = session.UpdateTopic(ctx, topic)
		}
		if err == nil {
			return topic, nil
		}
		if !errors.Is(err, zkclient.ErrChanged) {
			return zkclient.Topic{}, storeError(name, err)
		}
	}
}

// planGrowth returns the topic with its new partitions.
func (a *Allowance) planGrowth(ctx context.Context, session *zkclient.Session, name string, total int, added [][]int32) (zkclient.Topic, error) {
	topic, err := session.Topic(ctx, name)
	if err != nil {
		return topic, err
	}
	present, factor := len(topic.Replicas), len(topic.Assignment(0).Target())
	if total <= present {
		return topic, protocol.Errorf(protocol.InvalidPartitions,
			"topic %q already has %d partitions and can only grow, so it cannot be given %d", name, present, total)
	}
	if err := a.check(total - present); err != nil {
		return topic, err
	}
	cluster, err := readCluster(ctx, session)
	if err != nil {
		return topic, err
	}
	switch len(added) {
	case 0:
		added, err = cluster.place(topic.Replicas, total-present, factor)
	case total - present:
		err = cluster.checkAssignment(added, present, factor)
	default:
		err = protocol.Errorf(protocol.InvalidReplicaAssignment,
			"topic %q is to gain %d partitions, but the assignment has %d", name, total-present, len(added))
	}
	if err != nil {
		return topic, err
	}
	topic.Replicas = append(topic.Replicas, added...)
	a.left -= len(added)
	if err := session.CheckTopicSize(topic, nil); err != nil {
		return topic, err
	}
	return topic, a.admit(topic, present)
}
