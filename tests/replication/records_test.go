package replication

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
	"gregor/tests/internal/probe"
)

// momentMillis is how long a request gets that must not succeed. A slow machine can hide a fault from it, but never invent one.
const momentMillis = 200

func batch(values ...string) []byte {
	return probe.Encode(2, probe.Uncompressed, probe.Values(values...))
}

func valuesOf(batches []probe.Batch) (values []string) {
	for _, record := range probe.Records(batches) {
		values = append(values, string(record.Value))
	}
	return values
}

// write is a Produce request whose answer has not been read.
type write struct {
	partition
	conn *probe.Conn
	call probe.Call
}

func (p partition) send(conn *probe.Conn, acks int16, timeoutMillis int32, records []byte) write {
	p.t.Helper()
	request := probe.ProduceRequest(acks, p.topic, records)
	request.TimeoutMillis = timeoutMillis
	return write{p, conn, conn.Send(probe.ProduceVersion, request)}
}

func (w write) answer() kmsg.ProduceResponseTopicPartition {
	w.t.Helper()
	return probe.Only(w.t, probe.Only(w.t, w.conn.Receive(w.call).(*kmsg.ProduceResponse).Topics).Partitions)
}

func (w write) expect(want *kerr.Error) {
	w.t.Helper()
	probe.Code(w.t, "Produce", w.answer().ErrorCode, want)
}

func (p partition) produce(leader int32, acks int16, records []byte) write {
	p.t.Helper()
	return p.send(p.conn(leader), acks, probe.TimeoutMillis, records)
}

// commit writes one batch with acks=all.
func (p partition) commit(leader int32, values ...string) {
	p.t.Helper()
	p.produce(leader, probe.AcksAll, batch(values...)).expect(nil)
}

// append writes each value as a batch of its own with acks=1.
func (p partition) append(leader int32, values ...string) {
	p.t.Helper()
	for _, value := range values {
		p.produce(leader, 1, batch(value)).expect(nil)
	}
}

// beginCommit returns once a write with acks=all is in the leader's log.
func (p partition) beginCommit(leader int32, value string) write {
	p.t.Helper()
	end := func() int64 { return p.endOfEpoch(leader, p.state().LeaderEpoch).End }
	before := end()
	w := p.send(p.dial(leader), probe.AcksAll, probe.TimeoutMillis, batch(value))
	probe.Eventually(p.t, "the leader appends "+value, func() bool { return end() != before })
	return w
}

// commitUnbeknownTo commits a value that a follower has on disk, but does not know to be committed. It leaves that follower stalled.
func (p partition) commitUnbeknownTo(follower, leader int32, value string) {
	p.t.Helper()
	disk := p.holdSyncs(follower)
	waiting := p.beginCommit(leader, value)
	p.awaitStored(follower, p.stored(leader)...)
	probe.Eventually(p.t, "the follower syncs", disk.reached.Load)
	p.stall(follower)
	disk.open()
	probe.Eventually(p.t, "the follower has synced", func() bool { return bytes.Equal(p.syncedBytes(follower), p.logBytes(leader)) })
	epoch := p.state().LeaderEpoch
	p.reportAs(leader, p.claimOf(follower, epoch, p.endOfEpoch(leader, epoch).End))
	waiting.expect(nil)
}

// expectNoAck writes with acks=all, and ends the test unless that times out.
func (p partition) expectNoAck(leader int32, records []byte) {
	p.t.Helper()
	p.send(p.conn(leader), probe.AcksAll, momentMillis, records).expect(kerr.RequestTimedOut)
}

func (p partition) start(leader int32) int64 {
	p.t.Helper()
	return p.conn(leader).Offset(p.topic, probe.Earliest)
}

func (p partition) highWatermark(leader int32) int64 {
	p.t.Helper()
	var answer kmsg.FetchResponseTopicPartition
	probe.Eventually(p.t, "the log start stands still", func() bool {
		answer = p.conn(leader).Fetch(probe.FetchVersion, probe.FetchRequest(p.topic, p.start(leader)))
		return answer.ErrorCode != kerr.OffsetOutOfRange.Code
	})
	probe.Code(p.t, "Fetch", answer.ErrorCode, nil)
	return answer.HighWatermark
}

