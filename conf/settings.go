package conf

import "slices"

const (
	// protocolVersion is the Kafka release that Gregor reports itself as.
	protocolVersion = "2.8-IV1"

	never    = "9223372036854775807" // Long.MAX_VALUE
	minuteMs = 60_000
	hourMs   = 60 * minuteMs
)

var (
	brokerTable = newTable(brokerFamily, brokerSettings, inertBrokerSettings, refusedBrokerSettings)
	topicTable  = newTable(nil, topicSettings, inertTopicSettings)
)

// brokerSettings are the broker's keys by area, in the manual's order.
var brokerSettings = slices.Concat(identitySettings, listenerSettings, sslSettings, saslSettings, authorizerSettings,
	zooKeeperSettings, networkSettings, limitSettings, quotaSettings, topicAndLogSettings)

var identitySettings = []setting{
	{name: "broker.id", kind: intFrom(-1), def: "-1",
		doc: "This broker's id, unique in the cluster. With -1 it is read from meta.properties, or generated."},
	{name: "node.id", kind: intFrom(-1), def: "-1",
		doc: "Another name for broker.id."},
	{name: "broker.id.generation.enable", kind: boolean, def: "true",
		doc: "Whether a broker that has no id takes one from ZooKeeper."},
	{name: "reserved.broker.max.id", kind: intFrom(0), def: "1000",
		doc: "Highest id that may be set by hand while generation is on. Generated ids start above it."},
	{name: "broker.rack", kind: freeText,
		doc: "Rack or zone of this broker."},

	{name: "log.dirs", kind: directories,
		doc: "Where partitions are stored. Required. A relative path starts from the installation."},
	{name: "log.dir", kind: directories,
		doc: "Stands in for log.dirs when that is unset."},
}

