package conf

import "testing"

func TestDefaultLimitsFollowTheBrokersMemory(t *testing.T) {
	wantEqual(t, mustLoad(t, "broker.memory.bytes=402653184").Limits, Limits{32 << 20, 10_000, 8192, 4 << 20, 24 << 20, 12 << 20, 1_000_000, 98_304})
}

func TestEveryLimitFollowsItsKey(t *testing.T) {
	wantEqual(t, mustLoad(t, `
		message.max.decompressed.bytes=1
		max.partitions.per.request=2
		max.replicas.per.broker=3
		group.member.metadata.max.bytes=4
		group.coordinator.max.bytes=5
		transaction.coordinator.max.bytes=6
		max.producer.ids.per.partition=7
		max.producer.ids.per.broker=8
	`).Limits, Limits{1, 2, 3, 4, 5, 6, 7, 8})
}
