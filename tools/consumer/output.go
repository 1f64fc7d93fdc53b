package consumer

import (
	"io"
	"runtime"
	"slices"
	"sort"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

const writeBytes = 64 << 10

// atomicWriteBytes returns what a pipe takes whole or not at all. A group's member
// writes no more at once, so that it knows what has been printed even while a
// write is waiting for the reader.
func atomicWriteBytes() int {
	if runtime.GOOS == "linux" {
		return 4096
	}
	return 512
}

// output gathers the text of records into writes. A record has been printed once
// a write has taken its last byte.
type output struct {
	to        io.Writer
	formatter formatter
	ledger    *ledger // nil without a group
	size      int     // of one write

	taken   int64 // records that were added, whether or not they have been written
	text    []byte
	records []*kgo.Record
	ends    []int // of each record's text

	mu      sync.Mutex
	printed int64
	closed  bool
}

func newOutput(to io.Writer, formatter formatter, ledger *ledger) *output {
	if ledger != nil {
		return &output{to: to, formatter: formatter, ledger: ledger, size: atomicWriteBytes()}
	}
	return &output{to: to, formatter: formatter, size: writeBytes}
}

// add takes a record, unless the formatter fails on it.
func (o *output) add(record *kgo.Record) (err error) {
	if !record.Attrs.IsControl() {
		if o.text, err = o.formatter.appendRecord(o.text, record); err != nil {
			return err
		}
	}
	o.skip(record)
	return nil
}

// skip takes a record without more text.
func (o *output) skip(record *kgo.Record) {
	o.records, o.ends = append(o.records, record), append(o.ends, len(o.text))
	if !record.Attrs.IsControl() {
		o.taken++
	}
}

func (o *output) full() bool { return len(o.text) > o.size }

// spill writes all but the record that made the output full, or that one if it is alone.
func (o *output) spill() error { return o.write(max(len(o.records)-1, 1)) }

// flush writes everything.
func (o *output) flush() error { return o.write(len(o.records)) }

func (o *output) write(count int) (err error) {
	if count == 0 {
		return nil
	}
	written := 0
	if end := o.ends[count-1]; end > 0 {
		written, err = o.to.Write(o.text[:end])
	}
	o.count(o.records[:sort.SearchInts(o.ends[:count], written+1)])
	if err != nil {
		return err
	}
	o.text = append(o.text[:0], o.text[written:]...)
	o.records, o.ends = slices.Delete(o.records, 0, count), slices.Delete(o.ends, 0, count)
	for i := range o.ends {
		o.ends[i] -= written
	}
	return nil
}

func (o *output) count(printed []*kgo.Record) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return
	}
	for _, record := range printed {
		if !record.Attrs.IsControl() {
			o.printed++
		}
	}
	if o.ledger != nil {
		o.ledger.note(printed)
	}
}

// close returns how many records have been printed. A write that is still
// waiting will be neither counted nor committed.
func (o *output) close() int64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	return o.printed
}
