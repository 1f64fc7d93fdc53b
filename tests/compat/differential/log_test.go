//go:build compat

package differential

import (
	"bytes"
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
)

var logScenarios = []scenario{
	{"produce", kmsg.Produce, produceEveryFormat},
	{"refuse", kmsg.Produce, produceWrongly},
	{"idempotence", kmsg.Produce, produceSequences},
	{"fetch", kmsg.Fetch, fetchAnywhere},
	{"sessions", kmsg.Fetch, fetchInSessions},
	{"offsets", kmsg.ListOffsets, lookUpOffsets},
}

const (
	// past is when the records are from, give or take timeSpan.
	past     = 1_600_000_000_000
	timeSpan = 1000

	logAppendTimeFlag, transactionalFlag, controlFlag = 1 << 3, 1 << 4, 1 << 5
)

func (s *script) field() []byte {
	return pick(s, nil, []byte{}, fmt.Appendf(nil, "%x", s.Uint32()), bytes.Repeat([]byte{'a' + byte(s.IntN(26))}, s.IntN(40)))
}

// records are out of order in time, and have null, empty and other fields.
func (s *script) records(count int) (records []probe.Record) {
	for offset := range int64(count) {
		r := probe.Record{Offset: offset, Timestamp: past + s.Int64N(timeSpan), Key: s.field(), Value: s.field()}
		for range s.IntN(3) {
			r.Headers = append(r.Headers, kmsg.Header{Key: string(s.field()), Value: s.field()})
		}
		records = append(records, r)
	}
	return records
}

// magic is the record format of this round's version of Produce.
func (s *script) magic() int8 { return int8(min(max(s.round-1, 0), 2)) }

func (s *script) produce(what, topic string, records []byte) {
	s.ask(what, probe.ProduceRequest(probe.AcksAll, topic, records))
}

// fill appends a batch of three records in each codec.
func (s *script) fill(topic string, codecs ...probe.Codec) (end int64) {
	for _, codec := range codecs {
		probe.Code(s.t, "Produce", s.ProduceCode(probe.ProduceRequest(probe.AcksAll, topic, probe.Encode(2, codec, s.records(3)))), nil)
	}
	return 3 * int64(len(codecs))
}

// readBack compares what a topic holds, as the newest Fetch gives it.
func (s *script) readBack(what, topic string) {
	answer := s.digester.digest(s.Fetch(probe.FetchVersion, probe.FetchRequest(topic, 0)))
	s.steps = append(s.steps, step{apiVersion{kmsg.Fetch, probe.FetchVersion}, what, answer})
}

func produceEveryFormat(s *script) {
	for _, setting := range []string{"compression.type=producer", "compression.type=gzip", "compression.type=uncompressed", "message.timestamp.type=LogAppendTime"} {
		_, value := splitSetting(setting)
		topic := s.topic(*value, 1, setting)
		for magic := range s.magic() + 1 {
			for _, codec := range probe.Codecs(magic) {
				s.produce(fmt.Sprintf("format %d in %s", magic, codec), topic, probe.Encode(magic, codec, s.records(1+s.IntN(4))))
			}
		}
		s.readBack("every format with "+setting, topic)
	}
}

