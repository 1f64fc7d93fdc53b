//go:build compat

package differential

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
)

var transactionScenarios = []scenario{
	{"transact", kmsg.InitProducerID, transactAtRandom},
	{"fence", kmsg.InitProducerID, transactWrongly},
	{"markers", kmsg.WriteTxnMarkers, writeMarkers},
}

func (s *script) transactor(id string) *probe.Transactor {
	x := &probe.Transactor{Coordinator: probe.Dial(s.t, s.site.open), ID: s.name(id), TimeoutMillis: 10 * 60 * 1000, ProducerID: -1, Epoch: -1}
	s.initProducer("a new id", x)
	return x
}

func initRequest(x *probe.Transactor) *kmsg.InitProducerIDRequest {
	return &kmsg.InitProducerIDRequest{TransactionalID: &x.ID, TransactionTimeoutMillis: x.TimeoutMillis, ProducerID: x.ProducerID, ProducerEpoch: x.Epoch}
}

func (s *script) initProducer(what string, x *probe.Transactor) {
	if response := s.ask(what, initRequest(x)).(*kmsg.InitProducerIDResponse); response.ErrorCode == 0 {
		x.ProducerID, x.Epoch = response.ProducerID, response.ProducerEpoch
	}
}

func addPartitions(x *probe.Transactor, topic string, partitions ...int32) kmsg.Request {
	return &kmsg.AddPartitionsToTxnRequest{TransactionalID: x.ID, ProducerID: x.ProducerID, ProducerEpoch: x.Epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: topic, Partitions: partitions}}}
}

func addOffsets(x *probe.Transactor, group string) kmsg.Request {
	return &kmsg.AddOffsetsToTxnRequest{TransactionalID: x.ID, ProducerID: x.ProducerID, ProducerEpoch: x.Epoch, Group: group}
}

func commitInTransaction(x *probe.Transactor, group string, to target, offset int64) *kmsg.TxnOffsetCommitRequest {
	return &kmsg.TxnOffsetCommitRequest{TransactionalID: x.ID, ProducerID: x.ProducerID, ProducerEpoch: x.Epoch, Group: group, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: to.topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Partition: to.partition, Offset: offset, LeaderEpoch: -1}}}}}
}

// askAt is ask at a version of its own, for an API whose early versions know nothing of transactions.
func (s *script) askAt(version int16, what string, request kmsg.Request) kmsg.Response {
	defer func(round int16) { s.round = round }(s.round)
	s.round = version
	return s.ask(what, request)
}

// write sends one record in x's transaction, and reports whether it was taken.
func (s *script) write(what string, x *probe.Transactor, topic string, sequence int32) bool {
	batch := s.sequenced(x.ProducerID, x.Epoch, sequence, 1)
	batch.Attributes |= transactionalFlag
	request := with(probe.ProduceRequest(probe.AcksAll, topic, probe.Seal(batch)), func(r *kmsg.ProduceRequest) { r.TransactionID = &x.ID })
	return s.askAt(3+int16(s.IntN(7)), what, request).(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode == 0
}

// end commits or aborts, and waits for the markers.
func (s *script) end(what string, x *probe.Transactor, commit bool) {
	s.ask(what, x.EndRequest(commit))
	s.awaitMarkers(x)
}

func (s *script) awaitMarkers(x *probe.Transactor) {
	probe.Eventually(s.t, "the markers are written", func() bool { return !strings.HasPrefix(x.Describe().State, "Prepare") })
}

// observe compares all that a consumer or an operator can see of transactions.
func (s *script) observe(x *probe.Transactor, topic, group string) {
	s.askAt(4+int16(s.IntN(8)), "read_committed", with(probe.FetchRequest(topic, 0), func(r *kmsg.FetchRequest) { r.IsolationLevel = 1 }))
	s.askAt(2+int16(s.IntN(5)), "read_committed", with(probe.ListOffsetsRequest(topic, pick(s, probe.Latest, past+s.Int64N(timeSpan))), func(r *kmsg.ListOffsetsRequest) { r.IsolationLevel = 1 }))
	s.askAt(7, "a transaction's offset", with(probe.OffsetFetchRequest(group, topic, 0), func(r *kmsg.OffsetFetchRequest) { r.RequireStable = s.IntN(2) == 0 }))
	s.ask("transactions", describeProducers(topic, 0))
	s.ask("a transaction", &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{x.ID}})
	s.list("transactions", with(kmsg.NewPtrListTransactionsRequest(), func(r *kmsg.ListTransactionsRequest) {
		r.StateFilters, r.ProducerIDFilters = pick(s, nil, []string{"Ongoing"}, []string{"Empty", "Unheard"}), pick(s, nil, []int64{x.ProducerID})
	}))
}

func transactAtRandom(s *script) {
	topic, group := s.topic("t", 1), s.name("g")
	producers, sequences := []*probe.Transactor{s.transactor("a"), s.transactor("b")}, map[*probe.Transactor]int32{}
	for range 50 {
		x := pick(s, producers...)
		switch choice := s.IntN(12); {
		case choice < 3:
			s.ask("a partition", addPartitions(x, topic, 0))
			fallthrough
		case choice < 5:
			if s.write("a write", x, topic, sequences[x]) {
				sequences[x]++
			}
		case choice < 7:
			s.ask("a group", addOffsets(x, group))
			s.ask("an offset", commitInTransaction(x, group, target{topic: topic}, s.Int64N(99)))
		case choice < 10:
			s.end("an end", x, s.IntN(2) == 0)
		default:
			s.observe(x, topic, group)
		}
	}
	s.observe(producers[0], topic, group)
}

