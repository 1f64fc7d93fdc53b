package coordinator

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/sirupsen/logrus"

	"gregor/broker/replica"
	"gregor/protocol"
	"gregor/protocol/record"
	"gregor/storage"
)

// maxKeptBatchBytes bounds the buffers that a journal keeps from its largest batch.
const maxKeptBatchBytes = 16 << 10

// Journal is a shard's log. Its appends must take turns, as they do under the
// shard's lock. They wait for neither disks nor followers.
type Journal struct {
	protocol.TopicPartition
	Logger logrus.FieldLogger

	leader replica.Leader
	ctx    context.Context
	cancel context.CancelFunc

	builder record.Builder
	batch   []byte
}

func newJournal(ctx context.Context, tp protocol.TopicPartition, leader replica.Leader, logger logrus.FieldLogger) *Journal {
	j := &Journal{TopicPartition: tp, Logger: logger.WithField("partition", tp.String()), leader: leader}
	j.ctx, j.cancel = context.WithCancel(ctx)
	return j
}

// Producer is the owner of a transaction.
type Producer struct {
	ID    int64
	Epoch int16
	// Check and Decision are those of storage.Append.
	Check    storage.TransactionCheck
	Decision int64
}

// Context ends with the tenure.
func (j *Journal) Context() context.Context { return j.ctx }

// Epoch is the coordinator epoch, which is higher in each tenure.
func (j *Journal) Epoch() int32 { return j.leader.Epoch() }

// Append stores records as one batch, and returns its end for Await. Their offsets are ignored, and a zero time means now.
func (j *Journal) Append(records ...record.Record) (end int64, err error) {
	return j.appendBatch(record.Header{ProducerID: -1, ProducerEpoch: -1, BaseSequence: -1}, storage.TransactionCheck{}, records)
}

// AppendInTransaction is Append for records that count only once a marker commits them.
func (j *Journal) AppendInTransaction(p Producer, records ...record.Record) (end int64, err error) {
	return j.appendBatch(record.Header{Transactional: true, ProducerID: p.ID, ProducerEpoch: p.Epoch}, p.Check, records)
}

// AppendMarker ends a producer's transaction.
func (j *Journal) AppendMarker(p Producer, m record.Marker) (end int64, err error) {
	return j.store(storage.Append{Batches: record.BuildMarker(p.ID, p.Epoch, m, time.Now().UnixMilli()), Decision: p.Decision})
}

func (j *Journal) appendBatch(h record.Header, check storage.TransactionCheck, records []record.Record) (int64, error) {
	if len(records) == 0 {
		return 0, nil
	}
	now := time.Now().UnixMilli()
	j.builder.Reset(h)
	for i, r := range records {
		r.Offset, r.Timestamp = int64(i), cmp.Or(r.Timestamp, now)
		j.builder.Add(r)
	}
	batch := j.builder.AppendTo(j.batch[:0])
	if j.batch = batch; len(batch) > maxKeptBatchBytes {
		j.builder, j.batch = record.Builder{}, nil
	}
	if limit := j.leader.Log().Config().MaxMessageBytes; len(batch) > int(limit) {
		return 0, protocol.Errorf(protocol.MessageTooLarge, "%d bytes are over max.message.bytes=%d of %s", len(batch), limit, j.Topic)
	}
	return j.store(storage.Append{Batches: batch, Check: check})
}

func (j *Journal) store(a storage.Append) (int64, error) {
	end, err := j.leader.Append(a)
	return end, forClients(err)
}

// Committed reports whether Await would succeed at once.
func (j *Journal) Committed(end int64) bool { return j.leader.Committed(end) }

// Await returns once the log is committed up to end. After an error it may yet be.
func (j *Journal) Await(ctx context.Context, end int64) error {
	return forClients(j.leader.AwaitCommit(ctx, end))
}

// forClients turns a partition's troubles into its coordinator's, after which clients look for it again.
func forClients(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, protocol.NotLeaderOrFollower), errors.Is(err, protocol.KafkaStorageError):
		return protocol.Errorf(protocol.NotCoordinator, "%v", err)
	case errors.Is(err, protocol.NotEnoughReplicas), errors.Is(err, protocol.RequestTimedOut):
		return protocol.Errorf(protocol.CoordinatorNotAvailable, "%v", err)
	}
	return err
}
