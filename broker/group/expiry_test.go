package group

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol/record"
)

func TestOffsetsExpireOnlyOnceNobodyHasUsedThemForTheRetentionTime(t *testing.T) {
	longAgo, lately := dawn.Add(-retention).UnixMilli(), dawn.Add(time.Millisecond-retention).UnixMilli()
	committed := func(when int64) []byte {
		return plain(offsetRecord(0, &kmsg.OffsetCommitValue{Version: 3, CommitTimestamp: when}))
	}
	expiring := func(when int64) []byte {
		return plain(offsetRecord(0, &kmsg.OffsetCommitValue{Version: 1, CommitTimestamp: lately, ExpireTimestamp: when}))
	}
	emptied := func(when int64) []byte {
		return plain(groupRecord(&kmsg.GroupMetadataValue{Version: 3, ProtocolType: "consumer", Generation: 2, CurrentStateTimestamp: when}))
	}
	stable := func(protocolType string, metadata []byte) []byte {
		return plain(groupRecord(&kmsg.GroupMetadataValue{
			Version: 3, ProtocolType: protocolType, Generation: 1, Protocol: new("range"), Leader: new("m"),
			Members: []kmsg.GroupMetadataValueMember{{MemberID: "m", Subscription: metadata}},
		}))
	}
	reading := func(topic string) []byte {
		return (&kmsg.ConsumerMemberMetadata{Version: 1, Topics: []string{topic}}).AppendTo(nil)
	}
	for name, test := range map[string]struct {
		log     [][]byte
		then    func(*group)
		expires bool
	}{
		"no group, old commit":      {log: [][]byte{committed(longAgo)}, expires: true},
		"no group, recent commit":   {log: [][]byte{committed(lately)}},
		"emptied long ago":          {log: [][]byte{committed(0), emptied(longAgo)}, expires: true},
		"emptied lately":            {log: [][]byte{committed(0), emptied(lately)}},
		"reset since it emptied":    {log: [][]byte{emptied(0), committed(lately)}},
		"idle partition":            {log: [][]byte{committed(0), stable("consumer", reading("t"))}},
		"topic no longer read":      {log: [][]byte{committed(longAgo), stable("consumer", reading("u"))}, expires: true},
		"topic read until lately":   {log: [][]byte{committed(lately), stable("consumer", reading("u"))}},
		"another kind of group":     {log: [][]byte{committed(0), stable("connect", reading("u"))}},
		"unreadable subscription":   {log: [][]byte{committed(0), stable("consumer", []byte{0})}},
		"pending in a transaction":  {log: [][]byte{committed(0), inTransaction(7, at(1))}},
		"client's time has come":    {log: [][]byte{expiring(dawn.UnixMilli())}, expires: true},
		"client's time is to come":  {log: [][]byte{expiring(dawn.UnixMilli() + 1)}},
		"client's time, but in use": {log: [][]byte{expiring(0), stable("consumer", reading("t"))}},
		"rebalancing":               {log: [][]byte{committed(0), stable("consumer", reading("u"))}, then: func(g *group) { g.prepareRebalance("") }},
		"about to get a member":     {log: [][]byte{committed(0), emptied(0)}, then: func(g *group) { _, _ = g.invite(Join{}) }},
	} {
		s := newLoader()
		check(t, replay(s, test.log...))
		if test.then != nil {
			test.then(s.groups["g"])
		}
		equal(t, name, len(s.groups["g"].expired()) > 0, test.expires)
	}
}

func TestTheTimeAtWhichAGroupEmptiedOutlivesItsCoordinator(t *testing.T) {
	w := newWorld()
	w.form("a")
	w.wait(time.Minute) // its session ends after ten seconds
	last := record.Record{Key: w.last.Key, Value: w.last.Value}

	s := newLoader()
	check(t, replay(s, plain(at(1), last)))
	s.around.now = dawn.Add(retention + 9*time.Second)
	equal(t, "expired early", len(s.groups["g"].expired()), 0)
	s.around.now = dawn.Add(retention + 10*time.Second)
	equal(t, "expired on time", len(s.groups["g"].expired()), 1)
}
