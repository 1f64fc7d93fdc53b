package reassign

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gregor/conf"
	"gregor/tools/cli"
	"gregor/tools/client"
	"gregor/tools/manage"
	"gregor/zkclient"
)

const (
	// The pause between looks at the moves grows from the shortest to the longest.
	shortestPause = 10 * time.Millisecond
	longestPause  = time.Second
)

// mover is what rebalance and drain share: it shows a plan, and sees it through.
type mover struct {
	cmd     *cobra.Command
	flags   *client.Flags
	cluster manage.Brokers

	throttle              int64
	execute, dryRun, json bool
}

func newMover(cmd *cobra.Command) *mover {
	m := &mover{cmd: cmd, flags: client.AdminFlags(cmd), throttle: noThrottle}
	cmd.Flags().BoolVar(&m.execute, "execute", false, "carry the plan out without asking")
	cmd.Flags().BoolVar(&m.dryRun, "dry-run", false, "only show the plan")
	cmd.Flags().BoolVar(&m.json, "json", false, "only show the plan, as kafka-reassign-partitions.sh takes it")
	throttleFlag(cmd, &m.throttle)
	return m
}

// run has no deadline, since moves may take hours.
func (m *mover) run(work func(context.Context) error) error {
	if err := cli.Exclude(m.cmd, "execute", "dry-run", "json"); err != nil {
		return err
	}
	m.dryRun = m.dryRun || m.json
	c, err := m.flags.Connect()
	if err != nil {
		return err
	}
	defer c.Close()
	m.cluster = manage.Brokers{Client: c}
	return client.Explain(work(m.cmd.Context()))
}

// say drops write errors, so that moves are seen through even if nobody reads the output.
func (m *mover) say(format string, args ...any) {
	fmt.Fprintf(m.cmd.OutOrStdout(), format+"\n", args...)
}

// A proposal is a plan with what it was made from.
type proposal struct {
	layout manage.Layout
	// usable is the brokers that are to hold replicas, and drained the live ones that were drained before.
	usable, drained []int32
	// before has every partition, and changes only those that are to differ.
	before, changes zkclient.Targets
}

// propose plans for the live brokers that are neither drained nor leaving, from where the moves in progress will end.
func (m *mover) propose(ctx context.Context, plan planner, leaving []int32) (p proposal, err error) {
	if p.layout, err = m.cluster.Layout(ctx); err != nil {
		return p, err
	}
	if p.drained, err = m.drainedAmong(ctx, p.layout.Live()); err != nil {
		return p, err
	}
	p.usable = slices.DeleteFunc(p.layout.Live(), func(id int32) bool { return slices.Contains(p.drained, id) || slices.Contains(leaving, id) })
	if len(p.usable) == 0 {
		return p, errors.New("no broker would be left to hold replicas; start another first")
	}
	p.before = zkclient.Targets{}
	for _, name := range p.layout.Names() {
		p.before[name] = p.layout.Partitions[name].Target()
		for _, id := range p.before[name] {
			// No move ends while a replica that is to stay is out of sync.
			if !p.layout.IsLive(id) && !slices.Contains(leaving, id) {
				return p, fmt.Errorf("broker %d holds %v and is not live; start it or, if it is gone for good, name it to gregor drain", id, name)
			}
		}
	}
	p.changes = plan.propose(p.before, p.usable, p.layout.Racks)
	maps.DeleteFunc(p.changes, func(name zkclient.TopicPartition, replicas []int32) bool {
		return slices.Equal(replicas, p.before[name])
	})
	for _, name := range p.changes.Partitions() {
		if partition := p.layout.Partitions[name]; partition.Leader == zkclient.NoLeader && !slices.ContainsFunc(partition.Replicas, p.layout.IsLive) {
			return p, fmt.Errorf("%v has no live replica to copy from; start one of the brokers %s, or delete the topic", name, cli.Join(partition.Replicas, ","))
		}
	}
	return p, nil
}

func (m *mover) drainedAmong(ctx context.Context, ids []int32) ([]int32, error) {
	resources := make([]manage.Resource, len(ids))
	for i, id := range ids {
		resources[i] = manage.Broker(id)
	}
	described, err := m.cluster.Describe(ctx, resources...)
	return slices.DeleteFunc(ids, func(id int32) bool { return !conf.IsDrained(manage.Own(described[manage.Broker(id)])) }), err
}

// narrowed returns the partitions that would have fewer replicas than now.
func (p proposal) narrowed() []zkclient.TopicPartition {
	return slices.DeleteFunc(p.changes.Partitions(), func(name zkclient.TopicPartition) bool { return len(p.changes[name]) >= len(p.before[name]) })
}