func produceWrongly(s *script) {
	topic := s.topic("plain", 2, "max.message.bytes=2000")
	encode := func(records []probe.Record) []byte { return probe.Encode(s.magic(), probe.Uncompressed, records) }
	sound := encode(s.records(2))
	for _, to := range s.targets(topic) {
		s.ask(to.what, with(probe.ProduceRequest(probe.AcksAll, to.topic, sound), func(r *kmsg.ProduceRequest) { r.Topics[0].Partitions[0].Partition = to.partition }))
	}
	s.produce("an internal topic", "__consumer_offsets", sound)
	for _, acks := range []int16{1, 2, -2} {
		s.ask(fmt.Sprint("acks=", acks), probe.ProduceRequest(acks, topic, sound))
	}
	s.send(s.Conn, probe.ProduceRequest(0, topic, sound))
	s.produce("after acks=0", topic, sound)
	s.ask("no topics", &kmsg.ProduceRequest{Acks: 1})
	s.ask("one partition too many", probe.ProduceRequest(probe.AcksAll, topic, sound, sound, sound))
	s.readBack("after every acks", topic)

	// Each case has a partition to itself, so that one which only one broker takes does not shift the offsets of the rest.
	cases := malformedRecords(s, sound)
	spread := s.topic("spread", int32(len(cases)), "max.message.bytes=2000")
	for i, c := range cases {
		s.ask(c.what, with(probe.ProduceRequest(probe.AcksAll, spread, c.records), func(r *kmsg.ProduceRequest) { r.Topics[0].Partitions[0].Partition = int32(i) }))
	}
	keyless := []probe.Record{{Timestamp: past, Key: []byte("k")}, {Offset: 1, Timestamp: past}}
	s.produce("no key for a compacted topic", s.topic("compacted", 1, "cleanup.policy=compact"), encode(keyless))
	s.produce("a timestamp out of bounds", s.topic("timely", 1, "message.timestamp.difference.max.ms=1000"), sound)
	s.produce("more than a segment", s.topic("narrow", 1, "segment.bytes=100"), encode([]probe.Record{{Timestamp: past, Value: make([]byte, 200)}}))
	s.produce("no timestamp", topic, encode([]probe.Record{{Timestamp: probe.NoTimestamp}}))
	s.produce("a negative timestamp", topic, encode([]probe.Record{{Timestamp: -7}}))
	s.produce("too few replicas in sync", s.topic("careful", 1, "min.insync.replicas=2"), sound)
}

type malformed struct {
	what    string
	records []byte
}

func malformedRecords(s *script, sound []byte) []malformed {
	damaged := func(at int, value byte) []byte {
		data := slices.Clone(sound)
		data[at] ^= value
		return data
	}
	large := []probe.Record{{Timestamp: past, Value: make([]byte, 3000)}}
	// Null records are left out: Kafka neither answers nor hangs up.
	cases := []malformed{
		{"empty records", []byte{}}, {"a few bytes", sound[:5]},
		{"a wrong checksum", damaged(len(sound)-1, 1)}, {"an unknown format", damaged(16, 8)}, {"a negative length", damaged(probe.LengthAt, 0x80)},
		{"records cut short", sound[:len(sound)-1]}, {"spare bytes", append(slices.Clone(sound), 1, 2, 3)},
		{"too large a record", probe.Encode(s.magic(), probe.Uncompressed, large)},
		{"too large a record, compressed", probe.Encode(s.magic(), probe.Gzip, large)},
		{"two batches", slices.Concat(sound, sound)},
		{"format 1", probe.Encode(1, probe.Uncompressed, s.records(2))}, {"format 2", probe.Encode(2, probe.Uncompressed, s.records(2))},
	}
	if s.magic() < 2 {
		return cases
	}
	lie := func(what string, change func(*kmsg.RecordBatch)) {
		for _, codec := range []probe.Codec{probe.Uncompressed, probe.Gzip} {
			batch := probe.NewBatch(codec, s.records(2))
			change(batch)
			cases = append(cases, malformed{what + ", " + codec.String(), probe.Seal(batch)})
		}
	}
	lie("a base offset", func(b *kmsg.RecordBatch) { b.FirstOffset = 7 })
	lie("a leader epoch", func(b *kmsg.RecordBatch) { b.PartitionLeaderEpoch = 7 })
	lie("too high a count", func(b *kmsg.RecordBatch) { b.NumRecords, b.LastOffsetDelta = 3, 2 })
	lie("too low a count", func(b *kmsg.RecordBatch) { b.NumRecords, b.LastOffsetDelta = 1, 0 })
	lie("a wrong last offset", func(b *kmsg.RecordBatch) { b.LastOffsetDelta = 5 })
	lie("no records", func(b *kmsg.RecordBatch) { b.NumRecords, b.LastOffsetDelta, b.Records = 0, -1, nil })
	lie("no max timestamp", func(b *kmsg.RecordBatch) { b.MaxTimestamp = -1 })
	lie("an unknown codec", func(b *kmsg.RecordBatch) { b.Attributes = 6 })
	lie("the wrong codec", func(b *kmsg.RecordBatch) { b.Attributes ^= int16(probe.Gzip) })
	lie("a control batch", func(b *kmsg.RecordBatch) { b.Attributes |= controlFlag })
	lie("the broker's timestamp type", func(b *kmsg.RecordBatch) { b.Attributes |= logAppendTimeFlag })
	lie("a producer without a sequence", func(b *kmsg.RecordBatch) { b.ProducerID, b.ProducerEpoch = strangeProducer, 0 })
	lie("a transaction without an id", func(b *kmsg.RecordBatch) {
		b.Attributes |= transactionalFlag
		b.ProducerID, b.ProducerEpoch, b.FirstSequence = strangeProducer, 0, 0
	})
	return cases
}

