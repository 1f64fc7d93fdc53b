package wire

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
)

// start returns a broker of its own for a test that runs beside the others.
func start(t *testing.T, settings probe.Settings) probe.Broker {
	t.Helper()
	t.Parallel()
	return probe.Start(t, settings)
}

// eachVersion runs test for every version from first to last, each on a new connection.
func eachVersion(t *testing.T, b probe.Broker, first, last int16, test func(t *testing.T, c *probe.Conn, version int16)) {
	t.Helper()
	for version := first; version <= last; version++ {
		t.Run(fmt.Sprint("v", version), func(t *testing.T) { test(t, b.Dial(t), version) })
	}
}

// produceFormat is the record format that producers send at a version of Produce.
func produceFormat(version int16) int8 { return int8(min(max(version-1, 0), 2)) }

// fetchFormat is the record format that consumers get at a version of Fetch.
func fetchFormat(version int16) int8 { return int8(min(version/2, 2)) }

// The newest version of Produce, and of Fetch, for each record format.
var (
	produceVersionFor = [...]int16{1, 2, probe.ProduceVersion}
	fetchVersionFor   = [...]int16{1, 3, probe.FetchVersion}
)

// batchOf returns an uncompressed batch of format v2.
func batchOf(values ...string) []byte {
	return probe.Encode(2, probe.Uncompressed, probe.Values(values...))
}

// batchOfSize returns a batch of one record that takes exactly size bytes.
func batchOfSize(t *testing.T, size int) []byte {
	t.Helper()
	var batch []byte
	length := size
	for range 3 { // A shorter value may also have shorter varints.
		batch = batchOf(strings.Repeat("x", length))
		length -= len(batch) - size
	}
	if len(batch) != size {
		t.Fatalf("built a batch of %d bytes, not %d", len(batch), size)
	}
	return batch
}

// variedRecords has every shape of record. The newest is neither first nor last.
func variedRecords() []probe.Record {
	now := time.Now().UnixMilli()
	return probe.Numbered(0, []probe.Record{
		{Timestamp: now - 3000, Key: []byte("key"), Value: []byte(strings.Repeat("value ", 100))},
		{Timestamp: now - 1000, Value: []byte{0, 0xff, 0xc3, '\n'}},
		{Timestamp: now - 5000, Key: []byte("null value")},
		{Timestamp: now - 4000, Key: []byte{}, Value: []byte{}},
		{Timestamp: now - 2000, Headers: []kmsg.Header{{Key: "a", Value: []byte("1")}, {Key: "a", Value: []byte{}}, {Key: ""}}},
	})
}

// values returns the values in the whole batches of data.
func values(t *testing.T, data []byte) []string {
	t.Helper()
	batches, _ := probe.Decode(t, data)
	return valuesOf(batches)
}

func valuesOf(batches []probe.Batch) []string {
	var list []string
	for _, record := range probe.Records(batches) {
		list = append(list, string(record.Value))
	}
	return list
}

// produceAll sends one batch to each partition with acks=all, and expects success.
func produceAll(t *testing.T, c *probe.Conn, topic string, batches ...[]byte) {
	t.Helper()
	answers := produce(t, c, probe.ProduceVersion, probe.ProduceRequest(probe.AcksAll, topic, batches...))
	for partition, answer := range answers {
		probe.Code(t, fmt.Sprint("Produce to partition ", partition), answer.ErrorCode, nil)
	}
}

// produce returns the answers to a request for one topic, by partition.
func produce(t *testing.T, c *probe.Conn, version int16, request *kmsg.ProduceRequest) map[int32]kmsg.ProduceResponseTopicPartition {
	t.Helper()
	answers := probe.Only(t, probe.Ask[*kmsg.ProduceResponse](c, version, request).Topics).Partitions
	return byPartition(t, len(request.Topics[0].Partitions), answers, func(a kmsg.ProduceResponseTopicPartition) int32 { return a.Partition })
}

// fetch returns the answers to a request for one topic, by partition.
func fetch(t *testing.T, c *probe.Conn, version int16, request *kmsg.FetchRequest) map[int32]kmsg.FetchResponseTopicPartition {
	t.Helper()
	return fetched(t, c, c.Send(version, request), len(request.Topics[0].Partitions))
}

func fetched(t *testing.T, c *probe.Conn, call probe.Call, partitions int) map[int32]kmsg.FetchResponseTopicPartition {
	t.Helper()
	answers := probe.Only(t, c.Receive(call).(*kmsg.FetchResponse).Topics).Partitions
	return byPartition(t, partitions, answers, func(a kmsg.FetchResponseTopicPartition) int32 { return a.Partition })
}

// listOffsets returns the answers to a request for one topic, by partition.
func listOffsets(t *testing.T, c *probe.Conn, version int16, request *kmsg.ListOffsetsRequest) map[int32]kmsg.ListOffsetsResponseTopicPartition {
	t.Helper()
	answers := probe.Only(t, probe.Ask[*kmsg.ListOffsetsResponse](c, version, request).Topics).Partitions
	return byPartition(t, len(request.Topics[0].Partitions), answers, func(a kmsg.ListOffsetsResponseTopicPartition) int32 { return a.Partition })
}

// byPartition ends the test unless there is one answer for each of the first count partitions.
func byPartition[A any](t *testing.T, count int, answers []A, partitionOf func(A) int32) map[int32]A {
	t.Helper()
	indexed := map[int32]A{}
	for _, answer := range answers {
		indexed[partitionOf(answer)] = answer
	}
	for partition := range int32(count) {
		if _, ok := indexed[partition]; !ok || len(answers) != count {
			t.Fatalf("want one answer for each of %d partitions, got %+v", count, answers)
		}
	}
	return indexed
}

// longPoll makes a fetch wait for minBytes longer than any test waits for its answer.
func longPoll(minBytes int, request *kmsg.FetchRequest) *kmsg.FetchRequest {
	request.MinBytes, request.MaxWaitMillis = int32(minBytes), 2*probe.TimeoutMillis
	return request
}

// leaderEpoch returns the epoch of partition 0 once it has a leader.
func leaderEpoch(t *testing.T, c *probe.Conn, topic string) int32 {
	t.Helper()
	var epoch int32
	probe.Eventually(t, topic+" has a leader", func() bool {
		described := c.Metadata(topic)
		if described.ErrorCode != 0 {
			return false
		}
		partition := probe.Only(t, described.Partitions)
		epoch = partition.LeaderEpoch
		return partition.Leader >= 0
	})
	return epoch
}

// restart restarts the broker and returns a new connection once it leads topic again.
func restart(t *testing.T, b probe.Broker, topic string) *probe.Conn {
	t.Helper()
	b.Restart()
	c := b.Dial(t)
	c.AwaitLeader(topic)
	return c
}
