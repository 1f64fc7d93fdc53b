package mirror

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"gregor/protocol/record"
	"gregor/tools/cli"
	"gregor/tools/client"
)

const (
	// defaultBatchBytes is below every release's default for message.max.bytes.
	defaultBatchBytes = 1_000_000
	// maxRequestBytes bounds the batches of one Produce, unless it has only one.
	maxRequestBytes = 16 << 20
	maxFetchBytes   = 128 << 20
)

// settings are what the flags and the two files come to. Connecting reports a mistake in a file.
type settings struct {
	consumer, producer           *cli.Properties
	sourceOptions, targetOptions []kgo.Opt
	commitInterval               time.Duration
	skipRefused                  bool

	group          string
	instanceID     *string
	reset          string // auto.offset.reset
	readCommitted  bool
	fetchBytes     int32
	partitionBytes int32
	fetchWait      time.Duration
	refresh        time.Duration

	acks         int16
	idempotent   bool
	codec        *record.Codec // nil keeps the source's
	batchBytes   int
	bufferBytes  int
	writeTimeout time.Duration
}

func (o *options) readSettings() (s settings, err error) {
	if o.consumerConfig == "" || o.producerConfig == "" {
		return s, errors.New("give --consumer.config for the source and --producer.config for the target")
	}
	s.commitInterval = time.Duration(o.commitIntervalMs) * time.Millisecond
	s.skipRefused = strings.EqualFold(o.abortOnSendFailure, "false")
	if !s.skipRefused && !strings.EqualFold(o.abortOnSendFailure, "true") {
		return s, fmt.Errorf("--abort.on.send.failure is %q; use true or false", o.abortOnSendFailure)
	}
	if s.consumer, err = cli.LoadProperties(o.consumerConfig, "", nil); err != nil {
		return s, err
	}
	if s.producer, err = cli.LoadProperties(o.producerConfig, "", nil); err != nil {
		return s, err
	}
	s.readConsumer(s.consumer)
	s.readProducer(s.producer)
	return s, nil
}

// versions keeps to requests that name topics, which later ones replace with ids.
func versions() kgo.Opt { return kgo.MaxVersions(kversion.V2_8_0()) }

func needServers(p *cli.Properties) {
	if strings.TrimSpace(p.String("bootstrap.servers", "")) == "" {
		p.Refuse("zookeeper.connect", "records are read from brokers; set bootstrap.servers, and move the group's offsets from ZooKeeper to them")
		p.Fail(errors.New("bootstrap.servers is not set; set it to host:port"))
	}
}

func (s *settings) readConsumer(p *cli.Properties) {
	needServers(p)
	if s.group = strings.TrimSpace(p.String("group.id", "")); s.group == "" {
		p.Fail(errors.New("group.id is not set; name the group in which the mirror keeps its progress"))
	}
	s.reset = p.Choice("auto.offset.reset", "earliest", "earliest", "latest", "none", "smallest", "largest")
	if modern, old := map[string]string{"smallest": "earliest", "largest": "latest"}[s.reset]; old {
		s.reset = modern
	}
	s.readCommitted = p.Choice("isolation.level", "read_committed", "read_committed", "read_uncommitted") == "read_committed"
	s.fetchBytes = int32(min(p.Int("fetch.max.bytes", 8<<20, 1, math.MaxInt32), maxFetchBytes))
	s.partitionBytes = int32(min(p.Int("max.partition.fetch.bytes", 1<<20, 1, math.MaxInt32), maxFetchBytes))
	s.fetchWait = p.Millis("fetch.max.wait.ms", 500*time.Millisecond, briefWait, time.Minute)
	s.refresh = p.Millis("metadata.max.age.ms", time.Second, retryPause, time.Hour)

	session := p.Millis("session.timeout.ms", 10*time.Second, 100*time.Millisecond, time.Hour)
	s.sourceOptions = []kgo.Opt{
		versions(),
		kgo.ConsumerGroup(s.group),
		kgo.SessionTimeout(session),
		kgo.HeartbeatInterval(p.Millis("heartbeat.interval.ms", min(session/3, time.Second), time.Millisecond, session/2)),
	}
	if id := strings.TrimSpace(p.String("group.instance.id", "")); id != "" {
		s.instanceID, s.sourceOptions = &id, append(s.sourceOptions, kgo.InstanceID(id))
	}
}

func (s *settings) readProducer(p *cli.Properties) {
	if list, old := p.Lookup("metadata.broker.list"); old {
		p.Set("bootstrap.servers", p.String("bootstrap.servers", list))
	}
	needServers(p)
	p.Refuse("transactional.id", "the mirror does not use transactions; remove it")
	p.Refuse("partitioner.class", "each record keeps its partition; remove it")

	acks := kgo.AllISRAcks()
	switch s.acks = -1; p.Choice("acks", "all", "all", "-1", "1", "0") {
	case "1":
		s.acks, acks = 1, kgo.LeaderAck()
	case "0":
		p.Fail(errors.New("acks=0 would lose records unnoticed; use all or 1"))
	}
	if s.idempotent = p.Bool("enable.idempotence", s.acks == -1); s.idempotent && s.acks != -1 {
		p.Fail(errors.New("enable.idempotence=true needs acks=all; change one of them"))
	}
	if codec, set := record.ParseCodec(p.Choice("compression.type", "", "none", "gzip", "snappy", "lz4", "zstd")); set {
		s.codec = &codec
	}
	s.batchBytes = int(min(p.Int("max.request.size", defaultBatchBytes, 1, math.MaxInt32), defaultBatchBytes))
	s.bufferBytes = int(p.Int("buffer.memory", 64<<20, 1, math.MaxInt))
	s.writeTimeout = client.RequestTimeout(p)
	// The library puts its own acks and timeout in every Produce, and sends none of its own.
	s.targetOptions = []kgo.Opt{versions(), kgo.RequiredAcks(acks), kgo.DisableIdempotentWrite(), kgo.ProduceRequestTimeout(s.writeTimeout)}
}
