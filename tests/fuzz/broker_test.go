package fuzz

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/brokertest"
	"gregor/protocol"
	"gregor/protocol/record"
)

// patience is how long a request may wait, as for a rebalance, before the next takes its place.
const patience = 50 * time.Millisecond

// panics keeps the first log entry that tells of one.
type panics struct{ first atomic.Pointer[string] }

func (*panics) Levels() []logrus.Level { return logrus.AllLevels[:logrus.WarnLevel+1] }

func (p *panics) Fire(entry *logrus.Entry) error {
	if text := fmt.Sprint(entry.Message, entry.Data); strings.Contains(text, "runtime/debug.Stack") {
		p.first.CompareAndSwap(nil, &text)
	}
	return nil
}

// FuzzBroker sends clients' requests to one broker, whose state builds up. Each gets an answer that
// kmsg can read, a wait or a hang-up, and never a panic. Another client's topic goes on working.
func FuzzBroker(f *testing.F) {
	var logged panics
	address := brokertest.Start(f, brokertest.Options{LogHook: &logged, Settings: map[string]string{
		"delete.topic.enable": "true", "log.flush.on.ack": "false", "max.partitions.per.request": "10", "max.replicas.per.broker": "200",
		"offsets.topic.num.partitions": "2", "transaction.state.log.num.partitions": "2",
		"group.initial.rebalance.delay.ms": "0", "group.min.session.timeout.ms": "1", "group.max.session.timeout.ms": "100",
	}}).Addrs()[0]
	dial := func(t testing.TB) *protocol.Conn {
		conn, err := net.Dial("tcp", address)
		must(t, err)
		must(t, conn.(*net.TCPConn).SetLinger(0)) // or thousands of them would use up the ports
		return protocol.NewConn(conn, "fuzz")
	}
	bystander, conn, own := dial(f), dial(f), rand.Text()
	f.Cleanup(func() { _, _ = bystander.Close(), conn.Close() })
	_, err := bystander.Request(f.Context(), &kmsg.CreateTopicsRequest{TimeoutMillis: 30_000, Topics: []kmsg.CreateTopicsRequestTopic{
		{Topic: own, NumPartitions: 1, ReplicationFactor: 1}, {Topic: topic, NumPartitions: 1, ReplicationFactor: 1},
		{Topic: "__consumer_offsets", NumPartitions: -1, ReplicationFactor: -1}, {Topic: "__transaction_state", NumPartitions: -1, ReplicationFactor: -1},
	}})
	must(f, err)
	for request := range seeds() {
		if request.Key() != kmsg.DeleteTopics.Int16() || request.GetVersion() == 0 {
			f.Add(unsized(request))
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		// FuzzFrames has what is refused before it is decoded. A broker believes its peers, even about addresses to dial.
		raw, _, ok := weigh(sized(data))
		if !ok || raw.InterBroker() {
			return
		}
		request := raw.API.Key.Request()
		if raw.Decode(request) != nil {
			return
		}
		tame(request)
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		_, err := conn.RequestAt(ctx, raw.Version, request)
		if _, ofTheSocket := errors.AsType[*net.OpError](err); err != nil && !ofTheSocket && !errors.Is(err, io.EOF) && ctx.Err() == nil {
			t.Fatalf("the answer to %+v cannot be read: %v", request, err)
		} else if err != nil || ctx.Err() != nil {
			conn = dial(t)
		}
		if raw.API.Key == kmsg.DeleteTopics {
			_, _ = bystander.Request(t.Context(), &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{{Topic: topic, NumPartitions: 1, ReplicationFactor: 1}}})
		}
		checkProduces(t, bystander, own)
		if text := logged.first.Swap(nil); text != nil {
			t.Fatal(*text)
		}
	})
}

// tame keeps a request from doing what it rightly could, to the cost of those after it. It also corrects checksums.
func tame(request kmsg.Request) {
	switch r := request.(type) {
	case *kmsg.FetchRequest:
		r.MaxWaitMillis = min(r.MaxWaitMillis, 1)
	case *kmsg.AlterConfigsRequest:
		for _, resource := range r.Resources {
			r.ValidateOnly = r.ValidateOnly || resource.ResourceType != kmsg.ConfigResourceTypeTopic
		}
	case *kmsg.IncrementalAlterConfigsRequest:
		for _, resource := range r.Resources {
			r.ValidateOnly = r.ValidateOnly || resource.ResourceType != kmsg.ConfigResourceTypeTopic
		}
	case *kmsg.AlterClientQuotasRequest:
		r.ValidateOnly = true
	case *kmsg.ProduceRequest:
		for _, topic := range r.Topics {
			for _, p := range topic.Partitions {
				if b := p.Records; len(b) >= record.HeaderSize && b[16] == 2 {
					binary.BigEndian.PutUint32(b[17:], crc32.Checksum(b[21:], crc32.MakeTable(crc32.Castagnoli)))
				}
			}
		}
	}
}

func checkProduces(t *testing.T, conn *protocol.Conn, topic string) {
	batch := record.Build(record.Header{ProducerID: -1}, record.Record{Timestamp: time.Now().UnixMilli()})
	answer, err := conn.Request(t.Context(), &kmsg.ProduceRequest{Acks: 1, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}}},
	}})
	must(t, err)
	must(t, protocol.ErrorFor(answer.(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode))
}
