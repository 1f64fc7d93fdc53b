package admin

import (
	"gregor/protocol"
	"gregor/zkclient"
)

// Allowance is how many partitions one request may still create.
type Allowance struct {
	limit, left int
	admit       func(topic zkclient.Topic, from int) error
}

// NewAllowance allows that many partitions in all. Unless it is nil, admit has the
// last word on each topic, whose partitions are placed and are new from the given one on.
func NewAllowance(partitions int, admit func(topic zkclient.Topic, from int) error) *Allowance {
	if admit == nil {
		admit = func(zkclient.Topic, int) error { return nil }
	}
	return &Allowance{limit: partitions, left: partitions, admit: admit}
}

func (a *Allowance) check(partitions int) error {
	if partitions > a.left {
		return protocol.Errorf(protocol.InvalidPartitions,
			"%d more partitions are too many: one request may create %d in all (max.partitions.per.request)", partitions, a.limit)
	}
	return nil
}
