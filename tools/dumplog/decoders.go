package dumplog

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"gregor/tools/cli"
	"gregor/tools/internaltopics"
)

// A decoder words a record's key and value. What it returns as nil is not printed.
type decoder func(key, value []byte) (keyText, payload []byte, err error)

// newDecoder returns nil if no flag asks for the records' contents.
func (o *options) newDecoder(cmd *cobra.Command) (decoder, error) {
	given := cli.Given(cmd, "offsets-decoder", "transaction-log-decoder", "key-decoder-class", "value-decoder-class")
	switch {
	case len(given) == 0 && !o.printData:
		return nil, nil
	case len(given) > 0 && given[0] == "offsets-decoder":
		return coordinatorDecoder(internaltopics.DecodeGroups), cli.Exclude(cmd, given[0], given[1:]...)
	case len(given) > 0 && given[0] == "transaction-log-decoder":
		return coordinatorDecoder(internaltopics.DecodeTransactions), cli.Exclude(cmd, given[0], given[1:]...)
	}
	keyWidth, keyErr := integerWidth("key-decoder-class", o.keyClass)
	valueWidth, valueErr := integerWidth("value-decoder-class", o.valueClass)
	return func(key, value []byte) ([]byte, []byte, error) {
		key, keyErr := decodeField("key", key, keyWidth)
		value, valueErr := decodeField("value", value, valueWidth)
		return key, value, cmp.Or(keyErr, valueErr)
	}, cmp.Or(keyErr, valueErr)
}

func coordinatorDecoder(decode func(key, value []byte) (internaltopics.Record, error)) decoder {
	return func(key, value []byte) ([]byte, []byte, error) {
		decoded, err := decode(key, value)
		if errors.Is(err, internaltopics.ErrUnknownKey) {
			return nil, nil, nil
		}
		if err != nil {
			return nil, nil, err
		}
		keyText, payload := decoded.Dump()
		return []byte(keyText), []byte(payload), nil
	}
}

// integerWidth returns the size of the numbers that one of Kafka's decoder classes reads, or 0 for text.
func integerWidth(flag, class string) (int, error) {
	switch class[strings.LastIndexByte(class, '.')+1:] {
	case "StringDecoder":
		return 0, nil
	case "IntegerDecoder":
		return 4, nil
	case "LongDecoder":
		return 8, nil
	}
	return 0, fmt.Errorf("--%s %q is not supported: Java classes cannot be loaded; use StringDecoder, IntegerDecoder or LongDecoder, or take the bytes from --json", flag, class)
}

func decodeField(name string, field []byte, width int) ([]byte, error) {
	switch {
	case width == 0 || field == nil:
		return field, nil
	case len(field) != width:
		return nil, fmt.Errorf("the %s has %d bytes, and the decoder needs %d", name, len(field), width)
	case width == 4:
		return strconv.AppendInt(nil, int64(int32(binary.BigEndian.Uint32(field))), 10), nil
	}
	return strconv.AppendInt(nil, int64(binary.BigEndian.Uint64(field)), 10), nil
}
