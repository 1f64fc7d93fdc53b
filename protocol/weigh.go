package protocol

import (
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
