package probe

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// TransactionVersion is the highest of AddPartitionsToTxn, AddOffsetsToTxn and EndTxn.
const TransactionVersion = 3

// Transactor is a transactional producer that does only what it is told, to partition 0 of each topic.
type Transactor struct {
	// Coordinator must be replaced when the coordinator moves.
	Coordinator   *Conn
	ID            string
	TimeoutMillis int32
	ProducerID    int64
	Epoch         int16
	sequences     map[string]int32
}

// NewTransactor takes over a transactional id at this broker, which must be its coordinator.
func (c *Conn) NewTransactor(id string, timeoutMillis int32) *Transactor {
	c.t.Helper()
	x := &Transactor{Coordinator: c, ID: id, TimeoutMillis: timeoutMillis, ProducerID: -1, Epoch: -1}
	Eventually(c.t, "there is a transaction coordinator", func() bool {
		return Ask[*kmsg.FindCoordinatorResponse](c, FindCoordinatorVersion, &kmsg.FindCoordinatorRequest{CoordinatorKey: id, CoordinatorType: 1}).ErrorCode == 0
	})
	x.Bump()
	return x
}

// TryBump sends one InitProducerId with the producer's present id and epoch.
func (x *Transactor) TryBump(version int16) *kmsg.InitProducerIDResponse {
	x.Coordinator.t.Helper()
	return Ask[*kmsg.InitProducerIDResponse](x.Coordinator, version, &kmsg.InitProducerIDRequest{
		TransactionalID: &x.ID, TransactionTimeoutMillis: x.TimeoutMillis, ProducerID: x.ProducerID, ProducerEpoch: x.Epoch,
	})
}

// Bump takes up a new epoch.
func (x *Transactor) Bump() {
	x.Coordinator.t.Helper()
	var response *kmsg.InitProducerIDResponse
	x.insist("InitProducerId", func() int16 {
		response = x.TryBump(InitProducerIDVersion)
		return response.ErrorCode
	})
	x.ProducerID, x.Epoch, x.sequences = response.ProducerID, response.ProducerEpoch, map[string]int32{}
}

// insist repeats a request while its error is one that clients retry, and ends the test on any other.
func (x *Transactor) insist(what string, try func() int16) {
	t := x.Coordinator.t
	t.Helper()
	var code int16
	Eventually(t, what+" is answered", func() bool {
		code = try()
		return code != kerr.ConcurrentTransactions.Code && !kerr.IsRetriable(kerr.ErrorForCode(code))
	})
	Code(t, what, code, nil)
}

// TryAdd returns the code for each topic.
func (x *Transactor) TryAdd(version int16, topics ...string) (codes []int16) {
	x.Coordinator.t.Helper()
	request := &kmsg.AddPartitionsToTxnRequest{TransactionalID: x.ID, ProducerID: x.ProducerID, ProducerEpoch: x.Epoch}
	for _, topic := range topics {
		request.Topics = append(request.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: topic, Partitions: []int32{0}})
	}
	for _, topic := range Ask[*kmsg.AddPartitionsToTxnResponse](x.Coordinator, version, request).Topics {
		codes = append(codes, Only(x.Coordinator.t, topic.Partitions).ErrorCode)
	}
	return codes
}

// Add brings a topic into the transaction.
func (x *Transactor) Add(topic string) {
	x.Coordinator.t.Helper()
	x.insist("AddPartitionsToTxn", func() int16 { return x.TryAdd(TransactionVersion, topic)[0] })
}

// NextBatch returns a Produce request with the topic's next sequence numbers.
func (x *Transactor) NextBatch(topic string, values ...string) *kmsg.ProduceRequest {
	const transactional = 1 << 4
	batch := NewBatch(Uncompressed, Values(values...))
	batch.Attributes |= transactional
	batch.ProducerID, batch.ProducerEpoch, batch.FirstSequence = x.ProducerID, x.Epoch, x.sequences[topic]
	x.sequences[topic] += int32(len(values))
	request := ProduceRequest(AcksAll, topic, Seal(batch))
	request.TransactionID = &x.ID
	return request
}

