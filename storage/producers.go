package storage

import (
	"maps"
	"math"

	"gregor/protocol"
	"gregor/protocol/record"
)

const (
	// rememberedBatches is as many requests as an idempotent producer may have in flight.
	rememberedBatches = 5

	noTransaction = -1
)

// producerBatch is enough of a stored batch to recognise its retry and repeat the answer.
type producerBatch struct {
	lastSequence int32
	offsetDelta  int32
	lastOffset   int64
	timestamp    int64
}

func (b *producerBatch) baseOffset() int64 { return b.lastOffset - int64(b.offsetDelta) }

type producer struct {
	epoch            int16
	coordinatorEpoch int32
	// transactionStart is the first offset of its open transaction, or noTransaction.
	transactionStart int64
	// markerEnd and decision describe its last marker. They guard against requests in flight, so they need not outlast the Log.
	markerEnd, decision int64
	// seenMs is by the broker's clock: a producer of old records is not an old producer.
	seenMs  int64
	batches []producerBatch // oldest first
}

func (p *producer) remember(b producerBatch) {
	if len(p.batches) == rememberedBatches {
		p.batches = p.batches[:copy(p.batches, p.batches[1:])]
	}
	p.batches = append(p.batches, b)
}

// producers is what a log's batches say about each idempotent producer, by producer id.
type producers struct {
	byID map[int64]*producer
	// open has the first offset of each open transaction, rising.
	open []int64
}

func (ps *producers) get(id int64) *producer {
	p := ps.byID[id]
	if p == nil {
		if ps.byID == nil {
			ps.byID = map[int64]*producer{}
		}
		p = &producer{epoch: -1, coordinatorEpoch: -1, transactionStart: noTransaction}
		ps.byID[id] = p
	}
	return p
}

// follows reports whether h is the batch that comes after lastSequence in that epoch.
func follows(h *record.Header, epoch int16, lastSequence int32) bool {
	return h.ProducerEpoch == epoch && h.BaseSequence == (lastSequence+1)&math.MaxInt32
}

func (p *producer) checkEpoch(h *record.Header) error {
	if p != nil && h.ProducerEpoch < p.epoch {
		return protocol.Errorf(protocol.InvalidProducerEpoch, "producer %d is at epoch %d, not %d", h.ProducerID, p.epoch, h.ProducerEpoch)
	}
	return nil
}

// check returns the original if h is a retry, and an error if it is out of turn.
func (ps *producers) check(h *record.Header, followsRefusal bool) (*producerBatch, error) {
	p := ps.byID[h.ProducerID]
	if p == nil && followsRefusal {
		return nil, protocol.Errorf(protocol.OutOfOrderSequenceNumber, "producer %d sent sequence %d after a batch that was refused", h.ProducerID, h.BaseSequence)
	} else if p == nil {
		return nil, nil // it may have expired, so it may resume anywhere
	}
	if err := p.checkEpoch(h); err != nil {
		return nil, err
	}
	last := int32(-1)
	if h.ProducerEpoch == p.epoch {
		for i := range p.batches {
			b := &p.batches[i]
			if b.lastSequence == h.LastSequence() && int64(b.offsetDelta) == h.LastOffset-h.BaseOffset {
				return b, nil
			}
			last = b.lastSequence
		}
	}
	if !follows(h, h.ProducerEpoch, last) {
		return nil, protocol.Errorf(protocol.OutOfOrderSequenceNumber, "producer %d sent sequence %d in epoch %d, where %d comes next",
			h.ProducerID, h.BaseSequence, h.ProducerEpoch, (last+1)&math.MaxInt32)
	}
	return nil, nil
}

// opensTransaction is false for a batch that compaction has emptied, since other replicas may have let its marker go.
func opensTransaction(h *record.Header) bool {
	return h.Transactional && !h.Control && h.RecordCount > 0
}

// update takes in a batch that is in the log.
func (ps *producers) update(h *record.Header, nowMs int64) {
	p := ps.get(h.ProducerID)
	if p.epoch != h.ProducerEpoch {
		p.epoch, p.batches = h.ProducerEpoch, p.batches[:0]
	}
	p.seenMs = nowMs
	if h.Control {
		return
	}
	p.remember(producerBatch{h.LastSequence(), int32(h.LastOffset - h.BaseOffset), h.LastOffset, h.MaxTimestamp})
	if opensTransaction(h) && p.transactionStart == noTransaction {
		p.transactionStart, ps.open = h.BaseOffset, append(ps.open, h.BaseOffset)
	}
}

// expire forgets the producers last seen before that time, unless they are in a transaction.
func (ps *producers) expire(beforeMs int64) {
	maps.DeleteFunc(ps.byID, func(_ int64, p *producer) bool {
		return p.seenMs < beforeMs && p.transactionStart == noTransaction
	})
}
