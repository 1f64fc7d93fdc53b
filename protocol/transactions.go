package protocol

import (
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// CheckTransactionVersion is the AddPartitionsToTxn with which a partition's leader asks about a transaction.
const CheckTransactionVersion = 4

// MarkerGuard keeps a request that was delayed, and retried meanwhile, from
// ending the producer's next transaction. Within one leader epoch a partition
// knows which decisions it has had markers for.
type MarkerGuard struct {
	Decision int64
	// LeaderEpochs has one for each partition, in the request's order.
	LeaderEpochs []int32
}

// SetMarkerGuard puts a guard on a marker.
func SetMarkerGuard(m *kmsg.WriteTxnMarkersRequestMarker, guard MarkerGuard) {
	b := kbin.AppendInt64(nil, guard.Decision)
	for _, epoch := range guard.LeaderEpochs {
		b = kbin.AppendInt32(b, epoch)
	}
	m.UnknownTags.Set(markerGuardTag, b)
}

// MarkerGuardOf returns what SetMarkerGuard set, or zero.
func MarkerGuardOf(m *kmsg.WriteTxnMarkersRequestMarker) MarkerGuard {
	r, _ := tagged(&m.UnknownTags, markerGuardTag)
	guard := MarkerGuard{Decision: r.Int64()}
	for len(r.Src) >= 4 {
		guard.LeaderEpochs = append(guard.LeaderEpochs, r.Int32())
	}
	return guard
}

// SetCoordinatorEpoch lets a partition tell a deposed coordinator's word from its successor's.
func SetCoordinatorEpoch(t *kmsg.AddPartitionsToTxnResponseTransaction, epoch int32) {
	t.UnknownTags.Set(coordinatorEpochTag, kbin.AppendInt32(nil, epoch))
}

// CoordinatorEpoch returns what SetCoordinatorEpoch set, or zero.
func CoordinatorEpoch(t *kmsg.AddPartitionsToTxnResponseTransaction) int32 {
	r, _ := tagged(&t.UnknownTags, coordinatorEpochTag)
	return r.Int32()
}
