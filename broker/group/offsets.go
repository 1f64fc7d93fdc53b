package group

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"gregor/protocol"
)

const noOffset, noLeaderEpoch, noTime = -1, -1, -1

// offset is a group's position in one partition. It takes 32 bytes, since there may be millions.
type offset struct {
	partition, leaderEpoch int32
	next                   int64
	committedAt            int64 // in Unix milliseconds
	*details
}

// details is what the offsets of one commit usually have in common, and so share. It never changes.
type details struct {
	topic    *topic
	metadata string
	// expiresAt is noTime unless an older client or broker chose it.
	expiresAt int64
}

func (o offset) topicPartition() protocol.TopicPartition {
	return protocol.TopicPartition{Topic: o.topic.name, Partition: o.partition}
}

// offsets holds a run of offsets for each topic. Runs are sorted by name and never empty, and each is sorted by partition.
type offsets [][]offset

func (t offsets) run(name string) (int, bool) {
	return slices.BinarySearchFunc(t, name, func(run []offset, name string) int { return strings.Compare(run[0].topic.name, name) })
}

func search(run []offset, partition int32) (int, bool) {
	// Most groups read every partition of their topics.
	if i := int(partition); i >= 0 && i < len(run) && run[i].partition == partition {
		return i, true
	}
	if run[len(run)-1].partition < partition {
		return len(run), false
	}
	return slices.BinarySearchFunc(run, partition, func(o offset, partition int32) int { return cmp.Compare(o.partition, partition) })
}

func (t offsets) get(tp protocol.TopicPartition) (offset, bool) {
	if i, found := t.run(tp.Topic); found {
		if j, found := search(t[i], tp.Partition); found {
			return t[i][j], true
		}
	}
	return offset{}, false
}

// put returns the weight that it adds.
func (t *offsets) put(o offset) (growth int) {
	i, found := t.run(o.topic.name)
	if !found {
		*t = slices.Insert(*t, i, []offset{o})
		return o.weight()
	}
	run := &(*t)[i]
	j, found := search(*run, o.partition)
	if !found {
		*run = slices.Insert(*run, j, o)
		return o.weight()
	}
	growth, (*run)[j] = o.weight()-(*run)[j].weight(), o
	return growth
}

// remove returns the weight that it frees.
func (t *offsets) remove(tp protocol.TopicPartition) (freed int) {
	i, found := t.run(tp.Topic)
	if !found {
		return 0
	}
	run := &(*t)[i]
	if j, found := search(*run, tp.Partition); found {
		freed = (*run)[j].weight()
		*run = slices.Delete(*run, j, j+1)
	}
	if len(*run) == 0 {
		*t = slices.Delete(*t, i, i+1)
	}
	return freed
}

func (t offsets) all() iter.Seq[offset] {
	return func(yield func(offset) bool) {
		for _, run := range t {
			for _, o := range run {
				if !yield(o) {
					return
				}
			}
		}
	}
}
