package manage

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"gregor/tools/client"
)

// CheckNoTopicHidden fails if ACLs keep any topic of these brokers out of the lists that the user
// is given, since a verdict on what was listed would then pass for one on the whole cluster.
func (c Brokers) CheckNoTopicHidden(ctx context.Context, brokers []int32) error {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	// A broker's log dirs name every topic, to a user who may describe the cluster.
	hosted := map[string]bool{}
	for _, id := range brokers {
		if enforced, err := enforcesACLs(ctx, c.Broker(int(id))); !enforced {
			return err
		}
		response, err := kmsg.NewPtrDescribeLogDirsRequest().RequestWith(ctx, c.Broker(int(id)))
		if err != nil {
			return err
		}
		for _, dir := range response.Dirs {
			for _, topic := range dir.Topics {
				hosted[topic.Topic] = true
			}
		}
	}
	if len(hosted) == 0 {
		return nil
	}
	topics, err := c.Topics(ctx, slices.Sorted(maps.Keys(hosted)), false)
	for _, topic := range topics {
		if topic.ErrorCode == kerr.TopicAuthorizationFailed.Code {
			return fmt.Errorf("the topic %q is hidden from this user; ask for Describe on every topic", *topic.Topic)
		}
	}
	return err
}

// enforcesACLs fails for a user who may not describe the cluster. A broker that is too old to ask is taken to have none.
func enforcesACLs(ctx context.Context, broker kmsg.Requestor) (bool, error) {
	versions, err := kmsg.NewPtrApiVersionsRequest().RequestWith(ctx, broker)
	if err != nil || !kversion.FromApiVersionsResponse(versions).HasKey(kmsg.DescribeACLs.Int16()) {
		return false, err
	}
	request := kmsg.NewPtrDescribeACLsRequest()
	request.ResourceType, request.Operation, request.PermissionType = kmsg.ACLResourceTypeCluster, kmsg.ACLOperationAny, kmsg.ACLPermissionTypeAny
	response, err := request.RequestWith(ctx, broker)
	if err == nil {
		err = client.Refusal(response.ErrorCode, response.ErrorMessage)
	}
	if errors.Is(err, kerr.SecurityDisabled) {
		return false, nil
	}
	return err == nil, err
}
