package mirror

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol/record"
)

// firstWholeFetch is the version from which a broker sends at least one whole entry.
const firstWholeFetch = 3

var builders = sync.Pool{New: func() any { return new(record.Builder) }}

// packer turns what a fetch returned into batches for the target, and moves its cursor past them.
type packer struct {
	cursor
	batchBytes int
	codec      *record.Codec
	chunks     []chunk

	builder *record.Builder
	open    chunk // the one in the builder
}

func (p *packer) pack(entries []byte, aborted []kmsg.FetchResponseTopicPartitionAbortedTransaction, fetchVersion int16) {
	if len(entries) == 0 {
		return
	}
	p.builder = builders.Get().(*record.Builder)
	defer builders.Put(p.builder)

	start := p.offset
	err := p.addEntries(entries, newAborts(aborted))
	if errors.Is(err, record.ErrTruncated) { // A fetch may end anywhere.
		if err = nil; p.offset == start && fetchVersion < firstWholeFetch {
			err = errors.New("the record is larger than max.partition.fetch.bytes; raise that")
		}
	}
	if p.offset != start {
		p.seal()
	}
	if err != nil {
		p.chunks = append(p.chunks, chunk{err: fmt.Errorf("at offset %d: %w", max(p.offset, 0), err)})
	}
}

func (p *packer) addEntries(entries []byte, aborts *aborts) error {
	for len(entries) > 0 {
		header, entry, err := record.First(entries)
		if err != nil {
			return err
		}
		entries = entries[len(entry):]
		hidden, err := aborts.hides(header, entry)
		if err == nil && !hidden {
			err = p.addRecords(header, entry)
		}
		if err != nil {
			return err
		}
		p.offset = max(p.offset, header.LastOffset+1)
	}
	return nil
}

func (p *packer) addRecords(source record.Header, entry []byte) error {
	for r, err := range record.Records(entry) {
		if err != nil {
			return err
		}
		offset := r.Offset
		if offset < p.offset {
			continue // A fetch starts with the whole batch that holds its offset.
		}
		r.Offset = int64(p.open.records)
		if p.open.records > 0 {
			if size := p.builder.SizeWith(r); size <= p.batchBytes {
				p.open.rawBytes = size
			} else {
				p.seal()
			}
		}
		if p.open.records == 0 {
			p.begin(source.Codec)
			p.open.first, r.Offset = offset, 0
		}
		p.builder.Add(r)
		p.open.records++
		p.offset = offset + 1
	}
	return nil
}

func (p *packer) begin(sourceCodec record.Codec) {
	header := record.Header{
		LeaderEpoch: -1, Codec: *cmp.Or(p.codec, &sourceCodec),
		ProducerID: p.producer.id, ProducerEpoch: p.producer.epoch, BaseSequence: p.sequence,
	}
	if p.producer.id < 0 {
		header.BaseSequence = -1
	}
	p.builder.Reset(header)
}

// seal ends the open chunk at the cursor.
func (p *packer) seal() {
	if p.open.records > 0 {
		p.open.batch = p.builder.AppendTo(nil)
		p.sequence = int32((int64(p.sequence) + int64(p.open.records)) & math.MaxInt32)
	}
	p.open.next = p.offset
	p.chunks, p.open = append(p.chunks, p.open), chunk{}
}

// aborts follows, batch by batch, which producers are within an aborted transaction.
type aborts struct {
	coming []kmsg.FetchResponseTopicPartitionAbortedTransaction
	open   map[int64]bool
}

func newAborts(listed []kmsg.FetchResponseTopicPartitionAbortedTransaction) *aborts {
	slices.SortFunc(listed, func(a, b kmsg.FetchResponseTopicPartitionAbortedTransaction) int {
		return cmp.Compare(a.FirstOffset, b.FirstOffset)
	})
	return &aborts{listed, map[int64]bool{}}
}

// hides reports whether a consumer is not to see the next entry.
func (a *aborts) hides(header record.Header, entry []byte) (bool, error) {
	for len(a.coming) > 0 && a.coming[0].FirstOffset <= header.LastOffset {
		a.open[a.coming[0].ProducerID], a.coming = true, a.coming[1:]
	}
	if !header.Control {
		return header.Transactional && a.open[header.ProducerID], nil
	}
	marker, err := record.ParseMarker(entry)
	if errors.Is(err, record.ErrNoMarker) {
		return true, nil
	}
	if err == nil && !marker.Commit {
		delete(a.open, header.ProducerID)
	}
	return true, err
}
