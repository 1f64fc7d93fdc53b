package consumer

import (
	"encoding/json"
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/tools/internaltopics"
)

// internalFormatter prints the records of kind R in a coordinator's topic, and
// passes over the other kinds.
type internalFormatter[R internaltopics.Record] struct {
	decode func(key, value []byte) (internaltopics.Record, error)
	asJSON bool
}

func (f internalFormatter[R]) appendRecord(out []byte, record *kgo.Record) ([]byte, error) {
	decoded, err := f.decode(record.Key, record.Value)
	if errors.Is(err, internaltopics.ErrUnknownKey) {
		return out, nil
	}
	if _, wanted := decoded.(R); !wanted || err != nil {
		return out, err
	}
	if !f.asJSON {
		return append(append(out, decoded.Line()...), '\n'), nil
	}
	line, err := json.Marshal(decoded)
	if err != nil {
		return out, err
	}
	return append(append(out, line...), '\n'), nil
}
