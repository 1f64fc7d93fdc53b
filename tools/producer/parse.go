package producer

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/tools/cli"
)

// parser takes a line apart as [headers delimiter][key separator]value.
type parser struct {
	parseKey, parseHeaders bool
	ignoreError            bool

	keySeparator        []byte
	headersDelimiter    []byte
	headersSeparator    []byte
	headersKeySeparator []byte
	nullMarker          []byte // nil if there is none
}

func newParser(properties *cli.Properties) *parser {
	separator := func(key, fallback string) []byte {
		text := properties.String(key, fallback)
		if text == "" {
			properties.Fail(fmt.Errorf("%s is empty; give one or more characters, quoted from the shell", key))
		}
		return []byte(text)
	}
	p := &parser{
		parseKey:            properties.Bool("parse.key", false),
		parseHeaders:        properties.Bool("parse.headers", false),
		ignoreError:         properties.Bool("ignore.error", false),
		keySeparator:        separator("key.separator", "\t"),
		headersDelimiter:    separator("headers.delimiter", "\t"),
		headersSeparator:    separator("headers.separator", ","),
		headersKeySeparator: separator("headers.key.separator", ":"),
	}
	if marker, found := properties.Lookup("null.marker"); found {
		p.nullMarker = append([]byte{}, marker...)
	}
	if p.parseHeaders && (bytes.Equal(p.headersDelimiter, p.headersSeparator) ||
		bytes.Equal(p.headersDelimiter, p.headersKeySeparator) || bytes.Equal(p.headersSeparator, p.headersKeySeparator)) {
		properties.Fail(errors.New("headers.delimiter, headers.separator and headers.key.separator must all differ; change one"))
	}
	return p
}

// parse returns a record that shares the line's bytes.
func (p *parser) parse(line []byte) (*kgo.Record, error) {
	record := new(kgo.Record)
	if p.parseHeaders {
		headers, rest, err := p.cut(line, p.headersDelimiter, "headers.delimiter")
		if err != nil {
			return nil, err
		}
		if record.Headers, err = p.headers(headers); err != nil {
			return nil, err
		}
		line = rest
	}
	if p.parseKey {
		var err error
		if record.Key, line, err = p.cut(line, p.keySeparator, "key.separator"); err != nil {
			return nil, err
		}
	}
	record.Value = p.nullable(line)
	return record, nil
}

// cut splits off a leading field, which is nil if it is null or, with ignore.error, missing.
func (p *parser) cut(text, separator []byte, name string) (field, rest []byte, err error) {
	field, rest, found := bytes.Cut(text, separator)
	switch {
	case found:
		return p.nullable(field), rest, nil
	case p.ignoreError:
		return nil, text, nil
	}
	return nil, nil, missingSeparator(name, separator)
}

func (p *parser) headers(field []byte) ([]kgo.RecordHeader, error) {
	var headers []kgo.RecordHeader
	for pair := range bytes.SplitSeq(field, p.headersSeparator) {
		key, value, found := bytes.Cut(pair, p.headersKeySeparator)
		switch {
		case len(pair) == 0:
			continue
		case !found && !p.ignoreError:
			return nil, missingSeparator("headers.key.separator", p.headersKeySeparator)
		case p.nullable(key) == nil:
			return nil, errors.New("has the null.marker as a header's key, which cannot be null; name the header")
		}
		headers = append(headers, kgo.RecordHeader{Key: string(key), Value: p.nullable(value)})
	}
	return headers, nil
}

func (p *parser) nullable(field []byte) []byte {
	if p.nullMarker != nil && bytes.Equal(field, p.nullMarker) {
		return nil
	}
	return field
}

func missingSeparator(name string, separator []byte) error {
	return fmt.Errorf("has no %s %q; add it, or give --property ignore.error=true", name, separator)
}
