package api

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/replica"
	"gregor/conf"
	"gregor/controller/admin"
	"gregor/protocol"
	"gregor/protocol/record"
)

// Unlike Kafka's, a Produce with acks=all waits for the disk, unless flush.on.ack is off.

// usualInflation is what a request may decompress to for each of its bytes, beyond socket.request.max.bytes.
// Without a bound, thousands of batches that are each within their limit would take minutes to check.
const usualInflation = 16

// errInflated has a code that every producer retries.
var errInflated = protocol.Errorf(protocol.RequestTimedOut, "the batches before this one decompress to more than socket.request.max.bytes allows one request")

// produce is one Produce request on its way to being answered.
type produce struct {
	correlationID int32
	version       int16
	acks          int16
	deadline      time.Time
	throttle      time.Duration
	writes        []write
}

type write struct {
	replica.Write
	protocol.TopicPartition
	// partition is nil if the write was refused before its append.
	partition     *replica.Partition
	logAppendTime bool
}

// stageProduce checks a request's records and leaves them for appendProduces.
func (s *session) stageProduce(raw protocol.Request) error {
	q := &s.produces
	if err := q.request.Decode(raw); err != nil {
		return err
	}
	if len(q.staged) == 0 {
		q.now = time.Now()
	}
	p := q.newProduce(len(q.request.Partitions))
	p.correlationID, p.version, p.acks = raw.CorrelationID, raw.Version, q.request.Acks
	p.deadline, p.throttle = q.now.Add(millis(q.request.TimeoutMillis)), 0
	q.staged, q.decompressible = append(q.staged, p), int(s.Settings.MaxRequestBytes)+usualInflation*len(raw.Body)
	for i := range q.request.Partitions {
		produced, w := &q.request.Partitions[i], &p.writes[i]
		w.TopicPartition, w.Acks = produced.TopicPartition, p.acks
		w.FollowsRefusal = q.refused.precede(w.TopicPartition, produced.Records)
		if w.Err = s.admit(w, produced.Records, p.version); w.Err != nil {
			q.refused.note(w.TopicPartition, produced.Records, w.Err)
		} else if &w.Batches[0] != &produced.Records[0] {
			q.copiedBytes += cap(w.Batches)
		}
		if produced.Records = nil; q.copiedBytes > maxCopiedBytes {
			s.checkAndAppendStaged()
		}
	}
	if len(q.unchecked) > 0 {
		s.throttle.clock.stop() // the check waits for the coordinator
		s.checkAndAppendStaged()
	}
	q.request.TransactionalID = nil
	// A refused acks=0 write ends the connection, so nothing that follows it may be stored.
	if p.acks == 0 && p.firstFailure() != nil {
		return s.appendProduces()
	}
	if s.throttle.metered {
		return s.throttleProduce(p, len(raw.Body))
	}
	return nil
}

func (s *session) admit(w *write, records []byte, version int16) error {
	transactionalID := s.produces.request.TransactionalID
	if len(transactionalID) > 0 && s.Authorizer != nil {
		if err := s.checkTransactionalID(string(transactionalID)); err != nil {
			return err
		}
	}
	if err := s.checkTopic(w.Topic); err != nil {
		return err
	}
	if w.Acks < replica.AcksAll || w.Acks > 1 {
		return protocol.InvalidRequiredAcks
	}
	if admin.IsInternal(w.Topic) {
		return protocol.Errorf(protocol.InvalidTopic, "only brokers write to %s", w.Topic)
	}
	partition, leader, err := s.leader(w.TopicPartition, replica.AnyEpoch)
	if err != nil {
		return err
	}
	if s.produces.decompressible < 0 {
		return errInflated
	}
	config := leader.Log().Config()
	rules := admissionRules(config, version, s.produces.now)
	rules.MaxDecompressedBytes = s.Settings.Limits.DecompressedBatchBytes
	w.Batches, err = record.Admit(records, &rules)
	if s.produces.decompressible -= rules.Decompressed; err != nil {
		return refusal{err}
	}
	if header, _ := record.ParseHeader(w.Batches); header.Transactional {
		if len(transactionalID) == 0 && s.Authorizer != nil {
			return protocol.TransactionalIDAuthorizationFailed
		}
		var needed bool
		if w.Check, needed = leader.Log().BeginCheck(header.ProducerID, header.ProducerEpoch); needed {
			s.produces.unchecked = append(s.produces.unchecked, w)
		}
	}
	w.partition, w.logAppendTime = partition, config.LogAppendTime
	return nil
}

