package wire

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
)

const (
	transactionsTopic = "__transaction_state"
	// aWhile is a transaction timeout that no test reaches.
	aWhile = 600_000
)

func startForTransactions(t *testing.T, settings ...string) (b probe.Broker, c *probe.Conn, topic string) {
	t.Helper()
	all := probe.Settings{"transaction.state.log.num.partitions": "1", "offsets.topic.num.partitions": "1"}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		all[key] = value
	}
	b = start(t, all)
	c = b.Dial(t)
	return b, c, c.CreateTopic(1, nil)
}

func expectCommitted(t *testing.T, c *probe.Conn, topic string, want ...string) {
	t.Helper()
	probe.Equal(t, "what read_committed gives", c.ReadCommitted(topic), want)
}

func TestReadCommittedSeesWholeCommittedTransactionsInEveryPartition(t *testing.T) {
	b, c, first := startForTransactions(t)
	second := c.CreateTopic(1, nil)
	one, other := c.NewTransactor("one", aWhile), c.NewTransactor("other", aWhile)
	one.Write(c, first, "a")
	other.Write(c, first, "x")
	one.Write(c, second, "b")
	one.Write(c, first, "c")
	expectCommitted(t, c, first)
	one.Commit()
	expectCommitted(t, c, first, "a")
	expectCommitted(t, c, second, "b")
	other.Abort()
	other.Write(c, first, "d")
	other.Commit()
	expectCommitted(t, c, first, "a", "c", "d")

	b.Restart()
	c = b.Dial(t)
	c.AwaitLeader(first)
	expectCommitted(t, c, first, "a", "c", "d")
}

func TestReadUncommittedSeesAbortedRecordsAndNoAbortedList(t *testing.T) {
	_, c, topic := startForTransactions(t)
	x := c.NewTransactor("x", aWhile)
	x.Write(c, topic, "aborted")
	x.Abort()
	x.Write(c, topic, "open")
	answer := c.Fetch(probe.FetchVersion, probe.FetchRequest(topic, 0))
	batches, _ := probe.Decode(t, answer.RecordBatches)
	probe.Equal(t, "batches, the marker among them", len(batches), 3)
	probe.Equal(t, "aborted transactions", len(answer.AbortedTransactions), 0)
	probe.Equal(t, "last stable offset and high watermark", []int64{answer.LastStableOffset, answer.HighWatermark}, []int64{2, 3})

	for _, version := range fetchVersionFor[:2] {
		records := probe.Records(c.Consume(version, topic, 0))
		probe.Equal(t, "an old consumer's records", []string{string(records[0].Value), string(records[1].Value)}, []string{"aborted", "open"})
	}
}

func TestReadCommittedLookupsStopAtTheLastStableOffset(t *testing.T) {
	_, c, topic := startForTransactions(t)
	c.Produce(topic, []probe.Record{{Timestamp: 1}})
	x := c.NewTransactor("x", aWhile)
	x.Write(c, topic, "open")
	lookUp := func(timestamp int64) int64 {
		request := probe.ListOffsetsRequest(topic, timestamp)
		request.IsolationLevel = 1
		return c.ListOffsets(probe.ListOffsetsVersion, request).Offset
	}
	probe.Equal(t, "while open", []int64{lookUp(probe.Latest), lookUp(2), c.Offset(topic, 2)}, []int64{1, -1, 1})
	x.Commit()
	probe.Equal(t, "once committed", []int64{lookUp(probe.Latest), lookUp(2)}, []int64{3, 1})
}

func TestAWaitingReadCommittedFetchIsWokenByTheMarker(t *testing.T) {
	b, c, topic := startForTransactions(t)
	x := c.NewTransactor("x", aWhile)
	x.Write(c, topic, "a")
	request := probe.FetchRequest(topic, 0)
	request.IsolationLevel, request.MinBytes, request.MaxWaitMillis = 1, 1, math.MaxInt32
	reader := b.Dial(t)
	call := reader.Send(probe.FetchVersion, request)
	reader.ExpectSilence()
	x.Commit()
	probe.Equal(t, "last stable offset", reader.Receive(call).(*kmsg.FetchResponse).Topics[0].Partitions[0].LastStableOffset, 2)
}

