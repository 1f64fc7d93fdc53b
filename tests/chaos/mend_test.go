//go:build compat && linux

package chaos

import (
	"context"
	"slices"
	"time"

	"gregor/conf"
	"gregor/zkclient"
)

// mend does what the controller asks of an operator when a partition's only candidate has lost its disk. Every
// committed record was on another disk too, so the history must still come out whole. It returns how often it did.
func (f *fault) mend(settled <-chan struct{}) int {
	select {
	case <-settled:
		return 0
	case <-time.After(recovery / 3):
	}
	ctx, cancel := context.WithTimeout(f.t.Context(), recovery)
	defer cancel()
	partitions, err := f.waitingFor(ctx, int32(f.victim().host))
	if err != nil {
		f.t.Errorf("cannot read the partitions' states: %v", err)
	}
	for _, p := range partitions {
		f.journal.Printf("an operator asks for an unclean election in %v, and gets error %v", p, f.workloads.ElectUnclean(ctx, p))
	}
	return len(partitions)
}

// waitingFor returns the partitions that have no leader, and no other candidate than this broker.
func (c *cluster) waitingFor(ctx context.Context, id int32) (waiting []zkclient.TopicPartition, err error) {
	servers, chroot, err := conf.ParseZooKeeperConnect(c.zooKeeper)
	if err != nil {
		return nil, err
	}
	session, err := zkclient.Connect(ctx, zkclient.Config{Servers: servers, Chroot: chroot})
	if err != nil {
		return nil, err
	}
	defer session.Close()
	names, err := session.TopicNames(ctx)
	if err != nil {
		return nil, err
	}
	topics, err := session.Topics(ctx, names)
	if err != nil {
		return nil, err
	}
	var all []zkclient.TopicPartition
	for name, topic := range topics.Found {
		for index := range topic.Replicas {
			all = append(all, zkclient.TopicPartition{Topic: name, Partition: int32(index)})
		}
	}
	states, err := session.PartitionStates(ctx, all)
	for p, state := range states.Found {
		if state.Leader == zkclient.NoLeader && slices.Equal(slices.Concat(state.ISR, state.Eligible), []int32{id}) {
			waiting = append(waiting, p)
		}
	}
	return waiting, err
}
