package groups

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"gregor/controller/admin"
	"gregor/protocol"
	"gregor/tools/client"
	"gregor/tools/coordinators"
	"gregor/tools/offsets"
)

// brokerStore holds the groups that brokers coordinate.
type brokerStore struct{ client *client.Client }

func (s brokerStore) admin() *kadm.Client { return kadm.NewClient(s.client.Client) }

// isConsumers tells consumer groups from others, such as Connect's. One that only holds offsets has no type.
func isConsumers(protocolType string) bool { return protocolType == "" || protocolType == "consumer" }

func (s brokerStore) list(ctx context.Context) ([]listedGroup, error) {
	all, err := coordinators.Await(ctx, func() (kadm.ListedGroups, error) {
		all, err := s.admin().ListGroups(ctx)
		return all, firstCause(err)
	})
	if err != nil {
		return nil, fmt.Errorf("cannot list the groups of every broker: %w", client.Explain(err))
	}
	var listed []listedGroup
	for _, g := range all.Sorted() {
		if isConsumers(g.ProtocolType) {
			listed = append(listed, listedGroup{g.Group, known(groupTypes, cmp.Or(g.GroupType, "classic")), cmp.Or(g.State, "Unknown")})
		}
	}
	return listed, nil
}

func (s brokerStore) describe(ctx context.Context, names []string) ([]group, error) {
	groups := make([]group, len(names))
	for i, name := range names {
		groups[i] = group{name: name, state: dead}
	}
	if exist, err := coordinators.Exist(ctx, s.client, admin.OffsetsTopic); !exist || len(names) == 0 {
		return groups, err
	}
	described, err := coordinators.Await(ctx, func() (kadm.DescribedGroups, error) {
		described, err := s.admin().DescribeGroups(ctx, names...)
		return described, cmp.Or(firstCause(err), described.Error())
	})
	for i, name := range names {
		switch d, found := described[name]; {
		case errors.Is(d.Err, kerr.GroupIDNotFound):
		case !found || d.Err != nil:
			groups[i].err = fmt.Errorf("cannot describe group %q: %w", name, client.Explain(cmp.Or[error](d.Err, err, kerr.CoordinatorNotAvailable)))
		case !isConsumers(d.ProtocolType):
			groups[i].err = fmt.Errorf("group %q is not a consumer group; its protocol is %q", name, d.ProtocolType)
		default:
			groups[i] = group{name: name, state: d.State, strategy: d.Protocol, coordinator: d.Coordinator, members: membersOf(d)}
		}
	}
	return groups, nil
}

func membersOf(d kadm.DescribedGroup) []member {
	members := make([]member, len(d.Members))
	for i, m := range d.Members {
		members[i] = member{id: m.MemberID, host: m.ClientHost, clientID: m.ClientID}
		if m.InstanceID != nil {
			members[i].instanceID = *m.InstanceID
		}
		if assignment, ok := m.Assigned.AsConsumer(); ok {
			topics := map[string][]int32{}
			for _, topic := range assignment.Topics {
				topics[topic.Topic] = topic.Partitions
			}
			members[i].partitions = offsets.Flatten(topics)
		}
	}
	return members
}

func (s brokerStore) committed(ctx context.Context, group string) (offsetMap, error) {
	if exist, err := coordinators.Exist(ctx, s.client, admin.OffsetsTopic); !exist {
		return nil, err
	}
	fetched, err := coordinators.Await(ctx, func() (kadm.OffsetResponses, error) {
		fetched, err := s.admin().FetchOffsets(ctx, group)
		return fetched, cmp.Or(err, fetched.Error())
	})
	if err != nil {
		return nil, fmt.Errorf("cannot read the offsets of group %q: %w", group, client.Explain(err))
	}
	committed := offsetMap{}
	fetched.Each(func(o kadm.OffsetResponse) {
		if o.At >= 0 {
			committed[protocol.TopicPartition{Topic: o.Topic, Partition: o.Partition}] = o.At
		}
	})
	return committed, nil
}

func (s brokerStore) commit(ctx context.Context, group string, offsets offsetMap) error {
	var request kadm.Offsets
	for p, offset := range offsets {
		request.Add(kadm.Offset{Topic: p.Topic, Partition: p.Partition, At: offset, LeaderEpoch: -1})
	}
	_, err := coordinators.Await(ctx, func() (kadm.OffsetResponses, error) {
		responses, err := s.admin().CommitOffsets(ctx, group, request)
		return responses, cmp.Or(err, responses.Error())
	})
	switch {
	case errors.Is(err, kerr.UnknownMemberID), errors.Is(err, kerr.RebalanceInProgress), errors.Is(err, kerr.IllegalGeneration):
		return active(group) // a consumer has joined since it was described
	case err != nil:
		return fmt.Errorf("cannot set the offsets of group %q: %w", group, client.Explain(err))
	}
	return nil
}

func (s brokerStore) delete(ctx context.Context, group string) error {
	response, err := s.admin().DeleteGroup(ctx, group)
	return groupRefusal(group, cmp.Or(response.Err, firstCause(err)))
}

// deleteOffsets returns the outcome for each partition.
func (s brokerStore) deleteOffsets(ctx context.Context, group string, partitions []protocol.TopicPartition) (kadm.DeleteOffsetsResponses, error) {
	var set kadm.TopicsSet
	for _, p := range partitions {
		set.Add(p.Topic, p.Partition)
	}
	outcomes, err := s.admin().DeleteOffsets(ctx, group, set)
	return outcomes, groupRefusal(group, err)
}

// firstCause unwraps the failures of a request that went to several brokers.
func firstCause(err error) error {
	if shards, ok := errors.AsType[*kadm.ShardErrors](err); ok && len(shards.Errs) > 0 {
		return shards.Errs[0].Err
	}
	return err
}

func groupRefusal(group string, err error) error {
	switch {
	case errors.Is(err, kerr.GroupIDNotFound):
		return missing(group)
	case errors.Is(err, kerr.NonEmptyGroup):
		return active(group)
	case err != nil:
		return fmt.Errorf("group %q: %w", group, client.Explain(err))
	}
	return nil
}