var topicAndLogSettings = []setting{
	{name: "auto.create.topics.enable", kind: boolean, def: "true",
		doc: "Whether asking for a missing topic's metadata creates it."},
	{name: "delete.topic.enable", kind: boolean, def: "false",
		doc: "Whether topics may be deleted."},
	{name: "num.partitions", kind: partitionCount, def: "1",
		doc: "Partitions of a topic that is created without a count."},
	{name: "default.replication.factor", kind: copies.as(TypeInt), def: "3",
		doc: "Copies of a topic that is created without a factor. " + fewerBrokers},
	{name: "offsets.topic.num.partitions", kind: partitionCount, def: "50",
		doc: "Partitions of __consumer_offsets when it is created."},
	{name: "offsets.topic.replication.factor", kind: copies, def: "3",
		doc: "Copies of __consumer_offsets. " + fewerBrokers},
	{name: "offsets.topic.segment.bytes", kind: segmentSize, def: "104857600",
		doc: "Segment size of __consumer_offsets."},
	{name: "transaction.state.log.num.partitions", kind: partitionCount, def: "50",
		doc: "Partitions of __transaction_state when it is created."},
	{name: "transaction.state.log.replication.factor", kind: copies, def: "3",
		doc: "Copies of __transaction_state. " + fewerBrokers},
	{name: "transaction.state.log.min.isr", kind: intFrom(1), def: "2",
		doc: "min.insync.replicas of __transaction_state. When unset, 1 if that topic has fewer than 3 copies."},
	{name: "transaction.state.log.segment.bytes", kind: segmentSize, def: "104857600",
		doc: "Segment size of __transaction_state."},

	{name: "group.min.session.timeout.ms", kind: anyInt, def: "6000",
		doc: "Shortest session timeout that a group's member may ask for."},
	{name: "group.max.session.timeout.ms", kind: anyInt, def: "1800000",
		doc: "Longest session timeout that a group's member may ask for."},
	{name: "group.initial.rebalance.delay.ms", kind: intFrom(0), def: "3000",
		doc: "How long an empty group waits for more members before its first rebalance."},
	{name: "offset.metadata.max.bytes", kind: anyInt, def: "4096",
		doc: "Longest metadata that may be committed with an offset."},
	{name: "offsets.commit.timeout.ms", kind: intFrom(1), def: "5000",
		doc: "How long an offset commit waits for the in-sync replicas."},
	{name: "offsets.retention.minutes", kind: intFrom(1), def: "10080",
		doc: "How long a group's offsets are kept once it is empty."},
	{name: "offsets.retention.check.interval.ms", kind: longFrom(1), def: "600000",
		doc: "Time between searches for expired offsets."},

	{name: "transaction.max.timeout.ms", kind: intFrom(1), def: "900000",
		doc: "Longest transaction.timeout.ms that a producer may ask for."},
	{name: "transactional.id.expiration.ms", kind: intFrom(1), def: "604800000",
		doc: "How long the coordinator remembers an idle transactional id."},
	{name: "transaction.remove.expired.transaction.cleanup.interval.ms", kind: intFrom(1), def: "3600000",
		doc: "Time between searches for expired transactional ids."},

	{name: "log.cleaner.enable", kind: boolean, def: "true",
		doc: "Whether compacted topics are compacted. With false, __consumer_offsets grows without end."},
	{name: "log.cleaner.threads", kind: intFrom(0), def: "1",
		doc: "Partitions that are compacted at once."},
	{name: "log.cleaner.backoff.ms", kind: longFrom(0), def: "15000",
		doc: "Pause between looks for partitions to compact."},
	{name: "log.cleaner.dedupe.buffer.size", kind: anyLong, def: "134217728",
		doc: "Most memory for the keys of the partitions being compacted. More keys than fit take more passes."},
	{name: "log.cleaner.io.max.bytes.per.second", kind: anyDouble, def: "1.7976931348623157E308",
		doc: "Most bytes that compaction reads and writes in a second."},

	{name: "replica.lag.time.max.ms", kind: longFrom(1), def: "10000",
		doc: "A follower that has been behind its leader for this long leaves the ISR."},
	{name: "num.replica.fetchers", kind: intFrom(1), def: "1",
		doc: "Connections over which a broker copies from each other broker."},
	{name: "replica.fetch.wait.max.ms", kind: intFrom(1), def: "500",
		doc: "How long a follower's fetch waits at the leader when there is nothing to copy."},
	{name: "replica.fetch.max.bytes", kind: intFrom(0), def: "1048576",
		doc: "Most bytes of one partition in a follower's fetch, except that a first batch is always whole."},
	{name: "replica.fetch.response.max.bytes", kind: intFrom(0), def: "10485760",
		doc: "Most bytes in a follower's fetch, except that a first batch is always whole."},
	{name: "replica.fetch.backoff.ms", kind: intFrom(0), def: "1000",
		doc: "Longest pause before a follower tries again after an error. The first pauses are shorter."},
	{name: "replica.socket.timeout.ms", kind: intFrom(1), def: "30000",
		doc: "How long a follower waits for an overdue answer before it connects again."},
	{name: "controlled.shutdown.enable", kind: boolean, def: "true",
		doc: "Whether a broker hands its partitions to other leaders before it stops."},
	{name: "auto.leader.rebalance.enable", kind: boolean, def: "true",
		doc: "Whether a partition's first replica is made leader again once it is back in sync."},
	{name: "leader.imbalance.check.interval.seconds", kind: longFrom(1), def: "300",
		doc: "Longest time between searches for such partitions. One also follows a few seconds after a replica rejoins an ISR."},

	{name: "log.retention.check.interval.ms", kind: longFrom(1), def: "300000",
		doc: "Time between searches for segments that are past retention."},
	{name: "log.flush.offset.checkpoint.interval.ms", kind: intFrom(1), def: "60000",
		doc: "Longest time between writes of the recovery points, which bound the work after a crash."},
	{name: "replica.high.watermark.checkpoint.interval.ms", kind: longFrom(1), def: "5000",
		doc: "Longest time between writes of the high watermarks. All checkpoints are written together, at the shorter of the two intervals."},
	{name: "num.recovery.threads.per.data.dir", kind: intFrom(1),
		doc: "Logs that each directory recovers at once. When unset, the broker picks."},
	{name: "producer.id.expiration.ms", kind: intFrom(1), def: "86400000",
		doc: "How long a partition remembers an idle idempotent producer."},

	// The rest are defaults for topicSettings.
	{name: "log.cleanup.policy", kind: cleanupPolicy, def: "delete",
		doc: "With delete, retention removes old segments. With compact, each key keeps its latest record. Both may be given."},
	{name: "log.cleaner.min.cleanable.ratio", kind: double(0, 1), def: "0.5",
		doc: "A partition is compacted once this share of it is new since the last time."},
	{name: "log.cleaner.min.compaction.lag.ms", kind: longFrom(0), def: "0",
		doc: "Records younger than this are not compacted."},
	{name: "log.cleaner.max.compaction.lag.ms", kind: longFrom(1), def: never,
		doc: "Records older than this are compacted, whatever the ratio."},
	{name: "log.cleaner.delete.retention.ms", kind: longFrom(0), def: "86400000",
		doc: "How long tombstones and transaction markers stay after compaction first finds them spent."},
	{name: "log.retention.ms", kind: anyLong.nonZero("no limit"),
		doc: "A segment is deleted once its newest record is this old. With -1, never."},
	{name: "log.retention.minutes", kind: anyInt.nonZero("no limit"),
		doc: "Stands in for log.retention.ms when that is unset."},
	{name: "log.retention.hours", kind: anyInt.nonZero("no limit"), def: "168",
		doc: "Stands in for log.retention.ms and log.retention.minutes when both are unset."},
	{name: "log.retention.bytes", kind: anyLong, def: "-1",
		doc: "A partition's oldest segment is deleted while the others hold this much. With -1, never."},
	{name: "log.segment.bytes", kind: segmentSize, def: "1073741824",
		doc: "Size at which a new segment is started."},
	{name: "log.roll.ms", kind: longFrom(1),
		doc: "Age at which a new segment is started."},
	{name: "log.roll.hours", kind: intFrom(1), def: "168",
		doc: "Stands in for log.roll.ms when that is unset."},
	{name: "log.roll.jitter.ms", kind: longFrom(0),
		doc: "Up to this much is taken off each segment's age limit, so that partitions do not all roll at once."},
	{name: "log.roll.jitter.hours", kind: intFrom(0), def: "0",
		doc: "Stands in for log.roll.jitter.ms when that is unset."},
	{name: "log.segment.delete.delay.ms", kind: longFrom(0), def: "60000",
		doc: "How long a deleted segment's files stay on disk."},
	{name: "log.index.size.max.bytes", kind: intFrom(4), def: "10485760",
		doc: "Size of an index at which a new segment is started."},
	{name: "log.index.interval.bytes", kind: intFrom(0), def: "4096",
		doc: "Bytes of records between index entries."},
	{name: "log.flush.on.ack", kind: boolean, def: "true",
		doc: "Whether an acks=all write is on disk before it is acknowledged. With false, a power cut of every replica can lose it, as in Kafka. Not a Kafka setting."},
	{name: "log.flush.interval.messages", kind: longFrom(1), def: never,
		doc: "A partition is synced after this many records. At 1, acks=1 also waits for the disk."},
	{name: "log.flush.interval.ms", kind: longFrom(0),
		doc: "A partition is synced once it has held unsynced records for this long."},
	{name: "log.flush.scheduler.interval.ms", kind: longFrom(0), def: never,
		doc: "Stands in for log.flush.interval.ms when that is unset."},
	{name: "min.insync.replicas", kind: intFrom(1), def: "1",
		doc: "An acks=all write is refused while fewer replicas than this are in sync."},
	{name: "unclean.leader.election.enable", kind: boolean, def: "false",
		doc: "Whether a replica that is out of sync may lead when no other can, at the cost of acknowledged records."},
	{name: "message.max.bytes", kind: intFrom(0), def: "1048588",
		doc: "Largest record batch that is accepted, after compression."},
	{name: "compression.type", kind: compressionType, def: "producer",
		doc: "Codec of stored batches. With producer, they stay as they were sent."},
	{name: "log.message.timestamp.type", kind: timestampType, def: "CreateTime",
		doc: "Whether records keep the producer's timestamp or take the broker's."},
	{name: "log.message.timestamp.before.max.ms", kind: longFrom(0), def: never,
		doc: "A record whose CreateTime is further than this behind the broker's clock is refused."},
	{name: "log.message.timestamp.after.max.ms", kind: longFrom(0), def: never,
		doc: "A record whose CreateTime is further than this ahead of the broker's clock is refused."},
	{name: "log.message.timestamp.difference.max.ms", kind: longFrom(0), def: never,
		doc: "Stands in for the before and after bounds where they are unset."},
	{name: "log.message.downconversion.enable", kind: boolean, def: "true",
		doc: "Whether records are converted for consumers older than Kafka 0.11. With false, those get an error."},
}

