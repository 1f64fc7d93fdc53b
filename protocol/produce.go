package protocol

import "github.com/twmb/franz-go/pkg/kbin"

// ProduceRequest is a decoded Produce request. It is not kmsg's, so that decoding need not allocate.
type ProduceRequest struct {
	// TransactionalID aliases the frame.
	TransactionalID []byte
	Acks            int16
	TimeoutMillis   int32
	Partitions      []ProducePartition
}

// ProducePartition holds the records for one partition. Records aliases the frame.
type ProducePartition struct {
	TopicPartition
	Records []byte
}

// Decode replaces p with the body of request. Decoding the same topics as last time allocates nothing.
func (p *ProduceRequest) Decode(request Request) error {
	r := fieldReader{kbin.Reader{Src: request.Body}, request.flexible()}
	if p.TransactionalID = nil; request.Version >= 3 {
		p.TransactionalID = r.text()
	}
	p.Acks, p.TimeoutMillis = r.Int16(), r.Int32()
	previous := p.Partitions
	p.Partitions = p.Partitions[:0]
	for topics := r.count(); topics > 0 && r.Ok(); topics-- {
		name := r.text()
		var topic string
		if n := len(p.Partitions); n < len(previous) && previous[n].Topic == string(name) {
			topic = previous[n].Topic
		} else {
			topic = string(name)
		}
		for partitions := r.count(); partitions > 0 && r.Ok(); partitions-- {
			p.Partitions = append(p.Partitions, ProducePartition{TopicPartition{Topic: topic, Partition: r.Int32()}, r.bytes()})
			r.tags()
		}
		r.tags()
	}
	if r.tags(); !r.Ok() {
		return request.malformed()
	}
	return nil
}

// fieldReader reads the fields whose encoding differs in flexible versions. Null reads as empty.
type fieldReader struct {
	kbin.Reader
	flexible bool
}

func (r *fieldReader) count() int {
	if r.flexible {
		return int(r.CompactArrayLen())
	}
	return int(r.ArrayLen())
}

func (r *fieldReader) text() []byte {
	if r.flexible {
		return r.CompactNullableBytes()
	}
	return r.Span(max(0, int(r.Int16())))
}

func (r *fieldReader) bytes() []byte {
	if r.flexible {
		return r.CompactNullableBytes()
	}
	return r.NullableBytes()
}

func (r *fieldReader) tags() {
	if r.flexible {
		skipTags(&r.Reader)
	}
}
