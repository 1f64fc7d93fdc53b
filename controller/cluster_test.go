package controller

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/conf"
	"gregor/protocol"
	"gregor/zkclient"
)

const (
	// patience bounds every wait. Nothing should come near it.
	patience = 60 * time.Second

	uncleanKey = "unclean.leader.election.enable"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got\n%+v, want\n%+v", got, want)
	}
}

// cluster is fake brokers and real controllers under one chroot.
type cluster struct {
	t              *testing.T
	ctx            context.Context
	addr, chroot   string
	log            *logrus.Logger
	admin          *zkclient.Session
	raw            *zk.Conn
	noticeLifetime time.Duration
	settings       map[string]string

	mu      sync.Mutex
	brokers map[int32]*fakeBroker
}

func newCluster(t *testing.T, addr, chroot string) *cluster {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	c := &cluster{t: t, ctx: ctx, addr: addr, chroot: chroot, log: logrus.New(), noticeLifetime: noticeLifetime, brokers: map[int32]*fakeBroker{}}
	c.settings = map[string]string{
		"log.dirs": t.TempDir(), "zookeeper.connect": addr, "delete.topic.enable": "true",
		"listeners": "IN://127.0.0.1:1", "listener.security.protocol.map": "IN:PLAINTEXT", "inter.broker.listener.name": "IN",
	}
	c.log.SetOutput(io.Discard)
	c.admin = c.connect()
	check(t, c.admin.CreateBasePaths(ctx))
	raw, _, err := zk.Connect([]string{addr}, patience, zk.WithLogger(c.log))
	check(t, err)
	t.Cleanup(raw.Close)
	c.raw = raw
	return c
}

func (c *cluster) connect() *zkclient.Session {
	session, err := zkclient.Connect(c.ctx, zkclient.Config{
		Servers: []string{c.addr}, Chroot: c.chroot, CreateChroot: true, SessionTimeout: patience, Logger: c.log,
	})
	check(c.t, err)
	c.t.Cleanup(session.Close)
	return session
}

// put writes a znode as another program would.
func (c *cluster) put(path, data string) {
	c.t.Helper()
	_, err := c.raw.Set(c.chroot+path, []byte(data), -1)
	if errors.Is(err, zk.ErrNoNode) {
		_, err = c.raw.Create(c.chroot+path, []byte(data), 0, zk.WorldACL(zk.PermAll))
	}
	check(c.t, err)
}

func (c *cluster) create(name string, replicas ...[]int32) zkclient.Topic {
	c.t.Helper()
	topic := zkclient.Topic{Name: name, ID: zkclient.NewUUID(), Replicas: replicas}
	check(c.t, c.admin.CreateTopic(c.ctx, topic, nil))
	return topic
}

