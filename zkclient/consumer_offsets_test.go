package zkclient_test

import (
	"strings"
	"testing"

	"gregor/zkclient"
)

func consumerOffsetsHaveKafkasShape(t *testing.T, z *tree) {
	session := z.connect()
	offsets := map[zkclient.TopicPartition]int64{}
	for partition := range int32(250) {
		offsets[zkclient.TopicPartition{Topic: "orders", Partition: partition}] = int64(partition) * 10
	}
	check(t, session.SetConsumerOffsets(z.ctx, "café crème", offsets))
	z.expect("/consumers/café crème/offsets/orders/7", "70")

	known, fresh := zkclient.TopicPartition{Topic: "orders", Partition: 7}, zkclient.TopicPartition{Topic: "clicks"}
	offsets[known], offsets[fresh] = 71, 1<<40
	check(t, session.SetConsumerOffsets(z.ctx, "café crème", map[zkclient.TopicPartition]int64{known: 71, fresh: 1 << 40}))
	z.put("/consumers/café crème/offsets/clicks/1", "soon")
	all, err := session.AllConsumerOffsets(z.ctx, "café crème")
	check(t, err)
	equal(t, all.Found, offsets)
	equal(t, len(all.Unreadable), 1)

	some, err := session.ConsumerOffsets(z.ctx, "café crème", []zkclient.TopicPartition{known, {Topic: "absent"}, {Topic: "../offsets/orders"}})
	check(t, err)
	equal(t, some.Found, map[zkclient.TopicPartition]int64{known: 71})
}

func groupNameCannotLeaveItsPlace(t *testing.T, z *tree) {
	session := z.connect()
	for _, name := range []string{"", ".", "..", "a/b", "../brokers", "a\x00", "a\n", "\xff", "\U0001f600", strings.Repeat("a", 2000)} {
		failsWith(t, session.SetConsumerOffsets(z.ctx, name, map[zkclient.TopicPartition]int64{{Topic: "t"}: 1}), zkclient.ErrBadName)
		failsWith(t, session.SetConsumerOffsets(z.ctx, "g", map[zkclient.TopicPartition]int64{{Topic: name}: 1}), zkclient.ErrBadName)
		_, err := session.AllConsumerOffsets(z.ctx, name)
		failsWith(t, err, zkclient.ErrBadName)
	}
	equal(t, z.exists("/consumers"), false)
}
