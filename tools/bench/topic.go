package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
)

const (
	// patience is how long a broker may take over anything before it counts as hung.
	patience     = 2 * time.Minute
	pollInterval = 20 * time.Millisecond
	// adminVersion is served by every contender, for each request in this file.
	adminVersion = 1
)

var errWrongPartitions = errors.New("the answer is not about the partitions that were asked for")

// A topic is where one run takes place.
type topic struct {
	addr       string
	name       string
	partitions int
}

// create returns once every partition has a leader that answers.
func (t topic) create(ctx context.Context) error {
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: t.name, NumPartitions: int32(t.partitions), ReplicationFactor: 1}}
	response, err := ask[*kmsg.CreateTopicsResponse](ctx, t.addr, request)
	if err != nil {
		return err
	}
	for _, answer := range response.Topics {
		if err := refusal("creating a topic", answer.ErrorCode); err != nil {
			return err
		}
	}
	return await(ctx, func(ctx context.Context) error {
		_, err := t.endOffsets(ctx)
		return err
	})
}

func (t topic) delete(ctx context.Context) error {
	request := kmsg.NewPtrDeleteTopicsRequest()
	request.TopicNames, request.TimeoutMillis = []string{t.name}, int32(patience.Milliseconds())
	response, err := ask[*kmsg.DeleteTopicsResponse](ctx, t.addr, request)
	if err != nil {
		return err
	}
	for _, answer := range response.Topics {
		if err := refusal("deleting a topic", answer.ErrorCode); err != nil {
			return err
		}
	}
	return nil
}

// endOffsets returns the end of every partition, by its number.
func (t topic) endOffsets(ctx context.Context) (map[int32]int64, error) {
	const latest = -1
	partitions := make([]kmsg.ListOffsetsRequestTopicPartition, t.partitions)
	for i := range partitions {
		partitions[i] = kmsg.ListOffsetsRequestTopicPartition{Partition: int32(i), Timestamp: latest}
	}
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: t.name, Partitions: partitions}}
	response, err := ask[*kmsg.ListOffsetsResponse](ctx, t.addr, request)
	if err != nil {
		return nil, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != t.partitions {
		return nil, fmt.Errorf("listing offsets: %w", errWrongPartitions)
	}
	ends := make(map[int32]int64, t.partitions)
	for _, answer := range response.Topics[0].Partitions {
		if err := refusal("listing offsets", answer.ErrorCode); err != nil {
			return nil, err
		}
		ends[answer.Partition] = answer.Offset
	}
	return ends, nil
}

// checkServing fails until the broker at addr knows itself and a controller.
func checkServing(ctx context.Context, addr string) error {
	response, err := ask[*kmsg.MetadataResponse](ctx, addr, kmsg.NewPtrMetadataRequest())
	if err != nil {
		return err
	}
	if len(response.Brokers) == 0 || response.ControllerID < 0 {
		return errors.New("there is no controller")
	}
	return nil
}

// ask sends one request on a connection of its own.
func ask[R kmsg.Response](ctx context.Context, addr string, request kmsg.Request) (none R, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := dial(ctx, addr)
	if err != nil {
		return none, err
	}
	defer conn.Close()
	response, err := protocol.NewConn(conn, clientID).RequestAt(ctx, adminVersion, request)
	if err != nil {
		return none, err
	}
	return response.(R), nil
}

func dial(ctx context.Context, addr string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", addr)
}

// refusal returns the error that a response's code stands for, if any.
func refusal(action string, code int16) error {
	if code == 0 {
		return nil
	}
	return fmt.Errorf("%s: %w", action, kerr.ErrorForCode(code))
}

// await calls try until it succeeds or patience runs out.
func await(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("gave up after %v", patience))
	defer cancel()
	for {
		err := try(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", context.Cause(ctx), err)
		case <-time.After(pollInterval):
		}
	}
}
