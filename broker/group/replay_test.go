package group

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/coordinator"
	"gregor/conf"
	"gregor/protocol"
	"gregor/protocol/record"
)

const retention = 24 * time.Hour

// newLoader returns a shard with no log behind it, which can only be replayed into.
func newLoader() *shard {
	s := (&Coordinator{settings: &conf.Groups{Retention: retention}, auditor: &auditor{}, budget: &coordinator.Budget{}}).newShard(nil)
	s.around.now = dawn
	return s
}

func replay(s *shard, entries ...[]byte) error {
	for _, entry := range entries {
		h, err := record.ParseHeader(entry)
		if err == nil {
			err = s.Replay(h, entry)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func plain(records ...record.Record) []byte {
	return record.Build(record.Header{ProducerID: -1}, records...)
}

func inTransaction(producerID int64, records ...record.Record) []byte {
	return record.Build(record.Header{Transactional: true, ProducerID: producerID}, records...)
}

func marker(producerID int64, commit bool) []byte {
	return record.BuildMarker(producerID, 0, record.Marker{Commit: commit}, 0)
}

// offsetRecord is for group g and topic t. Given nil, it is a tombstone.
func offsetRecord(partition int32, value *kmsg.OffsetCommitValue) record.Record {
	r := record.Record{Key: (&kmsg.OffsetCommitKey{Version: 1, Group: "g", Topic: "t", Partition: partition}).AppendTo(nil)}
	if value != nil {
		r.Value = value.AppendTo(nil)
	}
	return r
}

func at(offset int64) record.Record {
	return offsetRecord(0, &kmsg.OffsetCommitValue{Version: 3, Offset: offset})
}

func groupRecord(value *kmsg.GroupMetadataValue) record.Record {
	r := record.Record{Timestamp: 77, Key: (&kmsg.GroupMetadataKey{Version: 2, Group: "g"}).AppendTo(nil)}
	if value != nil {
		r.Value = value.AppendTo(nil)
	}
	return r
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

// from returns value if a field that came with the first version is there, and otherwise its default.
func from[T any](first, version int16, value, otherwise T) T {
	if version >= first {
		return value
	}
	return otherwise
}

func TestEveryVersionOfAnOffsetIsRead(t *testing.T) {
	for version := range int16(5) {
		r := offsetRecord(6, &kmsg.OffsetCommitValue{Version: version, Offset: 1, LeaderEpoch: 2, Metadata: "m", CommitTimestamp: 3, ExpireTimestamp: 4})
		r.Key[1] = byte(min(version, 1))
		s := newLoader()
		check(t, replay(s, plain(r)))
		want := offset{6, from[int32](3, version, 2, -1), 1, 3, &details{&topic{name: "t"}, "m", -1}}
		if version == 1 {
			want.expiresAt = 4
		}
		equal(t, fmt.Sprint("version ", version), s.groups["g"].offsets, offsets{{want}})
	}
}

func TestEveryVersionOfAGroupIsRead(t *testing.T) {
	for version := range int16(5) {
		s := newLoader()
		entry := plain(groupRecord(&kmsg.GroupMetadataValue{
			Version: version, ProtocolType: "connect", Generation: 5, Protocol: new("p"), Leader: new("m"), CurrentStateTimestamp: 9,
			Members: []kmsg.GroupMetadataValueMember{{
				MemberID: "m", InstanceID: new("i"), ClientID: "c", ClientHost: "/h", RebalanceTimeoutMillis: 2000, SessionTimeoutMillis: 1000,
				Subscription: []byte("wants"), Assignment: []byte("has"),
			}},
		}))
		check(t, replay(s, entry))
		clear(entry)
		g, what := s.groups["g"], fmt.Sprint("version ", version)
		member := Member{Identity{"m", from(3, version, new("i"), nil)}, "c", "/h", []byte("wants"), []byte("has")}
		equal(t, what, g.describe(), Description{"g", Stable, "connect", "p", []Member{member}})
		equal(t, what, []int64{int64(g.generation), g.since}, []int64{5, from[int64](2, version, 9, 77)})
		equal(t, what, g.leader.RebalanceTimeout, from(1, version, 2*time.Second, time.Second))
	}
}

func TestUnknownKeysAreSkippedButUnreadableRecordsFailTheLoad(t *testing.T) {
	s := newLoader()
	check(t, replay(s, plain(record.Record{Key: []byte{0, 3, 0xff}, Value: []byte{0xff}}, at(1))))
	equal(t, "groups", slices.Collect(maps.Keys(s.groups)), []string{"g"})

	for name, r := range map[string]record.Record{
		"no key":        {Value: at(1).Value},
		"short key":     {Key: at(1).Key[:6], Value: at(1).Value},
		"short offset":  {Key: at(1).Key, Value: at(1).Value[:12]},
		"short group":   {Key: groupRecord(nil).Key, Value: []byte{0, 3, 0}},
		"future offset": offsetRecord(0, &kmsg.OffsetCommitValue{Version: 5}),
		"future group":  groupRecord(&kmsg.GroupMetadataValue{Version: 5}),
	} {
		if replay(s, plain(r)) == nil {
			t.Errorf("%s: loaded", name)
		}
	}
}

func TestTombstonesRemoveAGroup(t *testing.T) {
	s := newLoader()
	stored := groupRecord(&kmsg.GroupMetadataValue{Version: 3, ProtocolType: "consumer", Generation: 2})
	check(t, replay(s, plain(at(1), stored), plain(offsetRecord(0, nil), groupRecord(nil))))
	equal(t, "groups", len(s.groups), 0)
	check(t, replay(s, plain(groupRecord(nil), at(2))))
	equal(t, "offset in the name's next life", s.groups["g"].offsets[0][0].next, 2)
}

func TestTheLastCommittedRecordWinsWhateverTheOrderOfTheMarkers(t *testing.T) {
	for name, test := range map[string]struct {
		log     [][]byte
		want    int64
		pending bool
	}{
		"open":                   {[][]byte{plain(at(1)), inTransaction(7, at(2))}, 1, true},
		"aborted":                {[][]byte{plain(at(1)), inTransaction(7, at(2)), marker(7, false), marker(7, true)}, 1, false},
		"committed twice in one": {[][]byte{inTransaction(7, at(1)), inTransaction(7, at(2)), marker(7, true)}, 2, false},
		"plain commit overtakes": {[][]byte{inTransaction(7, at(1)), plain(at(2)), marker(7, true)}, 2, false},
		"and is overtaken again": {[][]byte{inTransaction(7, at(1)), plain(at(2)), inTransaction(7, at(3)), marker(7, true)}, 3, false},
		"later one ends first":   {[][]byte{inTransaction(7, at(1)), inTransaction(8, at(2)), marker(8, true), marker(7, true)}, 2, false},
		"later one aborts":       {[][]byte{inTransaction(7, at(1)), inTransaction(8, at(2)), marker(8, false), marker(7, true)}, 1, false},
		"earlier one ends first": {[][]byte{inTransaction(7, at(1)), inTransaction(8, at(2)), marker(7, true)}, 1, true},
		"deleted while pending":  {[][]byte{inTransaction(7, at(1)), plain(offsetRecord(0, nil)), marker(7, true)}, noOffset, false},
	} {
		s := newLoader()
		check(t, replay(s, test.log...))
		g, got := s.group("g"), int64(noOffset)
		if o, found := g.offsets.get(protocol.TopicPartition{Topic: "t"}); found {
			got = o.next
		}
		equal(t, name, got, test.want)
		equal(t, name+": pending", len(g.pending) > 0 || len(s.transactions) > 0, test.pending)
		equal(t, name+": weight", g.offsetBytes, g.weighOffsets())
	}
}

func (g *group) weighOffsets() (weight int) {
	for o := range g.offsets.all() {
		weight += o.weight()
	}
	for _, pending := range g.pending {
		for _, p := range pending {
			weight += p.weight()
		}
	}
	return weight
}

func TestOffsetsBehaveAsAMap(t *testing.T) {
	random, s := rand.New(rand.NewPCG(1, 2)), newLoader()
	var table offsets
	model := map[protocol.TopicPartition]int64{}
	for i := range int64(5000) {
		tp := protocol.TopicPartition{Topic: fmt.Sprint("t", random.IntN(4)), Partition: random.Int32N(6) - 1}
		if o, found := table.get(tp); found != (model[tp] > 0) || o.next != model[tp] {
			t.Fatalf("step %d: %v is at %d, want %d", i, tp, o.next, model[tp])
		}
		if random.IntN(2) == 0 {
			table.remove(tp)
			delete(model, tp)
		} else {
			table.put(offset{partition: tp.Partition, next: i + 1, details: share(s, tp.Topic, protocol.TopicID{}, "", noTime)})
			model[tp] = i + 1
		}
		equal(t, "partitions", (&group{offsets: table}).partitions(false), slices.SortedFunc(maps.Keys(model), protocol.TopicPartition.Compare))
	}
}

// commits returns a batch for each group, as this package writes them.
func commits(groups, partitions int) (log [][]byte) {
	d := &details{&topic{"a-topic-of-some-length", protocol.TopicID{1}}, "", noTime}
	for g := range groups {
		var b batch
		for p := range partitions {
			b.addOffset(fmt.Sprint("a-group-of-some-length-", g), offset{partition: int32(p), details: d})
		}
		log = append(log, plain(b.records...))
	}
	return log
}

func TestLoadingAllocatesForGroupsAndNotForOffsets(t *testing.T) {
	const groups, partitions = 10, 1000
	log := commits(groups, partitions)
	if allocations := testing.AllocsPerRun(1, func() { check(t, replay(newLoader(), log...)) }); allocations > 30*groups {
		t.Errorf("%v allocations for %d offsets", allocations, groups*partitions)
	}
}

func BenchmarkLoadAMillionOffsets(b *testing.B) {
	for _, groups := range []int{1000, 100_000} {
		b.Run(fmt.Sprint(groups, " groups"), func(b *testing.B) {
			log := commits(groups, 1_000_000/groups)
			b.ReportAllocs()
			for b.Loop() {
				if err := replay(newLoader(), log...); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
