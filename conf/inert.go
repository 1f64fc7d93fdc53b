package conf

import (
	"slices"
	"strings"
)

// Why a known key has no effect.
const (
	jvmOnly           = "JVM tuning"
	selfTuned         = "Gregor decides this itself"
	fixedFormats      = "Gregor's protocol and record format are fixed"
	leaderReadsOnly   = "consumers read from leaders only"
	classicGroups     = "Gregor has only the classic group protocol"
	noMetrics         = "no metrics yet"
	noTLSToZooKeeper  = "no TLS to ZooKeeper"
	noStoredPasswords = "no passwords among the dynamic settings"
	noTieredStorage   = "no tiered storage"
	noKRaft           = "KRaft only"
	wholeBroker       = "set for the whole broker, not for one listener"
	retired           = "dropped from Kafka"
)

// keys is settings of one kind, as "name" or "name=default" between white space.
type keys struct {
	kind  kind
	names string
}

func inert(reason string, groups ...keys) []setting {
	var settings []setting
	for _, group := range groups {
		for field := range strings.FieldsSeq(group.names) {
			name, def, _ := strings.Cut(field, "=")
			settings = append(settings, setting{name: name, kind: group.kind, def: def, inert: reason})
		}
	}
	return settings
}

// inertBrokerSettings are checked for type and otherwise ignored. A default is
// given where tools may look for one in DescribeConfigs.
var inertBrokerSettings = slices.Concat(
	inert(jvmOnly,
		keys{anyInt, `delete.records.purgatory.purge.interval.requests=1 fetch.purgatory.purge.interval.requests=1000
			producer.purgatory.purge.interval.requests=1000`},
		keys{boolean, `auto.include.jmx.reporter=true`},
		keys{intFrom(1), `background.threads=10 num.io.threads=8 num.network.threads=3 queued.max.requests=500`},
		keys{list, `config.providers`},
		keys{word, `zookeeper.clientCnxnSocket`},
	),
	inert(selfTuned,
		keys{anyInt, `compression.gzip.level=-1 compression.lz4.level=9 compression.zstd.level=3 controller.socket.timeout.ms=30000
			request.timeout.ms=30000`},
		keys{anyLong, `socket.connection.setup.timeout.max.ms=30000 socket.connection.setup.timeout.ms=10000`},
		keys{boolean, `log.preallocate=false`},
		keys{intFrom(0), `log.flush.start.offset.checkpoint.interval.ms=60000`},
		keys{intFrom(1), `producer.id.expiration.check.interval.ms=600000 socket.listen.backlog.size=50 zookeeper.max.in.flight.requests=10`},
		keys{longFrom(0), `log.initial.task.delay.ms=30000`},
		keys{word, `control.plane.listener.name`},
		keys{anyInt, `controlled.shutdown.max.retries=3 leader.imbalance.per.broker.percentage=10 num.replica.alter.log.dirs.threads
			replica.fetch.min.bytes=1 replica.socket.receive.buffer.bytes=65536`},
		keys{anyLong, `controlled.shutdown.retry.backoff.ms=5000`},
		keys{longFrom(1), `unclean.leader.election.interval.ms=300000`},
		keys{anyInt, `offsets.topic.compression.codec=0`},
		keys{anyShort, `offsets.commit.required.acks=-1`},
		keys{anyDouble, `log.cleaner.io.buffer.load.factor=0.9`},
		keys{boolean, `transaction.partition.verification.enable=true`},
		keys{intFrom(0), `log.cleaner.io.buffer.size=524288`},
		keys{intFrom(1), `offsets.load.buffer.size=5242880 transaction.state.log.load.buffer.size=5242880
			transaction.abort.timed.out.transaction.cleanup.interval.ms=60000`},
	),
	inert(fixedFormats,
		keys{kafkaVersion, `inter.broker.protocol.version=2.8-IV1 log.message.format.version=2.8-IV1`},
	),
	inert(leaderReadsOnly, keys{word, `replica.selector.class`}),
	inert(classicGroups,
		keys{anyInt, `group.share.delivery.count.limit group.share.max.record.lock.duration.ms group.share.min.record.lock.duration.ms
			group.share.partition.max.record.locks group.share.record.lock.duration.ms`},
		keys{anyShort, `group.share.max.groups group.share.max.size`},
		keys{boolean, `group.coordinator.new.enable group.share.enable`},
		keys{intFrom(0), `group.coordinator.append.linger.ms`},
		keys{intFrom(1), `group.consumer.heartbeat.interval.ms group.consumer.max.heartbeat.interval.ms group.consumer.max.session.timeout.ms
			group.consumer.max.size group.consumer.min.heartbeat.interval.ms group.consumer.min.session.timeout.ms
			group.consumer.session.timeout.ms group.coordinator.threads group.share.heartbeat.interval.ms
			group.share.max.heartbeat.interval.ms group.share.max.session.timeout.ms group.share.min.heartbeat.interval.ms
			group.share.min.session.timeout.ms group.share.session.timeout.ms`},
		keys{list, `group.consumer.assignors group.coordinator.rebalance.protocols`},
		keys{word, `group.consumer.migration.policy`},
	),
	inert(noMetrics,
		keys{boolean, `kafka.csv.metrics.reporter.enabled`},
		keys{intFrom(1), `kafka.metrics.polling.interval.secs=10 metrics.num.samples=2 telemetry.max.bytes=1048576`},
		keys{list, `kafka.metrics.reporters metric.reporters`},
		keys{longFrom(1), `metrics.sample.window.ms=30000`},
		keys{word, `metrics.recording.level=INFO kafka.csv.metrics.dir`},
	),
	inert(noTLSToZooKeeper,
		keys{boolean, `zookeeper.ssl.crl.enable zookeeper.ssl.ocsp.enable`},
		keys{list, `zookeeper.ssl.cipher.suites zookeeper.ssl.enabled.protocols`},
		keys{password, `zookeeper.ssl.keystore.password zookeeper.ssl.truststore.password`},
		keys{word, `zookeeper.ssl.endpoint.identification.algorithm zookeeper.ssl.keystore.location zookeeper.ssl.keystore.type
			zookeeper.ssl.protocol zookeeper.ssl.truststore.location zookeeper.ssl.truststore.type`},
	),
	inert(noStoredPasswords,
		keys{anyInt, `password.encoder.iterations password.encoder.key.length`},
		keys{password, `password.encoder.old.secret password.encoder.secret`},
		keys{word, `password.encoder.cipher.algorithm password.encoder.keyfactory.algorithm`},
	),
	inert(noTieredStorage,
		keys{anyDouble, `remote.log.manager.task.retry.jitter`},
		keys{anyInt, `remote.log.manager.copier.thread.pool.size remote.log.manager.expiration.thread.pool.size`},
		keys{anyLong, `log.local.retention.bytes=-2 log.local.retention.ms=-2`},
		keys{intFrom(0), `remote.log.metadata.custom.metadata.max.bytes`},
		keys{intFrom(1), `remote.fetch.max.wait.ms remote.log.manager.copy.quota.window.num remote.log.manager.copy.quota.window.size.seconds
			remote.log.manager.fetch.quota.window.num remote.log.manager.fetch.quota.window.size.seconds
			remote.log.manager.thread.pool.size remote.log.reader.max.pending.tasks remote.log.reader.threads`},
		keys{longFrom(1), `remote.log.index.file.cache.total.size.bytes remote.log.manager.copy.max.bytes.per.second
			remote.log.manager.fetch.max.bytes.per.second remote.log.manager.task.interval.ms
			remote.log.manager.task.retry.backoff.max.ms remote.log.manager.task.retry.backoff.ms`},
		keys{word, `remote.log.metadata.manager.class.name remote.log.metadata.manager.class.path remote.log.metadata.manager.impl.prefix
			remote.log.metadata.manager.listener.name remote.log.storage.manager.class.name remote.log.storage.manager.class.path
			remote.log.storage.manager.impl.prefix`},
	),
	inert(noKRaft,
		keys{anyInt, `broker.heartbeat.interval.ms broker.session.timeout.ms controller.quorum.append.linger.ms
			controller.quorum.election.backoff.max.ms controller.quorum.election.timeout.ms controller.quorum.fetch.timeout.ms
			controller.quorum.request.timeout.ms controller.quorum.retry.backoff.ms initial.broker.registration.timeout.ms
			metadata.log.segment.bytes metadata.log.segment.min.bytes`},
		keys{anyLong, `metadata.log.segment.ms metadata.max.retention.bytes metadata.max.retention.ms`},
		keys{boolean, `eligible.leader.replicas.enable unstable.api.versions.enable unstable.feature.versions.enable`},
		keys{intFrom(0), `metadata.max.idle.interval.ms`},
		keys{intFrom(1), `max.request.partition.size.limit zookeeper.metadata.migration.min.batch.size`},
		keys{longFrom(0), `metadata.log.max.snapshot.interval.ms server.max.startup.time.ms`},
		keys{longFrom(1), `log.dir.failure.timeout.ms metadata.log.max.record.bytes.between.snapshots`},
		keys{word, `early.start.listeners metadata.log.dir sasl.mechanism.controller.protocol`},
	),
	inert(retired,
		keys{anyInt, `zookeeper.sync.time.ms controller.message.queue.size log.cleanup.interval.mins`},
		keys{anyLong, `log.delete.delay.ms replica.lag.max.messages`},
		keys{boolean, `unstable.metadata.versions.enable`},
		keys{list, `log.cleanup.policy.per.topic log.flush.interval.ms.per.topic log.retention.bytes.per.topic log.retention.hours.per.topic
			log.roll.hours.per.topic log.segment.bytes.per.topic`},
	),
)

var inertTopicSettings = slices.Concat(
	[]setting{
		inheriting("compression.gzip.level", "compression.gzip.level").of(matching(TypeInt, "1 to 9, or -1", `^(-1|[1-9])$`)),
		inheriting("compression.lz4.level", "compression.lz4.level").of(integer(TypeInt, 1, 17)),
		inheriting("compression.zstd.level", "compression.zstd.level").of(integer(TypeInt, -131072, 22)),
		inheriting("preallocate", "log.preallocate"),
		inheriting("message.format.version", "log.message.format.version"),
		inheriting("local.retention.bytes", "log.local.retention.bytes").of(longFrom(-2)),
		inheriting("local.retention.ms", "log.local.retention.ms").of(longFrom(-2)),
	},
	inert(noTieredStorage, keys{boolean, `remote.log.copy.disable=false remote.log.delete.on.disable=false`}),
	refused(tieredStorage, keys{boolean, `remote.storage.enable=false`}),
)
