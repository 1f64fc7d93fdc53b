package conf

import (
	"cmp"
	"strconv"
)

// Ceilings that no setting moves. Each is far above real use.
const (
	// MaxDecompressedBatchBytes bounds what a stored batch may inflate to, and so message.max.decompressed.bytes.
	MaxDecompressedBatchBytes = 256 << 20

	// MaxPartitionsPerRequest bounds max.partitions.per.request, and what a tool creates through ZooKeeper.
	MaxPartitionsPerRequest = 100_000

	// MaxCommitBytes bounds the records of one offset commit, whatever
	// max.message.bytes allows. A larger commit is refused.
	MaxCommitBytes = 32 << 20

	// MaxPropertiesFileBytes bounds a properties file. A larger one is refused.
	MaxPropertiesFileBytes = 4 << 20
)

// DefaultDecompressedBatchBytes is the default of message.max.decompressed.bytes.
const DefaultDecompressedBatchBytes = 32 << 20

// assumedMemory stands for broker.memory.bytes where nothing limits that.
const assumedMemory = 8 << 30

var limitSettings = []setting{
	{name: "message.max.decompressed.bytes", kind: integer(TypeInt, 1, MaxDecompressedBatchBytes), def: strconv.Itoa(DefaultDecompressedBatchBytes),
		doc: "Most that a produced batch may decompress to. A topic with a larger max.message.bytes takes that much."},
	{name: "max.partitions.per.request", kind: partitionCount, def: "10000",
		doc: "Most partitions that one request creates, automatically created topics included."},
	{name: "max.replicas.per.broker", kind: intFrom(1),
		doc: "No request creates a partition that would give a broker more replicas. Unset, one for each 48 KiB of broker.memory.bytes, or of 8 GiB."},
	{name: "group.max.size", kind: intFrom(1), def: "10000",
		doc: "Most members in a group."},
	{name: "group.member.metadata.max.bytes", kind: intFrom(1), def: "4194304",
		doc: "Most that a member may send of subscriptions when it joins."},
	{name: "group.coordinator.max.bytes", kind: longFrom(1),
		doc: "Memory for groups, their members and their offsets. Unset, a sixteenth of broker.memory.bytes, or of 8 GiB."},
	{name: "transaction.coordinator.max.bytes", kind: longFrom(1),
		doc: "Memory for transactional ids and their open transactions. Unset, a thirty-second of broker.memory.bytes, or of 8 GiB."},
	{name: "max.producer.ids.per.partition", kind: intFrom(1), def: "1000000",
		doc: "A partition that remembers this many idempotent producers refuses new ones."},
	{name: "max.producer.ids.per.broker", kind: intFrom(1),
		doc: "Most idempotent producers remembered, added up over a broker's partitions. Unset, one for each 4 KiB of broker.memory.bytes, or of 8 GiB."},
}

// Limits bounds what clients can make a broker compute or keep.
type Limits struct {
	DecompressedBatchBytes int

	PartitionsPerRequest, ReplicasPerBroker int

	MemberMetadataBytes          int
	GroupBytes, TransactionBytes int64

	ProducersPerPartition, ProducersPerBroker int
}

func (r *reader) resolveLimits(b *Broker) error {
	b.Limits = r.limits(cmp.Or(b.MemoryBytes, assumedMemory))
	return nil
}

// limits leaves three quarters of memory to requests and the collector when every default is reached at once.
func (r *reader) limits(memory int64) Limits {
	orShare := func(name string, divisor int64) int64 { return cmp.Or(int64(r.intOrZero(name)), memory/divisor) }
	return Limits{
		DecompressedBatchBytes: int(r.int32("message.max.decompressed.bytes")),
		PartitionsPerRequest:   int(r.int32("max.partitions.per.request")),
		ReplicasPerBroker:      int(orShare("max.replicas.per.broker", 48<<10)),
		MemberMetadataBytes:    int(r.int32("group.member.metadata.max.bytes")),
		GroupBytes:             orShare("group.coordinator.max.bytes", 16),
		TransactionBytes:       orShare("transaction.coordinator.max.bytes", 32),
		ProducersPerPartition:  int(r.int32("max.producer.ids.per.partition")),
		ProducersPerBroker:     int(orShare("max.producer.ids.per.broker", 4<<10)),
	}
}
