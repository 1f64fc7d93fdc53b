package record

import "fmt"

// A control record's key is a version and a type. A marker's value is a version and the
// coordinator's epoch. Later versions may only add fields.
const (
	controlKeySize  = 4
	markerValueSize = 6

	controlAbort  = 0
	controlCommit = 1
)

// Marker ends a transaction in one partition.
type Marker struct {
	Commit           bool
	CoordinatorEpoch int32
}

// BuildMarker returns the control batch that ends a producer's transaction.
func BuildMarker(producerID int64, producerEpoch int16, m Marker, nowMs int64) []byte {
	key := make([]byte, controlKeySize)
	if m.Commit {
		be.PutUint16(key[2:], controlCommit)
	}
	h := Header{Transactional: true, Control: true, ProducerID: producerID, ProducerEpoch: producerEpoch, BaseSequence: -1}
	return Build(h, Record{Timestamp: nowMs, Key: key, Value: be.AppendUint32(make([]byte, 2, markerValueSize), uint32(m.CoordinatorEpoch))})
}

// ParseMarker reads the marker in a control batch. It returns ErrNoMarker for a control record of
// another type, a control batch that compaction has emptied, and an entry that is no control batch.
func ParseMarker(entry []byte) (Marker, error) {
	h, err := parseWhole(entry)
	if err != nil {
		return Marker{}, err
	}
	if !h.Control {
		return Marker{}, fmt.Errorf("%w: not a control batch", ErrNoMarker)
	}
	// Nobody compresses a marker, and a log is locked while one is read.
	for r, err := range skim(entry, floors[0].size) {
		if err != nil {
			return Marker{}, err
		}
		return parseControlRecord(r.Key, r.Value)
	}
	return Marker{}, fmt.Errorf("%w: the control batch is empty", ErrNoMarker)
}

func parseControlRecord(key, value []byte) (Marker, error) {
	if len(key) < controlKeySize || int16(be.Uint16(key)) < 0 {
		return Marker{}, fmt.Errorf("%w: malformed control record key", ErrInvalid)
	}
	controlType := int16(be.Uint16(key[2:]))
	if controlType != controlAbort && controlType != controlCommit {
		return Marker{}, fmt.Errorf("%w: control record of type %d", ErrNoMarker, controlType)
	}
	if len(value) < markerValueSize || int16(be.Uint16(value)) < 0 {
		return Marker{}, fmt.Errorf("%w: malformed transaction marker", ErrInvalid)
	}
	return Marker{Commit: controlType == controlCommit, CoordinatorEpoch: int32(be.Uint32(value[2:]))}, nil
}
