package verify

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"sort"

	"gregor/protocol"
	"gregor/protocol/record"
)

var errDamaged = errors.New("it is damaged")

// replicaCopy is what one replica holds from start up to end.
type replicaCopy struct {
	protocol.TopicPartition
	broker        int32
	start, end    int64
	highWatermark int64
	records       []fingerprint
	err           error
}

// fingerprint stands for a record. Batches cannot be compared, as each replica compacts in its own time.
type fingerprint struct {
	offset   int64
	checksum uint32
}

func (c *replicaCopy) digest(entries []byte) error {
	var content []byte
	for len(entries) > 0 {
		header, entry, err := record.First(entries)
		if errors.Is(err, record.ErrTruncated) { // A fetch may end anywhere.
			break
		}
		if err != nil {
			return fmt.Errorf("%w: %w", errDamaged, err)
		}
		for r, err := range record.Records(entry) {
			if err != nil {
				return fmt.Errorf("%w: %w", errDamaged, err)
			}
			if r.Offset >= c.start {
				content = appendContent(binary.AppendVarint(content[:0], header.ProducerID), r)
				c.records = append(c.records, fingerprint{r.Offset, crc32.ChecksumIEEE(content)})
			}
		}
		entries, c.end = entries[len(entry):], max(c.end, header.LastOffset+1)
	}
	return nil
}

func appendContent(b []byte, r record.Record) []byte {
	b = appendField(appendField(binary.AppendVarint(b, r.Timestamp), r.Key), r.Value)
	for _, header := range r.Headers {
		b = appendField(appendField(b, header.Key), header.Value)
	}
	return b
}

func appendField(b, field []byte) []byte {
	if field == nil {
		return binary.AppendVarint(b, -1)
	}
	return append(binary.AppendVarint(b, int64(len(field))), field...)
}

func (c *replicaCopy) below(offset int64) []fingerprint {
	return c.records[:sort.Search(len(c.records), func(i int) bool { return c.records[i].offset >= offset })]
}

// compare moves the partition past what all of its replicas have sent and know
// to be committed, and returns how many records the first of them has there.
func (p *partition) compare(copies []*replicaCopy) (int64, error) {
	start, end, lowest, highest := p.offset, int64(math.MaxInt64), int64(math.MaxInt64), int64(0)
	for _, c := range copies {
		start, end = max(start, c.start), min(end, c.end, c.highWatermark)
		lowest, highest = min(lowest, c.highWatermark), max(highest, c.highWatermark)
	}
	if p.lag = highest - lowest; start > p.offset || end <= start {
		p.offset = start
		return 0, nil
	}
	for i, a := range copies {
		for _, b := range copies[i+1:] {
			if err := differ(a, b, end, p.compacted); err != nil {
				return 0, err
			}
		}
	}
	p.offset = end
	return int64(len(copies[0].below(end))), nil
}

func differ(a, b *replicaCopy, end int64, compacted bool) error {
	for as, bs := a.below(end), b.below(end); len(as) > 0 || len(bs) > 0; {
		if len(as) == 0 || len(bs) > 0 && bs[0].offset < as[0].offset {
			a, as, b, bs = b, bs, a, as
		}
		switch shared := len(bs) > 0 && bs[0].offset == as[0].offset; {
		case shared && as[0].checksum != bs[0].checksum:
			return fmt.Errorf("replicas %d and %d have different records at offset %d", min(a.broker, b.broker), max(a.broker, b.broker), as[0].offset)
		case shared:
			bs = bs[1:]
		case !compacted:
			return fmt.Errorf("replica %d has a record at offset %d, and replica %d has none", a.broker, as[0].offset, b.broker)
		}
		as = as[1:]
	}
	return nil
}
