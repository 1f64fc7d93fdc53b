package consumer

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/tools/cli"
	"gregor/tools/internaltopics"
)

// A formatter appends a record's text to out. With an error it appends nothing.
type formatter interface {
	appendRecord(out []byte, record *kgo.Record) ([]byte, error)
}

// newFormatter goes by the class's own name, since Kafka has moved them between
// packages. Those in the package of 3.9 print JSON.
func newFormatter(class string, properties *cli.Properties) (formatter, error) {
	asJSON := strings.HasPrefix(class, "org.apache.kafka.tools.consumer.")
	switch class[strings.LastIndexAny(class, ".$")+1:] {
	case "DefaultMessageFormatter":
		return newDefaultFormatter(properties), nil
	case "NoOpMessageFormatter":
		return &defaultFormatter{}, nil
	case "OffsetsMessageFormatter":
		return internalFormatter[internaltopics.OffsetCommit]{internaltopics.DecodeGroups, asJSON}, nil
	case "GroupMetadataMessageFormatter":
		return internalFormatter[internaltopics.GroupMetadata]{internaltopics.DecodeGroups, asJSON}, nil
	case "TransactionLogMessageFormatter":
		return internalFormatter[internaltopics.Transaction]{internaltopics.DecodeTransactions, asJSON}, nil
	case "GroupMetadataManager", "OffsetManager", "TransactionLog":
		return nil, fmt.Errorf("--formatter %q lacks the part from its $ on, which the shell took; put the name in single quotes", class)
	}
	return nil, fmt.Errorf("--formatter %q is not supported: Java classes cannot be loaded; shape the lines with --property, or see --help", class)
}

// defaultFormatter prints a record as Kafka's DefaultMessageFormatter does. Its zero value prints nothing.
type defaultFormatter struct {
	timestamp, partition, offset, headers, key, value bool

	keySeparator, lineSeparator, headersSeparator, nullLiteral string
}

func newDefaultFormatter(properties *cli.Properties) *defaultFormatter {
	for _, key := range []string{"key.deserializer", "value.deserializer", "headers.deserializer"} {
		checkDeserializer(properties, key)
	}
	return &defaultFormatter{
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

func (f *defaultFormatter) appendRecord(out []byte, record *kgo.Record) ([]byte, error) {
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
	return append(out, f.lineSeparator...), nil
}

func (f *defaultFormatter) appendHeaders(out []byte, headers []kgo.RecordHeader) []byte {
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

func (f *defaultFormatter) appendNullable(out, field []byte) []byte {
	if field == nil {
		return append(out, f.nullLiteral...)
	}
	return append(out, field...)
}
