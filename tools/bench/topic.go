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
	patience      = 5 * time.Minute
	pollInterval  = 20 * time.Millisecond
	watchInterval = 5 * time.Millisecond
	// adminVersion is served by every contender, for each request that goes through ask.
	adminVersion = 1
)

var errWrongPartitions = errors.New("the answer is not about the partitions that were asked for")

// A topic is where one run takes place.
type topic struct {
	// addr is any live broker's.
	addr       string
	name       string
	partitions int
	replicas   int
	configs    map[string]string
}

// acks is all for a replicated topic, and 1 otherwise.
func (t topic) acks() int16 {
	if t.replicas > 1 {
		return -1
	}
	return 1
}

// create returns once every partition has a leader that answers.
func (t topic) create(ctx context.Context) error {
	controller, err := t.controllerAddr(ctx)
	if err != nil {
		return err
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.TimeoutMillis = int32(patience.Milliseconds())
	request.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: t.name, NumPartitions: int32(t.partitions), ReplicationFactor: int16(t.replicas)}}
	for name, value := range t.configs {
		request.Topics[0].Configs = append(request.Topics[0].Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	response, err := ask[*kmsg.CreateTopicsResponse](ctx, controller, request)
	if err != nil {
		return err
	}
	for _, answer := range response.Topics {
		if err := refusal("creating a topic", answer.ErrorCode); err != nil {
			return err
		}
	}
	return t.awaitLeaders(ctx)
}

func (t topic) awaitLeaders(ctx context.Context) error {
	return await(ctx, func(ctx context.Context) error {
		_, err := t.endOffsets(ctx)
		return err
	})
}

func (t topic) delete(ctx context.Context) error {
	controller, err := t.controllerAddr(ctx)
	if err != nil {
		return err
	}
	request := kmsg.NewPtrDeleteTopicsRequest()
	request.TopicNames, request.TimeoutMillis = []string{t.name}, int32(patience.Milliseconds())
	response, err := ask[*kmsg.DeleteTopicsResponse](ctx, controller, request)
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

// endOffsets returns the end of every partition, by its number, from its leader.
func (t topic) endOffsets(ctx context.Context) (map[int32]int64, error) {
	const latest = -1
	leaders, err := t.leaders(ctx)
	if err != nil {
		return nil, err
	}
	led := map[string][]kmsg.ListOffsetsRequestTopicPartition{}
	for partition, leader := range leaders {
		led[leader] = append(led[leader], kmsg.ListOffsetsRequestTopicPartition{Partition: int32(partition), Timestamp: latest})
	}
	ends := make(map[int32]int64, t.partitions)
	for leader, partitions := range led {
		request := kmsg.NewPtrListOffsetsRequest()
		request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: t.name, Partitions: partitions}}
		response, err := ask[*kmsg.ListOffsetsResponse](ctx, leader, request)
		if err != nil {
			return nil, err
		}
		if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != len(partitions) {
			return nil, fmt.Errorf("listing offsets: %w", errWrongPartitions)
		}
		for _, answer := range response.Topics[0].Partitions {
			if err := refusal("listing offsets", answer.ErrorCode); err != nil {
				return nil, err
			}
			ends[answer.Partition] = answer.Offset
		}
	}
	return ends, nil
}

// ask sends one request on a connection of its own.
func ask[R kmsg.Response](ctx context.Context, addr string, request kmsg.Request) (R, error) {
	return askAt[R](ctx, addr, adminVersion, request)
}

func askAt[R kmsg.Response](ctx context.Context, addr string, version int16, request kmsg.Request) (none R, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := dial(ctx, addr)
	if err != nil {
		return none, err
	}
	defer conn.Close()
	response, err := protocol.NewConn(conn, clientID).RequestAt(ctx, version, request)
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
	return poll(ctx, pollInterval, try)
}

func poll(ctx context.Context, interval time.Duration, try func(context.Context) error) error {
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
		case <-time.After(interval):
		}
	}
}
