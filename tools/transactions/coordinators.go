package transactions

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/controller/admin"
	"gregor/protocol"
	"gregor/tools/client"
	"gregor/tools/coordinators"
	"gregor/tools/listing"
	"gregor/tools/offsets"
)

type listed struct {
	TransactionalID string `json:"transactionalId"`
	Coordinator     int32  `json:"coordinator"`
	ProducerID      int64  `json:"producerId"`
	State           string `json:"transactionState"`
}

func (o *options) list(ctx context.Context) error {
	rows, err := o.listIDs(ctx, nil)
	if err != nil {
		return err
	}
	// The filter is applied here, as brokers before Kafka 3.8 do not take it.
	if o.durationFilter >= 0 {
		described, err := o.describeIDs(ctx, idsOf(rows))
		if err != nil {
			return err
		}
		rows = slices.DeleteFunc(rows, func(row listed) bool {
			d := described[row.TransactionalID]
			return len(d.partitions) == 0 || d.DurationMs == nil || *d.DurationMs <= o.durationFilter
		})
	}
	return printTable(o.cmd, rows,
		column("TransactionalId", func(r listed) string { return r.TransactionalID }),
		column("Coordinator", func(r listed) string { return listing.Number(r.Coordinator) }),
		column("ProducerId", func(r listed) string { return listing.Number(r.ProducerID) }),
		column("TransactionState", func(r listed) string { return r.State }),
	)
}

// listIDs returns, sorted, the transactional ids of some producers, or for nil of all.
func (o *options) listIDs(ctx context.Context, producers []int64) ([]listed, error) {
	return coordinators.Await(ctx, func() ([]listed, error) { return o.listOnce(ctx, producers) })
}

func (o *options) listOnce(ctx context.Context, producers []int64) ([]listed, error) {
	request := kmsg.NewPtrListTransactionsRequest()
	request.ProducerIDFilters = producers
	var rows []listed
	for _, shard := range o.client.RequestSharded(ctx, request) {
		response, _ := shard.Resp.(*kmsg.ListTransactionsResponse)
		if shard.Err == nil {
			shard.Err = kerr.ErrorForCode(response.ErrorCode)
		}
		if shard.Err != nil {
			return nil, fmt.Errorf("cannot list the transactions of broker %d: %w", shard.Meta.NodeID, client.Explain(shard.Err))
		}
		for _, t := range response.TransactionStates {
			rows = append(rows, listed{t.TransactionalID, shard.Meta.NodeID, t.ProducerID, t.TransactionState})
		}
	}
	slices.SortFunc(rows, func(a, b listed) int { return cmp.Compare(a.TransactionalID, b.TransactionalID) })
	return rows, nil
}

func idsOf(rows []listed) []string {
	ids := make([]string, len(rows))
	for i, row := range rows {
		ids[i] = row.TransactionalID
	}
	return ids
}

type description struct {
	Coordinator     int32    `json:"coordinatorId"`
	TransactionalID string   `json:"transactionalId"`
	ProducerID      int64    `json:"producerId"`
	ProducerEpoch   int16    `json:"producerEpoch"`
	State           string   `json:"transactionState"`
	TimeoutMs       int32    `json:"transactionTimeoutMs"`
	StartMs         *int64   `json:"currentTransactionStartTimeMs"`
	DurationMs      *int64   `json:"transactionDurationMs"`
	Partitions      []string `json:"topicPartitions"`

	partitions []protocol.TopicPartition
}

func (o *options) describe(ctx context.Context) error {
	exist, err := coordinators.Exist(ctx, o.client, admin.TransactionStateTopic)
	var described map[string]description
	if exist {
		described, err = o.describeIDs(ctx, []string{o.transactionalID})
	}
	if err != nil {
		return err
	}
	d, found := described[o.transactionalID]
	if !found {
		return fmt.Errorf("the transactional id %q does not exist; see the action list", o.transactionalID)
	}
	return printTable(o.cmd, []description{d},
		column("CoordinatorId", func(d description) string { return listing.Number(d.Coordinator) }),
		column("TransactionalId", func(d description) string { return d.TransactionalID }),
		column("ProducerId", func(d description) string { return listing.Number(d.ProducerID) }),
		column("ProducerEpoch", func(d description) string { return listing.Number(d.ProducerEpoch) }),
		column("TransactionState", func(d description) string { return d.State }),
		column("TransactionTimeoutMs", func(d description) string { return listing.Number(d.TimeoutMs) }),
		column("CurrentTransactionStartTimeMs", func(d description) string { return listing.Optional(d.StartMs, none) }),
		column("TransactionDurationMs", func(d description) string { return listing.Optional(d.DurationMs, none) }),
		column("TopicPartitions", func(d description) string { return strings.Join(d.Partitions, ",") }),
	)
}

// describeIDs leaves out the ids that no coordinator knows.
func (o *options) describeIDs(ctx context.Context, ids []string) (map[string]description, error) {
	return coordinators.Await(ctx, func() (map[string]description, error) { return o.describeOnce(ctx, ids) })
}

func (o *options) describeOnce(ctx context.Context, ids []string) (map[string]description, error) {
	described := map[string]description{}
	if len(ids) == 0 {
		return described, nil
	}
	request := kmsg.NewPtrDescribeTransactionsRequest()
	request.TransactionalIDs = ids
	for _, shard := range o.client.RequestSharded(ctx, request) {
		if shard.Err != nil {
			return nil, fmt.Errorf("cannot ask a transaction coordinator: %w", client.Explain(shard.Err))
		}
		for _, t := range shard.Resp.(*kmsg.DescribeTransactionsResponse).TransactionStates {
			if t.ErrorCode == kerr.TransactionalIDNotFound.Code {
				continue
			}
			if err := kerr.ErrorForCode(t.ErrorCode); err != nil {
				return nil, fmt.Errorf("cannot describe the transactional id %q: %w", t.TransactionalID, client.Explain(err))
			}
			described[t.TransactionalID] = newDescription(shard.Meta.NodeID, t)
		}
	}
	return described, nil
}

func newDescription(coordinator int32, t kmsg.DescribeTransactionsResponseTransactionState) description {
	topics := map[string][]int32{}
	for _, topic := range t.Topics {
		topics[topic.Topic] = topic.Partitions
	}
	d := description{
		Coordinator: coordinator, TransactionalID: t.TransactionalID, ProducerID: t.ProducerID, ProducerEpoch: t.ProducerEpoch,
		State: t.State, TimeoutMs: t.TimeoutMillis, Partitions: []string{}, partitions: offsets.Flatten(topics),
	}
	for _, p := range d.partitions {
		d.Partitions = append(d.Partitions, p.String())
	}
	if t.StartTimestamp >= 0 {
		d.StartMs, d.DurationMs = &t.StartTimestamp, new(time.Now().UnixMilli()-t.StartTimestamp)
	}
	return d
}
