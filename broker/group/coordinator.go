// Package group is the coordinator of consumer groups: Kafka's classic membership
// protocol, and the offsets that groups commit to __consumer_offsets.
//
// The protocol is a machine without I/O for each group. A shard runs the machines
// of one partition under one lock, with a timer for each group that has members.
package group

import (
	"context"

	"gregor/broker/coordinator"
	"gregor/broker/metadata"
	"gregor/conf"
	"gregor/controller/admin"
	"gregor/protocol"
	"gregor/zkclient"
)

// Options are what the coordinator takes from its broker. All are required.
type Options struct {
	coordinator.Options
	Settings *conf.Groups
	// ZooKeeper returns the broker's session, waiting for one if need be.
	ZooKeeper func(context.Context) (*zkclient.Session, error)
}

// Coordinator serves the groups whose partitions this broker leads. Its errors carry the codes to answer with.
type Coordinator struct {
	settings       *conf.Groups
	metadata       *metadata.Cache
	shards         *coordinator.Table[*shard]
	auditor        *auditor
	budget         *coordinator.Budget
	maxMemberBytes int
}

// New returns a coordinator that must be told of each TenureChanged, and closed.
func New(options Options) *Coordinator {
	c := &Coordinator{settings: options.Settings, metadata: options.Metadata, auditor: startAuditor(options)}
	c.budget = coordinator.NewBudget("group.coordinator.max.bytes", options.Limits.GroupBytes, options.Logger)
	c.maxMemberBytes = options.Limits.MemberMetadataBytes
	c.shards = coordinator.NewTable(admin.OffsetsTopic, options.Options, c.newShard)
	return c
}

// TenureChanged loads or unloads a partition's groups, according to whether this broker now leads it.
func (c *Coordinator) TenureChanged(tp protocol.TopicPartition) { c.shards.TenureChanged(tp) }

// Close unloads every group.
func (c *Coordinator) Close() {
	c.shards.Close()
	c.auditor.close()
}

// lock returns a group's shard, locked. The empty id is legal, though only for keeping offsets.
func (c *Coordinator) lock(id string) (*shard, error) {
	if len(id) > protocol.MaxStringBytes {
		return nil, protocol.InvalidGroupID
	}
	return locked(c.shards.For(id))
}