// ProduceCode sends a request for one partition and returns its code.
func (c *Conn) ProduceCode(request *kmsg.ProduceRequest) int16 {
	c.t.Helper()
	return Only(c.t, Only(c.t, Ask[*kmsg.ProduceResponse](c, ProduceVersion, request).Topics).Partitions).ErrorCode
}

// Write adds a topic to the transaction and writes to it at its leader.
func (x *Transactor) Write(leader *Conn, topic string, values ...string) {
	leader.t.Helper()
	x.Add(topic)
	request := x.NextBatch(topic, values...)
	x.insist("Produce", func() int16 { return leader.ProduceCode(request) })
}

// EndRequest commits or aborts.
func (x *Transactor) EndRequest(commit bool) *kmsg.EndTxnRequest {
	return &kmsg.EndTxnRequest{TransactionalID: x.ID, ProducerID: x.ProducerID, ProducerEpoch: x.Epoch, Commit: commit}
}

// TryEnd returns the code of one EndTxn.
func (x *Transactor) TryEnd(version int16, commit bool) int16 {
	x.Coordinator.t.Helper()
	return Ask[*kmsg.EndTxnResponse](x.Coordinator, version, x.EndRequest(commit)).ErrorCode
}

// Decide commits or aborts, and does not wait for the markers.
func (x *Transactor) Decide(commit bool) {
	x.Coordinator.t.Helper()
	x.insist("EndTxn", func() int16 { return x.TryEnd(TransactionVersion, commit) })
}

// Commit returns once every partition has the marker.
func (x *Transactor) Commit() {
	x.Coordinator.t.Helper()
	x.Decide(true)
	x.AwaitState("CompleteCommit")
}

// Abort returns once every partition has the marker.
func (x *Transactor) Abort() {
	x.Coordinator.t.Helper()
	x.Decide(false)
	x.AwaitState("CompleteAbort")
}

// Describe returns what the coordinator says of the id.
func (x *Transactor) Describe() kmsg.DescribeTransactionsResponseTransactionState {
	x.Coordinator.t.Helper()
	response := Ask[*kmsg.DescribeTransactionsResponse](x.Coordinator, 0, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{x.ID}})
	return Only(x.Coordinator.t, response.TransactionStates)
}

// AwaitState waits until the coordinator has the id in this state.
func (x *Transactor) AwaitState(state string) {
	x.Coordinator.t.Helper()
	Eventually(x.Coordinator.t, fmt.Sprintf("%s is in %s", x.ID, state), func() bool { return x.Describe().State == state })
}

// ReadCommitted returns the values that a read_committed consumer gets from partition 0 now.
func (c *Conn) ReadCommitted(topic string) (values []string) {
	c.t.Helper()
	const control = 1 << 5
	for offset := int64(0); ; {
		request := FetchRequest(topic, offset)
		request.IsolationLevel = 1
		answer := c.Fetch(FetchVersion, request)
		Code(c.t, "Fetch", answer.ErrorCode, nil)
		batches, _ := Decode(c.t, answer.RecordBatches)
		if len(batches) == 0 {
			Equal(c.t, "where reading stops", offset, answer.LastStableOffset)
			return values
		}
		aborted := answer.AbortedTransactions
		for _, batch := range batches {
			offset = batch.Header.FirstOffset + int64(batch.Header.LastOffsetDelta) + 1
			covers := func(a kmsg.FetchResponseTopicPartitionAbortedTransaction) bool {
				return a.ProducerID == batch.Header.ProducerID && a.FirstOffset < offset
			}
			if batch.Header.Attributes&control != 0 {
				aborted = slices.DeleteFunc(aborted, covers)
			} else if !slices.ContainsFunc(aborted, covers) {
				for _, r := range batch.Records {
					values = append(values, string(r.Value))
				}
			}
		}
	}
}
