package record

import (
	"cmp"
	"fmt"
	"math"

	"gregor/conf"
)

// The Produce versions that introduced batches and zstd.
const (
	batchProduceVersion = 3
	zstdProduceVersion  = 7
)

var errKeyRequired = fmt.Errorf("%w: a compacted topic takes no record without a key", ErrInvalid)

// Rules are what a request and its topic demand of produced records.
type Rules struct {
	ProduceVersion int16
	// MaxBatchBytes bounds each entry as it is sent, and each batch as it is stored.
	MaxBatchBytes int
	// MaxDecompressedBytes bounds what the records inflate to, unless MaxBatchBytes is larger. Zero is the default.
	MaxDecompressedBytes int
	// Recompress stores batches in Codec rather than in the producer's codec.
	Recompress bool
	Codec      Codec
	// LogAppendTime gives every record the time Now.
	LogAppendTime bool
	// Now is the broker's time, in milliseconds since the epoch.
	Now int64
	// BeforeMaxMs and AfterMaxMs bound how far a record's own time may be from Now.
	// math.MaxInt64 is no bound.
	BeforeMaxMs, AfterMaxMs int64
	// RequireKeys is set for a compacted topic.
	RequireKeys bool

	// Decompressed grows by the bytes that Admit decompresses, whether or not it then accepts them.
	Decompressed int
}

// Admit validates what a producer sent for one partition, and returns one or more batches that
// lack only Stamp. A batch that keeps its codec is corrected in place and returned as it is; if it is
// also uncompressed, nothing is allocated or copied. Legacy message sets are converted.
//
// An error wraps ErrCorrupt, ErrInvalid, ErrTooLarge, ErrTimestamp or ErrUnsupportedCodec, inside a
// *RecordError if one record is at fault, and leaves produced unchanged.
func Admit(produced []byte, rules *Rules) ([]byte, error) {
	if len(produced) == 0 {
		return nil, fmt.Errorf("%w: no records", ErrInvalid)
	}
	var h Header
	if err := h.parseFirst(produced); err != nil {
		return nil, err
	}
	if h.Magic != batchMagic {
		if rules.ProduceVersion >= batchProduceVersion {
			return nil, fmt.Errorf("%w: magic %d in Produce v%d", ErrInvalid, h.Magic, rules.ProduceVersion)
		}
		return admitLegacy(produced, rules)
	}
	if h.Size != len(produced) {
		return nil, fmt.Errorf("%w: %d bytes follow the one batch that a partition may be sent", ErrInvalid, len(produced)-h.Size)
	}
	if err := rules.checkEntry(produced); err != nil {
		return nil, err
	}
	if err := rules.checkBatchHeader(&h); err != nil {
		return nil, err
	}
	if h.Codec == None && rules.storedCodec(None) == None {
		return admitBatch(&h, produced, produced[HeaderSize:], rules)
	}
	scratch := room{limit: rules.decompressedLimit()}
	defer scratch.leave()
	body, err := scratch.decompress(h.Codec, h.Magic, produced[HeaderSize:])
	if rules.Decompressed += scratch.work(err); err != nil {
		return nil, err
	}
	scratch.occupy()
	return admitBatch(&h, produced, body, rules)
}

// admitBatch checks the records in a batch's decompressed body, and returns the batch to store.
func admitBatch(h *Header, batch, body []byte, rules *Rules) ([]byte, error) {
	maxTimestamp, err := rules.checkBody(body, h.RecordCount, baseTimestamp(batch))
	if err != nil {
		return nil, err
	}
	h.MaxTimestamp, h.LogAppendTime, h.DeleteHorizon = maxTimestamp, rules.LogAppendTime, 0
	if rules.LogAppendTime {
		h.MaxTimestamp = rules.Now
	}
	if codec := rules.storedCodec(h.Codec); codec != h.Codec {
		if h.Codec = codec; codec == None && HeaderSize+len(body) > rules.MaxBatchBytes {
			return nil, rules.checkSize(HeaderSize+len(body), "stored")
		}
		recompressed := appendBatch(nil, h, baseTimestamp(batch), body)
		if err := rules.checkSize(len(recompressed), "stored"); err != nil {
			return nil, err
		}
		return recompressed, nil
	}
	// Rewriting the attributes also clears those that are the broker's to set, such as the delete horizon.
	attributes := h.attributes()
	if be.Uint16(batch[attributesAt:]) != attributes || int64(be.Uint64(batch[maxTimestampAt:])) != h.MaxTimestamp {
		be.PutUint16(batch[attributesAt:], attributes)
		be.PutUint64(batch[maxTimestampAt:], uint64(h.MaxTimestamp))
		seal(batch)
	}
	return batch, nil
}

