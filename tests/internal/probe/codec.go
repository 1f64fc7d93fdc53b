package probe

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"

	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// Codec is a compression codec under its number on the wire.
type Codec int8

// Kafka's codecs.
const (
	Uncompressed Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

// Codecs returns those that a record format allows.
func Codecs(magic int8) []Codec {
	if magic < 2 {
		return []Codec{Uncompressed, Gzip, Snappy, LZ4}
	}
	return []Codec{Uncompressed, Gzip, Snappy, LZ4, Zstd}
}

// String is the codec's name in compression.type.
func (c Codec) String() string {
	return [...]string{"uncompressed", "gzip", "snappy", "lz4", "zstd"}[c]
}

func (c Codec) compress(magic int8, data []byte) []byte {
	var out bytes.Buffer
	var w io.WriteCloser
	switch c {
	case Uncompressed:
		return data
	case Snappy:
		return xerial.Encode(nil, data)
	case Gzip:
		w = gzip.NewWriter(&out)
	case LZ4:
		frame := lz4Frame(data)
		if magic == 0 {
			frame[lz4ChecksumAt] = lz4HeaderChecksum(frame[:lz4ChecksumAt])
		}
		return frame
	case Zstd:
		w, _ = zstd.NewWriter(&out, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(64<<10)) // The options are valid.
	}
	writeAll(w, data)
	return out.Bytes()
}

func (c Codec) decompress(magic int8, data []byte) ([]byte, error) {
	switch c {
	case Uncompressed:
		return data, nil
	case Snappy:
		return xerial.Decode(data)
	case Gzip:
		r, err := gzip.NewReader(bytes.NewReader(data))
		if err != nil {
			return nil, err
		}
		return io.ReadAll(r)
	case LZ4:
		if magic == 0 {
			if data[lz4ChecksumAt] != lz4HeaderChecksum(data[:lz4ChecksumAt]) {
				return nil, fmt.Errorf("the LZ4 header % x lacks the checksum that readers of format v0 expect", data[:lz4ChecksumAt+1])
			}
			data = bytes.Clone(data)
			data[lz4ChecksumAt] = lz4HeaderChecksum(data[lz4MagicBytes:lz4ChecksumAt])
		}
		return io.ReadAll(lz4.NewReader(bytes.NewReader(data)))
	case Zstd:
		return zstd.DecodeTo(nil, data)
	}
	return nil, fmt.Errorf("unknown codec %d", int8(c))
}

// In format v0 the checksum of an LZ4 frame's header also covers the frame's magic number.
const (
	lz4MagicBytes = 4
	lz4ChecksumAt = 6
)

// lz4HeaderChecksum is the second byte of the xxHash32 of data. The library
// does not export that hash, but ends every frame with it.
func lz4HeaderChecksum(data []byte) byte {
	frame := lz4Frame(data)
	return frame[len(frame)-3]
}

func lz4Frame(data []byte) []byte {
	var out bytes.Buffer
	w := lz4.NewWriter(&out)
	_ = w.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(true)) // The options are valid.
	writeAll(w, data)
	return out.Bytes()
}

// writeAll feeds a compressor that writes to memory, and so cannot fail.
func writeAll(w io.WriteCloser, data []byte) {
	_, _ = w.Write(data)
	_ = w.Close()
}
