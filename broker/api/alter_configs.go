package api

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/conf"
	"gregor/controller/admin"
	"gregor/protocol"
	"gregor/zkclient"
)

// Unlike Kafka, any broker takes changes to any other's settings, so that one which is down can be changed too.
// A broker setting that is unknown or would have no effect is refused, where Kafka stores it.
// APPEND and SUBTRACT start from the value in force, where Kafka starts from the built-in default.

type resource struct {
	kind kmsg.ConfigResourceType
	name string
}

// configChange is what a request asks of one resource.
type configChange struct {
	resource
	// replace drops the overrides that the operations do not name.
	replace    bool
	operations []configOperation
}

type configOperation = kmsg.IncrementalAlterConfigsRequestResourceConfig

func (s *session) alterConfigs(request *kmsg.AlterConfigsRequest, response *kmsg.AlterConfigsResponse) error {
	changes := make([]configChange, len(request.Resources))
	for i, wanted := range request.Resources {
		changes[i] = configChange{resource: resource{wanted.ResourceType, wanted.ResourceName}, replace: true}
		for _, config := range wanted.Configs {
			changes[i].operations = append(changes[i].operations, configOperation{Name: config.Name, Op: kmsg.IncrementalAlterConfigOpSet, Value: config.Value})
		}
	}
	return s.changeConfigs(changes, request.ValidateOnly, func(r resource, err error) {
		response.Resources = append(response.Resources, kmsg.AlterConfigsResponseResource{
			ResourceType: r.kind, ResourceName: r.name, ErrorCode: int16(protocol.CodeOf(err)), ErrorMessage: protocol.MessageOf(err),
		})
	})
}

func (s *session) incrementalAlterConfigs(request *kmsg.IncrementalAlterConfigsRequest, response *kmsg.IncrementalAlterConfigsResponse) error {
	changes := make([]configChange, len(request.Resources))
	for i, wanted := range request.Resources {
		changes[i] = configChange{resource: resource{wanted.ResourceType, wanted.ResourceName}, operations: wanted.Configs}
	}
	return s.changeConfigs(changes, request.ValidateOnly, func(r resource, err error) {
		response.Resources = append(response.Resources, kmsg.IncrementalAlterConfigsResponseResource{
			ResourceType: r.kind, ResourceName: r.name, ErrorCode: int16(protocol.CodeOf(err)), ErrorMessage: protocol.MessageOf(err),
		})
	})
}

// changeConfigs answers once for each resource, in order.
func (s *session) changeConfigs(changes []configChange, validateOnly bool, answer func(resource, error)) error {
	times := map[resource]int{}
	for _, change := range changes {
		times[change.resource]++
	}
	var unreached error
	for _, change := range changes {
		switch count := times[change.resource]; {
		case count > 1:
			answer(change.resource, protocol.Errorf(protocol.InvalidRequest, "%q is in the request more than once", change.name))
			delete(times, change.resource)
		case count == 1 && unreached != nil: // so that the request waits for ZooKeeper only once
			answer(change.resource, unreached)
		case count == 1:
			err := s.changeConfig(change, validateOnly)
			if answer(change.resource, err); protocol.CodeOf(err) == protocol.RequestTimedOut {
				unreached = protocol.Errorf(protocol.RequestTimedOut, "ZooKeeper is out of reach, so this change was not tried")
			}
		}
	}
	return nil
}

