package limits_test

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
)

// Each scenario fills one default limit and leaves it full, so the last meets a broker that keeps all that it may of them.
func TestABrokerUnderAMemoryCapKeepsOnlyWhatFits(t *testing.T) {
	p := startProcess(t, "PLAINTEXT", probe.Settings{
		"log.flush.on.ack": "false", "group.initial.rebalance.delay.ms": "0", "offsets.topic.num.partitions": "4", "transaction.state.log.num.partitions": "4",
	})
	regular := newBystander(t, p)
	_, err := regular.roundTrip(megabyte)
	probe.Must(t, err)
	probe.Code(t, "a huge topic", probe.Dial(t, p.addr).TryCreate(probe.NewTopic(1<<30, nil)).ErrorCode, kerr.InvalidPartitions)
	for _, scenario := range []struct {
		name string
		run  func(*testing.T, *process)
	}{
		{"groups", fillGroups},
		{"transactional ids", fillTransactionalIDs},
		{"lists of them never read", askForLists},
		{"producer ids", fillProducerIDs},
		{"stored bombs", readStoredBombs},
	} {
		t.Run(scenario.name, func(t *testing.T) { survive(t, p, regular, scenario.run) })
	}
}

func fillGroups(t *testing.T, p *process) {
	c := probe.Dial(t, p.addr)
	c.AwaitGroup("any")
	untilRefused(t, kerr.GroupMaxSizeReached, func(i int) int16 {
		m := c.Member(fmt.Sprint("flood", i))
		m.Join.Protocols[0].Metadata, m.Join.SessionTimeoutMillis, m.Join.RebalanceTimeoutMillis = make([]byte, megabyte), 600_000, 600_000
		c.AwaitGroup(m.Join.Group)
		return tryJoin(m, 3)
	})
}

func fillTransactionalIDs(t *testing.T, p *process) {
	x := probe.Dial(t, p.addr).NewTransactor("any", 60_000)
	untilRefused(t, kerr.PolicyViolation, func(i int) (code int16) {
		x.ID, x.ProducerID, x.Epoch = fmt.Sprint(i, strings.Repeat("x", 30_000)), -1, -1
		probe.Eventually(t, "the coordinator has loaded", func() bool {
			code = x.TryBump(probe.InitProducerIDVersion).ErrorCode
			return !kerr.IsRetriable(kerr.ErrorForCode(code))
		})
		return code
	})
}

// askForLists has a crowd send, all at once, a tiny request whose answer takes megabytes.
func askForLists(t *testing.T, p *process) {
	frame, before := frameOf(0, kmsg.NewPtrListTransactionsRequest()), len(p.log(t))
	var ended atomic.Int32
	p.crowd(t, 250, func(conn net.Conn) {
		_, _ = conn.Write(frame)
		_, _ = conn.Read(make([]byte, 1))
		ended.Add(1)
	})
	p.expectInLog(t, before, "queued.max.response.bytes")
	probe.Eventually(t, "most have been answered or refused", func() bool { return ended.Load() > 100 })
}

func fillProducerIDs(t *testing.T, p *process) {
	const partitions, perRequest = 20, 2000
	c := probe.Dial(t, p.addr)
	topic, batch := c.CreateTopic(partitions, nil), probe.NewBatch(probe.Uncompressed, probe.Values("a"))
	untilRefused(t, kerr.PolicyViolation, func(i int) (code int16) {
		request := probe.ProduceRequest(1, topic)
		for j := range perRequest {
			batch.ProducerID, batch.ProducerEpoch, batch.FirstSequence = int64(1<<40+i*perRequest+j), 0, 0
			request.Topics[0].Partitions = append(request.Topics[0].Partitions, kmsg.ProduceRequestTopicPartition{Partition: int32(j % partitions), Records: probe.Seal(batch)})
		}
		for _, answer := range probe.Ask[*kmsg.ProduceResponse](c, probe.ProduceVersion, request).Topics[0].Partitions {
			code = max(code, answer.ErrorCode)
		}
		return code
	})
}

// readStoredBombs has many clients at once make the broker decompress a batch that is just within the limit.
func readStoredBombs(t *testing.T, p *process) {
	c := probe.Dial(t, p.addr)
	topic := c.CreateTopic(1, nil)
	bomb := probe.Encode(2, probe.LZ4, probe.Values(slices.Repeat([]string{string(make([]byte, 100_000))}, 300)...))
	probe.Code(t, "Produce", c.TryProduce(probe.ProduceVersion, topic, bomb).ErrorCode, nil)
	var readers sync.WaitGroup
	defer readers.Wait()
	for _, frame := range slices.Repeat([][]byte{frameOf(1, probe.ListOffsetsRequest(topic, 1)), frameOf(3, probe.FetchRequest(topic, 299))}, 20) {
		conn, err := p.dialSmall()
		probe.Must(t, err)
		readers.Go(func() {
			defer conn.Close()
			if _, err := exchange(conn, frame); err != nil {
				t.Error(err)
			}
		})
	}
}