func TestANewInstanceAbortsAndFencesTheOld(t *testing.T) {
	_, c, topic := startForTransactions(t)
	untouched := c.CreateTopic(1, nil)
	old := c.NewTransactor("x", aWhile)
	old.Write(c, topic, "zombie")
	successor := c.NewTransactor("x", aWhile)
	probe.Equal(t, "producer id", successor.ProducerID, old.ProducerID)
	successor.Write(c, topic, "successor")

	for version := range int16(probe.TransactionVersion + 1) {
		want := kerr.ProducerFenced
		if version < 2 {
			want = kerr.InvalidProducerEpoch
		}
		probe.Code(t, "AddPartitionsToTxn", old.TryAdd(version, topic)[0], want)
		probe.Code(t, "EndTxn", old.TryEnd(version, true), want)
		findCoordinator(t, c, probe.FindCoordinatorVersion)
		probe.Code(t, "AddOffsetsToTxn", probe.Ask[*kmsg.AddOffsetsToTxnResponse](c, version,
			&kmsg.AddOffsetsToTxnRequest{TransactionalID: "x", ProducerID: old.ProducerID, ProducerEpoch: old.Epoch, Group: "g"}).ErrorCode, want)
	}
	probe.Code(t, "InitProducerId v3", old.TryBump(3).ErrorCode, kerr.InvalidProducerEpoch)
	probe.Code(t, "InitProducerId v4", old.TryBump(4).ErrorCode, kerr.ProducerFenced)
	probe.Code(t, "Produce", c.ProduceCode(old.NextBatch(topic, "late")), kerr.InvalidProducerEpoch)
	probe.Code(t, "Produce to another partition", c.ProduceCode(old.NextBatch(untouched, "late")), kerr.InvalidProducerEpoch)
	successor.Commit()
	expectCommitted(t, c, topic, "successor")
}

func TestATimedOutProducerIsAbortedAndCannotWriteOn(t *testing.T) {
	_, c, topic := startForTransactions(t)
	x := c.NewTransactor("x", 1)
	x.Add(topic)
	x.AwaitState("CompleteAbort")
	probe.Equal(t, "epoch", x.Describe().ProducerEpoch, x.Epoch+1)
	probe.Code(t, "AddPartitionsToTxn", x.TryAdd(probe.TransactionVersion, topic)[0], kerr.ProducerFenced)
	probe.Code(t, "Produce", c.ProduceCode(x.NextBatch(topic, "late")), kerr.InvalidProducerEpoch)
	probe.Code(t, "EndTxn", x.TryEnd(probe.TransactionVersion, true), kerr.ProducerFenced)
}

func TestAnEpochBumpMayBeRetriedEvenAfterARestart(t *testing.T) {
	b, c, topic := startForTransactions(t)
	x := c.NewTransactor("x", aWhile)
	for _, open := range []bool{false, true} {
		if open {
			x.Write(c, topic, "abandoned")
		}
		retry := *x
		x.Bump()
		probe.Equal(t, "epoch", x.Epoch, retry.Epoch+1)
		b.Restart()
		c = b.Dial(t)
		x.Coordinator, retry.Coordinator = c, c
		retry.Bump()
		probe.Equal(t, "epoch after the retry", retry.Epoch, x.Epoch)
	}
	x.Write(c, topic, "a")
	x.Commit()
	expectCommitted(t, c, topic, "a")
}

func TestALateWriteCannotOpenATransaction(t *testing.T) {
	_, c, topic := startForTransactions(t)
	x := c.NewTransactor("x", aWhile)
	x.Add(topic)
	late := x.NextBatch(topic, "late")
	x.Abort()
	probe.Code(t, "Produce", c.ProduceCode(late), kerr.InvalidTxnState)

	x.Add(c.CreateTopic(1, nil))
	probe.Code(t, "Produce to a partition that was not added", c.ProduceCode(late), kerr.InvalidTxnState)
	late.TransactionID = nil
	probe.Code(t, "Produce without the transactional id", c.ProduceCode(late), kerr.InvalidTxnState)
	c.Produce(topic, probe.Values("plain"))
	expectCommitted(t, c, topic, "plain")
}