// strangeProducer is an id that neither broker has given out.
const strangeProducer = 1 << 30

func (s *script) sequenced(producer int64, epoch int16, sequence int32, count int) *kmsg.RecordBatch {
	batch := probe.NewBatch(probe.Uncompressed, s.records(count))
	batch.ProducerID, batch.ProducerEpoch, batch.FirstSequence = producer, epoch, sequence
	return batch
}

func produceSequences(s *script) {
	producer := s.ask("no transactional id", kmsg.NewPtrInitProducerIDRequest()).(*kmsg.InitProducerIDResponse).ProducerID
	if s.magic() < 2 {
		return
	}
	topic := s.topic("walk", 1)
	var sent [][]byte
	var epoch int16
	var next int32
	for i := range 60 {
		count := 1 + s.IntN(3)
		batch := func(epoch int16, sequence int32) []byte {
			return probe.Seal(s.sequenced(producer, epoch, sequence, count))
		}
		switch choice := s.IntN(10); {
		case i == 0 || choice < 4:
			sent = append(sent, batch(epoch, next))
			s.produce("the next sequence", topic, sent[len(sent)-1])
			next += int32(count)
		case choice < 7:
			back := 1 + s.IntN(min(len(sent), 7))
			s.produce(fmt.Sprintf("a retry from %d back", back), topic, sent[len(sent)-back])
		case choice == 7:
			s.produce("a gap", topic, batch(epoch, next+1+s.Int32N(3)))
		case choice == 8:
			s.produce("a new epoch in mid-sequence", topic, batch(epoch+1, next))
		case s.IntN(2) == 0:
			epoch, next = epoch+1, int32(count)
			s.produce("a new epoch", topic, batch(epoch, 0))
		}
	}
	s.produce("an unknown producer in mid-sequence", topic, probe.Seal(s.sequenced(strangeProducer, 0, math.MaxInt32-1, 2)))
	s.produce("a sequence that wraps", topic, probe.Seal(s.sequenced(strangeProducer, 0, 0, 1)))
	s.readBack("sequences", topic)
	for _, of := range s.targets(topic) {
		s.ask(of.what, describeProducers(of.topic, of.partition))
	}
}

func describeProducers(topic string, partitions ...int32) kmsg.Request {
	return &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: topic, Partitions: partitions}}}
}

