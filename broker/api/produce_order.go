package api

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"gregor/protocol"
	"gregor/protocol/record"
)

// maxRefusedPartitions bounds what a connection remembers of its refused batches.
const maxRefusedPartitions = 4096

// refusedBatches remembers, for each partition, the batch that a connection's idempotent producer must send again.
//
// A log lets a producer that it does not know begin at any sequence, since it may have
// forgotten it. So a batch in flight behind a refused one would otherwise overtake it.
type refusedBatches map[protocol.TopicPartition]sequence

type sequence struct {
	producerID int64
	epoch      int16
	first      int32
}

func sequenceOf(batch []byte) (sequence, bool) {
	h, err := record.ParseHeader(batch)
	return sequence{h.ProducerID, h.ProducerEpoch, h.BaseSequence}, err == nil && h.ProducerID >= 0
}

func (r *refusedBatches) note(tp protocol.TopicPartition, batch []byte, err error) {
	refused, sequenced := sequenceOf(batch)
	if _, earlier := (*r)[tp]; earlier || !sequenced || len(*r) >= maxRefusedPartitions ||
		!kerr.IsRetriable(kerr.ErrorForCode(int16(protocol.CodeOf(err)))) {
		return
	}
	if *r == nil {
		*r = refusedBatches{}
	}
	(*r)[tp] = refused
}

// precede reports whether batch comes after one that has yet to be sent again.
func (r refusedBatches) precede(tp protocol.TopicPartition, batch []byte) bool {
	if len(r) == 0 {
		return false
	}
	refused, found := r[tp]
	next, _ := sequenceOf(batch)
	if found && next.producerID == refused.producerID && next.epoch == refused.epoch && next.first != refused.first {
		return true
	}
	delete(r, tp)
	return false
}
