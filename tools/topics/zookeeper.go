package topics

import (
	"context"
	"fmt"
	"slices"

	"gregor/controller/admin"
	"gregor/protocol"
	"gregor/tools/client"
	"gregor/tools/manage"
	"gregor/zkclient"
)

// zooKeeperCluster works on the znodes, and so needs no broker to answer.
type zooKeeperCluster struct{ session *zkclient.Session }

func (c zooKeeperCluster) names(ctx context.Context) ([]string, error) {
	return c.session.TopicNames(ctx)
}

func (c zooKeeperCluster) describe(ctx context.Context, names []string) ([]description, error) {
	topics, err := whole(c.session.Topics(ctx, names))
	if err != nil {
		return nil, err
	}
	configs, err := whole(c.session.TopicConfigs(ctx, names))
	if err != nil {
		return nil, err
	}
	var all []zkclient.TopicPartition
	for name, topic := range topics {
		for id := range topic.Replicas {
			all = append(all, zkclient.TopicPartition{Topic: name, Partition: int32(id)})
		}
	}
	states, err := whole(c.session.PartitionStates(ctx, all))
	if err != nil {
		return nil, err
	}
	brokers, err := c.session.Brokers(ctx)
	if err != nil {
		return nil, err
	}

	var descriptions []description
	for name, topic := range topics {
		d := description{name: name, id: topic.ID, overrides: configs[name]}
		for id, replicas := range topic.Replicas {
			state, elected := states[zkclient.TopicPartition{Topic: name, Partition: int32(id)}]
			// The last broker to stop leaves no controller to record that it no longer leads.
			if !elected || !slices.ContainsFunc(brokers, func(b zkclient.Broker) bool { return b.ID == state.Leader }) {
				state.Leader = zkclient.NoLeader
			}
			d.partitions = append(d.partitions, partition{
				id: int32(id), leader: state.Leader, replicas: replicas, isr: state.ISR, adding: len(topic.Assignment(int32(id)).Adding),
			})
		}
		descriptions = append(descriptions, d)
	}
	return descriptions, nil
}

// whole fails a batch of which any part could not be read.
func whole[K comparable, V any](batch zkclient.Batch[K, V], err error) (map[K]V, error) {
	for _, unreadable := range batch.Unreadable {
		return nil, fmt.Errorf("%w; repair the znode, or leave its topic out with --topic", unreadable)
	}
	return batch.Found, err
}

func (c zooKeeperCluster) create(ctx context.Context, topic admin.NewTopic) error {
	_, err := admin.CreateTopic(ctx, c.session, topic, false)
	return asRefusal(err)
}

func (c zooKeeperCluster) addPartitions(ctx context.Context, name string, total int32, assignment [][]int32) error {
	_, err := admin.AddPartitions(ctx, c.session, name, total, assignment, false)
	return err
}

func (c zooKeeperCluster) alterConfig(ctx context.Context, change manage.Change) error {
	return manage.ZooKeeper{Session: c.session}.Alter(ctx, change)
}

// delete cannot tell whether the controller will act, as its settings are not in ZooKeeper.
func (c zooKeeperCluster) delete(ctx context.Context, name string) (string, error) {
	const outcome = "Topic %s is marked for deletion.\nIt keeps its records, and the mark, while the brokers lack delete.topic.enable=true."
	return fmt.Sprintf(outcome, name), asRefusal(admin.MarkForDeletion(ctx, c.session, name))
}

func (c zooKeeperCluster) markedForDeletion(ctx context.Context) ([]string, error) {
	return c.session.DeletionMarks(ctx)
}

// asRefusal turns an error of package admin into what a broker would have answered.
func asRefusal(err error) error {
	return client.Refusal(int16(protocol.CodeOf(err)), protocol.MessageOf(err))
}
