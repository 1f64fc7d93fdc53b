package groups

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gregor/protocol"
	"gregor/tools/cli"
	"gregor/tools/listing"
	"gregor/tools/offsets"
)

type newOffset struct {
	Group     string `json:"group"`
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"newOffset"`
}

// reset moves the offsets of groups, each either wholly or not at all.
type reset struct {
	*options
	scope  scope // nil for all topics
	target target
	plan   plan // from --from-file, or nil
}

func (o *options) reset() (work, error) {
	_, err := cli.OneOf(o.cmd, "group", "all-groups")
	if err = errors.Join(err, cli.Exclude(o.cmd, "execute", "dry-run"), cli.Exclude(o.cmd, "export", "json")); err != nil {
		return nil, err
	}
	r := &reset{options: o}
	flag, err := cli.OneOf(o.cmd, targetFlags...)
	if err != nil {
		return nil, err
	}
	if flag == "from-file" {
		r.plan, err = readPlan(o.cmd.Flag(flag).Value.String(), o.groups)
	} else {
		r.target, err = o.parseTarget(flag)
	}
	if err != nil {
		return nil, err
	}
	if _, err := cli.OneOf(o.cmd, "topic", "all-topics"); err != nil && (r.plan == nil || o.given("topic")) {
		return nil, err
	}
	r.scope, err = parseScope(o.topics)
	return r.run, err
}

func (r *reset) run(ctx context.Context, c *cluster) error {
	names, err := r.groupNames(ctx, c)
	if err != nil {
		return err
	}
	if r.plan != nil && r.given("all-groups") {
		names = slices.Sorted(maps.Keys(r.plan))
	}
	var rows []newOffset
	outcome := r.eachGroup(ctx, c, names, func(g group) error {
		if g.state != empty && g.state != dead {
			return active(g.name)
		}
		planned, err := r.offsetsFor(ctx, c, g.name)
		if err == nil && r.given("execute") && len(planned) > 0 {
			err = c.store.commit(ctx, g.name, planned)
		}
		if err != nil {
			return err
		}
		for _, p := range sortedPartitions(planned) {
			rows = append(rows, newOffset{g.name, p.Topic, p.Partition, planned[p]})
		}
		return nil
	})
	if len(rows) > 0 && !r.given("execute", "dry-run", "export") {
		cli.Warn(r.cmd, "nothing has been changed; add --execute to make this reset")
	}
	return finish(r.cmd, rows, outcome, r.text)
}

func sortedPartitions(offsets offsetMap) []protocol.TopicPartition {
	return slices.SortedFunc(maps.Keys(offsets), protocol.TopicPartition.Compare)
}

// offsetsFor returns a group's new offsets, each within its log.
func (r *reset) offsetsFor(ctx context.Context, c *cluster, group string) (offsetMap, error) {
	partitions, err := r.partitionsFor(ctx, c, group)
	if err != nil {
		return nil, err
	}
	logs := logs{cluster: c, group: group, partitions: partitions}
	if logs.starts, err = c.listOffsets(ctx, partitions, offsets.Earliest); err != nil {
		return nil, err
	}
	if logs.ends, err = c.listOffsets(ctx, partitions, offsets.Latest); err != nil {
		return nil, err
	}
	wanted := r.plan[group]
	if r.plan == nil {
		if wanted, err = r.target(ctx, logs); err != nil {
			return nil, err
		}
	}
	planned := offsetMap{}
	for _, p := range partitions {
		start, end := lookUp(logs.starts, p), lookUp(logs.ends, p)
		if start == nil || end == nil {
			cli.Warn(r.cmd, "%s has been deleted; leaving it out", p)
			continue
		}
		if planned[p] = min(max(wanted[p], *start), *end); planned[p] != wanted[p] {
			cli.Warn(r.cmd, "offset %d is outside %s, which runs from %d to %d; using %d", wanted[p], p, *start, *end, planned[p])
		}
	}
	return planned, nil
}

func (r *reset) partitionsFor(ctx context.Context, c *cluster, group string) ([]protocol.TopicPartition, error) {
	switch {
	case r.plan != nil:
		listed := slices.DeleteFunc(sortedPartitions(r.plan[group]), func(p protocol.TopicPartition) bool { return r.scope != nil && !r.scope.contains(p) })
		if len(listed) == 0 {
			return nil, fmt.Errorf("the file has no row for group %q%s; check the names", group, r.scopeText())
		}
		return scope(listed).partitions(ctx, c)
	case r.scope != nil:
		return r.scope.partitions(ctx, c)
	}
	committed, err := c.store.committed(ctx, group)
	if err == nil && len(committed) == 0 && r.given("group") {
		err = fmt.Errorf("group %q has no offsets for --all-topics to go by; check its name, or give --topic", group)
	}
	return sortedPartitions(committed), err
}

func (r *reset) scopeText() string {
	if r.scope == nil {
		return ""
	}
	return " in " + strings.Join(r.topics, " or ")
}

func (r *reset) text(rows []newOffset) string {
	columns := []listing.Column[newOffset]{
		listing.Fixed("GROUP", 30, func(n newOffset) string { return n.Group }),
		listing.Fixed("TOPIC", 30, func(n newOffset) string { return n.Topic }),
		listing.Fixed("PARTITION", 10, func(n newOffset) string { return listing.Number(n.Partition) }),
		listing.Fixed("NEW-OFFSET", 15, func(n newOffset) string { return listing.Number(n.Offset) }),
	}
	if !r.several() {
		columns = columns[1:]
	}
	if !r.given("export") {
		return "\n" + listing.Table(rows, " ", "\n", columns...)
	}
	records := make([][]string, len(rows))
	for i, row := range rows {
		for _, column := range columns {
			records[i] = append(records[i], column.Cell(row))
		}
	}
	var text strings.Builder
	_ = csv.NewWriter(&text).WriteAll(records) // a Builder cannot fail
	return text.String() + "\n"
}
