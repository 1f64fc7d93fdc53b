package api

import (
	"bytes"
	"errors"

	"gregor/protocol"
	"gregor/protocol/record"
	"gregor/storage"
)

// readConverted reads for a client older than 0.11, in the message format of its Fetch version.
func (s *session) readConverted(log *storage.Log, read storage.Read, partitionMaxBytes int) (converted []byte, result storage.ReadResult, err error) {
	version := s.fetch.request.Version
	if !log.Config().DownConversion {
		return nil, result, protocol.UnsupportedVersion
	}
	magic := int8(0)
	if version >= firstTimestampFetch {
		magic = 1
	}
	wholeFirst := read.AtLeastOne
	if version < firstLimitedFetch {
		// Such a client learns that its buffer is too small from a message cut short.
		// So a partition gets its whole limit, or waits its turn: a cut for any other reason would mislead.
		if read.MaxBytes < max(1, partitionMaxBytes) && !read.AtLeastOne {
			read.MaxBytes = 0
		} else {
			read.AtLeastOne = true
		}
	}
	// Markers convert to nothing, and a client that was given nothing would ask for the same offset for ever.
	for {
		if result, err = log.Read(read); err != nil || result.Records.Length == 0 {
			return nil, result, err
		}
		if !s.fetch.reserved {
			if err := s.reserveConversion(); err != nil {
				return nil, result, err
			}
			continue // the log may have changed during the wait
		}
		stored := make([]byte, result.Records.Length)
		if _, err := result.Records.File.ReadAt(stored, result.Records.Position); err != nil {
			return nil, result, protocol.Errorf(protocol.KafkaStorageError, "%v", err)
		}
		var left int
		if converted, left, err = convert(stored, magic, &read); err != nil {
			return nil, result, err
		}
		if result.More = result.More || left > 0; len(converted) > 0 || !result.More {
			break
		}
	}
	switch {
	case version < firstLimitedFetch && len(converted) > partitionMaxBytes:
		// The whole counts against the response, and only the part is kept.
		result.Records.Length = max(result.Records.Length, len(converted))
		converted = bytes.Clone(converted[:max(0, partitionMaxBytes)])
	case version >= firstLimitedFetch && len(converted) > read.MaxBytes && !wholeFirst:
		converted, result.More = nil, true
	}
	return converted, result, nil
}

// convert converts the first entry that yields anything and as many more as fit, moving read.Offset
// past them. It also returns how many stored bytes it left.
func convert(stored []byte, magic int8, read *storage.Read) (converted []byte, left int, err error) {
	converted = make([]byte, 0, len(stored)+len(stored)/4)
	for len(stored) > 0 {
		before := len(converted)
		header, err := record.ParseHeader(stored)
		if err == nil && header.Size > len(stored) {
			err = record.ErrTruncated
		}
		if err == nil {
			// Converting writes new checksums, which must not vouch for damaged bytes.
			err = record.Verify(stored[:header.Size])
		}
		if err == nil {
			converted, err = record.DownConvert(converted, stored[:header.Size], magic, read.Offset)
		}
		switch {
		case before > 0 && (err != nil || len(converted) > read.MaxBytes):
			return converted[:before], len(stored), nil //nolint:nilerr // the next fetch starts at the fault, and reports it
		case errors.Is(err, record.ErrUnsupportedCodec):
			return nil, 0, protocol.UnsupportedCompressionType
		case err != nil:
			return nil, 0, protocol.CorruptMessage
		}
		stored, read.Offset = stored[header.Size:], header.LastOffset+1
	}
	return converted, 0, nil
}
