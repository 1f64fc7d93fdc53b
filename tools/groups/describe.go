package groups

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gregor/tools/cli"
	"gregor/tools/listing"
	"gregor/tools/offsets"
)

// none is the cell for what is unknown or does not apply.
const none = "-"

func (o *options) describe() (work, error) {
	if _, err := cli.OneOf(o.cmd, "group", "all-groups"); err != nil {
		return nil, err
	}
	if views := cli.Given(o.cmd, "offsets", "members", "state"); len(views) > 1 {
		return nil, cli.Exclude(o.cmd, views[0], views[1:]...)
	}
	switch {
	case o.given("members"):
		return describeWith(o, memberRows, o.memberText), nil
	case o.given("state") && o.states != anyValue:
		return nil, fmt.Errorf("--state takes a value only with --list; leave out %q", o.states)
	case o.given("state"):
		return describeWith(o, stateRows, stateText), nil
	}
	return describeWith(o, lagRows, o.lagText), nil
}

// describeWith prints a table for each group, or one JSON array for all. Where
// rowsOf fails, the rows that it could make are printed still.
func describeWith[Row any](o *options, rowsOf func(context.Context, *cluster, group) ([]Row, error), text func([]Row) string) work {
	return func(ctx context.Context, c *cluster) error {
		names, err := o.groupNames(ctx, c)
		if err != nil {
			return err
		}
		var all []Row
		var tables strings.Builder
		outcome := o.eachGroup(ctx, c, names, func(g group) error {
			if g.state == dead && o.given("all-groups") {
				return nil // gone since it was listed
			}
			if err := g.mustExist(); err != nil {
				return err
			}
			rows, err := rowsOf(ctx, c, g)
			if err == nil {
				o.remarkOn(g)
			}
			if all = append(all, rows...); len(rows) > 0 {
				tables.WriteString("\n" + text(rows))
			}
			return err
		})
		return finish(o.cmd, all, outcome, func([]Row) string { return tables.String() })
	}
}

// remarkOn prints the two lines of Kafka's that monitoring scripts look for.
func (o *options) remarkOn(g group) {
	switch g.state {
	case stable:
	case empty:
		fmt.Fprintf(o.cmd.ErrOrStderr(), "Consumer group '%s' has no active members.\n", listing.Printable(g.name))
	default:
		fmt.Fprintf(o.cmd.ErrOrStderr(), "Warning: Consumer group '%s' is rebalancing.\n", listing.Printable(g.name))
	}
}

type memberRow struct {
	Group      string             `json:"group"`
	ConsumerID string             `json:"consumerId"`
	InstanceID string             `json:"groupInstanceId,omitempty"`
	Host       string             `json:"host"`
	ClientID   string             `json:"clientId"`
	Partitions int                `json:"partitions"`
	Assignment map[string][]int32 `json:"assignment"`
}

func memberRows(_ context.Context, _ *cluster, g group) ([]memberRow, error) {
	rows := make([]memberRow, len(g.members))
	for i, m := range g.members {
		rows[i] = memberRow{g.name, m.id, m.instanceID, m.host, m.clientID, len(m.partitions), offsets.ByTopic(m.partitions)}
	}
	return rows, nil
}

func (o *options) memberText(rows []memberRow) string {
	columns := []listing.Column[memberRow]{
		listing.Growing("GROUP", 15, func(r memberRow) string { return r.Group }),
		listing.Growing("CONSUMER-ID", 15, func(r memberRow) string { return r.ConsumerID }),
	}
	if slices.ContainsFunc(rows, func(r memberRow) bool { return r.InstanceID != "" }) {
		columns = append(columns, listing.Growing("GROUP-INSTANCE-ID", 17, func(r memberRow) string { return r.InstanceID }))
	}
	assignment := listing.Fixed("", 0, func(memberRow) string { return "" })
	if o.given("verbose") {
		assignment = listing.Fixed("ASSIGNMENT", 0, memberRow.assignmentText)
	}
	return listing.Table(rows, " ", "\n", append(columns,
		listing.Growing("HOST", 15, func(r memberRow) string { return r.Host }),
		listing.Growing("CLIENT-ID", 15, func(r memberRow) string { return r.ClientID }),
		listing.Fixed("#PARTITIONS", 15, func(r memberRow) string { return listing.Number(r.Partitions) }),
		assignment,
	)...)
}

func (r memberRow) assignmentText() string {
	if r.Partitions == 0 {
		return none
	}
	var topics []string
	for _, topic := range slices.Sorted(maps.Keys(r.Assignment)) {
		topics = append(topics, topic+"("+cli.Join(r.Assignment[topic], ",")+")")
	}
	return strings.Join(topics, ", ")
}

type stateRow struct {
	Group         string `json:"group"`
	Coordinator   string `json:"coordinator"`
	CoordinatorID int32  `json:"coordinatorId"`
	Strategy      string `json:"assignmentStrategy"`
	State         string `json:"state"`
	Members       int    `json:"members"`
}

func stateRows(_ context.Context, _ *cluster, g group) ([]stateRow, error) {
	address := fmt.Sprintf("%s:%d", g.coordinator.Host, g.coordinator.Port)
	return []stateRow{{g.name, address, g.coordinator.NodeID, g.strategy, g.state, len(g.members)}}, nil
}

func stateText(rows []stateRow) string {
	coordinator := fmt.Sprintf("%s  (%d)", rows[0].Coordinator, rows[0].CoordinatorID)
	return listing.Table(rows, " ", "\n",
		listing.Fixed("GROUP", max(25, len(coordinator)), func(r stateRow) string { return r.Group }),
		listing.Fixed("COORDINATOR (ID)", 25, func(stateRow) string { return coordinator }),
		listing.Fixed("ASSIGNMENT-STRATEGY", 20, func(r stateRow) string { return r.Strategy }),
		listing.Fixed("STATE", 15, func(r stateRow) string { return r.State }),
		listing.Fixed("#MEMBERS", 0, func(r stateRow) string { return listing.Number(r.Members) }),
	)
}
