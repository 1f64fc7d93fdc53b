package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol/record"
)

const (
	// transactionVersion is the only one that Kafka 0.11 has, of each request to the coordinator.
	transactionVersion    = 0
	recordsPerTransaction = 10
	// abortEvery is how many transactions there are to each that is aborted.
	abortEvery = 10
	// transactionRequestBytes is more than a transaction stores for each of its requests.
	transactionRequestBytes = 1 << 10
	// concurrentBackoff is the wait while the last transaction's markers are written. Java's producer waits 20 ms.
	concurrentBackoff = time.Millisecond
)

// A transactionLoad has producers that share partitions run one transaction after another, then reads what
// was committed. Each waits for every answer, so there are as many as other loads have requests in flight.
type transactionLoad struct{}

func (transactionLoad) diskBytes(s shape) int64 { return min(coordinatorBytes, s.maxBytes) }

func (l transactionLoad) run(ctx context.Context, t topic, s shape, timed stopwatch) error {
	var c client
	defer func() { c.close() }()
	producers := make([]*transactor, s.connections*s.inFlight)
	for i := range producers {
		var err error
		if producers[i], err = newTransactor(ctx, t, i); err != nil {
			return err
		}
		// The one broker is leader and coordinator.
		if err := c.add(ctx, t.addr, producers[i]); err != nil {
			return err
		}
	}
	s.inFlight = 1
	err := c.press(ctx, s, l.diskBytes(s)/transactionRequestBytes, func(work func() (tally, error)) error {
		return timed(func() (tally, error) {
			done, err := work()
			if err != nil {
				return done, err
			}
			for _, p := range producers {
				p.stopping = true
			}
			rest, err := c.drive(ctx, 1, newQuota(unlimited), patience)
			done.add(rest)
			return done, err
		})
	})
	if err != nil {
		return err
	}
	return checkTransactions(ctx, t, producers)
}

// checkTransactions fails unless a read_committed consumer gets exactly the committed records, each producer's in order.
func checkTransactions(ctx context.Context, t topic, producers []*transactor) error {
	ends := map[int32]int64{}
	// due is the number of the next record from each producer.
	due := map[int64]int64{}
	byID := map[int64]*transactor{}
	for _, p := range producers {
		const markers = 1
		ends[p.partition] += p.ended * (recordsPerTransaction + markers)
		byID[p.header.ProducerID] = p
	}
	err := t.readCommitted(ctx, ends, func(r *kgo.Record) error {
		p, n := byID[r.ProducerID], due[r.ProducerID]
		if p == nil || !bytes.Equal(r.Value, p.valueOf(n)) {
			return fmt.Errorf("this is not the next committed record of producer %d", r.ProducerID)
		}
		if n++; !commits(n / recordsPerTransaction) {
			n += recordsPerTransaction
		}
		due[r.ProducerID] = n
		return nil
	})
	if err != nil {
		return err
	}
	for id, p := range byID {
		if due[id] < p.ended*recordsPerTransaction {
			return fmt.Errorf("the committed records of producer %d are missing from number %d on", id, due[id])
		}
	}
	return nil
}

// commits says whether a producer commits its nth transaction.
func commits(n int64) bool { return n%abortEvery != 1 }

// A step is the request that a transaction is at.
type step int

const (
	idle step = iota
	adding
	producing
	ending
)

// A transactor is a transactional producer to one partition.
type transactor struct {
	topic     topic
	id        string
	partition int32
	header    record.Header

	step step
	// ended counts transactions, committed or not.
	ended int64
	// stopping lets it finish a transaction, and begin none.
	stopping bool

	add, commit, abort []byte
	value              [100]byte
	builder            record.Builder
	batch              []byte
	added              kmsg.AddPartitionsToTxnResponse
	produced           kmsg.ProduceResponse
}