func TestAProducerCannotWriteOutsideItsOpenTransaction(t *testing.T) {
	_, c, topic := startForTransactions(t)
	x := c.NewTransactor("x", aWhile)
	x.Write(c, topic, "a")
	(&producer{t, c, topic, x.ProducerID, x.Epoch}).expectError(1, kerr.InvalidTxnState)
}

func TestTransactionRequestsThatMakeNoSenseAreRefused(t *testing.T) {
	_, c, topic := startForTransactions(t)
	x := c.NewTransactor("x", aWhile)
	probe.Code(t, "EndTxn with nothing open", x.TryEnd(probe.TransactionVersion, true), kerr.InvalidTxnState)
	probe.Equal(t, "codes beside an unknown topic", x.TryAdd(probe.TransactionVersion, topic, "absent"),
		[]int16{kerr.OperationNotAttempted.Code, kerr.UnknownTopicOrPartition.Code})
	probe.Equal(t, "state", x.Describe().State, "Empty")
	x.Write(c, topic, "a")
	x.Commit()
	probe.Code(t, "a retried commit", x.TryEnd(probe.TransactionVersion, true), nil)
	probe.Code(t, "an abort after it", x.TryEnd(probe.TransactionVersion, false), kerr.InvalidTxnState)

	for name, test := range map[string]struct {
		edit func(*probe.Transactor)
		want *kerr.Error
	}{
		"no timeout":      {func(x *probe.Transactor) { x.TimeoutMillis = 0 }, kerr.InvalidTransactionTimeout},
		"a long timeout":  {func(x *probe.Transactor) { x.TimeoutMillis = 900_001 }, kerr.InvalidTransactionTimeout},
		"an empty id":     {func(x *probe.Transactor) { x.ID = "" }, kerr.InvalidRequest},
		"an id too long":  {func(x *probe.Transactor) { x.ID = strings.Repeat("x", 1<<15) }, kerr.InvalidRequest},
		"half a producer": {func(x *probe.Transactor) { x.Epoch = -1 }, kerr.InvalidRequest},
	} {
		odd := *x
		test.edit(&odd)
		probe.Code(t, "InitProducerId with "+name, odd.TryBump(probe.InitProducerIDVersion).ErrorCode, test.want)
	}
	x.ProducerID++
	probe.Code(t, "another producer's EndTxn", x.TryEnd(probe.TransactionVersion, true), kerr.InvalidProducerIDMapping)
}

func TestAnIdleTransactionalIDExpiresAndAnOpenOneDoesNot(t *testing.T) {
	b, c, topic := startForTransactions(t)
	open, idle := c.NewTransactor("open", aWhile), c.NewTransactor("idle", aWhile)
	open.Write(c, topic, "a")
	for _, expiration := range []string{"1", "600000"} { // the second time only a tombstone keeps it away
		b.Cluster.Configure(b.ID, probe.Settings{"transactional.id.expiration.ms": expiration, "transaction.remove.expired.transaction.cleanup.interval.ms": "5"})
		b.Restart()
		idle.Coordinator = b.Dial(t)
		probe.Eventually(t, "the id is forgotten", func() bool { return idle.Describe().ErrorCode == kerr.TransactionalIDNotFound.Code })
	}
	open.Coordinator = idle.Coordinator
	open.Commit()
	expectCommitted(t, open.Coordinator, topic, "a")
}

func TestATransactionEndsThoughOneOfItsTopicsWasDeleted(t *testing.T) {
	_, c, topic := startForTransactions(t, "delete.topic.enable=true")
	doomed := c.CreateTopic(1, nil)
	x := c.NewTransactor("x", aWhile)
	x.Write(c, doomed, "gone")
	x.Write(c, topic, "kept")
	deleted := probe.Ask[*kmsg.DeleteTopicsResponse](c, 3, &kmsg.DeleteTopicsRequest{TopicNames: []string{doomed}, TimeoutMillis: probe.TimeoutMillis})
	probe.Code(t, "DeleteTopics", deleted.Topics[0].ErrorCode, nil)
	x.Commit()
	expectCommitted(t, c, topic, "kept")
}

