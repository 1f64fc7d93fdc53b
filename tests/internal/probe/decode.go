package probe

import (
	"encoding/binary"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	codecMask         = 0b0111
	logAppendTimeFlag = 0b1000
)

// Batch is a batch of format v2, or one outer message of an older format.
type Batch struct {
	Magic         int8
	Codec         Codec
	LogAppendTime bool
	// Header is set in format v2 only.
	Header kmsg.RecordBatch
	// Records have the offsets and timestamps that a consumer reports.
	Records []Record
}

// Records returns the records of all batches.
func Records(batches []Batch) []Record {
	var records []Record
	for _, batch := range batches {
		records = append(records, batch.Records...)
	}
	return records
}

// Decode returns the whole batches in data, and the rest if the last is cut
// short. A wrong checksum or count ends the test.
func Decode(t *testing.T, data []byte) (batches []Batch, rest []byte) {
	t.Helper()
	for len(data) > magicAt {
		size := LengthEnd + int(binary.BigEndian.Uint32(data[LengthAt:]))
		if size > len(data) {
			break
		}
		if data[magicAt] == 2 {
			batches = append(batches, decodeBatch(t, data[:size]))
		} else {
			batches = append(batches, decodeMessage(t, data[:size]))
		}
		data = data[size:]
	}
	return batches, data
}

func decodeBatch(t *testing.T, data []byte) Batch {
	t.Helper()
	var header kmsg.RecordBatch
	Must(t, header.ReadFrom(data))
	if uint32(header.CRC) != batchChecksum(data) {
		t.Fatalf("the batch at offset %d fails its checksum", header.FirstOffset)
	}
	batch := Batch{Magic: 2, Codec: Codec(header.Attributes & codecMask), LogAppendTime: header.Attributes&logAppendTimeFlag != 0, Header: header}
	body, err := batch.Codec.decompress(2, header.Records)
	Must(t, err)
	for len(body) > 0 {
		var r kmsg.Record
		Must(t, r.ReadFrom(body))
		_, lengthBytes := binary.Varint(body)
		body = body[lengthBytes+int(r.Length):]
		record := Record{Offset: header.FirstOffset + int64(r.OffsetDelta), Timestamp: header.FirstTimestamp + r.TimestampDelta64, Key: r.Key, Value: r.Value}
		if batch.LogAppendTime {
			record.Timestamp = header.MaxTimestamp
		}
		record.Headers = append(record.Headers, r.Headers...)
		batch.Records = append(batch.Records, record)
	}
	if len(batch.Records) != int(header.NumRecords) {
		t.Fatalf("the batch at offset %d counts %d records but holds %d", header.FirstOffset, header.NumRecords, len(batch.Records))
	}
	return batch
}

func decodeMessage(t *testing.T, data []byte) Batch {
	t.Helper()
	var m kmsg.MessageV1
	if data[magicAt] == 0 {
		var old kmsg.MessageV0
		Must(t, old.ReadFrom(data))
		m = kmsg.MessageV1{Offset: old.Offset, CRC: old.CRC, Attributes: old.Attributes, Timestamp: NoTimestamp, Key: old.Key, Value: old.Value}
	} else {
		Must(t, m.ReadFrom(data))
	}
	if uint32(m.CRC) != messageChecksum(data) {
		t.Fatalf("the message at offset %d fails its checksum", m.Offset)
	}
	batch := Batch{Magic: m.Magic, Codec: Codec(m.Attributes & codecMask), LogAppendTime: m.Attributes&logAppendTimeFlag != 0}
	if batch.Codec == Uncompressed {
		batch.Records = []Record{{Offset: m.Offset, Timestamp: m.Timestamp, Key: m.Key, Value: m.Value}}
		return batch
	}

	set, err := batch.Codec.decompress(m.Magic, m.Value)
	Must(t, err)
	inner, rest := Decode(t, set)
	if len(inner) == 0 || len(rest) > 0 {
		t.Fatalf("the message at offset %d wraps %d messages and %d more bytes", m.Offset, len(inner), len(rest))
	}
	batch.Records = Records(inner)
	// The wrapper has its last message's offset. Inner offsets are absolute in v0 and relative in v1.
	shift := m.Offset - batch.Records[len(batch.Records)-1].Offset
	if m.Magic == 0 && shift != 0 {
		t.Fatalf("the message of format v0 at offset %d ends at inner offset %d", m.Offset, m.Offset-shift)
	}
	for i := range batch.Records {
		batch.Records[i].Offset += shift
		if batch.LogAppendTime {
			batch.Records[i].Timestamp = m.Timestamp
		}
	}
	return batch
}
