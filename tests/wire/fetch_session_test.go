package wire

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
)

// fetchSession is a consumer's half of an incremental fetch session on one topic.
type fetchSession struct {
	t         *testing.T
	conn      *probe.Conn
	topic     string
	id, epoch int32
}

func openFetchSession(t *testing.T, b probe.Broker, topic string, partitions int) *fetchSession {
	s := &fetchSession{t: t, conn: b.Dial(t), topic: topic}
	request := probe.FetchRequest(topic, make([]int64, partitions)...)
	request.SessionEpoch = 0
	response := probe.Ask[*kmsg.FetchResponse](s.conn, probe.FetchVersion, request)
	probe.Equal(t, "partitions in the full answer", len(probe.Only(t, response.Topics).Partitions), partitions)
	if s.id = response.SessionID; s.id == 0 {
		t.Fatal("no session was opened")
	}
	return s
}

// next returns the session's next request, which names the partitions that have moved to these offsets.
func (s *fetchSession) next(moved map[int32]int64) *kmsg.FetchRequest {
	request := probe.FetchRequest(s.topic, make([]int64, len(moved))...)
	i := 0
	for partition, offset := range moved {
		request.Topics[0].Partitions[i].Partition, request.Topics[0].Partitions[i].FetchOffset = partition, offset
		i++
	}
	s.epoch++
	request.SessionID, request.SessionEpoch = s.id, s.epoch
	return request
}

// expect receives a response and checks its answers, each given as "partition:[values]".
func (s *fetchSession) expect(call probe.Call, want ...string) {
	s.t.Helper()
	response := s.conn.Receive(call).(*kmsg.FetchResponse)
	probe.Code(s.t, "Fetch", response.ErrorCode, nil)
	var got []string
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			probe.Code(s.t, "a partition", p.ErrorCode, nil)
			got = append(got, fmt.Sprint(p.Partition, ":", values(s.t, p.RecordBatches)))
		}
	}
	if slices.Sort(got); !slices.Equal(got, want) || response.SessionID != s.id {
		s.t.Fatalf("got %q in session %d, want %q in %d", got, response.SessionID, want, s.id)
	}
}

func (s *fetchSession) send(request *kmsg.FetchRequest) probe.Call {
	return s.conn.Send(probe.FetchVersion, request)
}

func TestASessionAnswersOnlyForWhatHasChanged(t *testing.T) {
	b := start(t, nil)
	c := b.Dial(t)
	topic := c.CreateTopic(50, nil)
	s := openFetchSession(t, b, topic, 50)
	s.expect(s.send(s.next(nil)))

	produceAll(t, c, topic, batchOf("a"))
	s.expect(s.send(s.next(nil)), "0:[a]")
	s.expect(s.send(s.next(nil)), "0:[a]") // the consumer has not moved on
	s.expect(s.send(s.next(map[int32]int64{0: 1})))

	waiting := s.send(longPoll(1, s.next(nil)))
	s.conn.ExpectSilence()
	produceAll(t, c, topic, batchOf("b"))
	s.expect(waiting, "0:[b]")

	forget := s.next(nil)
	forget.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: topic, Partitions: []int32{0}}}
	s.expect(s.send(forget))
	produceAll(t, c, topic, batchOf("c"), batchOf("d"))
	s.expect(s.send(s.next(nil)), "1:[d]")
	s.expect(s.send(s.next(map[int32]int64{0: 2, 1: 1})), "0:[c]")
}

func TestASessionsPartitionsTakeTurnsWhenTheResponseIsFull(t *testing.T) {
	b := start(t, nil)
	c := b.Dial(t)
	topic := c.CreateTopic(3, nil)
	s := openFetchSession(t, b, topic, 3)
	produceAll(t, c, topic, batchOf("a"), batchOf("b"), batchOf("c"))
	var served []string
	for range 3 {
		request := s.next(nil)
		request.MaxBytes = 1
		for _, p := range probe.Only(t, s.conn.Receive(s.send(request)).(*kmsg.FetchResponse).Topics).Partitions {
			served = append(served, values(t, p.RecordBatches)...)
		}
	}
	slices.Sort(served)
	probe.Equal(t, "records served", fmt.Sprint(served), "[a b c]")
}

func TestASessionRefusesAWrongEpochAndEndsWhenClosed(t *testing.T) {
	b := start(t, nil)
	s := openFetchSession(t, b, b.Dial(t).CreateTopic(1, nil), 1)
	code := func(c *probe.Conn, epoch int32) int16 {
		request := s.next(nil)
		request.SessionEpoch = epoch
		return probe.Ask[*kmsg.FetchResponse](c, probe.FetchVersion, request).ErrorCode
	}
	probe.Code(t, "a skipped epoch", code(s.conn, 2), kerr.InvalidFetchSessionEpoch)
	probe.Code(t, "another connection", code(b.Dial(t), 1), kerr.FetchSessionIDNotFound)
	probe.Code(t, "the right epoch", code(s.conn, 1), nil)
	probe.Code(t, "closing", code(s.conn, -1), nil)
	probe.Code(t, "after closing", code(s.conn, 2), kerr.FetchSessionIDNotFound)
}

func TestASessionLearnsThatItsTopicIsGone(t *testing.T) {
	b := start(t, probe.Settings{"delete.topic.enable": "true"})
	c := b.Dial(t)
	topic := c.CreateTopic(1, nil)
	s := openFetchSession(t, b, topic, 1)
	waiting := s.send(longPoll(1, s.next(nil)))
	c.Send(5, &kmsg.DeleteTopicsRequest{TopicNames: []string{topic}, TimeoutMillis: probe.TimeoutMillis})
	code := fetched(t, s.conn, waiting, 1)[0].ErrorCode
	if code != kerr.NotLeaderForPartition.Code && code != kerr.UnknownTopicOrPartition.Code {
		t.Errorf("got %v", kerr.ErrorForCode(code))
	}
}
