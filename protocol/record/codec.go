package record

import (
	"errors"
	"fmt"
	"io"
	"slices"
)

// Codec is a compression type, numbered as in an entry's attributes.
type Codec int8

// The codecs. Zstd exists only in batches.
const (
	None Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

var codecNames = []string{None: "none", Gzip: "gzip", Snappy: "snappy", LZ4: "lz4", Zstd: "zstd"}

var errFraming = errors.New("the framing does not match the stream's size")

// String returns the codec's name as producers spell it.
func (c Codec) String() string {
	if c < None || c > Zstd {
		return fmt.Sprintf("codec(%d)", int8(c))
	}
	return codecNames[c]
}

// ParseCodec returns the codec that Kafka calls name. Producers say "none" where topics say
// "uncompressed". A topic's "producer" is not a codec.
func ParseCodec(name string) (Codec, bool) {
	if i := slices.Index(codecNames, name); i >= 0 {
		return Codec(i), true
	}
	return None, name == "uncompressed"
}

// compress appends src to dst in the form that every client can read in an entry of that magic.
func compress(dst []byte, codec Codec, src []byte) []byte {
	switch codec {
	case None:
		return append(dst, src...)
	case Gzip:
		return compressGzip(dst, src)
	case Snappy:
		return compressSnappy(dst, src)
	case LZ4:
		return compressLZ4(dst, src)
	case Zstd:
		return compressZstd(dst, src)
	}
	panic(fmt.Sprintf("record: cannot compress with %v", codec))
}

// decompress returns the content of src. Unless the codec is None, that replaces the room's.
func (r *room) decompress(codec Codec, magic int8, src []byte) ([]byte, error) {
	if codec == None {
		return src, nil
	}
	r.enter(&floors[0])
	err := r.decode(codec, magic, src)
	for errors.Is(err, errCrowded) {
		r.enter(r.wanted)
		err = r.decode(codec, magic, src)
	}
	if err != nil && !errors.Is(err, ErrTooLarge) {
		// The cause is flattened so that no caller takes a stream's io.EOF for that of its file.
		err = fmt.Errorf("%w: bad %v data: %s", ErrInvalid, codec, err.Error())
	}
	return r.bytes, err
}

func (r *room) decode(codec Codec, magic int8, src []byte) error {
	switch codec {
	case Gzip:
		return r.decodeGzip(src)
	case Snappy:
		return r.decodeSnappy(src)
	case LZ4:
		return r.decodeLZ4(src, magic)
	default:
		return r.decodeZstd(src)
	}
}

// fill appends all of a decompressing stream.
func (r *room) fill(stream io.Reader) error {
	for {
		size := len(r.bytes)
		n, err := stream.Read(r.bytes[size : min(r.floor.size, r.limit)+1])
		r.bytes = r.bytes[:size+n]
		if err != nil && err != io.EOF {
			return err
		}
		if full := r.reserve(len(r.bytes)); full != nil || err != nil {
			return full
		}
	}
}