func (c *cluster) eventually(what string, condition func() bool) {
	c.t.Helper()
	for !condition() {
		select {
		case <-time.After(2 * time.Millisecond):
		case <-c.ctx.Done():
			c.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (c *cluster) awaitEmpty(path string) {
	c.t.Helper()
	c.eventually(path+" to be emptied", func() bool {
		children, _, err := c.raw.Children(c.chroot + path)
		return err == nil && len(children) == 0
	})
}

// join adds a broker to an ISR, as the leader of that state would.
func (c *cluster) join(topic zkclient.Topic, state known, b *fakeBroker) {
	c.t.Helper()
	written, err := c.admin.ChangeISRs(c.ctx, []zkclient.ISRChange{{
		Partition: zkclient.TopicPartition{Topic: topic.Name, Partition: state.Partition}, TopicID: topic.ID,
		Leader: state.Leader, LeaderEpoch: state.LeaderEpoch, ISR: append(state.ISR, b.id), Joining: map[int32]int64{b.id: b.epoch},
	}})
	check(c.t, err)
	equal(c.t, len(written), 1)
}

func (c *cluster) newController(id int32) *Controller {
	settings, err := conf.New(c.settings)
	check(c.t, err)
	settings.ID = id
	controller := New(Config{Settings: settings, Dial: c.dial, Logger: c.log})
	controller.noticeLifetime, controller.rebalanceDelay = c.noticeLifetime, time.Millisecond
	return controller
}

// candidate is one call of Run.
type candidate struct {
	*Controller
	cancel context.CancelFunc
	result func() error // waits for it
}

func (r candidate) stop() error {
	r.cancel()
	return r.result()
}

func (c *cluster) runController(b *fakeBroker) candidate {
	ctx, cancel := context.WithCancel(c.ctx)
	done := make(chan error, 1)
	controller := c.newController(b.id)
	go func() { done <- controller.Run(ctx, b.session) }()
	running := candidate{controller, cancel, sync.OnceValue(func() error { return <-done })}
	c.t.Cleanup(func() { _ = running.stop() })
	return running
}

// fakeBroker is one life of a broker. It records the requests that it accepts.
type fakeBroker struct {
	id          int32
	session     *zkclient.Session
	unreachable atomic.Bool
	diskFailed  atomic.Bool
	refusals    atomic.Int32 // requests to answer with an error first

	mu       sync.Mutex
	epoch    int64
	requests []kmsg.Request
	metadata map[zkclient.TopicPartition]known
}

type known struct {
	kmsg.UpdateMetadataRequestTopicPartition
	topicID zkclient.UUID
}

// start registers a broker, in place of its previous life if it has one.
func (c *cluster) start(id int32) *fakeBroker {
	c.t.Helper()
	b := &fakeBroker{id: id, session: c.connect(), metadata: map[zkclient.TopicPartition]known{}}
	c.mu.Lock()
	c.brokers[id] = b
	c.mu.Unlock()

	registration := zkclient.Broker{ID: id, Rack: "r", Endpoints: []zkclient.Endpoint{
		{Listener: "OUT", SecurityProtocol: "SASL_SSL", Host: "outside", Port: id},
		{Listener: "IN", SecurityProtocol: "PLAINTEXT", Host: "inside", Port: id},
	}}
	epoch, err := b.session.Register(c.ctx, registration)
	if conflict, ok := errors.AsType[*zkclient.ConflictError](err); ok {
		epoch, err = b.session.ReplaceRegistration(c.ctx, registration, conflict.Present)
	}
	check(c.t, err)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.epoch = epoch
	return b
}

func (c *cluster) dial(_ context.Context, to zkclient.Broker) (net.Conn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	b := c.brokers[to.ID]
	if b.unreachable.Load() {
		return nil, errors.New("connection refused")
	}
	ours, theirs := net.Pipe()
	go b.serve(theirs)
	return ours, nil
}

func (b *fakeBroker) serve(conn net.Conn) {
	defer conn.Close()
	for {
		frame := make([]byte, protocol.SizeBytes)
		if _, err := io.ReadFull(conn, frame); err != nil {
			return
		}
		frame = append(frame, make([]byte, binary.BigEndian.Uint32(frame))...)
		if _, err := io.ReadFull(conn, frame[protocol.SizeBytes:]); err != nil {
			return
		}
		header, err := protocol.ParseRequest(frame)
		if err != nil {
			panic(err)
		}
		request := header.API.Key.Request()
		if err := header.Decode(request); err != nil {
			panic(err)
		}
		if _, err := conn.Write(protocol.AppendResponse(nil, header.CorrelationID, b.handle(request))); err != nil {
			return
		}
	}
}

func (b *fakeBroker) handle(request kmsg.Request) kmsg.Response {
	b.mu.Lock()
	defer b.mu.Unlock()
	accept := func(brokerEpoch int64) int16 {
		if brokerEpoch != b.epoch || b.refusals.Add(-1) >= 0 {
			return int16(protocol.StaleBrokerEpoch)
		}
		b.requests = append(b.requests, request)
		return 0
	}
	switch request := request.(type) {
	case *kmsg.StopReplicaRequest:
		return &kmsg.StopReplicaResponse{Version: request.Version, ErrorCode: accept(request.BrokerEpoch)}
	case *kmsg.LeaderAndISRRequest:
		return &kmsg.LeaderAndISRResponse{Version: request.Version, ErrorCode: accept(request.BrokerEpoch), Topics: b.takeRoles(request)}
	}
	update := request.(*kmsg.UpdateMetadataRequest)
	code := accept(update.BrokerEpoch)
	for _, topic := range update.TopicStates {
		for _, state := range topic.PartitionStates {
			if code == 0 {
				b.metadata[zkclient.TopicPartition{Topic: topic.Topic, Partition: state.Partition}] = known{state, topic.TopicID}
			}
		}
	}
	return &kmsg.UpdateMetadataResponse{Version: update.Version, ErrorCode: code}
}

func (b *fakeBroker) takeRoles(request *kmsg.LeaderAndISRRequest) (topics []kmsg.LeaderAndISRResponseTopic) {
	for _, topic := range request.TopicStates {
		answers := kmsg.LeaderAndISRResponseTopic{TopicID: topic.TopicID}
		for _, state := range topic.PartitionStates {
			answer := kmsg.LeaderAndISRResponseTopicPartition{Partition: state.Partition}
			if b.diskFailed.Load() {
				answer.ErrorCode = int16(protocol.KafkaStorageError)
			} else if state.Leader == zkclient.NoLeader {
				protocol.SetLogReport(&answer, protocol.LogReport{Condition: protocol.LogIntact, LastEpoch: -1})
			}
			answers.Partitions = append(answers.Partitions, answer)
		}
		topics = append(topics, answers)
	}
	return topics
}

func (b *fakeBroker) received() []kmsg.Request {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.requests)
}

// awaitLeader waits until a broker's metadata names the leader.
func (c *cluster) awaitLeader(b *fakeBroker, topic string, partition, leader int32) (state known) {
	c.t.Helper()
	name := zkclient.TopicPartition{Topic: topic, Partition: partition}
	c.eventually("the leader of "+name.String(), func() (found bool) {
		b.mu.Lock()
		defer b.mu.Unlock()
		state, found = b.metadata[name]
		return found && state.Leader == leader
	})
	return state
}
