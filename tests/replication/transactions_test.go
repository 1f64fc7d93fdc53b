package replication

import (
	"bytes"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/controller/admin"
	"gregor/storage/vfs"
	"gregor/tests/internal/probe"
)

const noTimeout = 900_000

// transactor returns the transaction log's only partition, and a producer whose coordinator is its first replica.
func (k *cluster) transactor(replicas ...int32) (partition, *probe.Transactor) {
	k.t.Helper()
	log := k.createNamed(admin.TransactionStateTopic, nil, replicas...)
	return log, k.dial(replicas[0]).NewTransactor("id", noTimeout)
}

func (p partition) expectCommitted(leader int32, want ...string) {
	p.t.Helper()
	probe.Equal(p.t, "what read_committed gives", p.conn(leader).ReadCommitted(p.topic), want)
}

func (p partition) markers(id int32) (count int) {
	batches, _ := probe.Decode(p.t, p.logBytes(id))
	for _, batch := range batches {
		count += int(batch.Header.Attributes >> 5 & 1)
	}
	return count
}

func TestANewCoordinatorFinishesACommitThatItsPredecessorDecided(t *testing.T) {
	k, a, b, c := start(t, nil)
	log, x := k.transactor(a, b)
	p := k.create(nil, c)
	x.Write(k.conn(c), p.topic, "decided")
	k.Link(a, c).Cut()
	x.Decide(true)
	probe.Equal(t, "state", x.Describe().State, "PrepareCommit")
	p.expectCommitted(c)

	k.crash(powerCut, a)
	log.awaitLeader(b)
	x.Coordinator = k.conn(b)
	x.AwaitState("CompleteCommit")
	p.expectCommitted(c, "decided")
}

func TestANewCoordinatorTimesOutWhatItsPredecessorLeftOpen(t *testing.T) {
	k, a, b, c := start(t, nil)
	log, x := k.transactor(a, b)
	p := k.create(nil, c)
	x.TimeoutMillis = 2000
	x.Bump()
	k.Link(a, c).Cut()
	x.Add(p.topic)
	k.crash(killed, a)
	log.awaitLeader(b)
	x.Coordinator = k.conn(b)
	x.AwaitState("CompleteAbort")
	probe.Equal(t, "markers", p.markers(c), 1)
	probe.Equal(t, "epoch", x.Describe().ProducerEpoch, x.Epoch+1)
}

func TestNoMarkerLeavesBeforeTheDecisionIsCommitted(t *testing.T) {
	k, a, b, c := start(t, nil)
	log, x := k.transactor(a, b)
	p := k.create(nil, c)
	x.Write(k.conn(c), p.topic, "undecided")
	k.Link(b, a).Cut()
	before := len(log.stored(a))
	x.Coordinator.Send(probe.TransactionVersion, x.EndRequest(true))
	probe.Eventually(t, "the decision is appended", func() bool { return len(log.stored(a)) > before })
	x.Coordinator.ExpectSilence()

	k.crash(killed, a)
	log.awaitLeader(b)
	x.Coordinator = k.conn(b)
	x.Abort()
	p.expectCommitted(c)
}

func TestAMarkerIsRetriedAfterAStorageErrorAndWrittenOnce(t *testing.T) {
	k, a, b, _ := start(t, nil)
	_, x := k.transactor(a)
	p := k.create(nil, b)
	x.Write(k.conn(b), p.topic, "a")
	var refusals atomic.Int32
	p.onSegment(b, vfs.OpWrite, func() error {
		if refusals.Add(1) <= 3 {
			return syscall.ENOSPC
		}
		return nil
	})
	x.Commit()
	p.expectCommitted(b, "a")
	probe.Equal(t, "markers", p.markers(b), 1)
}