func (s *session) changeConfig(change configChange, validateOnly bool) error {
	if err := cmp.Or(s.checkConfigs(change.resource), checkOperations(change.operations)); err != nil {
		return err
	}
	return s.withZooKeeper(zooKeeperPatience, func(ctx context.Context, zk *zkclient.Session) error {
		switch change.kind {
		case kmsg.ConfigResourceTypeTopic:
			return admin.EditTopicConfig(ctx, zk, change.name, change.edit(func() ([]conf.Entry, error) {
				settings, err := admin.LiveSettings(ctx, zk, s.Settings)
				if err != nil {
					return nil, err
				}
				return settings.DescribeTopic(nil), nil
			}), validateOnly)
		case kmsg.ConfigResourceTypeBroker:
			id, err := admin.BrokerNamed(change.name)
			if err != nil {
				return err
			}
			if err := s.checkStoreLocations(id, change.operations); err != nil {
				return err
			}
			return admin.EditBrokerConfig(ctx, zk, id, change.edit(func() ([]conf.Entry, error) {
				shared, err := zk.BrokerConfigs(ctx, []int32{zkclient.AllBrokers})
				return s.Settings.With(conf.Dynamic{Cluster: shared.Found[zkclient.AllBrokers]}).Describe(), err
			}), validateOnly)
		}
		return hasNoSettings(change.kind)
	})
}

// checkStoreLocations lets a script name the keystore that this broker already uses, which is how Kafka is told to reload one.
func (s *session) checkStoreLocations(brokerID int32, operations []configOperation) error {
	for _, operation := range operations {
		if operation.Value == nil || brokerID != s.Settings.ID {
			continue
		}
		if err := s.Settings.CheckStoreLocation(operation.Name, *operation.Value); err != nil {
			return protocol.Errorf(protocol.InvalidConfig, "%v", err)
		}
	}
	return nil
}

func checkOperations(operations []configOperation) error {
	seen := map[string]bool{}
	for _, operation := range operations {
		switch {
		case seen[operation.Name]:
			return protocol.Errorf(protocol.InvalidRequest, "%q is changed more than once", operation.Name)
		case operation.Op < kmsg.IncrementalAlterConfigOpSet || operation.Op > kmsg.IncrementalAlterConfigOpSubtract:
			return protocol.Errorf(protocol.InvalidRequest, "there is no operation of type %d, as asked for %q", operation.Op, operation.Name)
		case operation.Value == nil && operation.Op != kmsg.IncrementalAlterConfigOpDelete:
			return protocol.Errorf(protocol.InvalidRequest, "%q has no value; give one, or delete it", operation.Name)
		}
		seen[operation.Name] = true
	}
	return nil
}

// edit calls inherited, for what the resource has without overrides, only to change a list.
func (c configChange) edit(inherited func() ([]conf.Entry, error)) admin.ConfigEdit {
	return func(config map[string]string) error {
		if c.replace {
			clear(config)
		}
		for _, operation := range c.operations {
			switch operation.Op {
			case kmsg.IncrementalAlterConfigOpSet:
				config[operation.Name] = *operation.Value
			case kmsg.IncrementalAlterConfigOpDelete:
				delete(config, operation.Name)
			default:
				entries, err := inherited()
				if err == nil {
					err = editList(config, operation, entries)
				}
				if err != nil {
					return err
				}
			}
		}
		return nil
	}
}

func editList(config map[string]string, operation configOperation, inherited []conf.Entry) error {
	i := slices.IndexFunc(inherited, func(e conf.Entry) bool { return e.Name == operation.Name && e.Type == conf.TypeList })
	if i < 0 {
		return protocol.Errorf(protocol.InvalidConfig, "%q is not a list, so nothing can be appended to it or subtracted from it", operation.Name)
	}
	text, overridden := config[operation.Name]
	if !overridden && inherited[i].Value != nil {
		text = *inherited[i].Value
	}
	items := conf.SplitList(text)
	present := make(map[string]bool, len(items))
	for _, item := range items {
		present[item] = true
	}
	appending := operation.Op == kmsg.IncrementalAlterConfigOpAppend
	for _, item := range conf.SplitList(*operation.Value) {
		if appending && !present[item] {
			items = append(items, item)
		}
		present[item] = appending
	}
	config[operation.Name] = strings.Join(slices.DeleteFunc(items, func(item string) bool { return !present[item] }), ",")
	return nil
}