const fewerBrokers = "When unset, fewer if the cluster has fewer brokers."

var socketBuffer = intFrom(-1).nonZero("the system's own tuning")

// topicSettings are the topic's keys that Gregor honours. Each takes its kind
// and description from the first broker setting that it inherits.
var topicSettings = []setting{
	inheriting("cleanup.policy", "log.cleanup.policy"),
	inheriting("min.cleanable.dirty.ratio", "log.cleaner.min.cleanable.ratio"),
	inheriting("min.compaction.lag.ms", "log.cleaner.min.compaction.lag.ms"),
	inheriting("max.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms"),
	inheriting("delete.retention.ms", "log.cleaner.delete.retention.ms"),
	// A topic may ask for 0, which the broker's default may not.
	inheriting("retention.ms", "log.retention.ms", synonym{"log.retention.minutes", minuteMs}, synonym{"log.retention.hours", hourMs}).of(longFrom(-1)),
	inheriting("retention.bytes", "log.retention.bytes"),
	inheriting("segment.bytes", "log.segment.bytes"),
	inheriting("segment.ms", "log.roll.ms", synonym{"log.roll.hours", hourMs}),
	inheriting("segment.jitter.ms", "log.roll.jitter.ms", synonym{"log.roll.jitter.hours", hourMs}),
	inheriting("file.delete.delay.ms", "log.segment.delete.delay.ms"),
	inheriting("segment.index.bytes", "log.index.size.max.bytes"),
	inheriting("index.interval.bytes", "log.index.interval.bytes"),
	inheriting("flush.on.ack", "log.flush.on.ack"),
	inheriting("flush.messages", "log.flush.interval.messages"),
	inheriting("flush.ms", "log.flush.interval.ms", synonym{name: "log.flush.scheduler.interval.ms"}),
	inheriting("min.insync.replicas", "min.insync.replicas"),
	inheriting("unclean.leader.election.enable", "unclean.leader.election.enable"),
	inheriting("max.message.bytes", "message.max.bytes"),
	inheriting("compression.type", "compression.type"),
	inheriting("message.timestamp.type", "log.message.timestamp.type"),
	inheriting("message.timestamp.before.max.ms", "log.message.timestamp.before.max.ms"),
	inheriting("message.timestamp.after.max.ms", "log.message.timestamp.after.max.ms"),
	inheriting("message.timestamp.difference.max.ms", "log.message.timestamp.difference.max.ms"),
	inheriting("message.downconversion.enable", "log.message.downconversion.enable"),
	{name: "leader.replication.throttled.replicas", kind: throttledReplicas,
		doc: "Replicas, as PARTITION:BROKER pairs or *, that send to followers outside the ISR no faster than their broker's leader.replication.throttled.rate."},
	{name: "follower.replication.throttled.replicas", kind: throttledReplicas,
		doc: "Replicas, as PARTITION:BROKER pairs or *, that catch up no faster than their broker's follower.replication.throttled.rate."},
}

// inheriting makes a topic's setting out of the broker's that is its default.
func inheriting(name, from string, weaker ...synonym) setting {
	s := *brokerTable.find(from)
	s.name, s.def, s.inherits = name, "", append([]synonym{{name: from}}, weaker...)
	return s
}

// of changes the values that a setting takes.
func (s setting) of(k kind) setting {
	s.kind = k
	return s
}
