package groups

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"gregor/protocol"
	"gregor/tools/listing"
	"gregor/tools/offsets"
)

// lagRow is a group's place in one partition, or a member that has none.
type lagRow struct {
	Group      string `json:"group"`
	Topic      string `json:"topic,omitempty"`
	Partition  *int32 `json:"partition"`
	Offset     *int64 `json:"currentOffset"`
	End        *int64 `json:"logEndOffset"`
	Lag        *int64 `json:"lag"`
	ConsumerID string `json:"consumerId,omitempty"`
	Host       string `json:"host,omitempty"`
	ClientID   string `json:"clientId,omitempty"`
}

func (r lagRow) of(m member) lagRow {
	r.ConsumerID, r.Host, r.ClientID = m.id, m.host, m.clientID
	return r
}

func (g group) owners() map[protocol.TopicPartition]member {
	owners := map[protocol.TopicPartition]member{}
	for _, m := range g.members {
		for _, p := range m.partitions {
			owners[p] = m
		}
	}
	return owners
}

// lagRows has a row for each partition that the group is assigned or has an offset in.
func lagRows(ctx context.Context, c *cluster, g group) ([]lagRow, error) {
	committed, err := c.store.committed(ctx, g.name)
	if err != nil {
		return nil, err
	}
	owners := g.owners()
	partitions := slices.AppendSeq(slices.Collect(maps.Keys(committed)), maps.Keys(owners))
	slices.SortFunc(partitions, protocol.TopicPartition.Compare)
	rows, err := c.measureLag(ctx, g.name, slices.Compact(partitions), committed, owners)
	for _, m := range g.members {
		if len(m.partitions) == 0 {
			rows = append(rows, lagRow{Group: g.name}.of(m))
		}
	}
	return rows, err
}

// measureLag returns a row for each partition even if it fails to find some of their ends.
// They are looked up after the offsets were read, so that no lag is negative.
func (c *cluster) measureLag(ctx context.Context, group string, partitions []protocol.TopicPartition,
	committed offsetMap, owners map[protocol.TopicPartition]member,
) ([]lagRow, error) {
	ends, err := c.listOffsets(ctx, partitions, offsets.Latest)
	rows := make([]lagRow, len(partitions))
	for i, p := range partitions {
		row := lagRow{Group: group, Topic: p.Topic, Partition: &p.Partition, Offset: lookUp(committed, p), End: lookUp(ends, p)}
		if row.Offset != nil && row.End != nil {
			row.Lag = new(*row.End - *row.Offset)
		}
		rows[i] = row.of(owners[p])
	}
	return rows, err
}

func (c *cluster) listOffsets(ctx context.Context, partitions []protocol.TopicPartition, time int64) (offsetMap, error) {
	brokers, err := c.brokers(ctx)
	if err != nil {
		return nil, err
	}
	return offsets.List(ctx, brokers, partitions, offsets.Query{Time: time})
}

func lookUp(offsets offsetMap, p protocol.TopicPartition) *int64 {
	if offset, found := offsets[p]; found {
		return &offset
	}
	return nil
}

// lagText is Kafka 0.11's table for the flags that it had, and else 3.9's, which names the group.
func (o *options) lagText(rows []lagRow) string {
	var (
		topic    = func(r lagRow) string { return cmp.Or(r.Topic, none) }
		lag      = func(r lagRow) string { return listing.Optional(r.Lag, none) }
		consumer = func(r lagRow) string { return cmp.Or(r.ConsumerID, none) }
		host     = func(r lagRow) string { return cmp.Or(r.Host, none) }

		partition = listing.Fixed("PARTITION", 10, func(r lagRow) string { return listing.Optional(r.Partition, none) })
		offset    = listing.Fixed("CURRENT-OFFSET", 15, func(r lagRow) string { return listing.Optional(r.Offset, none) })
		end       = listing.Fixed("LOG-END-OFFSET", 15, func(r lagRow) string { return listing.Optional(r.End, none) })
		clientID  = listing.Fixed("CLIENT-ID", 0, func(r lagRow) string { return cmp.Or(r.ClientID, none) })
	)
	if o.several() || o.given("offsets") {
		return listing.Table(rows, " ", "\n", listing.Growing("GROUP", 15, func(r lagRow) string { return r.Group }),
			listing.Growing("TOPIC", 15, topic), partition, offset, end, listing.Fixed("LAG", 15, lag),
			listing.Growing("CONSUMER-ID", 15, consumer), listing.Growing("HOST", 15, host), clientID)
	}
	columns := []listing.Column[lagRow]{listing.Fixed("TOPIC", 30, topic), partition, offset, end, listing.Fixed("LAG", 10, lag)}
	if o.given("zookeeper") {
		return listing.Table(rows, " ", "\n", append(columns, listing.Fixed("CONSUMER-ID", 50, consumer))...)
	}
	// Kafka has 50 and no space, and so runs a long id into the host.
	return listing.Table(rows, " ", "\n", append(columns, listing.Fixed("CONSUMER-ID", 49, consumer), listing.Fixed("HOST", 30, host), clientID)...)
}
