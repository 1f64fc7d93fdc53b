// Package zkgroup is the consumer group of Kafka 0.8 to 1.1, which has no
// coordinator. Members register in ZooKeeper, each works out the same assignment
// from the registrations, and each claims its part as the owners before it let go.
package zkgroup

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"gregor/protocol"
	"gregor/tools/cli"
	"gregor/zkclient"
)

// Offsets holds the next offset to read in each partition.
type Offsets = map[protocol.TopicPartition]int64

// FindBrokers sets bootstrap.servers to the brokers that are registered in ZooKeeper.
func FindBrokers(ctx context.Context, session *zkclient.Session, properties *cli.Properties) error {
	brokers, err := session.Brokers(ctx)
	if err != nil {
		return err
	}
	if len(brokers) == 0 {
		return errors.New("no broker is registered in ZooKeeper; start one, or add the cluster's /chroot to --zookeeper")
	}
	wanted := strings.ToUpper(properties.String("security.protocol", "PLAINTEXT"))
	var addresses []string
	for _, broker := range brokers {
		for _, endpoint := range broker.Endpoints {
			if endpoint.SecurityProtocol == wanted {
				addresses = append(addresses, endpoint.Address())
			}
		}
	}
	if len(addresses) == 0 {
		return fmt.Errorf("no broker has a %q listener; set security.protocol in the client properties", wanted)
	}
	properties.Set("bootstrap.servers", strings.Join(addresses, ","))
	return nil
}

// Committed returns the offsets that a group has stored for some partitions.
func Committed(ctx context.Context, session *zkclient.Session, group string, partitions []protocol.TopicPartition) (Offsets, error) {
	stored, err := session.ConsumerOffsets(ctx, group, partitions)
	for _, unreadable := range stored.Unreadable {
		return nil, fmt.Errorf("%w; set it with kafka-consumer-groups.sh --zookeeper --reset-offsets", unreadable)
	}
	offsets := Offsets{}
	for p, offset := range stored.Found {
		if offset >= 0 {
			offsets[p] = offset
		}
	}
	return offsets, err
}

// Commit stores a group's offsets.
func Commit(ctx context.Context, session *zkclient.Session, group string, offsets Offsets) error {
	return session.SetConsumerOffsets(ctx, group, offsets)
}

// Owners returns the stream that owns each of the partitions that has an owner.
func Owners(ctx context.Context, session *zkclient.Session, group string, partitions []protocol.TopicPartition) (map[protocol.TopicPartition]string, error) {
	return session.PartitionOwners(ctx, group, partitions)
}
