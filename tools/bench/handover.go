package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"time"

	"github.com/go-zookeeper/zk"
)

const (
	offsetsPerGroup = 100
	offsetsTopic    = "__consumer_offsets"
)

// offsetLoading commits offsets once. Each run then moves the lead of their partition to the other of
// two brokers, and lasts from the request for that election until the new coordinator answers.
type offsetLoading struct{}

func (offsetLoading) prepare(ctx context.Context, v venue) (runner, error) {
	t := v.topic(0, offsetsPerGroup)
	t.replicas = 1
	if err := t.create(ctx); err != nil {
		return nil, err
	}
	positions := make([]position, v.shape.records/offsetsPerGroup)
	for i := range positions {
		positions[i] = position{group: fmt.Sprintf("group-%d", i), topic: t.name, partitions: t.partitions, first: int64(i * offsetsPerGroup)}
	}
	coordinator, err := awaitGroup(ctx, t.addr, positions[0].group)
	if err != nil {
		return nil, err
	}
	// A broker refuses offsets for a topic that it has not heard of.
	t.addr = coordinator
	if err := t.awaitLeaders(ctx); err != nil {
		return nil, err
	}
	if err := commitAll(ctx, coordinator, positions...); err != nil {
		return nil, err
	}
	return func(ctx context.Context, timed stopwatch) error { return handOver(ctx, v, positions, timed) }, nil
}

// handOver goes through ZooKeeper, the only way that Kafka 0.11 has.
func handOver(ctx context.Context, v venue, positions []position, timed stopwatch) error {
	offsets := topic{addr: v.addr(), name: offsetsTopic, partitions: 1, replicas: 2}
	if err := await(ctx, offsets.checkInSync); err != nil {
		return err
	}
	view, err := offsets.describe(ctx)
	if err != nil {
		return err
	}
	leader := view.partitions[0].Leader
	heir := 1 - leader

	session, _, err := zk.Connect([]string{v.zooKeeperAddr()}, time.Minute, zk.WithLogger(log.New(io.Discard, "", 0)))
	if err != nil {
		return err
	}
	defer session.Close()
	request := func(path, more string) error {
		data := fmt.Appendf(nil, `{"version":1,"partitions":[{"topic":%q,"partition":0%s}]}`, offsetsTopic, more)
		_, err := session.Create(path, data, 0, zk.WorldACL(zk.PermAll))
		return err
	}
	awaitDone := func(path string) error {
		return await(ctx, func(context.Context) error {
			if pending, _, err := session.Exists(path); err != nil || !pending {
				return err
			}
			return fmt.Errorf("the controller has not removed %s", path)
		})
	}
	const reassignment, election = "/admin/reassign_partitions", "/admin/preferred_replica_election"
	if err := request(reassignment, fmt.Sprintf(`,"replicas":[%d,%d]`, heir, leader)); err != nil {
		return err
	}
	if err := awaitDone(reassignment); err != nil {
		return err
	}
	if err := v.preparePages(ctx, 0); err != nil {
		return err
	}
	probe := func(ctx context.Context) error { return checkLoaded(ctx, view.addrs[heir], positions[0].group) }
	if probe(ctx) == nil {
		return fmt.Errorf("broker %d is the coordinator before its election", heir)
	}
	err = timed(func() (tally, error) {
		if err := request(election, ""); err != nil {
			return tally{}, err
		}
		return tally{records: int64(len(positions) * offsetsPerGroup)}, poll(ctx, watchInterval, probe)
	})
	if err != nil {
		return err
	}
	if err := checkPositions(ctx, view.addrs[heir], positions...); err != nil {
		return err
	}
	return awaitDone(election)
}
