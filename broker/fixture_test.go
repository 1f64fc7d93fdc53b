package broker_test

import (
	"context"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"gregor/broker"
	"gregor/conf"
	"gregor/protocol"
	"gregor/protocol/record"
	"gregor/storage/vfs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// tryStart starts broker 0 on free ports and the embedded ZooKeeper, unless "key=value" settings say otherwise.
func tryStart(t *testing.T, fsys vfs.FS, overrides ...string) (*broker.Broker, error) {
	t.Helper()
	settings := map[string]string{
		"broker.id": "0", "listeners": "PLAINTEXT://127.0.0.1:0", "log.dirs": t.TempDir(),
		"zookeeper.connect": "embedded", "zookeeper.embedded.listen": "127.0.0.1:0",
	}
	for _, override := range overrides {
		key, value, _ := strings.Cut(override, "=")
		settings[key] = value
	}
	checked, err := conf.New(settings)
	must(t, err)
	logger := logrus.New()
	logger.SetOutput(t.Output())
	b, err := broker.Start(t.Context(), checked, broker.Options{Logger: logger, FS: fsys})
	if err == nil {
		t.Cleanup(func() { _ = b.Close() })
	}
	return b, err
}

func start(t *testing.T, fsys vfs.FS, overrides ...string) *broker.Broker {
	t.Helper()
	b, err := tryStart(t, fsys, overrides...)
	must(t, err)
	return b
}

// client speaks to partition 0 of the topic "first".
type client struct {
	t    *testing.T
	conn *protocol.Conn
}

func dial(t *testing.T, b *broker.Broker) client {
	conn, err := net.Dial("tcp", b.Addr())
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return client{t, protocol.NewConn(conn, "test")}
}

func (c client) request(request kmsg.Request) kmsg.Response {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), time.Minute)
	defer cancel()
	response, err := c.conn.Request(ctx, request)
	must(c.t, err)
	return response
}

func (c client) createTopic(name string, configs ...string) {
	c.t.Helper()
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: 1, ReplicationFactor: 1}
	for _, config := range configs {
		key, value, _ := strings.Cut(config, "=")
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	response := c.request(&kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{topic}, TimeoutMillis: 30_000})
	if answer := response.(*kmsg.CreateTopicsResponse).Topics[0]; answer.ErrorCode != 0 {
		c.t.Fatalf("creating %s: %s", name, *answer.ErrorMessage)
	}
}

func produceRequest(acks int16, timeoutMs int32) *kmsg.ProduceRequest {
	batch := record.Build(record.Header{ProducerID: -1}, record.Record{Timestamp: time.Now().UnixMilli(), Value: []byte("value")})
	return &kmsg.ProduceRequest{Acks: acks, TimeoutMillis: timeoutMs, Topics: []kmsg.ProduceRequestTopic{
		{Topic: "first", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}}},
	}}
}

func (c client) produce(acks int16, timeoutMs int32) protocol.Code {
	c.t.Helper()
	return protocol.Code(c.request(produceRequest(acks, timeoutMs)).(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode)
}

func (c client) mustProduce(acks int16) {
	c.t.Helper()
	if code := c.produce(acks, long); code != protocol.None {
		c.t.Fatal(code)
	}
}

// highWatermark returns -1 if the partition is not served.
func (c client) highWatermark() int64 {
	c.t.Helper()
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: "first", Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: -1, Timestamp: -1}}}}
	return c.request(request).(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0].Offset
}

func (c client) metadata() *kmsg.MetadataResponse {
	c.t.Helper()
	return c.request(kmsg.NewPtrMetadataRequest()).(*kmsg.MetadataResponse)
}