func newTransactor(ctx context.Context, t topic, n int) (*transactor, error) {
	p := &transactor{topic: t, id: fmt.Sprintf("%s-%d", t.name, n), partition: int32(n % t.partitions)}
	coordinator, err := findCoordinator(ctx, t.addr, transactionKey, p.id)
	if err != nil {
		return nil, err
	}
	request := kmsg.NewPtrInitProducerIDRequest()
	request.TransactionalID, request.TransactionTimeoutMillis = &p.id, int32(patience.Milliseconds())
	var given *kmsg.InitProducerIDResponse
	err = await(ctx, func(ctx context.Context) (err error) {
		if given, err = askAt[*kmsg.InitProducerIDResponse](ctx, coordinator, transactionVersion, request); err != nil {
			return err
		}
		return refusal("getting a producer id", given.ErrorCode)
	})
	if err != nil {
		return nil, err
	}
	id, epoch := given.ProducerID, given.ProducerEpoch
	p.header = record.Header{LeaderEpoch: -1, Transactional: true, ProducerID: id, ProducerEpoch: epoch}
	p.add = encode(&kmsg.AddPartitionsToTxnRequest{TransactionalID: p.id, ProducerID: id, ProducerEpoch: epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: t.name, Partitions: []int32{p.partition}}}})
	p.commit = encode(&kmsg.EndTxnRequest{TransactionalID: p.id, ProducerID: id, ProducerEpoch: epoch, Commit: true})
	p.abort = encode(&kmsg.EndTxnRequest{TransactionalID: p.id, ProducerID: id, ProducerEpoch: epoch})
	return p, nil
}

// valueOf returns the value of the producer's nth record, which is valid until the next call.
func (p *transactor) valueOf(n int64) []byte {
	binary.BigEndian.PutUint64(p.value[:], uint64(n))
	return p.value[:]
}

func (p *transactor) next() []byte {
	switch {
	case p.step == idle && p.stopping:
		return nil
	case p.step <= adding:
		p.step = adding
		return p.add
	case p.step == producing:
		return p.produce()
	case commits(p.ended):
		return p.commit
	}
	return p.abort
}

func (p *transactor) produce() []byte {
	first, now := p.ended*recordsPerTransaction, time.Now().UnixMilli()
	p.header.BaseSequence = int32(first)
	p.builder.Reset(p.header)
	for i := range int64(recordsPerTransaction) {
		p.builder.Add(record.Record{Offset: i, Timestamp: now, Value: p.valueOf(first + i)})
	}
	p.batch = p.builder.AppendTo(p.batch[:0])
	request := p.topic.produceRequest(p.partition, p.batch)
	request.TransactionID, request.Acks = &p.id, -1
	return encode(request)
}

func (p *transactor) check(body []byte) (tally, error) {
	switch err := p.outcome(body); {
	case errors.Is(err, kerr.ConcurrentTransactions):
		time.Sleep(concurrentBackoff)
		return tally{}, nil
	case err != nil:
		return tally{}, err
	case p.step < ending:
		p.step++
		return tally{}, nil
	}
	p.step = idle
	p.ended++
	return tally{records: 1}, nil
}

func (p *transactor) outcome(body []byte) error {
	switch p.step {
	case adding:
		if err := p.added.UnsafeReadFrom(body); err != nil {
			return fmt.Errorf("adding a partition: %w", err)
		}
		if len(p.added.Topics) != 1 || len(p.added.Topics[0].Partitions) != 1 {
			return fmt.Errorf("adding a partition: %w", errWrongPartitions)
		}
		return refusal("adding a partition", p.added.Topics[0].Partitions[0].ErrorCode)
	case producing:
		_, err := acknowledgement(&p.produced, body)
		return err
	default:
		var ended kmsg.EndTxnResponse
		if err := ended.UnsafeReadFrom(body); err != nil {
			return fmt.Errorf("ending a transaction: %w", err)
		}
		return refusal("ending a transaction", ended.ErrorCode)
	}
}
