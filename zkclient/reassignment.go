package zkclient

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// Assignment is where a partition's replicas are. While it is being reassigned,
// Replicas holds the target followed by those that are being removed.
type Assignment struct{ Replicas, Adding, Removing []int32 }

// Assignment returns one partition's.
func (t Topic) Assignment(partition int32) Assignment {
	return Assignment{Replicas: t.Replicas[partition], Adding: t.Adding[partition], Removing: t.Removing[partition]}
}

// Moving reports whether a reassignment is in progress.
func (a Assignment) Moving() bool { return len(a.Adding)+len(a.Removing) > 0 }

// Target returns the replicas that the partition will end up with.
func (a Assignment) Target() []int32 { return without(a.Replicas, a.Removing) }

// Origin returns the replicas that the partition had before the reassignment.
func (a Assignment) Origin() []int32 { return without(a.Replicas, a.Adding) }

// Toward returns the assignment that moves the partition from its origin to a target.
func (a Assignment) Toward(target []int32) Assignment {
	removing := without(a.Origin(), target)
	return Assignment{Replicas: slices.Concat(target, removing), Adding: without(target, a.Origin()), Removing: removing}
}

// Equal reports whether two assignments are the same, order included.
func (a Assignment) Equal(b Assignment) bool {
	return slices.Equal(a.Replicas, b.Replicas) && slices.Equal(a.Adding, b.Adding) && slices.Equal(a.Removing, b.Removing)
}

func without(ids, unwanted []int32) (rest []int32) {
	for _, id := range ids {
		if !slices.Contains(unwanted, id) {
			rest = append(rest, id)
		}
	}
	return rest
}

// TopicAssignments are new assignments for some partitions of the topic with this id.
type TopicAssignments struct {
	ID         UUID
	Partitions map[int32]Assignment
}

// WriteAssignments puts assignments into their topics' znodes, keeping whatever
// else those hold by now. It returns the topics that cannot be written.
func (t *Term) WriteAssignments(ctx context.Context, topics map[string]TopicAssignments) (refused map[string]error, err error) {
	refused = map[string]error{}
	for left := slices.Collect(maps.Keys(topics)); len(left) > 0; {
		stored, err := t.session.Topics(ctx, left)
		if err != nil {
			return nil, err
		}
		changes := map[string][]op{}
		for _, name := range left {
			if topic, found := stored.Found[name]; found && topic.assign(topics[name]) {
				changes[name] = []op{setOp(topicPath(name), encodeTopic(topic), topic.version)}
			} else if refused[name] = stored.Unreadable[name]; refused[name] == nil {
				refused[name] = fmt.Errorf("topic %q has %w", name, ErrChanged)
			}
		}
		faults, err := t.commitByName(ctx, changes)
		if err != nil {
			return nil, err
		}
		left = nil
		for name, fault := range faults {
			if isConflict(fault) {
				left = append(left, name)
			} else {
				refused[name] = fault
			}
		}
	}
	return refused, nil
}

// assign reports false if the assignments are not for this topic.
func (t *Topic) assign(wanted TopicAssignments) bool {
	if !t.ID.IsZero() && t.ID != wanted.ID {
		return false
	}
	put := func(lists *map[int32][]int32, partition int32, ids []int32) {
		if *lists == nil {
			*lists = map[int32][]int32{}
		}
		if (*lists)[partition] = ids; len(ids) == 0 {
			delete(*lists, partition)
		}
	}
	for partition, a := range wanted.Partitions {
		if int(partition) >= len(t.Replicas) {
			return false
		}
		t.Replicas[partition] = a.Replicas
		put(&t.Adding, partition, a.Adding)
		put(&t.Removing, partition, a.Removing)
	}
	return true
}

// Targets gives the replicas that partitions are to end up with.
type Targets map[TopicPartition][]int32

type reassignmentsJSON struct {
	Version    int               `json:"version"`
	Partitions []json.RawMessage `json:"partitions"`
}

type targetJSON struct {
	partitionJSON
	Replicas []int32 `json:"replicas"`
}

// decodeReassignments returns the entries both as they are stored and decoded.
func decodeReassignments(n node) (stored reassignmentsJSON, targets []targetJSON, err error) {
	var decoded struct {
		Partitions []targetJSON `json:"partitions"`
	}
	if err = n.decode(&decoded); err == nil {
		err = n.decode(&stored)
	}
	if err != nil {
		return reassignmentsJSON{}, nil, err
	}
	return stored, decoded.Partitions, nil
}

// Reassignments returns what a tool has asked for in /admin/reassign_partitions, and
// watches it. They are nil if there is no such znode, and empty if it is malformed.
func (w *Watcher) Reassignments(ctx context.Context) (Targets, error) {
	n, found, err := w.request(ctx, reassignmentsPath)
	if !found {
		return nil, err
	}
	_, entries, err := decodeReassignments(n)
	if err != nil {
		w.session.log.WithError(err).Warn("Ignoring a request for reassignments")
	}
	targets := Targets{}
	for _, entry := range entries {
		targets[TopicPartition(entry.partitionJSON)] = entry.Replicas
	}
	return targets, nil
}

// StrikeReassignments takes entries out of /admin/reassign_partitions, and deletes
// it when none is left, which is how Kafka's tools learn that they are done.
func (t *Term) StrikeReassignments(ctx context.Context, done Targets) error {
	for {
		n, err := t.session.get(ctx, reassignmentsPath)
		if isAbsent(err) {
			return nil
		} else if err != nil {
			return err
		}
		stored, entries, _ := decodeReassignments(n) // a malformed one has no entries
		rest := reassignmentsJSON{Version: stored.Version}
		last := map[partitionJSON][]int32{} // of a partition's entries, only this counts
		for _, entry := range entries {
			last[entry.partitionJSON] = entry.Replicas
		}
		for i, entry := range entries {
			if target, struck := done[TopicPartition(entry.partitionJSON)]; !struck || !slices.Equal(target, last[entry.partitionJSON]) {
				rest.Partitions = append(rest.Partitions, stored.Partitions[i])
			}
		}
		var data []byte
		if len(rest.Partitions) > 0 {
			if len(rest.Partitions) == len(entries) {
				return nil
			}
			data = encode(rest)
		}
		if settled, err := t.rewrite(ctx, n, data); settled || err != nil {
			return err
		}
	}
}
