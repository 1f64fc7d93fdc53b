package zkclient

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
)

// What tools write under /admin for the controller.

// Compare orders partitions by topic and then by number.
func (p TopicPartition) Compare(other TopicPartition) int {
	return cmp.Or(cmp.Compare(p.Topic, other.Topic), cmp.Compare(p.Partition, other.Partition))
}

// Partitions returns those that have a target, in order.
func (t Targets) Partitions() []TopicPartition {
	return slices.SortedFunc(maps.Keys(t), TopicPartition.Compare)
}

// RequestedReassignments returns what is in /admin/reassign_partitions. It sees every write that came before.
func (s *Session) RequestedReassignments(ctx context.Context) (Targets, error) {
	if err := s.catchUp(ctx); err != nil {
		return nil, err
	}
	targets, _, err := s.requestedReassignments(ctx)
	return targets, err
}

func (s *Session) requestedReassignments(ctx context.Context) (Targets, int32, error) {
	targets := Targets{}
	n, err := s.get(ctx, reassignmentsPath)
	if isAbsent(err) {
		return targets, NoVersion, nil
	} else if err != nil {
		return nil, 0, err
	}
	_, entries, err := decodeReassignments(n)
	for _, entry := range entries {
		targets[TopicPartition(entry.partitionJSON)] = entry.Replicas
	}
	return targets, n.stat.Version, err
}

// RequestReassignments adds to /admin/reassign_partitions, replacing the entries of the same partitions.
func (s *Session) RequestReassignments(ctx context.Context, wanted Targets) error {
	for {
		targets, version, err := s.requestedReassignments(ctx)
		if err != nil {
			return err
		}
		maps.Copy(targets, wanted)
		request := reassignmentsJSON{Version: 1}
		for _, p := range targets.Partitions() {
			request.Partitions = append(request.Partitions, encode(targetJSON{partitionJSON(p), targets[p]}))
		}
		if _, err := s.commitUnderBase(ctx, putOp(reassignmentsPath, encode(request), version)); !isConflict(err) {
			return err
		}
	}
}

// RequestPreferredElection writes /admin/preferred_replica_election and returns its
// data. It fails with ErrExists if the controller has yet to act on an earlier request.
func (s *Session) RequestPreferredElection(ctx context.Context, partitions []TopicPartition) (string, error) {
	request := partitionListJSON{Version: 1}
	for _, p := range partitions {
		request.Partitions = append(request.Partitions, partitionJSON(p))
	}
	data := encode(request)
	_, err := s.commitUnderBase(ctx, createOp(preferredElectionPath, data))
	if isTaken(err) {
		err = fmt.Errorf("a request for an election is %w", ErrExists)
	}
	return string(data), err
}