func TestTheTransactionLogHasKafkasRecords(t *testing.T) {
	b, c, topic := startForTransactions(t)
	x := c.NewTransactor("x", aWhile)
	x.Write(c, topic, "a")
	x.Commit()
	var states []string
	for _, r := range probe.Records(b.Stored(t, transactionsTopic)) {
		var value kmsg.TxnMetadataValue
		probe.Must(t, value.ReadFrom(r.Value))
		probe.Equal(t, "key", r.Key, []byte{0, 0, 0, 1, 'x'})
		probe.Equal(t, "version, producer and timeout", []int64{int64(value.Version), value.ProducerID, int64(value.TimeoutMillis)}, []int64{0, x.ProducerID, aWhile})
		states = append(states, value.State.String()+strings.Repeat("+", len(value.Topics)))
	}
	probe.Equal(t, "states, with + for a topic", states, []string{"Empty", "Ongoing+", "PrepareCommit+", "CompleteCommit"})
}

func TestAnOperatorCanFindAndAbortAnOpenTransaction(t *testing.T) {
	_, c, topic := startForTransactions(t)
	c.Produce(topic, probe.Values("before"))
	done, x := c.NewTransactor("done", aWhile), c.NewTransactor("x", aWhile)
	x.Write(c, topic, "stuck", "too")

	list := func(edit func(*kmsg.ListTransactionsRequest)) (ids []string) {
		request := kmsg.NewPtrListTransactionsRequest()
		edit(request)
		response := probe.Ask[*kmsg.ListTransactionsResponse](c, 1, request)
		for _, listed := range response.TransactionStates {
			ids = append(ids, listed.TransactionalID+" "+listed.TransactionState)
		}
		return slices.Concat(ids, response.UnknownStateFilters)
	}
	probe.Equal(t, "all", list(func(*kmsg.ListTransactionsRequest) {}), []string{"done Empty", "x Ongoing"})
	probe.Equal(t, "by state", list(func(r *kmsg.ListTransactionsRequest) { r.StateFilters = []string{"Ongoing", "Odd"} }), []string{"x Ongoing", "Odd"})
	probe.Equal(t, "by producer", list(func(r *kmsg.ListTransactionsRequest) { r.ProducerIDFilters = []int64{done.ProducerID} }), []string{"done Empty"})
	probe.Equal(t, "by age", list(func(r *kmsg.ListTransactionsRequest) {
		r.StateFilters, r.DurationFilterMillis = []string{"Ongoing"}, aWhile
	}), nil)
	probe.Equal(t, "topic", probe.Only(t, x.Describe().Topics).Topic, topic)

	described := probe.Ask[*kmsg.DescribeProducersResponse](c, 0, &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: topic, Partitions: []int32{0}}}})
	active := probe.Only(t, described.Topics[0].Partitions[0].ActiveProducers)
	probe.Equal(t, "producer, sequence and start", []int64{active.ProducerID, int64(active.LastSequence), active.CurrentTxnStartOffset}, []int64{x.ProducerID, 1, 1})

	abort := func(epoch int16, coordinatorEpoch int32) int16 {
		return probe.Ask[*kmsg.WriteTxnMarkersResponse](c, 1, &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{
			ProducerID: x.ProducerID, ProducerEpoch: epoch, CoordinatorEpoch: coordinatorEpoch,
			Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: topic, Partitions: []int32{0}}},
		}}}).Markers[0].Topics[0].Partitions[0].ErrorCode
	}
	probe.Code(t, "the abort", abort(x.Epoch+1, 5), nil)
	probe.Code(t, "an earlier producer's", abort(x.Epoch, 5), kerr.InvalidProducerEpoch)
	probe.Code(t, "an earlier coordinator's", abort(x.Epoch+1, 4), kerr.TransactionCoordinatorFenced)
	c.Produce(topic, probe.Values("after"))
	expectCommitted(t, c, topic, "before", "after")
}
