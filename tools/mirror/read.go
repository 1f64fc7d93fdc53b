package mirror

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
	"gregor/tools/cli"
	"gregor/tools/client"
)

var errUnanswered = errors.New("the broker's answer leaves the partition out")

// reading is one stream's part in a fetch. The request's goroutine owns it until the answer.
type reading struct {
	packer
	rewinds int
	// logStart is set if the offset proved to be outside the log.
	logStart *int64
	err      error
}

type readings map[protocol.TopicPartition]*reading

func (c *copier) read(ctx context.Context, broker int32, streams []*stream, briefly bool) {
	parts := readings{}
	request := kmsg.NewPtrFetchRequest()
	request.MinBytes, request.MaxBytes, request.MaxWaitMillis = 1, c.fetchBytes, int32(c.fetchWait.Milliseconds())
	if briefly {
		request.MaxWaitMillis = int32(briefWait.Milliseconds())
	}
	if c.readCommitted {
		request.IsolationLevel = 1
	}
	topics := map[string]int{}
	for _, s := range streams {
		s.read.busy = true
		parts[s.TopicPartition] = &reading{packer: packer{cursor: s.cursor, batchBytes: s.batchBytes, codec: c.codec}, rewinds: s.rewinds, err: errUnanswered}
		if _, listed := topics[s.Topic]; !listed {
			topics[s.Topic], request.Topics = len(request.Topics), append(request.Topics, kmsg.FetchRequestTopic{Topic: s.Topic})
		}
		partition := kmsg.NewFetchRequestTopicPartition()
		partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = s.Partition, max(s.cursor.offset, 0), c.partitionBytes
		topic := &request.Topics[topics[s.Topic]]
		topic.Partitions = append(topic.Partitions, partition)
	}
	c.reading[broker] = true
	go func() {
		err := c.fetch(ctx, c.source.Broker(int(broker)), request, parts)
		c.answers <- func() {
			delete(c.reading, broker)
			for _, s := range streams {
				s.read.busy = false
				if part := parts[s.TopicPartition]; part.rewinds == s.rewinds && ctx.Err() == nil {
					c.didRead(s, part, err)
				}
			}
		}
	}()
}

// fetch fills in the readings.
func (m *mirror) fetch(ctx context.Context, broker *kgo.Broker, request *kmsg.FetchRequest, parts readings) error {
	if err := m.identify(ctx, parts); err != nil {
		return err
	}
	response, err := request.RequestWith(ctx, broker)
	if err != nil {
		return err
	}
	for _, topic := range response.Topics {
		for _, fetched := range topic.Partitions {
			partition := protocol.TopicPartition{Topic: topic.Topic, Partition: fetched.Partition}
			part := parts[partition]
			if part == nil {
				continue
			}
			switch part.err = kerr.ErrorForCode(fetched.ErrorCode); {
			case part.err == nil:
				part.pack(fetched.RecordBatches, fetched.AbortedTransactions, response.Version)
			case errors.Is(part.err, kerr.OffsetOutOfRange):
				part.logStart, part.err = logStart(ctx, broker, partition)
			}
		}
	}
	return kerr.ErrorForCode(response.ErrorCode)
}

// identify gets a producer id for the readings that lack one.
func (m *mirror) identify(ctx context.Context, parts readings) error {
	var fresh *producer
	if !m.idempotent {
		fresh = &producer{-1, -1}
	}
	for _, part := range parts {
		if part.producer != nil {
			continue
		}
		if fresh == nil {
			response, err := kmsg.NewPtrInitProducerIDRequest().RequestWith(ctx, m.target)
			if err == nil {
				err = kerr.ErrorForCode(response.ErrorCode)
			}
			if err != nil {
				return fmt.Errorf("the target gives no producer id, which enable.idempotence=false does without: %w", client.Explain(err))
			}
			fresh = &producer{response.ProducerID, response.ProducerEpoch}
		}
		part.producer = fresh
	}
	return nil
}

func logStart(ctx context.Context, broker *kgo.Broker, partition protocol.TopicPartition) (*int64, error) {
	const earliest = -2
	asked := kmsg.NewListOffsetsRequestTopicPartition()
	asked.Partition, asked.Timestamp = partition.Partition, earliest
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: partition.Topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{asked}}}
	response, err := request.RequestWith(ctx, broker)
	if err != nil {
		return nil, err
	}
	if len(response.Topics) == 0 || len(response.Topics[0].Partitions) == 0 {
		return nil, errUnanswered
	}
	listed := response.Topics[0].Partitions[0]
	if len(listed.OldStyleOffsets) > 0 {
		listed.Offset = listed.OldStyleOffsets[0]
	}
	return &listed.Offset, kerr.ErrorForCode(listed.ErrorCode)
}

func (c *copier) didRead(s *stream, part *reading, err error) {
	if err == nil {
		err = part.err
	}
	if part.producer != nil {
		s.cursor.producer = part.producer
	}
	switch {
	case err != nil && isPassing(err):
		c.retry(s, &s.read, "source", err)
		return
	case err != nil:
		s.push([]chunk{{err: client.Explain(err)}})
	case part.logStart != nil:
		c.jump(s, *part.logStart)
	case part.offset == unstarted && len(part.chunks) == 0:
		c.jump(s, 0) // With an offset, even an empty partition cannot lose records unnoticed.
	default:
		s.cursor = part.cursor
		s.push(part.chunks)
	}
	s.read = lane{}
}

// jump moves a stream whose offset is outside the source's log to the start of that.
func (c *copier) jump(s *stream, start int64) {
	var fault error
	switch at := s.cursor.offset; {
	case at == unstarted:
	case at < start:
		fault = fmt.Errorf("offsets %d to %d were deleted before they could be copied", at, start-1)
	default:
		fault = fmt.Errorf("the log ends below offset %d, so it was cut or created again", at)
	}
	switch {
	case fault == nil:
	case c.reset == "none":
		s.push([]chunk{{err: fmt.Errorf("%w; to go on from offset %d, set auto.offset.reset=earliest", fault, start)}})
		return
	case s.cursor.offset < start:
		c.reportLoss(fmt.Errorf("%s on the source: %w; going on from offset %d", s.TopicPartition, fault, start))
	default:
		cli.Warn(c.cmd, "%s on the source: %v; copying it again from offset %d", s.TopicPartition, fault, start)
	}
	s.cursor.offset = start
	s.push([]chunk{{next: start}})
}
