package txn

import (
	"errors"
	"flag"
	"os"
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"gregor/protocol"
	"gregor/protocol/record"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil { // the command line may still choose another
		panic(err)
	}
	os.Exit(m.Run())
}

var orders = protocol.TopicPartition{Topic: "orders"}

// settle runs initialize to its end, as a shard would, taking new ids from nextID.
func settle(t *Transaction, caller Producer, nextID *int64) (*Transaction, error) {
	for unusedID := int64(-1); ; {
		next, err := t.initialize(caller, 1000, unusedID, 0)
		if next != nil {
			t = next
		}
		switch {
		case errors.Is(err, errNeedsProducerID):
			unusedID, *nextID = *nextID, *nextID+1
		case errors.Is(err, protocol.ConcurrentTransactions):
			t = t.complete(0)
		default:
			return t, err
		}
	}
}

func TestAnExhaustedEpochGivesWayToANewProducerID(t *testing.T) {
	last := Producer{7, lastEpoch - 1}
	for _, state := range []kmsg.TransactionState{empty, ongoing} {
		for _, caller := range []Producer{NoProducer, last} {
			nextID := int64(100)
			got, err := settle(&Transaction{Producer: last, State: state, bumpedFrom: NoProducer}, caller, &nextID)
			if err != nil || got.Producer != (Producer{100, 0}) {
				t.Fatalf("from %v, %v got %+v, %v", state, caller, got, err)
			}
			if caller == last {
				if again, err := settle(got, caller, &nextID); again != got || err != nil {
					t.Errorf("from %v, the retry got %+v, %v", state, again, err)
				}
			}
		}
	}
}

func TestAFenceThatIsRetriedRaisesTheEpochOnce(t *testing.T) {
	open := &Transaction{Producer: Producer{7, 3}, State: ongoing, bumpedFrom: NoProducer}
	fenced, _ := open.initialize(NoProducer, 1000, -1, 0)
	if again, err := fenced.initialize(NoProducer, 1000, -1, 0); fenced.Producer.Epoch != 4 || again != nil || !errors.Is(err, protocol.ConcurrentTransactions) {
		t.Errorf("got %+v, then %+v, %v", fenced, again, err)
	}
}

// Instances start, bump, write and time out in any order. Only the latest may act, and each state survives its record.
func TestOnlyTheLatestInstanceOwnsAnID(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nextID := int64(100)
		state := &Transaction{Producer: Producer{7, rapid.SampledFrom([]int16{0, lastEpoch - 4}).Draw(t, "epoch")}, bumpedFrom: NoProducer}
		instances, owner := []Producer{state.Producer}, 0
		act := func(t *rapid.T, rule func(Producer) (*Transaction, error)) {
			i := rapid.IntRange(0, len(instances)-1).Draw(t, "instance")
			next, err := rule(instances[i])
			if refused := errors.Is(err, protocol.ProducerFenced) || errors.Is(err, protocol.InvalidProducerIDMapping); refused != (i != owner) {
				t.Fatalf("instance %d got %v while %d is the owner", i, err, owner)
			}
			if next != nil {
				state = next
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"start": func(*rapid.T) {
				state, _ = settle(state, NoProducer, &nextID)
				instances, owner = append(instances, state.Producer), len(instances)
			},
			"bump": func(t *rapid.T) {
				act(t, func(p Producer) (*Transaction, error) {
					next, err := settle(state, p, &nextID)
					if err == nil && owner >= 0 {
						instances[owner] = next.Producer
					}
					return next, err
				})
			},
			"add": func(t *rapid.T) {
				act(t, func(p Producer) (*Transaction, error) { return state.add(p, []protocol.TopicPartition{orders}, 1) })
			},
			"end": func(t *rapid.T) {
				act(t, func(p Producer) (*Transaction, error) { return state.end(p, rapid.Bool().Draw(t, "commit"), 2) })
			},
			"tick": func(*rapid.T) {
				if state.State == ongoing {
					state, owner = state.fence(NoProducer, 3), -1
				} else if state.preparing() {
					state = state.complete(4)
				}
			},
			"": func(t *rapid.T) {
				if id, loaded, err := decode(encode("id", state)); id != "id" || err != nil || !reflect.DeepEqual(loaded, state) {
					t.Fatalf("%+v came back as %+v, %v", state, loaded, err)
				}
			},
		})
	})
}

func TestRecordsOfOtherKindsAreSkippedAndUnknownValuesAreNot(t *testing.T) {
	if _, _, err := decode(record.Record{Key: []byte{0, 9}, Value: []byte{1}}); !errors.Is(err, errOtherRecord) {
		t.Errorf("a later kind of key gave %v", err)
	}
	r := encode("id", &Transaction{bumpedFrom: NoProducer})
	r.Value[1] = 9
	if _, _, err := decode(r); err == nil || errors.Is(err, errOtherRecord) {
		t.Errorf("a later kind of value gave %v", err)
	}
}
