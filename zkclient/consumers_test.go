package zkclient_test

import (
	"testing"

	"gregor/zkclient"
)

var twoOrders = []zkclient.TopicPartition{{Topic: "orders"}, {Topic: "orders", Partition: 1}}

func (z *tree) joinGroup(session *zkclient.Session, id string) *zkclient.Watcher {
	z.t.Helper()
	check(z.t, session.RegisterConsumer(z.ctx, "g", zkclient.Consumer{ID: id, Subscription: map[string]int{"orders": 1}, Pattern: zkclient.Static}))
	return session.NewWatcher()
}

func (z *tree) claim(w *zkclient.Watcher, stream string, partitions []zkclient.TopicPartition) []zkclient.TopicPartition {
	z.t.Helper()
	claimed, err := w.ClaimPartitions(z.ctx, "g", stream, partitions)
	check(z.t, err)
	return claimed
}

func consumersHaveKafkasShape(t *testing.T, z *tree) {
	session, wire := z.connectByWire()
	z.put("/consumers/g/ids", "")
	wire.repliesToLose.Store(1)
	w := z.joinGroup(session, "g_a")
	z.expect("/consumers/g/ids/g_a", `{"version":1,"subscription":{"orders":1},"pattern":"static"}`)
	failsWith(t, z.connect().RegisterConsumer(z.ctx, "g", zkclient.Consumer{ID: "g_a"}), zkclient.ErrExists)

	z.put("/consumers/g/ids/g_b", `{"version":1,"subscription":{"o.*":2},"pattern":"white_list","timestamp":"1510000000000"}`)
	z.put("/consumers/g/ids/g_c", `{"version":1,"subscription":{"o.*":2},"pattern":"grey_list"}`)
	consumers, err := w.Consumers(z.ctx, "g")
	check(t, err)
	equal(t, consumers.Found["g_b"], zkclient.Consumer{ID: "g_b", Subscription: map[string]int{"o.*": 2}, Pattern: zkclient.WhiteList})
	equal(t, [2]int{len(consumers.Found), len(consumers.Unreadable)}, [2]int{2, 1})
	z.remove("/consumers/g/ids/g_b")
	await(z, "a consumer's leaving", w.Changed())
}

func partitionHasOneOwner(t *testing.T, z *tree) {
	first, second := z.connect(), z.connect()
	a, b := z.joinGroup(first, "a"), z.joinGroup(second, "b")
	equal(t, z.claim(a, "a-0", twoOrders[:1]), twoOrders[:1])
	equal(t, z.claim(b, "b-0", twoOrders), twoOrders[1:])

	check(t, first.ReleasePartitions(z.ctx, "g", "a", twoOrders))
	await(z, "the release", b.Changed())
	owners, err := first.PartitionOwners(z.ctx, "g", twoOrders)
	check(t, err)
	equal(t, owners, map[zkclient.TopicPartition]string{twoOrders[1]: "b-0"})
	equal(t, z.claim(b, "b-0", twoOrders), twoOrders)

	second.Close()
	equal(t, z.claim(a, "a-0", twoOrders), twoOrders)
}

func releaseSentTwiceSparesTheNextOwner(t *testing.T, z *tree) {
	session, wire := z.connectByWire()
	z.claim(z.joinGroup(session, "a"), "a-0", twoOrders[:1])
	wire.repliesToLose.Store(1)
	wire.beforeWrite.Store(new(func() {
		wire.beforeWrite.Store(new(func() { z.put("/consumers/g/owners/orders/0", "b-0") }))
	}))
	check(t, session.ReleasePartitions(z.ctx, "g", "a", twoOrders[:1]))
	owners, err := session.PartitionOwners(z.ctx, "g", twoOrders)
	check(t, err)
	equal(t, owners, map[zkclient.TopicPartition]string{twoOrders[0]: "b-0"})
}

func onlyAnInactiveGroupIsDeleted(t *testing.T, z *tree) {
	session, consumer := z.connect(), z.connect()
	z.claim(z.joinGroup(consumer, "a"), "a-0", twoOrders)
	offsets := map[zkclient.TopicPartition]int64{twoOrders[0]: 1}
	for partition := range int32(250) {
		offsets[zkclient.TopicPartition{Topic: "clicks", Partition: partition}] = 2
	}
	check(t, session.SetConsumerOffsets(z.ctx, "g", offsets))
	failsWith(t, session.DeleteConsumerGroup(z.ctx, "g"), zkclient.ErrGroupActive)
	failsWith(t, session.DeleteConsumedTopic(z.ctx, "g", "orders"), zkclient.ErrGroupActive)
	failsWith(t, session.DeleteConsumerGroup(z.ctx, ""), zkclient.ErrBadName)
	failsWith(t, session.DeleteConsumedTopic(z.ctx, "g", ".."), zkclient.ErrBadName)

	consumer.Close()
	check(t, session.DeleteConsumedTopic(z.ctx, "g", "orders"))
	topics, err := session.ConsumedTopics(z.ctx, "g")
	check(t, err)
	equal(t, topics, []string{"clicks"})
	check(t, session.DeleteConsumerGroup(z.ctx, "g"))
	equal(t, z.exists("/consumers/g"), false)
	failsWith(t, session.DeleteConsumerGroup(z.ctx, "g"), zkclient.ErrNotFound)
}
