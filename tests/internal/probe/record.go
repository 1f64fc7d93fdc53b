package probe

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// NoTimestamp is the timestamp of a record that has none.
const NoTimestamp = -1

// Record is a record in any format.
type Record struct {
	Offset, Timestamp int64
	Key, Value        []byte
	Headers           []kmsg.Header
}

// Values returns keyless records, numbered from 0 and stamped with the present.
func Values(values ...string) []Record {
	records := make([]Record, len(values))
	for i, value := range values {
		records[i] = Record{Offset: int64(i), Timestamp: time.Now().UnixMilli(), Value: []byte(value)}
	}
	return records
}

// Numbered returns a copy of records with consecutive offsets from first.
func Numbered(first int64, records []Record) []Record {
	records = slices.Clone(records)
	for i := range records {
		records[i].Offset = first + int64(i)
	}
	return records
}

// InFormat returns a copy of records without what that format cannot carry.
func InFormat(magic int8, records []Record) []Record {
	records = slices.Clone(records)
	for i := range records {
		if magic < 2 {
			records[i].Headers = nil
		}
		if magic < 1 {
			records[i].Timestamp = NoTimestamp
		}
	}
	return records
}

// String shortens long fields and tells null from empty.
func (r Record) String() string {
	text := fmt.Sprintf("offset %d, timestamp %d, key %s, value %s", r.Offset, r.Timestamp, brief(r.Key), brief(r.Value))
	for _, header := range r.Headers {
		text += fmt.Sprintf(", header %q=%s", header.Key, brief(header.Value))
	}
	return text
}

func brief(data []byte) string {
	if data == nil {
		return "null"
	}
	return fmt.Sprintf("%.20q (%d bytes)", data, len(data))
}
