package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// offsetsVersion is the newest of OffsetCommit and OffsetFetch that every contender serves.
	offsetsVersion = 3
	// commitOffsetFromEnd places the offset in a commit of one partition: empty metadata follows it.
	commitOffsetFromEnd = 8 + 2
	// commitBytes is more than a commit of one offset takes in a log.
	commitBytes = 200
	// coordinatorBytes is more than a coordinator's load stores in a run.
	coordinatorBytes = 256 << 20
)

// The kinds of key in FindCoordinator.
const (
	groupKey int8 = iota
	transactionKey
)

// findCoordinator waits for the coordinator's topic, which the first call creates.
func findCoordinator(ctx context.Context, addr string, kind int8, key string) (coordinator string, err error) {
	request := kmsg.NewPtrFindCoordinatorRequest()
	request.CoordinatorType, request.CoordinatorKey = kind, key
	err = await(ctx, func(ctx context.Context) error {
		response, err := ask[*kmsg.FindCoordinatorResponse](ctx, addr, request)
		if err != nil {
			return err
		}
		coordinator = net.JoinHostPort(response.Host, strconv.Itoa(int(response.Port)))
		return refusal("finding a coordinator", response.ErrorCode)
	})
	return coordinator, err
}

// awaitGroup returns the address of a group's coordinator, once that has loaded it.
func awaitGroup(ctx context.Context, addr, group string) (string, error) {
	coordinator, err := findCoordinator(ctx, addr, groupKey, group)
	if err != nil {
		return "", err
	}
	return coordinator, await(ctx, func(ctx context.Context) error { return checkLoaded(ctx, coordinator, group) })
}

func checkLoaded(ctx context.Context, addr, group string) error {
	response, err := askAt[*kmsg.OffsetFetchResponse](ctx, addr, offsetsVersion, &kmsg.OffsetFetchRequest{Group: group})
	if err != nil {
		return err
	}
	return refusal("fetching offsets", response.ErrorCode)
}

// A position is a group's offsets in one topic: first in partition 0, and one more in each that follows.
type position struct {
	group, topic string
	partitions   int
	first        int64
}

// commitRequest is from a consumer that assigns its own partitions.
func (p position) commitRequest() *kmsg.OffsetCommitRequest {
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Version, request.Group = offsetsVersion, p.group
	partitions := make([]kmsg.OffsetCommitRequestTopicPartition, p.partitions)
	for i := range partitions {
		partitions[i] = kmsg.OffsetCommitRequestTopicPartition{Partition: int32(i), Offset: p.first + int64(i), Metadata: new(string)}
	}
	request.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: p.topic, Partitions: partitions}}
	return request
}

func (p position) checkCommitted(response *kmsg.OffsetCommitResponse, body []byte) error {
	response.Version = offsetsVersion
	if err := response.UnsafeReadFrom(body); err != nil {
		return fmt.Errorf("commit: %w", err)
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != p.partitions {
		return fmt.Errorf("commit: %w", errWrongPartitions)
	}
	for _, answer := range response.Topics[0].Partitions {
		if err := refusal("commit", answer.ErrorCode); err != nil {
			return err
		}
	}
	return nil
}

func (p position) checkFetched(body []byte) error {
	response := kmsg.OffsetFetchResponse{Version: offsetsVersion}
	if err := response.UnsafeReadFrom(body); err != nil {
		return fmt.Errorf("fetching offsets: %w", err)
	}
	if err := refusal("fetching offsets", response.ErrorCode); err != nil {
		return err
	}
	if len(response.Topics) != 1 || response.Topics[0].Topic != p.topic || len(response.Topics[0].Partitions) != p.partitions {
		return fmt.Errorf("fetching the offsets of %s: %w", p.group, errWrongPartitions)
	}
	for _, answer := range response.Topics[0].Partitions {
		if want := p.first + int64(answer.Partition); answer.Offset != want {
			return fmt.Errorf("%s has offset %d for partition %d in place of %d", p.group, answer.Offset, answer.Partition, want)
		}
	}
	return nil
}

// A tour is the exchange of one request for each position.
type tour struct {
	toAsk, toCheck []position
	request        func(position) kmsg.Request
	checkOne       func(position, []byte) error
}

func (t *tour) next() []byte {
	if len(t.toAsk) == 0 {
		return nil
	}
	p := t.toAsk[0]
	t.toAsk = t.toAsk[1:]
	return encode(t.request(p))
}

func (t *tour) check(body []byte) (tally, error) {
	p := t.toCheck[0]
	t.toCheck = t.toCheck[1:]
	return tally{}, t.checkOne(p, body)
}

func commitAll(ctx context.Context, coordinator string, positions ...position) error {
	var response kmsg.OffsetCommitResponse
	return converse(ctx, coordinator, setUpInFlight, &tour{positions, positions,
		func(p position) kmsg.Request { return p.commitRequest() },
		func(p position, body []byte) error { return p.checkCommitted(&response, body) }})
}

// checkPositions fails unless each group has exactly these offsets.
func checkPositions(ctx context.Context, coordinator string, positions ...position) error {
	return converse(ctx, coordinator, setUpInFlight, &tour{positions, positions,
		func(p position) kmsg.Request {
			return &kmsg.OffsetFetchRequest{Version: offsetsVersion, Group: p.group}
		},
		position.checkFetched})
}

// A commitLoad has a group on each connection commit ever higher offsets, then reads the last ones back.
type commitLoad struct{}

func (commitLoad) diskBytes(s shape) int64 { return min(coordinatorBytes, s.maxBytes) }

func (l commitLoad) run(ctx context.Context, t topic, s shape, timed stopwatch) error {
	var c client
	defer func() { c.close() }()
	committers := make([]*committer, s.connections)
	for i := range committers {
		p := position{group: fmt.Sprintf("%s-%d", t.name, i), topic: t.name, partitions: 1}
		coordinator, err := awaitGroup(ctx, t.addr, p.group)
		if err != nil {
			return err
		}
		committers[i] = &committer{position: p, coordinator: coordinator, frame: encode(p.commitRequest())}
		if err := errors.Join(commitAll(ctx, coordinator, p), c.add(ctx, coordinator, committers[i])); err != nil {
			return err
		}
	}
	if err := c.press(ctx, s, l.diskBytes(s)/commitBytes, timed); err != nil {
		return err
	}
	for _, c := range committers {
		if err := checkPositions(ctx, c.coordinator, c.position); err != nil {
			return err
		}
	}
	return nil
}

// A committer's position is the last that was acknowledged.
type committer struct {
	position
	coordinator string
	frame       []byte
	sent        uint64
	response    kmsg.OffsetCommitResponse
}

func (c *committer) next() []byte {
	c.sent++
	binary.BigEndian.PutUint64(c.frame[len(c.frame)-commitOffsetFromEnd:], c.sent)
	return c.frame
}

func (c *committer) check(body []byte) (tally, error) {
	c.first++
	return tally{records: 1}, c.checkCommitted(&c.response, body)
}