func fetchAnywhere(s *script) {
	mixed := s.topic("mixed", 1)
	end := s.fill(mixed, probe.Uncompressed, probe.Gzip, probe.Snappy, probe.LZ4, probe.Uncompressed)
	// How much one answer holds after conversion to an old format is the broker's choice, so these read to the end.
	consume := func(what, topic string, offset int64) {
		s.note(what, kmsg.Fetch, s.digester.digest(struct{ Batches []probe.Batch }{s.Consume(s.round, topic, offset)}))
	}
	for _, offset := range []int64{0, 1, 3 * s.Int64N(end/3)} {
		consume("to the end", mixed, offset)
	}
	consume("from within a compressed batch", mixed, 4)
	for _, offset := range []int64{end, end + 1, -1} {
		s.ask(fmt.Sprint("offset ", offset), probe.FetchRequest(mixed, offset))
	}
	for _, from := range s.targets(mixed) {
		s.ask(from.what, with(probe.FetchRequest(from.topic, end), func(r *kmsg.FetchRequest) { r.Topics[0].Partitions[0].Partition = from.partition }))
	}
	atEnd := func(what string, change func(*kmsg.FetchRequest)) {
		s.ask(what, with(probe.FetchRequest(mixed, end), change))
	}
	atEnd("a wait", func(r *kmsg.FetchRequest) { r.MinBytes, r.MaxWaitMillis = 1, 10 })
	atEnd("a negative wait", func(r *kmsg.FetchRequest) { r.MinBytes, r.MaxWaitMillis = 1, -1 })
	atEnd("no topics", func(r *kmsg.FetchRequest) { r.Topics = nil })
	atEnd("a partition twice", func(r *kmsg.FetchRequest) { r.Topics = append(r.Topics, r.Topics...) })
	atEnd("read_committed", func(r *kmsg.FetchRequest) { r.IsolationLevel = 1 })
	atEnd("an unknown isolation level", func(r *kmsg.FetchRequest) { r.IsolationLevel = 2 })
	atEnd("a debugging replica", func(r *kmsg.FetchRequest) { r.ReplicaID = -2 })
	atEnd("an unknown replica", func(r *kmsg.FetchRequest) { r.ReplicaID = 7 })
	for _, epoch := range []int32{0, 1, -2} {
		atEnd(fmt.Sprint("leader epoch ", epoch), func(r *kmsg.FetchRequest) { r.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch })
	}
	for _, codec := range []string{"zstd", "producer"} {
		topic := s.topic(codec, 1, "compression.type="+codec)
		s.fill(topic, probe.Zstd)
		s.ask("zstd with compression.type="+codec, probe.FetchRequest(topic, 0))
	}

	unconverted := s.topic("unconverted", 1, "message.downconversion.enable=false")
	s.ask("no conversion and no records", probe.FetchRequest(unconverted, 0))
	s.fill(unconverted, probe.Uncompressed)
	s.ask("no conversion", probe.FetchRequest(unconverted, 0))
	stamped := s.topic("stamped", 1, "message.timestamp.type=LogAppendTime")
	s.fill(stamped, probe.Gzip, probe.Uncompressed)
	consume("append times", stamped, 0)
	transactional := s.topic("transactional", 1)
	x := s.NewTransactor(s.name("x"), probe.TimeoutMillis)
	x.Write(s.Conn, transactional, "aborted")
	x.Abort()
	s.fill(transactional, probe.Uncompressed)
	consume("a marker", transactional, 0)

	limited := s.topic("limited", 2)
	batch := probe.Encode(2, probe.Uncompressed, s.records(3))
	limit := func(what string, first, second int64, each, all int) {
		s.ask(what, with(probe.FetchRequest(limited, first, second), func(r *kmsg.FetchRequest) {
			r.MaxBytes, r.Topics[0].Partitions[0].PartitionMaxBytes, r.Topics[0].Partitions[1].PartitionMaxBytes = int32(all), int32(each), int32(each)
		}))
	}
	for range 4 {
		probe.Ask[*kmsg.ProduceResponse](s.Conn, probe.ProduceVersion, probe.ProduceRequest(probe.AcksAll, limited, batch, batch))
	}
	limit("a limit of 0 bytes", 0, 0, 0, 0)
	limit("a limit of 20 bytes", 0, 0, 20, 20)
	if s.round >= 4 {
		limit("a limit within a batch", 0, 0, len(batch)+30, math.MaxInt32)
		for range 20 {
			limit("a limit between batches", s.Int64N(13), s.Int64N(13), s.IntN(5)*len(batch), s.IntN(9)*len(batch))
		}
	}
}

func fetchInSessions(s *script) {
	if s.round < 7 {
		return
	}
	topic := s.topic("t", 2)
	var session int32
	fetch := func(what string, epoch int32, forgotten []int32, offsets ...int64) int32 {
		request := probe.FetchRequest(topic, offsets...)
		request.SessionID, request.SessionEpoch = session, epoch
		if forgotten != nil {
			request.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: topic, Partitions: forgotten}}
		}
		return s.ask(what, request).(*kmsg.FetchResponse).SessionID
	}
	session = fetch("a new session", 0, nil, 0, 0)
	fetch("nothing new", 1, nil)
	end := s.fill(topic, probe.Uncompressed)
	fetch("new records", 2, nil)
	fetch("a new offset", 3, nil, end)
	fetch("a wrong epoch", 9, nil)
	s.fill(topic, probe.Uncompressed)
	fetch("a forgotten partition", 4, []int32{0})
	fetch("a partition added again", 5, nil, end)
	fetch("the end of a session", -1, nil, end)
	fetch("a session that has ended", 6, nil)
}

