package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var errNoController = errors.New("there is no controller")

// A view is what one broker says of the cluster, and of a topic if one was asked for.
type view struct {
	addrs      map[int32]string // of the live brokers
	controller string
	partitions []kmsg.MetadataResponseTopicPartition
}

func look(ctx context.Context, addr string, topics ...string) (view, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{} // nil would ask for all
	for _, name := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	response, err := ask[*kmsg.MetadataResponse](ctx, addr, request)
	if err != nil {
		return view{}, err
	}
	v := view{addrs: map[int32]string{}}
	for _, b := range response.Brokers {
		v.addrs[b.NodeID] = net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
	}
	v.controller = v.addrs[response.ControllerID]
	for _, t := range response.Topics {
		v.partitions = append(v.partitions, t.Partitions...)
	}
	return v, nil
}

// checkServing fails until the broker at addr knows so many brokers, and a controller.
func checkServing(ctx context.Context, addr string, brokers int) error {
	v, err := look(ctx, addr)
	switch {
	case err != nil:
		return err
	case v.controller == "":
		return errNoController
	case len(v.addrs) < brokers:
		return fmt.Errorf("only %d of %d brokers are live", len(v.addrs), brokers)
	}
	return nil
}

func (t topic) controllerAddr(ctx context.Context) (string, error) {
	v, err := look(ctx, t.addr)
	if err == nil && v.controller == "" {
		err = errNoController
	}
	return v.controller, err
}

func (t topic) describe(ctx context.Context) (view, error) {
	v, err := look(ctx, t.addr, t.name)
	if err == nil && len(v.partitions) != t.partitions {
		err = fmt.Errorf("describing a topic: %w", errWrongPartitions)
	}
	return v, err
}

// leaders returns the address of each partition's leader, by its number.
func (t topic) leaders(ctx context.Context) ([]string, error) {
	v, err := t.describe(ctx)
	if err != nil {
		return nil, err
	}
	leaders := make([]string, t.partitions)
	for _, p := range v.partitions {
		if leaders[p.Partition] = v.addrs[p.Leader]; leaders[p.Partition] == "" {
			return nil, fmt.Errorf("partition %d has no leader", p.Partition)
		}
	}
	return leaders, nil
}

func (t topic) checkInSync(ctx context.Context) error {
	v, err := t.describe(ctx)
	for _, p := range v.partitions {
		if len(p.ISR) < t.replicas {
			return fmt.Errorf("partition %d has only %v in sync", p.Partition, p.ISR)
		}
	}
	return err
}
