package probe

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Positions that all formats share, then those of each checksum.
const (
	// LengthAt is where a batch or message states how many bytes follow that field.
	LengthAt = 8
	// LengthEnd is where those bytes begin.
	LengthEnd = 12

	magicAt      = 16
	messageCRCAt = 12
	batchCRCAt   = 17
	crcBytes     = 4
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Encode returns records as a producer of that format sends them.
func Encode(magic int8, codec Codec, records []Record) []byte {
	if magic == 2 {
		return Seal(NewBatch(codec, records))
	}
	var set []byte
	for _, record := range records {
		set = append(set, message(magic, Uncompressed, record)...)
	}
	if codec == Uncompressed {
		return set
	}
	last := records[len(records)-1]
	return message(magic, codec, Record{Offset: last.Offset, Timestamp: last.Timestamp, Value: codec.compress(magic, set)})
}

// NewBatch returns a batch of format v2, for the caller to alter and Seal.
// Each record's Offset is written as its offset delta.
func NewBatch(codec Codec, records []Record) *kmsg.RecordBatch {
	batch := &kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, Attributes: int16(codec),
		LastOffsetDelta: int32(len(records) - 1), NumRecords: int32(len(records)),
		FirstTimestamp: records[0].Timestamp, MaxTimestamp: NoTimestamp,
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
	}
	var body []byte
	for _, record := range records {
		batch.MaxTimestamp = max(batch.MaxTimestamp, record.Timestamp)
		encoded := kmsg.Record{
			TimestampDelta64: record.Timestamp - batch.FirstTimestamp, OffsetDelta: int32(record.Offset),
			Key: record.Key, Value: record.Value, Headers: record.Headers,
		}
		fields := encoded.AppendTo(nil)[1:] // A length of 0 takes one byte.
		body = append(binary.AppendVarint(body, int64(len(fields))), fields...)
	}
	batch.Records = codec.compress(2, body)
	return batch
}

// Seal encodes a batch with its true length and checksum.
func Seal(batch *kmsg.RecordBatch) []byte {
	data := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(data[LengthAt:], uint32(len(data)-LengthEnd))
	binary.BigEndian.PutUint32(data[batchCRCAt:], batchChecksum(data))
	return data
}

func message(magic int8, codec Codec, r Record) []byte {
	var data []byte
	if magic == 0 {
		data = (&kmsg.MessageV0{Offset: r.Offset, Attributes: int8(codec), Key: r.Key, Value: r.Value}).AppendTo(nil)
	} else {
		data = (&kmsg.MessageV1{Offset: r.Offset, Magic: 1, Attributes: int8(codec), Timestamp: r.Timestamp, Key: r.Key, Value: r.Value}).AppendTo(nil)
	}
	binary.BigEndian.PutUint32(data[LengthAt:], uint32(len(data)-LengthEnd))
	binary.BigEndian.PutUint32(data[messageCRCAt:], messageChecksum(data))
	return data
}

func batchChecksum(batch []byte) uint32 {
	return crc32.Checksum(batch[batchCRCAt+crcBytes:], castagnoli)
}

func messageChecksum(message []byte) uint32 {
	return crc32.ChecksumIEEE(message[messageCRCAt+crcBytes:])
}
