package protocol

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// textPerElement is how much text weighs as much as an element. Text is copied, and comes back in answers and errors.
	textPerElement = 128
	// tagInflation allows for the tagged fields that kmsg knows, which may hold more tags of two bytes each.
	tagInflation = 16
)

// heavyElements has the requests whose elements get answers far larger than usual.
var heavyElements = [kmsg.MaxKey + 1]struct{ structures, numbers int }{
	kmsg.DescribeConfigs: {structures: 31}, // every setting of a topic
	kmsg.OffsetFetch:     {numbers: 7},     // the metadata of an offset
}

// Weigh walks the body without allocating, and returns what decoding and answering it will
// take, in elements. It refuses a request that is past most, or whose counts are not true.
// kmsg would allocate by those counts first, up to a hundred times the size of the frame.
func (r Request) Weigh(most int) (int, error) {
	s := scale{fieldReader: fieldReader{kbin.Reader{Src: r.Body}, r.flexible()}, api: r.API, most: most}
	s.structure(shapes[r.API.Key][r.Version]())
	switch weight := s.elements + s.textBytes/textPerElement; {
	case weight > most:
		return 0, PastLimit("request.max.elements", "%v counts as more than %d elements", r, most)
	case !s.Ok():
		return 0, r.malformed()
	default:
		return weight, nil
	}
}

type scale struct {
	fieldReader
	api                       *API
	elements, textBytes, most int
}

func (s *scale) goOn() bool { return s.Ok() && s.elements <= s.most }

func (s *scale) structure(fields shape) {
	for i := range fields {
		switch f := &fields[i]; f.kind {
		case fixedField:
			s.Span(f.width)
		case textField:
			s.textBytes += len(s.text())
		case bytesField:
			s.bytes()
		case numberList:
			n := max(0, s.count())
			if s.Span(n * f.width); s.api.InterBroker && s.api.Size == anySize {
				s.textBytes += n * f.width // replicas, which get no answer each
			} else {
				s.elements += n * (1 + heavyElements[s.api.Key].numbers)
			}
		case textList:
			for n := s.count(); n > 0 && s.goOn(); n-- {
				s.elements++
				s.textBytes += len(s.text())
			}
		case structList:
			for n := s.count(); n > 0 && s.goOn(); n-- {
				s.elements += 1 + heavyElements[s.api.Key].structures
				s.structure(f.element)
			}
		}
	}
	if s.flexible {
		for n := s.Uvarint(); n > 0 && s.goOn(); n-- {
			s.Uvarint()
			s.elements++
			s.textBytes += tagInflation * len(s.Span(int(s.Uvarint())))
		}
	}
}

// WeighUsualProduce is a shortcut for the commonest frame: a Produce for one partition, with a name
// of ordinary length and outside a transaction. It reports false for any other, which needs Weigh.
// The rest of such a frame needs no look, since ProduceRequest allocates by no other count.
func WeighUsualProduce(frame []byte) (weight int, ok bool) {
	const clientIDAt, acksAndTimeout, topicAndPartition = prefixBytes + 4, 6, 2
	if len(frame) < clientIDAt+2 || frame[SizeBytes]|frame[SizeBytes+1]|frame[SizeBytes+2] != 0 {
		return 0, false
	}
	version, clientID := int16(frame[SizeBytes+3]), max(0, int(int16(binary.BigEndian.Uint16(frame[clientIDAt:]))))
	b := frame[min(len(frame), clientIDAt+2+clientID):]
	// Both encodings have no transactional id, one topic, the length of its name in a last byte, the name and one partition.
	noID, oneTopic, onePartition, lengthBias := "\xff\xff", "\x00\x00\x00\x01\x00", "\x00\x00\x00\x01", 0
	if version >= apis[kmsg.Produce].firstFlexible {
		noID, oneTopic, onePartition, lengthBias = "\x00\x00", "\x02", "\x02", 1 // after no tags in the header
	}
	lengthAt := len(noID) + acksAndTimeout + len(oneTopic)
	if version < 3 || !hasAt(b, 0, noID) || !hasAt(b, lengthAt-len(oneTopic), oneTopic) || len(b) <= lengthAt || b[lengthAt] >= textPerElement {
		return 0, false
	}
	return topicAndPartition, hasAt(b, lengthAt+1+max(0, int(b[lengthAt])-lengthBias), onePartition)
}

func hasAt(b []byte, at int, want string) bool {
	return at+len(want) <= len(b) && string(b[at:at+len(want)]) == want
}
