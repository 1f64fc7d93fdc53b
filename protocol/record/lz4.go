package record

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/bits"
	"sync"

	"github.com/pierrec/lz4/v4"
)

// An LZ4 frame is a magic, a descriptor that opens with flags and ends in a checksum byte, and
// blocks that each follow their size. Kafka's magic 0 wrongly takes that checksum over the magic too.
const (
	lz4Magic        = "\x04\x22\x4d\x18"
	lz4DescriptorAt = len(lz4Magic)
	lz4WordSize     = 4
	lz4StoredBit    = 1 << 31

	lz4ContentChecksumFlag = 0x04
	lz4ContentSizeFlag     = 0x08
	lz4BlockChecksumFlag   = 0x10
	lz4IndependentFlag     = 0x20
)

type (
	lz4Encoder struct {
		out    buffer
		writer *lz4.Writer
	}
	lz4Decoder struct {
		in     bytes.Reader
		reader *lz4.Reader
	}
)

var (
	le = binary.LittleEndian

	lz4Encoders = sync.Pool{New: func() any {
		w := lz4.NewWriter(nil)
		if err := w.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false)); err != nil {
			panic(err) // The options are constant.
		}
		return &lz4Encoder{writer: w}
	}}
	lz4Decoders = sync.Pool{New: func() any { return &lz4Decoder{reader: lz4.NewReader(nil)} }}
)

func compressLZ4(dst, src []byte) []byte {
	e := lz4Encoders.Get().(*lz4Encoder)
	defer lz4Encoders.Put(e)
	e.writer.Reset(&e.out)
	dst = e.out.encode(dst, e.writer, src)
	e.writer.Reset(nil) // Lets go of src.
	return dst
}

func (r *room) decodeLZ4(frame []byte, magic int8) error {
	if err := checkLZ4Frame(frame); err != nil {
		return err
	}
	if magic == 0 {
		// Clients differ on which checksum magic 0 gets, so Kafka ignores it there.
		repaired := getBuffer()
		defer repaired.release()
		repaired.bytes = append(repaired.bytes, frame...)
		frame = repaired.bytes
		at := lz4ChecksumAt(frame)
		frame[at] = lz4HeaderChecksum(frame[lz4DescriptorAt:at])
	}
	d := lz4Decoders.Get().(*lz4Decoder)
	defer lz4Decoders.Put(d)
	d.in.Reset(frame)
	defer d.in.Reset(nil)
	d.reader.Reset(&d.in)
	defer d.reader.Reset(nil)
	return r.fill(d.reader)
}

// checkLZ4Frame refuses what the library would read but Java consumers would not: anything other
// than exactly one standard frame of independent blocks.
func checkLZ4Frame(frame []byte) error {
	if len(frame) <= lz4DescriptorAt || !bytes.HasPrefix(frame, []byte(lz4Magic)) {
		return lz4.ErrInvalidFrame
	}
	flags := frame[lz4DescriptorAt]
	if flags&lz4IndependentFlag == 0 {
		return errors.New("blocks depend on each other")
	}
	for at := lz4ChecksumAt(frame) + 1; at <= len(frame)-lz4WordSize; {
		word := le.Uint32(frame[at:])
		at += lz4WordSize
		if word == 0 {
			if flags&lz4ContentChecksumFlag != 0 {
				at += lz4WordSize
			}
			if at == len(frame) {
				return nil
			}
			break
		}
		size := int(word &^ lz4StoredBit)
		if size == 0 || size > len(frame) { // Java takes an empty stored block for the end.
			break
		}
		at += size
		if flags&lz4BlockChecksumFlag != 0 {
			at += lz4WordSize
		}
	}
	return errFraming
}

func lz4ChecksumAt(frame []byte) int {
	at := lz4DescriptorAt + 2
	if frame[lz4DescriptorAt]&lz4ContentSizeFlag != 0 {
		at += 8
	}
	return at
}

// lz4HeaderChecksum returns the second byte of the xxHash32 of fewer than 16 bytes.
// The library keeps its own hash internal.
func lz4HeaderChecksum(b []byte) byte {
	const prime1, prime2, prime3, prime4, prime5 = 2654435761, 2246822519, 3266489917, 668265263, 374761393
	h := prime5 + uint32(len(b))
	for ; len(b) >= 4; b = b[4:] {
		h = bits.RotateLeft32(h+le.Uint32(b)*prime3, 17) * prime4
	}
	for _, c := range b {
		h = bits.RotateLeft32(h+uint32(c)*prime5, 11) * prime1
	}
	h = (h ^ h>>15) * prime2
	h = (h ^ h>>13) * prime3
	return byte((h ^ h>>16) >> 8)
}
