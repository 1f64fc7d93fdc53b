package consumer

import (
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/tools/cli"
)

// formatter prints a record as Kafka's DefaultMessageFormatter does.
type formatter struct {
	timestamp, partition, offset, headers, key, value bool

	keySeparator, lineSeparator, headersSeparator, nullLiteral string
}

func newFormatter(properties *cli.Properties) *formatter {
	for _, key := range []string{"key.deserializer", "value.deserializer", "headers.deserializer"} {
		checkDeserializer(properties, key)
	}
	return &formatter{
		timestamp:        properties.Bool("print.timestamp", false),
		partition:        properties.Bool("print.partition", false),
		offset:           properties.Bool("print.offset", false),
		headers:          properties.Bool("print.headers", false),
		key:              properties.Bool("print.key", false),
		value:            properties.Bool("print.value", true),
		keySeparator:     properties.String("key.separator", "\t"),
		lineSeparator:    properties.String("line.separator", "\n"),
		headersSeparator: properties.String("headers.separator", ","),
		nullLiteral:      properties.String("null.literal", "null"),
	}
}

// checkDeserializer accepts the one class whose output is the record's own bytes.
func checkDeserializer(properties *cli.Properties, key string) {
	if properties.String(key, "") != "org.apache.kafka.common.serialization.StringDeserializer" {
		properties.Refuse(key, "records are printed as the bytes that they are; remove it")
	}
}

// appendRecord appends a record's line to out.
func (f *formatter) appendRecord(out []byte, record *kgo.Record) []byte {
	separator := ""
	field := func(label string) {
		out = append(append(out, separator...), label...)
		separator = f.keySeparator
	}
	if f.timestamp {
		switch record.Attrs.TimestampType() {
		case 0:
			field("CreateTime:")
			out = strconv.AppendInt(out, record.Timestamp.UnixMilli(), 10)
		case 1:
			field("LogAppendTime:")
			out = strconv.AppendInt(out, record.Timestamp.UnixMilli(), 10)
		default:
			field("NO_TIMESTAMP")
		}
	}
	if f.partition {
		field("Partition:")
		out = strconv.AppendInt(out, int64(record.Partition), 10)
	}
	if f.offset {
		field("Offset:")
		out = strconv.AppendInt(out, record.Offset, 10)
	}
	if f.headers {
		field("")
		out = f.appendHeaders(out, record.Headers)
	}
	if f.key {
		field("")
		out = f.appendNullable(out, record.Key)
	}
	if f.value {
		field("")
		out = f.appendNullable(out, record.Value)
	}
	return append(out, f.lineSeparator...)
}

func (f *formatter) appendHeaders(out []byte, headers []kgo.RecordHeader) []byte {
	if len(headers) == 0 {
		return append(out, "NO_HEADERS"...)
	}
	for i, header := range headers {
		if i > 0 {
			out = append(out, f.headersSeparator...)
		}
		out = f.appendNullable(append(append(out, header.Key...), ':'), header.Value)
	}
	return out
}

func (f *formatter) appendNullable(out, field []byte) []byte {
	if field == nil {
		return append(out, f.nullLiteral...)
	}
	return append(out, field...)
}