func TestAMarkerThatItsLeaderLosesIsSentToTheNext(t *testing.T) {
	k, a, b, c := start(t, nil)
	_, x := k.transactor(a)
	p := k.create(nil, b, c)
	x.Write(k.conn(b), p.topic, "a")
	k.Link(c, b).Cut()
	x.Decide(true)
	probe.Eventually(t, "the marker is appended", func() bool { return p.markers(b) == 1 })
	p.expectCommitted(b) // until its marker is committed, a transaction holds the last stable offset

	k.crash(killed, b)
	x.AwaitState("CompleteCommit")
	p.expectCommitted(c, "a")
}

func TestCoordinatorStateFollowsLeadershipThereAndBack(t *testing.T) {
	k, a, b, c := start(t, nil)
	log, x := k.transactor(a, b)
	p := k.create(nil, c)
	for i, leader := range []int32{b, a, b, a} {
		x.Write(k.conn(c), p.topic, "v")
		previous := x.Coordinator
		log.elect(leader)
		stale := *x
		x.Coordinator = k.conn(leader)
		x.Commit()
		p.expectCommitted(c, slices.Repeat([]string{"v"}, i+1)...)
		stale.Coordinator = previous
		probe.Eventually(t, "the previous coordinator refuses", func() bool { return stale.Describe().ErrorCode == kerr.NotCoordinator.Code })
	}
}

func TestACoordinatorThatCannotReadAllOfItsLogDoesNotServe(t *testing.T) {
	k, a, b, _ := start(t, nil)
	log, x := k.transactor(a, b)
	x.Bump()
	whole := log.logBytes(b)
	damage := func(data []byte) {
		file, err := k.disks[b].Open(log.dir(b) + "/" + firstSegment)
		probe.Must(t, err)
		defer file.Close()
		probe.Must(t, file.WriteAt(0, data))
	}
	damage(append(bytes.Clone(whole[:len(whole)-1]), ^whole[len(whole)-1]))
	log.elect(b)
	x.Coordinator = k.conn(b)
	probe.Eventually(t, "the load fails", func() bool { return k.warnings.contain("Cannot load") })
	probe.Code(t, "DescribeTransactions", x.Describe().ErrorCode, kerr.CoordinatorLoadInProgress)
	damage(whole)
	x.AwaitState("Empty")
	probe.Equal(t, "epoch", x.Describe().ProducerEpoch, x.Epoch)
}

func TestAMarkerThatOvertakesTheCoordinatorsAnswerStopsTheWrite(t *testing.T) {
	k, a, b, _ := start(t, nil)
	_, x := k.transactor(a)
	p := k.create(nil, b)
	x.Add(p.topic)
	answer := k.newGate()
	k.tapConnections(b, func(conn net.Conn) net.Conn { return heldAnswer{conn, []byte(p.topic), answer} })
	producer := k.dial(b)
	call := producer.Send(probe.ProduceVersion, x.NextBatch(p.topic, "late"))
	probe.Eventually(t, "the coordinator vouches", answer.reached.Load)
	x.Abort()
	answer.open()
	write{p, producer, call}.expect(kerr.InvalidTxnState)
}

// heldAnswer holds up the answers that have these bytes in them.
type heldAnswer struct {
	net.Conn
	containing []byte
	gate       *gate
}

func (c heldAnswer) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	if bytes.Contains(data[:n], c.containing) {
		c.gate.pass()
	}
	return n, err
}

func TestADelayedCopyOfAMarkerDoesNotEndTheNextTransaction(t *testing.T) {
	for name, moves := range map[string]bool{"at the same leader": false, "after leadership went and came back": true} {
		t.Run(name, func(t *testing.T) {
			k, a, b, c := start(t, nil)
			_, x := k.transactor(a)
			p := k.create(nil, b, c)
			var copied atomic.Pointer[[]byte]
			k.tapConnections(a, func(conn net.Conn) net.Conn { return markerTap{conn, &copied} })
			x.Write(k.conn(b), p.topic, "aborted")
			x.Abort()
			if moves {
				p.elect(c)
				x.Write(k.conn(c), p.topic, "aborted too")
				x.Abort()
				p.elect(b)
			}
			x.Write(k.conn(b), p.topic, "first half")

			delayed, err := net.Dial("tcp", k.Addrs()[b])
			probe.Must(t, err)
			defer delayed.Close()
			_, err = delayed.Write(*copied.Load())
			probe.Must(t, err)
			_, err = io.ReadFull(delayed, make([]byte, 4))
			probe.Must(t, err)

			x.Write(k.conn(b), p.topic, "second half")
			x.Commit()
			p.expectCommitted(b, "first half", "second half")
		})
	}
}

