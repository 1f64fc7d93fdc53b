package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
	"gregor/tools/cli"
	"gregor/tools/client"
)

var (
	// refusals are the errors that one record can bring on its whole batch. Old brokers call a missing key corrupt.
	refusals = []error{kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord, kerr.InvalidTimestamp, kerr.CorruptMessage}
	// amnesias are the errors of a target that no longer knows the producer, as after retention.
	amnesias = []error{kerr.UnknownProducerID, kerr.OutOfOrderSequenceNumber, kerr.InvalidProducerEpoch}
)

func isAny(err error, kinds []error) bool {
	return slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}

// write sends the first chunk of as many of the streams as fit in a request.
func (c *copier) write(ctx context.Context, broker int32, streams []*stream) {
	byTopic, size := map[string][]kmsg.ProduceRequestTopicPartition{}, 0
	for i, s := range streams {
		if size += len(s.queue[0].batch); i > 0 && size > maxRequestBytes {
			streams = streams[:i]
			break
		}
		s.write.busy = true
		byTopic[s.Topic] = append(byTopic[s.Topic], kmsg.ProduceRequestTopicPartition{Partition: s.Partition, Records: s.queue[0].batch})
	}
	request := kmsg.NewPtrProduceRequest()
	request.Acks, request.TimeoutMillis = c.acks, int32(c.writeTimeout.Milliseconds())
	for topic, partitions := range byTopic {
		request.Topics = append(request.Topics, kmsg.ProduceRequestTopic{Topic: topic, Partitions: partitions})
	}
	c.writing[broker] = true
	go func() {
		response, err := request.RequestWith(ctx, c.target.Broker(int(broker)))
		results := map[protocol.TopicPartition]kmsg.ProduceResponseTopicPartition{}
		if err == nil {
			for _, topic := range response.Topics {
				for _, result := range topic.Partitions {
					results[protocol.TopicPartition{Topic: topic.Topic, Partition: result.Partition}] = result
				}
			}
		}
		c.answers <- func() {
			delete(c.writing, broker)
			for _, s := range streams {
				s.write.busy = false
				if result, answered := results[s.TopicPartition]; answered {
					c.didWrite(s, result)
				} else {
					c.retry(s, &s.write, "target", cmp.Or(err, errUnanswered))
				}
			}
		}
	}()
}

func (c *copier) didWrite(s *stream, result kmsg.ProduceResponseTopicPartition) {
	sent := s.queue[0]
	switch err := client.Refusal(result.ErrorCode, result.ErrorMessage); {
	case err == nil, errors.Is(err, kerr.DuplicateSequenceNumber):
		s.pop()
		c.records.Add(int64(sent.records))
		c.progress.Add(int64(sent.records))
		// In answer to a retry, brokers give a time whatever the topic's kind.
		if result.LogAppendTime >= 0 && s.write.failingSince.IsZero() && !s.restamped {
			s.restamped = true
			cli.Warn(c.cmd, "the target replaces the timestamps in %s; set the topic's message.timestamp.type to CreateTime to keep them", s.TopicPartition)
		}
		s.write = lane{}
	case isAny(err, refusals) && sent.records > 1:
		s.batchBytes = sent.rawBytes / 2
		s.rewind()
	case isAny(err, refusals):
		refused := fmt.Errorf("the target refuses the record at offset %d of %s: %w", sent.first, s.TopicPartition, err)
		if !c.skipRefused {
			c.fail(fmt.Errorf("%w; change the topic's settings there, such as max.message.bytes, or give --abort.on.send.failure false", refused))
			return
		}
		c.reportLoss(fmt.Errorf("left out: %w", refused))
		s.pop()
		s.batchBytes = c.batchBytes
		s.rewind()
	case isAny(err, amnesias):
		s.rewind()
		c.retry(s, &s.write, "target", err)
	case errors.Is(err, kerr.UnsupportedCompressionType):
		c.fail(fmt.Errorf("the target does not take the compression of %s; set compression.type in --producer.config", s.TopicPartition))
	case errors.Is(err, kerr.UnsupportedForMessageFormat):
		c.fail(fmt.Errorf("the target stores %s in a format without headers; raise its message.format.version to 0.11.0 or later", s.TopicPartition))
	case isPassing(err):
		c.retry(s, &s.write, "target", err)
	default:
		c.fail(fmt.Errorf("cannot write %s to the target: %w", s.TopicPartition, client.Explain(err)))
	}
}
