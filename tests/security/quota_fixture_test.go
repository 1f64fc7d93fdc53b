package security

import (
	"bytes"
	"maps"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/brokertest"
	"gregor/tests/internal/probe"
	"gregor/zkclient"
)

const (
	// limitedID is the client id that has a quota. That of package probe has none.
	limitedID = "limited"
	// quotaBatchBytes at a trickle earns a wait of minutes, which a test ends by lifting the quota.
	quotaBatchBytes = 30_000
	trickle         = "100"
	longThrottle    = 4 * time.Minute
)

var (
	limitedClient = zkclient.ClientEntity{ClientID: zkclient.EntityName{Name: limitedID}}
	// shortWindows allow a burst of one second's worth, and forget a client after two.
	shortWindows = probe.Settings{"quota.window.num": "2"}
)

// quotaCluster has a topic of one partition.
type quotaCluster struct {
	probe.Broker
	t     *testing.T
	topic string
}

// startLimited starts a broker at which limitedID has a quota.
func startLimited(t *testing.T, settings, quota probe.Settings) quotaCluster {
	t.Helper()
	c := quotaCluster{Broker: probe.Start(t, settings), t: t}
	c.set(limitedClient, quota)
	c.Restart() // nothing else says that a quota is in force
	c.topic = c.Dial(t).CreateTopic(1, nil)
	return c
}

func (c quotaCluster) set(entity zkclient.ClientEntity, config probe.Settings) {
	c.t.Helper()
	probe.Must(c.t, c.Cluster.Session().UpdateClientConfig(c.t.Context(), entity, func(stored map[string]string) error {
		clear(stored)
		maps.Copy(stored, config)
		return nil
	}))
}

func (c quotaCluster) lift() { c.set(limitedClient, nil) }

// stored returns how many records the topic has.
func (c quotaCluster) stored() int64 {
	conn := c.Dial(c.t)
	defer conn.HangUp()
	return conn.Offset(c.topic, -1)
}

func (c quotaCluster) fill(batches int) {
	conn := c.Dial(c.t)
	for range batches {
		probe.Code(c.t, "Produce", conn.TryProduce(7, c.topic, quotaBatch(quotaBatchBytes)).ErrorCode, nil)
	}
}

func quotaBatch(size int) []byte {
	return probe.Encode(2, probe.Uncompressed, probe.Values(string(bytes.Repeat([]byte("x"), size))))
}

func (c quotaCluster) produce(acks int16) *kmsg.ProduceRequest {
	return probe.ProduceRequest(acks, c.topic, quotaBatch(quotaBatchBytes))
}

// namedConn sends its requests under a client id.
type namedConn struct {
	*probe.Conn
	clientID string
}

func (c quotaCluster) dialLimited() namedConn { return namedConn{c.Dial(c.t), limitedID} }

// send pipelines the requests in one write.
func (c namedConn) send(version int16, requests ...kmsg.Request) (calls []probe.Call) {
	var frames []byte
	for _, request := range requests {
		call := c.Prepare(version, request)
		frames = append(frames, kmsg.NewRequestFormatter(kmsg.FormatterClientID(c.clientID)).AppendRequest(nil, request, call.CorrelationID)...)
		calls = append(calls, call)
	}
	c.Write(frames)
	return calls
}

func (c namedConn) ask(version int16, request kmsg.Request) kmsg.Response {
	return c.Receive(c.send(version, request)[0])
}

func throttleOf(response kmsg.Response) time.Duration {
	millis, _ := response.(kmsg.ThrottleResponse).Throttle()
	return time.Duration(millis) * time.Millisecond
}

func wantThrottle(t *testing.T, response kmsg.Response, least time.Duration) {
	t.Helper()
	if got := throttleOf(response); got < least {
		t.Errorf("%s v%d: got a throttle of %v, want %v or more", kmsg.NameForKey(response.Key()), response.GetVersion(), got, least)
	}
}

func wantNoThrottle(t *testing.T, response kmsg.Response) {
	t.Helper()
	probe.Equal(t, "throttle of "+kmsg.NameForKey(response.Key()), throttleOf(response), 0)
}

// wantSlow fails unless work takes at least so long.
func wantSlow(t *testing.T, least time.Duration, work func()) {
	t.Helper()
	began := time.Now()
	if work(); time.Since(began) < least {
		t.Errorf("it took %v, where the quota allows no less than %v", time.Since(began), least)
	}
}

// startPair starts two brokers, and a topic that the first leads and the second follows.
func startPair(t *testing.T, settings probe.Settings, quotas map[zkclient.ClientEntity]probe.Settings) quotaCluster {
	t.Helper()
	c := quotaCluster{Broker: probe.Broker{Cluster: brokertest.Start(t, brokertest.Options{Brokers: 2, Settings: settings})}, t: t}
	for entity, config := range quotas {
		c.set(entity, config)
	}
	c.Cluster.Stop(0, 1)
	c.Cluster.Restart(0, 1)
	topic := probe.NewTopic(-1, probe.Settings{"min.insync.replicas": "2"})
	topic.ReplicationFactor, topic.ReplicaAssignment = -1, []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{0, 1}}}
	conn := c.Dial(t)
	probe.Code(t, "CreateTopics", conn.TryCreate(topic).ErrorCode, nil)
	c.topic = topic.Topic
	conn.AwaitLeader(c.topic)
	return c
}
