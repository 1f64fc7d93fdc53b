// Package manage reads and changes a cluster's settings and where its replicas
// are. Each call works through either brokers or ZooKeeper, so a tool is written once.
package manage

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tools/client"
	"gregor/zkclient"
)

// Cluster is implemented by Brokers and by ZooKeeper.
type Cluster interface {
	// Resources lists, in order, those of a kind that can be described.
	Resources(ctx context.Context, kind kmsg.ConfigResourceType) ([]Resource, error)
	// Describe returns each resource's settings by name. ZooKeeper knows only their own.
	Describe(ctx context.Context, resources ...Resource) (map[Resource][]Setting, error)
	// Alter makes each change whole or not at all. After an error, some may have been made.
	Alter(ctx context.Context, changes ...Change) error

	Layout(ctx context.Context) (Layout, error)
	// Reassign starts moves, and cancels those whose target is nil. After an error, some may have begun.
	Reassign(ctx context.Context, targets zkclient.Targets) error
}

// Run is Target.Run for work that is the same either way.
func Run(target *client.Target, work func(context.Context, Cluster) error) error {
	return target.Run(
		func(ctx context.Context, c *client.Client) error { return work(ctx, Brokers{c}) },
		func(ctx context.Context, session *zkclient.Session) error { return work(ctx, ZooKeeper{session}) })
}

// Resource is a topic, a broker, or without a name all brokers.
type Resource struct {
	Kind kmsg.ConfigResourceType
	Name string
}

// Topic returns a topic's resource.
func Topic(name string) Resource { return Resource{kmsg.ConfigResourceTypeTopic, name} }

// Broker returns the resource of a broker or of zkclient.AllBrokers.
func Broker(id int32) Resource {
	if id == zkclient.AllBrokers {
		return Resource{Kind: kmsg.ConfigResourceTypeBroker}
	}
	return Resource{kmsg.ConfigResourceTypeBroker, strconv.Itoa(int(id))}
}

// IsTopic tells a topic from brokers.
func (r Resource) IsTopic() bool { return r.Kind == kmsg.ConfigResourceTypeTopic }

func (r Resource) String() string {
	switch {
	case r.IsTopic():
		return fmt.Sprintf("topic %q", r.Name)
	case r.Name == "":
		return "the default of all brokers"
	}
	return "broker " + r.Name
}

// ownSource is that of the settings which were made on the resource itself.
func (r Resource) ownSource() kmsg.ConfigSource {
	switch {
	case r.IsTopic():
		return kmsg.ConfigSourceDynamicTopicConfig
	case r.Name == "":
		return kmsg.ConfigSourceDynamicDefaultBrokerConfig
	}
	return kmsg.ConfigSourceDynamicBrokerConfig
}

// Setting is one of a resource's.
type Setting struct {
	Name string
	// Value is nil if it is unset or sensitive.
	Value *string
	// Own says that it was set on the resource itself, and not inherited.
	Own       bool
	Sensitive bool
	Synonyms  []kmsg.DescribeConfigsResponseResourceConfigConfigSynonym
}

// Own returns the values that were set on the resource itself. A sensitive one is empty.
func Own(settings []Setting) map[string]string {
	own := map[string]string{}
	for _, setting := range settings {
		if setting.Own {
			if own[setting.Name] = ""; setting.Value != nil {
				own[setting.Name] = *setting.Value
			}
		}
	}
	return own
}

// Change sets some of a resource's own settings, removes some, and keeps the rest.
type Change struct {
	Resource
	Set    map[string]string
	Remove []string
}

// Layout is where every replica is.
type Layout struct {
	// Racks has an entry for each live broker.
	Racks      map[int32]string
	Partitions map[zkclient.TopicPartition]Partition
}

// Partition is one of a Layout's.
type Partition struct {
	zkclient.Assignment
	// Busy says that a reassignment has been asked for and is not over.
	Busy bool
	// Leader is known only through brokers.
	Leader int32
}

// Live returns the ids of the live brokers in order.
func (l Layout) Live() []int32 { return slices.Sorted(maps.Keys(l.Racks)) }

// IsLive reports whether a broker is.
func (l Layout) IsLive(id int32) bool {
	_, live := l.Racks[id]
	return live
}

// Names returns every partition in order.
func (l Layout) Names() []zkclient.TopicPartition {
	return slices.SortedFunc(maps.Keys(l.Partitions), zkclient.TopicPartition.Compare)
}

// Busy returns, in order, the partitions that are being reassigned.
func (l Layout) Busy() []zkclient.TopicPartition {
	return slices.DeleteFunc(l.Names(), func(name zkclient.TopicPartition) bool { return !l.Partitions[name].Busy })
}

// CheckExist fails unless all of the partitions exist.
func (l Layout) CheckExist(names []zkclient.TopicPartition) error {
	for _, name := range names {
		if _, exists := l.Partitions[name]; !exists {
			return fmt.Errorf("topic %q has no partition %d, or does not exist; see kafka-topics.sh --describe", name.Topic, name.Partition)
		}
	}
	return nil
}

// UnknownTopic returns the error for a topic that does not exist.
func UnknownTopic(name string) error {
	return fmt.Errorf("topic %q does not exist; see kafka-topics.sh --list for those that do", name)
}