func (p partition) awaitHighWatermark(leader int32, offset int64) {
	p.t.Helper()
	probe.Eventually(p.t, fmt.Sprintf("the high watermark reaches %d", offset), func() bool { return p.highWatermark(leader) >= offset })
}

// expectVisible checks all that a consumer gets now.
func (p partition) expectVisible(leader int32, want ...string) {
	p.t.Helper()
	probe.Equal(p.t, "what a consumer reads", valuesOf(p.conn(leader).Consume(probe.FetchVersion, p.topic, p.start(leader))), want)
}

func (p partition) endOfEpochIn(id, currentEpoch, epoch int32) kmsg.OffsetForLeaderEpochResponseTopicPartition {
	p.t.Helper()
	response := probe.Ask[*kmsg.OffsetForLeaderEpochResponse](p.conn(id), 4, &kmsg.OffsetForLeaderEpochRequest{
		ReplicaID: -1,
		Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
			Topic:      p.topic,
			Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: currentEpoch, LeaderEpoch: epoch}},
		}},
	})
	return probe.Only(p.t, probe.Only(p.t, response.Topics).Partitions)
}

func (p partition) endOfEpoch(leader, epoch int32) protocol.EpochEnd {
	p.t.Helper()
	answer := p.endOfEpochIn(leader, -1, epoch)
	probe.Code(p.t, "OffsetForLeaderEpoch", answer.ErrorCode, nil)
	return protocol.EpochEnd{Epoch: answer.LeaderEpoch, End: answer.EndOffset}
}

func (p partition) deleteRecords(leader int32, before int64, timeoutMillis int32) kmsg.DeleteRecordsResponseTopicPartition {
	p.t.Helper()
	response := probe.Ask[*kmsg.DeleteRecordsResponse](p.conn(leader), 2, &kmsg.DeleteRecordsRequest{
		TimeoutMillis: timeoutMillis,
		Topics:        []kmsg.DeleteRecordsRequestTopic{{Topic: p.topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: before}}}},
	})
	return probe.Only(p.t, probe.Only(p.t, response.Topics).Partitions)
}

// claim is what a follower says when it fetches. Its log is synced to its end.
type claim struct {
	id                     int32
	brokerEpoch            int64
	leaderEpoch, lastEpoch int32
	end                    int64
}

// claimOf has a follower, with the present epochs, say that its log ends so.
func (p partition) claimOf(id, lastEpoch int32, end int64) claim {
	p.t.Helper()
	return claim{id, p.brokerEpoch(id), p.state().LeaderEpoch, lastEpoch, end}
}

// fetchAs plays a follower, which had better be stalled, for one fetch.
func (p partition) fetchAs(leader int32, c claim) kmsg.FetchResponseTopicPartition {
	p.t.Helper()
	request := probe.FetchRequest("", c.end)
	request.ReplicaState.ID, request.ReplicaState.Epoch, request.Topics[0].TopicID = c.id, c.brokerEpoch, p.topicID
	wanted := &request.Topics[0].Partitions[0]
	wanted.CurrentLeaderEpoch, wanted.LastFetchedEpoch = c.leaderEpoch, c.lastEpoch
	protocol.SetSyncedOffset(wanted, c.end)
	return p.conn(leader).Fetch(protocol.FollowerFetchVersion, request)
}

// reportAs is fetchAs for a claim that the leader must take note of.
func (p partition) reportAs(leader int32, c claim) {
	p.t.Helper()
	answer := p.fetchAs(leader, c)
	probe.Code(p.t, "a follower's fetch", answer.ErrorCode, nil)
	if answer.DivergingEpoch.EndOffset >= 0 {
		p.t.Fatalf("the leader finds that %+v diverges from its log", c)
	}
}

// fetched returns the answer to a Fetch that was left waiting.
func fetched(t *testing.T, conn *probe.Conn, call probe.Call) kmsg.FetchResponseTopicPartition {
	t.Helper()
	return probe.Only(t, probe.Only(t, conn.Receive(call).(*kmsg.FetchResponse).Topics).Partitions)
}
