package dumplog

import "gregor/tools/cli"

// commonJSON is what a batch and its records share.
type commonJSON struct {
	File          string `json:"file"`
	Position      int64  `json:"position"`
	Valid         bool   `json:"isValid"`
	Magic         int8   `json:"magic"`
	Codec         string `json:"compressCodec"`
	ProducerID    int64  `json:"producerId"`
	ProducerEpoch int16  `json:"producerEpoch"`
	Transactional bool   `json:"isTransactional"`
	Control       bool   `json:"isControl"`
	TimestampType string `json:"timestampType"`
	Timestamp     int64  `json:"timestamp"`
}

func describe(path string, b batch, timestamp int64) commonJSON {
	return commonJSON{path, b.position, b.valid, b.Magic, codecNames[b.Codec], b.ProducerID, b.ProducerEpoch, b.Transactional, b.Control, b.timestampType(), timestamp}
}

type batchJSON struct {
	BaseOffset int64 `json:"baseOffset"`
	LastOffset int64 `json:"lastOffset"`
	commonJSON
	Count        int32  `json:"count"`
	BaseSequence int32  `json:"baseSequence"`
	LastSequence int32  `json:"lastSequence"`
	LeaderEpoch  int32  `json:"partitionLeaderEpoch"`
	Size         int    `json:"size"`
	Checksum     uint32 `json:"crc"`
}

func describeBatch(path string, b batch) batchJSON {
	return batchJSON{b.BaseOffset, b.LastOffset, describe(path, b, b.MaxTimestamp), b.RecordCount, b.BaseSequence, b.LastSequence(), b.LeaderEpoch, b.Size, b.checksum()}
}

type recordJSON struct {
	Offset int64 `json:"offset"`
	commonJSON
	Sequence         int32        `json:"sequence"`
	KeySize          int64        `json:"keySize"`
	ValueSize        int64        `json:"valueSize"`
	Headers          []headerJSON `json:"headers,omitempty"`
	Marker           string       `json:"endTxnMarker,omitempty"`
	CoordinatorEpoch *int32       `json:"coordinatorEpoch,omitempty"`
	Key              cli.Content  `json:"key,omitzero"`
	Payload          cli.Content  `json:"payload,omitzero"`
}

type headerJSON struct {
	Key   cli.Content `json:"key"`
	Value cli.Content `json:"value,omitzero"`
}

func describeRecord(path string, b batch, it *item) recordJSON {
	r := recordJSON{
		Offset: it.Offset, commonJSON: describe(path, b, it.Timestamp), Sequence: b.sequence(it.Offset),
		KeySize: sizeOf(it.Key), ValueSize: sizeOf(it.Value), Key: it.key, Payload: it.payload,
	}
	for _, header := range it.Headers {
		described := headerJSON{Key: header.Key}
		if it.key != nil || it.payload != nil {
			described.Value = header.Value
		}
		r.Headers = append(r.Headers, described)
	}
	if it.marker != nil {
		r.Marker, r.CoordinatorEpoch = outcome(it.marker), &it.marker.CoordinatorEpoch
	}
	return r
}