func admissionRules(config *conf.Topic, version int16, now time.Time) record.Rules {
	rules := record.Rules{
		ProduceVersion: version,
		MaxBatchBytes:  int(config.MaxMessageBytes),
		LogAppendTime:  config.LogAppendTime,
		Now:            now.UnixMilli(),
		BeforeMaxMs:    config.TimestampBeforeMaxMs,
		AfterMaxMs:     config.TimestampAfterMaxMs,
		RequireKeys:    config.Compact,
	}
	rules.Codec, rules.Recompress = record.ParseCodec(config.Compression)
	return rules
}

// refusal gives an error of package record its Kafka code.
type refusal struct{ error }

func (r refusal) Unwrap() []error {
	code := protocol.CorruptMessage
	switch {
	case errors.Is(r.error, record.ErrInvalid):
		code = protocol.InvalidRecord
	case errors.Is(r.error, record.ErrTooLarge):
		code = protocol.MessageTooLarge
	case errors.Is(r.error, record.ErrTimestamp):
		code = protocol.InvalidTimestamp
	case errors.Is(r.error, record.ErrUnsupportedCodec):
		code = protocol.UnsupportedCompressionType
	}
	return []error{code, r.error}
}

func (p *produce) firstFailure() *write {
	for i := range p.writes {
		if p.writes[i].Err != nil {
			return &p.writes[i]
		}
	}
	return nil
}

// firstWaiting returns the index of the first write at or after from whose outcome is unknown, or -1.
func (p *produce) firstWaiting(from int) int {
	for i := from; i < len(p.writes); i++ {
		if p.writes[i].Waiting() {
			return i
		}
	}
	return -1
}

// fill puts the outcomes into response, reusing its memory.
func (p *produce) fill(response *kmsg.ProduceResponse) {
	response.Version, response.Topics, response.ThrottleMillis = p.version, response.Topics[:0], int32(p.throttle.Milliseconds())
	var topic *kmsg.ProduceResponseTopic
	for i := range p.writes {
		w := &p.writes[i]
		if topic == nil || topic.Topic != w.Topic {
			response.Topics = extend(response.Topics)
			topic = &response.Topics[len(response.Topics)-1]
			topic.Topic, topic.Partitions = w.Topic, topic.Partitions[:0]
		}
		topic.Partitions = extend(topic.Partitions)
		w.fill(&topic.Partitions[len(topic.Partitions)-1], p.version)
	}
}

func (w *write) fill(answer *kmsg.ProduceResponseTopicPartition, version int16) {
	*answer = kmsg.NewProduceResponseTopicPartition()
	answer.Partition, answer.BaseOffset, answer.LogAppendTime, answer.LogStartOffset = w.Partition, -1, -1, -1
	if w.Err == nil {
		answer.BaseOffset, answer.LogStartOffset = w.BaseOffset, w.LogStartOffset
		if w.logAppendTime {
			answer.LogAppendTime = w.Timestamp
		}
		return
	}
	answer.ErrorCode, answer.ErrorMessage = int16(codeFor(w.Err, version >= 4)), protocol.MessageOf(w.Err)
	if bad, ok := errors.AsType[*record.RecordError](w.Err); ok {
		answer.ErrorRecords = []kmsg.ProduceResponseTopicPartitionErrorRecord{{RelativeOffset: bad.Index, ErrorMessage: protocol.MessageOf(bad.Err)}}
	}
}

// extend lengthens s by one element, which keeps whatever memory it had before.
func extend[E any](s []E) []E {
	if len(s) < cap(s) {
		return s[:len(s)+1]
	}
	return append(s, *new(E))
}