func transactWrongly(s *script) {
	topic, group := s.topic("t", 1), s.name("g")
	x := s.transactor("x")
	for what, change := range inOrder(map[string]func(*kmsg.InitProducerIDRequest){
		"an empty id": func(r *kmsg.InitProducerIDRequest) { r.TransactionalID = new("") }, "no timeout": func(r *kmsg.InitProducerIDRequest) { r.TransactionTimeoutMillis = 0 },
		"too long a timeout":          func(r *kmsg.InitProducerIDRequest) { r.TransactionTimeoutMillis = 1 << 30 },
		"a producer without an epoch": func(r *kmsg.InitProducerIDRequest) { r.ProducerEpoch = -1 }, "a later epoch": func(r *kmsg.InitProducerIDRequest) { r.ProducerEpoch = 9 },
		"another producer": func(r *kmsg.InitProducerIDRequest) { r.ProducerID = strangeProducer },
	}) {
		s.ask(what, with(initRequest(x), change))
	}
	x.ProducerID, x.Epoch = -1, -1
	s.initProducer("a restart", x)
	retry := *x
	s.initProducer("a bump", x)
	if s.round >= 3 {
		s.initProducer("a bump again", &retry)
	}
	s.end("no transaction", x, true)
	s.write("a partition that was not added", x, topic, 0)
	s.ask("a group that was not added", commitInTransaction(x, group, target{topic: topic}, 1))
	s.ask("no partitions", addPartitions(x, topic))
	s.ask("one partition too many", addPartitions(x, topic, 0, 1))
	s.ask("a group", addOffsets(x, group))
	for _, to := range s.targets(topic) {
		s.ask(to.what, addPartitions(x, to.topic, to.partition))
		s.ask(to.what, commitInTransaction(x, group, to, 1))
	}
	s.ask("a stranger", with(commitInTransaction(x, group, target{topic: topic}, 2), func(r *kmsg.TxnOffsetCommitRequest) { r.MemberID, r.Generation = "stranger", 1 }))
	m := s.member(s.name("members"), topic).Enter()
	for _, generation := range []int32{m.Generation, m.Generation + 1} {
		s.ask("a member", with(commitInTransaction(x, m.Join.Group, target{topic: topic}, 2), func(r *kmsg.TxnOffsetCommitRequest) { r.MemberID, r.Generation = m.Join.MemberID, generation }))
	}
	s.ask("too long a metadata", with(commitInTransaction(x, group, target{topic: topic}, 3), func(r *kmsg.TxnOffsetCommitRequest) {
		r.Topics[0].Partitions[0].Metadata = new(strings.Repeat("m", 4097))
	}))
	s.write("a write", x, topic, 0)
	s.write("a gap", x, topic, 5)
	s.askAt(probe.ProduceVersion, "a plain write within a transaction", probe.ProduceRequest(probe.AcksAll, topic, probe.Seal(s.sequenced(x.ProducerID, x.Epoch, 1, 1))))
	s.askAt(7, "all pending offsets", &kmsg.OffsetFetchRequest{Group: group, RequireStable: true})
	for what, change := range inOrder(map[string]func(*probe.Transactor){
		"an unknown id": func(x *probe.Transactor) { x.ID = s.name("absent") }, "an empty id": func(x *probe.Transactor) { x.ID = "" },
		"another producer": func(x *probe.Transactor) { x.ProducerID = strangeProducer },
		"an earlier epoch": func(x *probe.Transactor) { x.Epoch-- }, "a later epoch": func(x *probe.Transactor) { x.Epoch++ },
	}) {
		impostor := *x
		change(&impostor)
		for _, request := range []kmsg.Request{addPartitions(&impostor, topic, 0), addOffsets(&impostor, group), impostor.EndRequest(true)} {
			s.ask(what, request)
		}
		s.ask(what, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{impostor.ID}})
	}

	// Kafka has a successor ask again while it aborts the open transaction, and Gregor has it wait.
	successor := &probe.Transactor{Coordinator: x.Coordinator, ID: x.ID, TimeoutMillis: x.TimeoutMillis, ProducerID: -1, Epoch: -1}
	if s.ask("a successor", initRequest(successor)).(*kmsg.InitProducerIDResponse).ErrorCode == kerr.ConcurrentTransactions.Code {
		successor.Bump()
	}
	s.write("a fenced producer", x, topic, 1)
	for _, request := range []kmsg.Request{addPartitions(x, topic, 0), commitInTransaction(x, group, target{topic: topic}, 4), x.EndRequest(true)} {
		s.ask("a fenced producer", request)
	}
	s.observe(x, topic, group)
}

// writeMarkers is what kafka-transactions.sh does to abort a transaction that hangs.
func writeMarkers(s *script) {
	topic := s.topic("t", 1)
	x := s.transactor("x")
	s.initProducer("a restart", x)
	s.ask("a partition", addPartitions(x, topic, 0))
	s.write("a write", x, topic, 0)
	abort := func(what string, in target, epoch int16, coordinatorEpoch int32) {
		s.ask(what, &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{
			ProducerID: x.ProducerID, ProducerEpoch: epoch, CoordinatorEpoch: coordinatorEpoch,
			Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: in.topic, Partitions: []int32{in.partition}}},
		}}})
	}
	abort("an earlier epoch", target{topic: topic}, x.Epoch-1, 5)
	for _, in := range s.targets(topic) {
		abort(in.what, in, x.Epoch, 5)
	}
	abort("an earlier coordinator", target{topic: topic}, x.Epoch, 4)
	s.observe(x, topic, s.name("g"))
}
