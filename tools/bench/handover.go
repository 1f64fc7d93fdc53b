package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/sirupsen/logrus"

	"gregor/zkclient"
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

	silent := logrus.New()
	silent.SetOutput(io.Discard)
	session, err := zkclient.Connect(ctx, zkclient.Config{Servers: []string{v.zooKeeperAddr()}, SessionTimeout: time.Minute, Logger: silent})
	if err != nil {
		return err
	}
	defer session.Close()
	order := zkclient.Targets{{Topic: offsetsTopic}: {heir, leader}}
	if err := reassign(ctx, session, order); err != nil {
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
		if _, err := session.RequestPreferredElection(ctx, order.Partitions()); err != nil {
			return tally{}, err
		}
		return tally{records: int64(len(positions) * offsetsPerGroup)}, poll(ctx, watchInterval, probe)
	})
	if err != nil {
		return err
	}
	return checkPositions(ctx, view.addrs[heir], positions...)
}

func reassign(ctx context.Context, session *zkclient.Session, targets zkclient.Targets) error {
	if err := session.RequestReassignments(ctx, targets); err != nil {
		return err
	}
	return await(ctx, func(ctx context.Context) error {
		pending, err := session.RequestedReassignments(ctx)
		if err == nil && len(pending) > 0 {
			err = errors.New("the controller has not finished a reassignment")
		}
		return err
	})
}