// present shows a proposal, and reports whether to carry it out.
func (m *mover) present(ctx context.Context, p proposal) (bool, error) {
	text := p.String()
	if m.json {
		text = planJSON(p.changes, false)
	}
	if err := cli.Print(m.cmd, text); m.dryRun {
		return false, err
	}
	if m.execute {
		return true, nil
	}
	// A script that goes on to stop a broker must not take a mere plan for success.
	if !cli.Interactive(m.cmd) {
		return false, errors.New("nothing was changed; add --execute to carry the plan out, or --dry-run to only show it")
	}
	fmt.Fprint(m.cmd.ErrOrStderr(), "Carry it out? [y/N] ")
	typed := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(m.cmd.InOrStdin()).ReadString('\n')
		typed <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case line := <-typed:
		if line == "y" || line == "yes" {
			return true, nil
		}
	case <-ctx.Done():
	}
	return false, errors.New("nothing was changed")
}

// carryOut makes the moves and waits for their end. If it fails or is interrupted it
// cancels those in progress, so that it never leaves a throttle, or work that nobody watches.
func (m *mover) carryOut(ctx context.Context, p proposal) error {
	if len(p.changes) == 0 {
		return nil
	}
	layout, err := m.awaitOthers(ctx, p)
	if err != nil {
		return err
	}
	err = m.move(ctx, layout, p.changes)
	if untidy := m.tidy(context.WithoutCancel(ctx), p.changes, err != nil); untidy != nil {
		return fmt.Errorf("%w; moves or their throttle may remain, see kafka-reassign-partitions.sh --list", client.Explain(cmp.Or(err, untidy)))
	}
	if ctx.Err() != nil && err != nil {
		return errors.New("interrupted; the moves in progress were cancelled and the finished ones stay, so run it again to go on")
	}
	return err
}

// awaitOthers lets the moves that the proposal counted on end, and checks that it still fits the cluster.
func (m *mover) awaitOthers(ctx context.Context, p proposal) (manage.Layout, error) {
	expected := zkclient.Targets{}
	for _, name := range slices.Concat(p.layout.Busy(), p.changes.Partitions()) {
		expected[name] = p.before[name]
	}
	if busy := p.layout.Busy(); len(busy) > 0 {
		m.say("Waiting for the reassignment of %s.", manage.Abridge(busy))
	}
	return m.await(ctx, "Waiting", expected)
}

func (m *mover) move(ctx context.Context, layout manage.Layout, plan zkclient.Targets) error {
	if m.throttle != noThrottle {
		if err := setThrottle(ctx, m.cluster, layout, plan, m.throttle); err != nil {
			return err
		}
	}
	if err := m.cluster.Reassign(ctx, plan); err != nil {
		return err
	}
	_, err := m.await(ctx, "Moving partitions", plan)
	return err
}

// await waits until each of the plan's partitions is where the plan wants it, or has been deleted.
func (m *mover) await(ctx context.Context, what string, plan zkclient.Targets) (manage.Layout, error) {
	progress := cli.NewProgress(m.cmd, what, cli.Items, int64(len(plan)))
	defer progress.Close()
	for interval := shortestPause; ; interval = min(interval*3/2, longestPause) {
		layout, err := settledLayout(ctx, m.cluster, plan, longestMetadataLag)
		if err != nil {
			return layout, err
		}
		if changed := withStatus(layout, plan, astray); len(changed) > 0 {
			return layout, fmt.Errorf("somebody else has reassigned %s meanwhile; run it again for a new plan", manage.Abridge(changed))
		}
		left := len(withStatus(layout, plan, inProgress))
		if left == 0 {
			return layout, nil
		}
		progress.Set(int64(len(plan) - left))
		if err := pause(ctx, interval); err != nil {
			return layout, err
		}
	}
}

func (m *mover) tidy(ctx context.Context, plan zkclient.Targets, failed bool) error {
	layout, err := m.cluster.Layout(ctx)
	if err == nil && failed {
		err = cancelMoves(ctx, m.cluster, slices.DeleteFunc(withStatus(layout, plan, inProgress), func(name zkclient.TopicPartition) bool {
			return !slices.Equal(layout.Partitions[name].Target(), plan[name]) // somebody else's
		}))
	}
	if err == nil && m.throttle != noThrottle {
		_, _, err = liftThrottle(ctx, m.cluster, layout, plan)
	}
	return err
}

// elect has the preferred leaders of the partitions, or with none of all, lead where they can.
func (m *mover) elect(ctx context.Context, names []zkclient.TopicPartition) error {
	election, err := m.cluster.Elect(ctx, manage.Preferred, names)
	if failed := election.Failures.Err("the election of the preferred leader"); failed != nil {
		cli.Warn(m.cmd, "%v", failed)
	}
	return err
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