// markerTap keeps a copy of the first WriteTxnMarkers request.
type markerTap struct {
	net.Conn
	first *atomic.Pointer[[]byte]
}

func (c markerTap) Write(data []byte) (int, error) {
	if len(data) > 6 && data[4] == 0 && kmsg.Key(data[5]) == kmsg.WriteTxnMarkers {
		c.first.CompareAndSwap(nil, new(bytes.Clone(data)))
	}
	return c.Conn.Write(data)
}

func TestAWriteIsRetriableWhileTheCoordinatorIsOutOfReach(t *testing.T) {
	k, a, b, _ := start(t, nil)
	_, x := k.transactor(a)
	p := k.create(nil, b)
	x.Add(p.topic)
	k.Link(b, a).Cut()
	first, second := x.NextBatch(p.topic, "first"), x.NextBatch(p.topic, "second")
	probe.Code(t, "Produce", k.conn(b).ProduceCode(first), kerr.NotEnoughReplicas)
	k.Heal()
	probe.Code(t, "the batch behind it", k.conn(b).ProduceCode(second), kerr.OutOfOrderSequenceNumber)
	probe.Code(t, "the retry", k.conn(b).ProduceCode(first), nil)
	probe.Code(t, "the batch behind the retry", k.conn(b).ProduceCode(second), nil)
	x.Commit()
	p.expectCommitted(b, "first", "second")
}

func TestTheRetryOfABatchThatWasTruncatedAwayIsStored(t *testing.T) {
	k, a, b, _ := start(t, nil)
	p := k.create(nil, a, b)
	sequenced := func(sequence int32, value string) []byte {
		batch := probe.NewBatch(probe.Uncompressed, probe.Values(value))
		batch.ProducerID, batch.ProducerEpoch, batch.FirstSequence = 7, 0, sequence
		return probe.Seal(batch)
	}
	p.produce(a, probe.AcksAll, sequenced(0, "kept")).expect(nil)
	k.stall(b)
	p.expectNoAck(a, sequenced(1, "retried"))
	k.Link(a, b).Cut()
	p.elect(b)
	p.append(b, "other")
	k.Heal()
	p.awaitStored(a, "kept", "other")
	p.elect(a)
	p.produce(a, probe.AcksAll, sequenced(1, "retried")).expect(nil)
	p.expectSettled("kept", "other", "retried")
}

func TestEachReplicaDescribesItsProducers(t *testing.T) {
	k, a, b, c := start(t, nil)
	_, x := k.transactor(a)
	p := k.create(nil, b, c)
	x.Write(k.conn(b), p.topic, "open")
	describe := func(id int32) kmsg.DescribeProducersResponseTopicPartition {
		request := &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: p.topic, Partitions: []int32{0}}}}
		return probe.Only(t, probe.Only(t, probe.Ask[*kmsg.DescribeProducersResponse](k.conn(id), 0, request).Topics).Partitions)
	}
	for _, id := range []int32{b, c} {
		described := describe(id)
		probe.Code(t, "DescribeProducers", described.ErrorCode, nil)
		open := probe.Only(t, described.ActiveProducers)
		probe.Equal(t, "the producer and its transaction's start", []int64{open.ProducerID, open.CurrentTxnStartOffset}, []int64{x.ProducerID, 0})
	}
	probe.Code(t, "a broker without a replica", describe(a).ErrorCode, kerr.NotLeaderForPartition)
}
