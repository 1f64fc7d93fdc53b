package reassign

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"gregor/tools/cli"
	"gregor/tools/client"
	"gregor/tools/listing"
	"gregor/tools/manage"
	"gregor/zkclient"
)

// onPlan returns work on the plan of --reassignment-json-file.
func (o *options) onPlan(do func(context.Context, manage.Cluster, zkclient.Targets) error) (work, error) {
	plan, err := readPlan(o.planFile)
	return func(ctx context.Context, cluster manage.Cluster) error { return do(ctx, cluster, plan) }, err
}

func (o *options) execute() (work, error) {
	return o.onPlan(func(ctx context.Context, cluster manage.Cluster, plan zkclient.Targets) error {
		layout, err := cluster.Layout(ctx)
		if err != nil {
			return err
		}
		if err := o.checkPlan(layout, plan); err != nil {
			return err
		}
		// The way back is printed first, and the moves begin even if nobody reads it.
		out := o.cmd.OutOrStdout()
		fmt.Fprintf(out, "Current partition replica assignment\n\n%s\nSave this to use as the --reassignment-json-file option during rollback\n",
			planJSON(placement(layout, topicsOf(plan)), o.words.logDirs))
		if o.throttle != noThrottle {
			if err := setThrottle(ctx, cluster, layout, plan, o.throttle); err != nil {
				return err
			}
			cli.Warn(o.cmd, "the throttle stays until --verify finds the moves complete")
			fmt.Fprintf(out, o.words.throttled, o.throttle)
		}
		if err := cluster.Reassign(ctx, plan); err != nil {
			return fmt.Errorf("%w; see --list for what has begun", client.Explain(err))
		}
		return cli.Print(o.cmd, o.words.started(plan.Partitions()))
	})
}

// checkPlan refuses the whole plan where the controller would refuse a part, which through ZooKeeper it does in silence.
func (o *options) checkPlan(layout manage.Layout, plan zkclient.Targets) error {
	if err := layout.CheckExist(plan.Partitions()); err != nil {
		return err
	}
	for _, name := range plan.Partitions() {
		for _, id := range plan[name] {
			if !layout.IsLive(id) && !slices.Contains(layout.Partitions[name].Replicas, id) {
				return fmt.Errorf("the plan adds broker %d to %v, but it is not live; start it, or correct the plan", id, name)
			}
		}
	}
	// A plan may be run again, which is how its throttle is changed.
	others := slices.DeleteFunc(layout.Busy(), func(name zkclient.TopicPartition) bool {
		return slices.Equal(layout.Partitions[name].Target(), plan[name])
	})
	if len(others) > 0 && !o.additional {
		return fmt.Errorf("a reassignment of %s is in progress; wait for it, or add --additional", manage.Abridge(others))
	}
	return nil
}

// status is how far a partition has got with its part of a plan.
type status int

const (
	completed status = iota
	inProgress
	// astray is at rest, and not where the plan wants it.
	astray
	gone
)

func statusOf(layout manage.Layout, plan zkclient.Targets, name zkclient.TopicPartition) status {
	switch p, exists := layout.Partitions[name]; {
	case !exists:
		return gone
	case p.Busy:
		return inProgress
	case !slices.Equal(p.Replicas, plan[name]):
		return astray
	}
	return completed
}

func withStatus(layout manage.Layout, plan zkclient.Targets, wanted ...status) []zkclient.TopicPartition {
	return slices.DeleteFunc(plan.Partitions(), func(name zkclient.TopicPartition) bool { return !slices.Contains(wanted, statusOf(layout, plan, name)) })
}

// A partition may seem astray because the broker that was asked has yet to hear of its move, or of the move's end.
const (
	usualMetadataLag   = 15 * time.Millisecond
	longestMetadataLag = 10 * time.Second
)

// settledLayout reads the layout until none of the plan's partitions seems astray, or patience runs out.
func settledLayout(ctx context.Context, cluster manage.Cluster, plan zkclient.Targets, patience time.Duration) (manage.Layout, error) {
	if _, direct := cluster.(manage.ZooKeeper); direct {
		patience = 0
	}
	for deadline := time.Now().Add(patience); ; {
		layout, err := cluster.Layout(ctx)
		if err != nil || len(withStatus(layout, plan, astray)) == 0 || !time.Now().Before(deadline) {
			return layout, err
		}
		if err := pause(ctx, shortestPause); err != nil {
			return layout, err
		}
	}
}