func lookUpOffsets(s *script) {
	topic := s.topic("t", 1)
	lookUp := func(when string) {
		for _, timestamp := range []int64{probe.Earliest, probe.Latest, -3, -9, 0, math.MaxInt64} {
			s.ask(fmt.Sprintf("time %d %s", timestamp, when), probe.ListOffsetsRequest(topic, timestamp))
		}
		for range 15 {
			s.ask("a time "+when, probe.ListOffsetsRequest(topic, past+s.Int64N(timeSpan)))
		}
		for _, epoch := range []int32{-1, 0, 1} {
			s.ask(fmt.Sprintf("epoch %d %s", epoch, when), endOfEpoch(target{topic: topic}, -1, epoch))
		}
	}
	lookUp("in an empty log")
	end := s.fill(topic, probe.Codecs(2)...)
	lookUp("in a full log")
	for _, of := range s.targets(topic) {
		s.ask(of.what, with(probe.ListOffsetsRequest(of.topic, probe.Latest), func(r *kmsg.ListOffsetsRequest) { r.Topics[0].Partitions[0].Partition = of.partition }))
		s.ask(of.what, endOfEpoch(of, -1, 0))
		s.ask(of.what, deleteRecords(of, 0))
	}
	latest := func(what string, change func(*kmsg.ListOffsetsRequest)) {
		s.ask(what, with(probe.ListOffsetsRequest(topic, probe.Latest), change))
	}
	latest("a partition twice", func(r *kmsg.ListOffsetsRequest) { r.Topics = append(r.Topics, r.Topics...) })
	latest("many offsets", func(r *kmsg.ListOffsetsRequest) { r.Topics[0].Partitions[0].MaxNumOffsets = 9 })
	latest("no offsets", func(r *kmsg.ListOffsetsRequest) { r.Topics[0].Partitions[0].MaxNumOffsets = 0 })
	latest("a debugging replica", func(r *kmsg.ListOffsetsRequest) { r.ReplicaID = -2 })
	latest("an unknown isolation level", func(r *kmsg.ListOffsetsRequest) { r.IsolationLevel = 2 })
	for _, epoch := range []int32{0, 1, -2} {
		latest(fmt.Sprint("leader epoch ", epoch), func(r *kmsg.ListOffsetsRequest) { r.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch })
		s.ask(fmt.Sprint("leader epoch ", epoch), endOfEpoch(target{topic: topic}, epoch, 0))
	}
	for _, offset := range []int64{6, 2, end + 1, -2} {
		s.ask(fmt.Sprint("offset ", offset), deleteRecords(target{topic: topic}, offset))
	}
	lookUp("in a trimmed log")
	s.ask("deleted records", probe.FetchRequest(topic, 5))
	s.ask("everything", deleteRecords(target{topic: topic}, -1))
	s.ask("the start of an emptied log", probe.ListOffsetsRequest(topic, probe.Earliest))
	s.ask("a compacted topic", deleteRecords(target{topic: s.topic("compacted", 1, "cleanup.policy=compact")}, 0))
}

func endOfEpoch(of target, current, wanted int32) kmsg.Request {
	return &kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{
		{Topic: of.topic, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{Partition: of.partition, CurrentLeaderEpoch: current, LeaderEpoch: wanted}}},
	}}
}

func deleteRecords(of target, offset int64) kmsg.Request {
	return &kmsg.DeleteRecordsRequest{TimeoutMillis: probe.TimeoutMillis, Topics: []kmsg.DeleteRecordsRequestTopic{
		{Topic: of.topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: of.partition, Offset: offset}}},
	}}
}
