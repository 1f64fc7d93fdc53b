package group

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
	"gregor/protocol/record"
)

// Records are written as Kafka 2.8 writes them, and read in every version up to Kafka 3.9's.
const (
	offsetKeyVersion = 1 // and 0 is the same
	groupKeyVersion  = 2

	// expiringOffsetVersion is the only one with a time of expiry.
	expiringOffsetVersion = 1
	valueVersion          = 3
	flexibleValueVersion  = 4
)

// topicIDHeader tells the offsets of a topic from those of an earlier one with its name. Kafka ignores it.
var topicIDHeader = []byte("gregor_topic_id")

var errMalformed = errors.New("a record is malformed")

// batch gathers records in memory that is used again.
type batch struct {
	records []record.Record
	headers []record.RecordHeader
	bytes   []byte
}

// maxKeptBytes bounds what a batch keeps from its largest use.
const maxKeptBytes = 64 << 10

func (b *batch) reset() {
	if cap(b.bytes) > maxKeptBytes {
		*b = batch{}
	}
	b.records, b.headers, b.bytes = b.records[:0], b.headers[:0], b.bytes[:0]
}

// take makes grown the batch's bytes, and returns what is new in it.
func (b *batch) take(grown []byte) []byte {
	added := grown[len(b.bytes):]
	b.bytes = grown
	return added
}

func (b *batch) offsetKey(group string, tp protocol.TopicPartition) []byte {
	key := kmsg.OffsetCommitKey{Version: offsetKeyVersion, Group: group, Topic: tp.Topic, Partition: tp.Partition}
	return b.take(key.AppendTo(b.bytes))
}

func (b *batch) groupKey(group string) []byte {
	key := kmsg.GroupMetadataKey{Version: groupKeyVersion, Group: group}
	return b.take(key.AppendTo(b.bytes))
}

func (b *batch) addTombstone(key []byte) { b.records = append(b.records, record.Record{Key: key}) }

func (b *batch) addOffset(group string, o offset) {
	value := kmsg.OffsetCommitValue{
		Version: valueVersion, Offset: o.next, LeaderEpoch: o.leaderEpoch, Metadata: o.metadata, CommitTimestamp: o.committedAt,
	}
	if o.expiresAt != noTime {
		value.Version, value.ExpireTimestamp = expiringOffsetVersion, o.expiresAt
	}
	r := record.Record{Key: b.offsetKey(group, o.topicPartition())}
	if r.Value = b.take(value.AppendTo(b.bytes)); !o.topic.id.IsZero() {
		b.headers = append(b.headers, record.RecordHeader{Key: topicIDHeader, Value: o.topic.id[:]})
		r.Headers = b.headers[len(b.headers)-1:]
	}
	b.records = append(b.records, r)
}

func (b *batch) addGroup(m *machine) {
	value := kmsg.GroupMetadataValue{
		Version: valueVersion, ProtocolType: m.protocolType, Generation: m.generation, CurrentStateTimestamp: m.since,
		Members: make([]kmsg.GroupMetadataValueMember, len(m.members)),
	}
	if m.leader != nil {
		value.Protocol, value.Leader = &m.protocol, &m.leader.MemberID
	}
	for i, mb := range m.members {
		value.Members[i] = kmsg.GroupMetadataValueMember{
			MemberID: mb.MemberID, InstanceID: mb.InstanceID, ClientID: mb.ClientID, ClientHost: mb.ClientHost,
			RebalanceTimeoutMillis: int32(mb.RebalanceTimeout.Milliseconds()), SessionTimeoutMillis: int32(mb.SessionTimeout.Milliseconds()),
			Subscription: mb.metadata(m.protocol), Assignment: mb.assignment,
		}
	}
	key := b.groupKey(m.id)
	b.records = append(b.records, record.Record{Key: key, Value: b.take(value.AppendTo(b.bytes))})
}

// storedKey and storedOffset alias their record. They are not kmsg's, so that loading allocates no strings.
type storedKey struct {
	version      int16
	group, topic []byte
	partition    int32
}

type storedOffset struct {
	next, committedAt, expiresAt int64
	leaderEpoch                  int32
	metadata                     []byte
	topicID                      protocol.TopicID
}

// parseKey reads only the version of a key that is neither an offset's nor a group's.
func parseKey(data []byte) (key storedKey, err error) {
	r := kbin.Reader{Src: data}
	switch key.version = r.Int16(); key.version {
	case 0, offsetKeyVersion:
		key.group, key.topic, key.partition = shortText(&r), shortText(&r), r.Int32()
	case groupKeyVersion:
		key.group = shortText(&r)
	}
	if !r.Ok() {
		return key, fmt.Errorf("%w: its key is %.100q", errMalformed, data)
	}
	return key, nil
}

func shortText(r *kbin.Reader) []byte { return r.Span(max(0, int(r.Int16()))) }

func parseOffset(rec *record.Record) (storedOffset, error) {
	r := kbin.Reader{Src: rec.Value}
	version := r.Int16()
	o := storedOffset{next: r.Int64(), leaderEpoch: noLeaderEpoch, expiresAt: noTime}
	if version >= valueVersion {
		o.leaderEpoch = r.Int32()
	}
	if version >= flexibleValueVersion {
		o.metadata = r.CompactBytes()
	} else {
		o.metadata = shortText(&r)
	}
	if o.committedAt = r.Int64(); version == expiringOffsetVersion {
		o.expiresAt = r.Int64()
	}
	for _, header := range rec.Headers {
		if bytes.Equal(header.Key, topicIDHeader) && len(header.Value) == len(o.topicID) {
			o.topicID = protocol.TopicID(header.Value)
		}
	}
	return o, checkValue(version, r.Complete())
}

func checkValue(version int16, err error) error {
	if version < 0 || version > flexibleValueVersion {
		return fmt.Errorf("a record's value has version %d, which Kafka 3.9 does not know", version)
	}
	if err != nil {
		return fmt.Errorf("%w: its value of version %d is cut short", errMalformed, version)
	}
	return nil
}

// restore makes the machine what a group's record says. Its sessions begin with resume.
func (m *machine) restore(rec *record.Record) error {
	var value kmsg.GroupMetadataValue
	err := value.ReadFrom(bytes.Clone(rec.Value))
	if err := checkValue(value.Version, err); err != nil {
		return err
	}
	*m = newMachine(m.surroundings, m.id)
	m.protocolType, m.generation = value.ProtocolType, value.Generation
	if m.since = value.CurrentStateTimestamp; m.since == noTime {
		m.since = rec.Timestamp // Kafka kept no time before 2.1
	}
	if value.Protocol != nil {
		m.protocol = *value.Protocol
	}
	for _, stored := range value.Members {
		mb := &member{Identity: Identity{stored.MemberID, stored.InstanceID}, assignment: stored.Assignment, synced: true}
		mb.Profile = Profile{
			ClientID: stored.ClientID, ClientHost: stored.ClientHost, Protocols: []Protocol{{m.protocol, stored.Subscription}},
			SessionTimeout:   time.Duration(stored.SessionTimeoutMillis) * time.Millisecond,
			RebalanceTimeout: time.Duration(stored.RebalanceTimeoutMillis) * time.Millisecond,
		}.withDefaults()
		m.add(mb)
		m.state = Stable
	}
	if value.Leader != nil {
		m.leader = m.byID[*value.Leader]
	}
	return nil
}
