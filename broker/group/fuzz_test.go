package group

import (
	"reflect"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol/record"
)

// FuzzRecords loads one record of the offsets topic on top of a few others.
func FuzzRecords(f *testing.F) {
	subscription := (&kmsg.ConsumerMemberMetadata{Topics: []string{"t"}}).AppendTo(nil)
	for version := range int16(flexibleValueVersion + 1) {
		for _, r := range []record.Record{
			offsetRecord(1, &kmsg.OffsetCommitValue{Version: version, Offset: 5, Metadata: "m"}),
			groupRecord(&kmsg.GroupMetadataValue{
				Version: version, ProtocolType: consumerProtocolType, Generation: 1, Protocol: new("p"), Leader: new("a"),
				Members: []kmsg.GroupMetadataValueMember{{MemberID: "a", Subscription: subscription}, {MemberID: "b", InstanceID: new("i"), Assignment: []byte("x")}},
			}),
		} {
			f.Add(r.Key, r.Value, version%2 == 0)
		}
	}
	f.Fuzz(func(t *testing.T, key, value []byte, transactional bool) {
		r := record.Record{Key: key, Value: value}
		if len(value) == 0 {
			r.Value = nil
		}
		entry := plain(r)
		if transactional {
			entry = inTransaction(7, r)
		}
		s := newLoader()
		if replay(s, plain(at(1)), inTransaction(8, at(2)), entry, marker(7, true)) != nil {
			return
		}
		if stored, _ := parseKey(key); r.Value != nil && (stored.version == 0 || stored.version == offsetKeyVersion) {
			checkOffsetAgainstKmsg(t, &r)
		}
		s.around.settings.MaxSize, s.around.store = 10, func(*machine) error { return nil }
		for _, g := range s.groups {
			equal(t, "weight", g.offsetBytes, g.weighOffsets())
			checkGroupSurvivesWriting(t, g)
			g.expired()
			g.resume()
			s.around.now = s.around.now.Add(1000 * time.Hour)
			if g.tick(); g.state != Empty || g.memberBytes != 0 {
				t.Fatalf("a group that nobody talks to stays %v, with %d members", g.state, len(g.members))
			}
		}
	})
}

func checkOffsetAgainstKmsg(t *testing.T, r *record.Record) {
	var key kmsg.OffsetCommitKey
	var value kmsg.OffsetCommitValue
	if key.ReadFrom(r.Key) != nil || value.ReadFrom(r.Value) != nil {
		return // It also refuses null text, and reads tags.
	}
	ourKey, _ := parseKey(r.Key)
	ours, _ := parseOffset(r)
	equal(t, "key", kmsg.OffsetCommitKey{Version: ourKey.version, Group: string(ourKey.group), Topic: string(ourKey.topic), Partition: ourKey.partition}, key)
	if ours.next != value.Offset || string(ours.metadata) != value.Metadata || ours.committedAt != value.CommitTimestamp {
		t.Fatalf("got %+v where kmsg reads %+v", ours, value)
	}
}

func checkGroupSurvivesWriting(t *testing.T, g *group) {
	var b batch
	b.addGroup(&g.machine)
	again := newMachine(g.surroundings, g.id)
	check(t, again.restore(&b.records[0]))
	if again.generation != g.generation || g.leader != nil && !reflect.DeepEqual(again.describe(), g.describe()) {
		t.Fatalf("%+v came back as %+v", g.describe(), again.describe())
	}
}