func (r *Rules) storedCodec(sent Codec) Codec {
	if r.Recompress {
		return r.Codec
	}
	return sent
}

func (r *Rules) decompressedLimit() int {
	return min(max(cmp.Or(r.MaxDecompressedBytes, conf.DefaultDecompressedBatchBytes), r.MaxBatchBytes), conf.MaxDecompressedBatchBytes)
}

func (r *Rules) checkSize(size int, stage string) error {
	if size > r.MaxBatchBytes {
		return fmt.Errorf("%w: %d bytes as %s, and the limit is %d", ErrTooLarge, size, stage, r.MaxBatchBytes)
	}
	return nil
}

func (r *Rules) checkEntry(entry []byte) error {
	if err := r.checkSize(len(entry), "sent"); err != nil {
		return err
	}
	return verifyChecksum(entry)
}

func (r *Rules) checkBatchHeader(h *Header) error {
	switch {
	case h.Codec == Zstd && r.ProduceVersion < zstdProduceVersion:
		return fmt.Errorf("%w: zstd in Produce v%d", ErrUnsupportedCodec, r.ProduceVersion)
	case h.BaseOffset != 0:
		return fmt.Errorf("%w: base offset is %d, not 0", ErrInvalid, h.BaseOffset)
	case h.RecordCount <= 0:
		return fmt.Errorf("%w: record count is %d", ErrInvalid, h.RecordCount)
	case h.LastOffset != int64(h.RecordCount)-1:
		return fmt.Errorf("%w: last offset delta is %d for %d records", ErrInvalid, h.LastOffset, h.RecordCount)
	case h.Control:
		return fmt.Errorf("%w: only brokers write control batches", ErrInvalid)
	case h.ProducerID < 0 && h.Transactional:
		return fmt.Errorf("%w: transactional, but without a producer id", ErrInvalid)
	case h.ProducerID >= 0 && (h.ProducerEpoch < 0 || h.BaseSequence < 0):
		return fmt.Errorf("%w: producer %d has epoch %d and sequence %d", ErrInvalid, h.ProducerID, h.ProducerEpoch, h.BaseSequence)
	}
	return nil
}

// checkBody walks a batch's records once, and returns their largest timestamp.
func (r *Rules) checkBody(body []byte, count int32, baseTimestamp int64) (maxTimestamp int64, err error) {
	var (
		l      layout
		at     int
		window = r.timeWindow()
	)
	maxTimestamp = noTimestamp
	for i := range count {
		at, err = l.read(body, at)
		timestamp := baseTimestamp + l.timestampDelta
		switch {
		case err != nil:
		case l.offsetDelta != int64(i):
			err = fmt.Errorf("%w: offset delta is %d", ErrInvalid, l.offsetDelta)
		case r.RequireKeys && l.key.length < 0:
			err = errKeyRequired
		case !window.admits(timestamp):
			err = window.refusal(timestamp)
		}
		if err != nil {
			return 0, &RecordError{Index: i, Err: err}
		}
		maxTimestamp = max(maxTimestamp, timestamp)
	}
	return maxTimestamp, checkBodyEnd(body, at)
}

// timeWindow is the range of timestamps that a record may have, both ends included.
type timeWindow struct{ earliest, latest int64 }

func (r *Rules) timeWindow() timeWindow {
	w := timeWindow{math.MinInt64, math.MaxInt64}
	if r.LogAppendTime {
		return w
	}
	// A bound that overflows lands on the wrong side of Now, and excludes nothing.
	if earliest := r.Now - r.BeforeMaxMs; r.BeforeMaxMs != math.MaxInt64 && earliest <= r.Now {
		w.earliest = earliest
	}
	if latest := r.Now + r.AfterMaxMs; r.AfterMaxMs != math.MaxInt64 && latest >= r.Now {
		w.latest = latest
	}
	return w
}

func (w timeWindow) admits(timestamp int64) bool {
	return w.earliest <= timestamp && timestamp <= w.latest || timestamp == noTimestamp
}

func (w timeWindow) refusal(timestamp int64) error {
	return fmt.Errorf("%w: %d is outside the topic's range of %d to %d", ErrTimestamp, timestamp, w.earliest, w.latest)
}
