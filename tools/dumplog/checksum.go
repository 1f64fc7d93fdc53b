package dumplog

import (
	"hash/crc32"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol/record"
)

// legacyChecksummed is where the bytes under a message's checksum begin.
const legacyChecksummed = record.LogOverhead + 4

var decompressor = kgo.DefaultDecompressor()

// checksum returns the one that the entry states. Its header has been parsed, so that much of it can be read.
func (b batch) checksum() uint32 {
	if b.Magic < 2 {
		var message kmsg.MessageV0
		_ = message.ReadFrom(b.entry)
		return uint32(message.CRC)
	}
	var header kmsg.RecordBatch
	_ = header.ReadFrom(b.entry)
	return uint32(header.CRC)
}

// messageChecksums returns a function that gives, record by record, the checksums of a legacy entry's messages.
func messageChecksums(b batch) func(record.Record) uint32 {
	switch {
	case b.Magic == 2:
		return nil
	case b.Codec == record.None:
		return func(record.Record) uint32 { return b.checksum() }
	case b.Magic == 0:
		// Key and value are all that varies in such a message.
		return func(r record.Record) uint32 {
			message := kmsg.MessageV0{Key: r.Key, Value: r.Value}
			return crc32.ChecksumIEEE(message.AppendTo(nil)[legacyChecksummed:])
		}
	}
	// A wrapper's time may hide those of its messages, so they have to be looked at.
	// If they cannot be, there are no records to ask about either.
	var message kmsg.MessageV1
	_ = message.ReadFrom(b.entry)
	set, _ := decompressor.Decompress(message.Value, kgo.CompressionCodecType(b.Codec))
	return func(record.Record) uint32 {
		if message.ReadFrom(set) != nil {
			return 0
		}
		set = set[min(record.LogOverhead+int(message.MessageSize), len(set)):]
		return uint32(message.CRC)
	}
}
