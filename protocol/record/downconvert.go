package record

import (
	"fmt"

	"gregor/conf"
)

// maxWrappedBytes is where DownConvert ends one wrapper and starts the next. It bounds scratch
// memory, and keeps wrappers within the 1 MiB that old consumers fetch by default.
const maxWrappedBytes = 512 << 10

// DownConvert appends exactly one whole entry to dst as messages of magic 0 or 1. An entry of that
// magic or below is copied unchanged. Any other keeps its codec and loses its headers and its
// records below fromOffset; a control batch is dropped. So nothing may be appended, and the caller
// must then go on to the next entry. On error, dst is returned at its old length.
//
// Once it has appended more than conf.MaxConvertedFetchBytes it leaves out the entry's other records.
// Nothing may then follow in the same response, and the consumer asks for them next.
//
// LZ4 becomes gzip in magic 0. There old Java clients demand a wrong LZ4 header checksum and
// sarama demands the right one, while every client reads gzip.
func DownConvert(dst, entry []byte, magic int8, fromOffset int64) ([]byte, error) {
	if magic != 0 && magic != 1 {
		return dst, fmt.Errorf("%w: cannot convert down to magic %d", ErrInvalid, magic)
	}
	h, err := parseWhole(entry)
	switch {
	case err != nil:
		return dst, err
	case h.Magic <= magic:
		return append(dst, entry...), nil
	case h.Control || h.LastOffset < fromOffset:
		return dst, nil
	case h.Codec == Zstd:
		return dst, fmt.Errorf("%w: magic %d has no zstd", ErrUnsupportedCodec, magic)
	}
	// The messages get new checksums, which would hide damage from the consumer.
	if err := verifyChecksum(entry); err != nil {
		return dst, err
	}

	w := messageWriter{out: dst, magic: magic, codec: h.Codec, wrapped: getBuffer()}
	if magic == 0 && h.Codec == LZ4 {
		w.codec = Gzip
	}
	defer w.wrapped.release()
	if magic == 1 && h.LogAppendTime {
		w.attributes = logAppendTimeBit
	}
	scratch := roomForStored()
	defer scratch.leave()
	err = eachRecord(&h, entry, &scratch, func(r Record) bool {
		if r.Offset >= fromOffset {
			w.add(r)
		}
		return len(w.out)-len(dst) <= conf.MaxConvertedFetchBytes
	})
	if err != nil {
		return dst, err
	}
	w.finishWrapper()
	return w.out, nil
}

// messageWriter appends records to out as legacy messages, in wrappers if it has a codec.
type messageWriter struct {
	out        []byte
	magic      int8
	codec      Codec
	attributes byte

	// The open wrapper: its messages, the offset of the first, and its own offset and timestamp.
	wrapped     *buffer
	firstOffset int64
	wrapper     Record
}

func (w *messageWriter) add(r Record) {
	if w.codec == None {
		w.out = appendMessage(w.out, w.magic, w.attributes, &r)
		return
	}
	if len(w.wrapped.bytes)+len(r.Key)+len(r.Value) > maxWrappedBytes {
		w.finishWrapper()
	}
	if len(w.wrapped.bytes) == 0 {
		w.firstOffset, w.wrapper.Timestamp = r.Offset, noTimestamp
	}
	w.wrapper.Offset = r.Offset
	w.wrapper.Timestamp = max(w.wrapper.Timestamp, r.Timestamp)
	if w.magic == 1 {
		r.Offset -= w.firstOffset
	}
	w.wrapped.bytes = appendMessage(w.wrapped.bytes, w.magic, w.attributes, &r)
}

func (w *messageWriter) finishWrapper() {
	if len(w.wrapped.bytes) == 0 {
		return
	}
	value := getBuffer()
	defer value.release()
	value.bytes = compress(value.bytes, w.codec, w.wrapped.bytes)
	w.wrapper.Value = value.bytes
	w.out = appendMessage(w.out, w.magic, w.attributes|byte(w.codec), &w.wrapper)
	w.wrapped.bytes = w.wrapped.bytes[:0]
}
