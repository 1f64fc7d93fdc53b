package dumplog

import "strconv"

// line is put together by appending, since formatting would be most of a dump's work.
type line []byte

func (l line) text(text string) line { return append(l, text...) }

func (l line) number(label string, n int64) line { return strconv.AppendInt(l.text(label), n, 10) }

func (l line) flag(label string, set bool) line { return strconv.AppendBool(l.text(label), set) }

// place gives the fields that follow the offsets.
func (l line) place(b batch, timestamp int64) line {
	return l.number(" position: ", b.position).text(" ").text(b.timestampType()).number(": ", timestamp).flag(" isvalid: ", b.valid)
}

func (l line) format(b batch) line {
	return l.number(" magic: ", int64(b.Magic)).text(" compresscodec: ").text(codecNames[b.Codec])
}

func (l line) producer(b batch) line {
	return l.number(" producerId: ", b.ProducerID).number(" producerEpoch: ", int64(b.ProducerEpoch))
}

func batchLine(l line, b batch) line {
	if b.Magic < 2 {
		l = l.number("offset: ", b.LastOffset)
	} else {
		l = l.number("baseOffset: ", b.BaseOffset).number(" lastOffset: ", b.LastOffset).
			number(" baseSequence: ", int64(b.BaseSequence)).number(" lastSequence: ", int64(b.LastSequence())).
			producer(b).number(" partitionLeaderEpoch: ", int64(b.LeaderEpoch)).flag(" isTransactional: ", b.Transactional)
	}
	return l.place(b, b.MaxTimestamp).number(" size: ", int64(b.Size)).format(b).number(" crc: ", int64(b.checksum())).text("\n")
}

// recordLine lacks the record's contents.
func recordLine(l line, b batch, it *item) line {
	l = l.number("offset: ", it.Offset).place(b, it.Timestamp).
		number(" keysize: ", sizeOf(it.Key)).number(" valuesize: ", sizeOf(it.Value)).format(b)
	if b.Magic < 2 {
		return l.number(" crc: ", int64(it.checksum))
	}
	l = l.producer(b).number(" sequence: ", int64(b.sequence(it.Offset))).flag(" isTransactional: ", b.Transactional).text(" headerKeys: [")
	for i, header := range it.Headers {
		if i > 0 {
			l = l.text(",")
		}
		l = append(l, header.Key...)
	}
	return l.text("]")
}

// contents ends a record's line. As in Kafka 0.11, a key goes only with a payload.
func (l line) contents(it *item) line {
	if it.marker != nil {
		l = l.text(" endTxnMarker: ").text(outcome(it.marker)).number(" coordinatorEpoch: ", int64(it.marker.CoordinatorEpoch))
	}
	if it.payload != nil {
		if it.key != nil {
			l = append(l.text(" key: "), it.key...)
		}
		l = append(l.text(" payload: "), it.payload...)
	}
	return l.text("\n")
}
