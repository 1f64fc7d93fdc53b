// Package conf reads and checks Gregor's settings, which go by Kafka's names.
//
// One table (settings.go, and inert.go for the keys that change nothing) drives
// parsing, DescribeConfigs and docs/configuration.md. [Load] reads a file, the
// environment and command-line overrides; [New] takes a map, for programs that
// embed a broker.
package conf

import (
	"errors"
	"maps"
	"math"
	"slices"
	"time"
)

// Sources says where a broker's settings come from. Overrides beat Environ,
// which beats File.
type Sources struct {
	File      string   // a properties file, or empty for none
	Environ   []string // as from os.Environ; only KAFKA_* variables are read
	Overrides []string // key=value
	Home      string   // the installation, which relative directories start from; empty means the working directory
}

// Broker is the checked settings of one broker.
type Broker struct {
	ID            int32 // -1: take it from meta.properties, or generate one
	IDGeneration  bool
	ReservedMaxID int32 // generated ids lie above this
	Rack          string

	LogDirs []string // absolute, cleaned and distinct

	Listeners           []Listener
	AdvertisedListeners []Listener
	InterBrokerListener string // the name of one of AdvertisedListeners

	ZooKeeper ZooKeeper

	AutoCreateTopics         bool
	DeleteTopics             bool
	NumPartitions            int32
	DefaultReplicationFactor int16 // 0 when unset

	OffsetsTopic      InternalTopic
	TransactionTopic  InternalTopic
	TransactionMinISR int // 0 when unset

	Groups       Groups
	Transactions Transactions
	Cleaner      Cleaner

	Replication                  Replication
	ControlledShutdown           bool
	AutoLeaderRebalance          bool
	LeaderImbalanceCheckInterval time.Duration

	RetentionCheckInterval time.Duration
	CheckpointInterval     time.Duration // between writes of the recovery points and high watermarks
	ProducerIDExpiration   time.Duration
	RecoveryThreadsPerDir  int // 0 when unset: the broker picks

	NetworkLimits
	Limits Limits

	SSL        SSL
	SASL       SASL
	Authorizer Authorizer
	Quotas     Quotas

	Notices []Notice // for the server to log once, at start

	// given is what the broker was started with; own and cluster are from Dynamic.
	given, own, cluster assignments
	inDoubt             bool // a dynamic default for topics could not be read
}

// InternalTopic is the shape of a topic that the cluster creates for itself.
type InternalTopic struct {
	Partitions        int32
	ReplicationFactor int16 // 0 when unset
	SegmentBytes      int32
}

// Notice is a remark on the settings that does not stop the start. It never
// holds a secret's value.
type Notice struct {
	Warning bool
	Text    string
}

// Load reads a broker's settings from their sources and checks them.
func Load(sources Sources) (*Broker, error) {
	r := newReader(brokerTable)
	if sources.File != "" {
		if err := r.readFile(sources.File); err != nil {
			return nil, err
		}
	}
	if err := r.readEnviron(sources.Environ); err != nil {
		return nil, err
	}
	if err := r.readOverrides(sources.Overrides); err != nil {
		return nil, err
	}
	return r.broker(sources.Home)
}

// New checks the given settings, and reads neither a file nor the environment.
// Relative directories start from the working directory.
func New(settings map[string]string) (*Broker, error) {
	r := newReader(brokerTable)
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		r.override(assignment{key: key, text: settings[key]})
	}
	return r.broker("")
}

func (r *reader) broker(home string) (*Broker, error) {
	if err := r.check(); err != nil {
		return nil, err
	}
	b := &Broker{
		IDGeneration:  r.bool("broker.id.generation.enable"),
		ReservedMaxID: r.int32("reserved.broker.max.id"),
		Rack:          r.text("broker.rack"),

		AutoCreateTopics:         r.bool("auto.create.topics.enable"),
		DeleteTopics:             r.bool("delete.topic.enable"),
		NumPartitions:            r.int32("num.partitions"),
		DefaultReplicationFactor: int16(r.intOrZero("default.replication.factor")),

		OffsetsTopic:      r.internalTopic("offsets.topic"),
		TransactionTopic:  r.internalTopic("transaction.state.log"),
		TransactionMinISR: r.intOrZero("transaction.state.log.min.isr"),

		Groups: r.groups(), Transactions: r.transactions(), Cleaner: r.cleaner(),

		Replication:                  r.replication(),
		ControlledShutdown:           r.bool("controlled.shutdown.enable"),
		AutoLeaderRebalance:          r.bool("auto.leader.rebalance.enable"),
		LeaderImbalanceCheckInterval: time.Duration(min(r.int64("leader.imbalance.check.interval.seconds"), math.MaxInt32)) * time.Second,

		RetentionCheckInterval: r.millis("log.retention.check.interval.ms"),
		CheckpointInterval:     min(r.millis("log.flush.offset.checkpoint.interval.ms"), r.millis("replica.high.watermark.checkpoint.interval.ms")),
		ProducerIDExpiration:   r.millis("producer.id.expiration.ms"),
		RecoveryThreadsPerDir:  r.intOrZero("num.recovery.threads.per.data.dir"),

		given: r.given,
	}
	var err error
	if b.ID, err = r.brokerID(b.IDGeneration, b.ReservedMaxID); err != nil {
		return nil, err
	}
	if b.LogDirs, err = r.logDirs(home); err != nil {
		return nil, err
	}
	for _, resolve := range []func(*Broker) error{
		r.resolveListeners, r.resolveSSL, r.resolveSASL, r.resolveAuthorizer, r.resolveZooKeeper,
		r.resolveQuotas, r.resolveNetworkLimits, r.resolveLimits,
	} {
		if err := resolve(b); err != nil {
			return nil, err
		}
	}
	if r.text("log.cleanup.policy") == "" {
		r.warn(r.given["log.cleanup.policy"].remark("with no policy, retention deletes nothing"))
	}
	b.Notices = r.notices
	return b, nil
}

func (r *reader) internalTopic(prefix string) InternalTopic {
	return InternalTopic{
		Partitions:        r.int32(prefix + ".num.partitions"),
		ReplicationFactor: int16(r.intOrZero(prefix + ".replication.factor")),
		SegmentBytes:      r.int32(prefix + ".segment.bytes"),
	}
}

func (r *reader) brokerID(generate bool, reservedMax int32) (int32, error) {
	key := "broker.id"
	if r.isSet("node.id") {
		if r.isSet(key) && r.int32(key) != r.int32("node.id") {
			return 0, r.given["node.id"].errorf("broker.id is %d and both name this broker; remove one", r.int32(key))
		}
		key = "node.id"
	}
	id := r.int32(key)
	switch {
	case generate && id > reservedMax:
		return 0, r.given[key].errorf("ids above %d are kept for generation; raise reserved.broker.max.id or set broker.id.generation.enable=false", reservedMax)
	case !generate && id < 0:
		return 0, r.given["broker.id.generation.enable"].errorf("broker.id must then be set to 0 or more")
	}
	return id, nil
}

func (r *reader) logDirs(home string) ([]string, error) {
	key := "log.dirs"
	switch {
	case r.isSet(key):
		r.warnShadowed(key, "log.dir")
	case r.isSet("log.dir"):
		key = "log.dir"
	default:
		return nil, errors.New("log.dirs is not set: name the directory for this broker's data, as in log.dirs=/var/lib/kafka")
	}
	return resolveDirs(r.given[key], home)
}
