package txn

import (
	"reflect"
	"testing"

	"gregor/protocol"
	"gregor/protocol/record"
)

// FuzzRecords checks that a state which can be loaded is the same once it has been written again, and can be ended.
func FuzzRecords(f *testing.F) {
	for _, t := range []*Transaction{
		nil,
		{Producer: Producer{1, 2}, State: empty, bumpedFrom: Producer{1, 1}},
		{Producer: Producer{1, 2}, State: ongoing, Partitions: []protocol.TopicPartition{{Topic: "a"}, {Topic: "a", Partition: 1}, {Topic: "b"}}},
	} {
		r := encode("id", t)
		f.Add(r.Key, r.Value, []byte("\x00\x00\x00\x00\x00\x00\x00\x01\x00\x01"))
	}
	f.Fuzz(func(t *testing.T, key, value, bumpedFrom []byte) {
		if len(value) == 0 {
			value = nil
		}
		id, state, err := decode(record.Record{Key: key, Value: value, Headers: []record.RecordHeader{{Key: []byte(bumpedFromHeader), Value: bumpedFrom}}})
		if err != nil {
			return
		}
		if idAgain, again, err := decode(encode(id, state)); err != nil || idAgain != id || !reflect.DeepEqual(again, state) {
			t.Fatalf("%q at %+v came back as %q at %+v, with %v", id, state, idAgain, again, err)
		}
		if state == nil || state.idle() {
			return
		}
		if fenced := state.fence(NoProducer, 0); !fenced.complete(0).idle() || weight(id, fenced) > weight(id, state) {
			t.Fatalf("%+v cannot be ended without more memory", state)
		}
	})
}