func (o *options) verify() (work, error) {
	return o.onPlan(func(ctx context.Context, cluster manage.Cluster, plan zkclient.Targets) error {
		layout, err := settledLayout(ctx, cluster, plan, usualMetadataLag)
		if err == nil && slices.ContainsFunc(withStatus(layout, plan, astray), func(name zkclient.TopicPartition) bool {
			has := layout.Partitions[name].Replicas // during a move, the target followed by those that are to go
			return len(has) > len(plan[name]) && slices.Equal(has[:len(plan[name])], plan[name])
		}) {
			layout, err = settledLayout(ctx, cluster, plan, time.Second)
		}
		if err != nil {
			return err
		}
		var text strings.Builder
		failures := manage.Failures{}
		for _, name := range plan.Partitions() {
			switch shown := o.words.partition(name); statusOf(layout, plan, name) {
			case completed:
				fmt.Fprintf(&text, o.words.completed, shown)
			case inProgress:
				fmt.Fprintf(&text, o.words.inProgress, shown)
			case astray, gone:
				has, wants := cli.Join(layout.Partitions[name].Replicas, ","), cli.Join(plan[name], ",")
				fmt.Fprintf(&text, o.words.failed, shown, has, wants)
				failures[name] = cmp.Or(layout.CheckExist([]zkclient.TopicPartition{name}),
					fmt.Errorf("it is on brokers %s, not %s, and is not being moved; see that the plan was executed, and not cancelled", has, wants))
			}
		}
		unthrottled, err := o.unthrottle(ctx, cluster, layout, plan, len(layout.Busy()))
		return cmp.Or(err, failures.Err("the reassignment"), cli.Print(o.cmd, o.words.statusHeading+text.String()+o.words.statusEnd+unthrottled))
	})
}

// unthrottle lifts the throttle unless it is to stay, or moves that may depend on it go on. It returns what to print.
func (o *options) unthrottle(ctx context.Context, cluster manage.Cluster, layout manage.Layout, plan zkclient.Targets, ongoing int) (string, error) {
	if o.preserveThrottles || ongoing > 0 {
		return "", nil
	}
	topics, lifted, err := liftThrottle(ctx, cluster, layout, plan)
	if err != nil || !lifted && o.target.IsZooKeeper() {
		return "", err
	}
	return o.words.unthrottled(layout.Live(), topics), nil
}

func (o *options) cancel() (work, error) {
	return o.onPlan(func(ctx context.Context, cluster manage.Cluster, plan zkclient.Targets) error {
		layout, err := cluster.Layout(ctx)
		if err != nil {
			return err
		}
		active := withStatus(layout, plan, inProgress)
		if err := cancelMoves(ctx, cluster, active); err != nil {
			return err
		}
		text := "None of the specified partition reassignments are active.\n"
		if len(active) > 0 {
			text = fmt.Sprintf("Successfully cancelled partition reassignment%s for: %s\n", plural(len(active)), cli.Join(active, ","))
		}
		unthrottled, err := o.unthrottle(ctx, cluster, layout, plan, len(layout.Busy())-len(active))
		return cmp.Or(err, cli.Print(o.cmd, text+unthrottled))
	})
}

func cancelMoves(ctx context.Context, cluster manage.Cluster, names []zkclient.TopicPartition) error {
	if len(names) == 0 {
		return nil
	}
	cancellations := zkclient.Targets{}
	for _, name := range names {
		cancellations[name] = nil
	}
	return cluster.Reassign(ctx, cancellations)
}

type moveRow struct {
	Topic     string  `json:"topic"`
	Partition int32   `json:"partition"`
	Replicas  []int32 `json:"replicas"`
	Adding    []int32 `json:"adding"`
	Removing  []int32 `json:"removing"`
}

func (o *options) list() (work, error) {
	return func(ctx context.Context, cluster manage.Cluster) error {
		layout, err := cluster.Layout(ctx)
		if err != nil {
			return err
		}
		var rows []moveRow
		for _, name := range layout.Busy() {
			p := layout.Partitions[name]
			rows = append(rows, moveRow{name.Topic, name.Partition, p.Replicas, append([]int32{}, p.Adding...), append([]int32{}, p.Removing...)})
		}
		return listing.Print(o.cmd, rows, moveLines)
	}, nil
}

func moveLines(rows []moveRow) string {
	if len(rows) == 0 {
		return "No partition reassignments found.\n"
	}
	var text strings.Builder
	clause := func(label string, ids []int32) {
		if len(ids) > 0 {
			fmt.Fprintf(&text, " %s: %s.", label, cli.Join(ids, ","))
		}
	}
	text.WriteString("Current partition reassignments:\n")
	for _, row := range rows {
		fmt.Fprintf(&text, "%s-%d:", row.Topic, row.Partition)
		clause("replicas", row.Replicas)
		clause("adding", row.Adding)
		clause("removing", row.Removing)
		text.WriteString("\n")
	}
	return text.String()
}
